"""Totals count nothing twice, separate jobs stay apart, and advice fits what the file shows."""

import pytest

import advisor
from tests.summaries import nsys
from tests.synthetic import ADD, Trace

COLUMNS = "Name  Self CPU  CPU total  Self CUDA  CUDA total  # of Calls"
REDUCE = "void vllm::cross_device_reduce_1stage<half, 2>"
SOLVE = [("solve(float *)", 4000, 800_000_000)]


def torch_table(rows, cpu, gpu, prefix=""):
    """Times are milliseconds."""
    cells = ("  ".join([name, *(f"{time:.3f}ms" for time in times), str(calls)]) for name, *times, calls in rows)
    lines = [COLUMNS, *cells, f"Self CPU time total: {cpu:.3f}ms", f"Self CUDA time total: {gpu:.3f}ms"]
    return "".join(f"{prefix}{line}\n" for line in lines)


def test_a_range_that_the_footer_counts_is_no_cut_off_kernel(advise):
    rows = [
        ("loss", 1, 20, 0, 48, 1),
        ("loss", 0, 0, 45, 45, 1),
        ("aten::add", 2, 9, 40, 48, 8),
        (ADD, 0, 0, 40, 40, 8),
    ]
    advice = advise(torch_table(rows, 30, 85))
    assert advice.baseline.gpu_time_ns == 40e6
    assert "cut from the table" not in advice.to_markdown()


def test_the_step_mark_on_the_gpus_track_counts_and_times_the_steps(advise):
    rows = [("ProfilerStep*", 0, 0, 40, 40, 8), ("aten::add", 1, 2, 6, 6, 80), (ADD, 0, 0, 6, 6, 80)]
    baseline = advise(torch_table(rows, 45, 6)).baseline
    assert (baseline.steps, baseline.profiled_step_ns, baseline.limit) == (8, 5e6, "host")


def job(pid, eager, reduces):
    text = "INFO 01-02 10:00:00 [api_server.py:1] vLLM API server version 0.10.1\n"
    text += (
        f"INFO 01-02 10:00:01 [core.py:1] Initializing a V1 LLM engine (v0.10.1) with config: enforce_eager={eager},\n"
    )
    text += "INFO 01-02 10:00:09 [loggers.py:1] Engine 000: Avg prompt throughput: 10.0 tokens/s, "
    text += "Avg generation throughput: 90.0 tokens/s, Running: 4 reqs, Waiting: 0 reqs, GPU KV cache usage: 1.0%\n"
    for rank, time in enumerate(reduces):
        rows = [("nvjet_tst_64x8", 0, 0, 500, 500, 9000), (REDUCE, 0, 0, time, time, 4000)]
        text += torch_table(rows, 900 + pid + rank, 500 + time, f"(VllmWorker TP{rank} pid={pid + rank}) ")
    return text


def test_two_starts_of_a_server_are_two_runs_each_with_its_own_log(advise):
    log = job(10, True, [300, 700]) + job(20, False, [200, 220])
    first, second = advise(log), advise(log, run=2)
    assert [run.gpu_ns for run in first.runs] == [1000e6, 710e6]
    assert (first.baseline.ranks, second.baseline.ranks) == (2, 2)
    assert "enforce-eager" in first.to_markdown()
    assert "enforce-eager" not in second.to_markdown()


def test_what_a_rank_takes_beyond_the_quickest_is_waiting(advise):
    advice = advise(job(10, False, [300, 700]))
    (reduce,) = advice.parallel.collectives
    assert (reduce.transfer_ns, reduce.waiting_ns) == (300e6, 200e6)
    assert "cannot show how much" not in advice.to_markdown()
    assert "In a step" not in advice.to_markdown()


IDLE_ROWS = "   1    0.000    0.000    0.000    0.000 loop.py:9(check)\n" * 6


def lightning(batches, step, *more):
    text = "FIT Profiler Report\n"
    for name, calls, seconds in [
        ("run_training_epoch", None, 2 * step),
        ("run_training_batch", None, 1.25 * step),
        ("[Strategy]SingleDeviceStrategy.training_step", batches, step),
        *more,
    ]:
        text += f"Profile stats for: {name}\n   90 function calls in {seconds:.3f} seconds\n\n"
        text += "   ncalls  tottime  percall  cumtime  percall filename:lineno(function)\n"
        text += f"   1    0.001    0.001    {seconds:.3f}    {seconds:.3f} loop.py:5(run)\n"
        text += f"   {calls}  0.000  0.000  0.000  0.000 {{method 'disable' of '_lsprof.Profiler' objects}}\n" * bool(
            calls
        )
    return text


