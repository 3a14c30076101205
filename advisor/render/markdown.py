"""The Markdown reports."""

from collections.abc import Mapping

from advisor.render import agenda, backed, phrases
from advisor.render.templates import fill
from advisor.results.advice import Advice
from advisor.results.comparison import Comparison

Figures = Mapping[str, str] | None  # a line to put where each picture belongs, by its name


def _page(result: Advice) -> str:
    if result.only_compiler:
        return "compiler-only.md.j2"
    return "pasted.md.j2" if result.only_leads else "memory-only.md.j2" if result.only_memory else "advice.md.j2"


def advice(result: Advice, *, top: int = 5, brief: bool = False, full: bool = False, figures: Figures = None) -> str:
    result = backed.stated(result)
    return fill(
        _page(result),
        advice=result,
        baseline=result.baseline,
        agenda=agenda.of(result),
        top=top,
        brief=brief,
        full=full,
        figures=figures or {},
        say=phrases,
    )


def comparison(
    result: Comparison, *, top: int = 5, brief: bool = False, full: bool = False, figures: Figures = None
) -> str:
    return fill("comparison.md.j2", diff=result, top=top, brief=brief, full=full, figures=figures or {}, say=phrases)
