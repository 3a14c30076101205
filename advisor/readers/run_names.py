"""The names that a program printed above each of its tables, as in `=== baseline ===`, and the job that each is of."""

import re
from bisect import bisect

from advisor.model.profile import Profile
from advisor.readers.text.lines import Line

_ABOVE = 12  # lines between a name and its table's first row
_NAME = re.compile(r"(?:[=#*-]{2,}|#) ?\[?(\w.{0,58}?)\]?[ :=#*-]*|\[(\w[\w .+-]{0,58})\]|(\w[\w .,()+/-]{0,58}):")
_COMMAND = re.compile(r"(?:==\d+== )?Profiling application: (.{1,60})")
_START = "vLLM API server version"


def add(parts: list[Profile], lines: list[Line]) -> None:
    texts, floor = {line.number: line.text.strip() for line in lines}, 0
    starts = [number for number, text in texts.items() if _START in text]
    for part in parts:
        name = _NAME if part.tool == "torch" else _COMMAND
        rows = [entry.line for entry in part.summary if entry.line] or [floor]
        above = (texts.get(number, "") for number in range(min(rows) - 1, max(floor, min(rows) - _ABOVE), -1))
        found = next(filter(None, map(name.fullmatch, above)), None)
        part.label, floor = next(filter(None, found.groups()), "") if found else "", max(rows)
        if starts[1:]:
            job = bisect(starts[1:], floor)
            part.span = range(*[0, *starts[1:], part.span.stop][job : job + 2])
