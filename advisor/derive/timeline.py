"""The run on one GPU's timeline."""

import math
import statistics
from dataclasses import replace

import polars as pl
from msgspec import structs

from advisor.common.names import LOADER
from advisor.common.options import Options
from advisor.common.words import code, duration, plural, short_name
from advisor.derive import collectives, inventory, merge, signals
from advisor.derive.events import Events, prepare
from advisor.derive.gpu_time import budget
from advisor.derive.host_time import closing
from advisor.derive.host_time.from_timeline import Built, build
from advisor.derive.notes import Notes
from advisor.derive.operators import rates
from advisor.derive.operators.from_timeline import attach
from advisor.derive.patterns import from_timeline as patterns
from advisor.derive.steps import stalls
from advisor.derive.steps.from_timeline import Selection, select
from advisor.model.compiler import Compiled
from advisor.model.profile import HIDDEN_GRAPH, Profile
from advisor.model.program import CLOCK_SLACK_NS
from advisor.model.run import Idle, Inventory, Run, StepTime
from advisor.model.step import Capture, Habits, JobFacts, StepModel
from advisor.model.timeline import Timeline
from advisor.model.work import Work

_KERNELS_A_GRAPH = 1.5  # nobody captures a graph of fewer
_MUCH_OF_THE_RUN, _LITTLE_WORK = 0.3, 0.2
_MOST_RECORDED = 200  # steps
_TELLING_NS, _TELLING_KERNELS, _NEARLY_ALL = 50_000, 4, 0.9  # a shorter kernel may end within its launch anyway
_LONG_LEAD_NS = 1e8


def _launches_block(built: Built, kinds: list[str | None]) -> bool:
    launches = (call for call, kind in zip(built.program.calls, kinds, strict=True) if kind == "launch")
    held = [
        call.start - CLOCK_SLACK_NS <= task.start and task.end <= call.end + CLOCK_SLACK_NS
        for call in launches
        for task in call.tasks
        if task.end - task.start > _TELLING_NS
    ]
    return len(held) >= _TELLING_KERNELS and sum(held) >= _NEARLY_ALL * len(held)


def _habits(built: Built, work: list[Work], events: Events, selection: Selection) -> Habits:
    program, rows = built.program, built.rows
    kinds = [events.kinds.get(rows[call.row].api or "") for call in program.calls]
    return Habits(
        count=selection.step_count,
        launches=(kinds.count("launch") + kinds.count("graph")) / program.steps or None,
        graphs=kinds.count("graph") / program.steps,
        varying=merge.varying(work, program.steps),
        blocking=_launches_block(built, kinds),
        startup=built.startup,
        startup_name=built.startup_name,
        lone_stall=selection.lone_pause / (len(selection.steady) + 1),
        first_wait=selection.first_wait,
        stall_every=next((pauses.every for pauses in selection.pauses if not pauses.loader), None),
        decoding=selection.served and float(selection.served.main_phase() == "decode"),
        reductions=collectives.reductions(rows[task.row] for call in program.calls for task in call.tasks),
    )


def _graphs_are_empty(events: Events) -> bool:
    """Some profilers record a graph's launch, but none of its kernels or hardly any."""
    if "graph" not in events.kinds.values() or (events.device["name"] == HIDDEN_GRAPH).any():
        return False
    graphs = events.calls.filter(events.is_call_of("graph"))
    inside = ~pl.col("launched") | pl.col("correlation").is_in(graphs["correlation"].implode())
    return events.device.filter(inside).height < _KERNELS_A_GRAPH * graphs.height


def _recorded(events: Events, selection: Selection) -> tuple[StepTime, ...]:
    counted = {*selection.steady, *(step for pauses in selection.pauses for step in pauses.steps)}
    steps = selection.every if selection.repeats else []
    if selection.served:
        phase = selection.served.main_phase()
        steps = [step for step in steps if selection.served.batches[step].phase == phase]
    lengths = events.device["end"] - events.device["start"]
    return tuple(
        StepTime(math.ceil(step.period), int(lengths[step.first : step.last].sum()), step in counted)
        for step in steps[:_MOST_RECORDED]
    )


def describe(whole: Inventory, events: Events, selection: Selection, notes: Notes, paired: bool = False) -> Run:
    """The run that the selected steps make. `paired` says that other ranks have told how long its collectives wait."""
    if events.shelves:
        paused = (step for pauses in selection.pauses for step in pauses.steps[: stalls.MOST_EXPLAINED])
        events = events.with_all_during([(step.start, step.end) for step in (*selection.chosen, *paused)])
    if not whole.is_distributed:
        return _describe(whole, events, selection, notes)
    from advisor.derive.collectives import parallelism

    job = parallelism.of_timeline(events, selection, whole)
    events = parallelism.marked(events, job, whole, paired)
    run = _describe(whole, events, selection, notes)
    found = parallelism.measured(job, run.step.work, events, selection, whole)
    return run.but(step=run.step.but(job=job.facts), parallel=found)


