"""The parts of the advice that describe the profile and not a fix."""

from collections import defaultdict
from typing import Literal

from advisor.common.doubts import Ambiguous, Doubt
from advisor.common.options import Options
from advisor.common.words import code, duration, listing
from advisor.model.run import Idle, Run
from advisor.model.step import StepModel
from advisor.model.work import WAIT_LATENCY_NS, gpu_time, host_waits, occupied, sync_points, unexplained_waits
from advisor.planning.scenario import Scenario
from advisor.planning.uncertainty import Estimator
from advisor.results import advice
from advisor.results.part import Saving
from advisor.results.step import OUTWEIGHS, Baseline

# What limits a step. These decide the headline; all are shares of the step.
_MOST, _NOTHING = 0.5, 0.005
_LOADING, _STARVED = 0.4, 0.75  # the loader takes this much, and the GPU is busy for less than that
_WAITING_FOR_RANKS = 0.2
_HOST_BUSY = 0.8  # a host this busy leaves no slack
_GPU_WAITS, _GPU_WAITS_FOR_A_BUSY_HOST = 0.7, 0.85  # a GPU that is busy for less is waiting for the host
_COMMUNICATING, _COPYING, _COMPUTING = 0.3, 0.4, 0.8
_OVERHEAD = 1.1  # a recorded step this much longer than the true one is worth a warning
_TOO_SHORT, _TOO_LONG = 0.9, 1.3  # a stated step, against the GPU's work and against the recorded step
_MOSTLY_PRODUCTS = 0.4  # of GPU time; only then are missing shapes worth a line


def _timed_limit(run: Run, model: StepModel, busy: dict[str, float], step_ns: float) -> advice.Limiter | None:
    total, loading = sum(busy.values()), sum(row.recorded for row in model.work if row.kind == "loader")
    if model.is_starved or (loading > _LOADING * step_ns and total < _STARVED):
        return "input"
    if run.idle.get(Idle.RANKS, 0) > _WAITING_FOR_RANKS * (run.profiled_step_ns or step_ns):
        return "ranks"
    waiting = sum(row.wait for row in model.work if row.collective) / step_ns
    host = sum(row.host for row in model.work) / step_ns
    starved = total < (_GPU_WAITS_FOR_A_BUSY_HOST if host > _HOST_BUSY else _GPU_WAITS)
    if starved and (host > _MOST or waiting < _COMMUNICATING):
        return "host"
    if model.basis == "host":
        return None
    if busy.get("communication", 0) + (0 if model.programs else min(waiting, 1 - total)) > _COMMUNICATING:
        return "communication"
    if busy.get("copies", 0) > _COPYING:
        return "copies"
    return "gpu" if total >= _COMPUTING else None


def _mostly_loading(model: StepModel) -> bool:
    return sum(row.host for row in model.work if row.kind == "loader") > _MOST * sum(row.host for row in model.work)


def _blames_a_rank(scenario: Scenario) -> bool:
    """Ranks that take turns to be late wait as long as those behind a straggler, but the cure is another."""
    matches = (rows for found in scenario.diagnoses if found.outcome == "fired" for rows in found.binding.rows.values())
    return any(scenario.model.work[index].kind == "straggler" for rows in matches for index in rows)


def limit_of(run: Run, scenario: Scenario, step_ns: float) -> advice.Limiter | None:
    model = scenario.model
    if not step_ns or not model.capture.gpu or model.capture.hidden:
        return None
    busy: dict[str, float] = {lane: time / step_ns for lane, time in scenario.timing.busy.items()}
    if model.basis != "gpu":
        limit = _timed_limit(run, model, busy, step_ns)
        if limit == "host" and _mostly_loading(model):
            return "input"
        return "communication" if limit == "ranks" and not _blames_a_rank(scenario) else limit
    # Whether the host is the limit is unknown, but not what fills the GPU's time.
    lanes: tuple[advice.Limiter, ...] = (
        ("copies", "communication") if "compute" in busy or "communication" in busy else ()
    )
    return next((lane for lane in lanes if busy.get(lane, 0) > _MOST), None)


def _cpu_side(run: Run) -> tuple[int | None, Literal["table", "calls", "process"]]:
    """As the file has it. Where a loop runs, the calls that start the process up are not counted."""
    habits = run.step.habits
    if run.profile.stated_host_ns:
        return run.profile.stated_host_ns, "table"
    if habits.lifetime:
        return habits.lifetime, "process"
    calls = sum(entry.time_ns or 0 for entry in run.profile.entries("api"))
    return max(0, round(calls - habits.startup * bool(habits.loops))) or None, "calls"


