"""A step's GPU time by phase, by operator and by module."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from advisor.derive.operators import words
from advisor.derive.operators.words import Words
from advisor.model.gpu import Gpu
from advisor.model.operators import Operator
from advisor.model.serving import EngineSteps
from advisor.model.step import StepModel
from advisor.model.work import ON_GPU, PRODUCTS, Work, gpu_time, occupied
from advisor.results.limit import Phase, PhaseName, Share, WideOutput

_COVERED = 0.99  # of GPU time; the rest is a long tail of slivers
_COUNTED = 0.9  # of a group's time must have a figure for the group to have one
_INNERMOST_MODULES = 3  # in a label; the JSON has the whole path
_LAYERS = {"conv": "conv", "rnn": "recurrent", "lstm": "recurrent"}  # by a word in the operator
_SERVED: dict[str, PhaseName] = {"prefill": "prefill", "decode": "decode"}
_WIDENING, _LARGE_SHARE = 8, 0.1  # an MLP widens by 4, or by 8 with its gate; a head by far more


def on_gpu(step: StepModel) -> list[Work]:
    return [row for row in step.work if row.kind in ON_GPU and row.occupied]


def _timed(step: StepModel) -> list[Work]:
    return on_gpu(step) if step.has_times else []


def grouped(rows: Sequence[Work], key: Callable[[Work], Words | None]) -> list[tuple[Words, list[Work]]]:
    """Largest first."""
    groups: dict[Words, list[Work]] = defaultdict(list)
    for row in rows:
        if found := key(row):
            groups[found].append(row)
    return sorted(groups.items(), key=lambda group: (-occupied(group[1]), group[0]))


def _whole(rows: Sequence[Work], amount: Callable[[Work], float | None]) -> float | None:
    known = [(row, value) for row in rows if (value := amount(row)) is not None]
    enough = known and occupied([row for row, _ in known]) >= _COUNTED * occupied(rows)
    return sum(value for _, value in known) if enough else None


def roof_share(rows: Sequence[Work]) -> float | None:
    least = _whole(rows, lambda row: row.roofline_time)
    return least and round(least / gpu_time(rows), 4)


def _flops(row: Work) -> float | None:
    return row.cost and row.cost.flops * (row.operator_calls or 0)


def _needed_flops(row: Work) -> float | None:
    return row.cost and row.cost.flops * (row.cost.needed or 1) * (row.operator_calls or 0)


def _bound(rows: Sequence[Work], gpu: Gpu) -> Literal["compute", "memory"]:
    """Which limit sets most of the least time."""
    memory = sum(row.moved_bytes or 0 for row in rows if row.roofline_time) / (gpu.bandwidth or float("inf"))
    return "memory" if memory >= _COUNTED * sum(row.roofline_time or 0 for row in rows) else "compute"


def category(row: Work) -> str:
    """As the program's author knows it: a GEMM, a look-up or a sort belongs to the layer that launched it."""
    if row.category in ("index", "sort") and "embedding" in f"{row.name} {row.op}":
        return "embedding"
    layers = (name for word, name in _LAYERS.items() if row.category == "gemm" and word in (row.op or ""))
    return next(layers, row.category)


def _main_category(rows: Sequence[Work]) -> str:
    return max(sorted(set(map(category, rows))), key=lambda name: occupied([r for r in rows if category(r) == name]))


def _shares(groups: list[tuple[Words, list[Work]]], gpu: Gpu, label: Callable[[Words], str]) -> Iterator[Share]:
    left = _COVERED * sum(occupied(rows) for _, rows in groups)
    for name, rows in groups:
        if left <= 0:
            return
        left -= occupied(rows)
        flops, moved, roof = _whole(rows, _flops), _whole(rows, lambda row: row.moved_bytes), roof_share(rows)
        main = max(rows, key=lambda row: row.time)
        yield Share(
            name=name.plain,
            label=label(name),
            gpu_ns=round(occupied(rows)),
            flops=flops and round(flops),
            bytes=moved and round(moved),
            roof=roof,
            bound=None if roof is None else _bound(rows, gpu),
            peak_tflops=main.cost and main.cost.peak,
            dtype=main.dtype or (main.cost and main.cost.dtype),
            needed_flops=(needed := _whole(rows, _needed_flops)) and round(needed),
            category=(most := _main_category(rows)),
            category_ns=round(occupied([row for row in rows if category(row) == most])),
            kind=name.kind.strip() or None,
        )


