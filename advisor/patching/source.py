"""One parsed file, and the questions that a patch asks of it."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

import libcst as cst
from libcst import metadata

_N = TypeVar("_N", bound=cst.CSTNode)
LOOPS = (cst.For, cst.While)
_SCOPES = (cst.FunctionDef, cst.Lambda, cst.ClassDef, cst.Module)
_BLOCKS = (cst.IndentedBlock, cst.Module)
_ONE_LINE = cst.Module([])


class Left(Exception):
    """A place that is not certain, and so stays as it is."""

    def __init__(self, why: str, path: str | None = None, line: int | None = None) -> None:
        super().__init__(why)
        self.why, self.place = why, f"{path}:{line}" if line else path


def text(node: cst.CSTNode) -> str:
    return _ONE_LINE.code_for_node(node)


def walk(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    waiting = [node]
    while waiting:
        yield (each := waiting.pop())
        waiting += reversed(each.children)


def find(kind: type[_N], *within: cst.CSTNode) -> list[_N]:
    return [each for node in within for each in walk(node) if isinstance(each, kind)]


def dotted(node: cst.CSTNode) -> str | None:
    """`self.model` as text. None for anything but names and dots."""
    if isinstance(node, cst.Attribute):
        return (head := dotted(node.value)) and f"{head}.{node.attr.value}"
    return node.value if isinstance(node, cst.Name) else None


def callee(call: cst.Call) -> str:
    """`model`, for `model(x)` and for `model.forward(x)`."""
    return (dotted(call.func) or "").removesuffix(".forward")


def last_name(node: cst.CSTNode) -> str | None:
    return node.attr.value if isinstance(node, cst.Attribute) else dotted(node)


def is_literal(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.BaseNumber | cst.SimpleString) or dotted(node) in ("True", "False", "None")


def method(node: cst.CSTNode, *names: str) -> cst.BaseExpression | None:
    """The object, if this is a call of one of these methods."""
    if isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) and node.func.attr.value in names:
        return node.func.value
    return None


def argument(call: cst.Call, name: str, position: int | None = None) -> cst.BaseExpression | None:
    plain = [each.value for each in call.args if not each.keyword and not each.star]
    named = [each.value for each in call.args if each.keyword and each.keyword.value == name]
    return next(iter(named or ([] if position is None else plain[position:])), None)


def only(statement: cst.CSTNode) -> cst.BaseSmallStatement | None:
    """What a line holds, unless it is compound or has a semicolon."""
    return statement.body[0] if isinstance(statement, cst.SimpleStatementLine) and len(statement.body) == 1 else None


def assignment(statement: cst.CSTNode) -> tuple[cst.BaseExpression, cst.BaseExpression] | None:
    """The target and the value of a line that is one plain assignment."""
    found = only(statement)
    return (found.targets[0].target, found.value) if isinstance(found, cst.Assign) and len(found.targets) == 1 else None


def _unpacked(target: cst.CSTNode) -> Iterator[cst.CSTNode]:
    if isinstance(target, cst.Tuple | cst.List):
        for element in target.elements:
            yield from _unpacked(element.value)
    else:
        yield target


def targets(*within: cst.CSTNode) -> list[cst.CSTNode]:
    """All that is assigned to or deleted: names, attributes and subscripts."""
    kinds = (cst.AssignTarget, cst.AugAssign, cst.AnnAssign, cst.For, cst.NamedExpr, cst.Del)
    nodes = [each for node in within for each in walk(node)]
    found: list[cst.CSTNode] = [each.target for each in nodes if isinstance(each, kinds)]
    found += [each.name for each in nodes if isinstance(each, cst.AsName)]
    return [part for target in found for part in _unpacked(target)]


def rebinds(name: str, *within: cst.CSTNode) -> bool:
    """Whether the name, or what it is an attribute of, is assigned to."""
    return any(f"{name}.".startswith(f"{dotted(target)}.") for target in targets(*within))


class Source:
    def __init__(self, path: str, content: bytes) -> None:
        self.path, self.content = path, content
        try:
            self.module = cst.parse_module(content)
        except (cst.ParserSyntaxError, SyntaxError, UnicodeError, RecursionError) as error:
            raise Left("it cannot be parsed", path, getattr(error, "raw_line", None)) from error
        self._wrapper = metadata.MetadataWrapper(self.module, unsafe_skip_copy=True)

    @cached_property
    def _positions(self) -> Mapping[cst.CSTNode, Any]:
        return self._wrapper.resolve(metadata.PositionProvider)

    @cached_property
    def _parents(self) -> Mapping[cst.CSTNode, cst.CSTNode]:
        return {child: node for node in walk(self.module) for child in node.children}

    @cached_property
    def _scopes(self) -> Mapping[cst.CSTNode, Any]:
        return self._wrapper.resolve(metadata.ScopeProvider)

    def line(self, node: cst.CSTNode) -> int:
        return int(self._positions[node].start.line)

    def lines(self, node: cst.CSTNode) -> range:
        return range(self.line(node), self._positions[node].end.line + 1)

    def own_lines(self, function: cst.FunctionDef | cst.Lambda) -> set[int]:
        """Those that run only when it is called."""
        inner = [*(each.body for each in find(cst.FunctionDef, function.body)), *find(cst.Lambda, function.body)]
        return set(self.lines(function.body)).difference(*map(self.lines, inner))

    def left(self, node: cst.CSTNode, why: str) -> Left:
        return Left(why, self.path, self.line(node))

    def parent(self, node: cst.CSTNode) -> cst.CSTNode:
        return self._parents[node]

    def above(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while node in self._parents:
            yield (node := self._parents[node])

    def scope(self, node: cst.CSTNode) -> cst.CSTNode:
        return next(each for each in self.above(node) if isinstance(each, _SCOPES))

    def statement(self, node: cst.CSTNode) -> cst.BaseStatement:
        """The line or compound statement that holds it."""
        found = next(each for each in (node, *self.above(node)) if isinstance(self._parents.get(each), _BLOCKS))
        assert isinstance(found, cst.BaseStatement)
        return found

    def siblings(self, statement: cst.CSTNode) -> list[cst.BaseStatement]:
        block = self.parent(statement)
        assert isinstance(block, _BLOCKS)
        return list(block.body)

    def loops(self, node: cst.CSTNode) -> list[cst.For | cst.While]:
        """Those around it in its own function, the outermost first."""
        scope = self.scope(node)
        return [each for each in self.above(node) if isinstance(each, LOOPS) and self.scope(each) is scope][::-1]

    @cached_property
    def calls(self) -> list[cst.Call]:
        return find(cst.Call, self.module)

    def calls_at(self, line: int) -> list[cst.Call]:
        return [call for call in self.calls if line in self.lines(call)]

    def meaning(self, node: cst.CSTNode) -> str | None:
        """What a name stands for, through the file's imports: `F.relu` is `torch.nn.functional.relu`."""
        node = node.func if isinstance(node, cst.Call) else node
        found = self._scopes[node].get_qualified_names_for(node) if dotted(node) and node in self._scopes else ()
        names = {each.name if each.source != metadata.QualifiedNameSource.LOCAL else None for each in found}
        return names.pop() if len(names) == 1 else None

    def calls_of(self, *names: str) -> list[cst.Call]:
        return [call for call in self.calls if self.meaning(call) in names]

    def reads(self, name: str, *within: cst.CSTNode) -> list[cst.BaseExpression]:
        """Of a variable, or of a name with dots. An augmented assignment is no read."""
        written = set(targets(*within))

        def is_read(node: cst.CSTNode) -> bool:
            parent = self.parent(node)
            labels = (getattr(parent, "attr", None), getattr(parent, "keyword", None), getattr(parent, "name", None))
            return node not in written and node not in labels

        named: list[cst.BaseExpression] = [*find(cst.Attribute if "." in name else cst.Name, *within)]
        return [each for each in named if dotted(each) == name and is_read(each)]

    def uses(self, name: str, at: cst.CSTNode) -> list[cst.BaseExpression]:
        """The reads of the variable that `name` is at that place, also from the functions inside its scope."""
        root = name.partition(".")[0]
        own = self._scopes[at][root]
        return [each for each in self.reads(name, self.module) if self._scopes[each][root] == own]

    def value_of(self, node: cst.BaseExpression) -> cst.BaseExpression:
        """What a variable is given, if that happens at just one place; or else the node itself."""
        bindings = list(self._scopes[node][node.value]) if isinstance(node, cst.Name) else []
        if len(bindings) == 1 and isinstance(bound := getattr(bindings[0], "node", None), cst.Name):
            found = assignment(self.statement(bound))
            return found[1] if found and found[0] is bound else node
        return node

    def imported(self, module: str) -> tuple[cst.SimpleStatementLine, str] | None:
        """The line that imports a module for the whole file, and the name that it gives it."""
        for line in (line for line in self.module.body if isinstance(line, cst.SimpleStatementLine)):
            for each in line.body:
                if isinstance(each, cst.Import | cst.ImportFrom) and not isinstance(each.names, cst.ImportStar):
                    head = f"{text(each.module)}." if isinstance(each, cst.ImportFrom) and each.module else ""
                    for alias in each.names:
                        if head + alias.evaluated_name == module:
                            return line, alias.evaluated_alias or alias.evaluated_name
                        if not head and not alias.asname and alias.evaluated_name.startswith(f"{module}."):
                            return line, module
        return None

    @property
    def torch(self) -> str:
        """An edit that needs it also imports it."""
        return found[1] if (found := self.imported("torch")) else "torch"

    def fresh(self, name: str) -> str:
        taken = {each.value for each in find(cst.Name, self.module)}
        while name in taken:
            name += "_"
        return name
