"""Watches a few steps, line by line, to learn their places. Nothing is timed here."""

import gc
import os
import random
import sys
import traceback
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from types import FrameType
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.parallel import DataParallel, DistributedDataParallel
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader, IterableDataset

from advisor.actions.switch import Program
from advisor.actions.wrapping import Call, unwrapped_state, wrapped
from advisor.runner.clock import Clock, Steps
from advisor.runner.host import Host
from advisor.runner.session import Session
from advisor.runner.source import errands, places
from advisor.runner.source.frames import Frames
from advisor.runner.steps import in_backward

STEPS = 3
MOST_HELD = 200  # objects of a dataset that are looked at
_IMAGE = 4  # dimensions
_LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}


def _tensors(tree: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(tree) if torch.is_tensor(leaf) and leaf.layout == torch.strided]


def _random_state() -> Any:
    numpy = sys.modules.get("numpy.random")
    drawn = numpy and (numpy.get_state()[1].tobytes(), numpy.get_state()[2])
    return random.getstate(), drawn, torch.get_rng_state().tolist()


def _held(dataset: Any) -> list[Any]:
    found = [dataset]
    for each in found:
        parts = each[:MOST_HELD] if isinstance(each, list | tuple) else getattr(each, "__dict__", {}).values()
        found += [part for part in parts if not isinstance(part, str | int | float | type)][: MOST_HELD - len(found)]
    return found


def _kind(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


def _returned(result: Any) -> tuple[Any, list[bool]]:
    members = result if type(result) in (tuple, list) else [result]
    if all(member is None or torch.is_tensor(member) for member in members):
        floats = [member is not None and member.is_floating_point() for member in members]
        return "tuple" if members is result else "tensor", floats
    return "record" if hasattr(result, "loss") else "other", []


def _settings(config: Any, head: str = "") -> Iterator[tuple[str, str]]:
    """No value is kept but a class's name, as one may be a secret."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{head}{key}.")
        else:
            yield f"{head}{key}", str(value) if key == "_target_" else ""


def _hydras_settings() -> dict[str, str]:
    """As the command line composed them, before the program's own changes."""
    frames = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "run_job")
    for frame in (frame for frame in frames if frame.f_globals.get("__name__") == "hydra.core.utils"):
        with suppress(Exception):  # another release may keep them elsewhere
            config = sys.modules["omegaconf"].OmegaConf.to_container(frame.f_locals["config"])
            return dict(_settings({key: value for key, value in config.items() if key != "hydra"}))
    return {}


