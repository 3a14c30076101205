from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from advisor.actions.switch import Seen, State, Switch, counting_on_device, has_fused_form
from advisor.actions.wrapping import replaced


class Trial(Switch):
    in_model = False

    @property
    def _optimizers(self) -> list[Any]:
        return list(filter(has_fused_form, self.program.optimizers))

    def state(self, seen: Seen) -> State:
        groups = [group for optimizer in self._optimizers for group in optimizer.param_groups]
        # Fused SGD's momentum is left uninitialised if a GradScaler skips the first step.
        is_unsafe = seen.ran("aten::_amp_") and any(group.get("momentum") for group in groups)
        return State(bool(groups) and not is_unsafe, all(group["fused"] for group in groups))

    def refuses(self, together: Mapping[str, Switch], in_use: list[str]) -> str | None:
        return self.program.refuses_clipping if "autocast" in in_use else None

    @contextmanager
    def on(self, together: Mapping[str, Switch]) -> Iterator[None]:
        with ExitStack() as stack:
            for optimizer in self._optimizers:
                stack.enter_context(replaced(optimizer, "_step_supports_amp_scaling", True))
                stack.enter_context(counting_on_device(optimizer, fused=True, foreach=False))
            yield
