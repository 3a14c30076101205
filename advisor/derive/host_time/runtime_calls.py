"""The runtime calls in a summary: what is work, what is waiting, and what happens only once."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from advisor.common.names import DEVICE_SYNC, FREES
from advisor.derive import classify
from advisor.derive.host_time import closing
from advisor.derive.recurrence import Loop, outlier
from advisor.derive.steps.from_summary import Steps
from advisor.model.profile import Entry, Profile
from advisor.model.run import Inventory
from advisor.model.work import Work, gpu_time, launches

_PLAIN_CALL_NS = 25_000  # a launch, copy or memset call that takes longer is waiting for something
_SLOW_LAUNCH_NS = 100_000  # unless it is a launch that no full queue can explain
_WORK_IN_A_WAIT_NS = 12_000  # the most that a waiting call works
_USUAL_SYNC_NS, _LONGEST_SYNC_NS = 6_000, 10_000  # a synchronize on an idle GPU
_QUEUE_FILLS = 100  # with fewer launches between syncs, a slow launch is not waiting for room in the queue
_DRIVER_START_NS = 500_000  # a call; the first to touch the driver pays for starting it
_ALL_QUEUED = 1.1  # of GPU time; a copy call that is no longer may have waited for that work
_LARGE_COPY_NS, _TINY_COPY_NS = 100_000, 8_000
_HELD_FOR = 0.7  # of its length: only a pageable copy holds an Async call up for so long
_WAITS_A_PREFETCH = 0.6
_KEPT = 0.15  # frees, of all calls to the allocator; with fewer, memory is taken once
_LOADS = 10
_SETS_UP_AGAIN = 100  # calls; libraries that start up make fewer
_SETS_UP = re.compile("GetDeviceProperties|StreamCreate|StreamDestroy|GraphInstantiate")
_OWN_ROWS = ("alloc", "memset", "setup")

Choice = Callable[[Work], bool]


class Ledger(NamedTuple):
    """Totals over the whole input."""

    rows: list[Work]
    own: Counter[str]  # work inside the calls, by kind
    calls: Counter[str]
    waited: float  # inside steps
    startup: Counter[str]  # by call
    closing: Entry | None  # the synchronize that ends the recording
    launch_ns: float | None


def spread(rows: list[Work], chosen: Choice, amount: float, field: str, call: Entry | None = None) -> list[Work]:
    """Share an amount out among the chosen rows, by their calls."""
    total = sum(row.calls or 1.0 for row in rows if chosen(row))

    def given(row: Work) -> Work:
        part = amount * (row.calls or 1.0) / total
        row = row.but(**{field: getattr(row, field) + part})
        named = row.but(api=call.name, api_line=call.line) if call and (part >= row.stated or not row.api) else row
        return named.but(stated=row.stated + part) if call else row

    return [given(row) if chosen(row) else row for row in rows]


def _startup(entry: Entry, kind: str, loop: Loop, gpu: float) -> int:
    calls, time = entry.calls or 1, entry.time_ns or 0
    sets_up = kind in ("alloc", "other") or "ToSymbol" in entry.name  # constants, often the call that starts the driver
    if kind in ("startup", "profiler") or (sets_up and not loop.holds(calls)):
        return time
    may_wait = kind == "sync" or (kind == "copy" and (entry.max_ns or 0) < _ALL_QUEUED * gpu)
    if not may_wait and (first := outlier(entry)):
        return first
    if kind == "launch" and time > _LOADS * max(gpu, _SLOW_LAUNCH_NS * calls):  # too long for a wait in a full queue
        return time - _PLAIN_CALL_NS * calls
    return time if kind == "other" and time > _DRIVER_START_NS * calls else 0


def _work_in(entry: Entry, kind: str, queue_can_fill: bool) -> float:
    calls, time = entry.calls or 0, float(entry.time_ns or 0)
    if kind == "sync":
        return min(time, calls * min(entry.min_ns or _USUAL_SYNC_NS, _LONGEST_SYNC_NS))
    longest = _SLOW_LAUNCH_NS if kind == "launch" and not queue_can_fill else _PLAIN_CALL_NS
    if kind in ("alloc", "graph", "setup") or time <= longest * calls:
        return time
    return calls * min(entry.median_ns or _WORK_IN_A_WAIT_NS, _WORK_IN_A_WAIT_NS)


def _is_large(row: Work) -> bool:
    return (row.mean or 0) > _LARGE_COPY_NS


def _with_copy_call(rows: list[Work], entry: Entry, own: float) -> list[Work]:
    direction, is_async = next(iter(re.findall("HtoD|DtoH|DtoD", entry.name)), None), "Async" in entry.name

    def made(row: Work) -> bool:
        return row.kind == "copy" and direction in (None, row.direction)

    def can_block(row: Work) -> bool:
        able = made(row) and row.direction != "DtoD" and not (is_async and "pinned" in row.traits)
        unseen = not row.time and entry.length > _LARGE_COPY_NS * (entry.calls or 1)  # only its call was recorded
        return able and (row.direction != "HtoD" or _is_large(row) or unseen)

    def blocking(row: Work) -> Work:
        staged = is_async and _is_large(row) and wait > _HELD_FOR * row.time
        return row.but(blocks=True, traits=row.traits | {"pageable"} if staged else row.traits)

    if not any(map(made, rows)):
        rows = [*rows, Work("copy", entry.name, entry.calls, category="copy", direction=direction, line=entry.line)]
    rows, wait = spread(rows, made, own, "recorded", entry), (entry.time_ns or 0) - own
    if is_async and wait <= own:
        return rows
    rows = [blocking(row) if can_block(row) else row for row in rows]
    only_large = gpu_time(row for row in rows if can_block(row) and _is_large(row)) > wait / 2
    return spread(rows, lambda row: can_block(row) and (_is_large(row) or not only_large), wait, "wait", entry)


def _with_call(rows: list[Work], entry: Entry, kind: str, own: float, steps: Steps | None) -> list[Work]:
    if kind == "copy":
        return _with_copy_call(rows, entry, own)
    if kind == "memset" and any(row.kind == "memset" for row in rows):
        return spread(rows, lambda row: row.kind == "memset", own, "recorded", entry)
    time = entry.time_ns or 0
    row = Work(kind, entry.name, entry.calls, recorded=own, stated=time, api=entry.name, line=entry.line)
    if kind == "sync":
        boundary = closing.closes_each_step(entry.name, entry.calls or 0, steps and steps.total)
        return [*rows, row.but(wait=time - own, blocks=True, boundary=boundary)]
    return [*rows, row.but(category=kind, median=entry.median_ns)] if kind in _OWN_ROWS else rows


def _scalar_reads(profile: Profile) -> list[Work]:
    """Where the runtime's rows are cut off, an operator that fetched a value from the GPU still shows its sync."""
    return [
        Work("sync", entry.name, entry.calls, blocks=True, api="aten::item", line=entry.line).but(
            wait=max(0, (entry.total_ns or 0) - entry.calls * 2 * _PLAIN_CALL_NS)
        )
        for entry in profile.entries("op")
        if entry.name == "aten::_local_scalar_dense" and entry.calls and entry.gpu_total_ns
    ]


