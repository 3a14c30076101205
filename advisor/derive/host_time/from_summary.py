"""The host's time in a summary, shared out among the rows that cause it."""

from typing import NamedTuple

from msgspec.structs import replace

from advisor.common.names import DRIVER_ALLOCATION, HOST_CODE, OPTIMIZER_STEP
from advisor.common.words import code, duration, listing
from advisor.derive.host_time import excerpts, named, overhead, threads
from advisor.derive.host_time.runtime_calls import Ledger, account, spread
from advisor.derive.notes import Notes
from advisor.derive.recurrence import Loop
from advisor.derive.steps.from_summary import Steps
from advisor.model.profile import Profile
from advisor.model.run import Inventory
from advisor.model.step import Habits
from advisor.model.work import ON_GPU, Work, gpu_time, is_training, launches

_DISPATCH_NS = 110_000  # the most that a framework spends around one launch, profiled
_UNSEEN_DISPATCH_NS = 45_000  # what it usually spends
_BETWEEN_STEPS_NS = 200_000  # and on a step apart from its launches
_UNSEEN_LAUNCHES = 2.5  # for each one that an excerpt shows: the rows that it leaves out are the frequent, cheap ones
_BARE_CALL = 0.5  # of an operator's dispatch, for a call that no operator makes
_LONGER_THAN_THE_GPU = 1.25  # a range that is not this much longer than the GPU's work is likely spent waiting for it
_UPLOADS_A_BATCH = (0.9, 4)
_MOST_IN_THE_OPTIMIZER = 0.9  # of the host's time; a longer range holds a closure, or waiting
_WORTH_A_MENTION = 0.02
_HOST_BOUND, _KERNEL_GAP_NS = 1.15, 1_000  # a stated step this much longer than the GPU's work is the host's
_MOST_OF_IT = 0.5
_COLD = 0.05  # of the host's time
_LOADS_KERNELS = (" Loading", "Unrecognized", "LaunchKernel")
_FIRST_CALLS = "the operators' first calls"


class HostWork(NamedTuple):
    rows: list[Work]
    habits: Habits
    has_calls: bool


def _recorded(profile: Profile, ledger: Ledger, steps: Steps | None, known: float) -> float:
    """The host's whole time in the steps, without waiting."""
    gpu = gpu_time(ledger.rows)
    if profile.tool in named.HOST_PROFILERS and not gpu:
        return max(known, profile.stated_host_ns or 0)
    if steps and steps.period:
        span = steps.period * steps.total
        if ledger.calls:  # a wait may lie outside the range, so the launches' own cost is a floor
            return max(span - ledger.waited, min(span, known))
        usual = known + _UNSEEN_DISPATCH_NS * launches(row for row in ledger.rows if row.kind in ON_GPU)
        return span if span > _LONGER_THAN_THE_GPU * gpu else min(span, max(usual, span - gpu))
    if profile.tool != "torch":
        return known
    listed = sum(entry.time_ns or 0 for entry in profile.entries("op", "range", "api"))
    if not (ledger.calls and steps):
        listed = max(listed, profile.stated_host_ns or 0)
    rest = listed - ledger.waited - ((ledger.closing and ledger.closing.time_ns) or 0) - ledger.startup.total()
    rest -= excerpts.waits_for_autograd(profile) if gpu else 0
    if gpu and (not ledger.calls or (not steps and excerpts.may_hide_waits(profile, ledger.calls["sync"]))):
        # The rest holds the waiting too.
        rest = max(rest - gpu, min(rest, _UNSEEN_DISPATCH_NS * launches(ledger.rows)))
    return max(known, float(rest))


def _over_its_lifetime(whole: Inventory, ledger: Ledger, known: float) -> tuple[float, int | None]:
    """nsys lists only the runtime's calls. Where launches are many, the rest of the time is their dispatch."""
    life = None if whole.has_collectives else threads.lifetime(whole.profile)
    closing = (ledger.closing and ledger.closing.time_ns) or 0
    working = (life or 0) - ledger.waited - closing - ledger.startup.total()
    if working < _LONGER_THAN_THE_GPU * max(known, gpu_time(ledger.rows)):
        return known, None
    return working if working - known < _UNSEEN_DISPATCH_NS * ledger.calls["launch"] else known, life


