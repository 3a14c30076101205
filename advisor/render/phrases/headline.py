"""The title and the opening: what limits the program, where its time is, and what the plan makes of it."""

from advisor.common.words import Markdown, code, cut, duration, escape, listing
from advisor.render.agenda import Agenda
from advisor.render.phrases import budget, counters, runs, serving
from advisor.render.phrases.amounts import (
    after,
    capital,
    gain,
    is_rough,
    lower,
    number,
    share,
    step_after,
    today,
    whole,
)
from advisor.render.phrases.changes import is_to_the_whole_model
from advisor.results.advice import Advice
from advisor.results.step import OUTWEIGHS, Slice

_LIMITS = {
    "gpu": "GPU-bound",
    "host": "CPU-bound",
    "input": "Input-bound",
    "copies": "Transfer-bound",
    "communication": "Communication-bound",
    "ranks": "Held up by a late rank",
}
_WIDEST = 60  # characters of a name
_SOME_MATRIX_WORK = 0.005  # with less, MFU says nothing about the program
_A_TELLING_BOUND = 0.1  # a lower bound under this says more about what was not counted
_NONE = 0.005
_SOME, _WORTH_SAYING, _CLOSE, _LARGE, _MOST, _NEARLY_ALL = 0.05, 0.15, 0.2, 0.3, 0.6, 0.95


def _is(part: Slice, advice: Advice) -> str:
    """A slice by its kind, or by its one kernel where the kind would say nothing."""
    named = budget.inside(part, advice)[:1]
    if part.label == budget.CUSTOM and named and named[0].share >= min(_LARGE, _MOST * part.share):
        return f"{share(named[0].share)} of {whole(advice.baseline)} goes to {named[0].label}"
    kind = "custom kernels" if part.label == budget.CUSTOM else budget.label(part)
    return f"{share(part.share)} of {whole(advice.baseline)} goes to {kind}"


def _is_a_close_race(advice: Advice) -> bool:
    """The CPU's time is an estimate, so a little idle time does not make it the one limit."""
    return advice.baseline.limit == "host" and bool(advice.per_step.gpu) and budget.idle(advice) < _CLOSE


def _where(advice: Advice) -> str:
    baseline, gpu, host = advice.baseline, advice.per_step.gpu, budget.working(advice.per_step.host)
    idle, span = budget.idle(advice), whole(baseline) if baseline.basis == "step" else "the time"
    starved = baseline.limit in ("host", "input") and baseline.basis != "gpu" and not _is_a_close_race(advice)
    if starved and idle >= _WORTH_SAYING:
        waits = ", or waits for other ranks," * any(p.idle and "ranks" in p.label and p.share >= _SOME for p in gpu)
        return f"the GPU is idle{waits} for {'about ' * is_rough(baseline)}{share(idle)} of {span}"
    if starved or not gpu:
        return _is(host[0], advice) if host and host[0].share >= _WORTH_SAYING else ""
    if baseline.limit in ("ranks", "communication"):
        waiting = sum(part.share for part in gpu if "ranks" in part.label or part.label == "communication")
        return f"{share(waiting)} of {span} goes to communication and waiting for it"
    limiting = [part for part in gpu if baseline.limit == "copies" and part.label == budget.COPIES]
    listed = [part for part in limiting or budget.working(gpu) if part.label != budget.CUT_OFF]
    unseen = [part for part in gpu if part.label == budget.CUT_OFF and listed and part.share > 2 * listed[0].share]
    named = unseen or listed  # the largest kind may be among the unseen
    return _is(named[0], advice) if named and named[0].share >= _WORTH_SAYING else ""


def tells_mfu(advice: Advice) -> bool:
    return (advice.limit.mfu or 0) >= (_A_TELLING_BOUND if advice.limit.partial else _SOME_MATRIX_WORK)


