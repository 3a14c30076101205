import pytest

from advisor.derive.context import user_site


@pytest.mark.parametrize("folder", ["", "/opt/copy/"])
def test_the_runners_wrappers_are_not_the_users_line(folder):
    stack = f"torch/optim/adam.py(214): step;{folder}advisor/runner/steps.py(208): then_end;train.py(22): main"
    assert user_site(stack) == "train.py:22 in main"
