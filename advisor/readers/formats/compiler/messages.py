"""Dynamo's messages, in the wordings of torch 2.4 to 2.13. Both of its logs hold the same ones."""

import re

from advisor.model.compiler import FailedGuard, LoggedBreak, Place

_LONGEST = 2000  # characters of a reason or a guard that are kept
_FRAME = re.compile(
    r'File "(?P<path>[^"\n]{1,500})", line (?P<line>\d{1,7}), in (?P<function>\S+)(?:\n\s{2,}(?!File ")(?P<code>\S.*))?'
)
_SUMMARY = re.compile(r"<FrameSummary file (?P<path>[^\n]{1,500}?), line (?P<line>\d{1,7}) in (?P<function>\S+)>")
_AT = re.compile(r"in user code at (.{1,500}):(\d{1,7})\s*$", re.MULTILINE)
_OWN_TRACEBACK = "Traceback (most recent call last):"  # Dynamo's, after the user's
_EXCEPTION = re.compile(r"^torch\.[\w.]{1,80}: ", re.MULTILINE)
_REASON_ENDS = re.compile(
    r"User code traceback:|User Stack:|from user code:|Stack variable source|\*\*\* While handling"
    r"|Most recent bytecode|Set TORCH|You can suppress|\AGraph break[^\n]{0,30} user code at"
)
_PREAMBLE = re.compile(
    r"(?:Encountered graph break|Failed to handle graph break|Attempted to fall ?back|Unsupported:(?= ))"
    r"(?:[^\n]*:[ ]*\n| )"
)
_ASIDE = re.compile(r"^\s*(?:Hint:|For more details).*$", re.MULTILINE)
_SKIPS = re.compile(
    r"Graph break: skip|Skipping the (?:function|frame)|will skip tracing|skipping the rest of the function"
    r"|WON'T CONVERT|graph break in a for/while loop"
)
_SKIPPED = re.compile(
    r"(?:frame skipped:|skip tracing the frame|WON'T CONVERT) (\S{1,200}) \(?([^\n]{1,500}?) line (\d{1,7})"
)
_GUARD = re.compile(r"(?:-\s+)?(?:[!\d/_]{3,20}: )?(.*?)(?:\s{1,200}#.*)?")
_SOURCE = re.compile(r"\b[LG]\['([^']{1,200})'\]")
_SPELLED_OUT = re.compile(r"\._(?:modules|parameters|buffers)\['(\w{1,100})'\]")


def places(text: str) -> list[Place]:
    """The frames of a traceback, outermost first."""
    found = (match.groupdict("") for pattern in (_FRAME, _SUMMARY) for match in pattern.finditer(text))
    return [Place(each["path"], int(each["line"]), each["function"], each.get("code", "").strip()) for each in found]


def users_place(stack: list[Place]) -> Place | None:
    return next((place for place in reversed(stack) if not place.installed), None)


def reason(text: str) -> str:
    """Without the words that every break has, and without hints, which name other causes too."""
    text = _REASON_ENDS.split(text, maxsplit=1)[0].strip()
    if preamble := _PREAMBLE.match(text):
        text = text[preamble.end() :]
    return "\n".join(filter(None, map(str.strip, _ASIDE.sub("", text).split("\n"))))[:_LONGEST]


def graph_break(text: str, frame: str | None) -> LoggedBreak:
    users, _, own = text.partition(_OWN_TRACEBACK)
    stated = re.search(r"Reason: (?!\d)", users)
    raised = _EXCEPTION.split(own)[1:]
    why = users[stated.end() :] if stated else raised[-1] if raised else users.partition("\n")[0]
    stack = places(users.rpartition("User code traceback:")[2]) or places(own.partition("from user code:")[2])
    place = stack[-1] if stack else None
    if (at := _AT.search(users)) and not (place and place.line == int(at[2])):
        place = Place(at[1], int(at[2]))
    named = _SKIPPED.search(users)
    skipped = Place(named[2], int(named[3]), named[1]) if named else None
    return LoggedBreak(reason(why), place or skipped, frame, tuple(stack), bool(_SKIPS.search(users)), skipped)


def guard(line: str) -> str:
    """As the user would write it: `self.norm.eps == 1`, from `- 0/1: L['self']._modules['norm'].eps == 1  # ...`."""
    found = _GUARD.fullmatch(line.strip().partition("\n")[0][:_LONGEST])
    return _SPELLED_OUT.sub(r".\1", _SOURCE.sub(r"\1", found[1])) if found else ""


def recompilation(text: str, frame: str | None, number: int | None) -> FailedGuard | None:
    """Every cached version gives a guard. The first is of the one that ran last, so it says what has just changed."""
    if not (named := re.search(r"Recompiling function (\S{1,200}) in (.{1,500}):(\d{1,7})\s*$", text, re.MULTILINE)):
        return None
    failed = re.search(r"^\s{0,20}- \S.*", text, re.MULTILINE)
    return FailedGuard(Place(named[2], int(named[3]), named[1]), guard(failed[0]) if failed else "", frame, number)


def limit(text: str, frame: str | None) -> FailedGuard:
    named = re.search(r"function: '([^'\n]{1,200})' \((.{1,500}):(\d{1,7})\)", text)
    last = re.search(r"last reason: (.*)", text)
    return FailedGuard(
        Place(named[2], int(named[3]), named[1]) if named else None, guard(last[1]) if last else "", frame
    )
