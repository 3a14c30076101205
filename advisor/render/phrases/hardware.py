"""How far the work is from the hardware's limits, and what nothing explains."""

from advisor.common.words import Markdown, code, count, duration, estimate, function, listing, short_name, significant
from advisor.render.agenda import Agenda
from advisor.render.phrases.amounts import lower, share, whole
from advisor.results.advice import Advice
from advisor.results.limit import Share, Unexplained

_WORTH_SAYING = 0.1  # of the basis: less unexplained work than this stays off the first screen
_WORTH_NAMING, _LARGE, _NAMED = 0.02, 0.15, 3
_APART, _FAR_BELOW = 0.05, 0.05
_NAMED_MODULES = 4
_FLOP_UNITS = ((1e15, "PFLOP"), (1e12, "TFLOP"), (1e9, "GFLOP"), (1e6, "MFLOP"), (1, "FLOP"))
_INTENSE = 20  # FLOPs a byte
_FINE = 10  # a smaller rate needs decimals
_COUNTED = ("gemm", "conv", "attention", "norm", "elementwise", "softmax")  # shapes give their FLOPs or bytes


def of_gpu_time(time_ns: float, advice: Advice) -> float:
    return time_ns / (sum(advice.per_step.categories.values()) or 1)


def flops_run(work: Share) -> float | None:
    """A causal mask skips half of those that MFU counts."""
    return work.needed_flops or work.flops


def _is_arithmetic(work: Share) -> bool:
    """Where the GPU's peaks are unknown, by its FLOPs a byte."""
    return work.bound == "compute" if work.bound else (work.flops or 0) > _INTENSE * (work.bytes or 0)


def rate(work: Share) -> str:
    """In the unit of the peak that bounds it."""
    if (flops := flops_run(work)) and work.gpu_ns and (_is_arithmetic(work) or not work.bytes):
        tflops = flops / work.gpu_ns / 1e3
        return f"{significant(tflops, 2) if tflops < _FINE else count(tflops)} TFLOPS"
    return f"{count(work.bytes / work.gpu_ns)} GB/s" if work.bytes and work.gpu_ns else ""


def details(work: Share) -> str:
    roof = "" if work.roof is None else f"{share(work.roof)} of peak"
    return ", ".join(filter(None, [duration(work.gpu_ns), rate(work), roof]))


def _flops(flops: float) -> str:
    size, unit = next((pair for pair in _FLOP_UNITS if flops >= pair[0]), _FLOP_UNITS[-1])
    return f"{significant(flops / size, 3)} {unit}"


def _is_from_torch(advice: Advice) -> bool:
    return advice.inputs[0].format in ("torch-table", "chrome-trace") and advice.baseline.framework == "pytorch"


def why_unknown(advice: Advice) -> str:
    missing = advice.limit.missing
    if "shapes" in missing:
        if _is_from_torch(advice):
            return "the profile has no tensor shapes. Record with `record_shapes=True`."
        return "the profile has neither tensor shapes nor hardware counters."
    if "gpu" in missing:
        return "the profile does not name its GPU. Pass `--gpu`."
    if "peaks" in missing:
        return "we know no peaks for this GPU. Pass `--gpu` with the nearest one."
    return "some of its FLOPs could not be counted." if missing else ""


def distance(advice: Advice) -> Markdown:
    limit, baseline, parts = advice.limit, advice.baseline, []
    if limit.flops and limit.floor_ns and limit.peak_tflops:
        each = f"a {baseline.unit}" if baseline.steps else "in all"
        peak = f"this GPU's peak of {count(limit.peak_tflops)} TFLOPS"
        used, at = (f", {share(limit.mfu)} of {peak}", "No") if limit.mfu else (" could be counted", f"At {peak}, no")
        flops = _flops(limit.flops - (limit.recomputed_flops or 0))
        again = f" Another {_flops(limit.recomputed_flops)} is recomputed." if limit.recomputed_flops else ""
        parts.append(
            f"{'At least ' * bool(limit.partial and limit.mfu)}{flops} on matrix operations {each}{used}.{again}"
        )
        parts.append(f"{at} change that keeps that arithmetic can beat {estimate(limit.floor_ns)}.")
    if limit.near_roof and (limit.all_clear or not parts) and limit.near_roof >= _WORTH_SAYING:
        parts.append(f"{share(limit.near_roof)} of {whole(baseline)} runs at over half of peak compute or bandwidth.")
    why = why_unknown(advice)
    return Markdown(" ".join(parts) or (why and f"unknown, as {why}"))


def _named(work: Unexplained, advice: Advice) -> str:
    """With the time that the table gives it, where the advice leaves all of it unexplained."""
    basis = advice.baseline.basis_ns
    same = (each.gpu_ns for each in advice.operators if each.label == work.label and basis)
    time = next((time for time in same if abs(time / (basis or 1) - work.share) < _APART * work.share), None)
    figures = [duration(time) if time else share(work.share), *([f"{share(work.roof)} of peak"] if work.roof else [])]
    if not work.roof and work.kernel and (kernel := code(short_name(work.kernel))) not in work.label:
        figures.append(f"mostly {kernel}")
    return f"{work.label} ({', '.join(figures)})"


