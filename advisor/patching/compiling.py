"""What the patches that compile have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING

import libcst as cst

from advisor.patching import edits, switches
from advisor.patching.interface import Changes, Codemod, Turn
from advisor.patching.project import At, Project
from advisor.patching.source import Left, Source, callee, dotted, method

if TYPE_CHECKING:
    from advisor.runner.source.places import Model

_INSPECTS = ("jit.trace", "onnx", "symbolic_trace", "register_forward")  # these need the model as it is


def _guard(source: Source, call: cst.Call) -> cst.BaseExpression | None:
    """The test of the `if` around it; of `args.compile and training`, the first part."""
    test = next((each.test for each in source.above(call) if isinstance(each, cst.If)), None)
    while isinstance(test, cst.BooleanOperation) and isinstance(test.operator, cst.And):
        test = test.right if "compil" in str(dotted(test.right)).lower() else test.left
    return test


class Compiles(Codemod):
    turn = Turn.COMPILER

    def __init__(self, project: Project, unsafe: bool = False) -> None:
        super().__init__(project, unsafe)
        if self.places.host_random:  # compiled code draws the CPU's random numbers differently too
            self.redraws = "data"

    def own_calls(self) -> list[At]:
        found, names = self.project.calls_of("torch.compile"), self.project.model_names
        for source in self.project.mentioning(".compile("):
            found += [At(source, call) for call in source.calls if dotted(method(call, "compile") or call) in names]
        return found

    def own_switch(self) -> Changes:
        """Yields nothing for a program that does not speak of compiling."""
        found = self.own_calls()
        guards = [_guard(source, call) for source, call in found]
        named = [n for n, guard in enumerate(guards) if guard and "compil" in str(dotted(guard)).lower()]
        for place in (named or range(len(found)))[:1]:
            (source, call), guard = found[place], guards[place]
            if not guard or not dotted(guard):
                raise source.left(call, "the program decides here what is compiled")
            yield switches.turn(self.project, source, guard, "True", like="compil")

    def refuse_own_switch(self) -> None:
        if any(self.own_switch()):
            raise Left("the program has its own switch for compiling")

    def compiled(self, model: Model, *options: str) -> Changes:
        """A twin is best, as sampling and evaluation then run as they did, and compile nothing for their shapes."""
        try:
            yield from list(self._twin(model, options))
        except Left:
            # Replicas would call the original.
            if model.builtin or model.wrapper == "DataParallel" or any(self.project.mentioning(*_INSPECTS)):
                raise
            self.check_other_callers()
            yield edits.call_before(*self.project.before(model), f"compile({', '.join(options)})")

    def check_other_callers(self) -> None:
        """Where the model itself is compiled, as for evaluation."""

    def _twin(self, model: Model, options: tuple[str, ...]) -> Changes:
        # Or else an epoch's last batch has it compiled for any size, and the later epochs run code that was not timed.
        options += ("dynamic=False",) * model.static
        twins: dict[tuple[cst.CSTNode, str], str] = {}
        seen = set()
        for call in model.calls:
            for source, node in self.project.forwards(call):
                _, loop, name = self.project.before_call(call.stack, callee(node))
                if (loop, name) not in twins:
                    twin = twins[loop, name] = source.fresh(f"compiled_{name.removeprefix('self.').replace('.', '_')}")
                    yield edits.before(source, loop, f"{twin} = {source.torch}.compile({', '.join((name, *options))})")
                if node not in seen:
                    seen.add(node)
                    yield edits.replace(source, node.func, twins[loop, name])
