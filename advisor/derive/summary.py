"""The run in a profile without timestamps."""

from msgspec.structs import replace

from advisor.common.options import Options
from advisor.common.words import code
from advisor.derive import collectives, inventory, recurrence, signals
from advisor.derive.gpu_time import start_up
from advisor.derive.gpu_time.from_summary import gpu_rows
from advisor.derive.host_time import from_summary as host_time
from advisor.derive.notes import Notes
from advisor.derive.steps import from_summary as step_ranges
from advisor.derive.steps import serving
from advisor.model.profile import Profile
from advisor.model.run import Inventory, Run
from advisor.model.step import Basis, Capture, Habits, JobFacts, StepModel
from advisor.model.work import WAIT_LATENCY_NS, Work, gpu_time, host_waits, is_training, launches, occupied, sync_points

_BEYOND_THE_RANGE = 1.05  # a host that waits for the GPU in every step cannot trail it by more
_AROUND_THE_RUN = (0.95, 1.5)  # a shorter range holds a part of it, and a longer one may hold start-up
_HOST_MATTERS = 0.8  # of GPU time; a host that works less is not the limit
_CLEARLY = 1.25  # the same, where the runtime's rows are missing, so that the host's waits are a guess
_TIMED = 0.3  # of the launches
_FEW_KERNELS, _FIRST_CALLS_NS = 10, 5e7  # around so few, this much of the host's time is first calls and the profiler


def _profiled_step(rows: list[Work], period: float, notes: Notes) -> tuple[list[Work], float]:
    """A range is the time to queue a step. Where the GPU takes longer and nothing waits for it, that is the step."""
    communication = sum(row.occupied for row in rows if row.collective)
    serial = sum(row.unhidden for row in rows if not row.collective)
    overlaps = is_training(rows)  # gradients are reduced beside the backward pass; inference waits for each
    if serial + communication > _BEYOND_THE_RANGE * period and any(r.blocks and (r.calls or 0) >= 1 for r in rows):
        overlaps = True
    step = max(period, serial + (0 if overlaps else communication))
    queued = "the GPU's time a step, as the range holds only the time to queue it"
    notes.derived("profiled_step_ns", queued if step > period else "the range's mean")
    return collectives.exposed_from_summary(rows, step - serial) if overlaps else rows, step


def _range_around(profile: Profile, rows: list[Work], habits: Habits, notes: Notes) -> float | None:
    """A range that is entered once, and is about as long as the host's calls and the GPU's work, times the run."""
    longest = max(profile.entries("range"), key=lambda entry: entry.time_ns or 0, default=None)
    if profile.tool == "torch" or not (longest and longest.calls == 1 and longest.time_ns):
        return None
    seen = max(gpu_time(rows), sum(row.recorded for row in rows) + host_waits(rows) + habits.closing_sync)
    if not _AROUND_THE_RUN[0] * seen <= longest.time_ns <= _AROUND_THE_RUN[1] * seen:
        return None
    notes.derived("profiled_step_ns", f"the range {code(longest.name.lstrip(':'))}")
    return longest.time_ns


def _graphs_hide_kernels(profile: Profile, rows: list[Work], habits: Habits) -> bool:
    """Graphs were launched, yet no more kernels ran than were launched singly."""
    ran = launches(row for row in rows if row.kind == "kernel")
    fewer = habits.graphs >= 1 and ran < (habits.launches or 0) + habits.graphs
    return fewer and profile.tool == "nsys" and bool(gpu_time(rows))


def _migrations(profile: Profile) -> list[Work]:
    """Their time lies within that of the kernels, so it is waiting and not work."""
    return [
        Work("paging", e.name, e.calls, wait=e.time_ns or 0, stated=e.time_ns or 0, bytes=e.bytes, line=e.line)
        for e in profile.entries("paging")
    ]


