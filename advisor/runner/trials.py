"""Tries actions on the running program: each alone, and then together.

Progress is kept in the manifest, so that a new start of the script goes on where a failed trial stopped it.
"""

import math
import random
import time
from collections.abc import Callable, Iterable
from itertools import combinations
from statistics import median
from typing import TypeVar

import torch

from advisor.runner import capture, drift, savings
from advisor.runner.changes import Changes, refused
from advisor.runner.clock import BLOCK_NS, Clock, Steps, steps_a_block
from advisor.runner.manifest import COMPILED, CONTROL, SWITCHED, UNCHANGED, Record, Stop, actions_of, variant_of
from advisor.runner.patching import unwrapped_state, wrapped
from advisor.runner.steps import Program

_T = TypeVar("_T")

ROUNDS = 7
HOPELESS = -0.1  # an action that costs more than this alone is not tried in company
BLOCKS_A_START = 60  # what a short script is divided into: warm-ups and a few rounds
LOADER_ROUND = 3  # blocks; the batches that workers fetched ahead must not flatter them
LONGEST_REASON = 300


class NotFinite(Exception):
    """A trial has spoilt the weights."""


def reason(error: BaseException) -> str:
    text = " ".join(str(error).strip().split("\n\n")[0].split())
    named = text if isinstance(error, NotFinite) else f"{type(error).__name__}: {text}".rstrip(": ")
    return named if len(named) <= LONGEST_REASON else named[: LONGEST_REASON - 1] + "…"