def test_lightnings_reports_are_separate_runs_of_counted_steps(advise):
    advice = advise(lightning(10, 4) + lightning(50, 16), run=2)
    assert (len(advice.runs), advice.baseline.steps, advice.baseline.basis_ns) == (2, 50, 640e6)
    assert "training_step` takes 50% of" in advice.to_markdown()
    assert "ncu" not in advice.to_markdown()


def test_a_hook_that_is_as_long_as_the_step_does_not_contain_it(advise):
    backward, hook = "[Strategy]SingleDeviceStrategy.backward", "[Callback]TQDMProgressBar.on_train_batch_end"
    optimizer = ("[LightningModule]Net.optimizer_step", 10, 5)
    text = lightning(10, 4, optimizer, (backward, 10, 0.9), (hook, 10, 5.1)).replace("8.000", "10.200")
    advice = advise(text.replace("Profile stats", "\n\n\nProfile stats").replace("(run)\n", "(run)\n" + IDLE_ROWS))
    assert advice.to_markdown().startswith(f"# `{hook}` takes 50% of")
    assert "Not used" not in advice.to_markdown()


def test_nvprofs_runs_are_named_by_their_commands(advise):
    text = "".join(
        f"==7== Profiling application: ./scan {size}\n==7== Profiling result:\n"
        "            Type  Time(%)      Time     Calls       Avg       Min       Max  Name\n"
        f" GPU activities:  100.00%  {size}.000ms         1  {size}.000ms  {size}.000ms  {size}.000ms  scan(int*)\n"
        for size in (20, 80)
    )
    assert [run.name for run in advise(text).runs] == ["./scan 20", "./scan 80"]


def test_one_upload_of_constants_is_start_up_and_no_wait(advise):
    calls = [("cudaMemcpyToSymbol", 1, 300_000_000), ("cudaLaunchKernel", 4000, 40_000_000)]
    text = advise(nsys(calls, SOLVE)).to_markdown()
    assert "One-off runtime calls, led by `cudaMemcpyToSymbol`" in text
    assert "--launch-skip 100 --launch-count 3" in text


def test_one_launch_is_not_replayed_from_a_graph(tmp_path):
    trace = Trace()
    trace.launch("Memcpy HtoD (Pageable -> Device)", 900, api="cudaMemcpy", cat="gpu_memcpy")
    trace.think(1900)
    trace.launch("scan(int*)", 40, cost=1000)
    trace.sync("cudaDeviceSynchronize")
    text = advisor.analyze(trace.save(tmp_path / "trace.json")).to_markdown()
    assert "graph" not in text
    assert "CPU-bound" not in text


@pytest.mark.parametrize("first", [400, 3])
def test_a_launch_that_dwarfs_its_repeats_is_named(tmp_path, first):
    trace = Trace()
    for length in [first] + [3] * 60:
        trace.launch("scan(int*)", length)
        trace.sync("cudaDeviceSynchronize")
    text = advisor.analyze(trace.save(tmp_path / "trace.json")).to_markdown()
    assert ("One launch of `scan` takes 400 µs" in text) == (first == 400)


@pytest.mark.parametrize("raised", [True, False])
def test_a_recompile_limit_that_raised_is_no_slowdown(advise, raised):
    lines = [
        "torch._dynamo hit config.recompile_limit (8)",
        "   function: 'update' (/src/optim.py:12)",
        "   last reason: 0/7: tensor 'p' size mismatch at index 0. expected 64, actual 8. Guard failed on a parameter",
    ]
    log = "".join(f"W0101 10:00:00.000000 1 torch/_dynamo/convert_frame.py:10] [0/8] {line}\n" for line in lines)
    text = advise(log + "torch._dynamo.exc.FailOnRecompileLimitHit: Hard failure\n" * raised).to_markdown()
    assert ("stopped with an error" in text, "runs eagerly" in text) == (raised, not raised)
    assert "force_parameter_static_shapes = False" in text
    assert "mark_dynamic" not in text
