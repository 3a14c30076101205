"""The compiler's messages on a terminal: those of `TORCH_LOGS=graph_breaks,recompiles`, and its warnings."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from advisor.model.compiler import CompilerLog, LoggedBreak, SkippedGraph
from advisor.model.profile import Profile
from advisor.readers.formats.compiler import messages
from advisor.readers.intake import limits
from advisor.readers.interface import Content
from advisor.readers.text.lines import Line, clean

_PREFIX = re.compile(
    r"(?:[VIWE]\d{4} [\d:.]{8,20} (?P<process>\d{1,20}) (?P<source>\S{1,300}:\d{1,6})\]|(?=\[[!\d/_]{3,20}\] |\[__\w))"
    r"(?: ?\[!?(?P<frame>\d{1,6}(?:/\d{1,6})??)/(?P<number>\d{1,6})(?:_\d{1,3})?\])?(?: ?\[__\w{1,40}\])? ?"
)
_OPENS = re.compile(
    r"(?P<graph_break>^\s{0,8}(?:Graph break(?: in user code| \(|: (?:skip|from user|torch)| from `)"
    r"|Break Reason \d|WON'T CONVERT))"
    r"|(?P<warning>UserWarning: (?:Graph break due to|Dynamo does not know how to trace))"
    r"|(?P<recompilation>^\s{0,8}Recompiling function )"
    r"|(?P<limit>torch\._dynamo hit config\.\w{1,40}_limit)"
    r"|(?P<skipped>^\s{0,8}skipping cudagraphs due to )"
)
_MOST_LINES = 2000  # of one message
_MOST_BARE_LINES = 60  # without prefixes, nothing shows where it ends
_REACH = 300  # characters of a line in which its prefix ends


class _Message(NamedTuple):
    kind: str
    source: str | None
    frame: str | None
    number: int | None
    lines: list[str]
    numbers: list[int]  # of its lines in the file


def _lines(text: str) -> list[Line]:
    """Of a long log, only those that torch's compiler wrote: cleaning them all would take minutes."""
    if len(text) <= limits.SEARCHED_BYTES:
        return clean(text, [])
    own = [(number, line) for number, line in enumerate(text.split("\n"), 1) if "torch/_" in line]
    cleaned = clean("\n".join(line for _, line in own), [])
    return [line._replace(number=own[line.number - 1][0]) for line in cleaned if line.number <= len(own)]


def _messages(content: Content) -> Iterator[_Message]:
    """Each process has at most one open, as ranks print at once. Lines are added to a message after it is yielded."""
    current: dict[tuple[str, str | None], _Message] = {}
    for line in _lines(content.text):
        prefix = _PREFIX.search(line.text, 0, _REACH)
        process, source, frame, number = prefix.groups() if prefix else (None, None, None, None)
        text, printer = line.text[prefix.end() :] if prefix else line.text, (line.origin, process)
        message, opens = current.get(printer), _OPENS.search(text, 0, _REACH + 200)
        # The warning about `.item()` goes on with what opens a message of its own in other releases.
        goes_on = message and message.source == source and "break from `" in message.lines[0] and "code at:" in text
        if opens and not goes_on:
            first = text[opens.start() :].strip()
            current[printer] = _Message(
                str(opens.lastgroup), source, frame, int(number or 0) or None, [first], [line.number]
            )
            yield current[printer]
        elif (
            message and message.source == source and len(message.lines) < (_MOST_LINES if prefix else _MOST_BARE_LINES)
        ):
            message.lines.append(text)
            message.numbers.extend([line.number] if prefix else [])
        else:
            current.pop(printer, None)


def read(content: Content) -> list[Profile]:
    """Takes its lines out of the content: their tracebacks and numbers would pass for other formats."""
    log, found = CompilerLog(), list(_messages(content))
    fatal = "FailOnRecompileLimitHit: " in content.text
    for kind, _, frame, number, lines, _ in found:
        text = "\n".join(lines)
        if kind == "graph_break":
            log.breaks.append(messages.graph_break(text, frame))
        elif kind == "warning":
            log.breaks.append(LoggedBreak(messages.reason(lines[0].removeprefix("UserWarning: "))))
        elif kind == "limit":
            log.limits.append(messages.limit(text, frame)._replace(fatal=fatal))
        elif kind == "skipped":
            reason = re.sub(r"^.*due to |\.? Found from.*", "", lines[0][:_REACH])
            stack = messages.places(text) if "Found from" in lines[0] else []
            log.skipped_graphs.append(SkippedGraph(reason, messages.users_place(stack) or next(reversed(stack), None)))
        elif failed := messages.recompilation(text, frame, number):
            log.guards.append(failed)
    if not log:
        return []
    taken = {number for message in found for number in message.numbers}
    content.text = "\n".join("" if n in taken else text for n, text in enumerate(content.text.split("\n"), 1))
    return [Profile("log", "torch-logs", compiler=log)]
