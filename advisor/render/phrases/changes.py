"""Sentences about one change, or about those left out."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from advisor.common.names import HOST_CODE
from advisor.common.words import Markdown, code, cut, estimate, listing, short_name
from advisor.render.agenda import Agenda, Item
from advisor.render.phrases import compiled
from advisor.render.phrases.amounts import between, from_to, lower, share, span, whole
from advisor.render.phrases.budget import category, is_cut_off, part_named
from advisor.results.advice import Advice, Evidence, Finding, PlanStep, Recommendation, WhatIf
from advisor.results.step import Baseline

_SKIPPED = {"harmful": "slower here", "blocked": "would fail here", "no-gain": "no gain", "in-use": "in use already"}
_WIDEST = 60  # characters of a name
_FIRST_SHAPE = re.compile(r"\[(\d{1,12}(?:, ?\d{1,12}){0,8})\]")
_A_COPY = re.compile(r"\[CUDA mem|Mem(?:cpy|set) ")
_HOST_MATTERS = 0.5  # of the GPU time of the same rows
_ROWS, _SLIVER = 3, 0.03
_BOTH, _LINES = 2, 5
_A_SYNC = re.compile(r"(?:cuda|hip|cu)\w*Synchronize")
_A_PART = 0.04  # of a saving
_ABSORBED, _MOST = 1.3, 0.5  # each against the saving


def work(row: Evidence) -> Markdown:
    """By its operator, with the kernel where one does most of it."""
    kernel = code(short_name(row.name))
    if not row.label or row.label.endswith(kernel):
        return Markdown(row.label or kernel)
    return Markdown(row.label if row.mixed or row.name.startswith("aten::") else f"{row.label}: {kernel}")


def _inside(row: Evidence) -> list[str]:
    scope = row.module or row.scope
    parts = [f"in {code(cut(scope, _WIDEST))}"] if scope and scope != row.name else []
    return parts + ([f"at {code(row.site[-100:])}"] if row.site and row.site != row.name else [])


def where(row: Evidence) -> Markdown:
    parts: list[str] = []
    if row.op and not row.label:
        parts.append(code(cut(row.op.removeprefix("autograd::engine::evaluate_function: "), _WIDEST)))
    if row.shapes and (first := _FIRST_SHAPE.search(row.shapes)) and "→" not in (row.label or ""):
        parts.append(f"on {first[1].replace(', ', '×').replace(',', '×')}")
    parts += _inside(row)
    parts += [f"(input line {row.line})" if parts else f"input line {row.line}"] if row.line else []
    return Markdown(" ".join(parts))


def largest(rows: list[Evidence]) -> list[Evidence]:
    """Without those that are slivers on both sides."""
    gpu, host = max((row.gpu_ns or 0 for row in rows), default=0), max((row.host_ns or 0 for row in rows), default=0)
    host = host if host_matters(rows) else 0
    kept = [row for row in rows if (row.gpu_ns or 0) > _SLIVER * gpu or 0 < _SLIVER * host < (row.host_ns or 0)]
    return (kept or rows)[:_ROWS]


def host_matters(rows: list[Evidence]) -> bool:
    """Beside long kernels, the host's time is only a distraction."""
    return sum(row.host_ns or 0 for row in rows) > _HOST_MATTERS * sum(row.gpu_ns or 0 for row in rows)


def basis(change: Recommendation, baseline: Baseline, timed: bool = False) -> str:
    """Measured here; estimated, by a model that measurements have checked; or only modelled. With the range."""
    if not change.saving:
        return "measured" if timed else ""
    if timed:  # as a share; the times beside it follow from that
        return f"measured, {between(share(change.saving.low), share(change.saving.high))}"
    timed = baseline.unit == "call" and change.risk != "quality"
    kind = "measured" if timed else "estimated" if change.checked == "measured" else "modelled only"
    return ", ".join(filter(None, [kind, span(change.saving, baseline)]))


def seen(item: Item, advice: Advice) -> Markdown:
    """What shows the fault, in the step as the earlier changes leave it, which is where its saving is made."""
    change = item.change
    if not isinstance(change, PlanStep):
        return Markdown(change.summary)
    gives_the_work = _is_on_the_gpu(change, advice.baseline)  # its first reason does
    return Markdown(change.summary or " ".join(change.reasons[:gives_the_work]))


def _is_on_the_gpu(step: PlanStep, baseline: Baseline) -> bool:
    total = step.saving.expected * (baseline.basis_ns or 0) if step.saving else 0
    return sum(step.gpu_saved.values()) >= _MOST * total


def is_to_the_whole_model(change: Recommendation, advice: Advice) -> bool:
    return any(each.usual and each.id == getattr(change, "action", None) for each in advice.actions)


def _gpu_work(step: PlanStep, on_gpu: float) -> str:
    kinds = [lower(category(name)) for name, time in step.gpu_saved.items() if time >= _A_PART * on_gpu][:_BOTH]
    kinds = ["custom kernels" if kind == lower(category("other")) else kind for kind in kinds]
    return kinds[0] if len(kinds) == 1 else f"GPU work (led by {listing(kinds)})"


def _sources(step: PlanStep, total: float, advice: Advice) -> Iterator[tuple[float, str]]:
    """GPU work, by its largest kinds; and the rest, by the CPU's work that causes most of it."""
    on_gpu = min(total, max(0, sum(step.gpu_saved.values())))
    yield on_gpu, _gpu_work(step, on_gpu)
    cause = next((name for name, time in step.host_saved.items() if time >= _MOST * (total - on_gpu)), None)
    if advice.baseline.basis == "gpu":
        yield total - on_gpu, "waiting"
    elif cause:
        yield total - on_gpu, f"CPU time ({part_named(cause)})"
    else:
        yield total - on_gpu, "GPU idle time" if advice.per_step.gpu else "CPU time"


