"""Steers one start of the script, from the end of each of its steps."""

import math
import time
from contextlib import ExitStack
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from advisor.actions.switch import Program
from advisor.actions.wrapping import Call, enclosed, wrapped
from advisor.runner import capture, changes, compiler_log, memory, own_profiler, timing
from advisor.runner.clock import Clock, Steps
from advisor.runner.host import Host
from advisor.runner.manifest import Stop, actions_of
from advisor.runner.search import Search
from advisor.runner.steps import LONG_GENERATION, Watcher, in_backward, mark_steps
from advisor.runner.trials import STARVED, Trials

HEARTBEAT_S = 1  # the supervisor takes a manifest that stops changing for a hang
PATIENCE_S = 60  # for an optimizer's first step, beyond the calls that a validation may take
MOVED_ON = 64  # steps of other optimizers in a row: the next fold or phase has begun


class Session:
    def __init__(self, host: Host) -> None:
        self.host, self.run = host, host.run
        self._hooks = ExitStack()
        self._saved_at, self._doing = 0.0, ""
        self._other_steps = 0
        own_profiler.keep_off()
        records = not (self.run.profiled or host.start.errand)  # logging slows compilation, which a trial times
        self._compiler = self._hooks.enter_context(compiler_log.listening()) if records else None
        if actions_of(variant := host.start.apart):
            changes.apply_from_the_start(self.run, variant)
            self.run.trying = None if self.run.racing else variant
        elif not self.run.step_ns:
            memory.record_memory()
        self.run.doing, self.run.steps_seen = "looking for steps", 0
        host.save()
        self._watcher = Watcher(
            self._found, self._most_tokens, self._counted, timing.is_short(self.run), self._patience_s()
        )

    def _patience_s(self) -> float:
        """Only the first start is in doubt."""
        return math.inf if self.run.step == "optimizer" else 0 if self.run.progress else PATIENCE_S

    def _counted(self, steps: int) -> None:
        self.run.steps_seen = steps
        self._beat()

    def _beat(self) -> None:
        if self._doing != self.run.doing or time.monotonic() - self._saved_at > HEARTBEAT_S:
            self._saved_at, self._doing = time.monotonic(), self.run.doing
            self.host.save()

    def _most_tokens(self) -> float:
        """Every start must take the same thing for a step."""
        self.run.step = self.run.step or "generate"  # noted at once: the script may end before a second call
        if self.run.step == "call":
            return 0
        return math.inf if self.run.step_ns else LONG_GENERATION

    def _found(self, program: Program) -> None:
        if not self.host.claim(trains=program.step == "optimizer" or program.yet_to_train):
            return
        self.run.doing, self.run.step = "warming up", program.step
        self._steps = self._work(program)
        self._hooks.enter_context(mark_steps(program, self._step_ended))
        if timing.is_short(self.run):  # it has no step to spare
            self._advance()

    def _step_ended(self) -> None:
        self.run.steps_seen += 1
        self._other_steps = 0
        self._advance()

    def _advance(self) -> None:
        try:
            next(self._steps)
        except StopIteration:
            self.host.leave()
        except Exception as error:  # ours, so the script must not handle it
            self.host.fail(error, ours=True)
            self.host.leave()
        self._beat()

    def _stepped(self, program: Program, optimizer: Any) -> None:
        """The steps that were found may never come back, and a new start is quicker than the wait for a hang."""
        if not torch.compiler.is_compiling() and optimizer not in program.optimizers:
            self._other_steps += 1
            if self._other_steps >= MOVED_ON:
                self.host.leave(Stop("ended", "it went on with another optimizer"))

    def _work(self, program: Program) -> Steps[None]:
        if not timing.is_short(self.run):  # or else this begins inside torch's loop over these hooks
            self._watcher.remove_step_hook()
            if program.step == "optimizer":
                register_optimizer_step_post_hook(lambda optimizer, *_: self._stepped(program, optimizer))
        clock = self._hooks.enter_context(Clock(program))
        if not self.run.profiled:
            yield from self.measure(program, clock)
            return
        # A trial's error is caught before it reaches the script's own handlers.
        self._hooks.enter_context(wrapped(torch.Tensor, "backward", self._catching))
        for optimizer in program.optimizers:
            self._hooks.enter_context(wrapped(optimizer, "step", self._catching))
        for model in program.models:
            self._hooks.enter_context(enclosed(model, self._catching))
        trials = Trials(program, clock, self.run, self.host.start.deadline, self.host.save, self.host.fail)
        yield from self.try_changes(program, clock, trials)

    def measure(self, program: Program, clock: Clock) -> Steps[None]:
        """A script that runs out of steps is started again for the rest."""
        run, folder = self.run, self.host.folder
        if not run.timed:
            yield from timing.time_unchanged(program, clock, run, lambda: memory.save_memory(folder))
        if not run.surveyed:
            yield from capture.survey(program, clock, run, folder, restarts=True)
        yield from capture.trace(program, clock, run, folder)
        if self._compiler:
            self._compiler.save(folder)
        if run.loading < STARVED:  # or else the step itself shows the pace
            run.doing = "timing the loader"
            self._beat()
            run.pace_ns = clock.pace_ns()

    def try_changes(self, program: Program, clock: Clock, trials: Trials) -> Steps[None]:
        yield from (Search(trials, self.run).race() if self.run.racing else trials.time_apart(self.host.start.apart))

    def _catching(self, original: Call, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except Exception as error:
            if self.run.trying and not in_backward():  # checkpointing ends a recomputation by raising
                self.host.fail(error)
            raise
