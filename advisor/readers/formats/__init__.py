"""Every format, in the order in which they are tried. The first that finds a profile has the file."""

from advisor.readers.intake.trace_head import is_onnx_runtime, is_trace
from advisor.readers.interface import Format, any_text, mentions, starts_with

_TABLES = "the tables of torch.profiler, nsys stats, nvprof, rocprof and Nsight Compute"
# These read the stream themselves, so they go before any format that asks for the text.
STREAMED = (
    Format("memory snapshots", "memory.snapshot.read", starts_with(b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")),
    Format(
        "nsys SQLite exports and rocpd databases", "databases.read", starts_with(b"SQLite format 3\x00"), timeline=True
    ),
    Format("nsys reports", "nsys_sqlite.read_report", starts_with(b"NVIDIA Tegra Profiler Report"), timeline=True),
    Format("ONNX Runtime profiles", "onnx_runtime.read", lambda content: is_onnx_runtime(content.stream.head)),
    Format("Chrome traces", "chrome.read", lambda content: is_trace(content.stream.head), timeline=True),
)
# A log may hold these beside a table, so they do not keep the later formats from it.
MEMORY_LOGS = Format(
    "out-of-memory messages, memory summaries and vLLM's start-up lines",
    "memory.printed.read",
    mentions(
        *("of memory", "OutOfMemory", "to allocate", "CUDA out", "HIP out", "Allocated memory", "allocated_bytes.all"),
        *("KV cache", "KV Cache", "memory utilization", "cache blocks", "STATUS_ALLOC_FAILED"),
    ),
)
# In a log that holds several, GPU rows go before the host's. The last ones take whatever looks like timings or notes.
FORMATS = (
    *STREAMED,
    Format(_TABLES, "rocprof_trace.read_agents", mentions("Simd_Count")),
    Format("trtexec", "trtexec.read", mentions("=== Profile (", "Avg. Time (ms)", "Avg.(ms)", '"averageMs"')),
    Format("llama.cpp", "llama_cpp.read_vulkan", mentions("Vulkan Timings", "MUL_MAT")),
    Format(_TABLES, "printed.read", any_text),
    Format("serving benchmarks", "serving.read", mentions("TTFT", "_ttft_ms", "Serving Benchmark Result")),
    Format(_TABLES, "headerless.read", any_text),
    Format("trtexec", "trtexec.read", mentions("GPU Compute Time: min", '"startComputeMs"')),
    Format("llama.cpp", "llama_bench.read", mentions("t/s", "avg_ns")),
    Format("llama.cpp", "llama_cpp.read_timings", mentions("eval time =")),
    Format("cProfile", "python_profilers.read_cprofile", mentions("tottime")),
    Format("Lightning's profilers", "python_profilers.read_lightning", mentions("Mean duration", "Mean\xa0duration")),
    Format("benchmark JSON", "records.read", mentions("{")),
    Format("kernel lists", "kernel_list.read", any_text),
    Format(_TABLES, "ncu_notes.read", mentions("ccupancy", "OCCUPANCY", "(SM)", "aves ", "WAVES ")),
)
