"""Builds Kineto-style traces whose answers are known by construction. Times are in microseconds.

Run it to remake `fixtures/generated`.
"""

import gzip
import json
import random
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

GEMM = "nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_TNT"
ADD = "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>>"
MISALIGNED = "cutlass_80_tensorop_bf16_s16816gemm_bf16_128x128_nn_align1"
KERNELS = [
    ("aten::add" if name == ADD else "aten::mm", name)
    for name in (GEMM, ADD, "ampere_sgemm_128x64_nn", MISALIGNED, "my_scan")
]


class Trace:
    """One host thread and any number of streams, run forward as a real program would."""

    def __init__(self, origin=1000.0):
        self.events, self.host, self.free, self.ids, self.steps = [], origin, {}, 0, 0

    def _event(self, cat, name, start, length, tid=1, pid=1, **args):
        self.events.append(
            {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": start, "dur": length, "args": args}
        )

    def think(self, length):
        self.host += length

    def call(self, name, length):
        self.ids += 1
        self._event("cuda_runtime", name, self.host, length, correlation=self.ids)
        self.host += length

    def launch(self, name, length, stream=7, cost=5, api="cudaLaunchKernel", cat="kernel", **args):
        self.call(api, cost)
        start = max(self.host, self.free.get(stream, 0))
        self._event(cat, name, start, length, stream, 0, correlation=self.ids, **args)
        self.free[stream] = start + length

    def sync(self, name="cudaStreamSynchronize"):
        self.call(name, max(0, max(self.free.values(), default=0) - self.host) + 2)

    @contextmanager
    def range(self, name, cat="user_annotation", **args):
        start = self.host
        yield
        self._event(cat, name, start, self.host - start, **args)

    def step(self):
        self.steps += 1
        return self.range(f"ProfilerStep#{self.steps}")

    def save(self, path, **header):
        data = json.dumps({"schemaVersion": 1, **header, "traceEvents": self.events}).encode()
        Path(path).write_bytes(gzip.compress(data, mtime=0) if str(path).endswith(".gz") else data)
        return str(path)


def mixture(seed, folder, kernels=KERNELS):
    """Any mixture of long and tiny kernels, syncs, allocations and a slow loader."""
    pick, trace = random.Random(seed), Trace()
    work = [(*pick.choice(kernels), pick.choice([2, 30, 900]), pick.randint(1, 30), pick.random()) for _ in range(5)]
    loading = pick.choice([0, 0, 8000])
    for _ in range(3):
        with trace.step():
            if loading:
                with trace.range("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"):
                    trace.think(loading)
            for op, name, length, calls, fault in work:
                for _ in range(calls):
                    with trace.range(op, "cpu_op"):
                        trace.think(10)
                        trace.launch(name, length)
                    if fault < 0.15:
                        trace.sync()
                    elif fault < 0.3:
                        trace.call("cudaMalloc", 80)
                        trace.call("cudaFree", 80)
            trace.sync("cudaDeviceSynchronize")
    return trace.save(folder / "made-up.json", deviceProperties=[{"name": "NVIDIA H200"}])


def pauses():
    """Steps of about 1 ms, and a 10 ms pause in every tenth."""
    trace = Trace()
    for step in range(40):
        with trace.step():
            for _ in range(4):
                trace.launch(GEMM, 250)
            trace.sync("cudaDeviceSynchronize")
            trace.think(10_000 * (step % 10 == 5))
    return trace


def uncached(growth=1):
    """Six passes of generation, over 500 tokens and more. Each has 8 matmuls of 1 ms."""
    trace = Trace()
    for step in range(6):
        shapes = {"Input Dims": [[32000, 1024], [1, 500 + growth * step]], "Input type": ["float", "long int"]}
        with trace.step():
            with trace.range("aten::embedding", "cpu_op", **shapes):
                trace.launch("indexSelectLargeIndex", 10)
            for _ in range(8):
                with trace.range("aten::mm", "cpu_op"):
                    trace.launch(GEMM, 1000)
            trace.sync()
    return trace


def first_wait():
    """Steps of about 4 ms. The first waits half a second for the loader."""
    trace = Trace()
    for step in range(6):
        with trace.step():
            with trace.range("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"):
                trace.think(50 if step else 500_000)
            trace.launch(GEMM, 4000)
            trace.sync()
    return trace


def new_shapes():
    """One step in four spends 40 ms on the host inside cuDNN's attention."""
    trace = Trace()
    for step in range(12):
        with trace.step():
            with trace.range("aten::_cudnn_attention_forward", "cpu_op"):
                trace.think(40_000 * (step % 4 == 3))
                trace.launch("cudnn_generated_fort_native_sdpa_sm90_flash_fprop", 2000)
            trace.sync("cudaDeviceSynchronize")
    return trace


def masks():
    """Boolean indexing after each of ten products."""
    trace = Trace()
    for _ in range(4):
        with trace.step():
            for _ in range(10):
                with trace.range("aten::mm", "cpu_op"):
                    trace.think(60)
                    trace.launch(GEMM, 100)
                with trace.range("aten::nonzero", "cpu_op"):
                    trace.launch("void cub::DeviceReduceSingleTileKernel<int>", 3)
                    trace.launch("Memcpy DtoH (Device -> Pinned)", 2, api="cudaMemcpyAsync", cat="gpu_memcpy", bytes=4)
                    trace.sync()
    return trace


def blocking(blocks=True):
    """Six products, each launched as under `CUDA_LAUNCH_BLOCKING=1`: the call outlasts its kernel."""
    trace = Trace()
    for _ in range(6):
        with trace.range("aten::mm", "cpu_op"):
            trace.think(20)
            trace.launch(GEMM, 200)
            if blocks:
                trace.events[-2]["dur"] += 207
                trace.think(207)
    return trace


def crawling(length=6000):
    """Sums that move 48 MB each, at 8 GB/s by default."""
    trace, inputs = Trace(), {"Input Dims": [[4_000_000], [4_000_000], []], "Input type": ["float", "float", "Scalar"]}
    for _ in range(12):
        with trace.range("aten::add", "cpu_op", **inputs):
            trace.launch(ADD, length)
    return trace


def checkpoints():
    """Ten products, and then `torch.save` of twelve tensors."""
    trace = Trace()
    for _ in range(4):
        with trace.step(), trace.range("train.py(10): main", "python_function"):
            for _ in range(10):
                with trace.range("aten::mm", "cpu_op"):
                    trace.launch(GEMM, 300)
            with trace.range("torch/serialization.py(945): save", "python_function"):
                for _ in range(12):
                    with trace.range("aten::copy_", "cpu_op"):
                        trace.launch("Memcpy DtoH (Device -> Pageable)", 5, api="cudaMemcpyAsync", cat="gpu_memcpy")
                        trace.sync()
                    trace.think(150)
    return trace


def job(
    folder, ranks=4, steps=6, layers=8, transfer=1000, passes=1, delay=None, slow=None, extra=None, overlapped=False
):
    """Data-parallel training: `layers` products of 1 ms forward and again backward, then one all-reduce of 100 MB.

    `delay(rank, step)` gives a range's name and a pause, `slow` a kernel's length by rank, and `extra` more layers by
    rank. Every rank's clock is set differently.
    """
    traces = [Trace() for _ in range(ranks)]
    for step in range(steps):
        with ExitStack() as stack:
            for rank, trace in enumerate(traces):
                stack.enter_context(trace.step())
                name, pause = delay(rank, step) if delay else ("", 0)
                with trace.range(name) if name else nullcontext():
                    trace.think(pause)
            for _ in range(passes):
                _pass(traces, layers, transfer, slow or {}, extra or {}, overlapped)
            for trace in traces:
                with trace.range("Optimizer.step#AdamW.step"):
                    trace.launch("void at::native::multi_tensor_apply_kernel<FusedAdamMathFunctor>", 100)
                trace.sync("cudaDeviceSynchronize")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for rank, trace in enumerate(traces):
        for event in trace.events:
            event["ts"] += rank * 7_654_321
        trace.save(Path(folder) / f"worker{rank}.json.gz", distributedInfo={"rank": rank, "world_size": ranks})
    return str(folder)


def _pass(traces, layers, transfer, slow, extra, overlapped):
    def products(count, op):
        for rank, trace in enumerate(traces):
            for _ in range(count + extra.get(rank, 0) * (op == "aten::mm")):
                with trace.range(op, "cpu_op"):
                    trace.launch(GEMM, slow.get(rank, 1000))

    backward = "autograd::engine::evaluate_function: "
    products(layers, "aten::mm")
    products(0 if overlapped else layers, f"{backward}MmBackward0")
    arrivals = [max(trace.host + 5, trace.free[7]) for trace in traces]
    end = max(arrivals) + transfer
    details = {"Process Group Name": "0", "Group size": len(traces), "In msg nelems": 25_000_000, "dtype": "Float"}
    for trace, arrival in zip(traces, arrivals, strict=True):
        trace.call("cudaStreamWaitEvent", 0)
        trace.free[20] = arrival
        with trace.range(f"{backward}torch::autograd::AccumulateGrad", "cpu_op"):
            trace.launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL", end - arrival, stream=20, **details)
    products(layers if overlapped else 0, f"{backward}MmBackward0")
    for trace in traces:
        trace.call("cudaStreamWaitEvent", 0)
        trace.free[7] = max(trace.free[7], end)


if __name__ == "__main__":
    generated = Path(__file__).parent.parent / "fixtures" / "generated"
    job(generated / "straggler", slow={2: 1400})
    job(generated / "slow-network", transfer=8000)
    job(generated / "accumulation", ranks=2, transfer=4000, passes=4)
    for build in (pauses, first_wait, new_shapes, masks, uncached, checkpoints, blocking, crawling):
        build().save(generated / f"{build.__name__}.trace.json.gz")
