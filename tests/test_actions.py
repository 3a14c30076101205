"""Every action's parts are there, and agree."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from advisor import actions
from advisor.describing.changes import fix_of
from advisor.engine import loader
from advisor.engine.match import judge
from advisor.planning.scenario import Scenario
from tests.snippets.support import _step, kernel

ACTIONS = loader.shipped().actions
FOLDERS = {path.parent.name.replace("_", "-"): path.parent for path in Path(actions.__file__).parent.glob("*/*.py")}
TRIALS = actions.having("trial")
OWN_REMEDIES = FOLDERS.keys() & loader.shipped().rules.keys() - ACTIONS.keys()


@pytest.mark.parametrize("name", sorted(OWN_REMEDIES))
def test_a_rules_own_remedy_has_only_a_patch(name):
    assert {path.stem for path in FOLDERS[name].glob("*.py")} == {"__init__", "patch"}
    assert loader.shipped().rules[name].action


@pytest.mark.parametrize("name", sorted((ACTIONS.keys() | FOLDERS.keys()) - OWN_REMEDIES))
def test_an_actions_parts_are_there_and_agree(name):
    assert name in ACTIONS, "a folder needs its file in rules/actions"
    action, parts = ACTIONS[name], {path.stem for path in FOLDERS[name].glob("*.py")} if name in FOLDERS else set()
    assert action.edit or action.includes or action.bytes or action.frees or "trial" in parts, (
        "nothing would propose it"
    )
    if parts:
        assert "__init__" in parts, "without it, the contracts on imports pass over the folder"
        assert set() < parts - {"__init__"} <= {"cost", "trial", "patch"}
    assert "patch" not in parts or "trial" in parts or action.edit, "nothing would say whether the patch pays"
    if "trial" in parts:
        assert "patch" in parts, "what can be tried can be written"
        pytest.importorskip("torch")
        check_trial(action, actions.load(name, "trial").Trial)
    for part in parts & {"cost", "patch"}:
        actions.load(name, part)


def check_trial(action, trial):
    from advisor.actions.switch import Switch

    def own(method):
        return getattr(trial, method) is not getattr(Switch, method)

    assert issubclass(trial, Switch)
    assert own("state")
    assert own("needs_a_start") == own("at_start")
    assert own("on") or own("at_start")
    assert action.snippet, "a report must show the edit that was timed"
    assert action.fix_for("pytorch")
    assert set(trial.includes) == set(action.includes) & set(TRIALS)
    assert set(action.replaces) & set(TRIALS) <= set(trial.replaces) <= set(TRIALS)


def scenario_of(*rows, **tooling):
    step = _step(True)
    return Scenario(step.but(work=(*step.work, *rows), tooling=replace(step.tooling, **tooling)), loader.shipped())


@pytest.mark.parametrize("name", TRIALS)
def test_an_action_that_only_its_trial_advises_can_be_put_into_words(name, monkeypatch):
    """As on a CPU, where it lacks what its matches need."""
    evaluator = scenario_of().evaluator
    monkeypatch.setattr(type(evaluator.table), "has", lambda *_: False)
    [verdict] = judge(evaluator, [ACTIONS[name]])
    assert fix_of(ACTIONS[name], verdict.binding, "pytorch")["fix"]


@pytest.mark.parametrize(("optimizer", "is_scaled"), [("SGD", True), ("SGD", False), ("AdamW", True)])
def test_sgd_is_not_fused_under_a_gradscaler(optimizer, is_scaled):
    rows = [kernel("amp_update_scale_cuda_kernel")] * is_scaled
    [verdict] = judge(scenario_of(*rows, optimizer=optimizer).evaluator, [ACTIONS["fused-optimizer"]])
    assert ("uninitialised" in verdict.because()) == (is_scaled and optimizer == "SGD")
