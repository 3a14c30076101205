"""The ledger's decisions, numbered for a report: the plan, the leads, and what is left out."""

from collections import defaultdict

from msgspec import Struct

from advisor.common.words import fenced
from advisor.results.advice import MINOR, Advice, Considered, Finding, PlanStep, Recommendation, Saving

_SEVERAL = 2  # code for one change stays in its own section
_MOST, _MODEST = 0.5, 1 / 3
_VERDICTS = {"in-use": "In use.", "blocked": "It would fail.", "harmful": "Slower.", "no-gain": "No gain."}


class Item(Struct, frozen=True):
    number: int
    change: Recommendation
    rules: tuple[str, ...]
    explained_by: str  # the id that `advisor explain` takes
    fix: str  # without the code that the plan's snippet holds
    left: float | None = None  # of the basis, after this change and those before it
    earlier: tuple[int, ...] = ()  # the numbers of the changes that its figures come after
    scripted: bool = False
    uncovered: bool = False  # its fault shows only once the changes before it are made

    @property
    def timed(self) -> bool:
        return isinstance(self.change, PlanStep) and self.change.timed


class LeftOut(Struct, frozen=True):
    id: str
    title: str
    saving: Saving | None
    why: str
    action: Considered | None
    findings: tuple[Finding, ...]
    covered: bool  # by a change of the plan


class Agenda(Struct, frozen=True):
    steps: list[Item]
    leads: list[Item]  # they have no estimate
    saving: Saving | None  # of all the steps
    is_sequence: bool  # false where there is no plan, and each step is a finding alone
    scripted: list[int]  # the steps that the plan's snippet holds
    left_out: list[LeftOut]
    larger_lead: Item | None  # it may well save more than the whole plan, so it is listed first

    @property
    def listed(self) -> list[Item]:
        return sorted(self.steps + self.leads, key=lambda item: item.number)

    @property
    def is_unfit(self) -> bool:
        return any(isinstance(item.change, Finding) and item.change.alone for item in self.leads)

    @property
    def rules(self) -> set[str]:
        """Those that its changes answer. One may be harmless as recorded, and matter after an earlier change."""
        return {rule for item in self.listed for rule in item.rules}

    @property
    def to_try(self) -> list[str]:
        """A change stands for its variants too."""
        actions = (item.action for item in self.left_out if not item.covered)
        titles = [action.title for action in actions if action and action.usual and _is_in_doubt(action)]
        return [title for title in titles if title.partition(", with ")[0] not in set(titles) - {title}]

    @property
    def also_found(self) -> list[str]:
        findings = (finding for item in self.left_out for finding in item.findings)
        names = dict.fromkeys(name for finding in findings for name in finding.diagnoses or [finding.title])
        return [name for name in names if not any(name in item.change.diagnoses for item in self.listed)]


def _is_in_doubt(action: Considered) -> bool:
    return action.verdict == "unsure" and action.saving is not None and not action.measured


def _planned(advice: Advice, first: int) -> tuple[list[Item], list[int]]:
    scripted = [number for number, step in enumerate(advice.plan, first) if step.code]
    scripted = scripted if len(scripted) >= _SEVERAL else []
    seen, items = {found.rule for found in advice.findings}, []
    for number, step in enumerate(advice.plan, first):
        fix = step.fix.removesuffix(fenced(step.code, "python")).strip() if number in scripted else step.fix
        uncovered = number > first and bool(step.rules) and seen.isdisjoint(step.rules)
        page = next(iter(step.rules), step.action)
        earlier = tuple(range(first, number))
        items.append(
            Item(number, step, tuple(step.rules), page, fix, step.left, earlier, number in scripted, uncovered)
        )
    return items, scripted


def _alone(findings: list[Finding], first: int) -> list[Item]:
    return [Item(n, found, (found.rule,), found.rule, found.fix) for n, found in enumerate(findings, first)]


def _why(action: Considered | None, findings: list[Finding], plan: list[PlanStep], covered_by: int | None) -> str:
    seen = " ".join(found.summary for found in findings[:1])
    if covered_by:
        return f"Change {covered_by} covers it. {seen}"
    if not action or (action.verdict == "no-gain" and findings and not action.measured):
        return f"Under {MINOR:.0%}. {seen}" if findings[0].saving else f"The plan removes most of it. {seen}"
    if action.verdict == "advised":
        return f"{'The plan leaves little for it to do.' if plan else 'Too small a gain.'} {seen}"
    return f"{_VERDICTS.get(action.verdict, 'In doubt.')} {action.because}"


