"""Starts the script as often as the work needs, and leaves no process behind."""

import json
import math
import os
import shutil
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from advisor.common import private
from advisor.errors import AdvisorError
from advisor.runner import arguments, outcome, starts
from advisor.runner.launch import command, environment, peers
from advisor.runner.launch.hints import Hints
from advisor.runner.mailbox import Mailbox, Start
from advisor.runner.manifest import UNCHANGED, Folder, Record, Stop, out_of_time, parsed
from advisor.runner.source import errands
from advisor.runner.workspace.plan import Mode
from advisor.runner.workspace.space import Job, Workspace

GRACE_S = 5  # for the script to end by itself, once the budget is spent or another rank has failed


@dataclass(frozen=True)
class Request:
    command: Sequence[str]  # a script, "-m" and a module, or any program, and then its arguments
    folder: Path
    python: str | None
    actions: Sequence[str]  # to try
    budget_s: float
    timeout_s: float
    workspace: Mode | None = None  # the best, if none is named
    allow_unprotected: bool = False

    @staticmethod
    def of(given: Namespace, folder: Path) -> "Request":
        limits = arguments.seconds(given.budget), arguments.seconds(given.timeout)
        protection = given.workspace, given.allow_unprotected
        return Request(arguments.command(given), folder, given.python, arguments.wanted(given), *limits, *protection)