def _syncs_by_cause(profile: Profile, rows: list[Work]) -> list[Work]:
    """PyTorch synchronizes once in each `nonzero` and after each plain upload, so those counts divide the syncs."""
    if not (sync := next((row for row in rows if row.kind == "sync" and "Stream" in row.name and row.calls), None)):
        return rows
    counted = sum(entry.calls or 0 for entry in profile.entries("op") if entry.name == "aten::nonzero")
    uploads = [row for row in rows if row.kind == "copy" and row.direction == "HtoD" and "pinned" not in row.traits]
    small = launches(row for row in uploads if (row.mean or 0) < _TINY_COPY_NS)
    total = left = sync.calls or 0
    parts = []
    for calls, op, direction in ((counted, "aten::nonzero", None), (small, "aten::copy_", "HtoD")):
        if 0 < calls <= left:
            parts.append(sync.scaled(calls / total).but(op=op, direction=direction))
            left -= calls
    return [*(sync.scaled(left / total) if row is sync else row for row in rows if left or row is not sync), *parts]


def _with_prefetching(profile: Profile, rows: list[Work]) -> list[Work]:
    """A stream wait for each large pinned copy means that those copies run on a stream of their own."""

    def fetched(row: Work) -> bool:
        return row.kind == "copy" and "pinned" in row.traits and _is_large(row)

    waits = sum(entry.calls or 0 for entry in profile.entries("api") if "StreamWaitEvent" in entry.name)
    if _WAITS_A_PREFETCH * launches(filter(fetched, rows)) > waits or any(row.collective for row in rows):
        return rows
    return [row.but(exposed=0.0) if fetched(row) else row for row in rows]


