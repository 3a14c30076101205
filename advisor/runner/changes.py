"""The actions, applied to a running program from outside."""

import os
import sys
import types
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from advisor.runner.manifest import ACTIONS, COMPILED, actions_of, variant_of
from advisor.runner.patching import Call, around, replaced, wrapped
from advisor.runner.steps import Program, has_compiled, uncompiled

AMPERE = (8, 0)  # the first GPUs with TF32 and bfloat16
MOST_WORKERS = 8  # as in the edit that the report gives
RECOMPILES = 32  # four compiled variants share the model's code, and each is due torch's usual 8
_LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}  # by a weight's dimensions
_CONVOLUTION = torch.nn.modules.conv._ConvNd


def _convolutions(program: Program) -> list[Any]:
    return [module for model in program.models for module in model.modules() if isinstance(module, _CONVOLUTION)]


def _weights(program: Program) -> list[Any]:
    """Not `module.weight`, which weight norm and spectral norm compute anew for each call."""
    stored = dict.fromkeys(weight for module in _convolutions(program) for weight in module.parameters())
    return [weight for weight in stored if weight.dim() in _LAYOUTS]


def _filters(program: Program) -> list[Any]:
    """The weights whose order in memory depends on the layout."""
    return [weight for weight in _weights(program) if weight.shape[1] > 1 and weight.shape[2:].numel() > 1]


def _fusable(program: Program) -> list[Any]:
    kinds = (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD, torch.optim.Adagrad)
    return [each for each in program.optimizers if isinstance(each, kinds) and "fused" in each.defaults]


def _uses_tf32() -> bool:
    matmul = torch.backends.cuda.matmul
    return bool(matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32)


def _uses_graphs() -> bool:
    trees = sys.modules.get("torch._inductor.cudagraph_trees")
    return bool(trees and trees.get_manager(torch.cuda.current_device(), create_if_none_exists=False))


def survey(program: Program) -> tuple[list[str], list[str]]:
    """The actions that are in use, and those that could be applied."""
    gpu, filters, optimizers, loaders = program.on_gpu, _filters(program), _fusable(program), program.loaders
    modern = gpu and torch.cuda.get_device_capability() >= AMPERE
    sizes = [(parameter.numel(), parameter.dtype) for parameter in program.parameters]
    float32 = 2 * sum(size for size, dtype in sizes if dtype == torch.float32) > sum(size for size, _ in sizes)
    compiled = bool(has_compiled())
    graphs = gpu and compiled and _uses_graphs()
    whole = bool(program.models) and (not compiled or all(uncompiled(model) is not model for model in program.models))
    states = {  # whether it has anything to work on, and whether it is on
        "autocast": (float32 and (modern or not gpu), program.autocasts),
        "tf32": (float32 and modern, modern and _uses_tf32()),
        "channels-last": (bool(filters), all(w.is_contiguous(memory_format=_LAYOUTS[w.dim()]) for w in filters)),
        "fused-optimizer": (bool(optimizers), all(g["fused"] for each in optimizers for g in each.param_groups)),
        "compile": (bool(program.models) or compiled, compiled),
        "compile-graphs": (graphs or (gpu and whole), graphs),
        "loader-workers": (bool(loaders), all(workers and pins >= gpu for workers, pins in loaders)),
        "cudnn-benchmark": (gpu and bool(_convolutions(program)), torch.backends.cudnn.benchmark),
    }
    relevant = [action for action in ACTIONS if states[action][0]]
    return [a for a in relevant if states[a][1]], [a for a in relevant if not states[a][1]]


def refused(program: Program, in_use: list[str]) -> dict[str, str]:
    """Variants that work from outside, but whose edit the program's trainer would reject, and why."""
    if not (program.trainer and program.trainer.gradient_clip_val):
        return {}
    why = "Lightning refuses gradient_clip_val with a fused optimizer under mixed precision"
    left = {"autocast", "fused-optimizer"}.difference(in_use)
    return {variant_of(left): why} if left else {}


@contextmanager
def _tf32(program: Program) -> Iterator[None]:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


@contextmanager
def _autocast(program: Program) -> Iterator[None]:
    device = "cuda" if program.on_gpu else "cpu"

    def widened(tensor: Any) -> Any:
        return tensor.float() if tensor.dtype in (torch.bfloat16, torch.float16) else tensor

    def cast(original: Call, /, *args: Any, **kwargs: Any) -> Any:
        with torch.autocast(device, torch.bfloat16):
            result = original(*args, **kwargs)
        return tree_map_only(torch.Tensor, widened, result)  # the code around the model expects float32

    with ExitStack() as stack:
        for model in program.models:
            stack.enter_context(wrapped(model, "forward", cast))
        if program.step == "generate":  # so that the weights are cast once, not for each token
            stack.enter_context(wrapped(program.marker, "generate", cast))
        yield


