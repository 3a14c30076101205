"""Searches for a short sequence of actions: apply one, simulate, and match again."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, get_args

from advisor.engine.schema import Place
from advisor.model.grades import EFFORTS
from advisor.planning.ranking import Contender, ranked
from advisor.planning.scenario import Candidate, Scenario
from advisor.planning.uncertainty import Estimator
from advisor.results.advice import MINOR, WhatIf

_LONGEST, _DEEPEST_GUESS = 6, 2
# A further change must save this part of the step as recorded, or that part of the step as it then is.
_FURTHER, _OF_WHAT_IS_LEFT = 0.04, 0.1
_WITHOUT_STEPS = 0.05
_WORTH_THE_EFFORT = {"hours": 0.05, "days": 0.1}  # and this much, if it takes longer than minutes
_WORTH_REDOING = 0.25  # or this much, if it undoes a change that took less effort
_OF_THE_GENERAL = 0.25  # a cause goes before a general change that would hide it, if it saves this part of that
_PAIR_GAIN = 0.1  # two changes that only pay together must save this much


class Move(NamedTuple):
    before: Scenario
    candidate: Candidate

    @property
    def after(self) -> Scenario:
        return self.before.after(self.candidate)

    @property
    def gain(self) -> float:
        return self.before.timing.step - self.after.timing.step

    @property
    def relief(self) -> tuple[float, float]:
        """The work that it takes off the host and off the GPU, whether or not that shortens the step."""
        before, after = self.before, self.after
        host = sum(row.host for row in before.model.work) - sum(row.host for row in after.model.work)
        return host, sum(before.timing.busy.values()) - sum(after.timing.busy.values())


class Planner:
    def __init__(
        self, start: Scenario, estimator: Estimator, excluded: Collection[str] = (), doubtful: Collection[str] = ()
    ) -> None:
        self.start, self.estimator, self.excluded, self.doubtful = start, estimator, set(excluded), doubtful

    def _moves(self, scenario: Scenario) -> list[Move]:
        return [
            Move(scenario, candidate)
            for name, candidate in scenario.candidates.items()
            if candidate.standing == "open" and candidate.has_edits and candidate.remedy.risk != "quality"
            if name not in self.excluded and name not in scenario.model.applied and not candidate.is_a_search
        ]

    def _least(self, move: Move) -> float:
        """The part of the recorded step that it must save."""
        if move.before is self.start:  # hours of work need a fault to mend, or a larger gain
            return MINOR if move.candidate.diagnoses else _WORTH_THE_EFFORT.get(move.candidate.remedy.effort, MINOR)
        action, done = move.candidate.shared, move.before.model.applied
        undone = (self.start.catalogue.actions[name] for name in (action.replaces if action else ()) if name in done)
        if any(EFFORTS.index(other.effort) < EFFORTS.index(move.candidate.remedy.effort) for other in undone):
            return _WORTH_REDOING
        quick = max(MINOR, min(_FURTHER, _OF_WHAT_IS_LEFT * self.estimator.share(move.before.timing.step)))
        return _WORTH_THE_EFFORT.get(move.candidate.remedy.effort, quick)

    def _pays(self, move: Move) -> bool:
        return self.estimator.share(move.gain) >= self._least(move)

    def _may_come_next(self, move: Move, depth: int) -> bool:
        """No plan starts with a change that may hurt, or builds an unchecked estimate on a pile of others."""
        if depth >= _DEEPEST_GUESS and move.candidate.remedy.checked == "modelled":
            return False
        small = self.estimator.share(move.gain) < _WITHOUT_STEPS and (depth or move.candidate.shared)
        if small and self.start.model.is_unmarked:  # nor guesses for a little, where no steps show what is steady
            return False
        return move.before is not self.start or move.candidate.id not in self.doubtful

    def _hidden_by(self, general: Move, moves: Sequence[Move]) -> Iterator[Move]:
        """The causes whose kernels a general change would turn into others, so that no rule saw them again."""
        settings = general.candidate.edits().settings if general.candidate.is_usual else ()
        hidden = {row for setting in settings if "category" in setting.fields for row in setting.rows}
        for move in moves:
            rows = {row for effect in move.candidate.edits().effects for row in effect.noticeable}
            sure = not (move.candidate.shared or any(found.assumes for found in move.candidate.diagnoses))
            if rows & hidden and sure and move.candidate.remedy.effort != "days":
                on_gpu = min(move.gain, move.relief[1])  # launches are what the general change removes anyway
                if on_gpu >= general.gain * _OF_THE_GENERAL and self.estimator.share(on_gpu) >= _FURTHER:
                    yield move

    def _pairs(self, moves: Sequence[Move]) -> Iterator[list[Move]]:
        """Where host and GPU take about as long, relieving either alone gains nothing."""
        for first in moves:
            if (
                first.gain >= 0
                and first.candidate.id not in self.doubtful
                and max(first.relief) >= _PAIR_GAIN * self.estimator.step_ns
            ):
                yield from ([first, second] for second in self._moves(first.after) if self._pays(second))

    def _next(self, scenario: Scenario, depth: int) -> list[Move]:
        moves = self._moves(scenario)
        if paying := [move for move in moves if self._pays(move) and self._may_come_next(move, depth)]:
            rivals = [Contender.of(m.candidate, m.candidate.diagnoses, self.estimator.share(m.gain)) for m in paying]
            best = paying[next(ranked(rivals))[0]]
            return [max(self._hidden_by(best, paying), key=lambda move: move.gain, default=best)]
        pair = max(self._pairs(moves), key=lambda pair: sum(move.gain for move in pair), default=[])
        return pair if self.estimator.share(sum(move.gain for move in pair)) >= _PAIR_GAIN else []

    def plan(self) -> list[Move]:
        moves: list[Move] = []
        while len(moves) < _LONGEST and (more := self._next(moves[-1].after if moves else self.start, len(moves))):
            covered = {name for move in more for name in move.candidate.covers}
            needless = covered & {move.candidate.id for move in [*moves, *more]}
            self.excluded |= needless
            moves = [] if needless else moves + more  # search again, without the change that a later one covers
        return moves


def forced(start: Scenario, names: Sequence[str]) -> list[Move]:
    """The named actions, advised or not. They go in the order of a script, so that the order of asking is no matter."""

    def place(name: str) -> tuple[int, str]:
        action = start.catalogue.actions.get(name)
        return min((get_args(Place).index(item.place) for item in (action.snippet if action else ())), default=-1), name

    moves, scenario = [], start
    for name in sorted(set(names), key=place):
        if (candidate := scenario.candidate(name)) and candidate.parts:
            moves.append(Move(scenario, candidate))
            scenario = moves[-1].after
    return moves


def what_if(scenario: Scenario, estimator: Estimator, names: Sequence[str]) -> WhatIf:
    scenario.catalogue.require_actions(names)
    moves = forced(scenario, names)
    saving = estimator.saving(*(move.candidate.edits for move in moves)) if estimator.can_estimate else None
    blocked = [move.candidate.id for move in moves if move.candidate.standing == "blocked"]
    return WhatIf(actions=list(dict.fromkeys(names)), saving=saving, blocked=blocked)
