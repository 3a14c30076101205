"""What `advisor run` measured, and how it overrules what was inferred from a profile."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import permutations
from statistics import median

from msgspec import structs

from advisor.common.words import Markdown
from advisor.model.run import Run
from advisor.planning.planner import what_if
from advisor.planning.proposal import Proposal, verdict_on
from advisor.planning.scenario import Scenario
from advisor.planning.uncertainty import Estimator
from advisor.results.advice import Saving
from advisor.results.trials import Tried
from advisor.runner import savings
from advisor.runner.manifest import ACTIONS, Record, actions_of, variant_of

_DROWNED = 0.2  # a trial that shows no gain, and cannot exclude one this large, has measured nothing
_TELLING = 0.05  # a smaller estimate is within the noise, so its trial says nothing of a relative
_USUAL_WORKERS, _MORE_WORKERS = 8, 4  # that are advised untried: at least this many, and this many times as many
_MORE_OF = ("compile", "loader-workers")  # a program that has these may still gain from more


def with_settings(run: Run, record: Record) -> Run:
    """So that the edit that is printed is the one that was timed, or one that the machine allows."""
    chosen = {name: value for settings in record.settings.values() for name, value in settings.items()}
    had, most = record.workers or 0, record.most_workers
    allowed = most and max(had, min(most, max(_USUAL_WORKERS, _MORE_WORKERS * had)))
    workers, functions = chosen.get("workers", allowed), chosen.get("functions")
    names = [name.partition(":")[2] for name in functions] if isinstance(functions, list) else []
    tooling = structs.replace(
        run.step.tooling,
        workers=workers if isinstance(workers, int) else None,
        had_workers=record.workers,
        loader_pace=record.pace_ns,
        functions=Markdown(", ".join(names)) if names else None,
    )
    return run.but(step=run.step.but(tooling=tooling))


class Trials:
    def __init__(self, record: Record, scenario: Scenario, estimator: Estimator) -> None:
        self.record, self._scenario, self._estimator = record, scenario, estimator
        self._base = self.saving_of(record.base) if record.base else None
        allowed = (variant for variant in record.trials if all(map(scenario.candidate, actions_of(variant))))
        self.best = actions_of(savings.best(record, allowed))
        late = (name for name in record.wanted if record.alone(name) not in record.trials)  # a part may have failed
        found = filter(None, map(self._tried, dict.fromkeys([*record.trials, *late])))
        self.tried = sorted(found, key=lambda tried: -tried.measured.expected if tried.measured else math.inf)
        by_variant = {variant_of(tried.actions): tried for tried in self.tried}
        self._alone = {
            name: own.but(actions=[name], measured=own.added or own.measured)
            for name in ACTIONS
            if (own := by_variant.get(name) or by_variant.get(record.alone(name)))
        }
        self.timed = {name for tried in self.tried if tried.measured for name in tried.actions}  # alone or in company
        self.untried = [name for name in record.wanted if name not in self._alone and name not in self.timed]
        self.failed = {name for name, tried in self._alone.items() if tried.error}

    def saving_of(self, actions: Iterable[str]) -> Saving | None:
        found = savings.measured(self.record, variant_of(actions))
        return Saving(**{level: round(value, 4) + 0.0 for level, value in vars(found).items()}) if found else None

    def best_in_order(self) -> tuple[str, ...]:
        """The order in which the most running totals were measured, and of those the one that gains soonest."""

        total_of = cache(self.saving_of)

        def merit(order: Sequence[str]) -> tuple[int, float]:
            totals = [
                total.expected for count in range(len(order)) if (total := total_of(frozenset(order[: count + 1])))
            ]
            return len(totals), sum(totals)

        return max(permutations(self.best), key=merit)

    def _estimated(self, actions: list[str]) -> Saving | None:
        found = map(self._scenario.candidate, actions)
        if (len(actions) > 1 and actions != self.best) or not all(c and c.parts and c.has_edits for c in found):
            return None
        return what_if(self._scenario, self._estimator, actions).saving

    def _tried(self, variant: str) -> Tried | None:
        run, actions = self.record, actions_of(variant)
        if not (found := savings.measured(run, variant)):
            error = run.obstacle(variant)
            estimated = self._estimated(actions) if error else None
            return Tried(actions=actions, verdict="blocked", estimated=estimated, error=error) if error else None
        switched, warm_up = savings.drift(run, variant), savings.warm_up_ns(run, variant)
        # On top of the base, it is judged by what it adds to that.
        own, base = savings.added(run, variant) or found, self._base if actions != run.base else None
        added = base and Saving(**{level: round(share * (1 - base.expected), 4) for level, share in vars(own).items()})
        drowned = own.high >= _DROWNED
        return Tried(
            actions=actions,
            verdict="advised" if own.gains else "harmful" if own.harms else "unsure" if drowned else "no-gain",
            measured=self.saving_of(actions),
            added=added,
            estimated=self._estimated(actions),
            warm_up_ns=warm_up,
            repaid_after=math.ceil(warm_up / found.expected / median(run.step_ns)) if warm_up and found.gains else None,
            peak_bytes=run.trials[variant].peak_bytes,
            drift=switched.drift,
            own_drift=switched.own_drift,
        )

    def _bounded(self, proposal: Proposal, relative: Tried) -> Proposal:
        """The model promised too much for a change that this one covers, and does so here by as much."""
        estimate, measured, promised = proposal.estimate, relative.measured, relative.estimated
        if not (estimate and measured and promised) or relative.verdict == "unsure" or promised.expected < _TELLING:
            return proposal
        came = {level: min(1.0, max(0.0, value / promised.expected)) for level, value in measured}
        if came["high"] == 1 or estimate.expected <= 0:
            return proposal
        cut = Saving(**{level: round(min(value, value * came[level]), 4) for level, value in estimate})
        return replace(
            proposal,
            verdict=verdict_on(cut),
            ground="relative",
            estimate=cut,
            trial=relative,
            realised=came["expected"],
        )

    def _overruled(self, proposal: Proposal) -> Proposal:
        assert proposal.candidate
        own, action = self._alone.get(proposal.id), proposal.candidate.shared
        if own and own.verdict != "unsure":
            return replace(proposal, verdict=own.verdict, ground="trial", trial=own)
        if failed := sorted(self.failed.intersection(action.includes if action else ())):
            return replace(proposal, verdict="blocked", ground="failed-part", trial=self._alone[failed[0]])
        if proposal.id in self.record.in_use and proposal.id not in _MORE_OF:
            return replace(proposal, verdict="in-use", ground="running", estimate=None)
        proposal = replace(proposal, trial=own)
        relatives = (self._alone[name] for name in (action.covers if action else ()) if name in self._alone)
        bounded = (self._bounded(proposal, relative) for relative in relatives if proposal.ground == "estimate")
        return min((proposal, *bounded), key=lambda found: found.realised)

    def overruled(self, proposals: Mapping[str, Proposal]) -> dict[str, Proposal]:
        unasked = filter(None, (self._scenario.candidate(name) for name in self._alone if name not in proposals))
        every = [*proposals.values(), *(Proposal(found.id, "unsure", "estimate", found) for found in unasked)]
        return {proposal.id: self._overruled(proposal) for proposal in every}
