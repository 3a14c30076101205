import re
from functools import cached_property

from advisor.actions.matmuls import Matmuls
from advisor.actions.physics import LONG_NS
from advisor.model.work import Work, gpu_time, launches

# Memory limits these. Indexing limits pooling and strided passes, and sums and upsampling stay in float32.
_PASSES = frozenset({"elementwise", "cast", "fill", "layout", "fused", "recurrent"})
_STRIDED = "::elementwise_kernel"
_CASTS_A_MATMUL = 1.5  # its weight always, and its input half the time
# A cast reads 32 bits and writes 16: all of a matrix that meets a vector, and about a third of other operands.
_CAST_OF_A_MATRIX, _CAST_OF_OPERANDS = 1.5, 0.5
_NEW_SHAPE = 2.5  # times the casts' host time, from a trace of a graph network under autocast
_A_MATMUL = 1.5  # its host time in launches, in a summary, which shares that time out evenly
_IN_INFERENCE = 1.5  # a linear layer casts three tensors for one matmul; in training, six for three
_RNN_CASTS = 20  # launches to copy an RNN's weights into one 16-bit buffer, and their gradients back
_OFF_THE_FAST_PATH = 13  # launches that an attention layer then makes from Python
_SHORTEST_PASS_NS, _SHORTEST_CAST_NS = 2000, 2500
_PLANAR, _LONG_FILTER, _IMAGE_CHANNELS = 2, 7, 4  # the first layer of a ResNet has kernels of its own
_HOPPER, _MOSTLY = 9.0, 3  # the fault was seen on no other GPU
_GROUPED = re.compile(r"_g(?!1_)\d+_|Grouped")


def _filter(row: Work) -> tuple[int, ...]:
    """A convolution's weight: its outputs, its inputs, and then its sides."""
    arguments = row.operator.arguments[1 + ("backward" in row.operator.name) :] if row.operator else ()
    dims = arguments[0].tensors[0].dims if arguments and arguments[0].tensors else ()
    return dims if len(dims) > _PLANAR else ()


class Cost(Matmuls):
    def is_pass(self, row: Work) -> bool:
        """It reads and writes activations, whose type follows the matmuls'"""
        ours = row.phase != "optimizer" and row.beside is None and "custom" not in row.traits
        return ours and row.category in _PASSES and _STRIDED not in row.name

    @cached_property
    def _avoids_hoppers_kernels(self) -> bool:
        """cuDNN's newest kernels take only small, ungrouped filters, so older ones on that GPU hint at long ones."""
        rows = self._rows(lambda row: row.category == "conv" and row.dtype == "tf32" and not _GROUPED.search(row.name))
        newest = gpu_time(row for row in rows if row.name.startswith("sm90"))
        return self.program.conv_dims == _PLANAR and 0 < _MOSTLY * newest < gpu_time(rows)

    def has_long_filter(self, row: Work) -> bool:
        """A TF32 convolution with 7 taps or more on a side. Without shapes: one that is likely to be"""
        if row.category != "conv" or row.dtype != "tf32" or self.gpu.capability not in (None, _HOPPER):
            return False
        if sides := _filter(row):
            return sides[1] > _IMAGE_CHANNELS and max(sides[2:], default=0) >= _LONG_FILTER
        return self.program.conv_dims == 1 or (self._avoids_hoppers_kernels and not row.name.startswith("sm90"))

    def matmul_left(self, row: Work) -> float:
        """Of a 32-bit matmul's or convolution's time"""
        if self.has_long_filter(row) or "conv_depthw" in row.name:  # PyTorch's depthwise kernels use no tensor cores
            return 1.0
        if "simt" in row.traits and row.traits.isdisjoint(("tensor_cores", "gemv")) and self._can_move(row):
            reach = self.fit["tensor_reach"] * self._peak_over_fp32(self.gpu.half, 2, 2.5)
            return self._left(row, min(self._most(row), reach), 0.5)
        gain = self.fit["half_product"] if row.category == "gemm" else self.fit["half_convolution"]
        return self._left(row, gain, 0.5)

    def pass_left(self, row: Work) -> float:
        """Of a pass's time; a compiled one keeps more in registers already"""
        traffic = self.fit["half_traffic"] ** (0.5 if "compiled" in row.traits else 1)
        return float(min(1.0, traffic + _SHORTEST_PASS_NS / (row.mean or LONG_NS)))

    def _is_cast(self, row: Work) -> bool:
        """Compiled code fuses its casts, and cuDNN's RNNs make theirs once."""
        compiled = "compiled" in row.traits or self.program.compiled
        return self.program.framework == "pytorch" and not compiled and not self._in_rnn(row)

    def cast_calls(self, row: Work) -> float:
        """The casts that are added around a matmul"""
        return self._is_cast(row) * _CASTS_A_MATMUL * (row.calls or 0)

    def cast_time(self, row: Work) -> float:
        """Their GPU time. A batched product's inputs come from other matmuls, so are in 16 bits already"""
        streamed = self.fit["cast_time"] * row.time * min(self.matmul_left(row), 0.5) * (row.category == "gemm")
        part = _CAST_OF_A_MATRIX if "gemv" in row.traits else _CAST_OF_OPERANDS
        skinny = part * self._streaming(row) * row.time * ("bmm" not in (row.op or ""))
        return self._is_cast(row) * max(_SHORTEST_CAST_NS * (row.calls or 0), streamed, skinny)

    @cached_property
    def _beside_casts(self) -> float:
        """What else autocast adds to the host's time, for each matmul."""
        matmuls = launches(row for row in self._launched if row.category in ("gemm", "conv") and self._is_cast(row))
        layers = self.program.fast_path * launches(row for row in self._launched if row.category == "attention")
        return (_RNN_CASTS * self._recurs + _OFF_THE_FAST_PATH * layers) * self._launch / matmuls if matmuls else 0.0

    def cast_host(self, row: Work) -> float:
        """The host's time for them. In 16 bits, cuBLAS also takes longer to choose a kernel for a shape that is new"""
        new_shapes = _NEW_SHAPE if self._varies and self.program.ragged else 1
        own = row.host if self.step.programs else _A_MATMUL * (row.calls or 0) * self._launch
        own *= 1 if self._trains else _IN_INFERENCE
        return self._is_cast(row) * (own * self.fit["cast_host"] * new_shapes + self._beside_casts * (row.calls or 0))