def _left_out(advice: Advice, asked: dict[str, list[Finding]], taken: set[str], first: int) -> list[LeftOut]:
    actions = {action.id: action for action in advice.actions}
    # Outside PyTorch, nobody expects the usual changes, so only a gain or a finding earns a line.
    expected = advice.baseline.framework == "pytorch"
    usual = [a.id for a in advice.actions if a.usual and (expected or a.verdict in ("advised", "unsure"))]
    items = []
    for name in dict.fromkeys([*asked, *usual]):
        action, findings = actions.get(name), asked.get(name, [])
        if name in taken or (not findings and action and action.verdict == "unsure" and not action.saving):
            continue
        saving = action.measured or action.saving if action else findings[0].saving
        worth_a_figure = saving and (findings or max(saving.high, -saving.low) >= MINOR)
        covered_by = action.covered_by + first - 1 if action and action.covered_by else None
        title, why = (action or findings[0]).title, _why(action, findings, advice.plan, covered_by).strip()
        items.append(
            LeftOut(name, title, saving if worth_a_figure else None, why, action, tuple(findings), bool(covered_by))
        )
    return sorted(items, key=lambda item: -item.saving.expected if item.saving else 0)


def _extent(lead: Recommendation, advice: Advice) -> float:
    """The share of the basis that its rows take."""
    return sum(row.gpu_ns or 0 for row in lead.evidence) / advice.baseline.basis_ns if advice.baseline.basis_ns else 0


def _is_answered(lead: Finding, advice: Advice) -> bool:
    """The plan removes most of the work that it is about."""
    names = {row.name for row in lead.evidence}
    steps = [step for step in advice.plan if step.saving and names & {row.name for row in step.evidence}]
    return 0 < _MOST * _extent(lead, advice) <= sum(step.saving.expected for step in steps if step.saving)


def _dwarfs_the_plan(lead: Finding, advice: Advice) -> bool:
    """Even a modest gain on its work would be more. GPU work counts only if the CPU is not the limit."""
    if not (advice.plan and advice.plan_saving):
        return False
    if advice.baseline.basis == "host":  # a lead with no rows is then about the profile's largest
        return not (advice.per_step.gpu or lead.evidence) and advice.plan_saving.high < _MODEST / 2
    room = 1 if advice.limit.unexplained is None or advice.per_step.counters else advice.limit.unexplained
    return _MODEST * min(room, _extent(lead, advice)) > advice.plan_saving.high


def of(advice: Advice) -> Agenda:
    asked: dict[str, list[Finding]] = defaultdict(list)
    for finding in advice.findings:
        asked[finding.action or finding.rule].append(finding)
    planned = {step.action for step in advice.plan}
    barred = planned | {action.id for action in advice.actions if action.verdict in ("blocked", "in-use", "harmful")}
    open_ = {name: findings[0] for name, findings in asked.items() if name not in barred}
    leads = {name: finding for name, finding in open_.items() if not (finding.saving or _is_answered(finding, advice))}
    if advice.per_step.counters:  # each kernel has its own limit, so the largest goes first
        leads = dict(sorted(leads.items(), key=lambda lead: -_extent(lead[1], advice)))
    saving, taken = advice.plan_saving, planned | set(leads) | {f.action or f.rule for f in advice.tradeoffs}
    larger = [lead for lead in leads.values() if _dwarfs_the_plan(lead, advice)][:1]
    first = 1 + len(larger)
    steps, scripted = _planned(advice, first)
    if not advice.actions:  # advice saved by a release that made no plan
        alone = {name: finding for name, finding in open_.items() if finding.saving and not finding.is_minor}
        steps, saving, taken = _alone(list(alone.values()), 1), advice.combined, taken | set(alone)
    ahead, behind = _alone(larger, 1), _alone([f for f in leads.values() if f not in larger], first + len(steps))
    return Agenda(
        steps=steps,
        leads=ahead + behind,
        saving=saving if steps else None,
        is_sequence=bool(advice.plan),
        scripted=scripted,
        left_out=_left_out(advice, asked, taken, first),
        larger_lead=next(iter(ahead), None),
    )
