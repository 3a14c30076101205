"""A steady step, as a value. Rules read it, an action turns it into another, and simulating it gives its length."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from advisor.model.compiler import Compiled
from advisor.model.gpu import Gpu
from advisor.model.program import Program
from advisor.model.serving import LoadFacts
from advisor.model.work import Lane, Work

Basis = Literal["step", "gpu", "host"]


class Capture(Struct, frozen=True):
    """What the profile holds."""

    tool: str
    gpu: bool = False
    timed: bool = True  # false for a list that gives only shares of GPU time
    files: int = 1
    api: bool = False  # the host's runtime calls
    ops: bool = False
    counters: bool = False
    ranks: bool = False  # collectives that could be paired across ranks
    cut: bool = False  # some rows were cut off
    hidden: bool = False  # graphs hide their kernels


class Habits(Struct, frozen=True):
    """How the program behaves, as far as no row shows it. `model/columns/` describes these, as `step`."""

    count: int | None = None
    loops: bool | None = None
    lifetime: int | None = None  # of the process, where it is far more than the rows show
    launches: float | None = None
    graphs: float = 0
    closing_sync: float = 0
    closing_name: str | None = None
    startup: float = 0
    startup_name: str | None = None
    tuner: str | None = None
    blocking: bool = False
    stall_every: float | None = None
    lone_stall: float = 0  # a step's share of one long pause that is left out
    first_wait: float = 0
    reductions: int | None = None
    decoding: float | None = None
    varying: float | None = None


class Tooling(Struct, frozen=True):
    """What the program is built with. `model/columns/` describes these, as `program`."""

    framework: str = "cuda"
    trainer: str | None = None
    optimizer: str | None = None
    compiled: bool = False
    serves: bool = False
    double_backward: bool = False
    conv_dims: int | None = None
    instance_norm: bool = False
    random_branches: bool = False
    fast_path: bool = False
    amd: bool = False
    intel: bool = False
    kernel_profiler: str = "ncu"
    replicates: bool = False
    pins: bool = False
    ragged: bool = False
    recurrent: bool = False
    backward: bool = False  # an operator's name shows one, though its kernels may be cut off
    workers: int | None = None
    had_workers: int | None = None
    loader_pace: int | None = None
    functions: str | None = None
    graph_batches: bool = False


class JobFacts(Struct, frozen=True):
    ranks: int | None = None
    world_size: int | None = None
    node_gpus: int | None = None
    library: str | None = None
    wrapper: str | None = None
    shards: str | None = None
    stages: int | None = None
    micro_batches: int | None = None
    late_rank: int | None = None
    late_others: str | None = None
    lateness: float | None = None
    late_steps: float | None = None
    late_kind: str | None = None
    late_cause: str | None = None
    jitter: float | None = None
    bus_rate: float | None = None


class BenchFacts(Struct, frozen=True):
    current: str
    variants: int
    best: str | None
    gain: float | None
    other: str | None
    other_gain: float | None
    graph_gain: float | None
    spread: float | None
    noisiest: str
    margin: float | None
    samples: int | None
    tflops: float | None
    gbps: float | None


class BoundFit(Struct, frozen=True):
    """How the totals of a summary combine into its recorded step."""

    gap: float = 0.0  # between two queued kernels
    power: float = 1.0  # host and GPU time combine as a norm of this order
    serial: float = 1.0  # the part of the host's stalls that the GPU idles through
    rest: float = 0.0  # what the totals leave unexplained
    waited: float = 0.0  # at the syncs
    closed: bool = False  # each step ends in a synchronize
    syncs: tuple[tuple[int, float], ...] = ()  # their rows, and their calls
    stalls: frozenset[int] = frozenset()  # rows of host work during which nothing is queued


class Calibration(Struct, frozen=True):
    """What ties the model to the recording. It is fitted once, and no action changes it."""

    host_factor: float = 1.0  # the host's true time, over our estimate of it
    host_factors: tuple[float, ...] = (1.0,)  # the least and most that it may be
    unexplained: float = 0.0  # the part of a stated step that no host factor accounts for
    stated_ns: float | None = None
    loader_period: float = 0.0  # between the batches of workers that the step waits for, over that wait
    union: Mapping[Lane, float] = {}  # a lane's busy time over the sum of its rows, as streams overlap
    bound: BoundFit = BoundFit()


class StepModel(Struct, frozen=True):
    work: tuple[Work, ...]
    basis: Basis
    capture: Capture
    gpu: Gpu = Gpu()
    tooling: Tooling = Tooling()
    habits: Habits = Habits()
    job: JobFacts = JobFacts()
    bench: BenchFacts | None = None
    load: LoadFacts | None = None
    compiled: Compiled = Compiled()
    programs: tuple[Program, ...] = ()  # none for a summary
    calibration: Calibration = Calibration()
    applied: frozenset[str] = frozenset()  # the actions that led here from the recorded step

    @property
    def is_unmarked(self) -> bool:
        """A summary of kernels with neither steps nor a wall time, so that nothing shows what is steady work."""
        timed = self.programs or self.habits.count or self.basis == "step"
        return self.capture.gpu and not (timed or self.capture.counters)

    @property
    def is_starved(self) -> bool:
        """The recorded step ran at the pace of a loader's workers."""
        return bool(self.calibration.loader_period) and not self.tooling.loader_pace

    @property
    def has_times(self) -> bool:
        return self.capture.timed or self.basis != "gpu"

    def but(self, **fields: Any) -> Self:
        return replace(self, **fields)