def _limit(advice: Advice) -> str:
    baseline, mfu = advice.baseline, advice.limit.mfu
    gpu = f" on {escape(baseline.gpu.removeprefix('NVIDIA '))}" if baseline.gpu else ""
    limit = "CPU- and GPU-bound" if _is_a_close_race(advice) else _LIMITS.get(baseline.limit or "", "")
    if baseline.limit == "host" and not advice.per_step.host:  # nothing shows what the GPU waits for
        limit = ""
    if baseline.basis == "gpu" and not baseline.steps:  # nor how much of the run GPU time is
        limit = ""
    if not (mfu and tells_mfu(advice)):
        return limit
    return f"{limit or 'Running'} at {share(mfu)} MFU{' or more' * advice.limit.partial}{gpu}"


def _has_gpu_data(advice: Advice) -> bool:
    return bool(advice.baseline.gpu_time_ns or advice.kernels or advice.job)


def _by_its_fault(advice: Advice, agenda: Agenda) -> str:
    """Where the limit is unknown, the largest figure is often not the fault, so a large saving leads."""
    changes = (item.change for item in agenda.steps if not (advice.baseline.limit or item.uncovered))
    best = max(changes, key=lambda change: change.saving.expected if change.saving else 0, default=None)
    if agenda.larger_lead or not (best and best.diagnoses and best.saving and best.saving.expected >= _WORTH_SAYING):
        return ""
    if advice.baseline.basis == "gpu" and is_to_the_whole_model(best, advice):
        return ""  # a usual change is a guess at what the program is
    if best.saving.low < _SOME and best.saving.expected < _LARGE:
        return ""
    sure = best.checked == "measured" and best.saving.low > 0 and advice.baseline.steps and not best.assumptions
    verb = "should" if sure else "may"
    return f"{best.diagnoses[0]}: a fix {verb} save {share(best.saving.expected)} of {whole(advice.baseline)}"


def _is_outweighed(advice: Advice) -> bool:
    """Around one pass, the runtime's calls are mostly start-up, which has a line of its own."""
    baseline = advice.baseline
    much = (baseline.cpu_ns or 0) >= OUTWEIGHS * (baseline.gpu_time_ns or 0) and baseline.cpu_of != "calls"
    return bool(baseline.cpu_ns and not baseline.backed and (much or baseline.limit in ("host", "input")))


def _is_starved(advice: Advice) -> bool:
    return advice.baseline.limit == "input" or (advice.baseline.limit == "host" and bool(advice.baseline.loops))


def _both_sides(advice: Advice) -> str:
    """The file's own totals, as it has no step to take a share of."""
    baseline = advice.baseline
    each = duration((baseline.cpu_ns or 0) / (baseline.ranks or 1))
    cpu = {
        "table": f"against {each} of CPU time",
        "calls": f"against {each} in the CPU's runtime calls",
        "process": f"in a process that ran for about {duration(baseline.cpu_ns, 2)}",
    }[baseline.cpu_of or "table"]
    return f"Probably {lower(_LIMITS[baseline.limit or 'host'])}: " * _is_starved(advice) + f"{_length(advice)}, {cpu}"


def _unmarked(advice: Advice) -> str:
    """What the figures of the title hold."""
    baseline = advice.baseline
    held = {
        "table": "CPU time is the table's total, with waits, the profiler's overhead and any warm-up.",
        "calls": "The calls' time is that of all threads, with their waits and the profiler's overhead.",
        "process": "That length is inferred from the driver's `poll` calls; the summary does not show the CPU's code.",
    }[baseline.cpu_of or "table"]
    cold = baseline.cpu_of == "table" and not baseline.loops
    where = "" if _is_starved(advice) else _where(advice)
    return held + " This may be one cold pass." * cold + f" {where}." * bool(where)


def _of_a_benchmark(advice: Advice, agenda: Agenda) -> str:
    if agenda.steps and agenda.saving:
        return f"Another variant takes {share(agenda.saving.expected)} less time"
    compared = advice.variants[1:2] and advice.variants[1].change is not None
    subject = f"{code(cut(advice.variants[0].name, _WIDEST))} takes {duration(advice.variants[0].time_ns, 4)}"
    return subject + (", and no variant is clearly faster" if compared else "")


