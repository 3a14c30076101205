"""`python inside.py SCRIPT [ARGS...]` runs an unmodified script on synthetic data, taking turns with others.

Under advisor, its clock takes the turns. With BY_HAND set to `optimizer:N` or `CLASS:N`, this times the script without
any of advisor's code: a step is N steps of optimizers, or N calls of a module of that class, or of `torch.FUNCTION`.
"""

import multiprocessing
import os
import pkgutil
import runpy
import sys
import time
from statistics import median

import turns

turns.move(turns.ASIDE)

import torch  # noqa: E402
from torch.optim.optimizer import register_optimizer_step_post_hook  # noqa: E402

WARM_UP_STEPS, STRETCHES, STRETCH_S = 8, 5, 0.2


def now():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def timer():
    """The median of some stretches, so that an evaluation is left out. Each `yield` is a step.

    Workers deliver a batch each at about the same time, so a stretch takes as many from each.
    """

    def stretch(least_steps):
        start, steps = now(), 0
        while steps < least_steps or steps % whole or time.perf_counter() - start < STRETCH_S:
            steps += 1
            yield
        return 1e3 * (now() - start) / steps

    yield from range(WARM_UP_STEPS)
    whole = len(multiprocessing.active_children()) or 1
    with turns.turn():
        yield from stretch(3 * whole)  # the workers' queue filled during the wait for this turn
        times = []
        for _ in range(STRETCHES):
            times.append(round((yield from stretch(whole)), 4))
        print(f"\nby hand: {median(times)} ms, of {times}", flush=True)
    os.killpg(0, 9)  # its own group, which holds its workers


def time_by_hand(what, count):
    os.setpgid(0, 0)
    steps, calls = timer(), 0

    captured = []

    def tick(*_):
        nonlocal calls
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            captured.append(True)
            return
        calls += 1
        if not calls % int(count):
            next(steps)

    class Graph(torch.cuda.CUDAGraph):
        """The steps in a script's own graph count when it is replayed."""

        def capture_end(self):
            super().capture_end()
            self.ticks, captured[:] = len(captured), []

        def replay(self):
            super().replay()
            for _ in range(self.ticks):
                tick()

    if what == "optimizer":
        torch.cuda.CUDAGraph = Graph
        register_optimizer_step_post_hook(tick)
    elif what.startswith("torch."):
        (module, _, name), function = what.rpartition("."), pkgutil.resolve_name(what)
        setattr(pkgutil.resolve_name(module), name, lambda *args, **kwargs: tick() or function(*args, **kwargs))
    else:
        plain = torch.nn.Module.__init__

        def hooking(module, *args, **kwargs):
            plain(module, *args, **kwargs)
            if type(module).__name__ == what:
                module.register_forward_hook(tick)

        torch.nn.Module.__init__ = hooking


if __name__ == "__main__":
    if "BY_HAND" in os.environ:
        time_by_hand(*os.environ["BY_HAND"].split(":"))
    elif "advisor.runner.clock" in sys.modules:
        sys.modules["advisor.runner.clock"].Clock.undisturbed = lambda _: turns.turn()
    turns.come_back()
    if "MADE_UP_CIFAR" in os.environ:  # whose checksums are not the real ones
        import torchvision

        torchvision.datasets.cifar.check_integrity = lambda *_: True
    sys.argv, sys.path[0] = sys.argv[1:], os.path.dirname(os.path.abspath(sys.argv[1]))
    runpy.run_path(sys.argv[0], run_name="__main__")
