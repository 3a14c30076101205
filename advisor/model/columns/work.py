"""The table `work`: its rows, and the totals of a match."""

from advisor.model.columns import Layout, flag, number, text
from advisor.model.columns.facts import FACTS

# Held in `Work.traits`. Most come from the kernel's name, by `rules/tables/names.toml`.
TRAITS = {
    "tensor_cores": flag("It uses the matrix units"),
    "simt": flag("A matmul on the ordinary cores"),
    "misaligned": flag("A kernel for unaligned data"),
    "older": flag("Written for Ampere or earlier"),
    "hopper": flag("Written for Hopper or later"),
    "gemv": flag("A GEMV"),
    "skinny": flag("cuBLAS's kernel for a few columns, or for an outer product"),
    "grouped": flag("Many matmuls in one launch"),
    "backward": flag("Its name says that it computes gradients"),
    "pageable": flag("A copy with ordinary host memory"),
    "pinned": flag("A copy with pinned host memory"),
    "unified": flag("A migration of managed memory"),
    "peer": flag("A copy from one GPU to another"),
    "foreach": flag("One arithmetic step over many tensors"),
    "fused_optimizer": flag("A whole optimizer step"),
    "per_parameter": flag("An operation that only optimizers use"),
    "channels_first": flag("A norm or pooling kernel for NCHW tensors"),
    "paged": flag("Attention over a KV cache"),
    "odd_shape": flag("A matmul with a side that is no multiple of 8"),
    "dynamic_shape": flag("The sync or kernel by which an operator learns the size of its result, as in `nonzero`"),
    "assists": flag("It prepares a collective or waits for its other ranks, and is no call of its own"),
    "bucketed": flag("An earlier action of the plan put this reduction into overlapped buckets"),
    "in_node": flag("A collective whose ranks are known to share a node"),
    "across_nodes": flag("A collective whose ranks are known not to"),
    "logits": flag("A cast or fill as large as the input of a cross-entropy"),
    "custom": flag("In PyTorch: no operator of its own launched it, so it cannot be fused, cast or compiled"),
    "uncompiled": flag("In a compiled program: a kernel that no compiled function launched"),
    "relaid": flag("An earlier action of the plan moved this depthwise convolution to channels-last layout"),
    "compiled": flag("An earlier action of the plan put it inside a compiled region"),
}
# Held in `Work.counters`.
COUNTERS = {
    "compute": number("Nsight Compute's compute throughput", "of the peak", "largest"),
    "memory": number("Its memory throughput", "of the peak", "largest"),
    "dram": number("Its DRAM throughput", "of the peak", "largest"),
    "occupancy": number("Warps that were active", "of the most", "largest"),
    "occupancy_limit": number("Warps that the kernel's resources allow", "of the most", "largest"),
    "waves": number("How often its blocks fill the GPU", "", "largest"),
    "sm_fill": number("SMs that get a block", "of all", "largest"),
    "registers": number("Registers a thread", "", "largest"),
    "register_blocks": number("Blocks that its registers allow on an SM", "", "largest"),
    "shared_blocks": number("Blocks that its shared memory allows on an SM", "", "largest"),
    "spills": number("Requests to local memory for values that did not fit the registers", "", "largest"),
    "stall_share": number("Of its most common stall", "of a warp's cycles", "largest"),
    "excess_sectors": number("Sectors moved needlessly", "of all", "largest"),
    "excess_wavefronts": number("Passes through shared memory that bank conflicts add", "of all", "largest"),
    "tensor": number("Its tensor pipe", "of the peak", "largest"),
    "fp32": number("Its FP32 arithmetic", "of the peak", "largest"),
    "fp64": number("Its FP64 arithmetic", "of the peak", "largest"),
}
# Read from `Work.operator`.
OPERATOR = {
    "family": text(
        "Of its operator: `product`, `convolution`, `attention`, `recurrent`, `norm`, `reduction`, `elementwise`, "
        "`indexing`, `resampling`, `sort`, `scan`, `fft`, `copy` or `compiled`"
    ),
    "operators": text("Its operator and all around that, outermost first, as in `aten::linear > aten::addmm`"),
    "forward_op": text("In a backward pass: the operator that the program called in the forward pass", "largest"),
    "module": text("The classes of the modules around it, joined by `/`", "largest"),
    "input_dtype": text("Of its operator's largest input, such as `fp64`, `uint8` or `int64`", "largest"),
    "input_elements": number("In that input", "", "largest"),
    "arguments": text("Its operator's inputs, as in `fp32[256, 1000]; 64; -1; True`", "largest"),
}
_ROWS = {
    "kind": text(
        "`kernel`, `copy`, `memset`; on the host `alloc`, `sync`, `api`, `setup` (a call that is needed once, "
        "made in a loop), `loader`, `compile`, `python` (a long stretch with no GPU call), `profiler`, "
        "`stall`, `lock`, `parked`, `socket`, `fallback` (an operator on the CPU), "
        "`function` and `wait` (in a profile of the host alone); `paging`; `straggler`; `variant`"
    ),
    "name": text("Of the kernel, call or range", "largest"),
    "category": text("What it computes; one of the categories below"),
    "library": text("Such as `cuBLAS`", "largest"),
    "dtype": text("Of its inputs, such as `bf16`", "largest"),
    "direction": text("`HtoD`, `DtoH` or `DtoD`"),
    "collective": text("Such as `allreduce`"),
    "dimension": text(
        "The parallelism that a collective serves: `data`, `sharded`, `tensor`, `pipeline`, `expert`, `embedding` or "
        "`context`",
        "largest",
    ),
    "group_size": number("The ranks in a collective", "", "largest"),
    "api": text("The runtime call", "largest"),
    "op": text("The innermost operator", "largest"),
    "outer": text("The outermost operator"),
    "scope": text("The enclosing range or module", "largest"),
    "site": text("The user's own function", "largest"),
    "phase": text("`backward` or `optimizer`"),
    "shapes": text("Of the operator's inputs", "largest"),
    "calls": number("Launches or calls", "", "sum"),
    "time": number("GPU time. For a collective, the transfer without the waiting", "ns", "sum"),
    "mean": number("GPU time a call", "ns"),
    "least": number("The shortest call", "ns", "largest"),
    "median": number("The median call", "ns", "largest"),
    "host": number("The host's work for these calls, with the profiler off", "ns", "sum"),
    "recorded": number("The same with the profiler on", "ns", "sum"),
    "stated": number("The host's time for these calls as the profile gives it, with waiting", "ns", "sum"),
    "wait": number("The host blocked on the GPU; for a collective, waiting for other ranks", "ns", "sum"),
    "exposed": number("GPU time with no compute beside it", "ns", "sum"),
    "bytes": number("Of a copy or a collective", "B", "sum"),
    "flops": number("Of matmuls, convolutions, attention and recurrent layers, where shapes are known", "", "sum"),
    "moved_bytes": number("The least memory traffic of its operator; kernels share it by their times", "B", "sum"),
    "roofline_time": number("The least time for its operator's FLOPs and bytes, shared likewise", "ns", "sum"),
    "roof_share": number("`roofline_time`", "of `time`"),
    "achieved_bandwidth": number("`moved_bytes` over `time`", "GB/s"),
    "limiter": text("What [limits it](slow-paths.md#nsight-compute), by Nsight Compute's counters", "largest"),
    "stall": text("What its warps wait for most, by Nsight Compute's name, such as `long_scoreboard`", "largest"),
    "grid_blocks": number("Blocks a launch", "", "largest"),
    "block_threads": number("Threads a block", "", "largest"),
    "shared_memory": number("Shared memory a block", "B", "largest"),
    **OPERATOR,
    "frees": flag("A call that gives memory back"),
    "blocks": flag("The host waits for the GPU here"),
    "boundary": flag("A step's one closing synchronize, as timing loops have"),
    "loop": flag("One of three or more tiny kernels whose counts are multiples of one number, far above the matmuls'"),
    "attention": flag("A softmax between matmuls, those matmuls, or a pass over the scores"),
    "chain": number("How many fusable kernels run back to back here"),
    "passes": number("Their time over that of the longest, which fusing cannot go below"),
    "alike": number("Launches of this kernel by this operator, whatever their shapes and places"),
    "pattern": text("A slow path that shapes or several rows give away; see [Slow paths](slow-paths.md)", "largest"),
    "excess": number("With some patterns: the work that is done, over the work that is needed", "", "largest"),
    "harm": text(
        "What a fault of `torch.compile` made of it: `entry` (guards and wrappers between two graphs), `sync`, "
        "`eager`, `split` (it would fuse with a kernel of the next graph), `piece` (in one more graph) or `replay` "
        "(in one more CUDA graph)"
    ),
    "at_break": flag("That fault is a graph break"),
    "past_limit": flag("That fault is the recompile limit"),
    "added": flag("An earlier action of the plan added this work"),
    **TRAITS,
    **COUNTERS,
}
_TOTALS = {
    "rows": number("Distinct names"),
    "mean": number("GPU time a call", "ns"),
    "largest": number("The GPU time of the largest name", "ns"),
    "share": number("GPU time, with a collective's waiting", "of GPU time"),
    "host_share": number("Host work", "of the host's work"),
    "step_share": number("The larger of GPU time and host work", "of the step"),
    "rate": number("Of the copies and collectives", "GB/s"),
    "bus_rate": number("Of the collectives, as nccl-tests defines it", "GB/s"),
    "tflops": number("Of the rows whose arithmetic is known", "TFLOPS"),
    "roof_share": number("`roofline_time`, over the rows that have one", "of their time"),
    "achieved_bandwidth": number("`moved_bytes`, over the time of the rows that have them", "GB/s"),
    "what": text("The largest row's operator or kernel in a user's words, such as `backward of table[ids]`"),
    "roof": number("Those TFLOPS", "of the dense peak for the type"),
}
WORK = Layout("ns", _ROWS, _TOTALS, FACTS)