def _describe(whole: Inventory, events: Events, selection: Selection, notes: Notes) -> Run:
    built = build(whole, events, selection)
    program = built.program
    if built.startup:
        notes.derived("start-up", f"{duration(built.startup)} in long one-off runtime calls")
    busy = budget.busy(program, built.rows)
    occupied = sum(busy.lanes.values()) + busy.waiting
    period = max((sum(program.periods) - built.startup) / program.steps, occupied, 1.0)
    idle = budget.idle(program, busy.rows, period - occupied) | {Idle.RANKS: busy.waiting}
    rows = signals.from_timeline(closing.from_timeline(busy.rows, program.steps), program, whole.tooling.framework)
    rows, compilation = attach(rows, built.origins, events, selection.chosen, whole), Compiled()
    if whole.tooling.compiled:
        from advisor.derive import compiled

        program, rows, compilation = compiled.on_timeline(
            whole.profile, events.context, selection.chosen, program, rows
        )
    program, work = merge.a_step(program, rows)
    work = patterns.find(work, events, selection)
    if program.backlog > period:  # a wait behind a longer, earlier step is not this step's
        work = [row.but(wait=min(row.wait, period)) for row in work]
    for pauses in selection.pauses:
        work += stalls.rows(events.context, pauses)
        cause = Idle.LOADER if pauses.loader else Idle.PAUSES
        idle[cause] = idle.get(cause, 0) + pauses.mean_excess
    if selection.lone_pause:
        notes.warn(
            f"One step paused for {duration(selection.lone_pause)}, and is left out. If that recurs as often, "
            f"it adds {duration(selection.lone_pause / (len(selection.steady) + 1))} to the mean step."
        )
    notes.derived(
        "profiled_step_ns",
        f"from completion to completion, over {len(selection.chosen)} of {plural(len(selection.steady), 'steady step')}"
        if selection.repeats
        else "from the first launch to the end of the last GPU work",
    )
    ops = any(row.op for row in work)
    step = StepModel(
        tuple(rates.checked(signals.with_shape_traits(work), notes)),
        "step",
        Capture(whole.profile.tool, gpu=True, api=bool(events.calls.height), ops=ops, hidden=_graphs_are_empty(events)),
        whole.gpu,
        whole.tooling,
        _habits(built, work, events, selection),
        JobFacts(ranks=1),
        compiled=compilation,
        programs=(program,),
    )
    periods = [step.period for step in selection.steady]
    spread = statistics.stdev(periods) / statistics.fmean(periods) if len(periods) > 1 else None
    period += sum(pauses.mean_excess for pauses in selection.pauses)
    engine = tuple(selection.served.totals()) if selection.served else ()
    return Run(whole, step, period, spread, busy.lanes, idle, recorded=_recorded(events, selection), engine=engine)


def _without_start_up(timeline: Timeline, events: Events, notes: Notes) -> Events:
    """Without the host's calls, start-up shows as one gap that is much of the run, with little work before it."""
    if events.calls.height:
        return events
    start, end = events.device["start"], events.device["end"]
    gaps = (start - events.device["idle_from"]).fill_null(0)
    first, lengths = gaps.arg_max() or 0, end - start
    before = float(lengths[:first].sum())
    if gaps[first] <= _MUCH_OF_THE_RUN * (end[-1] - start[0]) or before > _LITTLE_WORK * float(lengths.sum()):
        return events
    notes.warn(
        f"One gap of {duration(gaps[first])}, and the {duration(before)} of GPU work before it, are left out as "
        "start-up. Warm up before recording."
    )
    later = replace(timeline, device=timeline.device.filter(pl.col("start") >= start[first]))
    return prepare(later, timeline.places()[0])


def _note_the_lead(events: Events, run: Run, selection: Selection, notes: Notes) -> None:
    """A run without steps begins at its first launch, which may be the end of what was recorded."""
    first = selection.every[0].start
    before = events.context.filter(pl.col("start") < first, pl.col("kind").is_in(["op", "range"]))
    if not before.height or (lead := first - before["start"].sort()[0]) < max(_LONG_LEAD_NS, run.profiled_step_ns or 0):
        return
    text = f"The trace's first {duration(lead)}, before any GPU work, are left out."
    if any(LOADER.search(name) for name in before["name"].unique()):
        text += " The data loader runs in them; record several warm steps to see whether it keeps up."
    notes.warn(text)


def _without_steps(run: Run, notes: Notes) -> Run:
    """Only the counts tell what recurs."""
    from advisor.derive import recurrence

    whole, least = run.inventory, _LITTLE_WORK * (run.profiled_step_ns or 0)
    top = next((entry for entry in whole.entries if not whole.labels[entry.name].direction), None)
    if top and (once := recurrence.outlier(top, least)):
        notes.warn(
            f"One launch of {code(short_name(top.name))} takes {duration(once)}, and the usual one "
            f"{duration(top.median_ns)}. If that is first use, as when managed memory migrates, warm up or prefetch."
        )
    habits = structs.replace(run.step.habits, loops=False)
    return run.but(step=run.step.but(habits=habits)) if recurrence.is_one_pass(whole) else run


def derive(profile: Profile, timeline: Timeline, options: Options, notes: Notes) -> Run:
    whole = inventory.take(profile, options, notes)
    events = _without_start_up(timeline, prepare(timeline, timeline.places()[0]), notes)
    run = describe(whole, events, selection := select(events, options, notes), notes)
    if profile.tool == "torch" and not selection.repeats:
        _note_the_lead(events, run, selection, notes)
    notes.derived("ranks", "the timeline holds one GPU")
    if (profile.world_size or 1) > 1:
        notes.warn(f"This is rank {profile.rank} of {profile.world_size:,}; the others were not given.")
    return run if run.step.habits.count else _without_steps(run, notes)
