"""cProfile's table, and the reports of Lightning's simple and advanced profilers. All of it is the host's time."""

import re
from collections.abc import Iterator

from advisor.common.names import LOADER
from advisor.errors import AdvisorError
from advisor.model.profile import Entry, Profile
from advisor.readers.intake import limits
from advisor.readers.interface import Content
from advisor.readers.text.lines import Line
from advisor.readers.text.numbers import whole
from advisor.readers.text.tables import not_understood

_SECONDS = r"\d{1,9}(?:[.,]\d{1,20})?(?:e[-+]\d\d)?"
_RUN = re.compile(rf"\d function calls(?: \(\d{{1,15}} primitive calls\))? in ({_SECONDS}) (?:CPU )?seconds")
_FUNCTIONS = re.compile(r"ncalls\W{1,40}tottime\W{1,40}percall\W{1,40}cumtime")
_FUNCTION = re.compile(
    rf"\s{{0,40}}(?P<calls>\d{{1,15}})(?:/\d{{1,15}})?\s++(?P<own>{_SECONDS})\s++(?:{_SECONDS}\s++)?"
    rf"(?P<total>{_SECONDS})\s++(?:{_SECONDS}\s++)?(?P<name>\S.{{0,500}})"
)
_ACTIONS = re.compile(r"Action\W{1,400}Mean duration \(s\)")
_ACTION_TITLE = re.compile(r"Profile stats for: (\S.{0,400})")
_REPORT = re.compile("(Profiler Report)")
_STOPS = re.compile(r"^\s*+(\d{1,15})\s[\d.\s]++\{method 'disable' of '_lsprof")  # once for each call of an action
_BATCHES = ("run_training_batch", "training_step", "validation_step", "test_step", "predict_step", "model_forward")


def _nanoseconds(seconds: str) -> int | None:
    return whole(float(seconds.replace(",", ".")) * 1e9)


def _sections(lines: list[Line], header: re.Pattern[str]) -> Iterator[tuple[list[Line], list[Line]]]:
    """For each header, the lines since the one before it, and its own lines."""
    starts = [index for index, line in enumerate(lines) if header.search(line.text, 0, 1000)]
    if len(starts) > limits.TABLES or (starts and len(lines) - starts[0] > limits.TABLE_ROWS):
        raise AdvisorError(f"it holds more than {limits.TABLES:,} tables or {limits.TABLE_ROWS:,} rows, the limit")
    for before, start, end in zip([0, *starts], starts, [*starts[1:], len(lines)], strict=False):
        yield lines[before:start], lines[start:end]


def _last(pattern: re.Pattern[str], lines: list[Line]) -> str | None:
    return next((found[1] for line in reversed(lines) if (found := pattern.search(line.text, 0, 1000))), None)


def _covered(actions: list[Entry]) -> int:
    """Without a total. Before actions were named `run_…` or `[Strategy]…` none nested; later, all but the loader do."""
    if not any(action.name.startswith(("run_", "[")) or "closure" in action.name for action in actions):
        return sum(action.total_ns or 0 for action in actions)
    loading = max((action.total_ns or 0 for action in actions if LOADER.search(action.name)), default=0)
    longest = max((a for a in actions if not LOADER.search(a.name)), key=lambda a: a.total_ns or 0, default=None)
    if longest and longest.name.endswith("_epoch"):
        return max(loading, longest.total_ns or 0)
    return loading + ((longest and longest.total_ns) or 0)


def _lightning(actions: list[Entry], total_ns: int | None) -> Profile:
    profile = Profile("lightning", "lightning", actions, sections=frozenset({"actions"}), framework="pytorch")
    profile.stated_host_ns = total_ns or _covered(actions)
    profile.steps = next(
        (row.calls for batch in _BATCHES for row in actions if row.calls and row.name.endswith(batch)), None
    )
    return profile


def _functions(lines: list[Line], seconds: str | None) -> Profile | None:
    entries = [
        Entry(row["name"], "python", int(row["calls"]), _nanoseconds(row["own"]), line=line.number)._replace(
            total_ns=_nanoseconds(row["total"])
        )
        for line in lines
        if (row := _FUNCTION.match(line.text)) and re.search(r":\d+\(|^[{<]|\.py", row["name"])
    ]
    if not entries:
        return None
    profile = Profile("cprofile", "cprofile", entries, sections=frozenset({"functions"}))
    profile.origin = lines[0].origin
    seen = max(sum(entry.time_ns or 0 for entry in entries), *(entry.total_ns or 0 for entry in entries))
    profile.stated_host_ns = (_nanoseconds(seconds) if seconds else None) or whole(seen)
    return profile


def read_cprofile(content: Content) -> list[Profile]:
    profiles, reports = [], [list[Entry]()]
    for above, lines in _sections(content.lines, _FUNCTIONS):
        seconds = _last(_RUN, above)
        if seconds and (action := _last(_ACTION_TITLE, above)):  # Lightning runs cProfile on each of its actions
            reports += [[]] * bool(reports[-1] and _last(_REPORT, above))
            stops = _last(_STOPS, lines)
            row = Entry(
                re.sub(r"\{.*\}", "", action.strip()), "range", int(stops) if stops else None, line=lines[0].number
            )
            reports[-1].append(row._replace(total_ns=_nanoseconds(seconds)))
        elif profile := _functions(lines, seconds):
            profiles.append(profile)
    if not profiles and not reports[0] and len(content.lines) <= limits.TABLE_ROWS:  # rows without their header
        profiles += filter(None, [_functions(content.lines, None)])
    return [_lightning(report, None) for report in reports if report] or profiles


def _cells(text: str) -> list[str]:
    return [cell.strip() for cell in re.split(r"\|" if "|" in text else r"\t|\s{2,}", text.strip(" |\t"))]


def _actions(lines: list[Line]) -> Profile | None:
    headings = _cells(lines[0].text[: limits.ROW_CHARS])
    actions, skipped, total = [], [], None
    for line in lines[1:]:
        row = dict(zip(headings, cells := _cells(line.text[: limits.ROW_CHARS]), strict=False))
        time, mean, calls = (row.get(key, "") for key in ("Total time (s)", "Mean duration (s)", "Num calls"))
        if len(cells) != len(headings) or not re.fullmatch(_SECONDS, time):
            skipped += [line.number] * bool(re.search(r"\|\s{0,40}\d", line.text))
        elif cells[0] == "Total":
            total = _nanoseconds(time)
        else:
            spent, each = _nanoseconds(time) or 0, _nanoseconds(mean) if re.fullmatch(_SECONDS, mean) else None
            count = int(calls) if re.fullmatch(r"\d{1,12}", calls) else round(spent / each) if each else None
            actions.append(Entry(cells[0], "range", count or None, total_ns=spent, line=line.number))
    if not actions:
        return None
    profile = _lightning(actions, total)
    profile.origin, profile.warnings = lines[0].origin, not_understood(skipped)
    return profile


def read_lightning(content: Content) -> list[Profile]:
    return [profile for _, lines in _sections(content.lines, _ACTIONS) if (profile := _actions(lines))]
