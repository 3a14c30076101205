from advisor.actions.matmuls import Matmuls
from advisor.model.work import Work

# Float32 kernels come less close to their peak, so there is a little gain where the two peaks are equal.
_AT_EQUAL_PEAKS = {"low": 0.0, "expected": 0.35, "high": 0.5}


class Cost(Matmuls):
    def speedup(self, row: Work) -> float | None:
        """Of a float32 matmul or convolution"""
        gain = _AT_EQUAL_PEAKS[self.level] + self.fit["tensor_reach"] * self._peak_over_fp32(self.gpu.tf32, 1, 1)
        return 1 / self._left(row, min(self._most(row), gain)) if self._can_move(row) else None
