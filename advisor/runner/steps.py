"""Finds a program's models, optimizers and steps by watching it run."""

import inspect
import threading
import time
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import FrameType
from typing import Any, Literal

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from advisor.actions.switch import Program, has_ranks
from advisor.actions.wrapping import Call, enclosed, replaced, wrapped
from advisor.runner.compiled_functions import Returned, compile_and_show

REPEATS = 3  # the first pass of a loop is often unlike the rest
IDLE_OPTIMIZER_STEPS = 12  # a critic may step five times to a generator's one; after this many, the other is unused
LEAST_CALLS = 8  # a few calls in a row may only be a check of shapes
LOOP_CALLS = 64  # a model that is called this often while another waits is the loop itself
LONG_GENERATION = 128  # tokens; a dozen such calls would take a minute, and the trace of one is huge
CALLS_BEFORE_TRAINING = 2000  # validation or a rollout may precede the first optimizer step


def _inside(method: str, having: str) -> FrameType | None:
    """The outermost running call of `method` on an object with the attribute `having`."""
    frame, outermost = inspect.currentframe(), None
    while frame:
        if frame.f_code.co_name == method and hasattr(frame.f_locals.get("self"), having):
            outermost = frame
        frame = frame.f_back
    return outermost


def _holder(module: Any) -> Any:
    """A model whose `forward` is called by name shows only in the calls of its parts."""
    frame = _inside("forward", having="named_modules")
    return frame.f_locals["self"] if frame and module in frame.f_locals["self"].modules() else module


def in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def _size(model: Any) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def _inside_wrapper(model: Any) -> Any:
    return model.module if isinstance(model, torch.nn.parallel.DistributedDataParallel) else model


def _lasting(called: dict[Any, set[int]]) -> list[Any]:
    """A wrapper that is made anew in each step, as by an ODE solver, gives way to the model that they all hold."""
    held = defaultdict[Any, set[int]](set)
    for model, steps in called.items():
        for part in model.modules():
            held[part] |= steps

    def core(model: Any) -> Any:
        return next((part for part in model.modules() if len(held[part]) > 1 and _size(part) == _size(model)), model)

    return list(dict.fromkeys(map(core, called)))


def _rarest(counts: Counter[Any]) -> Any:
    """Of equals, the last to appear: it ends the step."""
    return min(reversed(counts), key=counts.__getitem__)


