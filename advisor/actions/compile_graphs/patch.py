from collections.abc import Iterator
from itertools import islice

import libcst as cst

from advisor.patching import edits
from advisor.patching.compiling import Compiles
from advisor.patching.interface import Changes
from advisor.patching.project import At
from advisor.patching.source import Left, Source, callee, dotted, find, method, targets

_MODE = '"reduce-overhead"'
_KEPT = "an output is kept, and the next step's graph would overwrite it"


class Patch(Compiles):
    title = "torch.compile with CUDA graphs"
    relieves, frees_host, excludes = "host", True, ("compile", "compile-functions")
    edits_beside_switch = True
    examples = (
        """
        +compiled_model = torch.compile(model, mode="reduce-overhead", dynamic=False)
         for x, y in loader:
        +    torch.compiler.cudagraph_mark_step_begin()
        -    criterion(model(x), y).backward()
        +    criterion(compiled_model(x), y).backward()
             optimizer.step()
        """,
        """
         def step(x, y):
        -    logits = model(x)
        +    logits = compiled_model(x)
             criterion(logits, y).backward()
             optimizer.step()
        +compiled_model = torch.compile(model, mode="reduce-overhead", dynamic=False)
         for x, y in loader:
        +    torch.compiler.cudagraph_mark_step_begin()
             step(x, y)
        """,
        """
         def step(net, x, y):
             criterion(net(x), y).backward()
             optimizer.step()
        +model.compile(mode="reduce-overhead")
         for x, y in loader:
        +    torch.compiler.cudagraph_mark_step_begin()
             step(model, x, y)
        """,
        """
        -COMPILE = False
        +COMPILE = True
         if COMPILE:
        -    model = torch.compile(model)
        +    model = torch.compile(model, mode="reduce-overhead")
         def evaluate():
             for x, y in loader:
        +        torch.compiler.cudagraph_mark_step_begin()
                 print(criterion(model(x), y).item())
         for x, y in loader:
        +    torch.compiler.cudagraph_mark_step_begin()
             criterion(model(x), y).backward()
             optimizer.step()
        """,
        """
         COMPILE = False
         if COMPILE:
             model = torch.compile(model)
         def predict(seen):
             for x, _ in loader:
                 seen.append(model(x))
         train()
        """,
        """
         model = torch.compile(model)
         def sample(x):
             for _ in range(9):
                 x = model(x)
         train()
        """,
        """
         seen = []
         for x, y in loader:
             logits = model(x)
             seen += [logits.detach()]
             criterion(logits, y).backward()
             optimizer.step()
        """,
        """
         seen = []
         for step, (x, y) in enumerate(loader):
             logits = model(x)
             if step == 1000:
                 seen.append(logits)
             criterion(logits, y).backward()
             optimizer.step()
        """,
    )

    def changes(self) -> Changes:
        if self.places.trainer:
            raise Left("the trainer keeps outputs that a graph would overwrite")
        for call in self.places.calls:
            for source, node in self.project.forwards(call):
                if call.kept or self._is_collected(source, node):
                    raise source.left(node, _KEPT)
        self._loops = dict(islice(self._around_the_step(), 1))  # that get a mark
        if own := self.own_calls():
            yield from self._in_its_own_call(own)
        else:
            for model in self.project.plain_models():
                yield from self.compiled(model, f"mode={_MODE}")
        for loop, source in self._loops.items():
            if isinstance(loop.body, cst.IndentedBlock):
                yield edits.before(source, loop.body.body[0], f"{source.torch}.compiler.cudagraph_mark_step_begin()")

    def _in_its_own_call(self, own: list[At]) -> Changes:
        source, call = own[0]
        if len(own) > 1 or len(call.args) != 1 or dotted(call.args[0].value) not in self.project.model_names:
            raise source.left(call, "the program decides here how it is compiled")
        self.check_other_callers()
        if "compile" not in self.project.run.in_use:
            yield from self.own_switch()
        yield edits.keyword(source, call, "mode", _MODE)

    def check_other_callers(self) -> None:
        """Once one loop marks its steps, torch records the calls of another as one chain, with a graph for each."""
        names = self.project.model_names
        for source in self.project.mentioning(*names):
            for node in (node for node in source.calls if callee(node) in names):
                loops = [loop for loop in source.loops(node)[-1:] if self._only_evaluates(source, loop)]
                if self._is_collected(source, node) or (loops and self._is_fed_back(source, node)):
                    raise source.left(node, _KEPT)
                self._loops |= dict.fromkeys(loops, source)

    def _only_evaluates(self, source: Source, loop: cst.CSTNode) -> bool:
        return not any(
            method(call, "backward") or self.project.each_step(source, call) for call in find(cst.Call, loop)
        )

    @staticmethod
    def _is_fed_back(source: Source, node: cst.Call) -> bool:
        return any(source.reads(name, node) for name in map(dotted, targets(source.statement(node))) if name)

    @staticmethod
    def _is_collected(source: Source, node: cst.Call) -> bool:
        """Now and then, which the few steps that were watched need not show."""
        names = set(map(dotted, targets(source.statement(node))))
        for call in (call for call in find(cst.Call, source.scope(node)) if method(call, "append", "extend")):
            for value in (each.value for each in call.args):
                while inner := method(value, "detach", "float", "view", "squeeze", "flatten"):
                    value = inner
                if value is node or dotted(value) in names - {None}:
                    return True
        return False

    def _around_the_step(self) -> Iterator[tuple[cst.For | cst.While, Source]]:
        """Unmarked, torch takes a call after a backward pass for a new step, and frees what the last one made."""
        stacks = [call.stack for call in self.places.calls] + [each.stepped for each in self.places.optimizers]
        for frames in reversed(list(zip(*stacks, strict=False))):
            source = self.project.source(frames[0].path)
            if all(frame.path == source.path for frame in frames) and (calls := source.calls_at(frames[0].line)):
                for loop in reversed(source.loops(calls[0])):
                    if isinstance(loop.body, cst.IndentedBlock) and all(f.line in source.lines(loop) for f in frames):
                        yield loop, source