def _host_code(rows: list[Work], time: float, steps: Steps | None, has_ranges: bool) -> Work:
    """What dispatch cannot explain. In training, with a few uploads a step, it likely prepares the batch."""
    uploads = launches(row for row in rows if row.direction == "HtoD") / steps.total if steps else 0
    feeds = _UPLOADS_A_BATCH[0] <= uploads <= _UPLOADS_A_BATCH[1] and not has_ranges and is_training(rows)
    return Work("python", HOST_CODE, recorded=time, category="python", direction="HtoD" if feeds else None)


def _weighing_the_optimizer(profile: Profile, rows: list[Work], kinds: tuple[str, ...]) -> list[Work]:
    """The optimizer's range states its host time, which replaces the even share."""
    stated = sum(entry.total_ns or 0 for entry in profile.entries("range") if entry.name.startswith(OPTIMIZER_STEP))
    whole = sum(row.recorded for row in rows if row.kind in kinds)
    share = sum(row.recorded for row in rows if row.kind in kinds and row.phase == "optimizer")
    if not (0 < share < whole and 0 < stated < _MOST_IN_THE_OPTIMIZER * whole):
        return rows
    inside, outside = stated / share, (whole - stated) / (whole - share)
    return [
        row.but(recorded=row.recorded * (inside if row.phase == "optimizer" else outside)) if row.kind in kinds else row
        for row in rows
    ]


def _with_dispatch(
    whole: Inventory, ledger: Ledger, between: float, steps: Steps | None, cut: bool
) -> tuple[list[Work], float]:
    """Share out the host's time between its calls. Returns the rows, and what is too much to be dispatch."""
    # In a framework, a copy is an operator like any other, and costs as much to dispatch.
    kinds = ("kernel", "copy") if whole.tooling.framework == "pytorch" else ("kernel",)
    rows, bare_kinds = ledger.rows, {"copy", "memset", "alloc", "sync"}.difference(kinds)
    launched, others = ledger.calls["launch"] + ledger.calls["graph"], launches(r for r in rows if r.kind in bare_kinds)
    queued: float = launched + ledger.calls["copy"] * ("copy" in kinds)
    if not launched:
        queued = launches(row for row in rows if row.kind in kinds) * (_UNSEEN_LAUNCHES if cut else 1)
    dispatch = min(between, _DISPATCH_NS * (queued + others) + _BETWEEN_STEPS_NS * (steps.total if steps else 1))
    # Operators launch the kernels. Where they are recorded, other calls share only the time outside them.
    in_operators = min(dispatch, sum(entry.time_ns or 0 for entry in whole.profile.entries("op")))
    bare = (dispatch - in_operators) * _BARE_CALL * others / ((queued + _BARE_CALL * others) or 1)
    rows = spread(rows, lambda row: row.kind in bare_kinds, bare, "recorded")
    if (launching := dispatch - bare + ledger.own["launch"] + ledger.own["graph"] + ledger.own["other"]) > 0:
        if not any(row.kind == "kernel" for row in rows):
            rows.append(Work("kernel", "(kernels not recorded)", launched or None, category="unlisted"))
        rows = spread(rows, lambda row: row.kind in kinds, launching, "recorded")
        rows = _weighing_the_optimizer(whole.profile, rows, kinds)
    return rows, between - dispatch


def _is_inflated(row: Work) -> bool:
    return row.kind in (*ON_GPU, "sync") or (row.kind == "alloc" and not DRIVER_ALLOCATION.match(row.name))


def _with_inflation(profile: Profile, ledger: Ledger, rows: list[Work], cut: bool) -> list[Work]:
    if not (ledger.calls or gpu_time(rows)):  # nothing shows that it launched anything
        return rows
    events = ledger.calls.total() + sum(entry.calls or 0 for entry in profile.entries("op"))
    counted = profile.tool != "torch" or (not cut and ledger.calls["launch"])
    recorded = sum(row.recorded for row in rows if _is_inflated(row))
    share = overhead.inflation(profile.tool, recorded, events if counted else None, ledger.launch_ns)
    rows = [row.but(inflated=row.recorded * share) if _is_inflated(row) else row for row in rows]
    in_graphs = (overhead.GRAPH_LAUNCH - share) * ledger.own["graph"]
    return spread(rows, lambda row: row.kind == "kernel", in_graphs, "inflated") if share and in_graphs else rows