class Watcher:
    """Calls `found` once, when the program has repeated itself, and leaves no hook behind.

    `most_tokens` is asked inside `generate()`. In a first call that is longer, each token is a step.
    `counted` is told of the steps so far. For a script that is known to be short, `hurried` takes the first for enough.
    While an optimizer is yet to step, a model's calls are no steps for `patience_s`.
    """

    def __init__(
        self,
        found: Callable[[Program], None] | None = None,
        most_tokens: Callable[[], float] = lambda: LONG_GENERATION,
        counted: Callable[[int], None] = lambda _: None,
        hurried: bool = False,
        patience_s: float = 0.0,
    ) -> None:
        self._found, self._most_tokens, self._counted = found, most_tokens, counted
        self._repeats, self._least_calls = (1, 1) if hurried else (REPEATS, LEAST_CALLS)
        self._patience_s, self._waits_until = patience_s, 0.0
        self._generation: FrameType | None = None  # the first
        self._calls: Counter[Any] = Counter()
        self._turns: Counter[Any] = Counter()  # calls in a row count as one
        self._latest: Any = None
        self._writes: dict[Returned, int] = {}  # to the weights, when each compiled function last returned
        self._steps: Counter[Any] = Counter()
        self._trained: dict[Any, set[int]] = {}  # models called since the first optimizer step, and in which steps
        self._built: weakref.WeakSet[Any] = weakref.WeakSet()
        self._loaders: dict[int, Any] = {}  # by dataset, since a loop may make a new one for each epoch
        self._watching = True
        self._hooks = ExitStack()
        self._hooks.enter_context(wrapped(torch.nn.Module, "__call__", self._call))
        self._hooks.enter_context(wrapped(torch.optim.Optimizer, "add_param_group", self._building))
        self._hooks.enter_context(wrapped(torch.utils.data.DataLoader, "__iter__", self._loading))
        if found:
            self._hooks.enter_context(wrapped(torch, "compile", compile_and_show))
        self._step_hook = register_optimizer_step_post_hook(self._stepped)

    def _building(self, original: Call, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._built.add(optimizer)
        return original(optimizer, *args, **kwargs)

    def _loading(self, original: Call, loader: Any, /) -> Any:
        self._loaders[id(loader.dataset)] = loader
        return original(loader)

    def close(self) -> None:
        self._watching, self._generation = False, None
        self._hooks.close()

    def remove_step_hook(self) -> None:
        """Apart from `close`, because torch cannot have a hook removed while it runs."""
        self._step_hook.remove()

    def _call(self, original: Call, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or not self._watching:  # a loop may have kept the bound method
            return original(module, *args, **kwargs)
        if torch.utils.data.get_worker_info():  # forked with this hook on, which would slow each of its transforms
            self.close()
            return original(module, *args, **kwargs)
        if in_backward() or threading.current_thread() is not threading.main_thread():
            return original(module, *args, **kwargs)
        # Inner calls, and any compiler, get the plain method.
        with replaced(torch.nn.Module, "__call__", original):
            result = original(module, *args, **kwargs)
        self._note(module)
        return result

    @torch._disable_dynamo  # type: ignore[untyped-decorator]
    def _note(self, module: Any) -> None:
        """Where the compiler has passed over a call, it would go on to compile this."""
        if isinstance(module, Returned):
            self._returned(module)
        # Freezing turns a scripted model's weights into constants.
        elif isinstance(module, torch.jit.ScriptModule) or next(module.parameters(), None) is not None:
            self._called(module)

    def _returned(self, mark: Returned) -> None:
        """A compiled optimizer shows only in that its weights change."""
        writes = sum(weight._version for built in self._built for weight in built.param_groups[0]["params"])
        if writes > self._writes.get(mark, writes) and not self._steps:
            self._built.clear()
        self._writes[mark] = writes
        if not self._steps:
            self._called(mark)

    def _called(self, module: Any) -> None:
        self._calls[module] += 1
        self._turns[module] += module is not self._latest
        self._latest = module
        if self._steps:
            self._trained.setdefault(_holder(module), set()).add(self._steps.total())
        elif self._found and not self._may_yet_train():
            self._look_for_inference()

    def _may_yet_train(self) -> bool:
        """An agent's small policy makes those calls in a second. Ranks would not agree on a time."""
        if not self._built or self._calls.total() <= CALLS_BEFORE_TRAINING:
            return bool(self._built)
        self._counted(min(self._calls.values()))
        self._waits_until = self._waits_until or time.monotonic() + self._patience_s
        return time.monotonic() < self._waits_until and not has_ranks()

    def _look_for_inference(self) -> None:
        if (generation := _inside("generate", having="named_modules")) and (most := self._most_tokens()):
            self._generation, calls = self._generation or generation, max(self._calls.values())
            if generation is not self._generation and calls >= REPEATS:
                self._announce(self.program("generate", generation.f_locals["self"]))
            if not self._watching or calls <= most:
                return
        self._counted(min(self._calls.values()))
        # A model that never got another turn was only traced or warmed up.
        looping = (model for model, turns in self._turns.items() if turns >= REPEATS or model is self._latest)
        repeated = Counter({model: self._calls[model] for model in looping if self._calls[model] >= self._repeats})
        settled = len(repeated) == len(self._calls) or self._calls.total() >= LOOP_CALLS * REPEATS
        if repeated and settled and repeated.total() >= self._least_calls:
            self._announce(self.program("call", _rarest(repeated)))

    def _stepped(self, optimizer: Any, *_: Any) -> None:
        if torch.compiler.is_compiling() or not self._watching:
            return
        if in_backward():  # one for each weight, and a profiler that is started there crashes
            self._built.discard(optimizer)
            return
        self._steps[optimizer] += 1
        self._counted(min(self._steps.values()))
        all_seen = all(self._steps[built] >= max(1, self._repeats - 1) for built in self._built)
        if self._steps[optimizer] >= (self._repeats if all_seen else IDLE_OPTIMIZER_STEPS):
            self._announce(self.program("optimizer", _rarest(self._steps)))

    def _announce(self, program: Program) -> None:
        if self._found:
            self.close()
            self._found(program)

    def program(self, step: Literal["optimizer", "generate", "call", "function"], marker: Any) -> Program:
        called = [model for model in _lasting(self._trained) or self._calls if not isinstance(model, Returned)]
        models = sorted(map(_inside_wrapper, called), key=_size, reverse=True)
        loop = _inside("fit", having="gradient_clip_val") or _inside("train", having="model_wrapped")
        return Program(
            step,
            marker,
            models,
            list(self._steps),
            list(self._loaders.values()),
            trainer=loop and loop.f_locals["self"],
            replicated=any(_inside_wrapper(model) is not model for model in called),
            yet_to_train=bool(self._built) and not self._steps,
            by_forward=[model for model in called if not any(model in each.modules() for each in self._calls)],
        )


def route_updates(program: Program) -> ExitStack:
    def route(optimizer: Any, step: Call, /, *args: Any, **kwargs: Any) -> Any:
        return program.update(optimizer, step, *args, **kwargs)

    hooks = ExitStack()
    for optimizer in program.optimizers:
        hooks.enter_context(wrapped(optimizer, "step", partial(route, optimizer)))
    return hooks


def _mark_replays(hooks: ExitStack, captured: list[Any], step_ended: Callable[[], None]) -> None:
    """Of the steps that the program has captured in a CUDA graph, Python sees only the replay."""

    def capture_end(original: Call, graph: Any) -> None:
        graph.advisor_steps = len(captured)
        captured.clear()
        original(graph)

    def replay(original: Call, graph: Any) -> None:
        original(graph)
        for _ in range(getattr(graph, "advisor_steps", 0)):
            step_ended()

    hooks.enter_context(wrapped(torch.cuda.CUDAGraph, "capture_end", capture_end))
    hooks.enter_context(wrapped(torch.cuda.CUDAGraph, "replay", replay))


def mark_steps(program: Program, step_ended: Callable[[], None]) -> ExitStack:
    """Has `step_ended` called after each step, outside the profiler's ranges for the call that ends it."""
    hooks, marker, depth = route_updates(program), program.marker, 0
    captured: list[Any] = []

    def then_end(original: Call, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal depth
        if torch.compiler.is_compiling():
            return original(*args, **kwargs)
        depth += 1
        try:
            result = original(*args, **kwargs)
        finally:
            depth -= 1
        if not depth and program.on_gpu and torch.cuda.is_current_stream_capturing():
            captured.append(marker)
        elif not depth:
            step_ended()
        return result

    def scaled(original: Call, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """A GradScaler skips the optimizer after an overflow, but the step has still ended."""
        if getattr(optimizer, "optimizer", optimizer) is marker:
            return then_end(original, scaler, optimizer, *args, **kwargs)
        return original(scaler, optimizer, *args, **kwargs)

    if program.step == "optimizer":
        _mark_replays(hooks, captured, step_ended)
        hooks.enter_context(wrapped(marker, "step", then_end))
        hooks.enter_context(wrapped(torch.amp.GradScaler, "step", scaled))
    elif program.step == "generate":
        hooks.enter_context(wrapped(marker, "generate", then_end))
    else:
        hooks.enter_context(enclosed(marker, then_end))
    return hooks