def _verdict(advice: Advice, agenda: Agenda) -> str:
    if advice.serving and advice.serving.load:
        return runs.saturation(advice.runs) or serving.verdict(advice.serving.load)
    if counters.are_all(advice):
        return counters.verdict(advice)
    if advice.variants:
        return _of_a_benchmark(advice, agenda)
    faults = [name for item in agenda.listed for name in item.change.diagnoses]
    if agenda.is_unfit or not _has_gpu_data(advice):
        return _by_its_fault(advice, agenda) or (faults[0] if faults else "No GPU work was recorded")
    if _is_outweighed(advice):
        return _both_sides(advice)
    found = _by_its_fault(advice, agenda) or ": ".join(filter(None, [_limit(advice), _where(advice)]))
    return capital(found) or next(iter(faults), "The profile does not show where most of the time goes")


def title(advice: Advice, agenda: Agenda) -> Markdown:
    of: list[str] = [escape(advice.run.script)] if advice.run else []
    of += [f"Run {each.number} of {len(advice.runs)}" for each in advice.runs if each.used]
    return Markdown(" · ".join([*of, _verdict(advice, agenda)]))


def _length(advice: Advice) -> str:
    baseline = advice.baseline
    if baseline.basis == "step":
        return f"{'The run' if baseline.unit == 'run' else f'A {baseline.unit}'} takes {today(baseline)}"
    each = " a step" if baseline.steps else " a rank" if (baseline.ranks or 1) > 1 else ""
    if baseline.basis == "host" and baseline.gpu_time_ns:
        if advice.per_step.gpu and budget.idle(advice) < _NONE:
            return f"The GPU works for {today(baseline)}{each}"
        return f"Without the profiler's overhead and start-up, the run takes an estimated {today(baseline)}{each}"
    return f"{whole(baseline)} is {today(baseline)}{each}"


def _one_kernel(advice: Advice, least: float = _NEARLY_ALL) -> budget.Named | None:
    named = (work for part in budget.working(advice.per_step.gpu)[:1] for work in budget.inside(part, advice))
    return next((work for work in named if work.share >= least), None)


def _detail(advice: Advice, agenda: Agenda) -> str:
    """What the title leaves out of where the time is."""
    if advice.baseline.limit == "input":  # the title and the first change say it, unless the table seems to differ
        gap = max((part for part in advice.per_step.gpu if part.idle), key=lambda part: part.share, default=None)
        hidden = advice.baseline.paced and gap and budget.LOADER not in gap.label
        return ", the pace of the loader's workers: time saved elsewhere is spent waiting for them" if hidden else ""
    host = [part for part in budget.working(advice.per_step.host) if part.share >= _LARGE]
    host = [] if host and host[0].label == "other CPU work" else host  # that says nothing
    if advice.baseline.limit == "host" and host and budget.idle(advice) >= _CLOSE:
        return f", and the CPU spends {share(host[0].share)} of it on {budget.label(host[0])}"
    saved = agenda.saving.expected if agenda.saving else 0
    kernel = _one_kernel(advice, min(_NEARLY_ALL, _LARGE + 2 * saved))
    if kernel and kernel.label not in _verdict(advice, agenda):
        return f", with {'all' if share(kernel.share) == share(1) else share(kernel.share)} of it in {kernel.label}"
    if _by_its_fault(advice, agenda) and not kernel:
        parts = [p for p in budget.working(advice.per_step.gpu or advice.per_step.host) if p.label != budget.CUT_OFF]
        named = [f"{share(part.share)} in {budget.label(part)}" for part in parts if part.share >= _WORTH_SAYING]
        return f", with {listing(named)}" if named else ""
    return ""


def _in_trials(changes: int, saving: float) -> str:
    """A trial measures a ratio to a control that drifts, so the time that follows from it was never seen."""
    return f"In trials {number(changes)} change{'s' * (changes > 1)} saved {share(saving)}, which would make it"


