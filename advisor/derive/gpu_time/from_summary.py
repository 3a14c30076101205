"""The GPU's work in a summary: kernel rows, paired with the operators that launched them."""

import re
from collections import defaultdict
from typing import NamedTuple

from advisor.common.names import BACKWARD_NODE, LOADER, STEP_MARK
from advisor.common.words import duration, percent
from advisor.derive import classify, collectives
from advisor.derive.gpu_time import optimizers
from advisor.derive.gpu_time.pairing import pair, piece
from advisor.derive.notes import Notes
from advisor.derive.steps.from_summary import Steps
from advisor.model.operators import Geometry
from advisor.model.profile import COUNTERS, Entry, Profile
from advisor.model.run import Inventory
from advisor.model.work import Work, gpu_time, gpu_work, launches, occupied

CUT_OFF = "(rows cut off)"
_SHARE_NS = 1e9  # what a list with shares alone is scaled to; it is never shown
_ALL_LISTED = 0.99  # of the stated total; rounding explains the rest
_ROUNDING = 0.03
_NO_SPILL = 0.98
_MOSTLY_GRAPHS = 0.1  # with less of the GPU's time in operators, graphs launch the rest
_OPERATORS_AGREE = 0.85  # with the launch counts, on how much belongs to the steps
_MOST_SEEN, _USUALLY_SEEN = 0.45, 0.95  # the least that an excerpt's operators must show of a step, and what they do
_FEW_A_STEP = 4
_SAME, _NEARLY_ALL = 0.05, 0.9
_FEW_CALLS, _SLOW_NS = 10, 20_000_000
_A_FAULT_NS = 50_000
_HELD = 0.7  # most of a row's time, or of its calls
_WHOLE_PASSES = (STEP_MARK, "model_inference", "[pl]")
_LAYERS = ("attention", "recurrent", "conv", "gemm", "norm", "loss", "pool")  # those that hold others first
_MUCH_UNLISTED, _MUCH_IN_VIEWS = 0.3, 0.15
_COMPILED_REGION = re.compile("Torch-Compiled Region|CompiledFunction|## Call")  # holds many kernels, and is none
_NO_KERNEL = re.compile(r"(?:aten::)?(?:as_strided|empty|empty_strided|view|select|slice|t|transpose|resize_)$")
_COMPLEX = re.compile("float2|cgemm|cf32")
_MEASURED = (*COUNTERS, "spills", "stall_share")


class GpuRows(NamedTuple):
    rows: list[Work]
    cut: bool


def _kernel_row(entry: Entry, whole: Inventory) -> Work:
    return gpu_work(
        entry.name,
        whole.labels[entry.name],
        calls=entry.calls,
        time=(entry.time_ns or (entry.share or 0) * (whole.gpu_time_ns or _SHARE_NS)) - entry.wait_ns,
        wait=entry.wait_ns,
        bytes=entry.bytes,
        least=entry.min_ns,
        median=entry.median_ns,
        line=entry.line,
        geometry=Geometry(entry.grid_blocks, entry.block_threads),
        stall=entry.stall,
        counters={name: value for name in _MEASURED if (value := getattr(entry, name)) is not None},
    )


def _inside_steps(whole: Inventory, rows: list[Work], ops: list[Entry], queued_ns: float | None) -> float:
    """The part of the GPU time that belongs to the recorded steps. The rest was queued during warm-up."""
    total, profile = whole.gpu_time_ns or 0, whole.profile
    if profile.tool != "torch" or not queued_ns or queued_ns > (1 - _ROUNDING) * total:
        return 1.0
    by_time = sum(entry.gpu_ns or 0 for entry in ops) / total
    api = profile.entries("api")
    kinds = classify.calls(entry.name for entry in api)
    launched = sum(entry.calls or 0 for entry in api if kinds[entry.name] == "launch")
    ran = launches(row for row in rows if row.kind == "kernel")
    if "graph" in kinds.values():  # no operator launches its kernels, but the step's range on the GPU spans them
        spans = [entry.time_ns or 0 for entry in profile.entries("projection") if entry.name.startswith(STEP_MARK)]
        return min(1.0, max(spans[0] / total, by_time)) if spans and by_time < _MOSTLY_GRAPHS else 1.0
    if gpu_time(rows) > _ALL_LISTED * total and launched and ran:
        by_count = min(1.0, launched / ran)  # operators miss launches made outside them; counts do not
        return min(1.0, by_time) if by_time > _OPERATORS_AGREE * by_count else by_count
    outermost = (entry for entry in profile.entries("op", "range") if entry.name.startswith((STEP_MARK, BACKWARD_NODE)))
    seen = max(by_time, sum(entry.gpu_total_ns or 0 for entry in outermost) / total)
    return min(1.0, max(queued_ns / total, seen / _USUALLY_SEEN)) if seen > _MOST_SEEN else 1.0