def _category(work: Unexplained, advice: Advice) -> str | None:
    return next((each.category for each in advice.operators if each.label == work.label), None)


def _would_tell(work: Unexplained, advice: Advice) -> str:
    if (
        "shapes" in advice.limit.missing
        and _is_from_torch(advice)
        and _category(work, advice) in _COUNTED
        and not work.name.startswith(short_name(work.kernel or "?"))
    ):
        return "`record_shapes=True` would show the % of peak"
    if work.vendor:
        return f"It is {work.vendor}'s, so only its shapes and types can change"
    if advice.baseline.kernel_profiler != "ncu":
        return f"{code(advice.baseline.kernel_profiler)} would tell"
    name = function(work.kernel)
    pattern = name if name == "kernel" else f"regex:{name}"  # the profile may have cut the name short
    return f"{code(f'ncu -k {pattern}')} would tell" if work.kernel and "#" not in work.kernel else ""  # no range


def _is_news(work: Unexplained, advice: Advice, agenda: Agenda) -> bool:
    """A library's matmul is not, beside a large saving. Nor is a collective, or what a section or a lead may cover."""
    category = _category(work, advice)
    changes = [item.change for item in agenda.listed]
    discussed = any(row.name == work.kernel for change in changes for row in change.evidence)
    discussed |= any(code(short_name(work.kernel or work.name)) in change.summary for change in changes)
    usual = agenda.saving and agenda.saving.expected >= _LARGE and category in ("gemm", "conv")
    return not (
        usual or discussed or agenda.leads or advice.limit.on_h100 or category in ("collective", "copy", "unlisted")
    )


def unexplained(advice: Advice, agenda: Agenda, full: bool) -> Markdown:
    """Large work that no change shortens, and that is not known to run well."""
    limit, least = advice.limit, _WORTH_NAMING if full else _LARGE if agenda.steps else _WORTH_SAYING
    considered = limit.unexplained_work if full or agenda.steps else limit.unexplained_work[:1]
    named = [work for work in considered if work.share >= least and (full or _is_news(work, advice, agenda))]
    if limit.all_clear or not named or (limit.unexplained or 0) < _WORTH_SAYING:
        return Markdown("")
    tell = "" if advice.per_step.counters else _would_tell(named[0], advice)
    names = listing([_named(work, advice) for work in named[: _NAMED if full else 1]])
    total = f" In all, {share(limit.unexplained or 0)} of {whole(advice.baseline)} is unexplained." * full
    far = not full and (named[0].roof or 1) < _FAR_BELOW
    question = f"why {names} is so slow" if far else f"whether {names} could be faster"
    return Markdown(f"{question}.{f' {tell}.' if tell else ''}{total}")


def unknown_gpu(advice: Advice, full: bool) -> Markdown:
    limit = advice.limit
    added = [f"{lower(title)} ({code(f'advisor explain {name}')})" for name, title in limit.on_h100.items()]
    if added:
        return Markdown(f"**If the GPU is an H100 or H200:** {listing(added)}.")
    names: list[str] = [code(name) for name in limit.gpu_matters if full]
    return Markdown(
        f"The GPU is unknown, which affects the estimate for {listing(names)}. Pass `--gpu`." if names else ""
    )


def gpu_time_note(advice: Advice) -> str:
    """Why the table's times add up to another total than the bars above it."""
    total = sum(advice.per_step.categories.values())
    busy = sum(part.time_ns or 0 for part in advice.per_step.gpu if not part.idle)
    if not busy or abs(total - busy) < _APART * busy or advice.baseline.basis == "gpu":
        return ""
    causes = ["work on overlapping streams in full"]
    causes += ["a collective's waiting"] * ("collective" in advice.per_step.categories)
    mean = ", as a mean over the replayed ranks" if advice.job else ""
    return f"GPU time is {duration(total)}{mean}: it counts {listing(causes)}."


def phases(advice: Advice) -> Markdown:
    """An inference step is all one phase, which says nothing."""
    shares = [(phase, of_gpu_time(phase.gpu_ns, advice)) for phase in advice.phases]
    named = [
        f"{phase.name} {duration(phase.gpu_ns)} ({share(part)})" for phase, part in shares if part >= _WORTH_NAMING
    ]
    return Markdown(", ".join(named) if len(named) > 1 else "")


def modules(advice: Advice) -> Markdown:
    shares = [(module, of_gpu_time(module.gpu_ns, advice)) for module in advice.modules[:_NAMED_MODULES]]
    return Markdown(", ".join(f"{module.label} ({share(part)})" for module, part in shares if part >= _WORTH_NAMING))


def bill(advice: Advice) -> Markdown:
    if not (asked := advice.bill):
        return Markdown("")

    def cost(hours: float, money: float | None) -> str:
        return f"{significant(hours, 2)} GPU-hours" + ("" if money is None else f", costing {significant(money, 2)}")

    after = f"; after the plan, {cost(asked.gpu_hours_after, asked.cost_after)}"
    price = f", at {asked.price:g} a GPU-hour" if asked.price else ""
    changed = asked.gpu_hours_after != asked.gpu_hours
    unit = "requests" if advice.baseline.unit == "request" else "steps"
    return Markdown(f"{asked.steps:,} {unit} take {cost(asked.gpu_hours, asked.cost)}{after * changed}{price}.")
