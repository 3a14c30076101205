"""What the name of a timer means, by `rules/tables/phases.toml`."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from advisor.common.resources import shipped_table

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|[\W_]+")


class Phase(NamedTuple):
    id: str
    what: str
    title: str
    measure: str
    causes: Sequence[str] = ()
    pattern: str | None = None
    overhead: bool = False
    telling: bool = False
    contains: Sequence[str] = ()
    categories: Sequence[str] = ()


@cache
def _table() -> dict[str, Any]:
    return shipped_table("phases")


@cache
def phases() -> dict[str, Phase]:
    return {name: Phase(name, entry.pop("is"), **entry) for name, entry in _table()["phase"].items()}


def words(name: str) -> str:
    return " ".join(_WORD_BREAK.sub(" ", name).lower().split())


@lru_cache(maxsize=4096)
def phase_of(name: str) -> Phase:
    said = words(re.sub(r"^\[(?:Strategy|LightningModule)\]\w+\.", "model ", name[:200]))  # Lightning's hooks
    found = (phase for phase in phases().values() if phase.pattern and re.search(phase.pattern, said))
    return next(found, phases()["other"])


def phase_of_category(category: str) -> Phase:
    return next((phase for phase in phases().values() if category in phase.categories), phases()["profiled-kernel"])


@lru_cache(maxsize=4096)
def without_variant(name: str) -> tuple[str, str]:
    """What is timed, and in which way: `ONNX inference` and `inference (fused)` both time `inference`."""
    if remarked := re.fullmatch(r"(.{2,200}?) ?\(([^()]{1,60})\)", name):
        return remarked[1], remarked[2]
    said = words(name[:200].lower())
    ways = " ".join(found[0] for found in re.finditer(_table()["variant"], said))
    return " ".join(re.sub(_table()["variant"], "", said).split()) or "time", ways
