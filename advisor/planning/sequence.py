"""The plan: the best combination that was timed, if any, and then estimates for the rest."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from advisor.planning.planner import Move, Planner
from advisor.planning.proposal import Doubt, Place, Proposal
from advisor.planning.scenario import Scenario
from advisor.planning.uncertainty import NO_SAVING, Estimator, confidence, scaled, summed
from advisor.results.advice import MINOR, Saving

if TYPE_CHECKING:
    from advisor.planning.trials import Trials

_AGREES = 1.25  # a simulated step within this factor of the measured one can be built on
_NOISE = 0.1  # of the step; a smaller saving whose range holds 0 does not end a plan


def _timed(scenario: Scenario, trials: "Trials") -> Iterator[Place]:
    """Each saving takes the measured total from the last to its own, with the interval of its own."""
    done, before = list[str](), NO_SAVING
    for name in trials.best_in_order():
        if candidate := scenario.candidate(name):
            done.append(name)
            move, total = Move(scenario, candidate), trials.saving_of(done)
            saving = total and Saving(**{level: round(value - before.expected, 4) for level, value in total})
            scenario, before = move.after, total or before
            yield Place(move, saving, 1 - before.expected, "high" if saving and saving.low > 0 else "medium", True)


def _excluded(proposals: Mapping[str, Proposal], timed: Sequence[Place], scenario: Scenario) -> set[str]:
    """What a trial has settled, with what that holds, and what would undo a change that was timed."""
    known, made = scenario.catalogue.actions, {place.move.candidate.id for place in timed}
    tested = {name: found for name, found in proposals.items() if found.is_tested}
    settled = {name for name, found in tested.items() if (found.ground, found.verdict) != ("relative", "advised")}
    held = {part for name in settled & known.keys() if tested[name].measured for part in known[name].includes}
    return settled | held | {name for name, action in known.items() if made.intersection(action.covers)}


def _doubt(move: Move, scale: float, trials: "Trials | None") -> Doubt | None:
    if trials and trials.failed.intersection(move.candidate.covers):
        return "relative-failed"
    return None if 1 / _AGREES < scale < _AGREES else "model-missed"


def _busy(estimator: Estimator, scenario: Scenario) -> float:
    return estimator.share(scenario.timing.step - scenario.timing.idle)


def _without_noise(moves: list[Move], estimator: Estimator) -> list[Move]:
    """The first stays, and so does the second of two that only pay together."""
    while moves[1:] and estimator.share((last := moves[-1]).gain) < _NOISE and estimator.share(moves[-2].gain) >= MINOR:
        if estimator.saving(last.candidate.edits, start=last.before.model).low > 0:
            break
        moves = moves[:-1]
    return moves


def planned(
    proposals: Mapping[str, Proposal], scenario: Scenario, estimator: Estimator, trials: "Trials | None"
) -> tuple[list[Place], Saving]:
    """An estimated change saves the same part of the measured step as of the simulated one, down to its GPU time."""
    places = list(_timed(scenario, trials)) if trials else []
    start, left = (places[-1].move.after, places[-1].left) if places else (scenario, 1.0)
    measured = trials and places and trials.saving_of([place.move.candidate.id for place in places]) or NO_SAVING
    doubtful = [name for name, found in proposals.items() if found.verdict == "unsure"]
    passed_over = trials.timed.difference(doubtful) if trials and places else set()
    planner = Planner(start, estimator, _excluded(proposals, places, scenario) | passed_over, doubtful)
    if not (moves := _without_noise(planner.plan(), estimator) if estimator.can_estimate else []):
        return places, measured
    scale, simulated, room = left / estimator.share(start.timing.step), 0.0, left
    # What trials saved beyond the simulation came from the idle time first.
    kernels = min(1, left / (_busy(estimator, start) or 1)) if places and scale < 1 else 0
    for move in moves:
        free = left - kernels * _busy(estimator, move.after)
        saving = estimator.saving(move.candidate.edits, start=move.before.model)
        found = proposals.get(move.candidate.id)
        simulated += saving.expected
        saving = scaled(saving, scale * (found.realised if found else 1), free)
        doubt = _doubt(move, scale, trials)
        left -= saving.expected
        if doubt:
            places.append(Place(move, saving.but(low=min(saving.low, 0)), left, "low", doubt=doubt))
        else:
            places.append(Place(move, saving, left, confidence(saving, move.before.model, move.candidate)))
    together = estimator.saving(*(move.candidate.edits for move in moves), start=start.model)
    free = room - kernels * _busy(estimator, moves[-1].after)
    gained, ends = round(room - left, 4), scaled(together, (room - left) / (simulated or 1), free)
    least = 0 if any(place.doubt for place in places) else gained
    together = Saving(low=min(ends.low, least), expected=gained, high=max(ends.high, gained))
    return places, summed(measured, together)
