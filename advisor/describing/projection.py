"""What `--batch-scale`, `--on-gpu` and `--gpus` ask: the step, its range, its limit, and whether it fits."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from advisor.common.options import Options
from advisor.common.words import nearest
from advisor.describing import limit, overview
from advisor.errors import AdvisorError
from advisor.hardware.gpus import known, look_up
from advisor.model.gpu import Gpu
from advisor.model.grades import LEVELS
from advisor.model.run import Run
from advisor.model.step import StepModel
from advisor.planning.ledger import Ledger
from advisor.planning.scenario import Scenario
from advisor.planning.uncertainty import Estimator
from advisor.results.limit import Bill
from advisor.results.projection import Projection
from advisor.results.step import Baseline
from advisor.simulate import step_time
from advisor.simulate.calibrate import possible_factors
from advisor.simulate.projection import Asked, projected

if TYPE_CHECKING:
    from advisor.planning.memory.options import Options as MemoryOptions

_FORMS = ("", " SXM", " SXM 80GB")
_NOISE = 0.03  # between two timings of one step
_ANOTHER_CPU = (0.7, 1.4)  # its time for the same calls; two hosts of one cloud differed by more
_MISSED, _MISSED_BY_NAMES = 0.15, 0.3  # of the change in the step, on a log scale


def _with_peaks(name: str | None, whose: str) -> Gpu:
    """A bare name that may be several cards is taken as the usual one of a server."""
    for gpu in (look_up(name and name + form) for form in _FORMS):
        if gpu.bandwidth and gpu.half:
            return gpu
    hint = nearest(name, [str(gpu.name) for _, gpu in known() if gpu.bandwidth and gpu.half]) if name else ""
    lack = f"those of {name!r} are not known{hint}" if name else "the profile does not name it. Pass --gpu"
    raise AdvisorError(f"--on-gpu needs the peaks of {whose}, and {lack}")


def _asked(model: StepModel, options: Options) -> Asked:
    if model.basis != "step" or model.bench or model.load or not model.capture.gpu or model.capture.hidden:
        raise AdvisorError("a projection needs a step's time and its kernels. See 'advisor capture pytorch'")
    gpus = options.on_gpu and (_with_peaks(model.gpu.name, "the recorded GPU"), _with_peaks(options.on_gpu, "the GPU"))
    world = model.job.world_size or model.job.ranks or 1
    if options.gpus and options.gpus != world:
        replicas = max((r.group_size or world for r in model.work if r.dimension in ("data", "sharded")), default=1)
        if replicas == 1:
            raise AdvisorError("--gpus scales a data-parallel job's collectives, and this profile shows none")
        if options.gpus % (each := max(1, world // replicas)):
            raise AdvisorError(f"--gpus must be a multiple of {each}, the GPUs that hold one copy of the model")
    return Asked(options.batch_scale or 1, gpus or None, (options.gpus or world) / world)


def _memory(memory: "MemoryOptions", asked: Asked, options: Options) -> dict[str, int | bool | None]:
    from advisor.planning.memory.fit import HEADROOM, peak_at

    if not (asked.replicas == 1 and (peak := peak_at(memory, asked.batch))):
        return {}
    gpu, recorded = (asked.gpus[1], None) if asked.gpus else (memory.scenario.model.gpu, memory.usage.room)
    room = options.fit_bytes or recorded or (gpu.memory or 0) * 1e9
    return {"peak_bytes": round(peak), "fits": peak * HEADROOM <= room if room else None}


def of(run: Run, scenario: Scenario, ledger: Ledger, memory: "MemoryOptions | None", options: Options) -> Projection:
    model, asked, estimator = scenario.model, _asked(scenario.model, options), Estimator(scenario.model)
    low, likely, high = (projected(model, asked, level) for level in LEVELS)
    there, factors = Scenario(likely, scenario.catalogue), possible_factors(model)
    if asked.gpus:
        factors = tuple(factor * other for factor in factors for other in _ANOTHER_CPU)
    step, least, most = (
        estimator.share(time) * estimator.step_ns
        for time in (there.timing.step, step_time(low, min(factors)), step_time(high, max(factors)))
    )
    shapes = any(row.cost for row in model.work)
    margin = math.exp(_NOISE + (_MISSED if shapes else _MISSED_BY_NAMES) * abs(math.log(step / estimator.step_ns)))
    planned = None
    if ledger.plan:
        after = ledger.plan[-1].move.after
        left = 1 - ledger.saving.expected
        planned = round(estimator.step_ns * left * step_time(projected(after.model, asked)) / after.timing.step)
    return Projection.model_validate(
        {
            "batch_scale": options.batch_scale,
            "gpu": asked.gpus and asked.gpus[1].name,
            "gpus": options.gpus,
            "step_ns": round(step),
            "step_low_ns": round(min(step, least) / margin),
            "step_high_ns": round(max(step, most) * margin),
            "planned_ns": planned,
            "throughput": round(asked.batch * asked.replicas * estimator.step_ns / step, 4),
            "limit": overview.limit_of(run, there, step),
            "shapes": shapes,
            **(_memory(memory, asked, options) if memory else {}),
        }
    )


def bill(there: Projection, baseline: Baseline, model: StepModel, options: Options) -> Bill | None:
    """Of the projected job."""
    saving = 1 - (there.planned_ns or there.step_ns) / there.step_ns
    options = replace(options, ranks=options.gpus or options.ranks)
    return limit.bill(baseline.but(step_ns=there.step_ns), saving, options, model)
