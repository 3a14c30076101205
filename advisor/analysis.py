"""A run, rules and actions to `Advice`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec import structs

from advisor.common.options import Options
from advisor.describing import breakdown, changes, leads, limit, overview, parallel, serving, waterfall
from advisor.describing.drawing import panels
from advisor.describing.per_step import per_step
from advisor.describing.strip import strip
from advisor.engine.loader import Catalogue
from advisor.engine.match import Verdict
from advisor.engine.schema import Rule
from advisor.errors import AdvisorError
from advisor.model.run import Idle, Run
from advisor.planning.leads import find as find_leads
from advisor.planning.ledger import Ledger, build
from advisor.planning.planner import what_if
from advisor.planning.scenario import Scenario
from advisor.planning.uncertainty import Estimator
from advisor.results import advice
from advisor.results.memory import Memory
from advisor.results.step import Input, Kernel
from advisor.simulate.calibrate import calibrated

if TYPE_CHECKING:
    from advisor.planning.memory.options import Options as MemoryOptions
    from advisor.runner.manifest import Record

_MOST_KERNELS = 1000  # only JSON lists them all


@dataclass(frozen=True)
class Analysis:
    run: Run
    scenario: Scenario  # the step as recorded
    ledger: Ledger
    advice: advice.Advice
    verdicts: Sequence[Verdict[Rule]]  # of the rules on every table


def _scenario(run: Run, catalogue: Catalogue, options: Options, record: "Record | None") -> Scenario:
    if record:
        from advisor.planning.trials import with_settings

        run = with_settings(run, record)
    scenario = Scenario(calibrated(run, options.step_ns, record.loading if record else 0), catalogue)
    if not record and overview.is_impossible(options.step_ns, scenario):
        scenario = Scenario(calibrated(run), catalogue)
    fired = [verdict.logic for verdict in scenario.diagnoses if verdict.outcome == "fired"]
    if record or options.what_if or not (unfit := {rule.id for rule in fired if rule.alone}):
        return scenario
    kept = {rule.id: rule for rule in fired if rule.alone or unfit.intersection(rule.explains)}
    actions = {name: catalogue.actions[name] for rule in kept.values() for name in rule.actions}
    return Scenario(scenario.model, Catalogue(kept, actions))


def _with_measured_wait(run: Run, scenario: Scenario) -> Run:
    """The profile may show less of the wait for data than the run measured, or more."""
    loading = sum(row.host for row in scenario.model.work if row.kind == "loader")
    most = loading + sum(row.inflated for row in run.step.work if row.kind == "loader")
    wait = min(most, max(loading - sum(scenario.timing.busy.values()), run.idle.get(Idle.LOADER, 0)))
    return structs.replace(run, idle={**run.idle, Idle.LOADER: wait}) if wait else run


def _memory(run: Run, scenario: Scenario, estimator: Estimator, limit: int | None) -> "MemoryOptions | None":
    """`limit` is a size to get under, which then stands for the GPU's."""
    if not run.profile.memory:
        if limit:
            raise AdvisorError("--fit needs a record of memory, and the input has none. See 'advisor capture memory'")
        return None
    from advisor.derive.memory.usage import usage
    from advisor.planning.memory.options import Options as MemoryOptions

    used = usage(run, run.profile.memory)
    return MemoryOptions(structs.replace(used, room=limit or used.room), scenario, estimator)


def _unshown(run: Run, memory: "MemoryOptions", options: Options, is_a_run: bool) -> Memory | None:
    """Memory without its changes' figures, where the report will not show them. They take a third of the replays."""
    if options.whole or options.fit_bytes or not run.step.programs:
        return None
    from advisor.describing.memory import outlined

    outline = outlined(memory)
    return None if outline.matters(_inputs(run), is_a_run) else outline


def _inputs(run: Run) -> list[Input]:
    return [Input(**item._asdict()) for item in run.profile.inputs]


def _is_stepless(run: Run) -> bool:
    return run.profile.tool in ("memory", "timers", "log") or run.profile.sections == {"size"}