def _threads(rows: list[Work]) -> float:
    """A summary adds up the calls of all threads. One thread cannot wait for longer than the GPU works."""
    most = occupied(rows) + WAIT_LATENCY_NS * sync_points(rows)
    return max(1, host_waits(rows) // most) if most and gpu_time(rows) else 1


def _basis(rows: list[Work], least: float, once: bool) -> Basis:
    """`once` says that a whole process was recorded, and shows no loop."""
    computing = gpu_time(row for row in rows if not row.collective)  # a collective also waits for a slow host
    host, kernels = sum(row.host for row in rows), [row for row in rows if row.kind == "kernel" and row.time]
    few = all(row.calls for row in kernels) and launches(kernels) > 0 and (once or launches(kernels) < _FEW_KERNELS)
    if few and host < _FIRST_CALLS_NS:
        return "gpu"
    return "host" if any(row.recorded for row in rows) and host > least * computing else "gpu"


def _ran_back_to_back(profile: Profile, gpu: float) -> bool:
    """One range holds all the kernels, and on the GPU's track it is hardly longer than they are."""
    holders = {entry.name for entry in profile.entries("range") if (entry.gpu_total_ns or 0) > _AROUND_THE_RUN[0] * gpu}
    spans = (entry for entry in profile.entries("projection") if entry.name in holders and entry.calls == 1)
    return any(gpu <= (span.time_ns or 0) < _BEYOND_THE_RANGE * gpu for span in spans)


def _times_its_kernels(profile: Profile, rows: list[Work]) -> bool:
    """A benchmark reads a pair of events for every launch or two. Its syncs and gaps are those of the timing."""
    read = sum(entry.calls or 0 for entry in profile.entries("api") if "EventElapsedTime" in entry.name)
    return 0 < _TIMED * launches(row for row in rows if row.kind == "kernel") <= read


def _lacks_kernels(rows: list[Work], habits: Habits) -> bool:
    """Kernels were launched, but only the copies' table was given, and that holds next to nothing."""
    listed = any(row.time for row in rows if row.kind == "kernel")
    return bool(habits.launches) and not listed and sum(row.host for row in rows) > _HOST_MATTERS * gpu_time(rows)


def _with_operators(rows: list[Work], whole: Inventory, notes: Notes) -> list[Work]:
    if not any(row.op for row in rows):
        return rows
    from advisor.derive.operators import from_summary, rates

    return rates.checked(from_summary.attach(rows, whole), notes)


def derive(profile: Profile, options: Options, notes: Notes) -> Run:
    if profile.timeline:
        from advisor.derive.host_only import with_host_rows

        profile = with_host_rows(profile, profile.timeline)
    whole = inventory.take(profile, options, notes)
    steps, ranks = step_ranges.find(whole, options, notes)
    count = steps.total if steps else (ranks or 1)
    rows, cut = gpu_rows(whole, steps, notes)
    loop = recurrence.find(whole, steps)
    rows = start_up.set_aside(rows, whole, loop, notes)
    if profile.tool != "trtexec":  # an engine's layers are fused already
        rows = signals.from_summary(rows, count, cut, whole.tooling.framework)
    rows, habits, has_calls = host_time.host_work(whole, rows, steps, loop, cut, notes)
    rows += _migrations(profile)
    rows = signals.with_shape_traits(row.scaled(1 / count) for row in _with_operators(rows, whole, notes))
    if profile.entries("op"):
        from advisor.derive.patterns import from_summary as patterns

        rows = patterns.find(rows, profile, count, habits.launches or 0)
    gpu, profiled = gpu_time(rows), None
    if options.step_ns and gpu and not any(row.recorded for row in rows):
        rows = host_time.assumed(rows, options.step_ns)
    if steps and steps.period:
        rows, profiled = _profiled_step(rows, steps.period, notes)
    elif not steps and gpu and has_calls and count == 1:
        profiled = _range_around(profile, rows, habits, notes)
    capture = Capture(
        profile.tool,
        gpu=bool(gpu or whole.gpu_time_ns) and not _lacks_kernels(rows, habits),
        timed=bool(whole.gpu_time_ns),
        files=len(profile.inputs),
        api=has_calls,
        ops=bool(profile.entries("op")),
        counters=any(row.counters for row in rows),
        cut=cut or (not gpu and any(entry.gpu_total_ns for entry in profile.summary)),
        hidden=_graphs_hide_kernels(profile, rows, habits),
    )
    whole_process = profile.tool != "torch" and not steps  # as nsys and nvprof record
    least = _CLEARLY if profile.tool == "torch" and not has_calls else _HOST_MATTERS
    least *= _threads(rows) if whole_process else 1
    once = whole_process and not (habits.graphs or loop.is_shown)
    basis = "step" if (profiled and gpu) or options.step_ns else _basis(rows, least, once)
    if basis == "host" and (_ran_back_to_back(profile, gpu) or _times_its_kernels(profile, rows)):
        basis = "gpu"
    if basis == "host" and not ranks and profile.tool != "torch" and whole.has_collectives:
        notes.warn("If several GPUs were traced, every time here is their sum. `--ranks N` gives those of one.")
    served = tuple(serving.from_summary(profile))
    habits = replace(habits, decoding=serving.decoding(served), tuner=profile.tuner())
    step = StepModel(tuple(rows), basis, capture, whole.gpu, whole.tooling, habits, JobFacts(ranks))
    run = Run(whole, step, profiled, engine=served)
    if whole.is_distributed or any(row.collective for row in rows):
        from advisor.derive.collectives import parallelism

        return parallelism.of_summary(run, options)
    return run