def operators(step: StepModel) -> list[Share]:
    rows = [row for row in _timed(step) if row.unhidden or "unified" not in row.traits]  # a fault is its kernel's time
    return list(_shares(grouped(rows, words.of_row), step.gpu, lambda name: name.markdown))


def _module(row: Work) -> Words | None:
    return Words(written=row.operator.module) if row.operator and row.operator.module else None


def modules(step: StepModel) -> list[Share]:
    """Each module's own work, forward and backward, without that of the modules inside it."""

    def label(name: Words) -> str:
        return Words(written="/".join(name.written.split("/")[-_INNERMOST_MODULES:])[-100:]).markdown

    return list(_shares(grouped(on_gpu(step), _module), step.gpu, label))


def _own_phase(row: Work) -> PhaseName | None:
    if row.phase == "backward":
        return "backward"
    if row.phase == "optimizer" or row.category == "optimizer":
        return "optimizer"
    return "data" if row.kind == "copy" and row.direction == "HtoD" else None


def phase_of_rows(step: StepModel) -> dict[int, PhaseName]:
    """What follows a backward pass is no forward pass until a product runs, or something with a gradient."""
    found: dict[int, PhaseName] = {}
    with_gradient = {words.called(row.operator.forward) for row in step.work if row.operator and row.operator.forward}
    for program in step.programs:
        in_forward = True
        for index in (task.row for call in program.calls for task in call.tasks):
            row = step.work[index]
            if (phase := _own_phase(row)) in ("backward", "optimizer"):
                in_forward = False
            elif row.category in PRODUCTS or (row.operator and words.called(row.operator) in with_gradient):
                in_forward = True
            found.setdefault(index, phase or ("forward" if in_forward else "other"))
    return found


def _served_phase(engine: Sequence[EngineSteps]) -> PhaseName:
    """The step stands for the phase that takes the most time."""
    times: dict[str, float] = defaultdict(float)
    for group in engine:
        times[group.batch.phase] += group.time_ns
    return _SERVED.get(max(times, key=lambda name: times[name]), "forward")


def phases(step: StepModel, engine: Sequence[EngineSteps]) -> list[Phase]:
    """They need an inference server's ranges, or PyTorch's operators: other frameworks mark no backward pass."""
    if engine:
        return [Phase(name=_served_phase(engine), gpu_ns=round(occupied(on_gpu(step))))]
    if not any(row.op and row.op.startswith("aten::") for row in step.work):
        return []
    times: dict[PhaseName, float] = defaultdict(float)
    for index, phase in phase_of_rows(step).items():
        times[phase] += step.work[index].occupied
    ordered = sorted(times, key=lambda name: -times[name])
    return [Phase(name=name, gpu_ns=round(times[name])) for name in ordered if times[name] >= 1]


def _has_side(operator: Operator | None, width: int) -> bool:
    tensors = (tensor for argument in operator.arguments for tensor in argument.tensors) if operator else ()
    return any(width in tensor.dims for tensor in tensors)


def wide_output(step: StepModel) -> WideOutput | None:
    """Its cost is spread over products, a softmax, copies and their gradients, so no one operator shows it."""
    rows = [row for row in on_gpu(step) if row.phase != "optimizer"]
    forward = (row.operator for row in rows if row.operator and row.phase != "backward" and step.programs)
    sides = {found for operator in forward if (found := words.product_sides(operator))}
    inner = {features for features, _ in sides}
    widths = (out for features, out in sides if out > _WIDENING * features and out not in inner)
    if not (width := max(widths, default=0)):
        return None
    time = occupied([row for row in rows if _has_side(row.operator, width)])
    return WideOutput(width=width, gpu_ns=round(time)) if time >= _LARGE_SHARE * occupied(on_gpu(step)) else None
