"""The figures that head a patch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from advisor.common.words import binary_size, duration, percent
from advisor.runner.manifest import Record
from advisor.runner.savings import EARNS
from advisor.runner.source import learning
from advisor.runner.source.bench import Bench, Variant
from advisor.runner.source.errands import Send

LEAST_WARM_UP_NS = 2_000_000_000  # two starts of one program differ by about half of this
NOT_TIMED = "Not timed: evaluation, saving, and the start of an epoch."


@dataclass(frozen=True)
class Figures:
    before_ns: float
    after_ns: float
    always_faster: bool
    starts: tuple[int, int]
    noise: float
    compared: str  # "loss" or "output"
    moved: float | None  # None if they could not be seen
    own: float | None  # the original's own, with other random numbers where the patch draws others
    reseeded: bool
    warm_up_ns: int
    reserved_bytes: tuple[int | None, int | None]
    crowded: float  # the largest share of a step that waited for a core
    is_net: bool  # those waits are left out

    @property
    def saving(self) -> float:
        return 1 - self.after_ns / self.before_ns

    @property
    def gains(self) -> bool:
        return self.always_faster and self.saving >= EARNS


def measure(bench: Bench, variant: Variant, start_ns: int) -> Figures | None:
    """Runs both in turns. `start_ns` is its slowest start, as later ones find the compiler's cache filled."""
    original = bench.original
    if is_close := not bench.is_clear(variant, original):  # it may have been chosen for its luck
        bench.in_turns(variant := replace(variant, laps=[], crowded=[]), original, 1)
    again = bench.again(variant.redraws, anew=is_close)
    bench.settle(variant, original)
    if variant.fault or original.fault:
        return None
    assert original.learnt and variant.learnt
    values, pairs = original.learnt.values, [(original, variant), (original.net, variant.net)]
    old, new = max(pairs, key=lambda pair: pair[1].step_ns / pair[0].step_ns)  # that which shows the smaller gain
    return Figures(
        old.step_ns,
        new.step_ns,
        all(max(after.laps) < min(before.laps) for before, after in pairs),
        (len(old.laps), len(new.laps)),
        max(old.spread, new.spread),
        "loss" if original.learnt.losses else "output",
        learning.distance(values, variant.learnt.values) if variant.learnt.values else None,
        learning.distance(values, again.values) if again else None,
        variant.redraws != "nothing",
        max(0, start_ns - original.learnt.start_ns),
        (original.reserved_bytes, variant.reserved_bytes),
        max(*original.crowded, *variant.crowded),
        old is not original,
    )


def of_patch(send: Send, run: Record, files: Mapping[str, bytes]) -> tuple[list[str], bool]:
    """For one that was made elsewhere: its figures, and whether it gains and keeps the results."""
    bench, variant = Bench(send, run), Variant("the patch", files, rounding="half", redraws="data")
    ran = bench.enter(variant, bench.original)
    found = measure(bench, variant, variant.learnt.start_ns) if ran and variant.learnt else None
    if not found:
        return [f"The patch fails: {variant.fault or 'a later start of it did not run'}."], False
    return [step(found), *costs(found), NOT_TIMED], found.gains


def step(found: Figures) -> str:
    change = f"{percent(abs(found.saving))} {'less' if found.saving >= 0 else 'more'}"
    laps = f"{found.starts[1]} and {found.starts[0]} starts, which differ by up to {percent(found.noise)}"
    return f"A step takes {duration(found.after_ns)} instead of {duration(found.before_ns)}: {change} ({laps})."


def busy(crowded: float, so: str) -> str:
    return f"The machine was busy: up to {percent(crowded)} of a step was a wait for a free core. {so}."


def costs(found: Figures) -> list[str]:
    other = "with other random numbers" if found.reseeded else "from the same seed"
    own = f"; the original's moves by {percent(found.own)} {other}" if found.own is not None else ""
    lines = [f"Over the first steps, the {found.compared} moves by {percent(found.moved)}{own}."]
    if found.moved is None:
        lines = ["The results could not be seen, and so were not compared."]
    if found.warm_up_ns < LEAST_WARM_UP_NS:
        lines.append(f"Warm-up: under {duration(LEAST_WARM_UP_NS, 1)}.")
    else:
        gain = found.before_ns - found.after_ns
        repaid = f", repaid after {found.warm_up_ns / gain:,.0f} steps" if gain > 0 else ""
        lines.append(f"Warm-up: {duration(found.warm_up_ns, 2)}{repaid}.")
    if all(found.reserved_bytes):
        lines[-1] += " GPU memory reserved: {1} instead of {0}.".format(*map(binary_size, found.reserved_bytes))
    if found.crowded:
        lines.append(busy(found.crowded, "The times leave that out" if found.is_net else "The times include that"))
    return lines