def _restride(tensor: Any, strides: tuple[int, ...]) -> None:
    """In place, because a CUDA graph holds on to the address."""
    values = tensor.data.clone()
    tensor.data = tensor.data.as_strided(tensor.shape, strides)
    tensor.data.copy_(values)


@contextmanager
def _channels_last(program: Program) -> Iterator[None]:
    def convert(strides: dict[Any, tuple[int, ...]]) -> None:
        with torch.inference_mode(False), torch.no_grad():
            for weight, wanted in strides.items():
                _restride(weight, wanted)
                if weight.grad is not None:
                    weight.grad = torch.empty_like(weight).copy_(weight.grad)
                for state in (optimizer.state.get(weight, {}) for optimizer in program.optimizers):
                    for value in state.values():
                        if torch.is_tensor(value) and value.shape == weight.shape:
                            _restride(value, wanted)
        # The compiler checks a weight's strides only if the dictionary that holds it has changed.
        for module in (part for convolution in _convolutions(program) for part in convolution.modules()):
            module._parameters[""] = None
            del module._parameters[""]

    before = {weight: weight.stride() for weight in _weights(program)}
    convert({w: torch.empty(w.shape, device="meta", memory_format=_LAYOUTS[w.dim()]).stride() for w in before})
    try:
        yield
    finally:
        convert(before)


@contextmanager
def _fused_optimizer(program: Program) -> Iterator[None]:
    def place_counters(optimizer: Any) -> None:
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                if "step" in (state := optimizer.state.get(parameter, {})):
                    beside = group["fused"] or group.get("capturable")
                    state["step"] = state["step"].to(parameter.device if beside else "cpu")

    with ExitStack() as stack:
        for optimizer in _fusable(program):
            stack.callback(place_counters, optimizer)
            stack.enter_context(replaced(optimizer, "_step_supports_amp_scaling", True))
            for group in optimizer.param_groups:
                stack.callback(group.update, fused=group["fused"], foreach=group["foreach"])
                group.update(fused=True, foreach=False)
            place_counters(optimizer)
        yield


def _compile(forward: Call, name: str, mode: str | None) -> Call:
    def call(*args: Any, **kwargs: Any) -> Any:
        return forward(*args, **kwargs)

    # The compiler keeps graphs and shapes by code object and name, so each model and variant gets its own.
    own = types.FunctionType(call.__code__.replace(co_name=name), call.__globals__, closure=call.__closure__)
    compiled = torch.compile(own, mode=mode)
    return around(forward, lambda _, /, *args, **kwargs: compiled(*args, **kwargs))


class Changes:
    """Switches variants on and off, and keeps what was compiled for each."""

    _SWITCHES = {"tf32": _tf32, "channels-last": _channels_last, "fused-optimizer": _fused_optimizer}

    def __init__(self, program: Program) -> None:
        self._program = program
        self._compiled: dict[tuple[Any, str], Call] = {}

    @contextmanager
    def applied(self, variant: str) -> Iterator[None]:
        actions = actions_of(variant)
        with ExitStack() as stack:
            for action in actions:
                if action in self._SWITCHES:
                    stack.enter_context(self._SWITCHES[action](self._program))
            if set(actions) & set(COMPILED):
                mode = "reduce-overhead" if "compile-graphs" in actions else None
                for model in self._program.models:
                    if (model, variant) not in self._compiled:
                        forward = uncompiled(model).forward
                        self._compiled[model, variant] = _compile(forward, f"forward{len(self._compiled)}", mode)
                    stack.enter_context(replaced(model, "forward", self._compiled[model, variant]))
                stack.enter_context(torch._dynamo.config.patch(cache_size_limit=RECOMPILES))
            if "autocast" in actions:  # around the compiled model, as a user writes it
                stack.enter_context(_autocast(self._program))
            yield


def _with_workers(original: Call, loader: Any) -> Any:
    settings = vars(loader)  # DataLoader refuses some of these once it is built
    settings["pin_memory"] = torch.cuda.is_available()
    # Each worker would repeat the whole of an iterable dataset.
    if not loader.num_workers and not isinstance(loader.dataset, torch.utils.data.IterableDataset):
        settings.update(num_workers=min(MOST_WORKERS, os.cpu_count() or 1), prefetch_factor=2, persistent_workers=True)
    return original(loader)


def apply_from_the_start(variant: str) -> None:
    if "cudnn-benchmark" in actions_of(variant):
        torch.backends.cudnn.benchmark = True
    if "loader-workers" in actions_of(variant):
        torch.utils.data.DataLoader.__iter__ = around(torch.utils.data.DataLoader.__iter__, _with_workers)
