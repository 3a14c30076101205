"""How often each row of a summary recurs: in every turn of a loop, or once, as start-up does."""

from typing import NamedTuple

from advisor.derive.steps.from_summary import Steps
from advisor.model.profile import Entry
from advisor.model.run import Inventory

_OUTSIDE = 0.04  # of the kernels' time: set-up and checks, which run less often than the loop turns
_A_LOOP = 10  # turns; a warm-up and a few repeats make fewer
_LAYERS = 20  # what happens once a step may be so many times rarer than a layer's kernels
_SET_UP_CALLS = 30  # setting up makes as many of one call, however short the loop is
_SKEWED, _MOST = 0.02, 0.8  # a median this part of the mean, or one call with this part of the time
# One call stands out if it is this long, this much of its row, and this many times the others.
_OUTLIER_NS, _OUTLIER_SHARE, _OUTLIER_RATIO = 2e6, 0.3, 20


class Loop(NamedTuple):
    """Without marks, `turns` is an upper bound: a model's layers repeat a kernel as its steps do."""

    turns: float | None  # none where the input has no counts
    marked: bool

    @property
    def is_shown(self) -> bool:
        return self.marked or (self.turns or 0) >= _A_LOOP

    def holds(self, calls: float) -> bool:
        """Whether so many calls are the loop's, and not those of setting up."""
        turns = self.turns or 0
        return calls >= (turns / 2 if self.marked else max(turns / _LAYERS, _SET_UP_CALLS))


def find(whole: Inventory, steps: Steps | None) -> Loop:
    """The marked steps, or else the most calls that nearly all of the kernels' time reaches."""
    if steps:
        return Loop(steps.total, marked=True)
    rows = [(kernel.calls, kernel.time_ns or 0) for kernel in whole.kernels]
    rows = rows or [(op.calls, op.gpu_ns) for op in whole.profile.entries("op") if op.gpu_ns]
    counted = sorted((calls, time) for calls, time in rows if calls)
    rare = _OUTSIDE * sum(time for _, time in counted)
    for calls, time in counted:
        if (rare := rare - time) < 0:
            return Loop(calls, marked=False)
    return Loop(None, marked=False)


def is_one_pass(whole: Inventory) -> bool:
    """So few launches are neither a loop nor a model's layers."""
    return 0 < sum(kernel.calls or _A_LOOP for kernel in whole.kernels) < _A_LOOP


def outlier(entry: Entry, least: float = _OUTLIER_NS) -> int:
    """The time of one call that dwarfs the others, as a first call does."""
    calls, time, longest = entry.calls or 1, entry.time_ns or 0, entry.max_ns or 0
    large = calls > 1 and longest > max(least, _OUTLIER_SHARE * time)
    return longest if large and longest > _OUTLIER_RATIO * (time - longest) / (calls - 1) else 0


def large_calls(entry: Entry) -> float | None:
    """Where a few of a row's calls hold its time, the fewest that they can be."""
    calls, time, longest = entry.calls or 1, entry.time_ns or 0, entry.max_ns or 0
    skewed = (entry.median_ns and entry.median_ns * calls <= _SKEWED * time) or longest > _MOST * time
    return time / longest if skewed and longest and calls > 1 else None