def _is_backed(run: Run, model: StepModel, cpu_ns: int | None, saving: Saving) -> bool:
    """Without steps, a share of GPU time is, if that is most of what was recorded and the saving is sure to be one."""
    unsure = saving.low < _NOTHING < saving.expected
    if model.programs and model.habits.loops is False:  # its idle time is the first use of each call
        return (run.inventory.gpu_time_ns or 0) > _MOST * (run.profiled_step_ns or 0)
    if not (model.is_unmarked and model.has_times):
        return True
    # A torch table of one kernel is a benchmark, and one of none may time its operators with the host's gaps.
    thin = model.capture.tool == "torch" and not run.inventory.kernels[1:]
    return (
        model.basis == "gpu" and (cpu_ns or 0) < OUTWEIGHS * (run.inventory.gpu_time_ns or 0) and not (thin or unsure)
    )


def baseline(run: Run, scenario: Scenario, estimator: Estimator, saving: Saving) -> Baseline:
    model = scenario.model
    step = round(estimator.step_ns) if model.basis == "step" else None
    derivations, given = dict(run.derivations), bool(model.calibration.stated_ns)
    if step and not model.bench:
        method = "a replay" if model.programs else "host and GPU totals"
        derivations["step_ns"] = "given" if given else f"{method}, less the profiler's own cost"
    cpu_ns, cpu_of = _cpu_side(run) if model.is_unmarked else (None, None)
    return Baseline(
        basis=model.basis,
        basis_ns=(round(estimator.step_ns) or None) if model.has_times else None,
        gpu_time_ns=run.inventory.gpu_time_ns,
        steps=model.habits.count,
        ranks=model.job.ranks,
        profiled_step_ns=round(run.profiled_step_ns) if run.profiled_step_ns else None,
        step_ns=step,
        step_low_ns=step and round(estimator.step_range[0]),
        step_high_ns=step and round(estimator.step_range[1] + (0 if given else model.habits.lone_stall)),
        step_spread=run.spread and round(run.spread, 4),
        step_estimated=bool(step) and not given and not model.bench,
        unit="request" if model.load else "call" if model.bench else "step" if model.habits.count else "run",
        method="replay" if model.programs else "bound",
        limit=limit_of(run, scenario, estimator.step_ns),
        backed=_is_backed(run, model, cpu_ns, saving),
        loops=model.habits.loops,
        cpu_ns=cpu_ns,
        cpu_of=cpu_of if cpu_ns else None,
        paced=model.is_starved,
        gpu=model.gpu.name,
        framework=model.tooling.framework,
        amd=model.tooling.amd,
        kernel_profiler=model.tooling.kernel_profiler,
        derivations=derivations,
    )


def _overhead(found: Baseline) -> list[str]:
    if not (found.step_ns and found.profiled_step_ns and found.profiled_step_ns > _OVERHEAD * found.step_ns):
        return []
    text = f"The {found.unit} took {duration(found.profiled_step_ns)} with the profiler's overhead"
    if not found.step_estimated:
        return [f"{text}, and {duration(found.step_ns)} without."]
    return [f"{text}, which we estimate and take out."]


def _long_waits(model: StepModel, found: Baseline) -> list[str]:
    if model.basis == "step" or model.capture.hidden or not model.capture.gpu or not unexplained_waits(model.work):
        return []
    recorded = 0 if found.steps or (found.ranks or 1) > 1 else found.gpu_time_ns or 0  # with what was set aside
    if host_waits(model.work) < recorded * _OVERHEAD + WAIT_LATENCY_NS * sync_points(model.work):
        return []
    waited, busy = duration(host_waits(model.work)), duration(occupied(model.work))
    return [
        f"The CPU waits {waited} for the GPU, whose listed work takes only {busy}. "
        "A timeline would show what else it waits for."
    ]


def _least_step(scenario: Scenario) -> float:
    """Collectives are left out, as they may overlap the rest or wait for a rank that the profiler slowed."""
    return sum(time for lane, time in scenario.timing.busy.items() if lane != "communication")


def is_impossible(step_ns: float | None, scenario: Scenario) -> bool:
    return bool(step_ns and step_ns < _TOO_SHORT * _least_step(scenario))


