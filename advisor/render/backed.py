"""The advice as a report states it, with no figure that the profile cannot back."""

from collections.abc import Iterable, Iterator
from math import isclose

from advisor.render import agenda
from advisor.results.advice import Advice, Finding, PlanStep, Recommendation, Saving

_LEADS = 2  # of a plan's changes; the later ones rest on the estimates of these
_WORTH_A_GUESS = 0.15  # a usual change fits most programs, and not all
_BUSY = 0.8  # of a rebuilt run; its error is more than the idle time that is left
_UNCHANGED = 0.02  # of the kernels' time
_MAY_OVERLAP = ("communication", "copies and memsets")


def _as_leads(advice: Advice) -> Iterator[Finding]:
    """The plan's changes whose faults the profile shows as it stands. Only the first's own words are of that."""
    usual = {action.id for action in advice.actions if action.usual}
    for position, step in enumerate(advice.plan):
        if step.action in usual and (not step.saving or step.saving.expected < _WORTH_A_GUESS):
            continue
        if not position and step.summary:
            fields = {name: getattr(step, name) for name in Recommendation.model_fields}
            yield Finding(**fields, rule=next(iter(step.rules), step.action), action=step.action)
        else:
            yield from [found for found in advice.findings if found.action == step.action][:1]


def _distinct(leads: Iterable[Finding]) -> list[Finding]:
    """Of those about the same work, the first."""
    kept: dict[str, Finding] = {}
    for lead in leads:
        kept.setdefault(lead.evidence[0].name if lead.evidence else lead.rule, lead)
    return list(kept.values())


def _without_estimates(advice: Advice) -> Advice:
    """Of GPU time, which the file states, in place of a run's length, which is rebuilt from its rows."""
    baseline, parts = advice.baseline, advice.per_step.gpu
    parts = parts if baseline.basis == "gpu" else [part for part in parts if not part.idle]
    busy = 1 if baseline.basis == "gpu" else sum(part.share for part in parts) or 1
    parts = [part.but(share=part.share / busy) for part in parts]
    time = busy * (baseline.basis_ns or 0)
    time = baseline.gpu_time_ns or 0 if isclose(time, baseline.gpu_time_ns or 0, rel_tol=_UNCHANGED) else time
    open_ = {item.explained_by for item in agenda.of(advice).leads}
    planned = _distinct(_as_leads(advice))[:_LEADS]
    leads = _distinct([*planned, *(found for found in advice.findings if found.rule in open_)])
    return advice.but(
        baseline=baseline.but(
            basis="gpu",
            limit=None if baseline.limit == "host" and busy > _BUSY else baseline.limit,
            basis_ns=round(time) or None,
        ),
        per_step=advice.per_step.but(gpu=parts, host=[]),
        limit=advice.limit.but(unexplained_work=[]),
        plan=[],
        plan_saving=None,
        actions=[action.but(saving=None) for action in advice.actions],
        findings=[found.but(saving=None) for found in leads],
        tradeoffs=[found.but(saving=None) for found in advice.tradeoffs],
    )


def _at_most(saving: Saving | None, room: float) -> Saving | None:
    return saving and saving.but(high=max(saving.expected, min(saving.high, room)))


def _above_the_kernels(advice: Advice) -> Advice:
    """A range is fitted to many programs. No step is shorter than its kernels, while changes leave those alone."""
    basis, plan = advice.baseline.basis_ns or 0, list[PlanStep]()
    kernels = sum(part.share for part in advice.per_step.gpu if not (part.idle or part.label in _MAY_OVERLAP))
    left, untouched = 1.0, bool(kernels and basis)
    for step in advice.plan:
        removed = sum(time for name, time in step.gpu_saved.items() if name not in ("collective", "copy", "memset"))
        same = bool(basis) and not step.timed and removed <= _UNCHANGED * kernels * basis
        kernels, untouched = kernels - removed / (basis or 1), untouched and same
        plan.append(step.but(saving=_at_most(step.saving, left - kernels)) if same else step)
        left = step.left or left
        if step.timed:  # what it did to the kernels is not known
            return advice
    return advice.but(plan=plan, plan_saving=_at_most(advice.plan_saving, 1 - kernels if untouched else 1))


def stated(advice: Advice) -> Advice:
    """An estimate that was asked for by name stays."""
    if advice.baseline.backed or advice.what_if or advice.projection:
        return _above_the_kernels(advice.but(baseline=advice.baseline.but(backed=True)))
    return _without_estimates(advice)
