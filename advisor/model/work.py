"""The rows that rules match and actions edit: one kind of work in a steady step of one rank."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from advisor.model.operators import Cost, Geometry, Operator

KernelLimit = Literal[
    "spills",
    "compute",
    "memory",
    "DRAM",
    "caches",
    "shared memory",
    "load/store",
    "barriers",
    "too short",
    "grid",
    "occupancy",
    "latency",
]
Lane = Literal["compute", "communication", "copies"]

ON_GPU = ("kernel", "copy", "memset")
FUSABLE = frozenset({"elementwise", "cast", "reduce", "fill"})
PRODUCTS = frozenset({"gemm", "conv", "attention"})
VENDORS = frozenset({"cuBLAS", "cuDNN", "cuFFT", "cuSOLVER", "cuSPARSE", "rocBLAS", "MIOpen"})  # no user can edit these
WAIT_LATENCY_NS = 20_000  # by which a wait may outlast the work that it waits for
_LATENCY = 1.25
# The fields that grow with the amount of work: they add when rows merge, and divide when a row is split.
AMOUNTS = (
    *("calls", "time", "recorded", "stated", "inflated", "wait", "exposed", "bytes"),
    *("flops", "moved_bytes", "roofline_time", "operator_calls"),
)


class Labels(NamedTuple):
    """What a kernel's name says."""

    category: str = "other"
    library: str | None = None
    dtype: str | None = None
    direction: str | None = None
    collective: str | None = None
    traits: frozenset[str] = frozenset()


class Work(Struct, frozen=True, gc=False):
    """`model/columns/` describes the fields that rules can read. A row's id is its position in the step."""

    kind: str
    name: str
    calls: float | None = None
    time: float = 0.0
    recorded: float = 0.0  # the host's work for these calls, with the profiler on
    inflated: float = 0.0  # the part of `recorded` that is the profiler's own cost
    stated: float = 0.0  # in a summary: the host's time for these calls as its own row gives it, with waiting
    wait: float = 0.0
    exposed: float | None = None
    bytes: float | None = None
    flops: float | None = None
    moved_bytes: float | None = None
    roofline_time: float | None = None
    operator_calls: float | None = None  # its part of its operator's calls, by time
    least: float | None = None
    median: float | None = None
    counters: Mapping[str, float] = {}
    stall: str | None = None
    # What it is
    category: str = "other"
    library: str | None = None
    dtype: str | None = None
    direction: str | None = None
    collective: str | None = None
    dimension: str | None = None
    traits: frozenset[str] = frozenset()
    # Where it comes from
    api: str | None = None
    op: str | None = None
    guessed: bool = False  # `op` was paired by likeness, so it is no evidence
    outer: str | None = None
    scope: str | None = None
    site: str | None = None
    phase: str | None = None
    shapes: str | None = None
    line: int | None = None  # in the input
    api_line: int | None = None
    rank: int | None = None
    group_size: int | None = None
    operator: Operator | None = None  # the node that it is counted for: `op`, or the convolution around that
    cost: Cost | None = None  # of one call of that
    geometry: Geometry = Geometry()
    # Signals
    blocks: bool = False
    boundary: bool = False
    loop: bool = False
    attention: bool = False
    chain: float = 1.0
    passes: float = 1.0
    pattern: str | None = None
    excess: float | None = None
    fault: str | None = None  # the graph break or recompilation that it suffers from
    harm: str | None = None
    # What actions have done to it
    gap_left: float = 1.0  # of the pause before each launch
    wait_left: float = 1.0  # of the recorded waits
    overlapped: float = 0.0  # the part of its GPU time that was moved behind other work
    beside: int | None = None  # for work that an action added: the row that it runs with

    but = Struct.__replace__  # a method of our own would take twice as long

    def scaled(self, factor: float) -> Self:
        """More or less of the same work."""
        return replace(self, **{name: value * factor for name in AMOUNTS if (value := getattr(self, name))})

    @property
    def mean(self) -> float | None:
        return self.time / self.calls if self.calls else None

    @property
    def host(self) -> float:
        """The host's work with the profiler off."""
        return self.recorded - self.inflated

    @property
    def occupied(self) -> float:
        """GPU time as a profiler shows it, so with a collective's waiting."""
        return self.time + (self.wait if self.collective else 0)

    @property
    def unhidden(self) -> float:
        """GPU time that adds to the step: all of it, unless some is known to overlap."""
        return (self.time if self.exposed is None else self.exposed) * (1 - self.overlapped)

    @property
    def lane(self) -> Lane:
        return "communication" if self.collective else "compute" if self.kind == "kernel" else "copies"


def gpu_work(name: str, labels: Labels, **fields: Any) -> Work:
    category, library, dtype, direction, collective, traits = labels
    kind = category if category in ("copy", "memset") else "kernel"
    return Work(
        kind,
        name,
        category=category,
        library=library,
        dtype=dtype,
        direction=direction,
        collective=collective,
        traits=traits,
        **fields,
    )


def merged(rows: Sequence[Work], divisor: float = 1.0) -> Work:
    """The first row, with the amounts of all."""
    sums = {}
    for name in AMOUNTS:
        if values := [value for row in rows if (value := getattr(row, name)) is not None]:
            sums[name] = sum(values) / divisor
    return replace(rows[0], **sums)


def launches(rows: Iterable[Work]) -> float:
    return sum(row.calls or 0 for row in rows)


def gpu_time(rows: Iterable[Work]) -> float:
    return sum(row.time for row in rows)


def occupied(rows: Iterable[Work]) -> float:
    return sum(row.occupied for row in rows)


def bus_rate(rows: Iterable[Work]) -> float | None:
    """Of collectives, in GB/s, as nccl-tests defines it so that it compares with a link's."""
    moved = time = 0.0
    for row in rows:
        if row.bytes and row.time and row.group_size and row.collective != "sendrecv":
            others = (row.group_size - 1) / row.group_size
            moved += row.bytes * {"allreduce": 2 * others, "broadcast": 1}.get(row.collective or "", others)
            time += row.time
    return moved / time if time else None


def host_waits(rows: Iterable[Work]) -> float:
    """How long the host is blocked on the GPU. A collective's `wait` is the GPU's own, for other ranks."""
    return sum(row.wait for row in rows if row.kind in (*ON_GPU, "sync") and not row.collective)


def unexplained_waits(rows: Sequence[Work]) -> float:
    """What the host waits beyond all the GPU's work. A little is each wait's own latency."""
    waited, busy = host_waits(rows), occupied(rows)
    return waited - busy if waited > _LATENCY * busy else 0.0


def sync_points(rows: Iterable[Work]) -> float:
    """How often the host waits for the GPU. A read-back and the synchronize after it are one."""
    waits = [row for row in rows if row.blocks and not row.boundary]
    return max(launches(row for row in waits if row.kind == kind) for kind in ("sync", "copy"))


def is_training(rows: Iterable[Work]) -> bool:
    return any(
        "backward" in row.traits or row.phase in ("backward", "optimizer") or row.category == "optimizer"
        for row in rows
    )
