"""A step, as the table that rules match: its rows' columns, a match's totals, and the facts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter

from msgspec.structs import asdict

from advisor.common.names import FREES
from advisor.engine import compiler_facts
from advisor.hardware.limiter import limiter
from advisor.model.columns.work import COUNTERS, OPERATOR, TRAITS, WORK
from advisor.model.operators import Operator
from advisor.model.step import StepModel
from advisor.model.work import Work, bus_rate, gpu_time, host_waits, is_training, launches, occupied, sync_points
from advisor.simulate import Timing

# Columns that are no field of a row. They are worked out from the step as it now is, so they follow its edits.
_COMPUTED: dict[str, Callable[[Work, StepModel], object]] = {
    "limiter": lambda row, _: limiter(row) or "",
    "frees": lambda row, _: row.kind == "alloc" and bool(FREES.search(row.name)),
    "added": lambda row, _: row.beside is not None,
    "at_break": lambda row, step: bool(row.harm) and any(row.fault == each.key for each in step.compiled.breaks),
    "past_limit": lambda row, step: bool(row.harm) and all(row.fault != each.key for each in step.compiled.breaks),
    "exposed": lambda row, _: None if row.exposed is None and not row.overlapped else row.unhidden,
    "stated": lambda row, step: row.wait + row.recorded * (not row.blocks) if step.programs else row.stated or row.wait,
    "roof_share": lambda row, _: _roof_share([row]),
    "achieved_bandwidth": lambda row, _: _ratio(row.moved_bytes, row.time),
    "grid_blocks": lambda row, _: row.geometry.blocks,
    "block_threads": lambda row, _: row.geometry.threads,
    "shared_memory": lambda row, _: row.geometry.shared_memory,
}


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def _size(row: Work) -> float:
    return max(row.time, row.recorded, row.wait)


def _largest(work: Sequence[Work], rows: Sequence[int]) -> int:
    """The largest row of the largest name. In a trace, one kernel has a row for each shape and caller."""
    sizes, by_name = {index: _size(work[index]) for index in rows}, defaultdict[str, float](float)
    for index, size in sizes.items():
        by_name[work[index].name] += size
    return max(sizes, key=lambda index: (by_name[work[index].name], sizes[index]))


def _longest(rows: list[Work]) -> float:
    times: dict[str, float] = defaultdict(float)
    for row in rows:
        times[row.name] += row.time
    return max(times.values(), default=0.0)


def _alike(work: Sequence[Work]) -> list[object]:
    calls: dict[tuple[str, str | None], float] = defaultdict(float)
    for row in work:
        calls[row.name, row.op] += row.calls or 0
    return [calls[row.name, row.op] for row in work]


def _tflops(rows: list[Work]) -> float | None:
    known = [row for row in rows if row.flops is not None]
    return _ratio(sum(row.flops or 0 for row in known) / 1e3, gpu_time(known))


def _rate(rows: list[Work]) -> float | None:
    return _ratio(sum(row.bytes or 0 for row in rows), gpu_time(row for row in rows if row.bytes))


def _roof_share(rows: list[Work]) -> float | None:
    """An action may have shortened a row by changing its type, and with that its roof."""
    share = _ratio(sum(row.roofline_time or 0 for row in rows), gpu_time(row for row in rows if row.roofline_time))
    return share and min(1.0, share)


def _of_operator(operator: Operator, name: str) -> object:
    from advisor.derive.operators import columns  # a profile without operators never loads their formulas

    return getattr(columns.of(operator), name)


def _what(row: Work) -> str:
    from advisor.derive.operators import words

    return words.of_row(row).plain


def _bandwidth(rows: list[Work]) -> float | None:
    return _ratio(sum(row.moved_bytes or 0 for row in rows), gpu_time(row for row in rows if row.moved_bytes))


def _roof(rows: list[Work], table: "WorkTable") -> float | None:
    return _ratio(_tflops(rows), table.model.gpu.peak(max(rows, key=_size).dtype)) if rows else None


_TOTALS: dict[str, Callable[[list[Work], "WorkTable"], object]] = {
    "rows": lambda rows, _: len({(row.name, row.line) for row in rows}),
    "calls": lambda rows, _: launches(rows) or (None if any(row.calls is None for row in rows) else 0),
    "bytes": lambda rows, _: sum(row.bytes or 0 for row in rows) or None,
    "op": lambda rows, _: (None if (top := max(rows, key=_size)).guessed else top.op) if rows else None,
    "mean": lambda rows, _: _ratio(gpu_time(row for row in rows if row.calls), launches(rows)),
    "largest": lambda rows, _: _longest(rows),
    "share": lambda rows, table: _ratio(occupied(rows), table.gpu) or 0.0,
    "host_share": lambda rows, table: _ratio(sum(row.host for row in rows), table.host) or 0.0,
    "step_share": lambda rows, table: _ratio(max(gpu_time(rows), sum(r.host for r in rows)), table.timing.step) or 0.0,
    "rate": lambda rows, _: _rate(rows),
    "bus_rate": lambda rows, _: bus_rate(rows),
    "tflops": lambda rows, _: _tflops(rows),
    "roof": _roof,
    "roof_share": lambda rows, _: _roof_share(rows),
    "achieved_bandwidth": lambda rows, _: _bandwidth(rows),
    "what": lambda rows, _: _what(max(rows, key=_size)) if rows else None,
}


class WorkTable:
    layout = WORK
    timing: Timing
    gpu: float
    host: float

    def __init__(self, model: StepModel, timing: Timing) -> None:
        self.model, self.timing = model, timing
        self.gpu, self.host = occupied(model.work), sum(row.host for row in model.work)
        self._columns: dict[str, list[object]] = {}

    def __len__(self) -> int:
        return len(self.model.work)

    def _values(self, name: str) -> list[object]:
        work = self.model.work
        if name in _COMPUTED:
            return [_COMPUTED[name](row, self.model) for row in work]
        if name == "alike":
            return _alike(work)
        if name in OPERATOR:
            return [row.operator and _of_operator(row.operator, name) for row in work]
        if name in TRAITS:
            return [name in row.traits for row in work]
        return [row.counters.get(name) for row in work] if name in COUNTERS else list(map(attrgetter(name), work))

    def column(self, name: str) -> list[object]:
        if name not in self._columns:
            self._columns[name] = self._values(name)
        return self._columns[name]

    def total(self, rows: Sequence[int], name: str) -> object:
        work = self.model.work
        if name in _TOTALS:
            return _TOTALS[name]([work[index] for index in rows], self)
        if WORK.rows[name].merge == "largest":
            value = self.column(name)[_largest(work, rows)] if rows else None
            return None if value == "" else value
        known = [value for value in map(self.column(name).__getitem__, rows) if isinstance(value, int | float)]
        return float(sum(known)) if known or not rows else None

    def _step_facts(self) -> dict[str, object]:
        model, habits, step = self.model, self.model.habits, self.timing.step
        kernels = [row for row in model.work if row.kind == "kernel" and row.calls and not row.collective]
        timed = model.basis != "gpu" and model.capture.gpu and not model.capture.hidden
        waited = host_waits(model.work)
        return asdict(habits) | {
            "time": step if model.basis == "step" else None,
            "gpu": self.gpu,
            "host": self.host,
            "recorded_host": sum(r.recorded for r in model.work) + waited + habits.closing_sync / (habits.count or 1),
            "idle": self.timing.idle / step if timed and step else None,
            "launches": habits.launches or launches(kernels) or None,
            "kernel_mean": _ratio(gpu_time(kernels), launches(kernels)),
            "syncs": sync_points(model.work),
            "hidden": model.capture.hidden,
            "changed": bool(model.applied),
            "training": is_training(model.work) or bool(model.tooling.optimizer) or model.tooling.backward,
        }

    @cached_property
    def _facts(self) -> dict[str, dict[str, object]]:
        model = self.model
        profile = {"framework": model.tooling.framework, "basis": model.basis, "timeline": bool(model.programs)}
        return {
            "step": self._step_facts(),
            "gpu": {name: getattr(model.gpu, name) for name in WORK.facts["gpu"]},
            "profile": asdict(model.capture) | profile,
            "program": asdict(model.tooling),
            "compiler": compiler_facts.facts(model.compiled),
            "job": asdict(model.job),
            "bench": asdict(model.bench) if model.bench else dict.fromkeys(WORK.facts["bench"]),
            "load": model.load._asdict() if model.load else dict.fromkeys(WORK.facts["load"]),
        }

    def fact(self, group: str, name: str) -> object:
        return self._facts[group][name]

    @cached_property
    def _held(self) -> dict[str, object]:
        model = self.model
        return asdict(model.capture) | {
            "wall": model.basis != "gpu" and not model.bench,
            "timeline": model.programs,
            "shapes": any(row.flops for row in model.work),
            "benchmark": model.bench,
        }

    def has(self, need: str) -> bool:
        return bool(self._held[need])

    def groups(self, rows: Sequence[int]) -> list[list[int]]:
        found: dict[tuple[str, int | None], list[int]] = defaultdict(list)
        for index in rows:
            found[self.model.work[index].name, self.model.work[index].line].append(index)
        return sorted(found.values(), key=lambda group: -sum(_size(self.model.work[index]) for index in group))
