"""Chooses the changes. Each costs a start, so only those are tried that relieve what limits the step by then."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from advisor.fixing import candidates
from advisor.fixing.candidates import Candidate
from advisor.patching.interface import Limit, Turn
from advisor.runner.savings import EARNS
from advisor.runner.source.bench import Bench, OutOfTime, Variant
from advisor.runner.source.errands import Redrawn
from advisor.runner.source.learning import TOLERANCES

Choice = frozenset[str]
LONG_PATCH = 20  # lines; a change that adds more must earn more
LONG_EARNS = 0.1
GAPS = 0.05  # of a step: the GPU idles this long between kernels, and taking a ready batch costs as much
GPU_MATTERS = 0.5  # a GPU that is less busy finishes its work behind the CPU's
STARVED = 0.5  # a step that waits longer for workers runs at their pace
MUCH = 1.25  # a factor between two times that is no accident
ANY_ROOM = 0.3  # of two changes in one turn, that for one limit goes first if it has more room than this


@dataclass(frozen=True)
class Race:
    without: Choice
    having: Choice
    old: Variant
    new: Variant

    @property
    def gain(self) -> float | None:
        return 1 - self.new.step_ns / self.old.step_ns if self.old.laps and self.new.laps else None


def _room(variant: Variant, limit: Limit) -> float:
    """The share of its step that relieving this limit could save."""
    busy, idle = (1.0, 1.0) if variant.busy is None else (variant.busy, 1 - variant.busy)
    rooms = {"input": min(idle, variant.loading), "host": min(idle, 1 - variant.loading), "gpu": busy}
    return rooms.get(limit, ANY_ROOM)


class Search:
    def __init__(self, bench: Bench, found: Sequence[Candidate], has_workers: bool = False) -> None:
        self.bench, self._has_workers = bench, has_workers
        self.candidates = {each.id: each for each in found if each.edits or each.options}
        self._variants: dict[Choice, Variant] = {frozenset(): bench.original}
        self.chosen: Choice = frozenset()
        self.races: dict[str, Race] = {}  # the last of each change
        self.on_trust: list[str] = []  # chosen, but yet to show that they are missed
        self._settled: set[str] = set()  # in a race of several laps
        self.is_late = False

    def variant(self, choice: Choice) -> Variant:
        if choice not in self._variants:
            own = [each for each in self.candidates.values() if each.id in choice]
            self._variants[choice] = Variant(
                " + ".join(each.id for each in own),
                candidates.files(own),
                tuple(word for each in own for word in each.options),
                max((each.patch.rounding for each in own), key=TOLERANCES.__getitem__),
                max((each.patch.redraws for each in own), key=get_args(Redrawn).index),
            )
        return self._variants[choice]

    def excluded_by(self, actions: Iterable[str]) -> set[str]:
        return {other for action in actions for other in self.candidates[action].patch.excludes}

    def _must_earn(self, action: str) -> float:
        lines = sum(edit.code.count("\n") for edit in self.candidates[action].edits)
        return LONG_EARNS if lines > LONG_PATCH else EARNS

    def has_room(self, limit: Limit, by: float = EARNS) -> bool:
        """Whether relieving this limit could pay, on top of the changes that are chosen."""
        now = self.variant(self.chosen)
        fed = self._has_workers or any(self.candidates[each].patch.relieves == "input" for each in self.chosen)
        if fed and now.loading > STARVED and limit != "input":
            return False
        return _room(now, limit) > {"input": GAPS, "host": GAPS + by, "gpu": GPU_MATTERS}.get(limit, 0)

    def can_gain(self, action: str) -> bool:
        has_room = self.has_room(self.candidates[action].patch.relieves, self._must_earn(action))
        return has_room and action not in self.excluded_by(self.chosen)

    def _helpers(self, action: str) -> set[str]:
        """Those to try it with, once it and they have been tried alone."""
        ran = {each for each, race in self.races.items() if not race.new.fault and not self.candidates[each].options}
        return ran.intersection(self.candidates[action].patch.helped_by) if action in ran else set()

    def _is_due(self, action: str) -> bool:
        if action in self.chosen or action in self._settled or not self.can_gain(action):
            return False
        if not (race := self.races.get(action)):
            return True
        now = self.variant(self.chosen)
        if race.gain is None or race.new.fault:
            return False
        if self._helpers(action) - race.having:
            return True
        limit = self.candidates[action].patch.relieves
        if limit == "gpu" and race.new.rounding != now.rounding == "half":
            return True  # 16 bits bring other kernels
        if limit == "input" and now.loading > race.old.loading + 2 * GAPS:
            return True  # the loader kept up with a slower step
        saved = race.gain * race.old.step_ns / now.step_ns  # which weighs more in a shorter step
        return race.old.step_ns > MUCH * now.step_ns and saved > self._must_earn(action)

    def _next(self, among: Iterable[str]) -> str | None:
        def rank(action: str) -> tuple[Turn, float]:
            patch = self.candidates[action].patch
            return patch.turn, -_room(self.variant(self.chosen), patch.relieves)

        return min(filter(self._is_due, among), key=rank, default=None)

    def _race(self, action: str, without: Choice, having: Choice) -> Race | None:
        """Gives each side a lap, if it has none. None if one of them fails."""
        race = Race(without, having, self.variant(without), self.variant(having))
        ran = self.bench.enter(race.old, race.new) and self.bench.enter(race.new, race.old)
        self.races[action] = race
        return race if ran else None

    def _may_pay_later(self, race: Race, among: Iterable[str]) -> bool:
        """It has left the GPU waiting for the CPU, which a change that is yet to be tried may relieve."""
        old, new = (each.learnt and each.learnt.gpu_ns for each in (race.old, race.new))
        patches = (self.candidates[action].patch for action in among if action not in self.races)
        return bool(old and new and old > MUCH * new) and any(p.frees_host or p.turn == Turn.COMPILER for p in patches)

    def _added(self, action: str) -> Race | None:
        added = {action, *self.candidates[action].patch.needs, *self._helpers(action)}
        replaced = self.excluded_by(added) if self.candidates[action].edits else set()  # a switch edits nothing
        return self._race(action, self.chosen, self.chosen - replaced | added)

    def _choose(self, action: str, race: Race) -> None:
        self.on_trust += (each for each in self.candidates[action].patch.helped_by if each in race.having - self.chosen)
        self.chosen = race.having

    def _try(self, action: str, among: Iterable[str]) -> None:
        """One lap decides for now."""
        patch = self.candidates[action].patch
        if not (race := self._added(action)):
            return
        if self.bench.is_clear(race.new, race.old, self._must_earn(action)):
            for_host = (each for each in sorted(self.chosen) if self.candidates[each].patch.relieves == "host")
            self.on_trust += for_host if patch.frees_host else []
            self._choose(action, race)
        elif patch.relieves == "gpu" and self._may_pay_later(race, among):
            self._choose(action, race)
            self.on_trust.append(action)

    def _take_out(self, action: str) -> None:
        """Unless it is missed."""
        if action in self.chosen and not any(action in self.candidates[each].patch.needs for each in self.chosen):
            first = self.races[action]
            without = self.chosen - (first.having - first.without) | (first.without - first.having)
            if not (race := self._race(action, without, self.chosen)):  # the others do not run without it
                self.races[action] = first
            elif not self.bench.beats(race.new, race.old, self._must_earn(action)):
                self.chosen = without

    def is_close(self, action: str) -> bool:
        """It seemed to gain, but by no more than chance might."""
        race = self.races.get(action)
        is_open = race and not race.new.fault and action not in self.chosen and action not in self._settled
        return bool(race and is_open and (race.gain or 0) >= self._must_earn(action) and self.can_gain(action))

    def _add(self, among: list[str]) -> None:
        """Close races take the most starts and gain the least, so they come last."""
        self.on_trust = []
        try:
            while True:
                if action := self._next(among):
                    self._try(action, among)
                elif self.on_trust:
                    self._take_out(self.on_trust[-1])
                    self._settled.add(self.on_trust.pop())
                elif action := max(filter(self.is_close, among), key=lambda a: self.races[a].gain or 0, default=None):
                    if (race := self._added(action)) and self.bench.beats(race.new, race.old, self._must_earn(action)):
                        self._choose(action, race)
                    self._settled.add(action)
                else:
                    return
        except OutOfTime:
            self.is_late = True
            while self.on_trust and self.races[self.on_trust[-1]].having == self.chosen:
                self.chosen = self.races.pop(self.on_trust.pop()).without

    def run(self) -> None:
        self._add([action for action, each in self.candidates.items() if not each.options])

    def switches(self) -> Choice:
        """Those of the program's own switches that pay on top of the patch."""
        patch = self.chosen
        self._add([action for action, each in self.candidates.items() if each.options])
        both, self.chosen = self.chosen, patch
        if both == patch:
            return frozenset()
        new, old = self.variant(both), self.variant(patch)
        with self.bench.overtime():
            self.bench.settle(new, old)
        return both - patch if not new.fault and max(new.laps) < min(old.laps) else frozenset()

    def has_won(self, action: str) -> bool:
        """A race of its own, which one that came along with another need not have."""
        race = self.races.get(action)
        if not race or (race.gain or 0) < EARNS:
            return False
        return action in self._settled or self.bench.is_clear(race.new, race.old)

    def factor(self, action: str) -> float:
        """What a chosen change multiplies the step by, with the one whose place it took."""
        race = self.races[action]
        factor = 1 - max(EARNS, race.gain or 0)
        for replaced in race.without - race.having:
            factor *= self.factor(replaced)
        return factor

    @property
    def spread(self) -> float:
        """The most by which starts of one source have differed."""
        return max(variant.spread for variant in self._variants.values() if variant.laps)

    def slowest_start_ns(self, choice: Choice) -> int:
        """Of it and its parts, since the first of them filled the compiler's cache."""
        parts = (variant for each, variant in self._variants.items() if each and each <= choice)
        return max(variant.learnt.start_ns for variant in parts if variant.learnt)
