"""A patch for a report."""

from collections.abc import Iterable, Mapping

from advisor import actions
from advisor.common import private
from advisor.fixing import candidates
from advisor.patching.project import Project
from advisor.runner.manifest import Record
from advisor.runner.source import diffs
from advisor.runner.source.places import Places


def diff(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> str:
    """Reports are masked, which would spoil the patch. So it gets less context where a secret stands near it."""
    texts = [diffs.make(before, after, lines).decode("utf-8", "replace") for lines in (3, 2, 1)]
    return next((text for text in texts if private.text(text) == text), texts[-1])


def of_trials(run: Record, wanted: Iterable[str]) -> tuple[list[str], str]:
    """Those of the actions that can be written into the working folder's files, and their patch."""
    try:
        project = Project(Places.of(run.places or {}), run)
    except (KeyError, TypeError):  # of another release
        return [], ""
    found = [candidates.written(action, project) for action in wanted if action in actions.having("patch")]
    whole = [each for each in candidates.together(found) if each.edits and not each.options and not each.patch.left]
    after = candidates.files(whole)
    return [each.id for each in whole], diff({path: project.source(path).content for path in after}, after)
