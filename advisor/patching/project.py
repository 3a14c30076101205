"""The user's files, and the nodes in them that the run's places stand for."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import libcst as cst

from advisor.patching.source import Left, Source, callee, dotted, find, last_name, rebinds, targets, walk

if TYPE_CHECKING:
    from advisor.runner.manifest import Record
    from advisor.runner.source.places import Call, Frame, Model, Places

_GENERATED = re.compile(
    rb"(?im)^\s*#.*(@generated|\bdo not edit\b|(auto-?|automatically )generated|generated (by|from))"
)
_HEAD_LINES = 12  # in which a file says that it is generated
_SETTINGS = {
    "transformers": ("transformers.TrainingArguments", "transformers.Seq2SeqTrainingArguments"),
    "lightning": ("lightning.Trainer", "lightning.pytorch.Trainer", "pytorch_lightning.Trainer"),
}


class At(NamedTuple):
    source: Source
    node: cst.Call


class Before(NamedTuple):
    """A statement that the steps run in, before which an object has a name."""

    source: Source
    statement: cst.BaseStatement
    name: str


class Project:
    def __init__(self, places: Places, run: Record) -> None:
        self.places, self.run = places, run
        self._sources: dict[str, Source] = {}

    def content(self, path: str) -> bytes:
        try:
            inside = Path(path).resolve().is_relative_to(Path.cwd().resolve()) and os.path.isfile(path)
            content = Path(path).read_bytes() if inside else b""
        except (OSError, ValueError) as error:
            raise Left("it cannot be read", path) from error
        if hashlib.sha256(content).hexdigest() != self.places.files.get(path):
            raise Left("it is not the file that ran", path)
        return content

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = Source(path, self.content(path))
        return self._sources[path]

    def require_editable(self, source: Source) -> None:
        if not os.access(source.path, os.W_OK) or not os.stat(source.path).st_mode & stat.S_IWUSR:
            raise Left("it is read-only", source.path)
        if _GENERATED.search(b"\n".join(source.content.splitlines()[:_HEAD_LINES])):
            raise Left("it is generated", source.path)
        if source.module.bytes != source.content:
            raise Left("its formatting would not survive an edit", source.path)

    def mentioning(self, *words: str) -> Iterator[Source]:
        """The files that may hold one of these. Parsing all of a large project would take minutes."""
        for path in self.places.files:
            if any(word.encode() in self.content(path) for word in words):
                yield self.source(path)

    def naming(self, *words: str) -> Iterator[tuple[Source, cst.Name]]:
        """Where one of these is a name in the code, and not a part of one or of a comment."""
        for source in self.mentioning(*words):
            yield from ((source, name) for name in find(cst.Name, source.module) if name.value in words)

    def calls_of(self, *names: str) -> list[At]:
        sources = self.mentioning(*(name.rpartition(".")[2] for name in names))
        return [At(source, call) for source in sources for call in source.calls_of(*names)]

    def each_step(self, source: Source, node: cst.CSTNode) -> bool:
        statement = source.statement(node)
        lines = source.lines(statement if isinstance(statement, cst.SimpleStatementLine) else node)
        return not set(lines).isdisjoint(self.places.lines.get(source.path, ()))

    def runs(self, source: Source, function: cst.FunctionDef) -> bool:
        return not source.own_lines(function).isdisjoint(self.places.lines.get(source.path, ()))

    def in_step(self, *words: str) -> Iterator[At]:
        """The calls in every step of a function or method by one of these names."""
        for path in self.places.lines:
            if any(word.encode() in self.content(path) for word in words):
                source = self.source(path)
                named = (call for call in source.calls if last_name(call.func) in words)
                yield from (At(source, call) for call in named if self.each_step(source, call))

    def forwards(self, call: Call) -> list[At]:
        """The calls of the model on that line."""
        frame = call.stack[-1]
        source = self.source(frame.path)
        found = [At(source, node) for node in source.calls_at(frame.line) if callee(node) in frame.names]
        if not call.direct or not found:
            raise Left("the model is not called by its name here", frame.path, frame.line)
        return found

    def made(self, frame: Frame | None, what: str, *kinds: str, needs: str = "") -> At:
        """The call at which torch's object was made. `needs` is what the user is told to give it otherwise."""
        advice = f": give it {needs} where its settings are" * bool(needs)
        if not frame:
            raise Left(f"the {what} is made outside your files{advice}")
        source = self.source(frame.path)
        found = [call for call in source.calls_at(frame.line) if source.meaning(call) in kinds]
        if len(found) != 1:
            raise Left(f"the {what} is not made by a plain call of its class{advice}", frame.path, frame.line)
        return At(source, found[0])

    def _before(self, frame: Frame, name: str) -> Before | None:
        source = self.source(frame.path)
        if not (calls := source.calls_at(frame.line)) or isinstance(source.scope(calls[0]), cst.Lambda):
            return None
        statement, scope = source.statement(calls[0]), source.scope(calls[0])
        body = [line for line in find(cst.SimpleStatementLine, scope) if source.scope(line) is scope]
        if any(self.each_step(source, line) and not source.loops(line) for line in body if not find(cst.Lambda, line)):
            return None  # the whole function runs in each step
        around: list[cst.BaseStatement] = [*source.loops(statement), statement]
        steady = next((each for each in around if not rebinds(name, each)), None)
        if steady is None or (steady is statement and self.each_step(source, statement)):
            return None
        bound = [target for target in targets(scope) if dotted(target) == name.partition(".")[0]]
        known = any(source.line(target) < source.line(steady) and source.scope(target) is scope for target in bound)
        return Before(source, steady, name) if known or not isinstance(scope, cst.Module) else None

    def before(self, model: Model) -> Before:
        """Before the loop, by the plainest name. A model that travels in a dict has one only near its optimizer."""
        stack = model.calls[0].stack
        named = sorted(((frame, name) for frame in stack for name in frame.names), key=lambda pair: "." in pair[1])
        named += [(model.named_at, model.named_at.names[0])] if model.named_at and model.named_at.names else []
        if found := next(filter(None, (self._before(*pair) for pair in named)), None):
            return found
        raise Left("no place before the loop knows this object by a name", stack[-1].path, stack[-1].line)

    def before_call(self, stack: list[Frame], name: str) -> Before:
        """A place whose variables the last frame sees."""
        if found := self._before(stack[-1], name):
            return found
        first, last = stack[0], stack[-1]
        found = self._before(first, name) if first.path == last.path and name in first.names else None
        if found and found.statement in found.source.module.body:  # not under `if __name__`, which an import skips
            return found
        raise Left("it must be compiled before the loop, whose variables this line cannot see", last.path, last.line)

    def main(self) -> Source:
        stacks = [call.stack for call in self.places.calls] + self.places.backwards
        if not (first := next(filter(None, stacks), None)):
            raise Left("no file in the working folder runs the step")
        return self.source(first[0].path)

    def trainer(self, needs: str) -> At:
        """The one call that holds the settings of Transformers' or Lightning's trainer."""
        found = self.calls_of(*_SETTINGS[str(self.places.trainer)])
        if len(found) != 1:
            raise Left(f"the trainer's settings are not made at one place in your files: give it {needs}")
        if any(each.star for each in found[0].node.args):
            raise found[0].source.left(found[0].node, f"the trainer's settings come from elsewhere: give it {needs}")
        return found[0]

    @property
    def model_names(self) -> set[str]:
        return {name for call in self.places.calls for frame in call.stack for name in frame.names}

    def plain_models(self) -> list[Model]:
        for model in self.places.models:
            if model.wrapper not in (None, "DistributedDataParallel", "DataParallel"):
                frame = model.calls[0].stack[-1]
                raise Left(f"the model is wrapped in {model.wrapper}", frame.path, frame.line)
        return self.places.models

    def later(self, *loops: tuple[Source, cst.CSTNode]) -> Iterator[tuple[Source, cst.CSTNode]]:
        """Code that may run between steps: the loops, the functions seen in a step, and all that those name."""
        sources = [self.source(path) for path in self.places.files if path in self.places.lines]
        functions = [(source, each) for source in sources for each in find(cst.FunctionDef, source.module)]
        holding = {above for source, loop in loops for above in source.above(loop)}
        functions = [(source, each) for source, each in functions if each not in holding]
        waiting = [*loops, *((source, each) for source, each in functions if self.runs(source, each))]
        seen = set()
        while waiting:
            source, node = waiting.pop()
            if node not in seen:
                seen.add(node)
                yield source, node
                names = {each.value for each in walk(node) if isinstance(each, cst.Name)} - {"__init__"}
                waiting += [pair for pair in functions if pair[1].name.value in names]
