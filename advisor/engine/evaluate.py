"""Evaluates the SQL and text of rules and actions on a table."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial, reduce
from itertools import compress
from typing import Any, NamedTuple, TypeVar, get_args

from advisor.actions import physics
from advisor.engine import text
from advisor.engine.interface import Table
from advisor.engine.names import parsed
from advisor.engine.operators import Values, applied, matches
from advisor.engine.schema import Logic
from advisor.engine.sql import Node
from advisor.errors import AdvisorError
from advisor.model.columns import Type
from advisor.model.grades import Level
from advisor.model.layouts import LAYOUTS
from advisor.model.step import StepModel

Value = TypeVar("Value")

_DECIDING = {"and": False, "or": True}


def _reported(logic: Logic, key: str, error: Exception) -> AdvisorError:
    return AdvisorError(f"{logic.path}: {key}: {str(error).strip().splitlines()[0][:300]}")


@contextmanager
def reported_as(logic: Logic, key: str) -> Iterator[None]:
    """Turn a failure into an error that names the file and the key."""
    try:
        yield
    except ValueError as error:
        raise _reported(logic, key, error) from error


@lru_cache(maxsize=1024)
def _wanted(node: Node) -> frozenset[object] | None:
    """The values that pass, where a column is compared with constants. Most matches begin so."""
    column, *others = node.parts
    is_plain = column.op == "column" and all(other.op == "constant" for other in others)
    return frozenset(other.value for other in others) - {None} if is_plain else None


class _Lazy(Mapping[str, Value]):
    """Matches, totals and facts are each worked out on first use. Most rules are silent after one of them."""

    def __init__(self, declared: Mapping[str, Any], work_out: Callable[[str], Value]) -> None:
        self.declared, self._work_out = declared, work_out
        self._known: dict[str, Value] = {}

    def __getitem__(self, name: str) -> Value:
        if name not in self._known:
            self._known[name] = self._work_out(name)
        return self._known[name]

    def __contains__(self, name: object) -> bool:
        return name in self.declared

    def __iter__(self) -> Iterator[str]:
        return iter(self.declared)

    def __len__(self) -> int:
        return len(self.declared)


class Binding:
    """A rule or action, with the rows that each of its matches found."""

    def __init__(self, logic: Logic, evaluator: "Evaluator", rows: Mapping[str, Sequence[int]]) -> None:
        self.logic, self.evaluator, self.rows = logic, evaluator, rows
        totals = {name: _Lazy(evaluator.totals, partial(self._total, name)) for name in rows}
        self.values = evaluator.facts | totals  # a match hides facts, so a group added later breaks no one's rule

    def _total(self, match: str, name: str) -> object:
        return self.evaluator.table.total(self.rows[match], name)

    def narrowed(self, match: str, rows: Sequence[int]) -> "Binding":
        return Binding(
            self.logic, self.evaluator, _Lazy(self.rows, lambda name: rows if name == match else self.rows[name])
        )

    def say(self, key: str, template: str | None) -> str:
        with reported_as(self.logic, key):
            return text.render(template or "", _Lazy(self.values | self.logic.let, self._value))

    def _value(self, name: str) -> object:
        return self.evaluator.scalar(Ask(self, f"let.{name}", name)) if name in self.logic.let else self.values[name]


class Ask(NamedTuple):
    """Some SQL, and where it stands."""

    binding: Binding
    key: str
    sql: str
    level: Level = "expected"


class Evaluator:
    """A condition stops at the first of its parts that decides it, unless it is to be checked `whole`."""

    def __init__(self, table: Table, step: StepModel | None = None, whole: bool = False) -> None:
        """Without a `step`, the columns of an action's physics are null."""
        self.table, self.totals, self._step, self._whole = table, table.layout.totals, step, whole
        self._kind = next(name for name, layout in LAYOUTS.items() if layout is table.layout)
        facts = table.layout.facts
        self.facts = {group: _Lazy(declared, partial(table.fact, group)) for group, declared in facts.items()}
        self._columns, self._every = _Lazy(table.layout.rows, self._column), range(len(table))
        self._found: dict[Node, Sequence[int]] = {}
        self._costs: dict[tuple[str, Level], physics.Physics] = {}

    def _column(self, name: str) -> Values:
        """Text is empty rather than null, so that `dtype != 'fp32'` holds for a row of unknown type."""
        values = self.table.column(name)
        return [value or "" for value in values] if self.table.layout.rows[name].type == "text" else values

    def _physics(self, rows: Sequence[int], folder: str, name: str, level: Level) -> Values:
        if not (step := self._step):
            return [None] * len(rows)
        if (folder, level) not in self._costs:
            self._costs[folder, level] = physics.of(folder)(step, level)
        return list(map(getattr(self._costs[folder, level], name), map(step.work.__getitem__, rows)))

    def _named(self, node: Node, binding: Binding, rows: Sequence[int]) -> Values:
        if node.op == "column":
            column = self._columns[node.value]
            return column if rows is self._every else list(map(column.__getitem__, rows))
        if node.op == "physics":
            return self._physics(rows, *node.value)
        owner, name = node.value
        if node.op == "total" and owner not in binding.rows:
            raise ValueError(f"a match cannot use the totals of {owner}")
        return [binding.values[owner][name]]

    def _values(self, node: Node, binding: Binding, rows: Sequence[int]) -> Values:
        """One for each row; or just one, where it is the same for all."""
        if not node.parts:
            return [node.value] if node.op == "constant" else self._named(node, binding, rows)
        columns = []
        for part in node.parts:
            values = self._values(part, binding, rows)
            if node.op in _DECIDING and not (node.per_row or self._whole) and values[0] is _DECIDING[node.op]:
                return values
            columns.append([*values] * len(rows) if node.per_row and not part.per_row else values)
        return matches(node.value, columns[0]) if node.op == "~" else applied(node.op, columns)

    def _where(self, node: Node, binding: Binding, rows: Sequence[int]) -> Sequence[int]:
        if rows is self._every and (known := self._found.get(node)) is not None:  # many matches begin alike
            return known
        if node.op == "and" and not self._whole:
            found = reduce(lambda left, part: left and self._where(part, binding, left), node.parts, rows)
        elif node.op == "or":
            found = sorted({row for part in node.parts for row in self._where(part, binding, rows)})
        elif node.op in ("=", "in") and (wanted := _wanted(node)) is not None:
            column = self._columns[node.parts[0].value]
            found = [row for row in rows if column[row] in wanted]
        else:
            values = self._values(node, binding, rows)
            found = list(compress(rows, values)) if node.per_row else rows if values[0] else []
        if rows is self._every:
            self._found[node] = found
        return found

    def _parsed(self, ask: Ask, of_rows: bool, kinds: Collection[str]) -> Node:
        node = parsed(ask.sql, self._kind, ask.binding.logic.scope.seen_by(ask.sql), ask.level)
        if node.type and node.type not in kinds:
            wanted = "a number" if "number" in kinds else "true or false"
            raise ValueError(f"must be {wanted}, but gives {'text' if node.type == 'text' else 'a number'}")
        if node.per_row and not of_rows:
            while node.parts:
                node = next(part for part in node.parts if part.per_row)
            name = node.value if node.op == "column" else ".".join(node.value[:2])
            raise ValueError(f"{name} is a column of the rows; here, name a match's total or a fact")
        return node

    def answers(self, ask: Ask, rows: Sequence[int] | None, kinds: Collection[str] = get_args(Type)) -> Values:
        """One for each of the rows; or, without rows, one for the table."""
        try:
            node = self._parsed(ask, rows is not None, kinds)
            values = self._values(node, ask.binding, rows or ())
        except ValueError as error:
            raise _reported(ask.binding.logic, ask.key, error) from error
        if node.type == "number":
            values = [None if value is None or value != value else float(value) for value in values]
        return values if node.per_row or rows is None else [*values] * len(rows)

    def scalar(self, ask: Ask) -> Any:
        return self.answers(ask, None)[0]

    def numbers(self, ask: Ask, rows: Sequence[int] | None) -> list[float | None]:
        return [None if value is None else float(value) for value in self.answers(ask, rows, ("number", "flag"))]

    def truth(self, ask: Ask) -> bool | None:
        (answer,) = self.answers(ask, None, ("flag",))
        return None if answer is None else bool(answer)

    def _matched(self, blank: Binding, name: str) -> Sequence[int]:
        ask = Ask(blank, f"match.{name}", blank.logic.match[name])
        try:
            return self._where(self._parsed(ask, True, ("flag",)), blank, self._every)
        except ValueError as error:
            raise _reported(blank.logic, ask.key, error) from error

    def bind(self, logic: Logic) -> Binding:
        return Binding(logic, self, _Lazy(logic.match, partial(self._matched, Binding(logic, self, {}))))
