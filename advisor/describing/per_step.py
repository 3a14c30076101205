"""Where a steady step goes: by kernel, by category, and as budgets for the GPU and the host."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeVar

from advisor.describing import counters
from advisor.describing.breakdown import category
from advisor.model.run import Idle, Run
from advisor.model.step import StepModel
from advisor.model.work import ON_GPU, Work, host_waits, occupied
from advisor.planning.scenario import Scenario
from advisor.planning.uncertainty import Estimator
from advisor.results.step import PerStep, RecordedStep, Slice, StepKernel
from advisor.simulate.costs import host_cost

_HOST_LABELS = {
    "kernel": "launching kernels",
    "copy": "copy calls",
    "memset": "memset calls",
    "alloc": "allocation",
    "setup": "set-up calls",
    "sync": "sync calls",
    "loader": "the data loader",
    "compile": "compilation",
    "fallback": "operators on the CPU",
    "wait": "reading and moving tensors",
    "stall": "long pauses",
}
_GPU_LABELS = {"other": "unclassified kernels", "unlisted": "rows cut off", "copies": "copies and memsets"}
_TRUE_SPEED = (Idle.LOADER, Idle.COMPILATION, Idle.HOST_CODE, Idle.PAUSES, Idle.RANKS)
_MOST_KERNELS, _MOST_CALLS = 200, 30
_VERSION = re.compile(r"_v\d+$")  # some exports add it to a call's name, and others do not
_SMALLEST_SLICE, _REST, _OTHER_WAITS = 0.015, "the rest", "idle: short gaps"
_OTHER_CODE, _OTHER_WORK = "other host code", "other CPU work"

Key = TypeVar("Key")
Parts = list[tuple[str, float]]


def _sums(pairs: list[tuple[str, float]]) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    for label, time in pairs:
        sums[label] += time
    return {label: time for label, time in sorted(sums.items(), key=lambda pair: (-pair[1], pair[0])) if time > 0}


def fitted(parts: Mapping[Key, float], total: float) -> list[tuple[Key, float]]:
    """The parts, in proportion, so that they add up to `total`."""
    whole = sum(parts.values())
    return [(label, time * total / whole) for label, time in parts.items() if whole]


def idle_by_cause(run: Run, idle: float) -> list[tuple[Idle, float]]:
    """The profiler stretches only some gaps, so those give up the difference."""
    fixed = {cause: time for cause, time in run.idle.items() if cause in _TRUE_SPEED}
    if Idle.LOADER in fixed:  # it stretches the loader's operators too
        fixed[Idle.LOADER] = max(0, fixed[Idle.LOADER] - sum(r.inflated for r in run.step.work if r.kind == "loader"))
    stretched = {cause: time for cause, time in run.idle.items() if cause not in _TRUE_SPEED}
    kept = min(idle, sum(fixed.values())) if stretched else idle
    return fitted(fixed, kept) + fitted(stretched, idle - kept)


def _idle(run: Run, idle: float) -> Parts:
    model = run.step
    if model.capture.hidden:
        return [("in graphs, or idle", idle)]
    waiting = sum(row.wait for row in model.work if row.collective and not model.programs)
    if waiting and model.basis == "gpu":
        return [(Idle.RANKS.value, waiting)]
    parts = [(f"idle: {cause.value}", time) for cause, time in idle_by_cause(run, idle)]
    return parts or [("idle, or waiting for ranks" if waiting else "idle", idle)]


def _slices(busy: Parts, idle: Parts, whole: float, timed: bool) -> list[Slice]:
    """Work first, then waiting, then all that is too small to name."""
    parts = [
        (label, time, waits) for waits, group in ((False, busy), (True, idle)) for label, time in _sums(group).items()
    ]
    named = [part for part in parts if part[1] >= _SMALLEST_SLICE * whole]
    for label, waiting in ((_REST, False), (_OTHER_WAITS, True)):
        rest = sum(time for _, time, waits in parts if time < _SMALLEST_SLICE * whole and waits == waiting)
        named += [(label, rest, waiting)] * bool(rest)
    return [
        Slice(label=label, time_ns=round(time) if timed else None, share=round(time / whole, 4), idle=waits)
        for label, time, waits in named
    ]


def _host_label(row: Work, rest: str) -> str:
    if row.kind == "python" and row.category == "unlisted":
        return _OTHER_WORK
    if row.scope == "torch.save":
        return "saving checkpoints"
    within_product = row.kind == "memset" and row.op and not re.search("zero|fill", row.op)
    return _HOST_LABELS.get("kernel" if within_product else row.kind, rest)


def _gpu_budget(run: Run, scenario: Scenario, step: float) -> list[Slice]:
    lanes = {str(lane): time for lane, time in scenario.timing.busy.items()}
    busy = dict(fitted(lanes, min(step, sum(lanes.values()))))
    kernels = [(category(row), row.time) for row in run.step.work if row.lane == "compute"]
    parts = [
        (_GPU_LABELS.get(k, k), time) for k, time in [*fitted(_sums(kernels), busy.pop("compute", 0)), *busy.items()]
    ]
    return _slices(parts, _idle(run, step - sum(time for _, time in parts)), step, run.step.has_times)


def host_costs(model: StepModel) -> dict[str, float]:
    # Without the runtime's calls, the rest may well launch kernels.
    other = _OTHER_CODE if model.capture.api else _OTHER_WORK
    return _sums([(_host_label(row, other), host_cost(row, model.calibration.host_factor)) for row in model.work])


def _host_budget(model: StepModel, step: float) -> list[Slice]:
    costs, vague = host_costs(model), {_OTHER_CODE if model.capture.api else _OTHER_WORK, _HOST_LABELS["kernel"]}
    if not model.capture.gpu and costs.keys() <= vague and not host_waits(model.work):
        return []  # nothing shows how it divides
    parts = fitted(costs, min(step, sum(costs.values())))
    rest = "waiting for the GPU" if model.capture.gpu or host_waits(model.work) else "outside the recorded calls"
    return _slices(parts, [(rest, step - sum(time for _, time in parts))], step, True) if parts else []


def _calls(run: Run) -> dict[str, float]:
    model = run.step
    if model.programs:  # the replayed steps hold no start-up
        made = [(model.work[call.row].api or "", 1 / model.programs[0].steps) for call in model.programs[0].calls]
    else:
        steps = (model.habits.count or 1) * (model.job.ranks or 1 if model.capture.tool != "torch" else 1)
        made = [(entry.name, (entry.calls or 0) / steps) for entry in run.profile.entries("api")]
    counts = _sums([(_VERSION.sub("", name), calls) for name, calls in made if name])
    return {name: round(calls, 2) for name, calls in list(counts.items())[:_MOST_CALLS]}


def per_step(run: Run, scenario: Scenario, estimator: Estimator) -> PerStep:
    model, step = scenario.model, estimator.step_ns
    rows = [row for row in model.work if row.kind in ON_GPU and row.time]
    by_name: dict[tuple[str, int | None], list[Work]] = defaultdict(list)
    for row in rows:
        by_name[row.name, row.line].append(row)

    total, timed = occupied(rows), model.has_times
    kernels = [
        StepKernel(
            name=group[0].name,
            category=category(max(group, key=lambda row: row.time)),
            calls=round(sum(row.calls or 0 for row in group), 2) or None,
            time_ns=round(occupied(group)) if timed else None,
            share=round(occupied(group) / total, 4),
        )
        for group in sorted(by_name.values(), key=lambda group: (-occupied(group), group[0].name))[:_MOST_KERNELS]
    ]
    categories = _sums([(category(row), row.occupied) for row in rows if timed])
    gpu = _gpu_budget(run, scenario, step) if step and model.capture.gpu else []
    host = _host_budget(model, step) if step and model.basis != "gpu" else []
    return PerStep(
        categories={name: round(time) for name, time in categories.items()},
        kernels=kernels,
        counters=counters.measured(rows)[:_MOST_KERNELS] if model.capture.counters else [],
        gpu=gpu,
        host=host,
        calls=_calls(run),
        recorded=[RecordedStep(**step._asdict()) for step in run.recorded],
    )
