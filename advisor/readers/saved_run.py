"""Reads the manifest that `advisor run` saves beside its profiles."""

import math
import re

import msgspec

from advisor.errors import AdvisorError
from advisor.readers.intake.encoding import decode
from advisor.readers.intake.sources import Source, opened
from advisor.runner.manifest import ACTIONS, CONTROL, FORMAT, UNCHANGED, Record, actions_of, variant_of

_LARGEST_BYTES = 1024 * 1024  # a run of every trial takes a hundredth of this
_LONGEST_NS = 10**17
_NAME = re.compile(r"[\w.:-]{1,300}")
_SIGN = re.compile(rb'"advisor_run"\s*:\s*([^\s,}]{1,20})')


def _upgrade(run: Record) -> None:
    """The first release named a variant's actions in another order, and stored none of their traits."""

    def renamed(variant: str) -> str:
        return variant if variant == CONTROL else variant_of(actions_of(variant))

    run.trials = {renamed(variant): trial for variant, trial in run.trials.items()}
    run.rounds = [{renamed(variant): time for variant, time in times.items()} for times in run.rounds]
    run.includes = run.includes or {"compile-graphs": ["compile"]}


def _check(run: Record) -> None:
    variants = {*run.trials, *(variant for times in run.rounds for variant in times)} - {UNCHANGED, CONTROL}
    for action in (
        *run.in_use,
        *run.wanted,
        *run.base,
        *(action for variant in variants for action in actions_of(variant)),
    ):
        if action not in ACTIONS:
            raise ValueError(f"there is no trial {action[:40]!r}")
    if any(variant not in run.trials for variant in variants):
        raise ValueError("its rounds and its trials disagree")
    if any(times.keys() < {*times, UNCHANGED, CONTROL} for times in run.rounds):
        raise ValueError("a round has no control")
    trials = run.trials.values()
    timed = [run.step_ns, *(times.values() for times in run.rounds), *(trial.apart_ns for trial in trials)]
    if not all(0 < time < _LONGEST_NS for times in timed for time in times):
        raise ValueError("a step's time is out of range")
    amounts = [value for t in trials for value in (t.warm_up_ns, t.peak_bytes, t.drift, t.own_drift)]
    amounts += [run.peak_bytes, run.starved_ns, run.pace_ns, run.left_out, run.crowded]
    if not all(0 <= (value or 0) < _LONGEST_NS for value in amounts) or math.isnan(run.loading):
        raise ValueError("a trial's figure is out of range")
    workers = filter(None, (run.workers, run.most_workers))
    if not all(0 <= count < _LONGEST_NS for count in (run.round_steps, *run.syncs.values(), *workers)):
        raise ValueError("a count is out of range")
    names = (name for s in run.settings.values() for value in s.values() if isinstance(value, list) for name in value)
    if not all(map(_NAME.fullmatch, names)):  # they are printed as code
        raise ValueError("a trial's setting is no name")
    if not run.command or (run.profiled and not run.step_ns):
        raise ValueError("its command or its timings are missing")


def _manifest(source: Source) -> Record | None:
    with opened(source, _LARGEST_BYTES) as stream:
        if not (sign := _SIGN.search(stream.head.replace(b"\0", b""))):
            return None
        if (version := sign[1].decode(errors="replace")) != str(FORMAT):
            raise AdvisorError(f"it is a run of format {version}; this release reads {FORMAT}. Upgrade gpu-advisor")
        try:
            run = msgspec.json.decode(decode(stream.head, []), type=Record)
            _upgrade(run)
            _check(run)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise AdvisorError(f"this record of a run is damaged: {error}") from error
        return run


def split(found: list[Source], candidates: list[Source]) -> tuple[Record | None, list[Source]]:
    """The first rank's record, as the ranks agree on all that was timed; and the other files."""
    runs = {source: run for source in candidates if (run := _manifest(source))}
    if len({run.rank for run in runs.values()}) < len(runs):
        raise AdvisorError(f"the input holds several saved runs, such as {next(iter(runs)).label}. Give one folder")
    first = min(runs.values(), key=lambda run: run.rank, default=None)
    profiles = [source for source in found if source not in runs]
    if first and not profiles:
        raise AdvisorError(
            first.shortfall or "this is the record of a run, without its trace. Give the folder that holds both"
        )
    return first, profiles
