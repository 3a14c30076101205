"""What a program learnt in its first steps, and whether a patched one learnt the same."""

import math
from dataclasses import dataclass, field

# The mean distance of the losses that a type's rounding explains, relative to their size.
TOLERANCES = {"float32": 1e-3, "tf32": 5e-3, "half": 2e-2}
OWN = 2  # times the program's own difference between two runs is chance too
TRAVEL = 0.1  # Adam gives a weight whose gradient is mere rounding a full step, so this is coarse
OTHER_BATCHES = 0.5  # in place of that: over so few steps, the batches decide how far the weights get


@dataclass
class Learning:
    losses: list[float] = field(default_factory=list)  # one for each backward pass
    outputs: list[float] = field(default_factory=list)  # a sample of each step's, where there is no loss
    passes: list[int] = field(default_factory=list)  # backward passes until the end of each step
    travel: list[float] = field(default_factory=list)  # how far the weights have moved by then
    half: bool = False  # it computes in 16 bits
    start_ns: int = 0  # until its steps had settled, less those steps
    gpu_ns: float | None = None  # for which the GPU works in a step

    @property
    def values(self) -> list[float]:
        return self.losses or self.outputs


def distance(before: list[float], after: list[float]) -> float:
    pairs = [pair for pair in zip(before, after, strict=False) if math.isfinite(pair[0])]
    error = sum(abs(new - old) for old, new in pairs)
    return error / (sum(abs(old) for old, _ in pairs) or 1) if pairs and math.isfinite(error) else math.inf


def _travel(before: Learning, after: Learning) -> float:
    pairs = list(zip(before.travel, after.travel, strict=False))[-1:]
    return max((distance([old], [new]) for old, new in pairs), default=0.0)


def _pace(learning: Learning) -> list[int]:
    return [later - earlier for earlier, later in zip(learning.passes, learning.passes[1:], strict=False)]


def disagreement(
    before: Learning, after: Learning, tolerance: float, again: Learning | None, other_batches: bool = False
) -> str | None:
    """`again` is another run of the original, whose difference from the first is allowed for."""
    own, own_travel = (distance(before.values, again.values), _travel(before, again)) if again else (0, 0)
    if any(old != new for old, new in zip(_pace(before), _pace(after), strict=False)):
        return "its step has another number of backward passes"
    if not math.isfinite(own):
        return "the program shows no loss or output to compare"
    if (moved := distance(before.values, after.values)) > tolerance + OWN * own:
        what = "loss" if before.losses else "output"
        return f"the {what} moved by {moved:.2%}" if math.isfinite(moved) else f"the {what} was not finite"
    if (travel := _travel(before, after)) > (OTHER_BATCHES if other_batches else TRAVEL) + OWN * own_travel:
        return f"the weights' movement changed by {travel:.0%}"
    return None
