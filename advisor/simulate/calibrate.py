"""Ties a step's model to its recording, and to a step time that the user states."""

from msgspec.structs import replace

from advisor.model.run import Run
from advisor.model.step import Calibration, StepModel
from advisor.model.work import gpu_time, launches, sync_points, unexplained_waits
from advisor.simulate import bound, from_workers, step_time, summed_lanes

_HOST_FACTORS = (0.75, 1.25)  # how far the host's true time may be from our estimate of it
_HIDDEN_HOST = 0.59 / 0.52  # the true part of an ordinary program's profiled host time, over the part that we take
_BARING_SYNCS = 16  # with so many, the GPU hides little of the host
_SEARCHED, _HALVINGS = (0.1, 4.0), 14
_CLOSE_ENOUGH = 0.03  # on a GPU-bound step every host factor fits, so ours is kept
_GPU_SLACK = 0.1  # a GPU-bound step is timed this much longer for its clocks, its streams' overlap and a last sync
_STARVED, _READY_BATCH_NS = 0.15, 2e6  # a wait of this part of the step, and longer than taking a ready batch


def _usual_factor(model: StepModel) -> float:
    """As far as the GPU hides the host, no baseline shows its pace. A change that bares it finds it slower."""
    host = sum(row.host for row in model.work)
    if len(model.programs) > 1:  # a late rank's host is bare, whatever the others' is
        return 1.0
    if not host or model.capture.tool != "torch" or sync_points(model.work) >= _BARING_SYNCS:
        return 1.0
    return min(_HIDDEN_HOST, max(1.0, gpu_time(model.work) / host))


def _host_factor(model: StepModel, wanted: float) -> float:
    (low, high), factor = _SEARCHED, model.calibration.host_factor
    ours = step_time(model)
    hidden = step_time(model, low) > (1 - _CLOSE_ENOUGH) * ours
    fits = -_CLOSE_ENOUGH <= 1 - ours / wanted <= (_GPU_SLACK if hidden else _CLOSE_ENOUGH)
    for _ in () if fits else range(_HALVINGS):
        factor = (low * high) ** 0.5
        low, high = (factor, high) if step_time(model, factor) < wanted else (low, factor)
    return factor


def possible_factors(model: StepModel) -> tuple[float, ...]:
    """A stated step settles the host's pace only as far as the host shows in it."""
    fit, step = model.calibration, step_time(model)
    others = (fit.host_factor * factor for factor in _HOST_FACTORS if fit.stated_ns)
    return *fit.host_factors, *(f for f in others if abs(step_time(model, f) - step) <= _CLOSE_ENOUGH * step)


def _loading_for(model: StepModel, wait: float) -> StepModel:
    """A profiler slows the loop and not its workers, so it hides the wait for them that a run measured."""
    if not (seen := sum(row.host for row in model.work if row.kind == "loader")):
        return model
    work = (
        row.but(recorded=row.host * wait / seen, inflated=0.0) if row.kind == "loader" else row for row in model.work
    )
    return model.but(work=tuple(work))


def _paced(model: StepModel, step_ns: float | None) -> StepModel:
    """No step is shorter than its workers need: their measured pace, or the step itself if they fall behind."""
    rows = from_workers(model)
    wait = sum(row.host for row in rows)
    if step_ns and wait and (pace := model.tooling.loader_pace):
        step_ns = min(step_ns, pace)
    elif not step_ns or wait < max(_STARVED * step_ns, _READY_BATCH_NS * launches(rows)):
        return model
    return model.but(calibration=replace(model.calibration, loader_period=step_ns / wait))


def _unseen_work(model: StepModel) -> float:
    """Without a wall time, the host's waits are all that shows work which the profile does not list."""
    closing = model.habits.closing_sync / (model.habits.count or 1)
    return unexplained_waits(model.work) + (closing if model.capture.hidden or not model.capture.gpu else 0)


def calibrated(run: Run, stated_ns: float | None = None, loading: float = 0.0) -> StepModel:
    """`loading` is the share of the stated step that was measured to be waiting for data."""
    model = run.step
    usual, estimated = _usual_factor(model), any(row.inflated for row in model.work)
    fit = Calibration(
        host_factor=usual if estimated else 1.0,
        host_factors=tuple(usual * factor for factor in _HOST_FACTORS) if estimated else (1.0,),
        union={lane: run.busy[lane] / time for lane, time in summed_lanes(model).items() if run.busy and time},
    )
    if not model.programs:
        fit = replace(fit, bound=bound.fitted(model, run.profiled_step_ns))
    if model.basis == "host":
        fit = replace(fit, unexplained=_unseen_work(model))
    model = model.but(calibration=fit)
    if not stated_ns:
        return _paced(model, run.profiled_step_ns)
    model = _loading_for(model, wait) if (wait := min(loading, 1) * stated_ns) else model
    factor = _host_factor(model, stated_ns)
    if wait and 0 < (excess := step_time(model, factor) - stated_ns) < wait:  # it was measured over other steps
        model = _loading_for(model, wait - excess)
    rest = max(0.0, stated_ns - step_time(model, factor))  # no fix is credited with what no host factor explains
    fit = replace(
        fit, host_factor=factor, host_factors=(factor,), unexplained=fit.unexplained + rest, stated_ns=stated_ns
    )
    return _paced(model.but(calibration=fit), stated_ns)
