"""Bytes to `Profile`. The format is chosen by content, and readers know no rules."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from advisor.common.doubts import Incomplete
from advisor.common.words import code, escape, listing
from advisor.errors import AdvisorError
from advisor.model.profile import Input, Profile
from advisor.readers import runs
from advisor.readers.formats import COMPILER_LOGS, FORMATS, MEMORY_LOGS, SNAPSHOT, STREAMED
from advisor.readers.intake.sources import Source, opened
from advisor.readers.interface import Content, Format

_NOTES = re.compile(r"(?i)readme|notes?\b|todo|changelog|\.(?:md|markdown|rst|org|ipynb)$")
_ASIDES = re.compile(r"(?i)readme|notes?\b|todo|config|args|param|meta|manifest|requirements|env|std(?:out|err)")
_HEAD_BYTES = 256 * 1024  # enough for what a trace holds before its events


def _streamed(source: Source) -> Format | None:
    try:
        with opened(source, _HEAD_BYTES) as stream:
            content = Content(stream)
            return next((format for format in STREAMED if format.sign(content)), None)
    except AdvisorError:
        return None


def is_timeline(source: Source) -> bool:
    return bool((format := _streamed(source)) and format.timeline)


def is_snapshot(source: Source) -> bool:
    return _streamed(source) is SNAPSHOT


def _first(formats: Iterable[Format], content: Content) -> list[Profile]:
    return next((parts for format in formats if format.sign(content) and (parts := format.read(content))), [])


def _profiles(content: Content) -> list[Profile]:
    if parts := _first(STREAMED, content):
        return parts
    from advisor.readers import leftovers, unrecognised
    from advisor.readers.formats import signatures

    refusals = []
    for formats in ([COMPILER_LOGS], [MEMORY_LOGS], FORMATS[len(STREAMED) :]):
        try:
            parts += _first(formats, content)
        except AdvisorError as error:  # a log's timings and its memory are each of use without the other
            refusals.append(error)
    failure = next((part.memory.failure for part in parts if part.memory), None)
    if failure:  # a traceback can pass for a list or a timing
        parts = [part for part in parts if part.tool not in ("list", "benchmark", "timers")]
    if timed := [part for part in parts if part.tool not in ("memory", "log")]:
        leftovers.add(timed, content.lines)
    if timed[1:] and timed[0].tool in ("torch", "nvprof"):
        from advisor.readers import run_names

        run_names.add(timed, content.lines)
    if not (failure and (failure.stack or failure.requested)):  # such a message says more than the log around it
        parts += filter(
            None, [signatures.read(content.text, bool(refusals) or any(part.tool != "timers" for part in timed))]
        )
    if refusals and not parts:
        raise refusals[0]
    for refusal in refusals:
        parts[-1].warnings.append(Incomplete(f"Part of the text is left out: {escape(str(refusal))}."))
    return parts or unrecognised.read(content)


def read_parts(source: Source) -> list[Profile]:
    """Every table or timeline in one file."""
    with opened(source) as stream:
        content = Content(stream)
        parts = _profiles(content)
        for part in parts:
            part.inputs, part.notes = [Input(source.label, part.format)], content.notes + part.notes
            if stream.cut_off:
                part.warnings.append(
                    Incomplete(f"The {stream.packing} data is cut off; what precedes the cut is used.")
                )
        return parts


def _standing(source: Source, part: Profile) -> int:
    """In a folder, what a profiler wrote goes before a script's list, and both before anything in somebody's notes."""
    if source.named:
        return 0
    return 2 * bool(_NOTES.search(source.path.name)) + (part.tool in ("list", "benchmark", "timers"))


def add_memory(profile: Profile, parts: list[Profile]) -> None:
    """Join what other files of the run say of memory to what the profile itself does."""
    if parts:
        from advisor.readers.formats.memory.joining import joined

        profile.memory, warnings = joined([profile, *parts] if profile.memory else parts)
        profile.inputs = list(dict.fromkeys([*profile.inputs, *(each for part in parts for each in part.inputs)]))
        profile.warnings += warnings


def add_pasted(profile: Profile, parts: list[Profile]) -> None:
    """A log's lines and a program's own timers stand beside a profile, and are no run of their own."""
    for part in parts:
        profile.compiler = part.compiler.joined(profile.compiler) if part.compiler else profile.compiler
        if part.events and profile.load and profile.runs:
            profile.warnings.append("The server's log lines are left out, as they may be of any of the runs.")
        else:
            profile.events = profile.events + [event for event in part.events if event.line in profile.span]
        profile.readings = profile.readings or part.readings
        profile.inputs = list(dict.fromkeys([*profile.inputs, *part.inputs]))
        profile.warnings += part.warnings


def left_out(why: str, labels: list[str], profile: Profile) -> str:
    """A file of the same type as those in use may be the latest recording, and broken."""
    text = f"Left out, {why}: {listing([*map(code, labels)])}."
    used = {PurePath(item.path).suffix for item in profile.inputs}
    alike = any(path.suffix in used and not _ASIDES.search(path.name) for path in map(PurePath, labels))
    return Incomplete(text) if alike else text


def read(sources: list[Source], run: int | None = None) -> Profile:
    """One profile from the files of one run. A folder may hold other files too."""
    parts, refusals = [], {}
    for source in sources:
        try:
            parts += [(_standing(source, part), part) for part in read_parts(source)]
        except AdvisorError as error:
            if len(sources) == 1 or not source.path.exists():
                raise
            refusals[source.label] = error
    if not parts:
        raise AdvisorError(f"none of the {len(sources)} files is a profile; {next(iter(refusals.values()))}")
    ordered = [part for _, part in sorted(parts, key=lambda pair: pair[0])]
    timed = [part for part in ordered if part.tool not in ("memory", "log")]
    timed = [part for part in timed if part.tool != "timers"] or timed
    first = ordered[0]
    profile = runs.combine(timed, run) if timed else Profile(first.tool, first.format, notes=first.notes)
    beside = ("log",) if profile.tool == "timers" else ("log", "timers")
    add_pasted(profile, [part for part in ordered if part.tool in beside])
    add_memory(profile, [part for part in ordered if part.tool == "memory"])
    if profile.timeline:
        from advisor.readers import damage

        profile = damage.repaired(profile)
    if refusals:
        profile.warnings.append(left_out("as no profile was found in them", list(refusals), profile))
    return profile
