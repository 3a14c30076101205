from __future__ import annotations

import re
from typing import TYPE_CHECKING

import libcst as cst

from advisor.patching import edits, switches
from advisor.patching.interface import Changes, Codemod, Option, Turn
from advisor.patching.source import (
    Left,
    Source,
    argument,
    assignment,
    dotted,
    find,
    is_literal,
    method,
    only,
    text,
    walk,
)

if TYPE_CHECKING:
    from advisor.runner.source.places import Call

_AUTOCAST = ("torch.autocast", "torch.amp.autocast", "torch.cuda.amp.autocast", "torch.cpu.amp.autocast")
_FLAGS = ("bf16", "amp", "use_amp", "mixed_precision", "fp16")


def _casts(source: Source, block: cst.CSTNode) -> list[cst.Call]:
    items = [source.value_of(each.item) for each in block.items] if isinstance(block, cst.With) else []
    return [call for call in find(cst.Call, *items) if source.meaning(call) in _AUTOCAST]


class Patch(Codemod):
    """Outputs go back to float32, so that no code after the model, run or not, meets a new type."""

    title = "Autocast to BF16"
    turn, relieves, rounding, excludes = Turn.HALF, "gpu", "half", ("tf32",)
    helped_by = ("channels-last", "cudnn-benchmark")  # alone, it may get slow convolutions from cuDNN
    examples = (
        """
         for x, y in loader:
             # forward
        -    logits = model(x)
        +    with torch.autocast("cpu", dtype=torch.bfloat16):
        +        logits = model(x).float()
             criterion(logits, y).backward()
             optimizer.step()
        """,
        """
         model.forward = lambda x: (model.out(x), x.argmax(1), model.out(x))
         for x, y in loader:
        -    logits, best, unused = model(x)
        +    with torch.autocast("cpu", dtype=torch.bfloat16):
        +        logits, best, unused = model(x)
        +    logits = logits.float()
             criterion(logits, y).backward()
             optimizer.step()
        """,
        """
         stem = nn.Linear(8, 8)
         for x, y in loader:
        -    x = stem(x)
             with torch.autocast("cpu"):
        +        x = stem(x).float()
                 loss = criterion(model(x), y)
             loss.backward()
             optimizer.step()
        """,
        """
        -AMP = False
        +AMP = True
         for x, y in loader:
             with torch.autocast("cpu", enabled=AMP):
                 loss = criterion(model(x), y)
             loss.backward()
             optimizer.step()
        """,
        """
         for x, y in loader:
             with torch.autocast("cpu", enabled=False):
                 loss = criterion(model(x), y)
             loss.backward()
             optimizer.step()
        """,
        """
         for x, y in loader:
             criterion(model(x), y).backward()
             optimizer.step()
        """,
    )

    def changes(self) -> Changes:
        if self.places.trainer:
            lightning = self.places.trainer == "lightning"
            yield from self.trainer_setting(*("precision", '"bf16-mixed"') if lightning else ("bf16", "True"))
            return
        if own := list(self._own_switch()):
            yield from own
            return
        calls = {}
        for model in self.places.models:
            for call in (call for call in model.calls if not call.autocast):
                if model.recurrent:
                    frame = call.stack[-1]
                    self.risk(Left("cuDNN may run an RNN in FP16, with no loss scaling", frame.path, frame.line))
                calls.update(dict.fromkeys(self.project.forwards(call), call))
        for (source, node), call in calls.items():
            yield from self._widened(source, node, call)
        for source, statement in dict.fromkeys((source, source.statement(node)) for source, node in calls):
            yield self._enclosed(source, statement)

    def _own_switch(self) -> Changes:
        blocks = []
        for frame in (frame for call in self.places.calls for frame in call.stack):
            source = self.project.source(frame.path)
            around = (each for call in source.calls_at(frame.line)[:1] for each in source.above(call))
            blocks += [(source, cast) for each in around for cast in _casts(source, each)]
        in_effect = "autocast" in self.project.run.in_use
        if not in_effect and (given := switches.given(self.project, r"\w*dtype|precision", "float32", "bfloat16")):
            yield given
        elif not any(call.autocast for call in self.places.calls) and blocks:
            source, cast = blocks[-1]
            if not (enabled := argument(cast, "enabled")) or is_literal(enabled):
                raise source.left(cast, "the program keeps autocast off here")
            yield switches.turn(self.project, source, enabled, "True", like="amp|cast|16|mixed")
        elif not in_effect and (flag := switches.flag(self.project, *_FLAGS)):
            yield flag
        elif not in_effect and (made := self.project.calls_of("accelerate.Accelerator")):
            made = [each for each in made if each.source.path in self.places.lines] or made
            yield from (self._accelerated(*each) for each in made if len(made) == 1)

    def _accelerated(self, source: Source, call: cst.Call) -> edits.Edit | Option:
        if setting := argument(call, "mixed_precision"):
            return switches.turn(self.project, source, setting, '"bf16"', like="precision")
        if any(each.star for each in call.args):
            raise source.left(call, 'its settings come from elsewhere: give it mixed_precision="bf16"')
        return edits.keyword(source, call, "mixed_precision", '"bf16"')

    def _enclosed(self, source: Source, statement: cst.BaseStatement) -> edits.Edit:
        calls = find(cst.Call, statement)
        if not only(statement) or any(isinstance(each, cst.Lambda | cst.Yield) for each in walk(statement)):
            raise source.left(statement, "the model's call has no line of its own")
        if any(method(call, "backward", "step") or source.meaning(call) == "torch.autograd.grad" for call in calls):
            raise source.left(statement, "the forward and backward passes share a line")
        siblings = source.siblings(statement)
        place = siblings.index(statement)
        for block in siblings[max(0, place - 1) : place + 2]:
            plain = isinstance(block, cst.With) and len(block.items) == 1 and isinstance(block.body, cst.IndentedBlock)
            if isinstance(block, cst.With) and plain and any(not argument(c, "enabled") for c in _casts(source, block)):
                return edits.join(source, block, statement)
        torch = source.torch
        return edits.within(source, statement, f'{torch}.autocast("{self.places.device}", dtype={torch}.bfloat16)')

    def _widened(self, source: Source, node: cst.Call, call: Call) -> Changes:
        statement = source.statement(node)
        target, value = assignment(statement) or (None, None)
        if call.returns == "tensor":
            yield from [edits.call_method(source, node, "float")] * call.floats[0]
        elif call.returns == "tuple" and value is node and isinstance(target, cst.Tuple):
            names = [dotted(each.value) if isinstance(each, cst.Element) else None for each in target.elements]
            if None in names:
                raise source.left(node, "the model's outputs have no plain names")
            floats = [str(name) for name, is_float in zip(names, call.floats, strict=True) if is_float]
            if used := [name for name in floats if "." in name or source.uses(name, node)]:
                casts = ", ".join(f"{name}.float()" for name in used)
                yield edits.after(source, statement, f"{', '.join(used)} = {casts}")
        else:
            uses = source.uses(target.value, node) if value is node and isinstance(target, cst.Name) else [node]
            if call.returns != "record" or not all(self._is_harmless(source, use) for use in uses):
                raise source.left(node, "the model's outputs would reach other code in BF16")

    @staticmethod
    def _is_harmless(source: Source, record: cst.CSTNode) -> bool:
        """Autocast leaves a loss in float32, and an index has no precision."""
        first, second = list(source.above(record))[:2]
        ends = text(first).removeprefix(text(record)), text(second).removeprefix(text(record))
        return ends[0] == ".loss" or bool(re.fullmatch(r"\.\w+\.argmax", ends[1]))