class Locator:
    """Is made before the program builds anything."""

    def __init__(self, root: str) -> None:
        self._frames, self.hooks = Frames(root), ExitStack()
        self._made: dict[int, places.Frame | None] = {}
        self._loads: dict[int, list[places.Frame]] = defaultdict(list)  # by dataset, where loaders were made for it
        self._named = weakref.WeakKeyDictionary[Any, places.Frame]()  # modules, where an optimizer was made
        self._by_forward: list[Any] = []
        for kind in (torch.optim.Optimizer, DataLoader, DistributedDataParallel):
            self.hooks.enter_context(wrapped(kind, "__init__", self._making))
        self._found = places.Places()
        self._calls: dict[Any, dict[tuple[Any, ...], places.Call]] = defaultdict(dict)
        self._given: dict[Any, set[Any]] = defaultdict(set)  # by model: the shapes of its calls, None for other values
        self._optimizers: dict[Any, list[places.Frame]] = {}
        self._outputs: list[tuple[int, places.Call, Any]] = []
        self._lines: list[set[tuple[str, int]]] = []  # of each step
        self._inner: set[tuple[str, int]] = set()
        self._drawn: Any = None  # the state of the CPU's generators, from the step's first call of a model
        self._depth, self._scaled = 0, False

    def _making(self, original: Call, made: Any, /, *args: Any, **kwargs: Any) -> None:
        frame = self._made[id(made)] = self._frames.caller(of=made)
        original(made, *args, **kwargs)
        if frame and isinstance(made, DataLoader) and frame not in self._loads[id(made.dataset)]:
            self._loads[id(made.dataset)].append(frame)
        if frame and isinstance(made, torch.optim.Optimizer):
            inner = self._frames.live()[-1]
            for module in [value for value in inner.f_locals.values() if issubclass(type(value), torch.nn.Module)]:
                self._named.setdefault(module, self._frames.at(inner, module))

    def _trace(self, frame: FrameType, event: str, _: Any) -> Any:
        if not (path := self._frames.path(frame.f_code.co_filename)):
            return None
        if event == "line":
            self._lines[-1].add((path, frame.f_lineno))
            if self._drawn:
                self._inner.add((path, frame.f_lineno))
        return self._trace

    def _trace_running(self) -> None:
        """In a function of its own, since a variable that held a frame would keep its tensors alive."""
        for frame in self._frames.live():
            frame.f_trace = self._trace

    def _call(self, original: Call, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._depth or in_backward() or next(module.parameters(), None) is None:
            return original(module, *args, **kwargs)
        live, self._drawn = self._frames.live(), self._drawn or _random_state()
        leaves = [leaf for leaf in tree_leaves((args, kwargs)) if leaf is not None]
        self._given[module].add(tuple(x.shape for x in leaves) if len(_tensors(leaves)) == len(leaves) else None)
        self._depth += 1
        try:
            result = original(module, *args, **kwargs)
        finally:
            self._depth -= 1
        site, outputs = tuple((frame.f_code, frame.f_lineno) for frame in live), _tensors(result)
        if live and site not in self._calls[module]:
            stack = [self._frames.at(frame, module) for frame in live]
            casts = torch.is_autocast_enabled(self._found.device)
            images = any(out.dim() >= _IMAGE and 1 < out.shape[1] < out.shape[1:].numel() for out in outputs)
            on_gpu = [name for name, value in live[-1].f_locals.items() if torch.is_tensor(value) and value.is_cuda]
            direct = self._frames.caller() is not None
            self._calls[module][site] = places.Call(stack, direct, casts, *_returned(result), images, False, on_gpu)
        for output in outputs if live else ():
            self._outputs.append(
                (len(self._lines), self._calls[module][site], StorageWeakRef(output.untyped_storage()))
            )
        return result

    def _forward(self, model: Any, original: Call, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(lambda _, *args, **kwargs: original(*args, **kwargs), model, *args, **kwargs)

    def _view(self, original: Call, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(tensor, *args, **kwargs)
        if tensor.dim() in _LAYOUTS and result.dtype == tensor.dtype and (frame := self._frames.caller()):
            try:
                original(torch.empty(tensor.shape, device="meta", memory_format=_LAYOUTS[tensor.dim()]), result.shape)
            except (RuntimeError, ValueError):
                self._found.views = sorted({*self._found.views, f"{frame.path}:{frame.line}"})
        return result

    def _backward(self, original: Call, /, *args: Any, **kwargs: Any) -> Any:
        if (stack := list(map(self._frames.at, self._frames.live()))) not in self._found.backwards:
            self._found.backwards.append(stack)
        return original(*args, **kwargs)

    def _item(self, original: Call, tensor: Any) -> Any:
        if frame := self._frames.caller():
            self._found.items[f"{frame.path}:{frame.line}"] = str(tensor.dtype).removeprefix("torch.")
        return original(tensor)

    def _update(self, original: Call, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._optimizers[optimizer] = [self._frames.at(frame, optimizer) for frame in self._frames.live()]
        return original(optimizer, *args, **kwargs)

    def _scale(self, original: Call, scaler: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._scaled |= scaler.is_enabled()
        return original(scaler, *args, **kwargs)

    @contextmanager
    def watching(self, program: Program) -> Iterator[None]:
        self._found.device, self._found.gpus = ("cuda", torch.cuda.device_count()) if program.on_gpu else ("cpu", 0)
        if program.trainer:
            self._found.trainer = "transformers" if hasattr(program.trainer, "model_wrapped") else "lightning"
        self._lines.append(set())
        before, self._by_forward, self._found.settings = sys.gettrace(), program.by_forward, _hydras_settings()
        with ExitStack() as stack:
            stack.enter_context(wrapped(torch.nn.Module, "__getstate__", unwrapped_state))
            for model in program.by_forward:
                stack.enter_context(wrapped(model, "forward", partial(self._forward, model)))
            if any(weight.dim() in _LAYOUTS for weight in program.parameters):
                stack.enter_context(wrapped(torch.Tensor, "view", self._view))
            stack.enter_context(wrapped(torch.nn.Module, "__call__", self._call))
            stack.enter_context(wrapped(torch.Tensor, "backward", self._backward))
            stack.enter_context(wrapped(torch.Tensor, "item", self._item))
            stack.enter_context(wrapped(torch.amp.GradScaler, "scale", self._scale))
            stack.enter_context(wrapped(program, "update", self._update))
            gc.freeze()  # what is garbage already is not the step's
            stack.callback(gc.unfreeze)
            stack.callback(gc.set_debug, gc.get_debug())
            gc.set_debug(gc.DEBUG_SAVEALL)
            self._trace_running()
            sys.settrace(self._trace)
            stack.callback(sys.settrace, before)
            yield

    def record(self, program: Program, clock: Clock, found: Callable[[dict[str, Any]], None]) -> Steps[None]:
        with self.watching(program):
            for _ in range(STEPS):
                yield
                found(asdict(self.step_ended(clock.slowest_loader)))

    def _model(self, module: Any, usual: set[tuple[str, int]]) -> places.Model:
        is_wrapper = isinstance(module, DataParallel | DistributedDataParallel) or hasattr(module, "_is_root")
        inner = module.module if is_wrapper else module
        convolutions = (part for part in inner.modules() if isinstance(part, torch.nn.modules.conv._ConvNd))
        calls = self._calls[module].values()
        return places.Model(
            type(inner).__name__,
            getattr(inner.forward, "__module__", "").startswith("torch.") or module in self._by_forward,
            type(module).__name__ if is_wrapper else None,
            self._made.get(id(module)) if is_wrapper else None,
            any(isinstance(part, torch.nn.RNNBase) for part in inner.modules()),
            sorted({len(part.kernel_size) + 2 for part in convolutions}),
            [call for call in calls if (call.stack[-1].path, call.stack[-1].line) in usual],
            len(self._given[module]) == 1 and None not in self._given[module],
            self._named.get(module),
        )

    def _optimizer(self, optimizer: Any) -> places.Optimizer:
        made, fused = self._made.get(id(optimizer)), bool(optimizer.defaults.get("fused"))
        momentum = any(group.get("momentum") for group in optimizer.param_groups)
        return places.Optimizer(_kind(optimizer), made, self._optimizers[optimizer], fused, self._scaled, momentum)

    def _loader(self, loader: Any) -> places.Loader:
        held = _held([loader.dataset, loader.collate_fn])
        attributes = {name for each in held for name in getattr(each, "__dict__", {})}
        iterable = isinstance(loader.dataset, IterableDataset)
        kinds = sorted(set(map(_kind, held)))
        sites = self._loads[id(loader.dataset)]  # Accelerate and Lightning make their own loader after the user's
        made = self._made.get(id(loader)) or (sites[0] if len(sites) == 1 else None)
        return places.Loader(made, loader.num_workers, iterable, kinds, sorted(attributes))

    def step_ended(self, loader: Any) -> places.Places:
        """All that is known so far, as the script may end at any step."""
        self._found.host_random |= bool(self._drawn) and self._drawn != _random_state()
        self._found.cycles |= any(issubclass(type(each), torch.Tensor) for each in gc.garbage)
        gc.garbage.clear()
        for step, call, storage in self._outputs:
            call.kept |= step < len(self._lines) - 1 and not storage.expired()
        usual, self._drawn = set.intersection(*self._lines), None
        self._lines.append(set())
        return replace(
            self._found,
            models=[model for module in self._calls if (model := self._model(module, usual)).calls],
            optimizers=list(map(self._optimizer, self._optimizers)),
            loader=None if loader is None else self._loader(loader),
            lines=_by_file(usual),
            inner=_by_file(self._inner),
            files=self._frames.files(),
            outside=sorted(self._frames.outside),
        )


def _by_file(lines: set[tuple[str, int]]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for path, line in sorted(lines):
        found[path].append(line)
    return dict(found)


class Locating(Session):
    def __init__(self, host: Host, errand: errands.Errand) -> None:
        os.environ["TORCHDYNAMO_DISABLE"] = "1"  # compiled code shows no lines
        self._locator = Locator(errand.root)
        super().__init__(host)

    def _work(self, program: Program) -> Steps[None]:
        with Clock(program) as clock:
            yield from self._locator.record(program, clock, partial(errands.answer, self.host.folder))