class Trials:
    """`failed` is told of an error in a trial. It ends the process, or puts the program back in order."""

    def __init__(
        self,
        program: Program,
        clock: Clock,
        run: Record,
        deadline: float,
        save: Callable[[], None],
        failed: Callable[[Exception], None],
    ) -> None:
        self._program, self._clock, self._run = program, clock, run
        self._deadline, self._save, self._failed = deadline, save, failed
        self.changes = Changes(program)
        self._warm = {UNCHANGED, CONTROL}
        self._step_ns = {UNCHANGED: int(median(run.step_ns))}
        self._was_finite = self._is_finite()

    def _is_finite(self) -> bool:
        """NaN soon reaches every weight, so those at the ends are enough."""
        trained = [parameter for parameter in self._program.parameters if parameter.requires_grad]
        return not self._clock.largest(any(not weight.isfinite().all() for weight in trained[:1] + trained[-1:]))

    def _in_time(self) -> bool:
        if self._clock.largest(time.time() > self._deadline):
            self._run.stop = Stop("budget", "the time budget ran out", time.time())
        return self._run.stop is None

    def _blaming(self, variant: str, steps: Steps[_T]) -> Steps[_T | None]:
        """Runs the steps; whatever goes wrong meanwhile blocks the variant."""
        self._run.trying = variant
        self._save()
        try:
            with wrapped(torch.nn.Module, "__getstate__", unwrapped_state):
                result = yield from steps
            if self._was_finite and not self._is_finite():
                raise NotFinite("it turned the weights to NaN")
        except Exception as error:
            self._run.trial(variant).blocked = reason(error)
            self._failed(error)
            return None
        return result

    def under(self, variant: str, steps: Steps[_T]) -> Steps[_T]:
        """Runs the steps with the variant applied."""
        graphs = "compile-graphs" in actions_of(variant)
        with self.changes.applied(variant):
            try:
                while True:
                    next(steps)
                    if graphs:
                        torch.compiler.cudagraph_mark_step_begin()
                    yield
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            finally:
                steps.close()

    def _warm_up(self, variant: str) -> Steps[None]:
        trial = self._run.trial(variant)
        settled = yield from self.under(variant, self._clock.settle())
        self._step_ns[variant] = settled.step_ns
        if trial.warm_up_ns is not None:  # an earlier start measured it, before there was a cache
            return
        trial.warm_up_ns = settled.extra_ns
        if variant == "fused-optimizer":  # no part of a model's call
            return
        eager = set(COMPILED).isdisjoint([*actions_of(variant), *self._run.in_use])
        moved = yield from drift.measure(self._program, lambda: self.changes.applied(variant), evaluating=eager)
        if self._clock.largest(moved is not None and not math.isfinite(moved.changed)):
            trial.blocked = "it turned the model's outputs to NaN or infinity"
        elif moved:
            trial.drift, trial.own_drift = moved.changed, moved.own
        if "compile-graphs" in actions_of(variant):  # the extra call has the graphs recorded anew
            yield from self.under(variant, self._clock.settle())

    def _block(self, variant: str) -> Steps[int]:
        yield  # the first step after a switch refills caches
        if not actions_of(variant):
            self._run.trying = None  # until now, the last variant's outputs were still in use
            self._save()
        if self._program.on_gpu:
            torch.cuda.reset_peak_memory_stats()
        # The same count for all, so that work done every few steps weighs the same on each.
        step_ns = yield from self._clock.time(self._steps_a_block)
        # A graph's private pool is not counted as allocated.
        if self._program.on_gpu and actions_of(variant) and "compile-graphs" not in actions_of(variant):
            self._run.trial(variant).peak_bytes = torch.cuda.max_memory_allocated()
        return step_ns

    @property
    def _steps_a_block(self) -> int:
        step_ns = self._step_ns[UNCHANGED]
        steps = max(steps_a_block(step_ns), 2 if step_ns < BLOCK_NS else 1)
        return min(steps, max(1, self._run.script_steps // BLOCKS_A_START)) if self._run.script_steps else steps

    def _round(self, variants: list[str]) -> Steps[None]:
        order = [UNCHANGED, CONTROL, *variants]
        random.Random(len(self._run.rounds)).shuffle(order)  # a fixed order beats against the epoch
        times = {}
        for variant in order:
            if not actions_of(variant):
                times[variant] = yield from self._block(variant)
                self._was_finite = self._was_finite and self._is_finite()  # a script may diverge by itself
            elif step_ns := (yield from self._blaming(variant, self.under(variant, self._block(variant)))):
                times[variant] = step_ns
        self._run.rounds.append(times)

    def _race(self, variants: Iterable[str], rounds: int = savings.LEAST_ROUNDS) -> Steps[None]:
        run, entered = self._run, [variant for variant in dict.fromkeys(variants) if actions_of(variant)]

        def short_of_rounds() -> list[str]:
            return [v for v in entered if not run.is_blocked(v) and sum(v in times for times in run.rounds) < rounds]

        for variant in short_of_rounds():
            if variant not in self._warm and not run.is_blocked(variant) and self._in_time():
                run.doing = f"warming up {variant}"
                yield from self._blaming(variant, self._warm_up(variant))
                self._warm.add(variant)
        if short_of_rounds():
            with self._clock.undisturbed():
                while (waiting := short_of_rounds()) and self._in_time():
                    run.doing = f"timing {', '.join(waiting)}"
                    yield from self._round(waiting)

    def _worth(self, variant: str) -> float:
        saving = savings.measured(self._run, variant)
        return savings.worth(variant, saving) if saving else -math.inf

    def _combine(self, singles: list[str]) -> Steps[list[str]]:
        """The best set of switches. Two good ones can be bad together, so each set is timed."""
        hopeful = sorted((action for action in singles if self._worth(action) > HOPELESS), key=self._worth)
        if not hopeful:
            return []
        first = hopeful.pop()
        sets = [[first, *rest] for size in range(len(hopeful) + 1) for rest in combinations(hopeful, size)]
        # Autocast leaves TF32 next to nothing to work on.
        variants = [variant_of(each) for each in sets if not {"autocast", "tf32"} <= set(each)]
        yield from self._race(variants)
        chosen = max(variants, key=self._worth)
        return actions_of(chosen) if self._worth(chosen) > 0 else []

    def _with_compiling(self, switched: list[str], singles: list[str]) -> list[str]:
        """Each costs a compilation, so only two combinations are tried."""
        compiled, graphed = (self._worth(action) for action in COMPILED)
        better = "compile-graphs" if graphed > compiled + savings.LEAST_GAIN else "compile"
        variants = [variant_of([*switched, better])] if self._worth(better) > HOPELESS else []
        if graphed > HOPELESS:
            # Graphs take the host out of the way. What only shortens the GPU's work may pay then, if not before.
            working = {action for action in singles if not self._run.is_blocked(action)}
            needless = {"tf32"} if "autocast" in working else set()
            harmful = {action for action in working - {"autocast"} if self._worth(action) < HOPELESS}
            variants.append(variant_of([*(working - needless - harmful), "compile-graphs"]))
        return variants

    def race(self) -> Steps[None]:
        """The quick trials come first, so that a short budget still gives results."""
        run = self._run
        yield from self._clock.settle()
        singles = [action for action in run.wanted if action in SWITCHED]
        for variant, why in refused(self._program, run.in_use).items():
            if set(actions_of(variant)) <= set(singles):
                run.trial(variant).blocked = why
        yield from self._race(singles)
        if run.switched is None:
            run.switched = yield from self._combine(singles)
        finalists = [*singles, variant_of(run.switched)]
        for action in (action for action in COMPILED if action in run.wanted):
            finalists.append(action)
            yield from self._race([action])
        for variant in self._with_compiling(run.switched, singles):
            finalists.append(variant)
            yield from self._race([variant])
        yield from self._race(finalists, ROUNDS)
        run.raced, run.trying = True, None

    def time_apart(self, variant: str) -> Steps[None]:
        """For a variant with an action that has been on since the script started."""
        self._run.doing = f"timing {variant}"

        def steps() -> Steps[None]:
            settled = yield from self._clock.settle()
            length = LOADER_ROUND if "loader-workers" in actions_of(variant) else 1
            yield from capture.time_rounds(self._clock, settled.step_ns, self._run.trial(variant).apart_ns, length)

        yield from self._blaming(variant, self.under(variant, steps()))
        self._run.trying = None
