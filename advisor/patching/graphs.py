"""The statements of a training step, and whether a CUDA graph can stand in for them: it replays no Python."""

import re
from collections.abc import Iterator
from functools import cached_property

import libcst as cst

from advisor.patching.project import Project
from advisor.patching.source import (
    Left,
    Source,
    argument,
    assignment,
    callee,
    dotted,
    find,
    last_name,
    method,
    only,
    rebinds,
    targets,
    walk,
)

_CLIPS = ("torch.nn.utils.clip_grad_norm_", "torch.nn.utils.clip_grad_value_")
_JUMPS = (cst.Break, cst.Continue, cst.Return, cst.Yield, cst.Await, cst.Try, cst.Del, cst.Global, cst.Nonlocal)
_COLLECTS = ("append", "extend", "update", "add", "pop", "print", "register_hook")
_RECORDS = ("append", "update", "add", "add_scalar", "log")
_NO_GRAD = ("torch.no_grad", "torch.inference_mode")
_FILLS = ("fill_", "zero_")
_FACTORIES = ("torch.full", "torch.zeros", "torch.ones", "torch.randn", "torch.rand")
_REWIRES = ("load_state_dict", "requires_grad_", "add_param_group", "setattr")


def _names(source: Source, *within: cst.CSTNode) -> list[str]:
    """The variables that are read, in order."""
    found = dict.fromkeys(each.value for each in find(cst.Name, *within))
    augmented = {dotted(each.target) for each in find(cst.AugAssign, *within)}
    return [name for name in found if name in augmented or source.reads(name, *within)]


def _assigned(*within: cst.CSTNode) -> list[str]:
    return list(dict.fromkeys(filter(None, map(dotted, targets(*within)))))


def _name(function: cst.FunctionDef | cst.Lambda) -> str:
    return function.name.value if isinstance(function, cst.FunctionDef) else "<lambda>"


def _recorder(statement: cst.BaseStatement) -> cst.BaseExpression | None:
    """The meter, list or logger, on a line that only hands it something."""
    return method(line.value, *_RECORDS) if isinstance(line := only(statement), cst.Expr) else None


