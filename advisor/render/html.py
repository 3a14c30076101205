"""One self-contained page, made from the Markdown report, with its pictures as inline SVG."""

import base64
import hashlib
import re
from collections.abc import Callable, Mapping
from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from advisor.common.resources import TEMPLATES
from advisor.render import agenda, backed, layout, markdown
from advisor.render.charts import losses, memory, ranks, roofline, shares, steps, timeline, waterfall
from advisor.results.advice import Advice
from advisor.results.comparison import Comparison


@cache
def _environment() -> Environment:
    return Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _page(write: Callable[[dict[str, str]], str], drawn: Mapping[str, str]) -> str:
    """`write` gives the Markdown, with a line in the place of each picture."""
    figures = {name: figure for name, figure in drawn.items() if figure}
    text = write({name: f"```{layout.FENCE}{name}\n```" for name in figures})
    script = (TEMPLATES / "copy.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()  # no other script may run
    page = _environment().get_template("page.html.j2")
    return page.render(page=layout.of(text, figures), script=Markup(script), digest=Markup(digest)) + "\n"


def advice(result: Advice, *, top: int = 5, brief: bool = False, full: bool = False) -> str:
    listed = agenda.of(result := backed.stated(result))
    drawn = {
        "plan": waterfall.draw(result, listed),
        "budget": shares.step(result),
        "timeline": timeline.draw(result, listed),
        "roofline": roofline.draw(result),
        "modules": shares.modules(result),
        "losses": losses.draw(result),
        "ranks": ranks.draw(result.job),
        "memory": memory.draw(result.memory),
    }
    return _page(lambda places: markdown.advice(result, top=top, brief=brief, full=full, figures=places), drawn)


def plan_picture(result: Advice) -> str:
    """The waterfall as a file of its own."""
    result = backed.stated(result)
    picture = waterfall.picture(result, agenda.of(result))
    height = re.findall(r'height="(\d+)"', picture)[0]
    return _environment().get_template("picture.svg.j2").render(picture=picture, height=int(height)) + "\n"


def comparison(result: Comparison, *, top: int = 5, brief: bool = False, full: bool = False) -> str:
    drawn = {"steps": steps.draw(result)}
    return _page(lambda places: markdown.comparison(result, top=top, brief=brief, full=full, figures=places), drawn)
