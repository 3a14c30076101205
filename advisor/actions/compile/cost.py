import math
import re
from collections.abc import Callable
from functools import cached_property

from advisor.actions.physics import Physics
from advisor.model.work import PRODUCTS, Work, gpu_time, launches

_FUSED = frozenset({"elementwise", "cast", "fill", "reduce", "softmax", "loss", "index", "pool", "activation", "norm"})
# Inductor calls the eager kernel for these.
_LEFT_EAGER = re.compile(
    r"rnn|ctc_loss|nonzero|embedding_bag|roi_align|(grid_sampler|adaptive|cubic|linear[13]d)\w*_backward"
)
_SLOW_IN_EAGER = re.compile(r"upsample_bilinear2d_backward|max_pool_\w+_nchw|RowwiseMom")
_UPDATE, _UPDATE_NS = re.compile(r"aten::(_foreach_\w+|(add|sub|mul|lerp|addcmul|addcdiv|clamp)_)$"), 6000
_EAGER_AT_A_BREAK, _LEAST_REACH = 12, 0.15  # launches
_LARGE_LOSS_NS = 200_000
_FULL_GUARDS = 120  # launches; a smaller model has fewer guards to check
_PLANAR = 2
_LOGGED = 4  # values that a step reads for its log and its checks
_UNPLACED = {"low": 1.0, "expected": 0.5, "high": 0.0}  # of a summary's other reads, those in the model
_ARGMAX = re.compile("argmax|ArgMax")


def _is_read(row: Work) -> bool:
    return row.kind == "copy" and not row.phase and (row.outer or row.op) in ("aten::item", "aten::_local_scalar_dense")


def _is_branch(row: Work) -> bool:
    return row.kind == "copy" and not row.phase and row.outer == "aten::is_nonzero"


def _is_sized(row: Work) -> bool:
    return "dynamic_shape" in row.traits


