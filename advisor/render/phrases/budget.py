"""Where a step goes: one table with one denominator, and bars of text."""

import re
from collections import defaultdict
from itertools import zip_longest
from typing import NamedTuple

from advisor.common.words import Markdown, code, duration, printable, short_name
from advisor.render.phrases.amounts import capital, share
from advisor.render.phrases.hardware import rate
from advisor.results.advice import Advice
from advisor.results.step import Slice

REST, CUT_OFF, CUSTOM = "the rest", "rows cut off", "unclassified kernels"
COPIES, LOADER = "copies and memsets", "the data loader"
_BAR, _VISIBLE = 10, 0.005
_OWN_ROW, _NAMED = 0.03, 0.05  # of the basis
_ROWS, _NAMES = 7, 3
_STUMP = 25  # characters; `copy_` is a whole name
_LAUNCHER = re.compile(r"`(?:vectorized_|unrolled_)?elementwise_kernel`$")
_ROUNDING, _AS_LARGE = 1.02, 0.2
_LABELS = {
    "gemm": "matmuls",
    "conv": "convolutions",
    "elementwise": "elementwise kernels",
    "activation": "activation functions",
    "reduce": "reductions",
    "norm": "normalization",
    "index": "indexing and concatenation",
    "embedding": "embeddings",
    "cast": "casts and copies",
    "fill": "fills",
    "layout": "layout conversions",
    "fused": "compiled kernels",
    "moe": "MoE kernels",
    "cache": "KV cache updates",
    "quantize": "quantization",
    "pool": "pooling and resampling",
    "sort": "sorting",
    "fft": "FFTs",
    "loss": "loss kernels",
    "optimizer": "optimizer kernels",
    "recurrent": "RNN kernels",
    "graph": "CUDA graphs",
    CUSTOM: "other kernels",
    CUT_OFF: "kernels cut from the table",
    "launching kernels": "dispatch and kernel launches",
    "other host code": "code that makes no GPU call",
    "idle: other host code": "idle: CPU code",
    "idle: causes not recorded": "idle: cause not recorded",
}
_UNSLICED = {"idle": "GPU idle", "other": "other kernels", "collective": "communication", "copy": "copies",
             "memset": "memsets", "unlisted": _LABELS[CUT_OFF]}  # fmt: skip
# The categories of the slices that are not named after one.
_CATEGORIES = {CUSTOM: ("other",), "communication": ("collective",), COPIES: ("copy", "memset")}


class Named(NamedTuple):
    """An operator, or a kernel that none launched."""

    label: Markdown
    share: float  # of the basis
    figures: str


class Row(NamedTuple):
    label: str
    time_ns: int | None
    share: float
    largest: Markdown = Markdown("")


def part_named(name: str) -> str:
    return _LABELS.get(name, name)


def label(part: Slice) -> str:
    return part_named(part.label)


def category(name: str) -> str:
    return capital(_LABELS.get(name) or _UNSLICED.get(name, name))


def slices(parts: list[Slice]) -> list[Slice]:
    return [part for part in parts if part.share >= _VISIBLE]


def working(parts: list[Slice]) -> list[Slice]:
    """Largest first."""
    return sorted((part for part in parts if not part.idle and part.label != REST), key=lambda part: -part.share)


def idle(advice: Advice) -> float:
    return sum(part.share for part in advice.per_step.gpu if part.idle)


def inside(part: Slice, advice: Advice) -> list[Named]:
    """Largest first. Work that overlaps, or waits, is longer than its slice of the step, and has no figure here."""
    categories = _CATEGORIES.get(part.label, (part.label,))
    if part.time_ns is None:
        shares: dict[str, float] = defaultdict(float)
        for kernel in (kernel for kernel in advice.per_step.kernels if kernel.category in categories):
            shares[short_name(kernel.name)] += kernel.share
        return [
            Named(code(name), shares[name], share(shares[name])) for name in sorted(shares, key=lambda n: -shares[n])
        ]
    total = sum(advice.per_step.categories.get(name, 0) for name in categories)
    fits = total <= _ROUNDING * part.time_ns
    own = [(work.category_ns or work.gpu_ns, work) for work in advice.operators if work.category in categories]
    return [
        Named(
            Markdown(work.label),
            part.share * time / total,
            ", ".join(filter(None, [duration(time) * (fits and time < total / _ROUNDING), rate(work)])),
        )
        for time, work in sorted(own, key=lambda pair: -pair[0])
        if total
    ]


def is_cut_off(label: str) -> bool:
    """By the profiler's table. A name's stump, or a launcher without its functor, says less than its category does."""
    return (label.endswith(("...`", "_`")) and len(label) > _STUMP) or bool(_LAUNCHER.search(label))


def _largest(part: Slice, advice: Advice) -> Markdown:
    named = [work for work in inside(part, advice) if work.share >= _NAMED][:_NAMES]
    named = named if part.label == CUSTOM else named[:1] + [work for work in named[1:] if work.share >= _AS_LARGE]
    if part.label != CUSTOM and any(is_cut_off(work.label) for work in named):
        return Markdown("")
    return Markdown("; ".join(f"{work.label} ({work.figures})" if work.figures else work.label for work in named))


def _idle_row(gaps: list[Slice]) -> Row:
    """All of the GPU's idle time, so that it is the figure in the title."""
    causes = [part for part in gaps if part.label.startswith("idle: ") and part.share >= _OWN_ROW]
    named = [
        label(part).removeprefix("idle: ") + (f" ({duration(part.time_ns)})" if part.time_ns and causes[1:] else "")
        for part in causes[:_NAMES]
    ]
    time = sum(part.time_ns or 0 for part in gaps) or None
    return Row("GPU idle", time, sum(part.share for part in gaps), Markdown("; ".join(named)))


def rows(advice: Advice) -> list[Row]:
    """They add up to the basis: the GPU's side of it, or the CPU's where the GPU was not recorded."""
    parts = advice.per_step.gpu or advice.per_step.host
    gaps = [part for part in advice.per_step.gpu if part.label.startswith("idle:")]
    every = [_idle_row(gaps)] + [
        Row(
            f"GPU {p.label}" if p.label.startswith("idle") else capital(label(p)),
            p.time_ns,
            p.share,
            _largest(p, advice),
        )
        for p in parts
        if p not in gaps
    ]
    large = sorted(
        (row for row in every if row.share >= _OWN_ROW and row.label != capital(REST)), key=lambda r: -r.share
    )
    rest = [row for row in every if row not in large[:_ROWS]]
    left = Row(capital(REST), sum(row.time_ns or 0 for row in rest) or None, sum(row.share for row in rest))
    return large[:_ROWS] + [left] * (left.share >= _VISIBLE)


def _bar_lines(heading: str, every: list[Slice]) -> list[str]:
    parts = slices(every)
    width = max((len(label(part)) for part in parts), default=0)
    lines = [heading] if parts else []
    for part in parts:
        fill = "░" if part.idle else "█"
        bar = fill * round(part.share * _BAR) or "▏"
        time = f" {duration(part.time_ns):>7}" if part.time_ns is not None else ""
        lines.append(f"{printable(label(part)):<{width}} {bar:<{_BAR}}{time} {part.share:>4.0%}")
    return lines


def bars(advice: Advice) -> Markdown:
    left, right = _bar_lines("GPU", advice.per_step.gpu), _bar_lines("CPU", advice.per_step.host)
    width = max(map(len, left), default=-4) + 4
    return Markdown("\n".join(f"{a:<{width}}{b}".rstrip() for a, b in zip_longest(left, right, fillvalue="")))
