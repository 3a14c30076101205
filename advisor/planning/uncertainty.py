"""Edits to savings, with their ranges, and how far to trust them."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from advisor.common.resources import shipped_table
from advisor.engine.match import Verdict
from advisor.engine.schema import Rule
from advisor.model.grades import LEVELS, Confidence, Level
from advisor.model.step import StepModel
from advisor.model.work import gpu_time
from advisor.planning.scenario import Candidate
from advisor.results.advice import Saving
from advisor.simulate import from_workers, step_time
from advisor.simulate.edits import Edits, apply

Change = Callable[[Level], Edits]

# What the model itself leaves out: the part of a saving that may not come, and how far it may be exceeded.
_TIMELINE_SLACK, _SUMMARY_SLACK, _EXCERPT_SLACK = (0.03, 0.12), (0.1, 0.2), (0.24, 0.5)
_MANY_AMOUNTS, _AGREEMENT = 3, 0.68  # so many separate estimates are seldom all at one end of their ranges
_CPU_BOUND = 0.8  # the host's time over the GPU's, from which its uncertain pace shows in a step
_NOTHING, _MOST = 0.005, 0.99
_WIDE = 0.25  # of the step
_SHAKY = 0.4  # a range whose low end is under this part of the likely saving is wide, however small it is
NO_SAVING = Saving(low=0, expected=0, high=0)


def _slack(model: StepModel) -> tuple[float, float]:
    if model.bench:
        return 0.0, 0.0
    if model.basis == "gpu":  # a share of GPU time depends on no model of the host
        return _SUMMARY_SLACK[0] / 2, 0.0
    if model.programs:
        return _TIMELINE_SLACK
    return _EXCERPT_SLACK if model.capture.cut and model.basis == "step" else _SUMMARY_SLACK


@cache
def ranges() -> dict[str, Any]:
    return shipped_table("ranges")


def kind_of(model: StepModel) -> str:
    bound = "cpu" if sum(row.host for row in model.work) > _CPU_BOUND * gpu_time(model.work) else "gpu"
    return f"{bound}_{'timeline' if model.programs else 'summary'}"


def _hides_workers(model: StepModel) -> bool:
    """A profiler slows a CPU-bound loop and not its workers, so they may be just behind it, or the limit already."""
    return bool(from_workers(model)) and not model.calibration.loader_period and kind_of(model).startswith("cpu")


def fitted_range(
    low: float, expected: float, high: float, can_cost: bool, kept: float, margin: float
) -> tuple[float, float]:
    """A part of each side, and a margin on the time that is left. That makes no loss of what cannot cost time."""
    margin *= (1 - expected) * (high - low > _NOTHING)
    below, above = kept * (expected - low) + margin, kept * (high - expected) + margin
    return max(-math.inf if can_cost else min(0, low), expected - below), min(_MOST, expected + above)


def _widths(model: StepModel, edits: Sequence[Edits]) -> tuple[float, float]:
    """From the misses of the usual actions. Those narrow nothing on a cut table, or on an unknown GPU."""
    usual = sum(not each.actions.isdisjoint(ranges()["actions"]) for each in edits) / max(1, len(edits))
    cell = ranges()[kind := kind_of(model)]
    if model.bench or model.basis == "gpu" or model.capture.cut or (kind.startswith("gpu") and not model.gpu.name):
        return 1.0, 0.0
    return 1 - usual + usual * cell["kept"], usual * cell["margin"]


class Estimator:
    """Savings are fractions of the recorded step, with the profiler off."""

    def __init__(self, model: StepModel) -> None:
        self.model, fit = model, model.calibration
        self._before = {factor: step_time(model, factor) for factor in {fit.host_factor, *fit.host_factors}}
        times = [fit.stated_ns] if fit.stated_ns else list(self._before.values())
        self.step_ns, self.step_range = fit.stated_ns or self._before[fit.host_factor], (min(times), max(times))

    @property
    def can_estimate(self) -> bool:
        return bool(self.step_ns) and not self.model.capture.hidden

    def share(self, time: float) -> float:
        """A simulated time, as a fraction of the step."""
        return time / (self._before[self.model.calibration.host_factor] or 1)

    def _gains(
        self, start: StepModel, changes: Sequence[Change], level: Level, factors: Sequence[float]
    ) -> list[float]:
        model = start
        for change in changes:
            model = apply(model, change(level))
        befores = [self._before[factor] if start is self.model else step_time(start, factor) for factor in factors]
        gains = (before - step_time(model, factor) for before, factor in zip(befores, factors, strict=True))
        return [min(_MOST, gain / (self._before[factor] or 1)) for gain, factor in zip(gains, factors, strict=True)]

    def likely(self, *changes: Change, start: StepModel | None = None) -> float:
        return self._gains(start or self.model, changes, "expected", [self.model.calibration.host_factor])[0]

    def saving(self, *changes: Change, start: StepModel | None = None) -> Saving:
        """What the changes save, one after the other, on top of `start`. A cost is negative."""
        start, fit = start or self.model, self.model.calibration
        expected = self.likely(*changes, start=start)
        low = min(expected, *self._gains(start, changes, "low", fit.host_factors))
        high = max(expected, *self._gains(start, changes, "high", fit.host_factors))
        edits = [change("expected") for change in changes]
        if sum(len(each.effects) for each in edits) >= _MANY_AMOUNTS:
            low, high = expected - _AGREEMENT * (expected - low), expected + _AGREEMENT * (high - expected)
        below, above = _slack(self.model)
        low, high = low - below * abs(low), high + above * abs(high) * (1 - abs(high) if high > 0 else 1)
        can_cost = any(change("low").can_cost for change in changes)
        low, high = fitted_range(low, expected, high, can_cost, *_widths(start, edits))
        if start is self.model and _hides_workers(start):
            low = min(low, 0.0)
        return Saving(low=round(low, 4) + 0.0, expected=round(expected, 4) + 0.0, high=round(high, 4) + 0.0)


def as_gain(saving: Saving) -> Saving:
    """A finding's saving is never negative."""
    low = max(0.0, saving.low) if saving.expected > _NOTHING else 0.0
    return Saving(low=low, expected=max(0.0, saving.expected), high=max(0.0, saving.high))


def scaled(saving: Saving, factor: float, left: float) -> Saving:
    """No saving takes all that is `left` of the step."""
    return Saving(**{level: round(min(value * factor, max(0, left - (1 - _MOST))), 4) + 0.0 for level, value in saving})


def summed(*savings: Saving) -> Saving:
    return Saving(**{level: round(min(_MOST, sum(getattr(each, level) for each in savings)), 4) for level in LEVELS})


def confidence(
    saving: Saving | None, model: StepModel, candidate: Candidate, diagnoses: Sequence[Verdict[Rule]] | None = None
) -> Confidence:
    """One doubt makes it medium, as does a wide range from a summary. More make it low."""
    if not saving:
        return "low"
    wide = saving.high - saving.low > _WIDE or saving.low < _SHAKY * saving.expected
    coarse = not model.programs and not model.bench
    verdicts = [*(diagnoses or candidate.diagnoses), *([candidate.verdict] if candidate.shared else [])]
    doubts = (candidate.remedy.checked != "measured") + any(found.assumes for found in verdicts) + (wide or coarse)
    if not doubts:
        return "high"
    return "medium" if doubts == 1 else "low"
