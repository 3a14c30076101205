"""The file format, version 2. Rules diagnose, and actions remedy."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from advisor.engine.names import Scope
from advisor.model.columns.work import TRAITS
from advisor.model.grades import LEVELS, Effort, Risk
from advisor.model.layouts import LAYOUTS
from advisor.simulate.edits import Kind

Need = Literal["gpu", "api", "ops", "wall", "timeline", "shapes", "ranks", "counters", "benchmark"]
Target = Literal[
    "any", "pytorch", "vllm", "sglang", "jax", "tensorflow", "onnxruntime", "tensorrt", "llama.cpp", "cuda", "hip"
]
# In a script, in this order.
Place = Literal["start", "data", "model", "compile", "optimizer", "step-start", "step", "loop"]
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9]*(-[a-z0-9]+)*$", max_length=70)]
Word = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
Text = Annotated[str, Field(min_length=1, max_length=4000)]

_LARGEST_FACTOR = 1e12
# For each effect: the amount that changes nothing, the least and the most.
BOUNDS: dict[Kind, tuple[float, float, float]] = {
    **dict.fromkeys(("speedup", "fuse"), (1, 1, _LARGEST_FACTOR)),
    **dict.fromkeys(("remove", "graph", "unblock", "overlap"), (0, 0, 1)),
    **dict.fromkeys(("scale", "scale_host"), (1, 0, _LARGEST_FACTOR)),
    "reach": (1, 0, 1),
}
COSTS = ("scale", "scale_host")  # more of these is worse, so `low`, the least saving, has the largest amount
SETTABLE = dict.fromkeys(("dtype", "category", "api", "harm"), str) | {"chain": float, "loop": bool, "attention": bool}
# Whose fix a framework takes where it has none of its own.
_BUILT_ON = {"vllm": "pytorch", "sglang": "pytorch", "onnxruntime": "cuda", "tensorrt": "cuda", "llama.cpp": "cuda"}


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


class Range(Strict):
    """Numbers or SQL, for the least, the likely and the most that is saved."""

    low: float | str
    expected: float | str
    high: float | str

    @model_validator(mode="before")
    @classmethod
    def _one_for_all(cls, value: object) -> object:
        return value if isinstance(value, dict) else dict.fromkeys(LEVELS, value)

    @property
    def sql(self) -> tuple[str, ...]:
        return str(self.low), str(self.expected), str(self.high)


class NewWork(Strict):
    name: Text
    category: str = "other"
    calls: Range | None = None
    time: Range | None = None
    host: Range | None = None


class Effects(Strict):
    """What both versions of the format can do to the rows of a match."""

    on: str
    speedup: Range | None = None
    remove: Range | None = None
    fuse: Range | None = None
    graph: Range | None = None
    unblock: Range | None = None
    overlap: Range | None = None

    @cached_property
    def effects(self) -> dict[Kind, Range]:
        return {kind: amount for kind in get_args(Kind) if (amount := vars(self).get(kind))}

    @model_validator(mode="after")
    def _within_bounds(self) -> Self:
        for kind, amount in self.effects.items():
            numbers = [value for level in LEVELS if not isinstance(value := getattr(amount, level), str)]
            if numbers != sorted(numbers, reverse=kind in COSTS):
                raise ValueError(f"{kind} must have low {'>= expected >=' if kind in COSTS else '<= expected <='} high")
            _, least, most = BOUNDS[kind]
            if not all(value >= least and (most > 1 or value <= most) for value in numbers):
                raise ValueError(f"{kind} must be {f'at least {least}' if most > 1 else 'between 0 and 1'}")
        return self


class Edit(Effects):
    why: Text | None = None
    scale: Range | None = None
    scale_host: Range | None = None
    reach: Range | None = None
    set: dict[str, str | bool | float] = {}
    add: NewWork | None = None
    required: bool = False  # if its match has no row, the saving is unknown and not zero

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.effects or self.set or self.add):
            raise ValueError(f"needs one of {', '.join(get_args(Kind))}, set, add")
        for name, value in self.set.items():
            if not isinstance(value, bool if name in TRAITS else SETTABLE.get(name, ())):
                raise ValueError(f"set cannot make {name} {value!r}; it takes the traits, and {', '.join(SETTABLE)}")
        return self


class ByteEdit(Strict):
    """What a change does to rows of the memory table, whichever table its rule matches."""

    where: str
    scale: Range | None = None
    release: Range | None = None
    recompute: Range | None = None
    accumulate: Range | None = None

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.scale or self.release or self.recompute or self.accumulate):
            raise ValueError("needs one of scale, release, recompute, accumulate")
        return self


class Guard(Strict):
    condition: str = Field(alias="if")
    because: Text
    assume: Text | None = None  # said when the profile cannot tell


class Obstacle(Guard):
    verdict: Literal["no-gain", "in-use", "blocked", "harmful", "unsure"] = "no-gain"


class Assumption(Strict):
    condition: str = Field("true", alias="if")
    that: Text


class Snippet(Strict):
    place: Place
    code: Text


class Example(Strict):
    fires: bool  # for a shared action: it is advised
    profile: str | None = None
    text: str | None = None
    steps: int | None = None
    step_time: str | None = None
    gpu: str | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.profile is None) == (self.text is None):
            raise ValueError("needs either profile or text")
        return self


class Logic(Strict):
    """What rules and shared actions have in common: conditions on one table."""

    version: Literal[2]
    id: Name
    table: str = "work"
    needs: list[Need] = []
    when: str = "true"
    let: dict[Word, Range] = {}
    match: dict[Word, str] = {}
    assume: list[Assumption] = []
    example: list[Example] = []
    path: Path = Field(exclude=True)  # set by the loader

    @model_validator(mode="after")
    def _names_a_table(self) -> Self:
        if self.table not in LAYOUTS:
            raise ValueError(f"table: must be one of {', '.join(LAYOUTS)}")
        return self

    @cached_property
    def scope(self) -> Scope:
        lets = tuple((name, value.sql) for name, value in self.let.items())
        return Scope(frozenset(self.match), lets)

    def _require_match(self, key: str, name: str | None) -> None:
        if name is not None and name not in self.match:
            raise ValueError(f"{key}: {name!r} is not a key of [match]")


class Remedy(Strict):
    """A change to the program. Inside a rule, it uses that rule's matches and is known by the rule's id."""

    effort: Effort
    risk: Risk
    checked: Literal["measured", "modelled"] = "modelled"
    caveat: Text | None = None
    verify: Text | None = None
    edit: list[Edit] = []
    bytes: list[ByteEdit] = []
    frees: Range | None = None  # bytes that no edit of the rows accounts for
    slowdown: float = Field(0.0, ge=0)  # typical; it orders the ways to fit where no trace gives the cost
    same_as: Name | None = None  # the action that makes this change for the sake of time
    rests_on: list[Name] = []  # rules that do not name it, whose fault it acts on too: ignoring one drops it
    fix: dict[Target, Text] = Field(min_length=1)
    snippet: list[Snippet] = []

    def fix_for(self, framework: str) -> str | None:
        fixes: Mapping[Any, str] = self.fix
        return fixes.get(framework) or fixes.get(_BUILT_ON.get(framework)) or fixes.get("any")


class Action(Logic, Remedy):
    """A remedy with a file of its own, which any rule may name."""

    title: Text
    diagnosis: Text | None = None  # for when no rule asks for it
    usual: bool = False  # considered for every profile, whether or not a rule asks for it
    includes: list[Name] = []
    replaces: list[Name] = []
    unless: list[Obstacle] = []

    @property
    def covers(self) -> list[str]:
        """The actions that are needless beside it."""
        return self.includes + self.replaces

    @model_validator(mode="after")
    def _edits_its_matches(self) -> Self:
        for position, edit in enumerate(self.edit):
            self._require_match(f"edit[{position}].on", edit.on)
        return self


class Rule(Logic):
    title: Text
    diagnosis: Text | None = None
    problem: Text | None = None
    when: str
    each: str | None = None
    otherwise: bool = False  # it sees only the rows for which no other rule has a remedy
    alone: bool = False  # the profile is unfit for other advice
    explains: list[Name] = []
    evidence: Text | None = None
    harmless: Text | None = None
    unless: list[Guard] = []
    actions: list[Name] = []  # shared ones; the first that can be used here is
    on: str | None = None  # the match to which a finding applies that action
    action: Remedy | None = None
    edit_key: str = Field("action.edit", exclude=True)  # where its file keeps the edits, for error messages

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self._require_match("each", self.each)
        self._require_match("on", self.on)
        for position, edit in enumerate(self.action.edit if self.action else ()):
            self._require_match(f"{self.edit_key}[{position}].on", edit.on)
        if self.table != "work" and self.action and self.action.edit:
            raise ValueError(f"{self.edit_key}: edits the table work; use bytes or frees")
        if bool(self.action) + bool(self.actions) != 1 and (self.action or not self.harmless):
            raise ValueError("needs either an [action] or actions, unless it only says what is harmless")
        return self

    @property
    def has_remedy(self) -> bool:
        return bool(self.action or self.actions)