def _in_steps(entry: Entry, steps: Steps | None, processes: int) -> Entry:
    """A device synchronize in every step is joined by one that ends each process's recording."""
    extra = steps and entry.calls and DEVICE_SYNC.search(entry.name) and entry.calls % steps.total == processes
    return entry._replace(calls=(entry.calls or 0) - processes) if extra else entry


def _copies_set_aside(whole: Inventory, rows: list[Work]) -> int:
    recorded = sum(entry.time_ns or 0 for entry in whole.entries if whole.labels[entry.name].direction)
    return max(0, round(recorded - gpu_time(row for row in rows if row.direction)))


def _kinds(api: list[Entry], loop: Loop) -> dict[str, str]:
    """What a call usually is, corrected by how often it is made."""
    kinds = classify.calls(entry.name for entry in api)
    memory = [entry for entry in api if kinds[entry.name] == "alloc"]
    freed = sum(entry.calls or 0 for entry in memory if FREES.search(entry.name))
    if not loop.marked and freed < _KEPT * sum(entry.calls or 0 for entry in memory):
        kinds |= {entry.name: "startup" for entry in memory}
    again = (entry for entry in api if (entry.calls or 0) > _SETS_UP_AGAIN and loop.holds(entry.calls or 0))
    return kinds | {entry.name: "setup" for entry in again if _SETS_UP.search(entry.name)}


def account(whole: Inventory, rows: list[Work], steps: Steps | None, loop: Loop) -> Ledger:
    profile, processes = whole.profile, whole.profile.ranks or 1
    api = sorted(profile.entries("api"), key=lambda entry: entry.calls or 0)
    kinds = _kinds(api, loop)
    launched, synced = (sum(e.calls or 0 for e in api if kinds[e.name] == kind) for kind in ("launch", "sync"))
    can_fill = launched > _QUEUE_FILLS * synced or "queue" in kinds.values()
    own, calls, startup = Counter[str](), Counter[str](), Counter[str]()
    waited, last, launch_ns, gpu = 0.0, None, None, gpu_time(rows)
    # A free waits for the kernels before it, where no sync or copy has.
    unawaited = _ALL_QUEUED * gpu - _HELD_FOR * sum(e.time_ns or 0 for e in api if kinds[e.name] in ("sync", "copy"))
    copying = max((e for e in api if kinds[e.name] == "copy" and not steps), key=lambda e: e.length, default=None)
    for entry in api:
        kind, count = kinds[entry.name], entry.calls or 1
        once = _startup(entry, kind, loop, gpu)
        startup[entry.name] += 0 if FREES.search(entry.name) and once < unawaited else once
        once += _copies_set_aside(whole, rows) if entry is copying else 0  # its note tells of them
        entry = entry._replace(calls=count, time_ns=(time := max(0, (entry.time_ns or 0) - once)))
        if kind == "queue" or not time:
            waited += time
            continue
        calls[kind] += count
        if kind == "sync" and closing.closes_the_recording(entry.name, count, steps and steps.total, processes):
            last = entry
            continue
        entry = _in_steps(entry, steps, processes)
        own[kind] += round(worked := _work_in(entry, kind, can_fill))
        waited += time - worked
        launch_ns = entry.median_ns or worked / count if kind == "launch" else launch_ns
        rows = _with_call(rows, entry, kind, worked, steps)
    if not calls["sync"] and not calls["copy"]:
        rows = [*rows, *_scalar_reads(profile)]
    rows = _syncs_by_cause(profile, rows) if whole.tooling.framework == "pytorch" else rows
    return Ledger(_with_prefetching(profile, rows), own, calls, waited, +startup, last, launch_ns)
