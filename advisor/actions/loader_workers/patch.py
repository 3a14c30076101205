from collections.abc import Iterator, Sequence
from itertools import chain, islice

import libcst as cst

from advisor.patching import edits, switches
from advisor.patching.interface import Changes, Codemod, Turn
from advisor.patching.source import Left, Source, argument, dotted, find, is_literal, last_name, rebinds, targets, text

_KINDS = "torch.utils.data.DataLoader", "torch.utils.data.dataloader.DataLoader"
_GENERATORS = ("random.Random", "numpy.random.", "torch._C.Generator", "torch.Generator")
_WORKERS = "work|cpu|job|thread|proc"
_POSITION = 5  # of num_workers


class Patch(Codemod):
    title = "More loader workers"
    turn, relieves, redraws = Turn.INPUT, "input", "data"
    examples = (
        """
        -loader = DataLoader(data, batch_size=4)
        +loader = DataLoader(data, batch_size=4, num_workers=2, persistent_workers=True)
         train()
        """,
        """
         import argparse
         parser = argparse.ArgumentParser()
        -parser.add_argument("-j", "--workers", type=int, default=0, help="(default: 0)")
        +parser.add_argument("-j", "--workers", type=int, default=2, help="(default: 2)")
         args = parser.parse_args([])
         loader = DataLoader(data, batch_size=4, num_workers=int(args.workers))
         train()
        """,
        """
        -options = {"num_workers": 0} if data else {}
        +options = {"num_workers": 2} if data else {}
         loader = DataLoader(data, batch_size=4, **options)
         train()
        """,
        """
         def batches(data, size=4, num_workers=1):
             return DataLoader(data, batch_size=size, num_workers=num_workers)
        -loader = batches(data, num_workers=0)
        +loader = batches(data, num_workers=2)
         train()
        """,
        """
         def batches(data, num_workers=0):
             return DataLoader(data, batch_size=4, num_workers=num_workers)
         loader, held_out = batches(data), batches(data)
         train()
        """,
        """
         class Counting(TensorDataset):
             def __getitem__(self, index):
                 self.last = index
                 return super().__getitem__(index)
         loader = DataLoader(Counting(*data.tensors), batch_size=4)
         train()
        """,
        """
         class Rows(TensorDataset):
             def __init__(self, path=None):
                 super().__init__(*data.tensors)
                 self.path = path
                 if path:
                     self.file = open(path)
             def __getitem__(self, index):
                 if self.path:
                     self.file = open(self.path)
                 return super().__getitem__(index)
        -loader = DataLoader(Rows(), batch_size = 4)
        +loader = DataLoader(Rows(), batch_size = 4, num_workers = 2, persistent_workers = True)
         train()
        """,
        """
         class Repeating(TensorDataset):
             def __getitem__(self, index):
                 if index == 0:
                     torch.manual_seed(1)
                 return super().__getitem__(index)
         loader = DataLoader(Repeating(*data.tensors), batch_size=4)
         train()
        """,
        """
         import argparse
         class Days(TensorDataset):
             def __getitem__(self, index):
                 self.day = index
         parser = argparse.ArgumentParser()
         parser.add_argument("--workers", type=int, default=0)
         loader = DataLoader(data, batch_size=4, num_workers=parser.parse_args([]).workers)
         train()
        """,
        """
         SIZE = 1
         loader = DataLoader(data, batch_size=SIZE, num_workers=SIZE)
         train()
        """,
        """
         import random
         data.chance = random.Random(0)
         loader = DataLoader(data, batch_size=4)
         train()
        """,
    )

    def changes(self) -> Changes:
        loader, workers = self.places.loader, self.project.run.settings.get("loader-workers", {}).get("workers")
        if not loader or not isinstance(workers, int) or workers <= loader.workers:
            return
        where = (loader.made.path, loader.made.line) if loader.made else ()
        if loader.iterable:
            raise Left("each worker would repeat an iterable dataset", *where)
        if not loader.workers:
            if any(kind.startswith(_GENERATORS) for kind in loader.classes):
                self.risk(Left("each worker would draw the same numbers from the dataset's own generator", *where))
            kinds = {kind.rpartition(".")[2] for kind in loader.classes}
            for doubt in islice(chain(self._states(kinds, loader.attributes), self._seeds(kinds)), 1):
                self.risk(doubt)
        if self.places.trainer == "transformers" and not loader.made:
            yield from self.trainer_setting("dataloader_num_workers", str(workers))
            return
        source, call = self.project.made(loader.made, "loader", *_KINDS, needs=f"num_workers={workers}")
        if setting := argument(call, "num_workers", _POSITION) or self._among_options(source, call):
            is_shared = not loader.workers and any(self._states(self._datasets()))
            yield switches.turn(self.project, source, setting, str(workers), _WORKERS, keeps_default=is_shared)
        else:
            yield edits.keyword(source, call, "num_workers", str(workers))
        # Workers that stay would not see what the program changes in the dataset between epochs.
        plain = not any(each.star for each in call.args) and (not setting or is_literal(setting))
        if plain and not loader.workers and not self.risks and not argument(call, "persistent_workers"):
            yield edits.keyword(source, call, "persistent_workers", "True")

    def _among_options(self, source: Source, call: cst.Call) -> cst.BaseExpression | None:
        for options in (source.value_of(each.value) for each in call.args if each.star):
            found = [each.value for each in find(cst.DictElement, options) if "num_workers" in text(each.key)]
            found += filter(None, (argument(each, "num_workers") for each in find(cst.Call, options)))
            if len(found) != 1:
                raise source.left(call, "the loader's options come from elsewhere")
            return found[0]
        return None

    def _datasets(self) -> set[str]:
        """All that other options might load, and that an option's default would reach."""
        classes = (
            each for source in self.project.mentioning("__getitem__") for each in find(cst.ClassDef, source.module)
        )
        return {
            each.name.value
            for each in classes
            if any(f.name.value == "__getitem__" for f in find(cst.FunctionDef, each))
        }

    def _method(self, source: Source, node: cst.CSTNode, kinds: set[str]) -> cst.FunctionDef | None:
        """That of one of these classes in which it stands, unless it only builds the object."""
        if not isinstance(function := source.scope(node), cst.FunctionDef):
            return None
        is_own = isinstance(owner := source.scope(function), cst.ClassDef) and owner.name.value in kinds
        return function if is_own and not self._builds(source, function) else None

    def _states(self, kinds: set[str], held: Sequence[str] | None = None) -> Iterator[Left]:
        """A worker has a copy of the dataset, so what either side changes in it is lost to the other."""
        for source in self.project.mentioning(*kinds, *held or ()):
            for target in targets(source.module):
                member = target.value if isinstance(target, cst.Subscript) else target
                if not isinstance(member, cst.Attribute):
                    continue
                if dotted(member.value) == "self":
                    function = self._method(source, target, kinds)
                    changes = bool(
                        function and (held is None or not self._is_off(source.scope(function), member, held))
                    )
                else:
                    changes = last_name(member) in (held or ()) and bool(source.loops(target))
                if changes:
                    yield source.left(target, "workers would not share this state of the dataset")

    def _seeds(self, kinds: set[str]) -> Iterator[Left]:
        """A seed for each sample, as for an image and its mask, works anywhere."""
        for source in self.project.mentioning(*kinds):
            for call in (call for call in source.calls if last_name(call.func) in ("seed", "manual_seed")):
                function = self._method(source, call, kinds)
                if function and (
                    function.name.value != "__getitem__" or source.statement(call) not in function.body.body
                ):
                    yield source.left(call, "this seed would reach only one worker")

    @staticmethod
    def _is_off(owner: cst.CSTNode, member: cst.Attribute, held: Sequence[str]) -> bool:
        """The constructor can set it and has not, so it belongs to a mode that is not in use."""
        builds = (each for each in find(cst.FunctionDef, owner) if each.name.value == "__init__")
        return member.attr.value not in held and rebinds(f"self.{member.attr.value}", *builds)

    @staticmethod
    def _builds(source: Source, function: cst.FunctionDef) -> bool:
        """It is the constructor, or a helper that only the constructor calls."""
        callers = [source.scope(call) for call in source.calls if dotted(call.func) == f"self.{function.name.value}"]
        return all(
            isinstance(each, cst.FunctionDef) and each.name.value == "__init__" for each in callers or [function]
        )
