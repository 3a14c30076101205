"""What the names in a rule's SQL stand for: columns, totals, facts, lets, fitted constants and actions' physics."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from advisor.actions import physics
from advisor.common.words import nearest
from advisor.engine import text
from advisor.engine.sql import Node, parse
from advisor.model.columns import Column
from advisor.model.grades import LEVELS, Level
from advisor.model.layouts import LAYOUTS

FITTED = "fit"  # the owner of the constants in rules/tables/calibration.toml


class Scope(NamedTuple):
    """The names that one file defines."""

    matches: frozenset[str]
    lets: tuple[tuple[str, tuple[str, ...]], ...]  # each with its SQL for every level; it may use those before it

    def seen_by(self, sql: str) -> "Scope":
        """SQL that names only columns means the same in every file, so it is parsed once."""
        own = "." in sql or any(let.lower() in sql.lower() for let, _ in self.lets)
        return self if own else Scope(frozenset(), ())


def _bare(table: str, scope: Scope, level: Level, name: str) -> Node:
    for position, (let, sql) in enumerate(scope.lets):
        if let == name:
            return parsed(sql[LEVELS.index(level)], table, scope._replace(lets=scope.lets[:position]), level)
    if name not in (columns := LAYOUTS[table].rows):
        raise ValueError(f"there is no column {name}{nearest(name, columns)}")
    return Node("column", columns[name].type, value=name, per_row=True)


def _declared(owner: str, name: str, known: Mapping[str, Column]) -> Column:
    if name not in known:
        raise ValueError(text.unknown(owner, name, known))
    return known[name]


def _resolve(table: str, scope: Scope, level: Level, owner: str | None, name: str) -> Node:
    """A match hides facts, so a group that is added later breaks no one's rule."""
    if owner is None:
        return _bare(table, scope, level, name)
    layout = LAYOUTS[table]
    if owner in scope.matches:
        return Node("total", _declared(owner, name, layout.totals).type, value=(owner, name))
    if owner == FITTED:
        if name not in physics.fitted():
            raise ValueError(text.unknown(owner, name, physics.fitted()))
        return Node("constant", "number", value=physics.constants(level)[name])
    if owner in layout.facts:
        return Node("fact", _declared(owner, name, layout.facts[owner]).type, value=(owner, name))
    if table == "work" and (columns := physics.columns(owner)):
        return Node("physics", _declared(owner, name, columns).type, value=(owner, name, level), per_row=True)
    raise ValueError(f"there is no {owner}{nearest(owner, [*scope.matches, *layout.facts])}")


@lru_cache(maxsize=8192)
def parsed(sql: str, table: str, scope: Scope, level: Level = "expected") -> Node:
    return parse(sql, partial(_resolve, table, scope, level))