class Step:
    """From the first call of a model to the last optimizer's step, all in the body of one loop.

    A `wide` one also holds the lines before these that prepare labels or noise.
    """

    def __init__(self, project: Project, wide: bool = False) -> None:
        self._project, places = project, project.places
        if not places.optimizers or not places.calls or not all(each.stepped for each in places.optimizers):
            raise Left("no loop in your files steps an optimizer")
        last = places.optimizers[-1].stepped[-1]
        self.source = source = project.source(last.path)
        calls = source.calls_at(last.line)
        if not calls or not (loops := source.loops(calls[0])) or not isinstance(loops[-1].body, cst.IndentedBlock):
            raise Left("the step is not the body of a loop", last.path, last.line)
        self.loop, self._block = loops[-1], list(loops[-1].body.body)
        own = self.optimizers = [each.stepped[-1].names[0] for each in places.optimizers if each.stepped[-1].names]
        steps = (call for call in find(cst.Call, self.loop) if dotted(argument(call, "optimizer", 0) or call) in own)
        self._scalers = {dotted(scaler) for call in steps if (scaler := method(call, "step"))} - {None}
        stacks = [*(call.stack for call in places.calls), *places.backwards, *(o.stepped for o in places.optimizers)]
        held = [self._holding([f.line for f in stack if f.path == source.path]) for stack in stacks]
        if -1 in held or len(self.optimizers) < len(places.optimizers):
            raise source.left(self.loop, "the step's passes are not all in this loop's body")
        self._readers: list[cst.BaseStatement] = []  # of values, which are read after the graph instead
        self.deferred: dict[str, cst.Call] = {}  # `name = tensor.item()`: the graph hands out the tensor
        first, last_held = min(held), max(held)
        while wide and first and self._prepares(self._block[first - 1], self._block[first : last_held + 1]):
            first -= 1
        self.statements = self._between(first, last_held)
        self._check_statements()
        self.inputs = self._inputs()
        self.outputs = self._outputs()

    def _holding(self, lines: list[int]) -> int:
        return next((n for n, each in enumerate(self._block) if set(lines) & set(self.source.lines(each))), -1)

    def _of_scaler(self, node: cst.CSTNode, *methods: str) -> bool:
        return dotted(method(node, *methods) or node) in self._scalers

    def _between(self, first: int, last: int) -> list[cst.BaseStatement]:
        """With their neighbours that reset something, and without the lines that report, which can as well follow."""

        def resets(place: int) -> bool:
            calls = find(cst.Call, *self._block[max(0, place) : place + 1])
            return any(method(call, "zero_grad") or self._of_scaler(call, "update") for call in calls)

        if not any(
            self._project.each_step(self.source, call)
            for call in find(cst.Call, self.loop)
            if method(call, "zero_grad")
        ):
            raise self.source.left(self.loop, "the gradients are not cleared in every step")
        while resets(last + 1):
            last += 1
        found = self._block[first - resets(first - 1) : last + 1]
        readers = self._readers
        for each in found:
            follows = any(self.source.reads(name, each) for name in _assigned(*readers))
            records = _recorder(each) and any(self.source.reads(name, each) for name in _assigned(*found))
            readers += [each] * bool(follows or records or any(method(call, "item") for call in find(cst.Call, each)))
        for reader in readers:
            rest = found[found.index(reader) + 1 :]
            read = set(_names(self.source, reader)) - set(_assigned(*readers))
            filled = {dotted(method(call, *_FILLS) or call) for call in find(cst.Call, *rest)}
            stale = any(name in filled or rebinds(name, *rest) for name in read)
            name, value = assignment(reader) or (None, None)
            is_plain = isinstance(name, cst.Name) and not rebinds(name.value, *rest)
            is_used = is_plain and self.source.reads(_assigned(reader)[0], *rest)
            if stale and is_plain and not is_used and isinstance(value, cst.Call) and method(value, "item"):
                self.deferred[_assigned(reader)[0]] = value
            elif stale or not self._only_reports(reader, [each for each in found if each not in readers]):
                raise self.source.left(reader, "a graph cannot hold this read of a value")
            else:
                found.remove(reader)
        return found

    def _only_reports(self, reader: cst.BaseStatement, step: list[cst.BaseStatement]) -> bool:
        """It can run after the step: it steers nothing, and touches no tensor or object that the step changes."""
        trained = {*self._project.model_names, *self.optimizers}
        nodes = list(walk(reader))
        written = [each.value if isinstance(each, cst.Subscript) else each for each in targets(reader)]
        written += filter(None, [_recorder(reader)])
        return not (
            any(isinstance(each, _JUMPS) or dotted(each) in trained for each in nodes)
            or any(
                re.search(r"^(backward|step)$|[^_]_$", last_name(call.func) or "") for call in find(cst.Call, reader)
            )
            or any(self.source.reads(name, *step) for name in filter(None, map(dotted, written)))
        )

    def _prepares(self, statement: cst.BaseStatement, step: list[cst.BaseStatement]) -> bool:
        """It takes a batch's size or makes a tensor on the device, for the step alone."""
        source, (name, value) = self.source, assignment(statement) or (None, None)
        if not (isinstance(name, cst.Name) and isinstance(value, cst.Call) and len(find(cst.Call, value)) == 1):
            return False
        if source.meaning(value) in _FACTORIES and argument(value, "device"):
            return True
        is_size = method(value, "size") or source.meaning(value) == "builtins.len"
        return bool(is_size) and set(source.uses(name.value, name)) <= set(source.reads(name.value, *step))

    def _check_statements(self) -> None:
        source = self.source
        if self._scalers and not any(self._of_scaler(call, "update") for call in find(cst.Call, *self.statements)):
            raise source.left(self.statements[-1], "the GradScaler is not updated right after the step")
        for node in (node for statement in self.statements for node in walk(statement)):
            if isinstance(node, (*_JUMPS, cst.If, cst.While)) and not self._is_fixed(node):
                raise source.left(node, "a graph cannot hold this branch")
            if isinstance(node, cst.Expr):
                steps = dotted(method(node.value, "step") or node) in self.optimizers
                steps |= self._of_scaler(node.value, "unscale_", "step", "update")
                steps |= dotted(method(node.value, *_FILLS) or node) in _assigned(*self.statements)
                if not (steps or method(node.value, "backward", "zero_grad") or source.meaning(node.value) in _CLIPS):
                    raise source.left(node, "a graph would not repeat what this line does in Python")

    def _is_fixed(self, node: cst.CSTNode) -> bool:
        """A branch on settings goes the same way throughout the loop."""
        varies = isinstance(node, cst.If) and any(rebinds(name, self.loop) for name in _names(self.source, node.test))
        return isinstance(node, cst.If) and not varies

    def _inputs(self) -> list[str]:
        made: set[str] = set()
        found: dict[str, None] = {}
        for line in find(cst.SimpleStatementLine, *self.statements) + find(cst.WithItem, *self.statements):
            own = {dotted(name) for each in find(cst.CompFor, line) for name in find(cst.Name, each.target)}
            found |= dict.fromkeys(
                n for n in _names(self.source, line) if n not in made | own and rebinds(n, self.loop)
            )
            made |= set(_assigned(line))
        tensors = {name for call in self._project.places.calls for name in call.tensors}
        for name in found:
            if name not in tensors or name in map(
                dotted, (each.target for each in find(cst.AugAssign, *self.statements))
            ):
                raise self.source.left(
                    self.statements[0], f"`{name}` changes from step to step, and is no batch on the GPU"
                )
        return list(found)

    def _outputs(self) -> list[str]:
        inside = {node for statement in self.statements for node in walk(statement)}
        found = []
        for target in targets(*self.statements):
            if not (name := dotted(target)):
                raise self.source.left(target, "a graph would not repeat this assignment")
            if "." in name or name in self.inputs or any(use not in inside for use in self.source.uses(name, target)):
                found.append(name)
        return list(dict.fromkeys(found))

    @property
    def lines(self) -> dict[str, tuple[str, int]]:
        """Those that run within the graph, by `path:line`."""
        outside = [*((self.source, each) for each in self._readers), *(set(self._between_passes) - set(self._inner))]
        moved = {(source.path, line) for source, node in outside for line in source.lines(node)}
        ran = ((path, line) for path, lines in self._project.places.inner.items() for line in lines)
        return {f"{path}:{line}": (path, line) for path, line in ran if (path, line) not in moved}

    @cached_property
    def _inner(self) -> list[tuple[Source, cst.CSTNode]]:
        """The user's functions that run within the statements, and not only for the lines that move behind them."""
        used = {name.value for name in find(cst.Name, *self.statements, *(f.body for _, f in self._between_passes))}
        only_readers = {last_name(call.func) for call in find(cst.Call, *self._readers)} - used
        return [(source, each) for source, each in self._between_passes if _name(each) not in only_readers]

    @cached_property
    def _between_passes(self) -> list[tuple[Source, cst.FunctionDef | cst.Lambda]]:
        found = []
        for path, lines in self._project.places.inner.items():
            source = self._project.source(path)
            functions: list[cst.FunctionDef | cst.Lambda] = [*find(cst.FunctionDef, source.module)]
            for function in functions + find(cst.Lambda, source.module):
                if not source.own_lines(function).isdisjoint(lines) and self.loop not in walk(function):
                    found.append((source, function))
        return found

    def _live_graphs(self) -> Iterator[Left]:
        """A result that still has its autograd graph ties the gradients to another stream, and a capture then fails."""
        source, outermost = self.source, [*self.source.loops(self.loop), self.loop][0]
        models = self._project.model_names
        inside = {node for statement in self.statements for node in walk(statement)}
        for call in (call for call in find(cst.Call, outermost) if callee(call) in models and call not in inside):
            blocks = [item.item for each in source.above(call) if isinstance(each, cst.With) for item in each.items]
            if any(source.meaning(each) in _NO_GRAD for each in blocks):
                continue
            names = _assigned(statement := source.statement(call))
            others = [each for each in source.siblings(statement) if each not in inside and _assigned(each)]
            if any(name not in self.outputs or source.reads(name, *others) for name in names):
                yield source.left(call, "this result keeps its gradients, which would make the next capture fail")

    def doubts(self) -> Iterator[Left]:
        if self._project.places.host_random:
            yield self.source.left(self.statements[0], "the CPU draws random numbers, which a graph would repeat")
        yield from self._live_graphs()
        inner = self._inner
        for source, function in inner:
            effects = [each for each in targets(function) if isinstance(getattr(each, "value", None), cst.Attribute)]
            effects += [each for each in targets(function) if isinstance(each, cst.Attribute)]
            effects += [*find(cst.Global, function), *find(cst.Nonlocal, function)]
            for call in (call for call in find(cst.Call, function) if last_name(call.func) in _COLLECTS):
                effects += [call] * isinstance(method(call, *_COLLECTS), cst.Attribute)
            yield from (source.left(each, "a graph would not repeat this change of state") for each in effects[:1])
        for source, part in [*((self.source, each) for each in self.statements), *inner]:
            fetches = (call for call in find(cst.Call, part) if source.meaning(call) == "builtins.next")
            yield from (source.left(call, "a graph would not fetch the next value") for call in fetches)
        code = [*self.statements, *(function for _, function in inner)]
        values = {None, *self.inputs, *_assigned(*code)}  # their methods, such as `sum`, are no state
        methods = {call.func for call in find(cst.Call, *code) if dotted(getattr(call.func, "value", call)) in values}
        read = {each.attr.value for each in find(cst.Attribute, *code) if each not in methods}
        read |= {"data", "requires_grad", "p"}
        free = {
            name for source, function in inner for name in _names(source, function) if name not in _assigned(function)
        }
        free -= {each.name.value for _, function in inner for each in find(cst.Param, function)}
        yield from self._changes(read, free, {node for each in code for node in walk(each)})

    def _changes(self, attributes: set[str], variables: set[str], inside: set[cst.CSTNode]) -> Iterator[Left]:
        """What the rest of the loop may do to anything that the graph took as fixed."""
        models = self._project.model_names
        held = set(_names(self.source, *self.statements)) - set(self.inputs) | variables
        for source, code in self._project.later((self.source, self.loop)):
            stored = [each.value if isinstance(each, cst.Subscript) else each for each in targets(code)]
            found = [each for each in stored if isinstance(each, cst.Attribute) and each.attr.value in attributes]
            others: list[cst.CSTNode] = [each for each in stored if code is self.loop and dotted(each) in variables]
            others += [each for each in find(cst.Attribute, code) if each.attr.value == "grad"]
            shared = (each for line in find(cst.Global, code) for each in line.names)
            others += [each for each in shared if each.name.value in held | attributes]
            changed = [each.value for each in find(cst.Subscript, *targets(code))]
            changed += filter(None, (method(call, *_COLLECTS) for call in find(cst.Call, code)))
            others += [each for each in changed if dotted(each) in held]
            for call in find(cst.Call, code):
                moves = dotted(method(call, "to", "cpu", "cuda", "half", "float", "apply") or call) in models
                others += [call] * (moves or last_name(call.func) in _REWIRES)
            outside = [each for each in (*found, *others) if each not in inside]
            yield from (
                source.left(each, "a graph would not see what this line changes or reads") for each in outside[:1]
            )
