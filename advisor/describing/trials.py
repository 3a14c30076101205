"""The record of `advisor run`, as results."""

from collections import Counter
from pathlib import PurePath
from statistics import median

from advisor.common.words import code, duration, escape, listing, percent
from advisor.describing.changes import snippet_of
from advisor.planning.ledger import Ledger
from advisor.planning.trials import Trials
from advisor.results.trials import Recorded, Sync
from advisor.runner import savings
from advisor.runner.manifest import Record

_NOTABLE, _CLOSE_BEHIND = 0.1, 0.4
_ON_MODELS = {"autocast", "channels-last", "compile", "compile-graphs"}


def _patch(run: Record, ledger: Ledger) -> tuple[list[str], str]:
    timed = [place.move.candidate.id for place in ledger.plan if place.timed]
    if not (timed and run.places):
        return [], ""
    from advisor.fixing import shown

    return shown.of_trials(run, timed)


def _edit(run: Record, ledger: Ledger) -> str:
    timed = [place for place in ledger.plan if place.timed]
    notes, names = [], {place.move.candidate.id for place in timed}
    if len(run.models) > 1 and names & _ON_MODELS:
        kinds = Counter(name if name.isidentifier() else "?" for name in run.models)
        notes.append(f"# For every model: {', '.join(f'{count} {kind}' for kind, count in kinds.items())}")
    if "autocast" in names and not run.gpu:
        notes.append('# Measured without a GPU, with "cpu" in place of "cuda"')
    return "\n".join([*notes, snippet_of(timed)]).strip()


def recorded(trials: Trials, ledger: Ledger) -> Recorded:
    run = trials.record
    patched, patch = _patch(run, ledger)
    return Recorded(
        script=run.command[1] if run.command[:1] == ["-m"] and run.command[1:] else PurePath(run.command[0]).name,
        step=run.step,
        models=run.models,
        torch=run.torch,
        peak_bytes=run.peak_bytes,
        noise=round(savings.noise(run), 4) if run.rounds else None,
        trials=trials.tried,
        best=trials.best,
        untried=trials.untried,
        edit=_edit(run, ledger),
        patch=patch,
        patched=patched,
        base=run.base,
        loading=run.loading,
        round_steps=run.round_steps or None,
        lengthened=run.lengthened,
        syncs=[Sync(site=site, calls=calls) for site, calls in Counter(run.syncs).most_common()],
    )


def _on_the_timing(run: Record) -> list[str]:
    warnings = []
    if run.yet_to_train:
        warnings.append(
            "The script's optimizer had not stepped yet, so these steps only run the model. "
            "For advice on training, shorten the warm-up or evaluation that comes before it."
        )
    if not run.steady and run.script_steps and len(run.step_ns) < savings.LEAST_ROUNDS:
        warnings.append(f"The script has only {run.script_steps} steps, so their time may include warming up.")
    elif not run.steady:
        warnings.append("The step was still compiling or getting faster when it was timed.")
    if run.left_out > _NOTABLE:
        warnings.append(
            f"Rare pauses, as for validation or a checkpoint, took {percent(run.left_out)} of the time while the steps "
            "were timed. They are no part of the step, so a whole run gains less than the step does."
        )
    if run.pace_ns and run.step_ns and run.pace_ns > _CLOSE_BEHIND * median(run.step_ns):
        warnings.append(
            f"The data loader's workers need {duration(run.pace_ns)} for a step's batches. No change takes the step "
            "below that, without more workers or cheaper batches."
        )
    if run.crowded > _NOTABLE:
        warnings.append(
            f"The script waited for a free core for {percent(run.crowded)} of the step: the machine was busy, or has "
            "too few cores for the job. On another, the step may be much shorter."
        )
    return warnings


def cautions(run: Record, found: Recorded) -> list[str]:
    warnings = []
    if problem := run.shortfall:
        warnings.append(f"The run is incomplete: {escape(problem)}.")
    elif run.doing != "done" and not found.untried:
        warnings.append("The run was interrupted.")
    warnings += _on_the_timing(run)
    if run.profiled and run.asked and not run.wanted and run.doing == "done":
        warnings.append("Nothing was tried: each change is in use already, or has nothing to work on here.")
    unexplained = "the script kept stopping" if run.doing == "done" else "the run was interrupted"
    why = escape(run.stop.message if run.stop else unexplained)
    if found.untried:
        warnings.append(f"Not tried, because {why}: {listing(list(map(code, found.untried)), len(found.untried))}.")
    elif run.stop and run.stop.cause in ("budget", "hung") and run.profiled:
        warnings.append(f"Some combinations were not tried, because {why}.")
    return warnings
