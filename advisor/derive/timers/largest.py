"""A profiler's rows as named durations, for a profile in which no rule finds a fault."""

import re
from collections import defaultdict
from collections.abc import Iterator

from advisor.common.phases import phase_of, phase_of_category
from advisor.common.words import short_name
from advisor.derive.timers import timers
from advisor.model.pasted import Reading, Timer, Timers
from advisor.model.profile import Entry
from advisor.model.run import Run
from advisor.model.work import ON_GPU, VENDORS, Work, launches, occupied

_MOST_ROWS, _FEW_CALLS = 30, 10
_NO_WORK_NS = 1_000_000  # single runtime calls that take less in all only set the GPU up
_CUT = 2  # times the rows' own time, in a row that encloses others
_A_HOOK = re.compile(r"\bon_\w+$")  # it holds no part of the step, even where those add up to it
_OF_A_GPU = re.compile(r"(?i)cudnn|cublas|miopen|(?:cuda|hip)Launch")


def _phase(row: Work) -> str:
    if row.category == "elementwise" and row.library == "ATen":
        return "profiled-pass"
    if row.library in VENDORS and not row.name.startswith("aten::"):
        return "profiled-library"
    return "profiled-operator" if row.name.startswith("aten::") else phase_of_category(row.category).id


def _on_gpu(run: Run) -> Timers:
    """Grouped as in the report's table of where the time goes, so that a kernel has one figure."""
    groups: dict[str, list[Work]] = defaultdict(list)
    for row in run.step.work:
        if row.kind in ON_GPU and row.occupied:
            groups[short_name(row.name)].append(row)
    times = {name: occupied(group) for name, group in groups.items()}
    total, timed = sum(times.values()), run.step.has_times
    rows = [
        Timer(
            name,
            _phase(groups[name][0]),
            times[name] * timed,
            times[name] / total,
            calls=round(launches(groups[name])) or None,
        )
        for name in sorted(times, key=lambda name: -times[name])[:_MOST_ROWS]
        if groups[name][0].category != "unlisted"
    ]
    return Timers(tuple(rows), total * timed)


def _on_host(entries: list[Entry], total: int, host_bound: bool) -> Iterator[Timer]:
    """A table may have a row for each call or shape, and an operator has one figure."""
    groups: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.name].append(entry)
    # With a GPU, autograd runs on a thread of its own, whose operators the caller only waits for.
    threaded = any(name.startswith("autograd::engine") for name in groups)
    waits = [name for name in groups if threaded and "run_backward" in name]
    groups = {name: group for name, group in groups.items() if name not in waits}
    operator = "gpu-operator" if waits or any(_OF_A_GPU.search(name) for name in groups) else "host-operator"
    for name, group in groups.items():
        phase, time = phase_of(name), sum(entry.time_ns or 0 for entry in group)
        calls = sum(entry.calls or 0 for entry in group)
        kind = "other" if phase.id == "whole" else phase.id
        if group[0].side == "api" and phase.id in ("wait", "transfer"):
            kind = "runtime-wait"
        elif group[0].side == "api" and phase.id == "allocation" and 0 < calls < _FEW_CALLS:
            kind = "runtime-once"
        elif not phase.overhead:
            kind = "dispatch" if host_bound else operator if group[0].side == "op" else kind
        yield Timer(name, kind, time, time / total, calls=calls or None)


def items(run: Run, host_bound: bool, stepped: bool) -> tuple[Timers, str | None] | None:
    """With what they are shares of. The GPU's rows go first unless it waits, and own times before those that nest."""
    profile = run.profile
    if any(row.time for row in run.step.work if row.kind in ON_GPU) and run.step.capture.gpu and not host_bound:
        return _on_gpu(run), "GPU time"
    if sized := [entry for entry in profile.entries("gpu") if entry.bytes and not run.inventory.entries]:
        total = sum(entry.bytes or 0 for entry in sized)
        rows = (Timer(e.name, "copy", 0, (e.bytes or 0) / total, calls=e.calls, bytes=e.bytes) for e in sized)
        return Timers(tuple(rows), 0), "the bytes copied"
    sides = ("op", "python", "api", *(["range"] if profile.tool == "torch" else []))
    if own := [entry for entry in profile.entries() if entry.side in sides and entry.time_ns]:
        top = max(own, key=lambda entry: entry.time_ns or 0)
        implied = round((top.time_ns or 0) / top.share) if top.share and top.side == "api" else 0  # of a cut table
        listed = sum(entry.time_ns or 0 for entry in own)
        total = max(profile.stated_host_ns or implied, listed)
        if total < _NO_WORK_NS and top.side == "api" and all(entry.calls == 1 for entry in own):
            return None
        enclosing = [Reading(entry.name, entry.total_ns, 1, entry.line or 0) for entry in own if entry.total_ns]
        if not stepped and any(reading.value > _CUT * listed for reading in enclosing):
            return timers(enclosing), None  # the rows that did the work are cut off, so there is no whole
        return Timers(tuple(_on_host(own, total, host_bound)), total), "the host's recorded time"
    readings = [
        Reading(entry.name, time, 1, entry.line or 0)
        for entry in profile.entries("range", "projection")
        if (time := entry.length)
    ]
    if readings and (whole := profile.stated_host_ns) and profile.tool == "lightning":  # its actions nest
        rows = (
            row._replace(share=min(1, row.time / whole), leaf=row.leaf or bool(_A_HOOK.search(row.name)))
            for row in timers(readings).rows
            if row.phase != "rest"
        )
        return Timers(tuple(rows), whole), "the host's recorded time"
    return (timers(readings), "the time in ranges" if stepped else None) if readings else None
