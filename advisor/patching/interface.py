"""What an action's `patch.py` gives: a subclass of `Codemod`, named `Patch`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar, Literal

from advisor.patching import edits
from advisor.patching.edits import Edit
from advisor.patching.project import Project
from advisor.patching.source import Left, argument, dotted, is_literal, method, text

if TYPE_CHECKING:
    from advisor.runner.source.errands import Redrawn
    from advisor.runner.source.places import Optimizer


@dataclass(frozen=True)
class Option:
    """A word for the command line, where the program has a switch of its own."""

    word: str


_TRAINERS = {"transformers": r"transformers\..*TrainingArguments", "lightning": r"\w*lightning\.(.+\.)?Trainer"}
Changes = Iterator[Edit | Option]
Limit = Literal["input", "host", "gpu", "any"]


class Turn(IntEnum):
    """Of the patches that could gain, the first in this order is tried."""

    INPUT = 0
    WASTE = 1
    GRAPH = 2
    TF32 = 3
    HALF = 4
    SETTING = 5
    COMPILER = 6


class Codemod:
    """An example is a script after the prelude in tests/fixing. Its lines with - and + are the change, if any."""

    title: ClassVar[str]
    turn: ClassVar = Turn.SETTING
    relieves: ClassVar[Limit] = "any"
    frees_host: ClassVar = False  # so much that other changes for the host may become needless
    rounding: ClassVar = "float32"  # the type whose tolerance holds
    redraws: Redrawn = "noise"  # which random numbers may differ, by the kernels or by chaos
    excludes: ClassVar[tuple[str, ...]] = ()  # it takes their place
    helped_by: ClassVar[tuple[str, ...]] = ()  # it may gain with these, though none of them does alone
    edits_beside_switch: ClassVar = False  # where it needs an option, its edits act only with that
    examples: ClassVar[tuple[str, ...]]

    def __init__(self, project: Project, unsafe: bool = False) -> None:
        self.project, self.places, self._unsafe = project, project.places, unsafe
        self.left: list[Left] = []
        self.risks: list[Left] = []
        self.needs: list[str] = []

    def changes(self) -> Changes:
        """Raises `Left` to give up the whole action, and appends to `left` to give up one place."""
        raise NotImplementedError

    def risk(self, doubt: Left) -> None:
        """Gives up, unless the user allows changes to results beyond rounding."""
        if not self._unsafe:
            doubt.why += " (--unsafe tries it)"
            raise doubt
        self.risks.append(doubt)

    def override(self, kind: str, name: str, value: str) -> Option | None:
        """Hydra's word for an argument of the one object in its settings whose class matches `kind`."""
        found = [key for key, target in self.places.settings.items() if re.fullmatch(kind, target)]
        return Option(f"++{found[0].removesuffix('_target_')}{name}=" + value.strip('"')) if len(found) == 1 else None

    def trainer_setting(self, name: str, value: str) -> Changes:
        if option := self.override(_TRAINERS[str(self.places.trainer)], name, value):
            yield option
        elif self.places.trainer == "transformers" and any(self.project.mentioning("parse_args_into_dataclasses")):
            yield Option(f"--{name}=" + value.strip('"'))
        else:
            source, call = self.project.trainer(f"{name}={value}")
            if (given := argument(call, name)) and not is_literal(given):
                raise source.left(given, f"the program sets {name} itself: make it {value}")
            yield edits.keyword(source, call, name, value)

    def refuse_resuming(self, optimizer: Optimizer, why: str) -> None:
        names = {name for frame in optimizer.stepped for name in frame.names}
        for source in self.project.mentioning("load_state_dict"):
            for call in source.calls:
                if (owner := method(call, "load_state_dict")) and (dotted(owner) in names or "opt" in text(owner)):
                    raise source.left(call, why)

    def refuse_mentions(self, why: str, *words: str) -> None:
        for source, name in self.project.naming(*words):
            raise source.left(name, why.format(name.value))
