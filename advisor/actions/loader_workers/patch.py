from __future__ import annotations

from typing import TYPE_CHECKING

import libcst as cst

from advisor.patching import edits, switches
from advisor.patching.interface import Changes, Codemod, Turn
from advisor.patching.source import Left, Source, argument, dotted, find, is_literal, last_name, rebinds, targets, text

if TYPE_CHECKING:
    from advisor.runner.source.places import Loader

_KINDS = "torch.utils.data.DataLoader", "torch.utils.data.dataloader.DataLoader"
_GENERATORS = ("random.Random", "numpy.random.", "torch._C.Generator", "torch.Generator")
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
            self._check_state(loader)
        if self.places.trainer == "transformers" and not loader.made:
            yield from self.trainer_setting("dataloader_num_workers", str(workers))
            return
        source, call = self.project.made(loader.made, "loader", *_KINDS, needs=f"num_workers={workers}")
        if setting := argument(call, "num_workers", _POSITION) or self._among_options(source, call):
            yield switches.turn(self.project, source, setting, str(workers), like="work|cpu|job|thread|proc")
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

    def _check_state(self, loader: Loader) -> None:
        """A worker has a copy of the dataset, so what either side changes in it is lost to the other."""
        kinds = {kind.rpartition(".")[2] for kind in loader.classes}
        for source in self.project.mentioning(*kinds, *loader.attributes):
            for target in targets(source.module):
                member = target.value if isinstance(target, cst.Subscript) else target
                if not isinstance(member, cst.Attribute):
                    continue
                function = source.scope(target)
                if dotted(member.value) == "self" and isinstance(function, cst.FunctionDef):
                    owner = getattr(source.scope(function), "name", None)
                    changes = owner and owner.value in kinds and not self._builds(source, function)
                    changes = changes and not self._is_off(source.scope(function), member, loader)
                else:
                    changes = last_name(member) in loader.attributes and bool(source.loops(target))
                if changes:
                    self.risk(source.left(target, "workers would not share this state of the dataset"))
                    return

    @staticmethod
    def _is_off(owner: cst.CSTNode, member: cst.Attribute, loader: Loader) -> bool:
        """The constructor can set it and has not, so it belongs to a mode that is not in use."""
        builds = (each for each in find(cst.FunctionDef, owner) if each.name.value == "__init__")
        return member.attr.value not in loader.attributes and rebinds(f"self.{member.attr.value}", *builds)

    @staticmethod
    def _builds(source: Source, function: cst.FunctionDef) -> bool:
        """It is the constructor, or a helper that only the constructor calls."""
        callers = [source.scope(call) for call in source.calls if dotted(call.func) == f"self.{function.name.value}"]
        return all(
            isinstance(each, cst.FunctionDef) and each.name.value == "__init__" for each in callers or [function]
        )
