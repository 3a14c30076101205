"""Runs sources in turns with the original, and says which is faster and whether it learns the same."""

import math
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import median
from typing import Any

from advisor.common.words import duration
from advisor.errors import AdvisorError
from advisor.runner import outcome
from advisor.runner.manifest import Record
from advisor.runner.savings import EARNS
from advisor.runner.source import learning
from advisor.runner.source.errands import Errand, Order, Redrawn, Send
from advisor.runner.source.learning import Learning

MARGINS = (1.5, 0.75, 0.25)  # times the noise, by which a side must win after one, two and three laps
GPU_NOISE, HOST_NOISE = 0.01, 0.1  # how far two starts differ, if the one or the other sets the pace
LAPS = 2
UNSTEADY = 0.2  # of two starts that differ by more, one was disturbed, and a third tells which
CROWDED = 0.05  # of a step; a quiet machine makes it wait less for a core


class OutOfTime(Exception):
    pass


@dataclass
class Variant:
    """A source, and its laps."""

    name: str = "the original"
    files: Mapping[str, bytes] = field(default_factory=dict)
    arguments: tuple[str, ...] = ()
    rounding: str = "float32"
    redraws: Redrawn = "nothing"
    laps: list[float] = field(default_factory=list)  # the step of each start
    crowded: list[float] = field(default_factory=list)  # the share of each in which it waited for a core
    learnt: Learning | None = None
    reserved_bytes: int | None = None  # what is allocated leaves out the pool of a CUDA graph
    loading: float = 0.0  # the share of its step that waits for data
    fault: str | None = None

    def add(self, run: Record) -> None:
        self.laps.append(median(run.step_ns))
        self.crowded.append(run.crowded if run.crowded > CROWDED else 0.0)

    @property
    def net(self) -> "Variant":
        """Without the waits for a core, which come and go with the machine's other work. A GPU works through them."""
        least = (self.learnt.gpu_ns if self.learnt else None) or 1
        pairs = zip(self.laps, self.crowded, strict=True)
        return replace(self, laps=[max(lap * (1 - share), min(lap, least)) for lap, share in pairs])

    @property
    def step_ns(self) -> float:
        return median(self.laps)

    @property
    def busy(self) -> float | None:
        """The share of its step in which the GPU works."""
        return min(1.0, self.learnt.gpu_ns / self.step_ns) if self.learnt and self.learnt.gpu_ns else None

    @property
    def spread(self) -> float:
        return (max(self.laps) - min(self.laps)) / self.step_ns

    @property
    def noise(self) -> float:
        """How far two of its starts differ. The spread of more is wider, by about this root."""
        return self.spread / math.sqrt(max(1, len(self.laps) - 1))


