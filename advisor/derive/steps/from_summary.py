"""Steps and ranks, from the ranges and call counts of a summary."""

import math
from typing import NamedTuple

from advisor.common.options import Options
from advisor.common.words import code, plural
from advisor.derive.notes import Notes
from advisor.derive.steps import ranges as names
from advisor.derive.steps import serving
from advisor.model.profile import Entry
from advisor.model.run import Inventory

_OF_THE_LONGEST = 0.6  # a range that covers less of the longest one is only a part of a step
_RANKS_IN_A_REPORT = range(2, 65)
_EXTRA_PASSES = 1.15  # prefills add at most this to the passes that the step's range counts


class Steps(NamedTuple):
    total: float  # what totals are divided by: the steps of all ranks
    each: int  # of one rank
    period: float | None  # the mean length of the range that marks a step


def _families(ranges: list[Entry]) -> list[Entry]:
    merged: dict[str, Entry] = {}
    for entry in ranges:
        key = names.family(entry.name) if names.mentions_a_step(entry.name) else entry.name
        if old := merged.get(key):
            calls, total = (old.calls or 0) + (entry.calls or 0), old.length + entry.length
            entry = Entry(key, "range", calls, total_ns=total, line=old.line)
        merged[key] = entry
    return [entry for entry in merged.values() if entry.calls and entry.length]


def _spread(entry: Entry) -> float:
    return (entry.max_ns - (entry.min_ns or 0)) / entry.median_ns if entry.max_ns and entry.median_ns else 1.0


def _step_range(ranges: list[Entry], wanted: str | None, gpu_ns: float) -> Entry | None:
    if wanted:
        if not (found := [entry for entry in ranges if names.is_named(entry.name, wanted)]):
            raise names.no_such_range(wanted, [entry.name for entry in ranges])
        return found[0]
    if marked := [entry for entry in ranges if names.is_mark(entry.name)]:
        return marked[0]
    least = _OF_THE_LONGEST * max((e.length for e in ranges), default=0)
    named = [e for e in ranges if names.mentions_a_step(e.name) and not names.is_a_part(e.name) and e.length >= least]
    # Of nested candidates, the steadiest has no idle or prefill iterations mixed in.
    return min((e for e in named if (e.calls or 0) > 1 or e.length >= gpu_ns), key=_spread, default=None)


def _ranks(whole: Inventory, ranges: list[Entry], step: Entry | None, notes: Notes) -> int | None:
    if whole.ranks:
        return whole.ranks
    if not whole.has_collectives:
        if whole.gpu_time_ns:
            notes.derived("ranks", "no collectives ran")
        return 1 if whole.gpu_time_ns else None
    # Every rank enters every range, so all counts share the number of ranks as a divisor.
    shared = math.gcd(*(entry.calls or 0 for entry in ranges))
    if whole.profile.tool == "nsys" and step and shared in _RANKS_IN_A_REPORT and shared < (step.calls or 0):
        notes.derived("ranks", "the common divisor of all range counts, in a profile with collectives")
        return shared
    return None


def _passes(whole: Inventory, marked: int) -> int:
    """A kernel that runs once a pass also counts passes outside the range, such as a prefill."""
    counts = [entry.calls for entry in whole.entries if entry.calls]
    near = [count for count in set(counts) if marked < count <= _EXTRA_PASSES * marked]
    return min((count for count in near if sum(n % count == 0 for n in counts) > len(counts) / 2), default=marked)


def _engine_steps(whole: Inventory, on_host: Entry | None) -> int:
    """A table sorted by GPU time loses the host's rows of these ranges, and keeps those of the GPU."""
    total = sum(group.steps for group in serving.from_summary(whole.profile))
    return total if not on_host or total > _EXTRA_PASSES * (on_host.calls or 0) else 0


def find(whole: Inventory, options: Options, notes: Notes) -> tuple[Steps | None, int | None]:
    """The steps, and the ranks that the totals are summed over."""
    profile = whole.profile
    ranges = _families(profile.entries("range"))
    step = _step_range(ranges, options.step_range, whole.gpu_time_ns or 0)
    if not step and profile.tool == "torch":  # sorted by GPU time, a table keeps only the GPU's row of the mark
        spans = _families(profile.entries("projection"))
        step = next((e for e in spans if names.is_mark(e.name) and e.length >= (whole.gpu_time_ns or 0)), None)
    ranks = _ranks(whole, ranges, step, notes)
    # A torch table is one process, however many there were.
    summed = (profile.ranks if profile.tool == "torch" else ranks) or 1
    if options.steps:
        total = options.steps * summed
        if step and names.is_mark(step.name) and step.calls != total:
            notes.warn(f"`--steps {options.steps}` is used, though the profiler marked {step.calls}.")
        notes.derived("steps", "given")
        return Steps(total, options.steps, step and step.length / total), ranks
    if not options.step_range and profile.tool == "torch" and (total := _engine_steps(whole, step)):
        notes.derived("steps", "the engine's ranges of all phases, as the GPU ran them")
        return Steps(total, max(1, round(total / summed)), None), ranks
    if profile.steps and not options.step_range:
        notes.derived("steps", "counted by the profiler")
        return Steps(profile.steps, profile.steps, None), ranks
    if not step or not step.calls:
        return None, ranks
    total = step.calls if profile.tool == "torch" else _passes(whole, step.calls)
    more = f", and kernel counts that show {total:,} passes in all" if total != step.calls else ""
    notes.derived("steps", f"{plural(step.calls, 'instance')} of the range {code(step.name.lstrip(':'))}{more}")
    return Steps(total, max(1, round(total / summed)), step.length / step.calls), ranks
