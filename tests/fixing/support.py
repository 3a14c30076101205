"""Runs an example in this process, to get its real places."""

import os
import runpy
from contextlib import ExitStack, suppress
from pathlib import Path

import torch
import torch._dynamo  # or else the first optimizer imports it, and that keeps it alive

from advisor import actions
from advisor.patching.project import Project
from advisor.runner.clock import Clock
from advisor.runner.manifest import Record
from advisor.runner.source.locating import STEPS, Locator
from advisor.runner.steps import Watcher, mark_steps

PRELUDE = """\
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
import torch
"""
SET_UP = """\
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = nn.Linear(8, 4)
    def forward(self, x):
        return self.out(x.tanh())
def train():
    for x, y in loader:
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        loss.backward()
        optimizer.step()
device, model, criterion = "cpu", Net(), nn.CrossEntropyLoss()
data = TensorDataset(torch.randn(40, 8), torch.randint(4, (40,)))
loader = DataLoader(data, batch_size=4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
"""


def scripts(example):
    """Before and after. An example that begins by importing torch has that in the prelude's place."""
    lines = [line[8:] for line in example.strip("\n").rstrip().splitlines()]

    def side(other):
        own = [line[1:] + "\n" for line in lines if line[0] != other]
        if not lines[0].startswith(" import torch") or "torch." in lines[0]:
            return PRELUDE + SET_UP + "".join(own)
        added = next(n for n, line in enumerate(lines[1:], 1) if line[0] != "+")
        head = 1 if other == "+" else added
        return (
            PRELUDE.removesuffix("import torch\n")
            + "".join(own[:head])
            + "pass\nimport torch\n"
            + SET_UP
            + "".join(own[head:])
        )

    return side("+"), side("-")


class Enough(BaseException):
    pass


def project_of(script="train.py"):
    """In the working folder. The batches pass for tensors on a GPU."""
    locator, found, run = Locator(os.getcwd()), [], Record(settings={"loader-workers": {"workers": 2}})
    with ExitStack() as stack, locator.hooks:

        def begin(program):
            clock = stack.enter_context(Clock(program))
            stack.enter_context(mark_steps(program, lambda: next(steps)))
            steps = watch(program, clock)

        def watch(program, clock):
            functions = actions.load("compile-functions", "trial").Trial(program, {})
            with functions.watching():
                yield
            run.settings["compile-functions"] = functions.choose(None)
            stack.enter_context(locator.watching(program))
            for _ in range(STEPS):
                yield
                found.append(locator.step_ended(clock.slowest_loader))
            raise Enough

        watcher = Watcher(begin)
        stack.callback(watcher.close)
        stack.callback(watcher.remove_step_hook)
        with suppress(Enough):
            runpy.run_path(str(Path(script).resolve()), run_name="__main__")
    for call in found[-1].calls:
        call.tensors = ["x", "y", "carried"]
    return Project(found[-1], run)


def weights_after(script):
    torch.manual_seed(0)
    found = runpy.run_path(str(Path(script).resolve()), run_name="__main__")
    return found["model"].state_dict()
