"""Each action's patch, written for this program."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import libcst as cst

from advisor import actions
from advisor.patching import edits
from advisor.patching.edits import Edit
from advisor.patching.interface import Codemod, Option
from advisor.patching.project import Project
from advisor.patching.source import Left
from advisor.runner.manifest import ACTIONS


@dataclass
class Candidate:
    id: str
    patch: Codemod
    edits: list[Edit] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # the program's own switches


def written(action: str, project: Project, unsafe: bool = False) -> Candidate:
    found = Candidate(action, actions.load(action, "patch").Patch(project, unsafe))
    try:
        changes = list(found.patch.changes())
        for source in {each.source for each in changes if isinstance(each, Edit)}:
            project.require_editable(source)
        for content in edits.made(each for each in changes if isinstance(each, Edit)).values():
            cst.parse_module(content)
    except Left as left:
        found.patch.left.append(left)
        return found
    except Exception as error:  # a form of code that one patch did not foresee must not cost the others
        found.patch.left.append(Left(f"advisor could not write it, which is a fault to report: {error!r:.100}"))
        return found
    found.options = [each.word for each in changes if isinstance(each, Option)]
    if found.patch.edits_beside_switch or not found.options:
        found.edits = [each for each in changes if isinstance(each, Edit)]
    return found


def together(found: list[Candidate]) -> list[Candidate]:
    """In the order in which to try them, and without the edits of one that needs another that has none."""
    made = {each.id for each in found if each.edits}
    for each in found:
        if each.edits and (missing := set(each.patch.needs) - made):
            each.patch.left.append(Left(f"it needs {min(missing)}"))
            each.edits = []
    return sorted(found, key=lambda each: each.patch.turn)


def for_run(project: Project, wanted: Iterable[str], unsafe: bool) -> list[Candidate]:
    """An action that has a trial is written only where that has work to do, or where only an edit could do it."""
    run, places = project.run, project.places
    more = ["autocast"] * ("autocast" in run.in_use and any(call.autocast for call in places.calls))
    is_alone = places.device == "cuda" and run.ranks == 1 and not places.trainer
    more += ["cuda-graph"] * (is_alone and any(each.scaled for each in places.optimizers))
    more += run.feeding  # a loader that keeps up now may not with a faster step
    relevant = (action for action in wanted if action not in ACTIONS or action in (*run.applicable, *more))
    return together([written(action, project, unsafe) for action in relevant])


def files(chosen: Iterable[Candidate]) -> dict[str, bytes]:
    return edits.made(edit for candidate in chosen for edit in candidate.edits)
