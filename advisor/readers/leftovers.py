"""What a text holds beside its profile. A program's own timers are used with it, and other timings are named."""

import re
from itertools import pairwise

from advisor.common.phases import words
from advisor.common.words import code, listing
from advisor.model.profile import Profile
from advisor.readers.intake import limits
from advisor.readers.text.lines import Line

_NO_LOSS = re.compile(r"Temp|Self CPU")  # the state of a GPU, and the events that a torch table totals
# A program's results and a job's limits are tables too, but nobody expects them in the advice.
_OF_TIMES = re.compile(r"(?i)time|latenc|duration|elapsed|\d ?[mnuµ]?s\b|[(\[_ ][mnuµ]s\b|/s|flop|%")
_A_FIGURE = re.compile(r"[\d.,]+ ?\w{0,3}|-")  # in a header, it makes the line a row of `name: value` pairs
_NEAR = 3  # lines; what lies this near a row that was used is its header, its total or a row that was reported


def _used(parts: list[Profile]) -> set[int] | None:
    """None where a reader does not say which lines it took."""
    used: set[int] = set()
    for part in parts:
        lines = {*(entry.line or 0 for entry in part.summary), *(reading.line for reading in part.readings)} - {0}
        if not lines or part.tool == "ncu":
            return None
        used |= lines
    return used


def add(parts: list[Profile], lines: list[Line]) -> None:
    if sum(len(line.text) for line in lines) > limits.TIMER_CHARS or not (used := _used(parts)):
        return
    near = {number + offset for number in used for offset in range(-_NEAR, _NEAR + 1)}
    if all(line.number in near for line in lines):
        return
    from advisor.readers.formats import durations
    from advisor.readers.formats.durations import grids
    from advisor.readers.text.list_names import are_phases

    first, left = parts[0], [line for line in lines if line.number not in used]
    if not first.readings and len(parts) == 1:
        found = [reading for reading in durations.readings(left, []) if reading.scale]
        if are_phases(list(dict.fromkeys(reading.name for reading in found))):
            first.readings = found
            used |= {reading.line for reading in found}
    # nvprof repeats its tables for each range, under the same header.
    read = {words(above.text) for above, line in pairwise(lines) if line.number in used and above.number not in used}
    unused = [
        f"line {grid.header.number} ({code(', '.join([*filter(None, grid.headings)][:3])[:60])})"
        for grid in grids.find(lines)
        if len(grid.rows) > 1 and words(grid.header.text) not in read and not _NO_LOSS.search(grid.header.text)
        if not any(line.number in used for line in (grid.header, *(line for line, _ in grid.rows)))
        if _OF_TIMES.search(f"{grid.header.text} {grid.rows[0][0].text}")
        and not any(map(_A_FIGURE.fullmatch, grid.headings))
    ]
    if unused:
        first.warnings.append(f"Not used: the table{'s' * (len(unused) > 1)} at {listing(unused, 4)}.")
