"""The edits. Each names a node of the original tree, so that any choice of them can be made together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from typing import Any, Literal

import libcst as cst

from advisor.patching.source import Source, assignment, dotted, find, only, text

_LONGEST_CALL = 110  # columns
Lines = list[cst.BaseStatement]
# In this order: a statement is changed, put into blocks, given neighbours, and then moved with them.
Stage = Literal["node", "within", "around", "block", "last"]


@dataclass(frozen=True)
class Edit:
    source: Source
    node: cst.CSTNode
    stage: Stage
    change: Callable[[Any], Any]  # of the node; of its lines; or, for a block, of the lines of each statement
    code: str = ""  # that it adds


class _WithoutTrailingSpace(cst.CSTTransformer):
    def leave_EmptyLine(self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine) -> cst.EmptyLine:
        return updated_node.with_changes(indent=bool(updated_node.comment))


def parsed(code: str) -> Lines:
    """They take the indentation and line ends of the file that they go into."""
    module = cst.parse_module(code.strip("\n") + "\n").visit(_WithoutTrailingSpace())
    return [module.body[0].with_changes(leading_lines=module.header), *module.body[1:]]


def replace(source: Source, node: cst.CSTNode, code: str) -> Edit:
    return Edit(source, node, "node", lambda _: cst.parse_expression(code), code)


def laid_out(source: Source, statement: cst.BaseStatement, function: str, arguments: list[str]) -> str:
    """A call that is to stand in this statement, broken if it would make the line long."""
    depth = sum(isinstance(each, cst.IndentedBlock) for each in source.above(statement))
    listed, indent = ", ".join(arguments), source.module.default_indent
    fits = len(indent.expandtabs(4)) * depth + len(function) + len(listed) <= _LONGEST_CALL
    return f"{function}({listed})" if fits else f"{function}(\n{indent}{listed}\n)"


def call_method(source: Source, node: cst.BaseExpression, name: str, arguments: str = "") -> Edit:
    """`node.name(arguments)`, for a name or a call."""
    call = cst.parse_expression(f"_({arguments})")
    return Edit(source, node, "node", lambda old: call.with_changes(func=cst.Attribute(old, cst.Name(name))), arguments)


def pass_to(source: Source, node: cst.BaseExpression, function: str) -> Edit:
    return Edit(source, node, "node", lambda old: cst.Call(cst.parse_expression(function), [cst.Arg(old)]), function)


def with_keyword(call: cst.Call, name: str, value: str) -> cst.Call:
    """A new one goes last, on a line of its own if the last had one."""
    new = cst.ensure_type(
        cst.parse_expression(f"_(**{value})" if name == "**" else f"_({name}={value})"), cst.Call
    ).args[0]
    if any(each.keyword and each.keyword.value == name for each in call.args):
        same = (
            each.with_changes(value=new.value) if each.keyword and each.keyword.value == name else each
            for each in call.args
        )
        return call.with_changes(args=list(same))
    if not call.args:
        return call.with_changes(args=[new])
    *others, last = call.args
    if new.keyword and last.keyword and "\n" not in text(cst.ensure_type(last.equal, cst.AssignEqual)):
        new = new.with_changes(equal=last.equal)  # some write `lr = 0.1`
    if isinstance(last.value, cst.GeneratorExp) and not last.value.lpar:
        last = last.with_changes(value=last.value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()]))
    trailing = last.comma if isinstance(last.comma, cst.Comma) else None
    end = trailing.whitespace_after if trailing else last.whitespace_after_arg
    gaps = [each.comma.whitespace_after for each in others if isinstance(each.comma, cst.Comma)]
    gaps = gaps or [call.whitespace_before_args]
    gap: cst.BaseParenthesizableWhitespace = cst.SimpleWhitespace(" ")
    if isinstance(gaps[-1], cst.ParenthesizedWhitespace):
        own = end.first_line if isinstance(end, cst.ParenthesizedWhitespace) else cst.TrailingWhitespace()
        gap = gaps[-1].with_changes(first_line=own, empty_lines=[])  # the last one keeps its comment
        if isinstance(end, cst.ParenthesizedWhitespace):
            end = end.with_changes(first_line=cst.TrailingWhitespace())
    new = new.with_changes(**{"comma": cst.Comma(whitespace_after=end)} if trailing else {"whitespace_after_arg": end})
    last = last.with_changes(comma=cst.Comma(whitespace_after=gap), whitespace_after_arg=cst.SimpleWhitespace(""))
    return call.with_changes(args=[*others, last, new])


def keyword(source: Source, call: cst.Call, name: str, value: str) -> Edit:
    return Edit(source, call, "node", lambda old: with_keyword(old, name, value), value)


def _led(statement: cst.CSTNode, lines: Sequence[cst.EmptyLine]) -> Any:
    return statement.with_changes(leading_lines=list(lines))


def leading(statement: cst.CSTNode) -> list[cst.EmptyLine]:
    """The blank lines and comments above it."""
    return list(getattr(statement, "leading_lines", ()))


def blank(count: int = 1) -> list[cst.EmptyLine]:
    return [cst.EmptyLine(indent=False) for _ in range(count)]


def before(source: Source, statement: cst.BaseStatement, code: str) -> Edit:
    """Above the statement's comments. After a compound statement, it takes over the gap that follows that."""
    siblings = source.siblings(statement)
    earlier = siblings[: siblings.index(statement)]

    def change(lines: Lines) -> Lines:
        new = parsed(code)
        if earlier and not isinstance(earlier[-1], cst.SimpleStatementLine):
            gap = next((n for n, line in enumerate(leading(lines[0])) if line.comment), len(leading(lines[0])))
            rest = leading(lines[0])[gap:]
            new[0] = _led(new[0], leading(lines[0])[:gap] + leading(new[0]))
            lines = [_led(lines[0], blank(bool(rest)) + rest), *lines[1:]]
        return [*new, *lines]

    return Edit(source, statement, "around", change, code)


