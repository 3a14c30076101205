"""Judges rules and actions on a table: which hold, which are ruled out, and what each must assume."""

from collections.abc import Iterable
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from advisor.engine.evaluate import Ask, Binding, Evaluator
from advisor.engine.schema import Action, Guard, Rule

Outcome = Literal["fired", "silent", "ruled out", "cannot tell", "not applicable"]
Judged = TypeVar("Judged", bound=Rule | Action)

_MOST_FINDINGS = 5  # of a rule that gives one for each row


class Verdict(Struct, Generic[Judged], frozen=True):
    logic: Judged
    outcome: Outcome
    binding: Binding
    lacks: tuple[str, ...] = ()
    guards: tuple[bool | None, ...] = ()  # whether each `unless` holds
    assumed: tuple[bool | None, ...] = ()  # and each `assume`

    @property
    def obstacle(self) -> int | None:
        """The position of the first guard that holds."""
        return next((position for position, holds in enumerate(self.guards) if holds), None)

    @property
    def assumes(self) -> bool:
        return None in self.guards or any(self.assumed)

    def because(self) -> str:
        if (position := self.obstacle) is None:
            return ""
        return self.binding.say(f"unless[{position}].because", self.logic.unless[position].because)

    def assumptions(self) -> list[str]:
        say, guards = self.binding.say, list[Guard](self.logic.unless)
        unknown = [
            say("unless.assume", guard.assume) or f"The profile cannot tell whether `{guard.condition}`; assumed not."
            for guard, holds in zip(guards, self.guards, strict=False)
            if holds is None
        ]
        stated = zip(self.logic.assume, self.assumed, strict=False)
        return [*(say("assume.that", assumption.that) for assumption, holds in stated if holds), *unknown]


def conditions(logic: Rule | Action, binding: Binding) -> list[Ask]:
    guards = [Ask(binding, f"unless[{i}].if", guard.condition) for i, guard in enumerate(logic.unless)]
    return guards + [Ask(binding, f"assume[{i}].if", item.condition) for i, item in enumerate(logic.assume)]


def _decide(logic: Judged, binding: Binding) -> Verdict[Judged]:
    """A rule's guards matter once it holds. An action's always do, as they say why it has nothing to work on."""
    truth = binding.evaluator.truth
    holds = truth(Ask(binding, "when", logic.when))
    truths = tuple(map(truth, conditions(logic, binding))) if holds or isinstance(logic, Action) else ()
    guards, assumed = truths[: len(logic.unless)], truths[len(logic.unless) :]
    outcome: Outcome = (
        "ruled out" if any(guards) else "cannot tell" if holds is None else "fired" if holds else "silent"
    )
    return Verdict(logic, outcome, binding, (), guards, assumed)


def claimed(verdicts: Iterable[Verdict[Rule]]) -> frozenset[int]:
    """The rows that some rule's own remedy would make faster or remove."""
    return frozenset(
        row
        for found in verdicts
        if found.outcome == "fired" and not found.logic.otherwise
        if (remedy := found.logic.action) and remedy.risk != "quality"
        for edit in remedy.edit
        if edit.speedup or edit.remove or edit.scale
        for row in found.binding.rows[edit.on]
    )


def without(verdict: Verdict[Rule], rows: frozenset[int]) -> Verdict[Rule]:
    """Judged again, as if its matches had not found these rows."""
    logic, old = verdict.logic, verdict.binding
    if all(rows.isdisjoint(found) for found in old.rows.values()):
        return verdict
    left = {name: [row for row in found if row not in rows] for name, found in old.rows.items()}
    return _decide(logic, Binding(logic, old.evaluator, left))


def _verdicts(evaluator: Evaluator, logic: Judged) -> list[Verdict[Judged]]:
    table = evaluator.table
    if lacks := tuple(need for need in logic.needs if not table.has(need)):
        # Benchmarks and profiles have rules of their own; only a rule that needs nothing is for both.
        outcome: Outcome = "not applicable" if "benchmark" in lacks or table.has("benchmark") else "cannot tell"
        unmatched = dict.fromkeys(logic.match if isinstance(logic, Action) else (), ())  # a trial may yet advise it
        return [Verdict(logic, outcome, Binding(logic, evaluator, unmatched), lacks)]
    binding, each = evaluator.bind(logic), logic.each if isinstance(logic, Rule) else None
    if not (each and binding.rows[each]):
        return [_decide(logic, binding)]
    return [_decide(logic, binding.narrowed(each, rows)) for rows in table.groups(binding.rows[each])[:_MOST_FINDINGS]]


def judge(evaluator: Evaluator, logics: Iterable[Judged]) -> list[Verdict[Judged]]:
    """In the order given. A rule with `each` has a verdict for each of its largest rows."""
    return [verdict for logic in logics for verdict in _verdicts(evaluator, logic)]