def gained(item: Item, advice: Advice) -> str:
    """Where the saving comes from, if that is not just the work that the evidence names."""
    change, basis = item.change, advice.baseline.basis_ns
    if not (isinstance(change, PlanStep) and change.saving and basis) or change.timed:
        return ""
    total, removed = change.saving.expected * basis, sum(change.gpu_saved.values())
    if removed > _ABSORBED * total and advice.baseline.basis != "gpu" and advice.per_step.gpu:
        kinds = _gpu_work(change, removed)
        return f"It removes about {estimate(removed)} of {kinds}, but the GPU then waits longer for the CPU."
    if change.evidenced and seen(item, advice):
        return ""
    parts = sorted((part for part in _sources(change, total, advice) if part[0] >= _A_PART * total), reverse=True)
    named = [f"{estimate(time if parts[1:] else total)} of {name}" for time, name in parts]
    return f"The saving is about {listing(named)}." if total > 0 else ""


def recorded_rows(item: Item, advice: Advice) -> list[Evidence]:
    """Without those that an earlier change would add, which the profile does not hold."""
    known = {row.name for found in advice.findings for row in found.evidence}
    known |= {kernel.name for kernel in advice.per_step.kernels} | {each.label for each in advice.operators}
    return largest([row for row in item.change.evidence if not item.earlier or {row.name, row.label} & known])


def after(item: Item) -> str:
    first, *more = item.earlier
    return f"changes {first} {'to' if more[1:] else 'and'} {more[-1]}" if more else f"change {first}"


def _sync_lines(item: Item, advice: Advice) -> list[str]:
    """A trace knows only the function, by its first line. A checkpoint's line is the one with its count of syncs."""
    syncs = advice.run.syncs if advice.run else []
    saves = {row.calls for found in advice.findings if found.rule == "frequent-checkpoint" for row in found.evidence}
    saving = [sync.site for sync in syncs if sync.calls in saves][:1]
    if "frequent-checkpoint" in item.rules:
        return saving
    return [sync.site for sync in syncs if sync.site not in saving] if "host-sync" in item.rules else []


def names_every_sync(items: list[Item], advice: Advice) -> bool:
    named = {site for item in items for site in _sync_lines(item, advice)[:_LINES]}
    return advice.run is not None and all(sync.site in named for sync in advice.run.syncs)


def culprits(item: Item, advice: Advice) -> Markdown:
    """The largest rows with their places, unless the text names them or the change reaches far beyond them."""
    change, text = item.change, seen(item, advice)
    if lines := _sync_lines(item, advice):
        return Markdown(f"See {listing([code(line) for line in lines], _LINES)}.")
    telling = isinstance(change, PlanStep) and not item.earlier and text and text in change.reasons
    general = is_to_the_whole_model(change, advice) or (isinstance(change, Finding) and change.alone)
    if (general and not telling) or compiled.names_its_place(item):
        return Markdown("")
    treated = {row.name for step in advice.plan[: len(item.earlier)] for row in step.evidence[:1]}
    rows = [row for row in recorded_rows(item, advice)[:_BOTH] if row.name != HOST_CODE]
    if rows and not rows[0].site and (_A_COPY.match(rows[0].name) or treated & {row.name for row in rows}):
        return Markdown("")
    if "input-bound" in item.rules:  # its uploads are not what is slow
        rows = [row for row in rows if not _A_COPY.match(row.name)]
    rows = [row for row in rows if row.site or not _A_SYNC.match(row.name)]
    rows = list(takewhile(lambda row: row.site or not is_cut_off(row.label or code(short_name(row.name))), rows))
    if any(row.site for row in rows):
        rows = [row for row in rows if row.site and code(row.site) not in text]
    elif any(name in text + change.title for row in rows for name in (code(short_name(row.name)), row.label) if name):
        return Markdown("")
    places: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        names, name = places[" ".join(_inside(row))], row.label or code(short_name(row.name))
        if not any(name.startswith(other) or other.startswith(name) for other in names):  # a part of the same operator
            names.append(name)
    named = [f"{listing(names)} {at}".strip() for at, names in places.items()]
    return Markdown(f"Largest: {'; '.join(named)}." if named else "")


def method(advice: Advice, agenda: Agenda) -> str:
    if not agenda.steps or advice.baseline.unit == "call":
        return ""
    how = "a replay of its timeline" if advice.baseline.method == "replay" else "its totals"
    if not any(item.timed for item in agenda.steps):
        return f"Savings are estimated from {how}, to two digits; none was timed on this program."
    return "" if all(item.timed for item in agenda.steps) else f"Savings not marked as measured are from {how}."


def skipped(agenda: Agenda) -> Markdown:
    usual = [item.action for item in agenda.left_out if item.action and item.action.usual and not item.covered]
    groups = {
        words: [code(action.id) for action in usual if action.verdict == verdict] for verdict, words in _SKIPPED.items()
    }
    return Markdown("; ".join(f"{listing(list(names), 9)} ({words})" for words, names in groups.items() if names))


def what_if(asked: WhatIf, baseline: Baseline) -> Markdown:
    names = listing([code(name) for name in asked.actions], len(asked.actions))
    result = f"{whole(baseline)} goes {from_to(asked.saving, baseline)}" if asked.saving else "this profile cannot say"
    blocked = f" As the program stands, {listing(list(map(code, asked.blocked)))} would fail." if asked.blocked else ""
    return Markdown(f"with {names}, {result}.{blocked}")
