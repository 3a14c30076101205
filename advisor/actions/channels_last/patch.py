import re

import libcst as cst

from advisor.patching import edits
from advisor.patching.edits import Edit
from advisor.patching.interface import Changes, Codemod, Turn
from advisor.patching.source import Left, argument, dotted, find, method, targets, text, walk

_LAYOUTS = {(4,): "channels_last", (5,): "channels_last_3d"}  # by the dimensions of a model's filters
_WEIGHT = re.compile(r"weight|grad|param|^[pwg]\b")
_DDP = "torch.nn.parallel.DistributedDataParallel", "torch.nn.parallel.distributed.DistributedDataParallel"


def _written(scope: cst.CSTNode) -> list[cst.CSTNode]:
    """What is changed in place."""
    found: list[cst.CSTNode] = [each.value for each in targets(scope) if isinstance(each, cst.Subscript)]
    found += [each.target for each in find(cst.AugAssign, scope)]
    return found + [each.value for each in find(cst.Attribute, scope) if re.fullmatch(r"[a-z]\w*_", each.attr.value)]


class Patch(Codemod):
    title = "Channels-last convolutions"
    turn, relieves = Turn.TF32, "gpu"
    examples = (
        """
         model = nn.Conv2d(2, 1, 1)
         optimizer = torch.optim.SGD(model.parameters())
        +model.to(memory_format=torch.channels_last)
         for x, y in loader:
             maps = model(x.view(4, 2, 2, 2)).repeat(1, 2, 1, 1)
        -    criterion(maps.view(4, -1), y).backward()
        +    criterion(maps.reshape(4, -1), y).backward()
             assert maps.view(4, 2, -1).isfinite().all()
             optimizer.step()
        """,
        """
         model = nn.Conv2d(2, 2, 1)
         optimizer = torch.optim.SGD(model.parameters())
         for x, y in loader:
             maps = model(x.view(4, 2, 2, 2))
             flat = maps.view(4, -1)
             flat[:, 0] = 0
             maps.sum().backward()
             optimizer.step()
        """,
        """
         model = nn.Sequential(nn.Unflatten(1, (2, 2, 2)), nn.Conv2d(2, 4, 2), nn.Flatten())
         optimizer = torch.optim.SGD(model.parameters())
        +model.to(memory_format=torch.channels_last)
         train()
        """,
        """
         model = nn.Sequential(nn.Unflatten(1, (2, 2, 2)), nn.Conv2d(2, 4, 1))
         optimizer = torch.optim.SGD(model.parameters())
         for x, y in loader:
             maps = model(x)
             maps.mean().backward()
             optimizer.step()
         print(maps.view(len(maps), -1))
        """,
        """
         model = nn.Sequential(nn.Unflatten(1, (2, 2, 2)), nn.Conv2d(2, 4, 2), nn.Flatten())
         optimizer = torch.optim.SGD(model.parameters())
         train()
         print([p.data.view(-1) for p in model.parameters()])
        """,
        """
         model = nn.Sequential(nn.Unflatten(1, (2, 2, 2)), nn.Conv2d(2, 4, 2), nn.Flatten())
         optimizer = torch.optim.Adam(model.parameters(), fused=True)
         optimizer.load_state_dict(optimizer.state_dict())
         train()
        """,
    )

    def changes(self) -> Changes:
        if layouts := list(self._layouts()):
            yield from (*layouts, *self._reshapes())

    def _reshapes(self) -> Changes:
        """`reshape` copies where `view` would fail, so a write to its result would be lost."""
        for source, call in self.project.in_step("view"):
            if any(f"{source.path}:{line}" in self.places.views for line in source.lines(call)):
                names = {dotted(each) for each in targets(source.statement(call))} - {None}
                if any(call in walk(each) or dotted(each) in names for each in _written(source.scope(call))):
                    raise source.left(call, "this view() would fail on the new layout, and is written to")
                yield Edit(source, call.func, "node", lambda old: old.with_changes(attr=cst.Name("reshape")))

    def _layouts(self) -> Changes:
        self.refuse_mentions("{} needs contiguous weights", "safetensors", "save_state", "parameters_to_vector")
        for optimizer in (each for each in self.places.optimizers if each.fused):
            self.refuse_resuming(optimizer, "a fused optimizer cannot resume a checkpoint in the old layout")
        for model in self.places.models:
            filters = tuple(size for size in model.filters if size >= min(_LAYOUTS)[0])
            if filters not in _LAYOUTS:
                continue
            self._refuse_untested_views(any(call.images for call in model.calls))
            if model.wrapper == "DistributedDataParallel":  # it lays out its buckets once
                source, call = self.project.made(model.wrapped_at, "wrapper", *_DDP)
                if not (inner := argument(call, "module", 0)) or not (dotted(inner) or isinstance(inner, cst.Call)):
                    raise source.left(call, "the wrapped model has no plain name")
                yield edits.call_method(source, inner, "to", f"memory_format={source.torch}.{_LAYOUTS[filters]}")
            elif model.wrapper in (None, "DataParallel"):
                source, loop, name = self.project.before(model)
                yield edits.call_before(source, loop, name, f"to(memory_format={source.torch}.{_LAYOUTS[filters]})")
            else:
                raise Left(f"the model is wrapped in {model.wrapper}")

    def _refuse_untested_views(self, returns_images: bool) -> None:
        """Of an output, of a weight or its gradient, or of anything in a class that the step uses."""
        for source in self.project.mentioning(".view("):
            for call in source.calls:
                if not (viewed := method(call, "view")) or self.project.each_step(source, call):
                    continue
                function = source.scope(call)
                owner = source.scope(function) if isinstance(function, cst.FunctionDef) else None
                methods = find(cst.FunctionDef, owner) if isinstance(owner, cst.ClassDef) else []
                in_model = any(each.name.value == "forward" and self.project.runs(source, each) for each in methods)
                builds = isinstance(function, cst.FunctionDef) and function.name.value == "__init__"
                if not builds and (returns_images or in_model or _WEIGHT.search(text(viewed))):
                    raise source.left(call, "this view() is outside the step, and might fail on the new layout")
