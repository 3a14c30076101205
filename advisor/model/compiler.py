"""What `torch.compile` logged, and what that and a trace together say of a compiled program."""

import re
from enum import StrEnum
from typing import NamedTuple, Self

from msgspec import Struct

from advisor.common.words import code

RESUMED = re.compile(r"torch_dynamo_resume_in_(.+)_at_\d+$")  # the rest of a function, after a break


class Place(NamedTuple):
    path: str
    line: int
    function: str = ""
    code: str = ""

    @property
    def site(self) -> str:
        return f"{self.path}:{self.line}"

    @property
    def brief(self) -> str:
        """A library's file from its package on, and the user's by its name unless the path is short."""
        path = re.split(r"-packages[/\\]", self.path)[-1]
        return f"{self.spot[0] if re.match(r'/|[A-Za-z]:', path) else path}:{self.line}"

    @property
    def spot(self) -> tuple[str, int]:
        """What a log and a trace agree on: they give the same file by different paths."""
        return re.split(r"[/\\]", self.path)[-1], self.line

    @property
    def in_torch(self) -> bool:
        return bool(re.search(r"(?:^|-packages[/\\])torch[/\\]", self.path))

    @property
    def in_python(self) -> bool:
        return self.installed and "-packages" not in self.path

    @property
    def installed(self) -> bool:
        return bool(re.search(r"-packages[/\\]|[/\\]lib[/\\]python\d|^<", self.path))


def function_name(place: Place | None) -> str:
    """As Markdown."""
    if not (place and place.function):
        return "a compiled function"
    return f"the rest of {code(found[1])}" if (found := RESUMED.match(place.function)) else code(place.function)


class LoggedBreak(NamedTuple):
    """Dynamo logs a break once for each frame that it ends: that of its own function, and those of the callers."""

    reason: str
    place: Place | None = None
    frame: str | None = None
    stack: tuple[Place, ...] = ()  # outermost first. A repeat is logged without
    skips: bool = False  # the frame could not be resumed, so it runs eagerly
    skipped: Place | None = None  # its function


class FailedGuard(NamedTuple):
    function: Place | None
    guard: str
    frame: str | None = None
    number: int | None = None  # of the compilation that it led to
    fatal: bool = False  # reaching the limit raised an error


class SkippedGraph(NamedTuple):
    reason: str
    place: Place | None


class Compilation(NamedTuple):
    """Times are nanoseconds. A backward pass and autotuning come later, as further records with the same id."""

    frame: str
    number: int
    function: Place | None = None
    operators: int = 0
    dynamo: int = 0
    autograd: int = 0
    inductor: int = 0
    autotuning: int = 0
    cached: bool | None = None

    @property
    def time(self) -> int:
        return self.dynamo + self.autograd + self.inductor + self.autotuning


class CompilerLog(Struct):
    breaks: list[LoggedBreak] = []
    guards: list[FailedGuard] = []
    limits: list[FailedGuard] = []  # the functions that reached the recompile limit
    skipped_graphs: list[SkippedGraph] = []
    compilations: list[Compilation] = []
    kernels: dict[str, Place | None] = {}  # none where several graphs have a kernel of that name, from other lines

    def __bool__(self) -> bool:
        return bool(self.breaks or self.guards or self.limits or self.skipped_graphs or self.compilations)

    def joined(self, earlier: Self | None) -> Self:
        """Ranks, and the two logs of one run, repeat each other. So times are not added."""
        if not earlier:
            return self
        return type(self)(
            earlier.breaks + self.breaks,
            earlier.guards + self.guards,
            earlier.limits + self.limits,
            earlier.skipped_graphs + self.skipped_graphs,
            max(earlier.compilations, self.compilations, key=len),
            self.kernels | earlier.kernels,
        )


class Harm(StrEnum):
    """How a row of work is the worse for a fault."""

    ENTRY = "entry"  # guards, wrappers and Python between two graphs
    SYNC = "sync"
    EAGER = "eager"
    SPLIT = "split"  # a pass over memory that would fuse with its neighbour in the next graph
    PIECE = "piece"  # a launch from one more graph
    REPLAY = "replay"  # one more CUDA graph to launch, with its inputs to copy


class Fault(Struct, frozen=True):
    """One graph break, one function that was compiled again, or one reason why CUDA graphs were skipped."""

    key: str  # as `Work.fault` has it
    kind: str  # in rules/tables/compiler.toml
    reason: str  # Markdown
    fix: str  # Markdown
    place: Place | None = None
    caller: Place | None = None
    detail: str = ""  # the compiler's own words
    count: int = 1  # recompilations
    eager: str | None = None  # the function that it leaves eager; empty if its name is not known
    settles: bool = False
    hit_limit: bool = False
    fatal: bool = False
    saving: float | None = None  # of the step, if it alone were fixed


class Compiled(Struct, frozen=True):
    breaks: tuple[Fault, ...] = ()
    recompilations: tuple[Fault, ...] = ()
    skipped_graphs: tuple[Fault, ...] = ()
    traced: bool = False  # rows of work say which fault they suffer from
    regions: int | None = None
    entries: float | None = None  # into regions, a step
    guard_ns: float | None = None  # a step, as recorded
    compiling_ns: int = 0  # in the whole trace
