"""The one model that every reader produces. Times are integer nanoseconds; unknown is null, never zero."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from advisor.model.compiler import CompilerLog
from advisor.model.memory import Memory
from advisor.model.parallel import ProcessGroup
from advisor.model.pasted import Event, Reading
from advisor.model.serving import LoadTest

if TYPE_CHECKING:
    from advisor.model.timeline import Timeline

# paging: managed memory moved during kernels. python: a function. fallback: an operator that ran on the CPU instead.
Side = Literal["gpu", "api", "op", "range", "os", "projection", "paging", "python", "fallback"]

_FLUSH_NS, _TRIALS, _MUCH, _SOME = 10_000, 2_000, 0.3, 0.1
_TUNERS = ("CachingAutotuner.", "InductorBenchmarker.", "TritonBenchmarker.")
_ALGORITHMS = ("fft2d_", "winograd", "implicit_convolve", "explicit_convolve", "precomputed_convolve")
_MOST_ALGORITHMS, _RARELY = 4, 2


class Entry(NamedTuple):
    """One row of a summary."""

    name: str
    side: Side
    calls: int | None = None
    time_ns: int | None = None  # its own time, on its own side
    min_ns: int | None = None
    median_ns: int | None = None
    max_ns: int | None = None
    total_ns: int | None = None  # host rows: with what they enclose
    gpu_ns: int | None = None  # host rows: GPU work that they launched themselves
    gpu_total_ns: int | None = None  # host rows: with what they enclose
    bytes: int | None = None
    share: float | None = None  # of GPU time, as the input states it
    shapes: str | None = None
    line: int | None = None
    flops: float | None = None  # of all its calls, as the input states them
    wait_ns: int = 0  # of a collective's time, summed over ranks: what the slower ones waited
    grid_blocks: int | None = None
    block_threads: int | None = None
    spills: int | None = None  # requests to local memory for values that did not fit the registers
    stall: str | None = None  # what its warps wait for most, by Nsight Compute's name
    stall_share: float | None = None  # of the cycles between two instructions
    # Hardware counters. Throughputs and occupancies are fractions of the peak.
    compute: float | None = None
    memory: float | None = None
    dram: float | None = None
    occupancy: float | None = None
    occupancy_limit: float | None = None
    waves: float | None = None
    registers: float | None = None
    register_blocks: float | None = None
    shared_blocks: float | None = None
    excess_sectors: float | None = None
    excess_wavefronts: float | None = None
    tensor: float | None = None
    fp32: float | None = None
    fp64: float | None = None

    @property
    def length(self) -> int:
        """With what it encloses, where the input gives that."""
        return self.total_ns or self.time_ns or 0


COUNTERS = Entry._fields[Entry._fields.index("compute") :]
HIDDEN_GRAPH = "[CUDA graph, kernels not traced]"


@dataclass
class Variant:
    """One timed case of a benchmark."""

    name: str
    time_ns: float
    samples: int | None = None
    spread: float | None = None  # standard deviation over mean
    workload: str = ""  # only variants of one workload may be compared
    tflops: float | None = None
    gbps: float | None = None
    dtype: str | None = None


class DeviceProperties(NamedTuple):
    """What a profile says about its GPU."""

    sms: int | None = None
    threads_per_sm: int | None = None
    registers_per_sm: int | None = None
    shared_memory_per_sm: int | None = None  # bytes
    memory_bytes: int | None = None
    bytes_per_second: int | None = None


class Input(NamedTuple):
    path: str
    format: str


class RunOutline(NamedTuple):
    name: str
    used: bool
    gpu_ns: int | None
    cpu_ns: int | None
    load: LoadTest | None
    tuner: str | None = None


@dataclass
class Profile:
    tool: str  # what recorded it, such as torch, nsys or ncu; or list, benchmark, timers, log or memory
    format: str
    summary: list[Entry] = field(default_factory=list)
    timeline: "Timeline | None" = None
    zero_us: float | None = None  # a Chrome trace's own clock at the timeline's zero, while the two still match
    memory: Memory | None = None
    compiler: CompilerLog | None = None
    variants: list[Variant] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    steps: int | None = None  # where the format counts them itself
    framework: str | None = None  # where the format belongs to one
    load: LoadTest | None = None
    subject: str = ""  # a benchmark's own words on what it times
    inputs: list[Input] = field(default_factory=list)
    sections: frozenset[str] = frozenset()  # the reports it holds; a run has each only once
    stated_gpu_ns: int | None = None  # a footer's total, which covers cut-off rows too
    stated_host_ns: int | None = None
    gpu_name: str | None = None
    gpus: dict[int, str] = field(default_factory=dict)  # the machine's, where another file holds the events
    capability: float | None = None
    device: DeviceProperties = field(default_factory=DeviceProperties)
    rank: int | None = None
    ranks: int | None = None  # summed into this profile
    world_size: int | None = None
    groups: Mapping[str, ProcessGroup] = field(default_factory=dict)  # that this rank belongs to, by name
    visible_gpus: int | None = None
    label: str = ""  # what the program printed above it
    span: range = range(2**62)  # the lines of its job, where a log holds several
    runs: tuple[RunOutline, ...] = ()  # of an input that holds several
    origin: str = ""  # the log prefix of the process that printed it
    warnings: list[str] = field(default_factory=list)  # Markdown
    notes: list[str] = field(default_factory=list)  # Markdown; how it was read

    def entries(self, *sides: Side) -> list[Entry]:
        return [entry for entry in self.summary if not sides or entry.side in sides]

    def tuner(self) -> str | None:
        """Whose autotuning is much of a summary's GPU work: `Triton`, `Inductor` or `cuDNN`."""
        kernels = self.entries("gpu")
        total = self.stated_gpu_ns or sum(entry.time_ns or 0 for entry in kernels)
        flushes = sum(entry.calls or 0 for entry in kernels if is_flush(entry.name, entry.time_ns, entry.calls))
        if flushes > max(_TRIALS, _MUCH * sum(entry.calls or 0 for entry in kernels)):
            return "Triton"
        if any(e.name.startswith(_TUNERS) and (e.gpu_total_ns or 0) > _MUCH * total > 0 for e in self.summary):
            return "Inductor"
        # A model's layers choose a few algorithms and keep to them. A search runs every one, and the losers once.
        tried = [(word, entry) for entry in kernels for word in _ALGORITHMS if word in entry.name]
        once = sum(entry.time_ns or 0 for _, entry in tried if entry.calls and entry.calls <= _RARELY)
        return "cuDNN" if len({word for word, _ in tried}) >= _MOST_ALGORITHMS and once > _SOME * total else None


def is_flush(name: str, time: float | None, calls: float | None) -> bool:
    """Before each trial, Triton's autotuner clears the L2 cache with an integer fill, which takes a while."""
    return "FillFunctor<int>" in name and (time or 0) > _FLUSH_NS * (calls or 0) > 0