class Cost(Physics):
    def _updates_weights(self, row: Work) -> bool:
        """By hand, as an average or a clip does: batched or tiny in-place operators, which run outside the model."""
        tiny = (row.mean or 0) < _UPDATE_NS and _UPDATE.match(row.outer or "")
        return self._trains and row.phase != "backward" and bool(tiny or "foreach" in row.traits)

    @cached_property
    def _sorts_for_embeddings(self) -> bool:
        """A summary does not say what a sort is for. An embedding's gradient needs one, and none once compiled."""
        ops = {row.op for row in self.step.work}
        return "aten::embedding_dense_backward" in ops and "aten::sort" not in ops

    def fuses(self, row: Work) -> bool:
        """An eager operator's pass over memory, which the compiler writes anew"""
        if row.phase == "optimizer" or "custom" in row.traits or _LEFT_EAGER.search(row.op or ""):
            return False
        if "compute" in row.counters or self._updates_weights(row):  # Nsight Compute shows no kernel's neighbours
            return False
        if row.kind == "copy" or "c10::complex" in row.name:
            return row.direction == "DtoD"
        embeds = row.category == "sort" and ("Embedding" in row.outer if row.outer else self._sorts_for_embeddings)
        return row.kind == "kernel" and (row.category in _FUSED or embeds)

    @cached_property
    def _passes(self) -> list[Work]:
        return self._rows(lambda row: self.fuses(row) and not self._in_rnn(row))

    def _between_layers(self, holds: Callable[[Work], bool]) -> float:
        """The part of those calls that lie between two layers of a forward pass."""
        if not (self.step.programs and self._rows(holds)):
            return 0.0
        program = self.step.programs[0]
        rows = (self.step.work[call.row] for call in program.calls[: program.ends[0]])
        order = "".join("r" if holds(row) else "|" if row.phase else "L" * (row.category in PRODUCTS) for row in rows)
        return sum(part.strip("r").count("r") for part in order.split("|")) / max(1, order.count("r"))

    @cached_property
    def _tokens(self) -> float:
        """A loop that generates calls the model for each. Sampling ends in an argmax too."""
        return 0 if self._trains else launches(row for row in self._launched if _ARGMAX.search(f"{row.op} {row.name}"))

    @cached_property
    def _reads_in_model(self) -> float:
        """Of the calls of `.item()`. Others feed a log, or the loop that samples tokens."""
        if self.step.programs:
            return self._between_layers(_is_read)
        reads = launches(self._rows(_is_read)) if self.step.habits.count and self._tokens <= 1 else 0
        return _UNPLACED[self.level] * max(0, reads - _LOGGED) / (reads or 1)

    @cached_property
    def _branches_in_model(self) -> float:
        """Of the branches on a tensor. Compiled libraries skip a lone check, and a mask's break is counted already."""
        part = 0.0 if self._tokens > 1 or self._between_layers(_is_sized) else self._between_layers(_is_branch)
        return part if round(part * launches(self._rows(_is_branch))) > 1 else 0.0

    @cached_property
    def _sizes_in_model(self) -> bool:
        return not self.step.programs or bool(self._between_layers(_is_sized))

    def breaks_blindly(self, row: Work) -> bool:
        """Its break's outcome is unknown: layers take a shape from it or branch on it, or a summary hides its place"""
        if _is_sized(row):
            return self._sizes_in_model
        if _is_branch(row):
            return bool(self._branches_in_model)
        return _is_read(row) and not self.step.programs and bool(self._reads_in_model)

    def breaks(self, row: Work) -> float:
        """The graph breaks at it: a shape that depends on the data, or a value that the model reads"""
        read = self._branches_in_model if _is_branch(row) else _is_read(row) and self._reads_in_model
        return (row.calls or 0) * (_is_sized(row) or read)

    @cached_property
    def _breaks(self) -> float:
        return sum(map(self.breaks, self.step.work))

    @cached_property
    def _traced(self) -> float:
        """Each break ends a graph, and the few operators between two of them stay eager."""
        if self.level == "low" and self._branches_in_model:  # a break inside a loop leaves its whole function eager
            return _LEAST_REACH
        breaks, every = self._breaks, launches(self._launched)
        if self.program.recurrent and not self._recurs:  # without cuDNN, its operators look like any others
            breaks += launches(self._rows(lambda row: row.category == "recurrent"))
        return max(_LEAST_REACH, 1 - _EAGER_AT_A_BREAK * breaks / every) if every else 1.0

    @cached_property
    def _in_modules(self) -> float | None:
        """Of the forward pass's passes, where Python stacks tell. The backward pass is taken to divide alike."""
        layers = [row for row in self._launched if row.category in PRODUCTS and not row.phase]
        passes = [row for row in self._passes if not row.phase]
        if not gpu_time(passes) or 2 * gpu_time(row for row in layers if row.scope and row.site) <= gpu_time(layers):
            return None
        return gpu_time(row for row in passes if row.scope) / gpu_time(passes)

    def reach(self, row: Work) -> float:
        """The part of it that is in the model, and that the compiler traces. It does not trace an RNN"""
        if self._in_rnn(row) or self._updates_weights(row) or _LEFT_EAGER.search(row.op or ""):
            return 0.0
        if self._in_modules is None or not self.fuses(row):
            return self._traced
        return self._traced * (self._in_modules if row.phase else bool(row.scope))

    @cached_property
    def _dropped_layers(self) -> float:
        """A branch on a random number that the CPU draws ends the graph at every layer of a transformer."""
        if not self.program.random_branches or any("uniform" in (row.op or "") for row in self.step.work):
            return 0.0
        rows = self._rows(lambda row: row.category in ("attention", "softmax") and row.phase != "backward")
        return launches(row for row in rows if "backward" not in row.traits)

    @cached_property
    def _entering(self) -> float:
        """The host's time for guards and wrappers, half of it in the backward pass. An RNN cuts the model in two."""
        graphs = 1 + self._recurs + self._dropped_layers
        guards = min(max(1, self._tokens), max(self._dispatched / _FULL_GUARDS, self._recurs / 2))
        return self.fit["compiled_entry_host"] * self._launch * guards * graphs * (1 + self._trains) / 2 * self._slowed

    @cached_property
    def _slowed(self) -> float:
        return self.fit["dynamic_shapes_host"] if self._varies else 1

    def entry_host(self, row: Work) -> float:
        """A pass's share of the host's time for guards and wrappers"""
        return 0.0 if self._in_rnn(row) else self._entering * (row.calls or 0) / (self._pass_launches or 1)

    @cached_property
    def _pass_launches(self) -> float:
        return launches(self._passes)

    def pass_left(self, row: Work) -> float:
        """Of a pass's GPU time. A large loss gains what `fuse-kernels` says"""
        if "logits" in row.traits or (row.category == "loss" and (row.mean or 0) > _LARGE_LOSS_NS):
            return 1.0
        if _SLOW_IN_EAGER.search(row.name):
            return 1 / self.fit["compiled_slow_kernel"]
        off_cudnn = row.category == "norm" and "channels_first" in row.traits and row.dtype == "bf16"
        return 1 / (self.fit["compiled_traffic"] * (2 if off_cudnn else 1))

    @cached_property
    def _passes_host(self) -> float:
        """In compiled code. A norm that trains becomes several kernels; one that does not is pointwise."""
        norms = self._trains * launches(row for row in self._passes if row.category == "norm")
        pointwise = self.fit["compiled_pointwise_host"] * (self._pass_launches - norms)
        return (pointwise + self.fit["compiled_norm_host"] * norms) * self._launch * self._slowed

    @cached_property
    def _host_left(self) -> float | None:
        host = sum(row.host for row in self._passes)
        return self._passes_host / host if host and self._launch else None

    def pass_host_left(self, row: Work) -> float | None:
        """Of the host's time for a pass"""
        return self._host_left

    def copies_host(self, row: Work) -> float:
        """The host's time for the kernels that are added around a convolution that trains"""
        return self._trains * self._traced * self.fit["compiled_conv_host"] * self.launching(row)

    @cached_property
    def _past_the_guards(self) -> float:
        """The part of compiled code's host time that is launches."""
        others = sum(
            row.host + (row.category == "conv") * self.copies_host(row)
            for row in self._launched
            if row.category in PRODUCTS and not self._in_rnn(row)
        )
        compiled = others + self._passes_host + self._entering
        whole = sum(row.host for row in self._launched) if self.program.compiled else compiled
        entry = self.fit["replay_entry_host"] * self._launch * (1 + self._trains) * (1 + self._recurs)
        return max(0.0, 1 - entry / whole) if whole else 1.0

    def replayable(self, row: Work) -> float:
        """The part of the host's time that the compiler's CUDA graphs could save; its guards still run"""
        return self._past_the_guards

    def breaks_host(self, row: Work) -> float:
        """The host's time to leave compiled code there and enter it again. Among many breaks, most code stays eager"""
        return self.fit["graph_break_host"] * self._launch * self.breaks(row) / math.sqrt(max(1, self._breaks))

    @cached_property
    def _shapes_follow_data(self) -> bool:
        """Batches of graphs, and results of masks, seldom have the same size twice. Padded lengths do recur."""
        return self._varies and bool(self.program.graph_batches or self._between_layers(_is_sized))

    def records_again(self, row: Work) -> bool:
        """A launch of the model, where nearly every step has shapes that no CUDA graph was recorded for"""
        return row.kind == "kernel" and row.phase != "optimizer" and self._shapes_follow_data

    def launching(self, row: Work) -> float:
        """The host's time for as many eager launches as it has calls"""
        return (row.calls or 0) * self._launch

    def relaid(self, row: Work) -> float | None:
        """The part of the convolutions that the compiler moves to channels-last layout"""
        return self.fit["compiled_layout"] if self.program.conv_dims in (None, _PLANAR) else None