def _planned(advice: Advice, agenda: Agenda) -> str:
    assert agenda.saving
    baseline, total = advice.baseline, len(agenda.steps)
    it = "the total" if counters.are_all(advice) else "it"
    changes = f"{capital(number(total))} change{'s' * (total > 1)}"
    timed = all(item.timed for item in agenda.steps)
    # Estimates were checked on steady steps, and a profile without steps may hold a cold pass.
    verb = "should" if agenda.saving.low > 0 and (baseline.steps or baseline.unit in ("call", "request")) else "may"
    if agenda.larger_lead:
        others = f"{capital(number(total))} smaller change{'s' * (total > 1)} {'saved' if timed else f'{verb} save'}"
        return f"The next step is to {lower(agenda.larger_lead.change.title)}. {others} {gain(agenda.saving)}."
    if (measured := [item for item in agenda.steps if item.timed]) and not timed and measured[-1].left is not None:
        more = f"{capital(number(total - len(measured)))} more, not timed, may bring it to"
        reached = f"{_in_trials(len(measured), 1 - measured[-1].left)} **{step_after(measured[-1].left, baseline)}**"
        return f"{reached}. {more} {after(agenda.saving, baseline)}."
    if not baseline.basis_ns:
        return f"{changes} {verb} save {gain(agenda.saving)} of {whole(baseline)}."
    outcome = _in_trials(total, agenda.saving.expected) if timed else f"{changes} {verb} bring {it} to"
    return f"{outcome} {after(agenda.saving, baseline, '**')}."


def _outlook(advice: Advice, agenda: Agenda) -> str:
    limit = advice.limit
    if limit.all_clear and not agenda.steps:
        return (
            f"There is next to nothing to fix: {share(limit.near_roof or 0)} of it runs at over half of the GPU's peak."
        )
    least = max(_WORTH_SAYING, 2 * agenda.saving.expected if agenda.saving else 0)
    trade = next((each for each in advice.tradeoffs if each.saving and each.saving.expected >= least), None)
    risky = f"The largest gain in sight may cost accuracy: {lower(trade.title)}." if trade else ""
    if agenda.steps:
        return f"{_planned(advice, agenda)} {risky}".strip()
    if agenda.leads:
        first = agenda.leads[0].change
        guess = first.evidence and advice.baseline.cpu_of == "table" and not (agenda.is_unfit or _is_starved(advice))
        start = (
            "If this is typical of the program, the" if guess and first.code and not advice.baseline.backed else "The"
        )
        start = "If warm steps look the same, the" if guess and _is_outweighed(advice) else start
        return f"{start} next step is to {lower(first.title)}. {risky}".strip()
    if risky:
        return risky
    if not advice.baseline.backed:
        return "Record warm steps, with marks, to see what limits them: `advisor capture` prints the recipes."
    if advice.baseline.limit != "gpu":
        return ""
    if _one_kernel(advice):
        return "Nothing around it is worth changing."
    exposed = sum(part.share for part in advice.per_step.gpu if part.label == "communication") >= _SOME
    return f"The GPU is kept busy, so a gain needs faster kernels or less {'communication' if exposed else 'work'}."


def opening(advice: Advice, agenda: Agenda) -> Markdown:
    baseline = advice.baseline
    if advice.serving and advice.serving.load:
        return serving.opening(advice.serving, advice.serving.load, bool(runs.saturation(advice.runs)))
    if agenda.is_unfit or (advice.variants and not agenda.steps):
        first = _outlook(advice, agenda)
    elif _is_outweighed(advice):
        first = f"{_unmarked(advice)} {_outlook(advice, agenda)}"
    elif counters.are_all(advice) and baseline.basis_ns:
        return Markdown(f"{counters.length(advice)}. {_outlook(advice, agenda)}".strip())
    else:
        first = f"{_length(advice)}{_detail(advice, agenda)}. " if baseline.basis_ns else ""
        first += _outlook(advice, agenda)
    if baseline.basis == "gpu" and agenda.steps and not agenda.larger_lead:
        first += " Wall time may fall less."
    return Markdown(first.strip())