def _is_first_call(ledger: Ledger, recorded: float) -> bool:
    """Kernels load when they are first used. Where that is slow, so is the compiling and planning around it."""
    loading = sum(time for name, time in ledger.startup.items() if name.endswith(_LOADS_KERNELS))
    return loading > _COLD * (recorded + ledger.startup.total())


def _habits(ledger: Ledger, recorded: float, steps: Steps | None, notes: Notes) -> Habits:
    count, once = steps.total if steps else 1, ledger.startup.total()
    names = [name for name, _ in ledger.startup.most_common()] if once > _WORTH_A_MENTION * (recorded + once) else []
    if names:
        notes.derived(
            "start-up",
            f"{duration(once)} in {listing([name if name == _FIRST_CALLS else code(name) for name in names], 3)}",
        )
    return Habits(
        count=steps.each if steps else None,
        launches=(ledger.calls["launch"] + ledger.calls["graph"]) / count or None,
        graphs=ledger.calls["graph"] / count,
        closing_sync=(ledger.closing and ledger.closing.time_ns) or 0,
        closing_name=ledger.closing.name if ledger.closing else None,
        startup=once,
        startup_name=next((name for name in names if name not in (_FIRST_CALLS, "Unrecognized")), None),
    )


def host_work(whole: Inventory, rows: list[Work], steps: Steps | None, loop: Loop, cut: bool, notes: Notes) -> HostWork:
    """Put the host's time on the rows that cause it, and add rows for what the host does alone."""
    profile, ledger = whole.profile, account(whole, rows, steps, loop)
    ranges = named.rows(profile)
    known = ledger.own.total() + sum(row.recorded for row in ranges)
    recorded, life = _recorded(profile, ledger, steps, known), None
    if not steps and ledger.calls and profile.entries("os"):
        recorded, life = _over_its_lifetime(whole, ledger, recorded)
    rest, is_table = max(0.0, recorded - known), profile.tool == "torch" and bool(gpu_time(rows))
    if is_table and not (ledger.calls["sync"] or ledger.calls["copy"]):
        ledger = ledger._replace(rows=excerpts.with_waits(profile, ledger.rows))
    cold = not steps and _is_first_call(ledger, recorded)
    unknown = excerpts.unexplained(profile, rest, launches(rows)) if is_table and not cold else None
    if unknown and (not steps or (unknown.op and not ledger.calls)):
        ranges, rest = [*ranges, unknown], rest - unknown.recorded
    if ledger.rows or profile.tool not in named.HOST_PROFILERS:
        rows, rest = _with_dispatch(whole, ledger, rest, steps, cut)
    if rest > 0 and cold:
        ledger.startup[_FIRST_CALLS], rest = round(rest), 0.0
    rows = [*_with_inflation(profile, ledger, rows, cut), *ranges, *threads.rows(profile)]
    if rest > 0:
        label = max(named.labels(profile), key=lambda entry: entry.time_ns or 0, default=None)
        scope = label.name if label and (label.time_ns or 0) > _MOST_OF_IT * rest else None
        rows.append(_host_code(rows, rest, steps, bool(scope) or any(row.recorded for row in ranges)).but(scope=scope))
    habits = replace(_habits(ledger, recorded, steps, notes), loops=loop.is_shown, lifetime=life)
    return HostWork(rows, habits, bool(ledger.calls))


def assumed(rows: list[Work], step_ns: float) -> list[Work]:
    """A stated step that is much longer than the GPU's work is the host's. As much as launches can cost is theirs."""
    queued = launches(row for row in rows if row.kind in ON_GPU)
    if step_ns <= _HOST_BOUND * sum(row.time + row.wait for row in rows) + _KERNEL_GAP_NS * queued:
        return rows
    launching = min(step_ns, _UNSEEN_DISPATCH_NS * queued)
    rows = spread(rows, lambda row: row.kind in ON_GPU and bool(row.calls), launching, "recorded")
    return [*rows, _host_code(rows, step_ns - launching, None, False)] if step_ns > launching else rows
