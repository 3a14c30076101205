"""How fast a step could be, how much of it is known to run well, and how much nothing explains."""

from collections.abc import Collection, Sequence

from advisor.common.options import Options
from advisor.derive.operators import words
from advisor.describing import breakdown, evidence, unknown_gpu
from advisor.describing.flops import count
from advisor.engine.match import claimed
from advisor.errors import AdvisorError
from advisor.hardware import roofline
from advisor.model.step import StepModel
from advisor.model.work import ON_GPU, VENDORS, Work, is_training
from advisor.planning.ledger import Ledger
from advisor.planning.scenario import Scenario
from advisor.results.limit import Bill, Limit, Missing, Unexplained
from advisor.results.step import Baseline

NEAR_THE_ROOF = 0.5  # tuned libraries reach 50-90% of a peak
_MOSTLY = 2 / 3  # of a step must run near a roof before there is nothing to fix
_NEXT_TO_NOTHING = 0.03  # and all advice together must save less than this
_SHORTENED = 0.75  # advice that leaves at most this much of a row explains it
_HALF_BYTES = 2
_CACHED_WEIGHTS = 1e6  # elements; smaller weights can stay on the chip from one call to the next
_MOST_NAMED = 10
_NS_AN_HOUR = 3600e9


def _floor(step: StepModel, rows: Sequence[Work], half: float) -> float:
    """The longer of the arithmetic at the peak, and in inference of reading each product's weights once.

    All other work could in principle be fused into the products, so it adds nothing to a true bound. Nor does
    work that has no count.
    """
    arithmetic = weights = 0.0
    inference = bool(step.programs) and not is_training(step.work)
    for row in rows:
        if not (row.cost and row.flops is not None):
            continue
        narrow = row.cost.dtype in ("fp8", "int8")
        peak = (step.gpu.fp8 or 2 * half) if narrow else half
        arithmetic += roofline.compute_time(row.flops * (row.cost.needed or 0.5), peak)
        if inference and row.cost.weights >= _CACHED_WEIGHTS:
            weights += row.cost.weights * (row.operator_calls or 0) * (1 if narrow else _HALF_BYTES)
    return max(arithmetic, weights / step.gpu.bandwidth if step.gpu.bandwidth else 0)


def is_near_its_roof(row: Work) -> bool:
    measured = max(row.counters.get("compute", 0), row.counters.get("memory", 0))
    return max(measured, (row.roofline_time or 0) / (row.time or 1)) >= NEAR_THE_ROOF


def _missing(step: StepModel, rows: Sequence[Work], uncounted: bool) -> list[Missing]:
    if step.capture.counters:
        return []
    shaped = any(row.cost or (row.operator and row.operator.arguments) for row in rows)
    found: list[Missing] = [] if shaped else ["shapes"]
    if not (step.gpu.half and step.gpu.bandwidth):
        found.append("peaks" if step.gpu.name else "gpu")
    return [*found, "count"] if shaped and uncounted else found


def _explained(scenario: Scenario, advised: Collection[str]) -> set[int]:
    sure = (found for name, found in scenario.candidates.items() if name in advised and not found.is_a_search)
    changed = (scenario.after(found).model.work for found in sure)
    # A rule with a remedy of its own knows the cause, however little it gains. Counters show one without any estimate.
    own = {name: found for name, found in scenario.candidates.items() if not found.shared}
    known = set(claimed(verdict for name in own.keys() & advised for verdict in own[name].diagnoses))
    for verdict in (verdict for found in own.values() for verdict in found.diagnoses):
        if "counters" in verdict.logic.needs:
            known.update(*list(verdict.binding.rows.values())[:1])
    return known | {
        index
        for work in changed
        for index, (before, after) in enumerate(zip(scenario.model.work, work, strict=False))
        if after.unhidden <= _SHORTENED * before.unhidden
    }


def _gains_nothing(ledger: Ledger) -> bool:
    sized = all(finding.saving for finding in ledger.findings.exact)
    return sized and max(ledger.saving.expected, ledger.findings.combined.expected) < _NEXT_TO_NOTHING


def limit(scenario: Scenario, basis_ns: float, ledger: Ledger) -> Limit:
    advised = ledger.advised
    step, explained = scenario.model, _explained(scenario, advised)
    rows = breakdown.on_gpu(step)
    if not rows or not basis_ns or step.bench or step.capture.hidden:
        return Limit()
    # Streams overlap, and a summary's host time can be the shorter, so the rows may add up to more than the basis.
    whole = max(basis_ns, sum(row.unhidden for row in rows))
    rest = [
        row
        for index, row in enumerate(step.work)
        if row.kind in ON_GPU and row.unhidden and index not in explained and not is_near_its_roof(row)
    ]
    named = [
        Unexplained(
            name=name.plain,
            label=name.markdown,
            share=round(sum(row.unhidden for row in group) / whole, 4),
            roof=breakdown.roof_share(group),
            kernel=evidence.main_kernel(group),
            vendor=library if (library := max(group, key=lambda row: row.time).library) in VENDORS else None,
        )
        for name, group in breakdown.grouped(rest, words.of_row)
    ]
    flops, recomputed, partial, peak = count(step, rows)
    timed = flops and peak and step.basis == "step"
    mfu = roofline.compute_time(flops - recomputed, peak) / basis_ns if peak and timed else None
    floor = _floor(step, rows, step.gpu.half) if step.gpu.half else None
    near_roof = sum(row.unhidden for row in rows if is_near_its_roof(row)) / whole
    on_h100 = unknown_gpu.on_h100(scenario, advised)
    return Limit(
        flops=round(flops) or None,
        recomputed_flops=round(recomputed) or None,
        partial=partial and bool(flops),
        mfu=float(f"{mfu:.4g}") if mfu and mfu <= 1 else None,
        peak_tflops=peak,
        peak_gbps=step.gpu.bandwidth,
        floor_ns=max(1, round(floor)) if floor and floor <= basis_ns else None,
        near_roof=round(near_roof, 4),
        unexplained=round(sum(row.unhidden for row in rest) / whole, 4),
        unexplained_work=sorted(named, key=lambda item: -item.share)[:_MOST_NAMED],
        missing=_missing(step, rows, partial),
        all_clear=step.basis == "step" and near_roof >= _MOSTLY and _gains_nothing(ledger),
        gpu_matters=[*unknown_gpu.would_change(scenario, advised), *on_h100],
        on_h100=on_h100,
        wide_output=breakdown.wide_output(step),
    )


def bill(baseline: Baseline, saving: float, options: Options, step: StepModel) -> Bill | None:
    if not options.total_steps:
        return None
    if not baseline.step_ns or baseline.unit == "run":
        given = "--steps N, the steps that were recorded" if baseline.unit == "run" else "--step-time"
        raise AdvisorError(f"--total-steps needs the time of a step, which this profile does not show. Add {given}")
    gpus, load = options.ranks or step.job.world_size or baseline.ranks or 1, step.load
    each_ns = 1e9 / load.served if load else baseline.step_ns  # requests overlap, so their latencies do not add up
    saving = 0 if load and not load.saturated else saving  # the clients set the pace
    hours = options.total_steps * each_ns * gpus / _NS_AN_HOUR
    after, price = hours * (1 - saving), options.price
    return Bill(
        steps=options.total_steps,
        gpu_hours=hours,
        gpu_hours_after=after,
        price=price,
        cost=price and price * hours,
        cost_after=price and price * after,
    )
