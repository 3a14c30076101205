"""Where a program's step happens in the user's own files. Paths are relative to the working folder."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass
class Frame:
    path: str
    line: int
    names: list[str] = field(default_factory=list)  # by which the model or optimizer is known there


@dataclass
class Call:
    """One place that calls a model in every step."""

    stack: list[Frame]  # the outermost first
    direct: bool  # no library stands between the last frame and the model
    autocast: bool
    returns: Literal["tensor", "tuple", "record", "other"]
    floats: list[bool]  # which of the tensor, or of the tuple's members, are floating point
    images: bool  # the layout of an output could change
    kept: bool  # an output is still in use a step later
    tensors: list[str]  # the variables of the last frame that are tensors on a GPU


@dataclass
class Model:
    kind: str
    builtin: bool  # `Module.compile` captures nothing: it is a class of torch.nn, or its `forward` is called by name
    wrapper: str | None  # such as DistributedDataParallel
    wrapped_at: Frame | None
    recurrent: bool
    filters: list[int]  # the dimensions of its convolutions' weights
    calls: list[Call] = field(default_factory=list)
    static: bool = False  # it is given only tensors, and of the same shapes in every step
    named_at: Frame | None = None  # where an optimizer was made, if a variable held the model there


@dataclass
class Optimizer:
    kind: str  # with its module
    made: Frame | None  # None if a library made it
    stepped: list[Frame]
    fused: bool
    scaled: bool  # by a GradScaler that is on
    momentum: bool = False


@dataclass
class Loader:
    made: Frame | None
    workers: int
    iterable: bool
    classes: list[str]  # of the dataset and all that it holds
    attributes: list[str]  # of the same


@dataclass
class Places:
    device: str = "cpu"
    gpus: int = 0  # that it can see
    trainer: Literal["transformers", "lightning"] | None = None
    models: list[Model] = field(default_factory=list)
    optimizers: list[Optimizer] = field(default_factory=list)
    loader: Loader | None = None  # the one that is waited for most
    backwards: list[list[Frame]] = field(default_factory=list)
    items: dict[str, str] = field(default_factory=dict)  # by `path:line`, the type of what `.item()` read
    lines: dict[str, list[int]] = field(default_factory=dict)  # those that run in every step
    inner: dict[str, list[int]] = field(default_factory=dict)  # from the first call of a model to the step's end
    host_random: bool = False  # the CPU draws random numbers meanwhile
    cycles: bool = False  # a step leaves tensors that only the garbage collector frees
    views: list[str] = field(default_factory=list)  # by `path:line`, those that would fail in channels-last
    settings: dict[str, str] = field(default_factory=dict)  # Hydra's keys, with the class of each `_target_`
    files: dict[str, str] = field(default_factory=dict)  # the program's own, each with its SHA-256
    outside: list[str] = field(default_factory=list)  # its files that are not in the working folder, by name

    @property
    def calls(self) -> list[Call]:
        return [call for model in self.models for call in model.calls]

    @staticmethod
    def of(data: dict[str, Any]) -> "Places":
        def frame(each: Any) -> Frame | None:
            return each and Frame(**each)

        def stack(frames: Any) -> list[Frame]:
            return [Frame(**each) for each in frames]

        def model(each: Any) -> Model:
            calls = [Call(**{**call, "stack": stack(call["stack"])}) for call in each["calls"]]
            frames = {key: frame(each.get(key)) for key in ("wrapped_at", "named_at")}
            return Model(**{**each, **frames, "calls": calls})

        def optimizer(each: Any) -> Optimizer:
            return Optimizer(**{**each, "made": frame(each["made"]), "stepped": stack(each["stepped"])})

        parts = {
            "models": list(map(model, data["models"])),
            "optimizers": list(map(optimizer, data["optimizers"])),
            "loader": data["loader"] and Loader(**{**data["loader"], "made": frame(data["loader"]["made"])}),
            "backwards": list(map(stack, data["backwards"])),
        }
        return Places(**{**data, **parts})
