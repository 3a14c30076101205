"""Where in the program a call was made: its operator, range or module, and the user's own function."""

import re
import sys
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import polars as pl
from msgspec import Struct

from advisor.common.names import BACKWARD_NODE, COMPILE, LOADER, RUNNER_FILE, STEP_MARK

MODULE = "nn.Module: "
_SAVE = re.compile(r"\btorch[/\\]serialization\.py\(\d{1,7}\): save$")
_FRAME = re.compile(r"([^;]{1,300}?\.py)\((\d{1,7})\): ([^;]{1,200})")
_LIBRARIES = frozenset(sys.stdlib_module_names) | {
    *("torch", "torchvision", "triton", "numpy", "transformers", "diffusers", "accelerate", "timm", "peft", "tqdm"),
    *("lightning", "pytorch_lightning", "deepspeed", "vllm", "sglang", "IPython", "ipykernel", "einops"),
}
_BARE_NODES = ("Backward", "Backward0", "Backward1", "::AccumulateGrad")  # old releases record no range around them
# A pipeline schedule's ranges for the gradients of inputs and of weights, which may be written without autograd.
_SCHEDULED_BACKWARD = re.compile(r"\w\([BW]\)$|^Backward \d+$|^PP:\d+[BIW]\d+$")
_OWN_NAMES = {"test", "profile", "code", "trace", "token", "parser", "select"}  # as likely the user's as Python's


class Context(Struct, frozen=True, gc=False):
    end: int = 2**63
    op: str | None = None
    shapes: str | None = None
    outer: str | None = None
    outer_end: int = 0
    scope: str | None = None
    site: str | None = None
    phase: str | None = None


class Stretch(NamedTuple):
    start: int
    end: int
    kind: str  # loader, compile, or profiler for its own housekeeping
    name: str


@lru_cache(maxsize=65536)
def user_site(stack: str) -> str | None:
    """The first frame outside known libraries, as "file:line in function". A file's own frame may have no line."""
    for path, line, function in _FRAME.findall(stack[:5000]):
        path = path.replace("\\", "/").strip()
        top = path.split("/")[0].removesuffix(".py")
        installed = re.search(r"-packages/|/lib/python\d|\bc[a-z2-7]{51}\.py$", path) or RUNNER_FILE.search(path)
        if not installed and top not in _LIBRARIES - _OWN_NAMES:
            return path if (line, function) == ("1", "<module>") else f"{path}:{line} in {function}"
    return None


@lru_cache(maxsize=4096)
def _of_a_range(name: str) -> tuple[str, str | None]:
    """Its scope, and the phase that it names."""
    is_optimizer = re.match(r"(?i)optim(?:izer)?(?:[._ ]step|$)", name)
    phase = "optimizer" if is_optimizer else "backward" if _SCHEDULED_BACKWARD.search(name) else None
    return re.sub(r"^nn\.Module: |[_#]\d+$", "", name), phase


def _enter(parent: Context, end: int, name: str, kind: str, shapes: str | None, stack: str | None) -> Context:
    op, op_shapes, outer, outer_end = parent.op, parent.shapes, parent.outer, parent.outer_end
    scope, site, phase = parent.scope, parent.site, parent.phase
    if kind == "op":
        if outer is None or not outer.startswith(("aten::", "autograd::")):
            outer, outer_end = name, end
        op, op_shapes, site = name, shapes, (stack and user_site(stack)) or site
        phase = phase or ("backward" if name.startswith(BACKWARD_NODE) or name.endswith(_BARE_NODES) else None)
    elif kind == "python" and not name.startswith(MODULE):
        site, scope = user_site(name) or site, "torch.save" if _SAVE.search(name) else scope
    elif not name.startswith(STEP_MARK):
        scope, named = _of_a_range(name)
        phase = named or phase
    return Context(end, op, op_shapes, outer, outer_end, scope, site, phase)


def nested(events: pl.DataFrame, *kinds: str) -> pl.DataFrame:
    """Those of some kinds, and of the far more Python frames only modules, saves and the user's own. Outer first."""
    is_frame = pl.col("kind") == "python"
    frames = events.filter(is_frame)["name"].unique().to_list()
    kept = [name for name in frames if name.startswith(MODULE) or user_site(name) or _SAVE.search(name)]
    wanted = pl.col("kind").is_in(kinds) | (is_frame & pl.col("name").is_in(kept))
    return events.filter(wanted).sort("start", "end", descending=[False, True], maintain_order=True)


def locate(events: pl.DataFrame, moments: list[tuple[int, int]]) -> list[Context]:
    """The context at each (time, thread), given in time order."""
    stacks: dict[int, list[Context]] = defaultdict(lambda: [Context()])
    rows = nested(events, "op", "range").select("start", "end", "thread", "name", "kind", "shapes", "site").rows()
    found, position = [], 0
    for time, thread in moments:
        while position < len(rows) and rows[position][0] <= time:
            start, end, owner, name, kind, shapes, site = rows[position]
            position += 1
            if end >= time:
                stack = stacks[owner]
                while stack[-1].end <= start:
                    stack.pop()
                stack.append(_enter(stack[-1], end, name, kind, shapes, site))
        stack = stacks[thread]
        while stack[-1].end < time:
            stack.pop()
        found.append(stack[-1])
    return found


def stretches(events: pl.DataFrame) -> list[Stretch]:
    """Stretches of host time with a known cause, in order and not overlapping."""
    named = events.filter(pl.col("kind").is_in(["op", "range", "overhead"]))
    kinds = {}
    for name, kind in named.select("name", "kind").unique().rows():
        if kind == "overhead":
            kinds[name] = None if "Command Buffer" in name else "profiler"
        else:
            kinds[name] = "loader" if LOADER.search(name) else "compile" if COMPILE.search(name) else None
    hits = named.filter(pl.col("name").is_in([name for name, kind in kinds.items() if kind]))
    found: list[Stretch] = []
    for start, end, name in sorted(hits.select("start", "end", "name").rows(), key=lambda row: (row[0], -row[1])):
        if not found or start >= found[-1].end:
            found.append(Stretch(start, end, str(kinds[name]), name))
    return found
