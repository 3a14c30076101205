"""The result: it is the JSON output, and all that the templates see. Text fields hold Markdown, except names."""

from typing import Literal

from pydantic import ConfigDict, Field

from advisor.model.grades import Confidence, Effort, Risk
from advisor.results.compilation import Compilation
from advisor.results.drawing import Panel
from advisor.results.durations import Durations
from advisor.results.limit import Bill, Limit, Phase, Share
from advisor.results.memory import Bytes, Memory
from advisor.results.parallel import Collective, Drop, Parallel
from advisor.results.part import Part
from advisor.results.part import Saving as Saving
from advisor.results.projection import Limiter as Limiter
from advisor.results.projection import Projection
from advisor.results.serving import Serving
from advisor.results.step import Baseline, Input, Kernel, ListedRun, PerStep
from advisor.results.trials import Recorded

MINOR = 0.02  # a smaller saving is within the noise of timing a step
ActionVerdict = Literal["advised", "no-gain", "harmful", "blocked", "in-use", "unsure"]


class Evidence(Part):
    name: str
    calls: float | None
    gpu_ns: int | None
    host_ns: int | None  # as recorded, with waiting
    op: str | None = None
    scope: str | None = None
    shapes: str | None = None
    site: str | None = None
    line: int | None = None
    label: str | None = None  # Markdown: its operator, in the words of the code that called it
    module: str | None = None
    mixed: bool = False  # `name` is only the largest of several kernels


class Recommendation(Part):
    title: str
    diagnoses: list[str] = []  # each fault in a few words
    saving: Saving | None
    confidence: Confidence
    checked: Literal["measured", "modelled"]
    effort: Effort
    risk: Risk
    summary: str
    evidence: list[Evidence]
    fix: str
    code: str = ""  # the Python that `fix` ends with
    reasons: list[str] = []  # for the estimate
    assumptions: list[str] = []
    caveat: str = ""
    verify: str = ""

    @property
    def is_minor(self) -> bool:
        return self.saving is not None and self.saving.expected < MINOR


class Finding(Recommendation):
    rule: str
    action: str | None = None
    alone: bool = False  # it says why the profile is unfit for other advice
    explains: list[str] = []  # the larger findings that this one is ranked ahead of


class PlanStep(Recommendation):
    """Its saving is on top of the steps before it, and its words describe the step as they leave it."""

    action: str
    rules: list[str]
    covers: list[str] = []  # the actions that it includes, or makes needless
    step_ns: int | None
    left: float | None = None  # of the basis, after it
    timed: bool = False  # by `advisor run --try`
    gpu_saved: dict[str, int] = {}  # the GPU work that it removes, by category
    host_saved: dict[str, int] = {}  # and the CPU's, by the labels of `per_step.host`
    evidenced: bool = True  # its saving comes out of the work whose time its summary gives


class Considered(Part):
    """An action, alone against the step as recorded."""

    id: str
    title: str
    usual: bool = False
    verdict: ActionVerdict
    because: str
    saving: Saving | None
    bytes: Bytes | None = None
    measured: Saving | None = None
    covered_by: int | None = None  # the number of the plan's step that does its work too


class WhatIf(Part):
    actions: list[str]
    saving: Saving | None
    blocked: list[str] = []


class RuledOut(Part):
    rule: str
    reason: str


class Doubt(Part):
    """A warning that keeps a gate from passing."""

    kind: Literal["ambiguous", "incomplete"]
    text: str


class Gap(Part):
    """Something that the profile cannot show."""

    need: str
    rules: list[str]


class Variant(Part):
    name: str
    time_ns: float
    samples: int | None
    spread: float | None
    change: float | None  # in time, against the current variant; null for another workload
    workload: str | None = None


class Span(Part):
    lane: Literal["host", "compute", "communication", "copies"]
    start: float  # as fractions of one recorded step
    end: float
    rule: str | None = None


class Spread(Part):
    measure: str
    least_ns: int
    median_ns: int
    most_ns: int
    most_rank: int
    by_rank: dict[int, int] = Field({}, exclude=True, repr=False)  # for the chart


class Job(Part):
    ranks_read: int
    missing: list[int]
    spread: list[Spread]
    collectives: list[Collective]


class Advice(Part):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    schema_version: Literal[1] = Field(1, alias="schema")
    inputs: list[Input] = Field(min_length=1)
    runs: list[ListedRun] = []
    baseline: Baseline
    plan: list[PlanStep] = []
    plan_saving: Saving | None = None
    snippet: str = ""
    actions: list[Considered] = []
    what_if: WhatIf | None = None
    findings: list[Finding]
    tradeoffs: list[Finding]
    combined: Saving
    ruled_out: list[RuledOut]
    warnings: list[str]
    doubts: list[Doubt] = []
    gaps: list[Gap] = []
    per_step: PerStep = Field(default_factory=PerStep)
    limit: Limit = Field(default_factory=Limit)
    phases: list[Phase] = []
    operators: list[Share] = []
    modules: list[Share] = []
    bill: Bill | None = None
    projection: Projection | None = None
    kernels: list[Kernel]
    variants: list[Variant] = []
    job: Job | None = None
    parallel: Parallel | None = None
    waterfall: list[Drop] = []  # adds up to the step
    serving: Serving | None = None
    compilation: Compilation | None = None
    timeline: list[Span] = []
    drawing: list[Panel] = Field([], exclude=True, repr=False)  # the step today, and after the plan
    durations: Durations | None = None
    memory: Memory | None = None
    run: Recorded | None = None

    @property
    def only_memory(self) -> bool:
        """The input holds no times."""
        profiled = (self.baseline.basis_ns and not self.durations) or self.kernels or self.variants
        return bool(self.memory) and not profiled

    @property
    def only_leads(self) -> bool:
        """The input holds a log or timers, and no profiler's times."""
        profiled = self.kernels or self.variants or self.serving or self.per_step.gpu or self.per_step.host
        return bool(self.findings) and not profiled

    @property
    def only_compiler(self) -> bool:
        return all(item.format in ("torch-logs", "torch-trace") for item in self.inputs)

    @property
    def has_advice(self) -> bool:
        return bool(self.plan or self.findings or (self.memory and self.memory.findings) or self.limit.all_clear)

    def to_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"
