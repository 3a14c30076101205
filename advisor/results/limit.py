"""How fast a step could be, and where its GPU time goes. Figures are for one step of one rank."""

from typing import Literal

from advisor.results.part import Part

PhaseName = Literal["forward", "backward", "optimizer", "data", "prefill", "decode", "other"]
Missing = Literal["shapes", "gpu", "peaks", "count"]


class Phase(Part):
    name: PhaseName
    gpu_ns: int


class Share(Part):
    """The GPU work of an operator or a module."""

    name: str
    label: str  # the name as Markdown
    gpu_ns: int
    flops: float | None
    bytes: float | None
    roof: float | None  # the least time that it could take, over the time that it takes
    bound: Literal["compute", "memory"] | None = None  # what sets that least time
    peak_tflops: float | None = None  # of the type that most of it runs in
    dtype: str | None = None  # that type
    needed_flops: float | None = None  # without those that a kernel can skip, as under a causal mask
    category: str | None = None  # that takes most of its time
    category_ns: int | None = None  # the time that it has in that
    kind: str | None = None  # what a kernel computes, such as "FP8 matmul"


class Unexplained(Part):
    name: str
    label: str  # the name as Markdown
    share: float  # of the basis
    roof: float | None
    kernel: str | None = None  # one that takes most of it
    vendor: str | None = None  # the vendor's library that most of it comes from


class WideOutput(Part):
    """A matmul that widens its input many times over, as a vocabulary head does, and all work on its result."""

    width: int
    gpu_ns: int


class Limit(Part):
    flops: float | None = None
    recomputed_flops: float | None = None  # of those, by activation checkpointing; `mfu` leaves them out
    mfu: float | None = None
    partial: bool = False  # `flops` and `mfu` are lower bounds
    peak_tflops: float | None = None  # what `mfu` is taken against
    peak_gbps: float | None = None
    floor_ns: int | None = None
    near_roof: float | None = None  # a share of the basis
    unexplained: float | None = None  # likewise
    unexplained_work: list[Unexplained] = []
    missing: list[Missing] = []  # why a figure is null
    all_clear: bool = False  # positive evidence that there is nothing to fix
    gpu_matters: list[str] = []  # the actions that would change if the GPU were known
    on_h100: dict[str, str] = {}  # of those, the titles of the ones that an H100 would add
    wide_output: WideOutput | None = None


class Bill(Part):
    """For `--total-steps`, on all ranks."""

    steps: int
    gpu_hours: float
    gpu_hours_after: float
    price: float | None = None  # of one GPU-hour
    cost: float | None = None
    cost_after: float | None = None
