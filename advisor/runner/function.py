"""The same recording inside the caller's process, for a function that runs one step."""

import copy
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

import torch
from torch._functorch import config
from torch.utils._pytree import tree_map_only

from advisor.actions.switch import Program
from advisor.errors import AdvisorError
from advisor.runner import capture, compiler_log, memory, timing
from advisor.runner.clock import Clock, Steps
from advisor.runner.manifest import Folder, Record
from advisor.runner.search import Search
from advisor.runner.steps import REPEATS, Watcher, route_updates
from advisor.runner.trials import Trials
from advisor.runner.workspace.undoing import undone


def _drive(steps: Steps[None], step: Callable[[], object]) -> None:
    """A step's error goes to whatever asked for the step, which may blame a trial."""
    with closing(steps):
        try:
            next(steps)
            while True:
                try:
                    step()
                except StopIteration as error:
                    raise AdvisorError("the step ran out of data. Have it cycle through its batches") from error
                except Exception as error:
                    steps.throw(error)
                else:
                    next(steps)
        except StopIteration:
            return


def _watch(step: Callable[[], object]) -> Program:
    watcher = Watcher()

    def steps() -> Steps[None]:
        for _ in range(REPEATS):
            yield

    try:
        _drive(steps(), step)
    finally:
        watcher.close()
        watcher.remove_step_hook()
    return watcher.program("function", None)


def _restorer(program: Program) -> Callable[[], None]:
    """Copies the weights and the optimizers' state to the host, and returns what puts them back."""
    trained = [weight for each in program.optimizers for group in each.param_groups for weight in group["params"]]
    buffers = [buffer for model in program.models for buffer in model.buffers()]
    values = {tensor: tensor.detach().to("cpu", copy=True) for tensor in (*trained, *buffers)}
    gradients = {weight: None if weight.grad is None else weight.grad.to("cpu", copy=True) for weight in trained}
    states = {
        each: tree_map_only(torch.Tensor, lambda tensor: tensor.to("cpu", copy=True), each.state_dict())
        for each in program.optimizers
    }

    def restore() -> None:
        with torch.no_grad():
            for tensor, value in values.items():
                tensor.data.copy_(value)
        for weight, gradient in gradients.items():
            weight.grad = None if gradient is None else gradient.to(weight.device, copy=True)
        for optimizer, state in states.items():
            optimizer.load_state_dict(copy.deepcopy(state))

    return restore


def _try(program: Program, clock: Clock, run: Record, folder: Folder, budget_s: float) -> Steps[None]:
    restore = _restorer(program)
    try:
        # For the cache, see `launch.environment.CHANGED`.
        with undone(folder.path), route_updates(program), config.patch(enable_autograd_cache=False):
            trials = Trials(program, clock, run, time.time() + budget_s, lambda: None, lambda _: restore())
            yield from Search(trials, run).race()
    finally:
        restore()


def record(step: Callable[[], object], folder: Folder, actions: Sequence[str], budget_s: float) -> None:
    run = Record(command=[getattr(step, "__name__", "step")], asked=list(actions))
    memory.record_memory()
    try:
        with ExitStack() as listening, ExitStack() as timed:
            compiler = listening.enter_context(compiler_log.listening())
            program = _watch(step)
            clock = timed.enter_context(Clock(program))
            _drive(timing.time_unchanged(program, clock, run, lambda: memory.save_memory(folder)), step)
            _drive(capture.survey(program, clock, run, folder, restarts=False), step)
            compiler.save(folder)
            listening.close()  # trials compile too
            if run.wanted:
                _drive(_try(program, clock, run, folder, budget_s), step)
            _drive(capture.trace(program, clock, run, folder), step)
    finally:
        memory.stop_recording_memory()
    run.doing, run.trying = "done", None
    folder.write(run)
