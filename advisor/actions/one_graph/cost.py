from functools import cached_property

from advisor.actions.compile import cost as compiling
from advisor.actions.physics import Physics, constants
from advisor.model.compiler import Harm
from advisor.model.work import Work
from advisor.simulate.costs import FUSED_CALL, GRAPH_HOST

_ENTRY_REMOVED = {"low": 0.6, "expected": 1.0, "high": 1.0}  # one graph has no way from one to the next


class Cost(Physics):
    @cached_property
    def _compiling(self) -> compiling.Cost:
        return compiling.Cost(self.step, self.level)

    def fuses(self, row: Work) -> bool:
        """A pass over memory that was left eager"""
        return row.harm == Harm.EAGER and self._compiling.fuses(row)

    def removed(self, row: Work) -> float | None:
        """The part of the row that goes: a sync, the way from one graph to the next, or a pass that fuses"""
        if row.harm == Harm.ENTRY or (row.harm == Harm.REPLAY and row.op == "aten::_foreach_copy_"):
            return self.fit["replay_entry_removed"] if self.step.habits.graphs else _ENTRY_REMOVED[self.level]
        return 1.0 if row.harm == Harm.SYNC else self.fit["split_pass_removed"] if row.harm == Harm.SPLIT else None

    def gpu_left(self, row: Work) -> float | None:
        """Of the GPU time of a pass that was left eager. A chain of them becomes one"""
        usual = self.fit["compiled_traffic"]
        return (
            1 / max(usual, row.passes * usual / constants("expected")["compiled_traffic"]) if self.fuses(row) else None
        )

    def host_left(self, row: Work) -> float | None:
        """Of the host's time for a row that was left eager, or is in one more graph"""
        if row.harm == Harm.REPLAY or (row.harm == Harm.EAGER and self.step.habits.graphs):
            return GRAPH_HOST
        if row.harm != Harm.EAGER:
            return self.fit["one_graph_host"] if row.harm == Harm.PIECE else None
        return min(self.fit["compiled_pointwise_host"], FUSED_CALL / row.chain) if self.fuses(row) else None
