"""The log that `TORCH_TRACE` writes: a line of JSON for each record, and its payload on tab-indented lines below."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from advisor.common.doubts import Incomplete
from advisor.common.words import plural
from advisor.errors import AdvisorError
from advisor.model.compiler import RESUMED, Compilation, CompilerLog, FailedGuard, LoggedBreak, Place
from advisor.model.profile import Profile
from advisor.readers.formats.compiler import messages
from advisor.readers.intake import limits
from advisor.readers.interface import Content

_WANTED = re.compile(
    rb'\] (\{"(?:(?:bwd_)?compilation_metrics|artifact": \{"name": "(?:dynamo_graph_break_reason|recompile_reasons'
    rb"|inductor_provenance_tracking_kernel_stack_traces))[^\n]*)((?:\n\t[^\n]*)*+)"
)
_LIMIT = re.compile(r"(?i)(?:recompile|cache_size)[ _]limit")
_JUMP = "Data-dependent jump"  # the one break after which Dynamo need not trace the frame again
_USUAL_LIMIT = 8
_DAMAGE = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


def _records(content: Content) -> Iterator[re.Match[bytes]]:
    """Most of the log is graphs and generated code, which are passed over unparsed."""
    rest = b""
    for chunk in content.stream.chunks(what="a compiler's log"):
        done, mark, last = (rest + chunk).rpartition(b"\nV")
        yield from _WANTED.finditer(done)
        rest = mark + last if _WANTED.search(last, 0, 1000) else mark + last[-1000:]
        if len(rest) > limits.EVENT_BYTES:
            raise AdvisorError(f"one of its records is over {limits.EVENT_BYTES // limits.MB} MB, the limit")
    yield from _WANTED.finditer(rest)


def _ns(metrics: dict[str, Any], key: str) -> int:
    return min(limits.LONGEST_NS, max(0, round(float(metrics.get(key) or 0) * (1e3 if key.endswith("_us") else 1e9))))


def _compilation(metrics: dict[str, Any], frame: str, number: int) -> Compilation:
    """Its times nest: the frame holds the backend, which is AOTAutograd around Inductor."""
    inductor = _ns(metrics, "inductor_compile_time_s")
    backend = max(inductor, _ns(metrics, "backend_compile_time_s"))
    hits, misses = (metrics.get(f"inductor_fx_local_cache_{outcome}_count") for outcome in ("hit", "miss"))
    named = metrics.get("co_name")
    return Compilation(
        frame,
        number,
        Place(str(metrics["co_filename"]), int(metrics["co_firstlineno"]), str(named)) if named else None,
        int(metrics.get("graph_op_count") or 0),
        max(0, _ns(metrics, "entire_frame_compile_time_s") - backend),
        backend - inductor,
        inductor,
        _ns(metrics, "runtime_triton_autotune_time_us"),
        False if misses else True if hits else None,
    )


class _Reader:
    def __init__(self) -> None:
        self.log = CompilerLog()
        self.restarts: dict[str, str] = {}  # by frame: why its tracing began again
        self.failures: list[LoggedBreak] = []
        self.empty: set[str] = set()  # the frames that gave no code

    def _frame(self, metrics: dict[str, Any], frame: str, number: int) -> None:
        failure = str(metrics.get("fail_reason") or "")
        if _LIMIT.search(failure.partition("\n")[0]):
            self.log.limits.append(FailedGuard(None, messages.guard(str(metrics.get("recompile_reason") or "")), frame))
        elif failure and metrics.get("fail_user_frame_filename"):
            place = Place(str(metrics["fail_user_frame_filename"]), int(metrics["fail_user_frame_lineno"]))
            self.failures.append(LoggedBreak(messages.reason(failure), place, frame, skips=True))
        if metrics.get("graph_op_count") is None and not number:
            self.empty.add(frame)
        for restart in (metrics.get("restart_reasons") or [])[:1]:
            self.restarts[frame] = messages.reason(str(restart))

    def _kernels(self, stacks: dict[str, list[str]]) -> None:
        for handle, traces in stacks.items():
            name, stack = handle.partition(":")[0], messages.places(traces[-1] if traces else "")
            place = messages.users_place(stack)
            self.log.kernels[name] = place if self.log.kernels.get(name, place) == place else None

    def add(self, record: dict[str, Any], payload: str) -> None:
        frame, number = str(record.get("frame_id")), int(record.get("frame_compile_id") or 0)
        kind, body = next(iter(record.items()))
        if kind != "artifact":
            self.log.compilations.append(_compilation(body, frame, number))
            if kind == "compilation_metrics":
                self._frame(body, frame, number)
        elif body["name"] == "dynamo_graph_break_reason":
            self.log.breaks.append(messages.graph_break(payload, frame))
        elif body["name"] == "recompile_reasons":  # JSON if there are several, whatever its label says
            first = json.loads(payload)[:1] if payload.startswith("[") else [payload]
            self.log.guards.append(FailedGuard(None, messages.guard("".join(first)), frame, number))
        elif payload:
            self._kernels(json.loads(payload))

    def _unlogged_breaks(self, functions: dict[str, Place]) -> Iterator[LoggedBreak]:
        """Before torch 2.6 a break has no record. A resumed frame shows it, if it directly follows its function's."""
        for frame, place in functions.items():
            before = str(int(frame) - 1) if frame.isdecimal() else ""
            if (resumed := RESUMED.match(place.function)) and (earlier := functions.get(before)):
                name = RESUMED.sub(r"\1", earlier.function)
                if name == resumed[1] and earlier.path == place.path:
                    yield LoggedBreak(self.restarts.get(before, _JUMP), place._replace(function=name), before)

    def finish(self) -> CompilerLog:
        """Records name a frame by its number, and only its metrics give its function."""
        log = self.log
        functions = {each.frame: each.function for each in log.compilations if each.function}
        log.breaks = [*(log.breaks or self._unlogged_breaks(functions)), *self.failures]
        for index, found in enumerate(log.breaks):
            if found.skips or found.frame in self.empty:
                log.breaks[index] = found._replace(
                    skips=True, skipped=found.skipped or functions.get(found.frame or "")
                )
        explained = {(each.frame, each.number) for each in log.guards}
        again = dict.fromkeys((each.frame, each.number) for each in log.compilations if each.number and each.function)
        log.guards += [FailedGuard(None, "", *each) for each in again if each not in explained]
        # Before torch 2.7 the limit has no record, and shows as a failed guard that no compilation follows.
        log.limits += [each for each in log.guards if (each.number or 0) >= _USUAL_LIMIT and each[2:4] not in again]
        for failed in (log.guards, log.limits):
            failed[:] = [each._replace(function=functions.get(each.frame or "")) for each in failed]
        return log


def read(content: Content) -> list[Profile]:
    reader, unread = _Reader(), 0
    for found in _records(content):
        unread += 1
        with suppress(*_DAMAGE):
            payload = found[2].decode(errors="replace").replace("\r", "").replace("\n\t", "\n").strip()
            reader.add(json.loads(found[1]), payload)
            unread -= 1
    if not (log := reader.finish()):
        raise AdvisorError("it is a TORCH_TRACE log in which no compilation ended")
    warnings: list[str] = [Incomplete(f"{plural(unread, 'damaged record')} of the compiler's log could not be read.")]
    return [Profile("log", "torch-trace", compiler=log, warnings=warnings[:unread])]