def _within_steps(row: Work, factor: float, steps: int) -> Work:
    """A kernel runs equally often in every step, so its true count is a multiple of theirs."""
    if row.calls and steps <= row.calls <= _FEW_A_STEP * steps:
        factor = min(row.calls // steps, max(1, round(row.calls * factor / steps))) * steps / row.calls
    return piece(row, row.time * factor)


def _without_spill(rows: list[Work], recorded: float, factor: float, steps: int) -> tuple[list[Work], float]:
    """The rows, and the GPU time of the steps, which cut-off rows share."""
    total, complete = recorded * factor, gpu_time(rows) > _ALL_LISTED * recorded
    rows = [_within_steps(row, factor, steps) for row in rows]
    if abs((listed := gpu_time(rows) / total) - 1) < _ROUNDING:
        return [piece(row, row.time / listed) for row in rows], total
    return rows, occupied(rows) if listed > 1 or complete else total


def _is_transfer(profile: Profile, op: Entry) -> bool:
    """A cast returns at once. A copy between host and GPU holds the host, in a memcpy call, for as long as it takes."""
    calls = [entry for entry in profile.entries("api") if "Memcpy" in entry.name]
    held = min(op.total_ns or 0, sum(entry.time_ns or 0 for entry in calls))
    return held > _HELD * (op.gpu_ns or 0) and sum(entry.calls or 0 for entry in calls) > _HELD * (op.calls or 0)


def _cut_off(profile: Profile, time: float, listed: float) -> Work:
    """The rows that are not shown. A host row that encloses most of their time says where they ran."""
    holders = [
        entry
        for entry in profile.entries("op", "range")
        if (entry.gpu_total_ns or 0) - listed > _HELD * time and not entry.name.startswith(_WHOLE_PASSES)
    ]
    innermost = min(holders, key=lambda entry: (entry.gpu_total_ns, entry.total_ns or 0), default=None)
    return Work("kernel", CUT_OFF, time=time, category="unlisted", scope=innermost and innermost.name)


def _operator_rows(whole: Inventory, ops: list[Entry]) -> list[Work]:
    categories = classify.operators(op.name for op in ops)
    rows = []
    for op in sorted(ops, key=lambda entry: -(entry.gpu_ns or 0)):
        labels = whole.labels[op.name]._replace(dtype=None)
        if op.name.endswith("_local_scalar_dense"):
            labels = labels._replace(category="copy", direction="DtoH")
        elif op.name == "aten::copy_" and not whole.entries and _is_transfer(whole.profile, op):
            labels = labels._replace(category="copy", direction="HtoD")  # or a read-back, which is fixed the same way
        elif categories[op.name] != "other" or op.side == "range":
            labels = labels._replace(category=categories[op.name])
        rows.append(
            gpu_work(op.name, labels, calls=op.calls, time=op.gpu_ns, op=op.name, shapes=op.shapes, line=op.line)
        )
    return rows


def _like_its_kernels(row: Work, listed: list[Work]) -> Work:
    """An operator's kernels that were cut off are taken to compute in the type of those that are shown."""
    shown = [other for other in listed if other.category == row.category and other.dtype]
    if len({other.dtype for other in shown}) != 1 or row.category not in ("gemm", "conv"):
        return row
    simt = {"simt"} if row.category == "gemm" and all("simt" in other.traits for other in shown) else set()
    return row.but(dtype=shown[0].dtype, traits=row.traits | simt)


def _enclosing(profile: Profile, rows: list[Work], unlisted: float) -> list[Work]:
    """An operator's total shows the work of rows that were cut off. Those of one kind nest, so the largest counts."""
    by_name: dict[str, list[Entry]] = defaultdict(list)
    for entry in profile.entries("op"):
        if entry.gpu_total_ns and entry.name.startswith("aten::"):
            by_name[entry.name].append(entry)
    categories, found = classify.operators(by_name), []
    totals = {name: sum(entry.gpu_total_ns or 0 for entry in group) for name, group in by_name.items()}
    for category in _LAYERS:
        own = sorted((name for name in totals if categories[name] == category), key=lambda name: -totals[name])
        forward, backward = ([name for name in own if ("backward" in name) == back][:1] for back in (False, True))
        listed = gpu_time(row for row in rows if row.category == category)
        time = min(unlisted, sum(totals[name] for name in forward + backward) - listed)
        if time > _ROUNDING * unlisted:
            name, unlisted = (forward or backward)[0], unlisted - time
            calls = sum(entry.calls or 0 for entry in by_name[name]) * min(1, time / totals[name])
            found.append(Work("kernel", name, calls or None, time, category=category, library="ATen", op=name))
    return found


def _with_operands(ops: list[Entry], rows: list[Work]) -> list[Work]:
    """What `bmm` holds beyond its own time is the copying of operands whose strides cuBLAS cannot take."""
    nested = sum((op.gpu_total_ns or 0) - (op.gpu_ns or 0) for op in ops if op.name == "aten::bmm")
    copied = sum(op.gpu_ns or 0 for op in ops if op.name == "aten::copy_")
    if not _NEARLY_ALL * copied < nested < copied / _NEARLY_ALL:
        return rows
    return [
        row.but(outer="aten::bmm", traits=row.traits | {"custom"}) if row.op == "aten::copy_" else row for row in rows
    ]


def _may_transfer(row: Work, listed: list[Work], ops: list[Entry]) -> bool:
    """Beside transfers, what no kernel explains of a `copy_` that holds the host is as likely more of them as casts."""
    waits = any(op.name == row.name == "aten::copy_" and op.length > (op.gpu_ns or 0) for op in ops)
    return waits and any(other.direction in ("HtoD", "DtoH") for other in listed)


def _less_their_kernels(ops: list[Work], listed: list[Work]) -> list[Work]:
    """An extension's operator says nothing of its kernels, which may be those that are listed with no operator."""
    orphans = occupied([row for row in listed if not row.op and row.kind == "kernel" and row.library != "ATen"])
    unknown = [op for op in ops if op.category == "other" and not op.name.startswith("aten::")]
    left = max(0.0, 1 - orphans / (gpu_time(unknown) or 1))
    return [op.scaled(left) if op in unknown else op for op in ops if left or op not in unknown]


def _times_the_host(ops: list[Entry]) -> bool:
    """Old torch timed an operator between two CUDA events, which gives the host's time whenever the GPU is idle."""
    few = (
        op for op in ops if op.calls and (op.calls == 1 or (op.calls < _FEW_CALLS and op.length > _SLOW_NS * op.calls))
    )
    same = (op for op in few if abs((op.gpu_ns or 0) - (op.time_ns or 0)) < _SAME * (op.time_ns or 0))
    views = (op for op in ops if _NO_KERNEL.match(op.name))
    repeated, idle, total = (sum(op.gpu_ns or 0 for op in group) for group in (same, views, ops))
    in_ranges = sum(op.gpu_ns or 0 for op in ops if op.side == "range" and op.calls == 1) if idle else 0
    return max(repeated, in_ranges) > _HELD * total or idle > _MUCH_IN_VIEWS * total


def _with_fft_convolutions(rows: list[Work]) -> list[Work]:
    """cuDNN's FFT algorithm multiplies complex matrices between its transforms."""
    if not any(row.category == "conv" and "fft" in row.name for row in rows):
        return rows
    return [row.but(category="conv") if row.category == "gemm" and _COMPLEX.search(row.name) else row for row in rows]


def _with_faults_hidden(rows: list[Work], api: list[Entry], notes: Notes) -> list[Work]:
    """A page moves to the GPU while the kernel that touched it waits. A prefetch moves far more at a time."""
    prefetches = any("Prefetch" in entry.name for entry in api)

    def faults(row: Work) -> bool:
        on_demand = not prefetches if api else (row.mean or 0) < _A_FAULT_NS
        return "unified" in row.traits and row.direction == "HtoD" and on_demand

    if not 0 < (time := gpu_time(filter(faults, rows))) <= gpu_time(row for row in rows if row.kind == "kernel"):
        return rows
    notes.warn(f"{duration(time)} of page migrations to the GPU lie inside the kernels' time, and count once.")
    return [row.but(exposed=0.0) if faults(row) else row for row in rows]


def gpu_rows(whole: Inventory, steps: Steps | None, notes: Notes) -> GpuRows:
    """Totals over the whole input, less what spilled over from warm-up."""
    training = whole.names_backward
    rows = collectives.waiting_from_summary([_kernel_row(entry, whole) for entry in whole.entries], training)
    rows = _with_faults_hidden(rows, whole.profile.entries("api"), notes)
    ops = [entry for entry in whole.profile.entries("op", "range") if entry.gpu_ns]
    if not rows:  # in old tables, a range repeats its operators' time or holds it alone
        ops = [entry for entry in ops if not entry.name.startswith(STEP_MARK) and not LOADER.search(entry.name)]
    total: float = whole.gpu_time_ns or (_SHARE_NS if gpu_time(rows) else 0)
    if steps and (factor := _inside_steps(whole, rows, ops, steps.period and steps.period * steps.total)) < _NO_SPILL:
        spilled = f"{duration(total * (1 - factor))} of GPU time ({percent(1 - factor)} of the total)"
        notes.derived("set aside", f"{spilled}, queued before the first step")
        if not rows:  # no count of calls shows the reader why
            notes.warn(f"{spilled} was queued before the first step, and is left out.")
        rows, total = _without_spill(rows, total, factor, steps.each)
    missing = total - occupied(rows)
    rows, launchers = _with_fft_convolutions(rows), _operator_rows(whole, ops)
    if not rows and _times_the_host(ops):
        rest = total - gpu_time(launchers)
        launchers += [Work("kernel", CUT_OFF, time=rest)] * (rest > 0)
        launchers = [
            row.but(traits=row.traits | {"custom"}, category="other", pattern="host-timed") for row in launchers
        ]
    rows, unpaired = pair(rows, launchers)
    rows = [_like_its_kernels(row, rows) if row.library == "cuDNN" and not row.dtype else row for row in rows]
    rows, unpaired = _with_operands(ops, rows), _with_operands(ops, unpaired)
    if missing <= (1 - _ALL_LISTED) * total:
        return GpuRows(optimizers.with_its_operators(whole.profile, rows), cut=False)
    unpaired = _less_their_kernels([row for row in unpaired if not _COMPILED_REGION.match(row.name)], rows)
    unpaired = [row.but(traits=row.traits | {"custom"}) if _may_transfer(row, rows, ops) else row for row in unpaired]
    scale = min(1.0, missing / (gpu_time(unpaired) or 1))
    rows += [_like_its_kernels(row.scaled(scale), rows) for row in unpaired]
    rows = optimizers.with_hidden_rows(whole.profile, rows, total - occupied(rows))
    if (rest := total - occupied(rows)) > _MUCH_UNLISTED * total:
        rows += _enclosing(whole.profile, rows, rest)
    if (rest := total - occupied(rows)) > 0:
        rows.append(_cut_off(whole.profile, rest, occupied(rows)))
    return GpuRows(optimizers.with_its_operators(whole.profile, rows), cut=True)