class Bench:
    def __init__(self, send: Send, run: Record, locates: bool = False) -> None:
        """With `locates`, the original's first lap gives the run its places if it can, which spares a start."""
        self._send, self._run, self.deadline = send, run, math.inf
        self.original = Variant()
        self._again: dict[Redrawn, Learning | None] = {}
        self._lap(self.original, probes=True, locates=locates)
        if self.original.fault:
            raise AdvisorError(f"the unchanged program could not be timed: {self.original.fault}")
        if run.step_ns:  # of the start that was profiled
            self.original.add(run)

    def _lap(self, variant: Variant, **asked: Any) -> Learning | None:
        if time.time() > self.deadline:
            raise OutOfTime
        print(f"advisor: timing {variant.name}", file=sys.stderr, flush=True)
        errand = Errand("time", os.getcwd(), **asked)
        run, answer = self._send(Order(errand, variant.files, variant.arguments, self.deadline))
        if run.stop and run.stop.cause == "budget":
            raise OutOfTime
        if run.stop and run.stop.cause == "ended" and self._run.script_steps is None and answer:
            self._run.script_steps = run.steps_seen  # so that the rounds are made to fit
            return self._lap(variant, **asked)
        if outcome.failed(run) or not answer or not run.step_ns:
            variant.fault = run.stop.message if run.stop and outcome.failed(run) else "it showed too few steps"
            return None
        learnt, self._run.places = Learning(**answer["learnt"]), self._run.places or answer["places"]
        variant.add(run)
        if not variant.learnt:
            variant.learnt, variant.reserved_bytes, variant.loading = learnt, run.reserved_bytes, run.loading
        busy = f", {variant.busy:.0%} of it on the GPU" if learnt.gpu_ns and variant.busy else ""
        busy += f", {variant.crowded[-1]:.0%} of it waiting for a core" if variant.crowded[-1] else ""
        print(f"advisor: {variant.name} took {duration(variant.laps[-1])} a step{busy}", file=sys.stderr, flush=True)
        return learnt

    def again(self, redrawn: Redrawn, anew: bool = False) -> Learning | None:
        """Another run of the original, in which these random numbers differ."""
        if anew or redrawn not in self._again:
            self._again[redrawn] = self._lap(self.original, redrawn=redrawn, rival_ns=self.original.step_ns)
        return self._again[redrawn]

    def _disagreement(self, variant: Variant, rival: Variant) -> str | None:
        before, after = self.original.learnt, variant.learnt
        assert before and after
        if not after.values:  # a compiled function hides them; for its own switch alone, the program answers
            return (
                None if variant.arguments and variant.files == rival.files else "it shows no loss or output to compare"
            )
        in_use = [learning.TOLERANCES["half"]] * (before.half or "autocast" in self._run.in_use)
        in_use += [learning.TOLERANCES["tf32"]] * bool(self._run.gpu)  # cuDNN's default
        tolerance = max([learning.TOLERANCES[variant.rounding], *in_use])
        judged = partial(learning.disagreement, before, after, tolerance, other_batches=variant.redraws == "data")
        return judged(None) and judged(self.again(variant.redraws))

    def enter(self, variant: Variant, rival: Variant) -> bool:
        """Gives it its first lap. Whether it ran, and learnt what the original does."""
        if not variant.laps and not variant.fault:
            self._lap(variant, rival_ns=rival.step_ns, probes=True)
            variant.fault = variant.fault or self._disagreement(variant, rival)
        return not variant.fault

    def in_turns(self, first: Variant, second: Variant, laps: int) -> None:
        for number in range(laps):
            for variant, rival in ((first, second), (second, first)):
                if len(variant.laps) <= number and not variant.fault:
                    self._lap(variant, rival_ns=rival.step_ns if rival.laps else math.inf)

    def settle(self, new: Variant, old: Variant) -> None:
        """Gives both the laps that a stated figure needs."""
        self.in_turns(new, old, LAPS)
        if not new.fault and max(new.spread, old.spread) > UNSTEADY:
            self.in_turns(new, old, LAPS + 1)

    @contextmanager
    def overtime(self) -> Iterator[None]:
        """The budget stands still meanwhile."""
        left_s, self.deadline = self.deadline - time.time(), math.inf
        yield
        self.deadline = time.time() + left_s

    def is_clear(self, new: Variant, old: Variant, by: float = EARNS, laps: int = 1) -> bool:
        """Whether it has won every lap, by more than chance would give. Starts differ mostly in the CPU's speed."""
        idle = 1 - min(new.busy or 0, old.busy or 0)
        noise = max(GPU_NOISE, min(1, 2 * idle) * max(HOST_NOISE, self.original.noise))
        least = max(by, EARNS + MARGINS[laps - 1] * noise)
        return all(
            1 - one.step_ns / other.step_ns > least and max(one.laps) < min(other.laps)
            for one, other in ((new, old), (new.net, old.net))
        )

    def beats(self, new: Variant, old: Variant, by: float = EARNS) -> bool:
        """Whether it takes that share off the step. A close race gets more laps."""
        for laps in range(1, len(MARGINS) + 1):
            self.in_turns(old, new, laps)
            if new.fault or 1 - new.step_ns / old.step_ns < by or max(new.laps) >= min(old.laps):
                return False
            if self.is_clear(new, old, by, laps):
                return True
        return False