def call_before(source: Source, statement: cst.BaseStatement, name: str, call: str) -> Edit:
    """`name.call`, on a line of its own. With other settings, the variable may hold None."""
    given = filter(None, map(assignment, find(cst.SimpleStatementLine, source.scope(statement))))
    may_lack = any((dotted(target), dotted(value)) == (name, "None") for target, value in given)
    return before(source, statement, f"if {name} is not None:\n    " * may_lack + f"{name}.{call}")


def after(source: Source, statement: cst.BaseStatement, code: str, gap: int = 0) -> Edit:
    def change(lines: Lines) -> Lines:
        first, *rest = parsed(code)
        return [*lines, _led(first, blank(gap) + leading(first)), *rest]

    return Edit(source, statement, "around", change, code)


def after_imports(source: Source, code: str, gap: int = 1) -> Edit:
    """After the first run of imports that leaves torch imported, as they may follow settings of the environment."""
    body = source.module.body
    imports = [n for n, line in enumerate(body) if isinstance(only(line), cst.Import | cst.ImportFrom)]
    found = source.imported("torch")
    start = body.index(found[0]) if found else next(iter(imports), 0)
    paths = [n for n, line in enumerate(body) if (own := only(line)) and text(own).startswith("sys.path.")]
    ahead = takewhile(lambda n: n in imports or n in paths, range(start + 1, len(body)))
    start = max([start, *(n for n in ahead if n in imports)])
    if found or imports or isinstance(getattr(only(body[0]), "value", None), cst.SimpleString):
        return after(source, body[start], code, gap)
    return before(source, body[0], code)


def define(source: Source, code: str, above: cst.CSTNode) -> Edit:
    """A class or function of ours, at the top level, above the statement that holds the node."""
    body = list(source.module.body)
    first = next(
        line
        for line in body
        if isinstance(line, cst.FunctionDef | cst.ClassDef) or line in (above, *source.above(above))
    )

    def change(groups: list[Lines]) -> list[Lines]:
        line, *rest = groups[body.index(first)]
        comments = list(dropwhile(lambda each: not each.comment, leading(line)))
        groups[body.index(first)] = [_led(parsed(code)[0], blank(2)), _led(line, blank(2) + comments), *rest]
        return groups

    return Edit(source, source.module, "last", change, code)