def _doubtful_step_time(scenario: Scenario, baseline: Baseline, step_ns: float) -> list[str]:
    found = []
    if baseline.unit == "run":
        found.append("No steps were found, so `--step-time` is taken as the whole run. Add `--steps N` if it is not.")
    if is_impossible(step_ns, scenario):
        busy = duration(_least_step(scenario))
        found.append(Ambiguous(f"`--step-time` cannot be right, and is not used: the GPU is busy for {busy}."))
    if baseline.profiled_step_ns and step_ns > _TOO_LONG * baseline.profiled_step_ns:
        found.append(
            Ambiguous(
                f"`--step-time` is far above the {duration(baseline.profiled_step_ns)} that was recorded, and a "
                "profiler makes nothing faster. Check its unit, and that it times the same work."
            )
        )
    return found


def _no_gpu_data(model: StepModel) -> str:
    if model.capture.tool == "ncu":
        return "These metrics hold no durations, so the kernels cannot be ranked. Record with `ncu --set full`."
    if model.capture.cut:
        return (
            'These rows do not show the kernels\' own times. Print the table with `sort_by="self_device_time_total"`.'
        )
    if model.habits.launches and (model.capture.tool != "torch" or model.capture.timed):
        return "This profile holds the CPU's launch calls, but no kernels. Give the table of kernels with it."
    flag = "activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]"
    flag = 'Trainer(profiler="pytorch")' if model.capture.tool == "lightning" else flag
    how = code(flag if model.tooling.framework == "pytorch" else "nsys profile -t cuda,nvtx")
    return f"This profile holds no GPU data. To see the GPU, record with {how}."


def cautions(run: Run, scenario: Scenario, found: Baseline, options: Options, timed_by_us: bool) -> list[str]:
    model = scenario.model
    warnings = [] if timed_by_us else _overhead(found)
    warnings += _long_waits(model, found)
    if options.step_ns and not timed_by_us:
        warnings += _doubtful_step_time(scenario, found, options.step_ns)
    if model.programs and options.ranks not in (None, found.ranks):
        warnings.append("`--ranks` is not used, as a timeline shows its own ranks.")
    if asked := set(options.ignore) - set(options.overruled):
        warnings.append(f"Not checked, as asked: {listing([code(name) for name in sorted(asked)], 20)}.")
    if not (model.capture.gpu or model.bench or model.capture.hidden):
        warnings.append("This profile holds no GPU data." if timed_by_us else _no_gpu_data(model))
    kinds = {row.kind for row in model.work if row.occupied}
    if "copy" in kinds and "kernel" not in kinds and model.has_times and model.capture.gpu:
        warnings.append("This profile holds no kernels, so GPU time here is that of its copies alone.")
    return warnings


def doubts(warnings: list[str]) -> list[advice.Doubt]:
    return [advice.Doubt.model_validate({"kind": w.kind, "text": w}) for w in warnings if isinstance(w, Doubt)]


def _likeliest_lack(model: StepModel) -> str:
    """Why a condition came out unknown."""
    return "api" if not model.capture.api else "wall" if model.basis != "step" else "values"


def gaps(scenario: Scenario) -> list[advice.Gap]:
    """What is missing and matters here, with the rules that it keeps from running."""
    model, capture = scenario.model, scenario.model.capture
    if model.bench:
        return [advice.Gap(need="profile", rules=[])]
    blocked: dict[str, list[str]] = defaultdict(list)
    for verdict in scenario.diagnoses:
        if verdict.outcome == "cannot tell" and (verdict.lacks or verdict.logic.has_remedy):
            blocked[verdict.lacks[0] if verdict.lacks else _likeliest_lack(model)].append(verdict.logic.id)
    products = gpu_time(row for row in model.work if row.category == "gemm")
    matters = {
        "gpu": not capture.gpu,
        "wall": model.basis != "step",
        "api": not capture.api,
        "cut": capture.cut,
        "timeline": not model.programs,
        "ranks": not capture.ranks and any(row.collective for row in model.work),
        "shapes": "shapes" in blocked and products > _MOSTLY_PRODUCTS * gpu_time(model.work),
        "values": "values" in blocked,
    }
    needs = ["gpu"] if matters["gpu"] else [need for need, holds in matters.items() if holds]
    return [advice.Gap(need=need, rules=list(dict.fromkeys(blocked.get(need, [])))) for need in needs]


def variants(run: Run) -> list[advice.Variant]:
    if not (every := run.profile.variants):
        return []
    from advisor.derive.benchmark import compared

    group = compared(every)
    return [
        advice.Variant(
            name=variant.name,
            time_ns=variant.time_ns,
            samples=variant.samples,
            spread=variant.spread,
            workload=variant.workload,
            change=variant.time_ns / group[0].time_ns - 1 if variant.workload == group[0].workload else None,
        )
        for variant in [*group, *(other for other in every if other.workload != group[0].workload)]
    ]
