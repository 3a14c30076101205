"""What TF32 and autocast share: how much faster tensor cores make a float32 matmul."""

import re
from functools import cached_property

from advisor.actions.physics import LONG_NS, Physics
from advisor.model.work import Work, gpu_time, launches

_DATA_CENTRE = (8.0, 9.0, 10.0, 10.3)  # capabilities whose TF32 peak is many times their float32 peak
_AMPERE = 8
_LARGE_LOSS_NS = 200_000
_HEAD_OVER_LOSS = 3
_UNLIMITED = 1e3
_TILE, _FLOAT32 = re.compile(r"(?:tilesize|sgemm_)(\d+)x(\d+)"), 4
_STREAMED = 0.7  # of the bandwidth, by a matmul that it limits
_RIDGE = 12  # the FLOPs a byte below which memory limits a float32 kernel, on A100 to H200
_THIN = 32  # cuBLAS takes so narrow a tile for a skinny matmul, but on Ampere for some large ones too
_OF_A_THIN_TILE = {"low": 0.6, "expected": 0.0, "high": 0.0}
# The TF32 peak over the float32 peak, from the table of GPUs: on those for data centres, on the others, and on any.
_LARGE = {"low": 5.8, "expected": 7.0, "high": 7.5}
_SMALL = {"low": 1.0, "expected": 1.2, "high": 2.0}
_ANY = {"low": 3.3, "expected": 5.3, "high": 7.5}


class Matmuls(Physics):
    @cached_property
    def _convolves_in_tf32(self) -> bool:
        return any(row.category == "conv" and row.dtype == "tf32" for row in self.step.work)

    @cached_property
    def _vocabulary_loss(self) -> float | None:
        rows = self._rows(lambda row: row.category == "loss" and (row.mean or 0) > _LARGE_LOSS_NS)
        return gpu_time(rows) / launches(rows) if rows else None

    def _can_move(self, row: Work) -> bool:
        """Beside TF32 convolutions, cuDNN takes a float32 kernel only where tensor cores do not help."""
        return not self._convolves_in_tf32 or (row.category == "gemm" and "conv" not in (row.op or ""))

    def _most(self, row: Work) -> float:
        """An odd side holds tensor cores back. Without shapes, a matmul far longer than the loss may be such a head."""
        if "odd_shape" in row.traits:
            return self.fit["odd_head_gain"]
        loss = self._vocabulary_loss
        is_head = loss and row.category == "gemm" and (row.mean or 0) > max(_HEAD_OVER_LOSS * loss, LONG_NS)
        return self.fit["unseen_head_gain"] if is_head and not row.shapes else _UNLIMITED

    def _peak_over_fp32(self, peak: float | None, large: float, small: float) -> float:
        """Where it is not known: a multiple of the usual TF32 peak, on data-centre GPUs and on the others."""
        if peak and self.gpu.fp32:
            return peak / self.gpu.fp32
        if (capability := self.gpu.capability or 0) in _DATA_CENTRE:
            return large * _LARGE[self.level]
        return small * _SMALL[self.level] if capability > _AMPERE else large * _ANY[self.level]

    def _streaming(self, row: Work) -> float:
        """The part of its time that moving its operands takes. A grid shows the output, and an input is taken alike."""
        if row.category != "gemm" or not row.time:
            return 0.0
        if row.traits & {"gemv", "skinny"}:
            return 1.0
        tile, moved = _TILE.search(row.name), row.moved_bytes
        if tile and not moved:
            moved = 2 * _FLOAT32 * int(tile[1]) * int(tile[2]) * (row.geometry.blocks or 0) * (row.calls or 0)
        if moved and self.gpu.bandwidth:
            return min(1.0, moved / (_STREAMED * self.gpu.bandwidth * row.time))
        if moved and row.flops:
            return min(1.0, _RIDGE * moved / row.flops)
        return _OF_A_THIN_TILE[self.level] if tile and min(map(int, tile.groups())) <= _THIN else 0.0

    def _left(self, row: Work, gain: float, width: float = 1.0) -> float:
        """No faster unit removes a matmul's fixed cost, nor the time to move operands of that part of 32 bits."""
        fixed = self.fit["product_fixed_ns"] / (row.mean or LONG_NS)
        return min(1.0, fixed + max(1 / gain, width * self._streaming(row)))
