"""The results of `vllm bench serve` and `sglang.bench_serving`, as printed or as saved in JSON."""

import math
import re
from collections.abc import Iterator, Mapping

from advisor.common.words import code, count, listing
from advisor.errors import AdvisorError
from advisor.model.pasted import Reading
from advisor.model.profile import Profile
from advisor.model.serving import Latency, LoadTest
from advisor.readers.formats.durations import grids
from advisor.readers.interface import Content
from advisor.readers.text.lines import Line
from advisor.readers.text.numbers import decimal_mark, positive, split_cell, to_float, whole

_MS, _SECOND = 1e6, 1e9
_ROW = re.compile(r"[\s|*`\"-]{0,40}([A-Za-z][\w ()/.-]{3,50}?)[*`]{0,2}\s{0,4}[:|\t][\s|:*`\",;]{0,80}([^|\"]{1,80})")
_LATENCY = re.compile(r"(mean|median|p99) (ttft|tpot|itl|e2e)(?:l| latency)? \(ms\)")
# Printed labels, and their keys in the JSON.
_KEYS = {
    "backend": "backend",
    "successful requests": "completed",
    "failed requests": "failed",
    "benchmark duration (s)": "duration",
    "total input tokens": "total_input_tokens",
    "total generated tokens": "total_output_tokens",
    "request rate configured (rps)": "request_rate",
    "traffic request rate": "request_rate",
    "maximum request concurrency": "max_concurrency",
    "max request concurrency": "max_concurrency",
    "max reqeuest concurrency": "max_concurrency",  # as SGLang long spelt it
    "output token throughput (tok/s)": "output_throughput",
    "total generated tokens (retokenized)": "total_output_tokens_retokenized",
    "accept length": "accept_length",
    "acceptance length": "accept_length",
}
_NAMES = ("label", "framework", "backend", "model_id")  # the first that differs tells saved runs apart
_OPENING = frozenset({"completed", "duration"})
_SETTINGS = ("request_rate", "max_concurrency")  # vLLM prints them before the run, and again in its result
_TINY, _HUGE = 1e-6, 1e30  # beyond these, arithmetic on a figure could overflow
_AT_ONCE = 1e5  # ns between tokens; no model is as fast, so they came in one piece
_ROUNDING, _LAST_DIGIT = 0.02, 0.01  # the throughput and the duration are printed with two decimals


def _printed(lines: list[Line]) -> Iterator[dict[str, str]]:
    """A label that comes again starts the next run."""
    found: dict[str, str] = {}
    settings: dict[str, str] = {}
    for line in lines:
        if not (row := _ROW.match(line.text)):
            continue
        label = " ".join(row[1].lower().split())
        key = "{}_{}_ms".format(*latency.groups()) if (latency := _LATENCY.fullmatch(label)) else _KEYS.get(label)
        if key in _SETTINGS:
            in_result = "completed" in found and not any(name.endswith("_ms") for name in found)
            (found if in_result else settings)[key] = row[2].strip()
        elif key:
            if key in found:
                yield found
                found = {}
            found[key] = row[2].strip()
            if key == "completed":
                found, settings = settings | found, {}
    yield found


def _columns(lines: list[Line]) -> dict[str, list[Line]]:
    """A table with a column for each run, as the lines that each run would have printed."""
    for grid in grids.find(lines):
        if any(_LATENCY.fullmatch(label.lower()) for label in grid.cells(0)):
            runs = [position for position in range(1, len(grid.headings)) if not grid.compares(position)]
            return {
                grid.headings[run]: [line._replace(text=f"{cells[0]}: {cells[run]}") for line, cells in grid.rows]
                for run in runs
                if len(runs) > 1
            }
    return {}


def _numbers(cells: dict[str, str]) -> dict[str, object]:
    digits = {key: cell[0] for key, text in cells.items() if (cell := split_cell(text.rstrip(",;")))}
    mark = decimal_mark(digits.values())
    return {**cells, **{key: to_float(number, mark) for key, number in digits.items()}}


def _saved(document: object) -> Iterator[Mapping[str, object]]:
    for record in document if isinstance(document, list) else [document]:
        if isinstance(record, dict) and {"completed", "duration"} <= record.keys():
            yield record


def _number(record: Mapping[str, object], key: str, scale: float = 1) -> float | None:
    """Both tools write 0 for what they could not measure, and "inf" for a rate without limit."""
    value = record.get(key)
    value = positive(value) if isinstance(value, str) else value
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        return None
    whole(min(value, _HUGE) * scale)  # refuses what is too large
    return value * scale if value >= _TINY else None


