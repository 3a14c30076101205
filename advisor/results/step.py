"""What was read, and the step as it was recorded."""

from typing import Any, Literal

from pydantic import Field, model_validator

from advisor.model.work import KernelLimit
from advisor.results.part import Part
from advisor.results.projection import Limiter

OUTWEIGHS = 2  # times GPU time: with so much on the CPU, shortening GPU work may not shorten the run


class Input(Part):
    path: str
    format: str


class ListedRun(Part):
    """One of the separate runs that an input holds."""

    number: int
    used: bool
    name: str | None
    gpu_ns: int | None
    cpu_ns: int | None
    tuner: str | None = None  # whose autotuning it seems to hold
    offered_rate: float | None = None
    max_concurrency: int | None = None
    served_rate: float | None = None
    tokens_per_second: float | None = None
    failed_share: float | None = None  # of the requests sent
    request_ns: int | None = None
    first_token_ns: int | None = None
    per_token_ns: int | None = None


class Baseline(Part):
    basis: Literal["step", "gpu", "host"]
    basis_ns: int | None  # what savings are fractions of
    gpu_time_ns: int | None
    steps: int | None
    ranks: int | None
    profiled_step_ns: int | None
    step_ns: int | None
    step_low_ns: int | None = None
    step_high_ns: int | None = None
    step_spread: float | None = None
    step_estimated: bool = False  # from the profile, and not timed with the profiler off
    unit: Literal["step", "run", "call", "request"] = "step"
    method: Literal["replay", "bound"] = "bound"
    limit: Limiter | None = None
    backed: bool = True  # false where a report states no saving, as the profile cannot back one
    loops: bool | None = None  # whether a summary's counts show a loop
    cpu_ns: int | None = None  # what a summary without steps records of the CPU
    cpu_of: Literal["table", "calls", "process"] | None = None
    paced: bool = False  # by a loader's workers
    gpu: str | None = None
    framework: str = "cuda"
    amd: bool = False
    kernel_profiler: str = "ncu"
    derivations: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_an_older_release(cls, fields: Any) -> Any:
        """Advice saved without `step_estimated` says it in words."""
        if isinstance(fields, dict) and isinstance(how := fields.get("derivations"), dict):
            return {"step_estimated": how.get("step_ns", "given") != "given"} | fields
        return fields


class Kernel(Part):
    name: str
    category: str
    calls: int | None
    time_ns: int | None


class StepKernel(Part):
    name: str
    category: str
    calls: float | None
    time_ns: int | None
    share: float  # of GPU time


class Slice(Part):
    label: str
    time_ns: int | None
    share: float  # of the basis
    idle: bool = False


class RecordedStep(Part):
    time_ns: int = Field(gt=0)  # with the profiler on
    gpu_ns: int
    counted: bool  # false for warm-up, a lone outlier or an incomplete step


class MeasuredKernel(Part):
    """What Nsight Compute counted for a kernel's launches."""

    name: str
    share: float  # of GPU time
    limiter: KernelLimit | None
    peak: float | None  # the larger of its compute and memory throughputs
    stall: str | None
    stall_share: float | None
    spills: int | None
    blocks: int | None
    threads: int | None
    occupancy: float | None
    calls: int | None = None
    mean_ns: int | None = None
    compute: float | None = None
    memory: float | None = None
    dram: float | None = None


class PerStep(Part):
    categories: dict[str, int] = {}
    kernels: list[StepKernel] = []
    counters: list[MeasuredKernel] = []
    gpu: list[Slice] = []
    host: list[Slice] = []
    calls: dict[str, float] = {}  # of the runtime, by name
    recorded: list[RecordedStep] = []
