"""Keeps a script's own profiler off: it would slow the steps that are timed, and two cannot run at once."""

import sys
from typing import Any

import torch
from torch.autograd.profiler_util import EventList


def _nothing(*_: Any, **__: Any) -> None:
    return None


def _no_events(*_: Any, **__: Any) -> Any:
    return EventList()


def _say_so(_: Any) -> None:
    print("advisor: the script's own profiler is kept off, and writes no trace", file=sys.stderr)


def keep_off() -> None:
    """Whoever imported the class before this keeps the real one."""
    idle = dict.fromkeys(("stop", "step", "export_chrome_trace", "export_stacks", "export_memory_timeline"), _nothing)
    methods = {**idle, "start": _say_so, "events": _no_events, "key_averages": _no_events}
    vars(torch.profiler)["profile"] = type("profile", (torch.profiler.profile,), methods)