def _required(record: Mapping[str, object], key: str, scale: float = 1) -> int:
    if not (value := whole(_number(record, key, scale))):
        label = next(label for label, known in _KEYS.items() if known == key)
        raise AdvisorError(f"it is a serving benchmark's result, but lacks a figure for '{label}'")
    return value


def _latency(record: Mapping[str, object], *names: str) -> Latency:
    """Under the first of these names that it has."""
    found = (Latency(*(_number(record, f"{of}_{name}_ms", _MS) for of in ("mean", "median", "p99"))) for name in names)
    return next(filter(any, found), Latency())


def _streamed(record: Mapping[str, object], tokens: float) -> bool:
    """Of requests that write this many tokens. Without streaming, the tools print a pace of about 0."""
    paces = [key for key in ("median_tpot_ms", "mean_tpot_ms", "mean_itl_ms") if record.get(key) is not None]
    return round(tokens) <= 1 or not paces or (_number(record, paces[0], _MS) or 0) >= _AT_ONCE


def _load_test(record: Mapping[str, object]) -> LoadTest:
    if record.get("completed") == 0:
        raise AdvisorError("no request of this serving benchmark succeeded, so it timed nothing")
    requests, tokens = _required(record, "completed"), _required(record, "total_output_tokens")
    length = _required(record, "duration", _SECOND)
    rate, slack = _number(record, "output_throughput"), _ROUNDING + _LAST_DIGIT * _SECOND / length
    if rate and not math.isclose(rate, tokens * _SECOND / length, rel_tol=slack, abs_tol=_LAST_DIGIT):
        raise AdvisorError("its output throughput is not its generated tokens over its duration")
    length = round(tokens * _SECOND / rate) if rate and rate > length / _SECOND else length  # it has more digits
    sent = whole(_number(record, "num_prompts")) or requests
    streamed = _streamed(record, tokens / requests)
    test = LoadTest(
        requests=requests,
        failed=whole(_number(record, "failed")) or max(0, sent - requests),
        duration_ns=length,
        input_tokens=whole(_number(record, "total_input_tokens")),
        output_tokens=tokens,
        offered_rate=_number(record, "request_rate"),
        max_concurrency=whole(_number(record, "max_concurrency")),
        first_token=_latency(record, "ttft"),
        per_token=_latency(record, "tpot") if streamed else Latency(),
        between_tokens=_latency(record, "itl") if streamed else Latency(),
        end_to_end=_latency(record, "e2e", "e2el", "e2e_latency"),
        streamed=streamed,
        speculates=bool(_number(record, "accept_length") or _number(record, "spec_decode_acceptance_length")),
    )
    if not (test.first_token.mean_ns or test.first_token.median_ns):
        raise AdvisorError("it is a serving benchmark's result, but lacks the time to first token (TTFT)")
    return test


def _profile(record: Mapping[str, object], format: str, label: str = "") -> Profile:
    # Either tool can drive either server, so the backend goes first.
    backend = str(record.get("backend"))
    server = next((name for name in ("sglang", "vllm") if name in backend), None)
    server = server or ("sglang" if "total_output_tokens_retokenized" in record else "vllm")
    load = _load_test(record)
    return Profile("benchmark", format, subject=server, sections=frozenset({"load"}), load=load, label=label)


def _compared(columns: dict[str, LoadTest]) -> Profile:
    """Runs that someone set side by side are there to be compared: each is a variant of one mean request."""
    readings = []
    for name, test in columns.items():
        first, later = (latency.mean_ns or latency.median_ns or 0 for latency in (test.first_token, test.per_token))
        parts = {"first token": first, "decoding": later * max(0, test.output_tokens / test.requests - 1)}
        readings += [Reading(part, time, 1, 0, variant=name) for part, time in parts.items() if time]
    rates = (f"{code(name)} {count(test.tokens_per_second)}" for name, test in columns.items())
    warning = f"Each column is a run, and the times are of its mean request. Tokens a second: {listing([*rates])}."
    return Profile("timers", "durations", readings=readings, sections=frozenset({"durations"}), warnings=[warning])


def read(content: Content) -> list[Profile]:
    saved = [record for document in content.json.documents for record in _saved(document)]
    if saved:
        names = next((each for key in _NAMES if len({*(each := [str(r.get(key) or "") for r in saved])}) > 1), None)
        return [_profile(record, "serving-json", names[at][:60] if names else "") for at, record in enumerate(saved)]
    columns = _columns(content.lines) or {"": content.lines}
    printed = [(name, cells) for name, lines in columns.items() for cells in _printed(lines) if cells.keys() & _OPENING]
    profiles = [_profile(_numbers(cells), "serving-text") for _, cells in printed]
    if len(profiles) > 1 and printed[0][0]:
        return [_compared({name: _load_test(_numbers(cells)) for name, cells in printed})]
    return profiles
