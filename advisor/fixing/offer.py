"""Finds, times and confirms a patch."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from advisor import actions
from advisor.fixing import candidates
from advisor.fixing.search import Choice, Search
from advisor.patching.project import Project
from advisor.patching.source import Left
from advisor.runner.manifest import Record
from advisor.runner.source import summary
from advisor.runner.source.bench import Bench
from advisor.runner.source.errands import Send, locate
from advisor.runner.source.places import Places
from advisor.runner.source.summary import Figures

FOR_SWITCHES = 0.25  # of the budget: the program's own are timed last, and often gain the most


@dataclass(frozen=True)
class Change:
    id: str
    title: str
    harm: float | None = None  # by which it lengthened the step, if that was beyond chance
    share: float | None = None  # of the original step; those of a patch add up to its saving
    fault: str | None = None
    options: Sequence[str] = ()
    risks: Sequence[Left] = ()


@dataclass
class Offer:
    before: dict[str, bytes] = field(default_factory=dict)
    after: dict[str, bytes] = field(default_factory=dict)
    figures: Figures | None = None
    made: list[Change] = field(default_factory=list)
    switches: list[Change] = field(default_factory=list)
    switched: Figures | None = None  # of the patch with all of those, against the original
    dormant: list[Change] = field(default_factory=list)  # in the patch, but without effect until switched on
    dropped: list[Change] = field(default_factory=list)
    untried: list[Change] = field(default_factory=list)
    needless: list[Change] = field(default_factory=list)  # not tried, as they do not relieve the step's limit
    left: list[tuple[str, Left]] = field(default_factory=list)  # by the change's title
    in_use: list[str] = field(default_factory=list)  # the titles of those that the program has made already
    unproven: list[Change] = field(default_factory=list)  # made, but the budget ended before it was timed without
    unconfirmed: list[Change] = field(default_factory=list)  # they had paid, but did not in the last race
    crowded: float = 0.0  # the largest share of the original's step that waited for a core
    spread: float = 0.0  # the most by which starts of one source differed
    busy: float | None = None  # the shares of the patched step in which the GPU works,
    loading: float = 0.0  # and in which it waits for data
    yet_to_train: bool = False  # the steps that were timed only run the model


def _change(search: Search, action: str, share: float | None = None) -> Change:
    candidate, race = search.candidates[action], search.races.get(action)
    fault = race.new.fault if race else None
    harm = -race.gain if race and race.gain and search.bench.is_clear(race.old, race.new) else None
    return Change(action, candidate.patch.title, harm, share, fault, candidate.options, candidate.patch.risks)


def _changes(search: Search, choice: Choice) -> list[Change]:
    return [_change(search, action) for action in search.candidates if action in choice]


def _shares(search: Search, saving: float) -> list[Change]:
    """The saving, divided by the factor that each change takes off the step. One that only another needs has none."""
    chosen = [action for action in search.candidates if action in search.chosen]
    needed = {other for action in chosen for other in search.candidates[action].patch.needs}
    idle = {action for action in needed if not search.has_won(action)}
    weights = {action: -math.log(search.factor(action)) for action in chosen if action not in idle}
    shares = {action: saving * weight / sum(weights.values()) for action, weight in weights.items()}
    return [_change(search, action, shares.get(action)) for action in chosen]


def _confirmed(search: Search, choice: Choice) -> Figures | None:
    with search.bench.overtime():
        found = summary.measure(search.bench, search.variant(choice), search.slowest_start_ns(choice))
    return found if found and found.gains else None


def make(send: Send, run: Record, wanted: Sequence[str], budget_s: float, unsafe: bool) -> Offer:
    deadline, bench = time.time() + budget_s, Bench(send, run, locates=True)
    if not run.places:
        locate(send, run)
    project, offer = Project(Places.of(run.places or {}), run), Offer(yet_to_train=run.yet_to_train)
    places, found = project.places, candidates.for_run(project, wanted, unsafe)
    reserved_s = FOR_SWITCHES * budget_s * any(each.options for each in found)
    bench.deadline = deadline - reserved_s
    search = Search(bench, found, bool(places.loader and places.loader.workers))
    search.run()
    if search.chosen and (figures := _confirmed(search, search.chosen)):
        offer.figures, offer.made = figures, _shares(search, figures.saving)
    else:
        offer.unconfirmed, search.chosen = _changes(search, search.chosen), frozenset()
    offer.crowded = max(bench.original.crowded) if search.races else 0.0
    offer.unproven = _changes(search, search.chosen.intersection(search.on_trust))
    bench.deadline = max(bench.deadline, time.time()) + reserved_s
    if switches := search.switches():
        offer.switched = _confirmed(search, search.chosen | switches)
    offered = search.chosen | switches if offer.switched else search.chosen
    offer.switches = _changes(search, offered - search.chosen)
    offer.unconfirmed += _changes(search, switches - offered)
    offer.after = dict(search.variant(offered).files)
    offer.before = {path: project.source(path).content for path in offer.after}
    offer.dormant = [each for each in offer.switches if search.candidates[each.id].edits]
    told = offered | search.excluded_by(offered) | {each.id for each in offer.unconfirmed}
    for action in (action for action in search.candidates if action not in told):
        if search.is_late and search.can_gain(action) and (action not in search.races or search.is_close(action)):
            offer.untried.append(_change(search, action))
        else:
            (offer.dropped if action in search.races else offer.needless).append(_change(search, action))
    in_use = (action for action in wanted if action in run.in_use and action not in search.candidates)
    offer.in_use = [actions.load(action, "patch").Patch.title for action in in_use]
    offer.spread, offer.busy, offer.loading = search.spread, (end := search.variant(search.chosen)).busy, end.loading
    mattering = (each.patch for each in found if search.has_room(each.patch.relieves))
    offer.left = [(patch.title, left) for patch in mattering for left in patch.left]
    if not places.files and places.outside:
        offer.left = [("Every change", Left("it is outside the working folder", places.outside[0]))]
    return offer