def remove(source: Source, statement: cst.BaseStatement) -> Edit:
    """Its comments stay."""

    def change(groups: list[Lines]) -> list[Lines]:
        place = source.siblings(statement).index(statement)
        kept = [line for gone in groups[place] for line in leading(gone)]
        groups[place] = []
        if following := next(filter(None, groups[place:]), None):
            following[0] = _led(following[0], kept + leading(following[0]))
        return groups

    return Edit(source, source.parent(statement), "block", change)


def within(source: Source, statement: cst.BaseStatement, context: str) -> Edit:
    """Puts it in a `with` block. Two such edits of one statement, or the same of two neighbours, share the block."""
    item = cst.WithItem(cst.parse_expression(context))

    def change(lines: Lines) -> Lines:
        if isinstance(line := lines[0], _Added):
            return [line.with_changes(items=[*line.items, item])]
        return [_Added([item], cst.IndentedBlock([_led(line, [])]), leading_lines=leading(line))]

    return Edit(source, statement, "within", change, context)


class _Added(cst.With):
    """A block of ours."""

    def _visit_and_replace_children(self, visitor: Any) -> "_Added":
        return self


def _merged(lines: Lines) -> Lines:
    found: Lines = []
    for line in lines:
        last = found[-1] if found else None
        if (
            isinstance(last, _Added)
            and isinstance(line, _Added)
            and list(map(text, last.items)) == list(map(text, line.items))
        ):
            inner = [*last.body.body, _led(line.body.body[0], leading(line))]
            found[-1] = last.with_changes(body=last.body.with_changes(body=inner))
        else:
            found.append(line)
    return found


def join(source: Source, block: cst.With, statement: cst.BaseStatement) -> Edit:
    """Moves a statement into the `with` block that it directly precedes or follows."""

    def change(groups: list[Lines]) -> list[Lines]:
        there, here = map(source.siblings(statement).index, (block, statement))
        wide = next(line for line in groups[there] if isinstance(line, cst.With))
        first, *rest = groups[here]
        inner, above = list(cst.ensure_type(wide.body, cst.IndentedBlock).body), leading(wide)
        if here < there:
            inner, above = (
                [_led(first, []), *rest, _led(inner[0], above + leading(inner[0])), *inner[1:]],
                leading(first),
            )
        else:
            inner += [first, *rest]
        wider = wide.with_changes(body=wide.body.with_changes(body=inner), leading_lines=above)
        groups[there], groups[here] = [wider if line is wide else line for line in groups[there]], []
        return groups

    return Edit(source, source.parent(statement), "block", change)


class _Editor(cst.CSTTransformer):
    def __init__(self, edits: Iterable[Edit]) -> None:
        self._changes: dict[tuple[cst.CSTNode, Stage], list[Callable[[Any], Any]]] = defaultdict(list)
        for edit in edits:
            self._changes[edit.node, edit.stage].append(edit.change)

    def _changed(self, node: cst.CSTNode, value: Any, *stages: Stage) -> Any:
        for stage in stages:
            for change in self._changes.get((node, stage), ()):
                value = change(value)
        return value

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if isinstance(original_node, cst.IndentedBlock | cst.Module):
            pairs = zip(original_node.body, updated_node.body, strict=True)
            groups = [self._changed(old, [new], "within", "around") for old, new in pairs]
            lines = [line for group in self._changed(original_node, groups, "block", "last") for line in group]
            updated_node = updated_node.with_changes(body=_merged(lines))
        return self._changed(original_node, updated_node, "node")


def _importing_torch(source: Source) -> Edit:
    """Beside the import of a part of it."""
    lines = ((line, only(line)) for line in source.module.body)
    part = next((line for line, own in lines if own and text(own).startswith(("import torch.", "from torch"))), None)
    return before(source, part, "import torch") if part else after_imports(source, "import torch", gap=0)


def made(edits: Iterable[Edit]) -> dict[str, bytes]:
    """The new content of each file."""
    by_source = defaultdict(list)
    for edit in edits:
        by_source[edit.source].append(edit)
    for source, own in by_source.items():
        if not source.imported("torch") and any("torch." in edit.code for edit in own):
            own.insert(0, _importing_torch(source))
    return {source.path: source.module.visit(_Editor(own)).bytes for source, own in by_source.items()}