def _advice(run: Run, scenario: Scenario, estimator: Estimator, ledger: Ledger, options: Options) -> advice.Advice:
    model, baseline = scenario.model, overview.baseline(run, scenario, estimator, ledger.saving)
    limits = limit.limit(scenario, estimator.step_ns, ledger)
    stepless, listed = _is_stepless(run), None if options.whole else _MOST_KERNELS
    return advice.Advice(
        schema=1,
        inputs=_inputs(run),
        baseline=baseline,
        plan=[changes.step(place, estimator.step_ns * model.has_times) for place in ledger.plan],
        plan_saving=ledger.saving,
        snippet=changes.snippet_of(ledger.plan),
        actions=[changes.considered(each, ledger, scenario) for each in ledger.proposals.values() if not stepless],
        what_if=what_if(scenario, estimator, options.what_if) if options.what_if else None,
        findings=[changes.finding(found, model) for found in ledger.findings.exact],
        tradeoffs=[changes.finding(found, model) for found in ledger.findings.tradeoffs],
        combined=ledger.findings.combined,
        ruled_out=changes.ruled_out(ledger.findings.cleared),
        warnings=[],
        gaps=[] if stepless else overview.gaps(scenario),
        per_step=per_step(run, scenario, estimator),
        limit=limits,
        waterfall=waterfall.of(run, scenario, estimator.step_ns, limits.mfu),
        phases=breakdown.phases(model, run.engine),
        operators=breakdown.operators(model),
        modules=breakdown.modules(model),
        bill=limit.bill(baseline, ledger.saving.expected, options, model),
        kernels=[Kernel(**structs.asdict(kernel)) for kernel in run.inventory.kernels[:listed]],
        variants=overview.variants(run),
        job=advice.Job.model_validate(run.job, from_attributes=True) if run.job else None,
        parallel=parallel.of(run),
        serving=serving.of(run, options.model_bytes),
        timeline=strip(run.step, ledger.findings.exact) if options.whole else [],
        drawing=panels(scenario, ledger.plan, estimator) if options.draws else [],
    )


def analyze(run: Run, catalogue: Catalogue, options: Options, record: "Record | None" = None) -> Analysis:
    """`record` is what `advisor run` timed beside the profile."""
    scenario, trials = _scenario(run, catalogue, options, record), None
    if scenario.model.compiled.breaks:
        from advisor.planning import breaks

        scenario = breaks.priced(scenario)
    estimator, run = Estimator(scenario.model), _with_measured_wait(run, scenario) if record else run
    if record:
        from advisor.planning.trials import Trials

        trials = Trials(record, scenario, estimator)
    memory = _memory(run, scenario, estimator, options.fit_bytes)
    outline = _unshown(run, memory, options, bool(record)) if memory else None
    ledger = build(scenario, estimator, trials, None if outline else memory)
    result = _advice(run, scenario, estimator, ledger, options)
    more: dict[str, object] = {}
    warnings = [*run.profile.warnings]
    if not _is_stepless(run):
        warnings += [*run.warnings, *overview.cautions(run, scenario, result.baseline, options, bool(record))]
    if trials:
        from advisor.describing.trials import cautions, recorded

        more["run"] = found = recorded(trials, ledger)
        warnings[:0] = cautions(trials.record, found)
    if run.step.tooling.compiled or run.profile.compiler:
        from advisor.describing import compilation

        more["compilation"] = compilation.of(scenario.model, run.profile.compiler)
    if memory:
        from advisor.describing import memory as footprint

        more["memory"] = outline or footprint.described(memory, ledger, options.fit_bytes)
        warnings += footprint.cautions(memory, ledger)
    if run.profile.runs:
        from advisor.describing import runs

        more["runs"] = runs.of(run.profile.runs)
    if options.projects:
        from advisor.describing import projection

        more["projection"] = there = projection.of(run, scenario, ledger, memory, options)
        more["bill"] = projection.bill(there, result.baseline, scenario.model, options)
    result = result.but(**more, warnings=warnings, doubts=overview.doubts(warnings))
    verdicts = [*scenario.diagnoses, *(memory.diagnoses if memory else ())]
    if record:
        return Analysis(run, scenario, ledger, result, verdicts)
    further = find_leads(run, result, catalogue)
    return Analysis(run, scenario, ledger, leads.added(result, further), [*verdicts, *further.verdicts])
