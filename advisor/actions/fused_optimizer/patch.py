from __future__ import annotations

from typing import TYPE_CHECKING

import libcst as cst

from advisor.patching import edits
from advisor.patching.interface import Changes, Codemod, Turn
from advisor.patching.project import At
from advisor.patching.source import Left, Source, argument, dotted

if TYPE_CHECKING:
    from advisor.runner.source.places import Frame

_KINDS = ("Adam", "AdamW", "SGD")  # Adagrad's fused form is only for the CPU


def _chosen_by(source: Source, call: cst.Call) -> str | None:
    """The setting in `getattr(torch.optim, setting)(...)`."""
    if isinstance(choice := call.func, cst.Call) and source.meaning(choice) == "builtins.getattr" and choice.args[1:]:
        return dotted(choice.args[1].value) if source.meaning(choice.args[0].value) == "torch.optim" else None
    return None


class Patch(Codemod):
    title = "Fused optimizer"
    turn, excludes = Turn.WASTE, ("compile-optimizer",)
    examples = (
        """
         from torch.optim import AdamW as Optimizer
         optimizer = Optimizer(
             model.parameters(),
             lr=1e-3,  # tuned
        +    fused=True,
         )
         train()
        """,
        """
        -optimizer = torch.optim.SGD(p for p in model.parameters())
        +optimizer = torch.optim.SGD((p for p in model.parameters()), fused=True)
         train()
        """,
        """
         optimizer = torch.optim.Adam(model.parameters(), foreach=True)
         train()
        """,
        """
         kind, weights = "Adam", model.parameters()
        -optimizer = getattr(torch.optim, kind)(weights)
        +optimizer = getattr(torch.optim, kind)(weights, **({"fused": True} if kind == "Adam" else {}))
         train()
        """,
        """
         optimizer = {"adam": torch.optim.Adam}["adam"](model.parameters())
         train()
        """,
        """
         optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
         scaler = torch.amp.GradScaler("cpu")
         for x, y in loader:
             scaler.scale(criterion(model(x), y)).backward()
             scaler.step(optimizer)
             scaler.update()
        """,
    )

    def changes(self) -> Changes:
        if self.places.trainer == "transformers" and not any(each.made for each in self.places.optimizers):
            if any(each.kind != "torch.optim.adamw.AdamW" for each in self.places.optimizers):
                raise Left("the trainer uses another optimizer than AdamW")
            yield from self.trainer_setting("optim", '"adamw_torch_fused"')
            return
        if self.places.trainer == "lightning":
            self.refuse_mentions("Lightning refuses {} with a fused optimizer in mixed precision", "gradient_clip_val")
        yield from self._of_torch()

    def _of_torch(self) -> Changes:
        seen = set()
        for optimizer in self.places.optimizers:
            module, _, kind = optimizer.kind.rpartition(".")
            if optimizer.fused or kind not in _KINDS or not module.startswith("torch.optim."):
                continue
            names = f"torch.optim.{kind}", optimizer.kind
            may_scale = optimizer.scaled or any(self.project.mentioning("GradScaler"))
            if may_scale and optimizer.momentum:
                place = (optimizer.made.path, optimizer.made.line) if optimizer.made else ()
                raise Left("fused SGD's momentum is left uninitialised if a GradScaler skips the first step", *place)
            if option := self.override("|".join(names), "fused", "True"):
                yield option
                continue
            source, call = self._by_name(optimizer.made) or self.project.made(
                optimizer.made, "optimizer", *names, needs="fused=True"
            )
            if any(each.star == "**" for each in call.args) or argument(call, "foreach") or argument(call, "fused"):
                raise source.left(call, "the program may choose the optimizer's form itself")
            if may_scale:
                self.refuse_resuming(
                    optimizer, "under a GradScaler, a fused optimizer cannot resume an older checkpoint"
                )
            if call not in seen and (name := _chosen_by(source, call)):  # other choices have no such option
                yield edits.keyword(source, call, "**", f'({{"fused": True}} if {name} == "{kind}" else {{}})')
            elif call not in seen:
                yield edits.keyword(source, call, "fused", "True")
            seen.add(call)

    def _by_name(self, frame: Frame | None) -> At | None:
        if not frame:
            return None
        source = self.project.source(frame.path)
        return next((At(source, call) for call in source.calls_at(frame.line) if _chosen_by(source, call)), None)
