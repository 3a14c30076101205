"""What `advisor run` measured, as results, beside what was estimated."""

import math
from pathlib import PurePath
from statistics import median

from advisor.common.words import code, escape, listing, percent
from advisor.planning.actions import what_if, with_late_actions
from advisor.planning.scenario import Scenario
from advisor.planning.uncertainty import Estimator
from advisor.results.advice import Considered, Saving
from advisor.results.trials import Recorded, Tried
from advisor.runner import savings
from advisor.runner.manifest import COMPILED, FROM_THE_START, Record, Trial, actions_of, variant_of


def saving_of(run: Record, variant: str) -> Saving | None:
    found = savings.measured(run, variant)
    return Saving(**{level: round(value, 4) + 0.0 for level, value in vars(found).items()}) if found else None


def _warm_up_ns(run: Record, variant: str) -> int | None:
    """A later compilation finds part of its work in the cache of the first, and the user's will not."""
    compiles = not set(COMPILED).isdisjoint(actions_of(variant))
    times = (run.trials[name].warm_up_ns for name in (variant, *["compile"] * compiles) if name in run.trials)
    return max((time for time in times if time is not None), default=None)


def _tried(run: Record, variant: str, estimated: Saving | None) -> Tried | None:
    actions, found, obstacle = actions_of(variant), savings.measured(run, variant), run.obstacle(variant)
    if not found:
        return Tried(actions=actions, verdict="blocked", estimated=estimated, error=obstacle) if obstacle else None
    # Drift is taken where a change can be switched off, and the loader moves no output.
    switched = run.trials.get(variant_of(set(actions) - set(FROM_THE_START)), Trial())
    warm_up = _warm_up_ns(run, variant)
    return Tried(
        actions=actions,
        verdict="advised" if found.gains else "harmful" if found.harms else "no-gain",
        measured=saving_of(run, variant),
        estimated=estimated,
        warm_up_ns=warm_up,
        repaid_after=math.ceil(warm_up / found.expected / median(run.step_ns)) if warm_up and found.gains else None,
        peak_bytes=run.trials[variant].peak_bytes,
        drift=switched.drift,
        own_drift=switched.own_drift,
    )


def recorded(run: Record, scenario: Scenario, estimator: Estimator) -> Recorded:
    best, known = savings.best(run, run.trials), scenario.catalogue.action_ids

    def estimated(variant: str) -> Saving | None:
        actions = actions_of(variant)
        shown = (len(actions) == 1 or variant == best) and all(action in known for action in actions)
        modelled = shown and all((found := scenario.candidate(a)) and found.parts and found.has_edits for a in actions)
        return what_if(scenario, estimator, actions).saving if modelled else None

    variants = dict.fromkeys([*run.wanted, *run.trials])
    trials = [tried for variant in variants if (tried := _tried(run, variant, estimated(variant)))]
    return Recorded(
        script=run.command[1] if run.command[:1] == ["-m"] and run.command[1:] else PurePath(run.command[0]).name,
        step=run.step,
        models=run.models,
        torch=run.torch,
        peak_bytes=run.peak_bytes,
        noise=round(savings.noise(run), 4) if run.rounds else None,
        trials=sorted(trials, key=lambda tried: -tried.measured.expected if tried.measured else math.inf),
        best=actions_of(best),
        untried=[action for action in run.wanted if [action] not in [tried.actions for tried in trials]],
    )


def _because(tried: Tried) -> str:
    if not tried.measured:
        return f"Its trial failed: {code(tried.error)}."
    if tried.verdict == "no-gain":
        return "In its trial, any gain was too small to tell from noise."
    change = "shorter" if tried.verdict == "advised" else "longer"
    return f"In its trial the step was {percent(abs(tried.measured.expected))} {change}."


def considered(estimates: list[Considered], run: Record, found: Recorded, scenario: Scenario) -> list[Considered]:
    """What was seen in the running program overrules what was inferred from its profile."""
    actions = {action.id: action for action in estimates}

    def overrule(name: str, **fields: object) -> None:
        if name not in actions and (candidate := scenario.candidate(name)):
            actions[name] = Considered(id=name, title=candidate.title, verdict="unsure", because="", saving=None)
        if name in actions:
            actions[name] = actions[name].model_copy(update=fields)

    for name in set(run.in_use) & actions.keys() - {"compile", "loader-workers"}:  # there can be more of those two
        overrule(name, verdict="in-use", because="The running program has it on.", saving=None)
    for tried in (tried for tried in found.trials if len(tried.actions) == 1):
        overrule(tried.actions[0], verdict=tried.verdict, because=_because(tried), measured=tried.measured)
    for name in set(COMPILED) & actions.keys() - set(run.trials):
        if obstacle := run.obstacle(name):
            overrule(name, verdict="blocked", because=f"The trial of a part of it failed: {code(obstacle)}.")
    return with_late_actions(list(actions.values()), ())


def cautions(run: Record, found: Recorded) -> list[str]:
    warnings = []
    if problem := run.shortfall:
        warnings.append(f"The run is incomplete: {escape(problem)}.")
    elif run.doing != "done":
        warnings.append("The run was interrupted.")
    if run.yet_to_train:
        warnings.append(
            "The script's optimizer had not stepped yet, so these steps only run the model. "
            "For advice on training, shorten the warm-up or evaluation that comes before it."
        )
    if not run.steady:
        warnings.append("The step was still compiling or getting faster when it was timed.")
    if run.profiled and run.asked and not run.wanted and run.doing == "done":
        warnings.append("Nothing was tried: each change is in use already, or has nothing to work on here.")
    why = escape(run.stop.message if run.stop else "the script kept stopping")
    if found.untried:
        warnings.append(f"Not tried, because {why}: {listing(list(map(code, found.untried)), len(found.untried))}.")
    elif run.stop and run.stop.cause in ("budget", "hung") and run.profiled:
        warnings.append(f"Some combinations were not tried, because {why}.")
    return warnings
