"""What a saved run holds. Times are nanoseconds a step."""

import json
import os
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from advisor import actions

FORMAT = 1
MANIFEST, TRACE, SNAPSHOT, OUT_OF_MEMORY = "run.json", "trace.json.gz", "snapshot.pickle", "oom.txt"
COMPILER_LOG, COMPILER_WARNINGS = "compiler.log", "compiler-warnings.txt"

ACTIONS = tuple(actions.having("trial"))
UNCHANGED, CONTROL = "unchanged", "control"


def variant_of(actions: Iterable[str]) -> str:
    return "+".join(sorted(set(actions))) or UNCHANGED


def actions_of(variant: str) -> list[str]:
    return [] if variant in (UNCHANGED, CONTROL) else variant.split("+")


@dataclass
class Trial:
    blocked: str | None = None  # why it failed
    warm_up_ns: int | None = None  # spent once, on compiling and tuning
    peak_bytes: int | None = None
    drift: float | None = None  # how far the outputs moved on one batch, relative to their size
    own_drift: float | None = None  # the same for the unchanged model under another seed
    apart_ns: list[int] = field(default_factory=list)  # its rounds, if it needed a start of its own


@dataclass
class Stop:
    """Why the last start of the script ended before its work was done."""

    cause: Literal["ended", "raised", "out-of-memory", "crashed", "hung", "budget"]
    message: str
    at: float = field(default_factory=time.time)  # among ranks, the earliest is the cause


def out_of_time() -> Stop:
    return Stop("budget", "the time budget ran out")


@dataclass
class Record:
    advisor_run: int = FORMAT
    command: list[str] = field(default_factory=list)
    rank: int = 0
    ranks: int = 1
    torch: str | None = None
    gpu: str | None = None
    step: Literal["optimizer", "generate", "call", "function"] | None = None
    models: list[str] = field(default_factory=list)
    steps_seen: int = 0  # in the latest start
    progress: list[int] = field(default_factory=list)  # how much was known after each start
    script_steps: int | None = None  # known once it has run to its end
    step_ns: list[int] = field(default_factory=list)  # each round, before any profiler or trial
    timed: bool = False
    round_steps: int = 0  # the steps in each of those
    period: int = 1  # steps after which the loader and the program repeat themselves
    cycle: int = 1  # the program's own part of that, as from one rollout to the next; later starts keep to it
    lengthened: bool = False  # the rounds were too noisy at first, and were made longer
    left_out: float = 0.0  # the share of the timed stretch that went to rarer work, whose rounds are not among those
    crowded: float = 0.0  # the share of those rounds in which the step's thread waited for a free core
    steady: bool = True
    yet_to_train: bool = False
    peak_bytes: int | None = None
    reserved_bytes: int | None = None
    surveyed: bool = False
    profiled: bool = False
    syncs: dict[str, int] = field(default_factory=dict)  # the waits for the GPU in a step, by file and line
    in_use: list[str] = field(default_factory=list)
    applicable: list[str] = field(default_factory=list)
    loading: float = 0.0  # the share of a step that is spent waiting for a DataLoader
    workers: int | None = None  # of that loader
    pace_ns: int | None = None  # the shortest step that they could feed, where the step does not wait for them
    most_workers: int | None = None  # that the cores allow
    asked: list[str] = field(default_factory=list)
    wanted: list[str] = field(default_factory=list)  # those asked for that could gain
    apart: list[str] = field(default_factory=list)  # actions that need a start of their own
    feeding: list[str] = field(default_factory=list)  # those asked for that shorten the wait for data
    includes: dict[str, list[str]] = field(default_factory=dict)  # by action, those that are part of it
    settings: dict[str, dict[str, int | list[str]]] = field(default_factory=dict)  # by action, such as its workers
    base: list[str] = field(default_factory=list)  # on in all rounds, their control too, as the input hid all else
    trials: dict[str, Trial] = field(default_factory=dict)  # by variant
    rounds: list[dict[str, int]] = field(default_factory=list)  # the variants that were timed side by side
    starved_ns: int | None = None  # the loader holds a step to this, once its queue has run dry
    stages: int = 0  # of the search among combinations, that are finished
    racing: bool = False  # this start is for the rounds
    raced: bool = False
    places: dict[str, Any] | None = None  # a `source.places.Places`
    doing: str = "starting"
    trying: str | None = None  # the variant to blame if the script fails now
    stop: Stop | None = None

    def trial(self, variant: str) -> Trial:
        return self.trials.setdefault(variant, Trial())

    def alone(self, action: str) -> str:
        """The variant in which the action is tried by itself."""
        return variant_of([*self.base, action])

    def parts(self, variant: str) -> list[Trial]:
        """Its trial, and those of all that it holds."""
        held = {part for action in actions_of(variant) for part in (action, *self.includes.get(action, ()))}
        return [trial for name, trial in self.trials.items() if held >= set(actions_of(name))]

    def obstacle(self, variant: str) -> str | None:
        """Why it failed, or a part of it did."""
        return next((trial.blocked for trial in self.parts(variant) if trial.blocked), None)

    def is_blocked(self, variant: str) -> bool:
        return self.obstacle(variant) is not None

    @property
    def shortfall(self) -> str | None:
        """Why the run has no profile, or why the script failed."""
        stop = self.stop
        if stop and stop.cause in ("raised", "out-of-memory", "crashed"):
            return f"the script failed: {stop.message}"
        if self.profiled or not stop:
            return None
        when = f"before {stop.message}" if stop.cause == "ended" else f"and was stopped, as {stop.message}"
        if self.steps_seen <= 1 and not self.step_ns:
            return (
                f"the script showed no repeating step {when}. A step is an optimizer's step, a call of "
                "generate() or a call of a model"
            )
        timed = f"; they took {min(self.step_ns) / 1e6:.3g} ms or more each" if self.step_ns else ""
        return f"the script ran too few steps to profile {when}{timed}"


def parsed(text: str) -> Record:
    """For a manifest that this release has just written; it is not validated."""
    run = json.loads(text)
    trials = {variant: Trial(**trial) for variant, trial in run["trials"].items()}
    return Record(**{**run, "trials": trials, "stop": run["stop"] and Stop(**run["stop"])})


@dataclass(frozen=True)
class Folder:
    """One rank's files in a saved run."""

    path: Path
    rank: int | None = None

    def file(self, name: str) -> Path:
        return self.path / (name if self.rank is None else f"rank{self.rank}.{name}")

    def write(self, run: Record) -> None:
        draft = self.path / f".{self.file(MANIFEST).name}"
        draft.write_text(json.dumps(asdict(run), indent=1) + "\n", encoding="utf-8")
        os.replace(draft, self.file(MANIFEST))

    def read(self) -> Record:
        return parsed(self.file(MANIFEST).read_text(encoding="utf-8"))
