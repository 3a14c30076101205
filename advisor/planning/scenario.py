"""A step as recorded or after some actions: what the rules find in it, and what could be done next."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from msgspec import Struct

from advisor.engine.evaluate import Binding, Evaluator
from advisor.engine.loader import Catalogue
from advisor.engine.match import Verdict, claimed, judge, without
from advisor.engine.resolve import Resolved
from advisor.engine.schema import Action, Remedy, Rule
from advisor.engine.work_table import WorkTable
from advisor.model.grades import Level
from advisor.model.step import StepModel
from advisor.simulate import simulate
from advisor.simulate.edits import Edits, apply

Standing = Literal["open", "no-gain", "in-use", "blocked", "harmful", "unsure"]
_INHERITED = ("blocked", "harmful", "unsure")  # from an action that is included


class Candidate(Struct, frozen=True, eq=False):
    """An action as it applies to one step."""

    id: str
    remedy: Remedy
    verdict: Verdict[Action] | Verdict[Rule]  # its own; or its rule's, for an action inside a rule
    parts: tuple[Resolved, ...]  # its edits, and those of the actions that it includes
    diagnoses: tuple[Verdict[Rule], ...] = ()  # the rules that ask for it
    standing: Standing = "open"
    obstacle: Verdict[Action] | None = None  # whose guard decided that
    _edits: dict[Level, Edits] = {}

    @property
    def binding(self) -> Binding:
        return self.verdict.binding

    @property
    def title(self) -> str:
        return " ".join(self.binding.say("title", self.verdict.logic.title).split())

    @property
    def shared(self) -> Action | None:
        return self.remedy if isinstance(self.remedy, Action) else None

    @property
    def is_usual(self) -> bool:
        return bool(self.shared and self.shared.usual)

    @property
    def covers(self) -> list[str]:
        return self.shared.covers if self.shared else []

    @property
    def breadth(self) -> int:
        return len(self.shared.includes) if self.shared else 0

    @property
    def has_edits(self) -> bool:
        if any(edit.required and not part.binding.rows[edit.on] for part in self.parts for edit in part.edits):
            return False
        return bool(self.remedy.edit or (self.shared and self.shared.includes))

    @property
    def has_saving(self) -> bool:
        """Whether its edits stand for what would happen, advised or not."""
        return self.standing in ("open", "harmful", "unsure")

    @property
    def is_a_search(self) -> bool:
        """A general rule's own action that may cost time names no change yet, so no plan can count on it."""
        rule = self.verdict.logic
        return isinstance(rule, Rule) and rule.otherwise and any(edit.scale for edit in self.remedy.edit)

    def edits(self, level: Level = "expected") -> Edits:
        if level not in self._edits:
            self._edits[level] = Edits.together([Edits(frozenset({self.id})), *(part.at(level) for part in self.parts)])
        return self._edits[level]


class Scenario:
    def __init__(self, model: StepModel, catalogue: Catalogue, earlier: frozenset[int] = frozenset()) -> None:
        self._earlier = earlier  # the rows that rules claimed before the actions that led here
        self.model, self.catalogue, self.timing = model, catalogue, simulate(model)
        self._after: dict[Candidate, Scenario] = {}

    def after(self, candidate: Candidate) -> "Scenario":
        if candidate not in self._after:
            taken = self._earlier | claimed(self.diagnoses)
            self._after[candidate] = Scenario(apply(self.model, candidate.edits()), self.catalogue, taken)
        return self._after[candidate]

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(WorkTable(self.model, self.timing), self.model)

    def _has_fix(self, remedy: Remedy | None) -> bool:
        return bool(remedy and remedy.fix_for(self.model.tooling.framework))

    def _usable(self, rule: Rule) -> list[str]:
        return [name for name in rule.actions if self._has_fix(self.catalogue.actions.get(name))]

    def applies(self, rule: Rule) -> bool:
        return not rule.has_remedy or self._has_fix(rule.action) or bool(self._usable(rule))

    def _could_be_planned(self, rule: Rule) -> bool:
        own = rule.action and rule.action.edit and rule.action.risk != "quality"
        return bool(rule.actions or (own and self.catalogue.action_id(rule) not in self.model.applied))

    @cached_property
    def diagnoses(self) -> list[Verdict[Rule]]:
        """After an action, only the rules that could lead to another are matched again."""
        rules = [rule for rule in self.catalogue.rules.values() if rule.table == "work" and self.applies(rule)]
        found = judge(self.evaluator, filter(self._could_be_planned, rules) if self.model.applied else rules)
        taken = self._earlier | claimed(found)
        return [without(verdict, taken) if verdict.logic.otherwise else verdict for verdict in found]

    @cached_property
    def _actions(self) -> dict[str, Verdict[Action]]:
        actions = (action for action in self.catalogue.actions.values() if action.table == "work")
        return {verdict.logic.id: verdict for verdict in judge(self.evaluator, filter(self._has_fix, actions))}

    @cached_property
    def _resolved(self) -> dict[str, Resolved]:
        return {name: Resolved(v.binding, v.logic.edit, name) for name, v in self._actions.items() if not v.lacks}

    def _standing(self, name: str) -> Standing:
        verdict = self._actions[name]
        if name in self.model.applied:
            return "in-use"
        return "open" if verdict.obstacle is None else verdict.logic.unless[verdict.obstacle].verdict

    def _shared(self, name: str, diagnoses: tuple[Verdict[Rule], ...]) -> Candidate:
        """An action is blocked or in doubt with any that it includes, and leaves out those that have nothing to do."""
        verdict = self._actions[name]
        members = [name, *(other for other in verdict.logic.includes if other in self._resolved)]
        standings = {member: self._standing(member) for member in members}
        barred = (member for standing in _INHERITED for member in members if standings[member] == standing)
        decides = name if standings[name] not in ("open", "unsure") else next(barred, name)
        working = [m for m in members if standings[m] in ("open", *_INHERITED)] if name in self._resolved else []
        parts = tuple(self._resolved[member] for member in working) if name in working else ()
        return Candidate(name, verdict.logic, verdict, parts, diagnoses, standings[decides], self._actions[decides])

    def _own(self, name: str, diagnoses: tuple[Verdict[Rule], ...]) -> Candidate:
        remedy = diagnoses[0].logic.action
        assert remedy
        parts = tuple(Resolved(diagnosis.binding, remedy.edit, name) for diagnosis in diagnoses)
        return Candidate(name, remedy, diagnoses[0], parts, diagnoses)

    def action_for(self, rule: Rule) -> str:
        if rule.action:
            return self.catalogue.action_id(rule)
        usable = self._usable(rule)
        return next((name for name in usable if self._standing(name) in ("open", "unsure")), usable[-1])

    def _candidates(self) -> Iterator[Candidate]:
        asked: dict[str, list[Verdict[Rule]]] = defaultdict(list)
        for diagnosis in self.diagnoses:
            if diagnosis.outcome == "fired" and diagnosis.logic.has_remedy:
                asked[self.action_for(diagnosis.logic)].append(diagnosis)
        for name, verdict in self._actions.items():
            if name in asked or (verdict.logic.usual and verdict.outcome in ("fired", "ruled out")):
                yield self._shared(name, tuple(asked.pop(name, ())))
        yield from (self._own(name, tuple(diagnoses)) for name, diagnoses in asked.items())

    @cached_property
    def candidates(self) -> dict[str, Candidate]:
        return {candidate.id: candidate for candidate in self._candidates()}

    def candidate(self, name: str) -> Candidate | None:
        """Also a shared action that nothing asks for."""
        return self.candidates.get(name) or (self._shared(name, ()) if name in self._actions else None)