@contextmanager
def _ending_on_signals() -> Iterator[None]:
    """Python would die of these without running the code that ends the script."""
    numbers = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
    before = [signal.signal(number, lambda number, _: sys.exit(128 + number)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def prepare(folder: Folder) -> None:
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        if any(not path.name.startswith(".") for path in folder.path.iterdir()):
            raise AdvisorError(f"{folder.path} is not empty. Give --save a new folder")
        folder.write(Record())
    except OSError as error:
        raise AdvisorError(f"cannot save in {folder.path}: {error.strerror}") from error


class Supervisor:
    def __init__(self, request: Request) -> None:
        self._request, self._command = request, command.resolve(request.command, request.python)
        self._hints = Hints.of(request.command)
        self._peers = peers.Peers(request.folder.resolve(), *peers.node_and_nodes(), request.timeout_s + GRACE_S)
        self.folder = Folder(request.folder.resolve())
        self._starts, self._deadline = 0, math.inf
        self._shows_progress = sys.stderr.isatty() and not self._peers.node
        self.run = Record(command=private.arguments(list(request.command)), asked=list(request.actions))

    def _save(self, run: Record) -> None:
        if not self._peers.node:
            self.folder.write(run)

    def _show(self, before: str) -> str:
        for run in self._mailbox.ranks()[:1]:
            if run.doing != before:
                with suppress(OSError):  # under a journal, the script may have removed the folder for now
                    self._save(run)
                if self._shows_progress:
                    left = self._deadline - time.time()
                    print(f"advisor: {starts.progress(run.doing, left)}", file=sys.stderr, flush=True)
            return run.doing
        return before

    def watch(self, job: Job) -> Stop | None:
        """Waits until the job ends, or all its ranks have left. Returns the reason if it must be ended sooner."""
        shown, alone_since = "", math.inf
        changed, changed_at = 0, time.monotonic()
        while not job.has_ended() and (working := self._mailbox.waiting_for()) != 0:
            time.sleep(peers.POLL_S)
            if changed != (changed := self._mailbox.changed_ns()):
                changed_at, shown = time.monotonic(), self._show(shown)
            if time.monotonic() - changed_at > self._request.timeout_s:
                return Stop("hung", f"no step ended for {self._request.timeout_s:g} s (see --timeout)")
            if time.time() > self._deadline + GRACE_S:
                return out_of_time()
            is_alone = working and any(map(outcome.failed, self._mailbox.ranks()))
            if is_alone or self._peers.anyone_said(f"failed{self._starts}"):
                alone_since = min(alone_since, time.monotonic())
            if time.monotonic() - alone_since > GRACE_S:
                return Stop("crashed", "another rank stopped")
        return None

    def _hooks(self) -> dict[str, str]:
        """Under a journal these are on the real disk for a while, so there they need a reason."""
        space = self._workspace
        if space.mode == "overlay":
            return environment.hooks(self._request.python, "advisor")
        hooks = environment.hooks(self._request.python, space.home.path.name) if self._hints.sets_python_path else {}
        return {path: text for path, text in hooks.items() if os.access(os.path.dirname(path), os.W_OK)}

    def _attempt(self, apart: str, order: errands.Order | None = None) -> Record | None:
        """None if it must be made again: the workspace was too narrow, or what seemed a helper is the job."""
        self._starts += 1
        space, python = self._workspace, self._request.python
        if self._peers.nodes > 1:
            space.require_overlay("the ranks are on several nodes")
        given = replace(self.run, stop=None, trying=None, doing="starting the script")
        self._save(given)
        self._mailbox.open(
            Start(self._deadline, apart, self._hints.trainers, asdict(order.errand) if order else None), given
        )
        files = {**self._hooks(), **(order.texts if order else {})}
        words = self._peers.with_ranks([*self._command, *(order.arguments if order else ())], self._starts)
        seeded = {"PYTHONHASHSEED": "0"} if order else {}  # a vocabulary is often made from a set
        variables = seeded | environment.variables(python, space.home.shared)
        with space.started(words, variables | environment.CHANGED if given.profiled else variables, files) as job:
            cut = self.watch(job)
        run = outcome.of(given, self._mailbox.ranks(), self._mailbox.others(), space.status, cut)
        if outcome.failed(run) or space.home.halted():
            self._peers.say(f"failed{self._starts}")
        again = space.wants_another_start()
        if not again and self._mailbox.has_only_passed_over() and not space.status:
            self._hints, again = replace(self._hints, trainers=[]), True
        return None if self._peers.any(f"again{self._starts}", again) else run

    def _start(self, apart: str) -> None:
        records = not self.run.profiled
        while not (run := self._attempt(apart)):
            pass
        texts = self._peers.exchange(f"ended{self._starts}", json.dumps(asdict(run)))
        self.run = outcome.joined(list(map(parsed, texts)))
        starts.after(self.run)
        if records:  # at once, as the trials may be interrupted
            self._keep_profiles()
        self._save(self.run)

    def _send(self, order: errands.Order) -> tuple[Record, dict[str, Any] | None]:
        self._deadline = order.deadline
        while not (run := self._attempt(UNCHANGED, order)):
            pass
        return run, errands.take_answer(self._mailbox.profiles)

    def _may_go_on(self) -> bool:
        if self._peers.any(f"late{self._starts}", time.time() > self._deadline):
            self.run.stop = out_of_time()
        return self.run.stop is None or self.run.stop.cause == "ended"

    def _keep_profiles(self) -> None:
        try:
            self.folder.path.mkdir(parents=True, exist_ok=True)
            for file in self._mailbox.profiles.glob("[!.]*"):
                shutil.copyfile(file, self.folder.path / file.name)
        except OSError as error:
            raise AdvisorError(f"cannot save in {self.folder.path}: {error.strerror}") from error
        self._peers.exchange(f"kept{self._starts}")

    def record(self, instead: Callable[[errands.Send, Record], None] | None = None) -> Record:
        """Its `rank` is not 0 where another supervisor reports for the job. `instead` takes the place of the trials."""
        if instead and self._peers.nodes > 1:
            raise AdvisorError("a patch is timed on one node. Run the job with --nnodes=1")
        if not peers.leads_its_node():
            return replace(self.run, rank=peers.rank_and_ranks()[0])
        if not self._peers.node:
            prepare(self.folder)
        request = self._request
        protection = request.workspace, self._hints.folders, request.allow_unprotected
        with _ending_on_signals(), closing(Workspace(*protection)) as self._workspace:
            self._mailbox = Mailbox(self._workspace.home.shared)
            print(f"advisor: {self._workspace.in_force}", file=sys.stderr, flush=True)
            while (variant := starts.next_start(self.run)) and self._may_go_on():
                if self.run.profiled and instead:
                    break
                if self.run.profiled:
                    self._deadline = min(self._deadline, time.time() + request.budget_s)
                self._start(variant)
            if instead and not self.run.shortfall:
                instead(self._send, self.run)
                self.run.asked, self.run.wanted = [], []
            elif self.run.trials and self._peers.nodes == 1 and not self.run.shortfall:
                with suppress(AdvisorError):  # the report then shows a template, and not the edit
                    errands.locate(self._send, self.run)
        self.run.doing, self.run.trying = "done", None
        self._save(self.run)
        return replace(self.run, rank=self.run.rank or self._peers.node)
