"""Builds the operator tree from a timeline's host events, and finds the operator call behind each launch."""

import re
from collections import defaultdict
from functools import lru_cache

import polars as pl
from msgspec import Struct

from advisor.derive.context import MODULE, nested, user_site
from advisor.derive.operators import arguments, costs
from advisor.model.operators import MATRIX_FAMILIES, Operator

_BACKWARD = "autograd::engine::evaluate_function: "
_DEEPEST = 40  # operators nest a dozen deep; more is a damaged trace


class OperatorCall(Struct, eq=False):
    name: str
    inputs: str | None
    parent: "OperatorCall | None"
    module: str | None
    site: str | None
    forward: "OperatorCall | None" = None
    gradient_of: str | None = None
    recomputed: bool = False
    depth: int = 0
    delegates: bool = False  # an operator inside it does its arithmetic, and is counted in its place
    node: Operator | None = None


# An event's end; and within it, the innermost call, the modules and the user's own line.
_Place = tuple[int, OperatorCall | None, str | None, str | None]


@lru_cache(maxsize=4096)
def _within(module: str | None, frame: str) -> str:
    return "/".join(filter(None, (module, re.sub(r"_\d+$", "", frame[len(MODULE) :]))))[-1000:]


def _stem(name: str) -> str:
    """The same for `aten::native_layer_norm` and `NativeLayerNormBackward0`."""
    return re.sub(r"^aten::|Backward\d*$|_", "", name).lower()


def _owner(call: OperatorCall) -> OperatorCall:
    """The call that a launch is counted for: a library's convolution has no settings of its own, its caller has."""
    outer = call if costs.family(call.name) else None
    enclosing = call.parent
    while outer is None and enclosing:
        outer = enclosing if costs.family(enclosing.name) in MATRIX_FAMILIES else None
        enclosing = enclosing.parent
    if outer and costs.family(outer.name) in MATRIX_FAMILIES:
        enclosing = outer.parent
        while enclosing:
            enclosing.delegates, enclosing = True, enclosing.parent
    return outer or call


class Tree:
    def __init__(self) -> None:
        self._nodes: dict[tuple[object, ...], Operator] = {}
        # By sequence number, and by whether it ran inside a backward pass, whose thread has its own numbers.
        self._forwards: dict[tuple[int, bool], OperatorCall] = {}

    def _forward(self, sequence: int, gradient_of: str) -> OperatorCall | None:
        plain, recomputed = (self._forwards.get((sequence, inside)) for inside in (False, True))
        if recomputed and _stem(recomputed.name) == _stem(gradient_of):
            return recomputed
        return plain

    def _call(self, place: _Place, name: str, inputs: str | None, sequence: int | None) -> OperatorCall:
        _, parent, module, site = place
        if parent and parent.depth >= _DEEPEST:
            parent = parent.parent
        call = OperatorCall(name, inputs, parent, module, site)
        if parent:
            call.forward, call.gradient_of, call.depth = parent.forward, parent.gradient_of, parent.depth + 1
            call.recomputed = parent.recomputed
        if name.startswith(_BACKWARD):
            call.gradient_of, call.recomputed = name.removeprefix(_BACKWARD), False
            call.forward = None if sequence is None else self._forward(sequence, call.gradient_of)
        elif sequence is not None and name != call.gradient_of:
            # Operators that record no gradient repeat the next one's number, so the last with a number owns it.
            self._forwards[sequence, call.gradient_of is not None] = call
            # Only an operator that records a gradient gets a number, and a gradient's own operators record none.
            call.recomputed = call.gradient_of is not None
        return call

    def locate(self, host: pl.DataFrame, moments: list[tuple[int, int]]) -> list[OperatorCall | None]:
        """The call that owns a launch at each (time, thread), given in time order."""
        stacks: dict[int, list[_Place]] = defaultdict(lambda: [(2**63, None, None, None)])
        columns = "start", "end", "thread", "name", pl.col("kind") == "python", "inputs", "sequence", "site"
        rows, position, found = nested(host, "op").select(columns).rows(), 0, []
        for time, thread in moments:
            while position < len(rows) and rows[position][0] <= time:
                start, end, owner, name, is_frame, inputs, sequence, frames = rows[position]
                position += 1
                stack = stacks[owner]
                while stack[-1][0] <= start:
                    stack.pop()
                _, call, module, site = stack[-1]
                if not is_frame:
                    site = (frames and user_site(frames)) or site
                    call = self._call((end, call, module, site), name, inputs, sequence)
                elif name.startswith(MODULE):
                    module = _within(module, name)
                else:
                    site = user_site(name) or site
                stack.append((end, call, module, site))
            stack = stacks[thread]
            while stack[-1][0] < time:
                stack.pop()
            found.append((call := stack[-1][1]) and _owner(call))
        return found

    def node(self, call: OperatorCall, linked: bool = True) -> Operator:
        """Inputs are parsed only here, so only for the calls that lead to GPU work."""
        if linked and call.node:
            return call.node
        parent = self.node(call.parent, linked) if call.parent else None
        # One link is enough: a second derivative's chain can be as long as the program.
        forward = self.node(call.forward, linked=False) if call.forward and linked else None
        module = call.module or (forward.module if forward else None)
        site = forward.site if forward and forward.site else call.site
        key = (call.name, call.inputs, parent, module, site, forward, call.gradient_of, call.recomputed)
        if key not in self._nodes:
            self._nodes[key] = Operator(call.name, arguments.parse(call.inputs), *key[2:])
        if linked:
            call.node = self._nodes[key]
        return self._nodes[key]
