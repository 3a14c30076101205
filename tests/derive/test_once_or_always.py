"""What happens once is told from what recurs, in a profile that marks no steps."""

import pytest

import advisor
from tests.summaries import HEAD, nsys, table
from tests.synthetic import ADD, GEMM, Trace, uncached

SOLVE = [("solve(float *)", 4000, 800_000_000)]
LAUNCHES = [("cudaLaunchKernel", 4000, 40_000_000)]
COLUMNS = "Name  Self CPU  CPU total  Self CUDA  CUDA total  # of Calls\n"


def found(advice):
    return [finding.rule for finding in advice.findings]


def polled(seconds):
    return "** OS Runtime Summary (osrt_sum):\n" + table([("poll", seconds * 10, seconds * 10**9)])


def test_a_set_up_call_in_the_loop_is_no_start_up(advise):
    advice = advise(nsys([("cudaGetDeviceProperties", 2000, 600_000_000), *LAUNCHES], SOLVE))
    assert "cold-start" not in [item.rule for item in advice.ruled_out]
    assert "2,000 calls of `cudaGetDeviceProperties` take 600 ms" in advice.to_markdown()


def test_memory_that_is_never_freed_is_start_up(advise):
    advice = advise(nsys([("cudaMallocAsync", 900, 3_000_000_000), *LAUNCHES], SOLVE))
    assert (advice.baseline.basis, advice.baseline.basis_ns) == ("gpu", 800e6)
    assert "3.00 s" in advice.baseline.derivations["start-up"]


def test_a_free_that_waits_for_the_kernels_is_no_start_up(advise):
    advice = advise(nsys([("cudaMalloc", 8, 300_000_000), ("cudaFree", 8, 780_000_000), *LAUNCHES], SOLVE))
    assert advice.baseline.derivations["start-up"] == "300 ms in `cudaMalloc`"


def test_the_drivers_poll_shows_the_dispatch_between_many_launches(advise):
    rows = nsys([("cuLaunchKernel", 1_000_000, 5 * 10**9)], [("cupy_add__float32", 1_000_000, 7 * 10**9)])
    assert advise(rows).baseline.basis == "gpu"
    advice = advise(polled(30) + rows)
    assert (advice.baseline.limit, 15e9 <= advice.baseline.basis_ns <= 30e9) == ("host", True)


def test_a_long_process_with_few_launches_keeps_its_gpu_time(advise):
    advice = advise(polled(400) + nsys(LAUNCHES, SOLVE))
    assert advice.baseline.basis_ns == 800e6
    assert advice.to_markdown().startswith("# GPU time is 800 ms, in a process that ran for about 400 s")


def test_syncs_that_time_each_kernel_are_no_fault(advise):
    calls = [("cudaEventSynchronize", 4000, 20_000_000), *LAUNCHES]
    kernels = [("reduce_tree(float *)", 4000, 16_000_000)]
    assert "host-sync" in found(advise(nsys(calls, kernels)))
    assert "host-sync" not in found(advise(nsys([("cudaEventElapsedTime", 4000, 4_000_000), *calls], kernels)))


def test_one_large_upload_is_not_worth_pinning(advise):
    upload = "100.0,400000000,4,100000000,2000,1000,390000000,0,[CUDA memcpy Host-to-Device]\n"
    calls = [("cudaMemcpyAsync", 4, 410_000_000), ("cudaLaunchKernel", 2, 100_000)]
    advice = advise(nsys(calls, [("look_up(int *)", 2, 60_000_000)]) + HEAD.format("Count", "Operation") + upload)
    assert (found(advice), advice.plan) == (["transfer-bound"], [])


def test_a_self_test_is_not_the_run(advise):
    small, large = (nsys(LAUNCHES, [("solve(float *)", 4000, time)]) for time in (4_000_000, 800_000_000))
    assert advise(small + large).baseline.gpu_time_ns == 800e6
    assert advise(large + small).baseline.gpu_time_ns == 800e6
    assert [(run.gpu_ns, run.used) for run in advise(small + large).runs] == [(4e6, False), (800e6, True)]


def test_named_runs_are_compared(advise):
    tables = (
        f"===== [{name}] =====\n{COLUMNS}aten::add  {cpu}  {cpu}  {gpu}  {gpu}  100\n"
        f"Self CPU time total: {cpu}\nSelf CUDA time total: {gpu}\n"
        for name, cpu, gpu in (("torch", "4.000ms", "10.000ms"), ("ours", "100.000ms", "9.000ms"))
    )
    expected = "Run 2 (`ours`) has 10% less GPU time than run 1 (`torch`), but 25 times its CPU time."
    assert expected in advise("".join(tables)).to_markdown()


def test_each_kernels_first_launch_is_start_up(tmp_path):
    trace = Trace()
    for number in range(8):
        for cost in (10_000, 5):
            with trace.range("aten::add", "cpu_op"):
                trace.think(200)
                trace.launch(f"{ADD}{number}", 10, cost=cost)
    advice = advisor.analyze(trace.save(tmp_path / "cold.json"))
    assert found(advice) == ["only-start-up"]
    assert "80.0 ms" in advice.findings[0].summary


def test_layers_that_sync_are_no_steps(tmp_path):
    trace = Trace()
    with trace.range("aten::embedding", "cpu_op"):
        trace.launch("indexSelectLargeIndex", 10)
    for _ in range(10):
        for name in (GEMM, "flash_fwd_kernel", GEMM, ADD, GEMM, "reduce_kernel"):
            trace.launch(name, 500)
        trace.sync()
    advice = advisor.analyze(trace.save(tmp_path / "layers.json"))
    assert (advice.baseline.steps, advice.baseline.step_ns) == (None, pytest.approx(30e6, rel=0.02))


def test_an_operator_that_opens_the_step_on_the_cpu_is_named(tmp_path):
    trace = Trace()
    for _ in range(3):
        with trace.step():
            with trace.range("aten::randn", "cpu_op"):
                trace.think(10)
                with trace.range("aten::normal_", "cpu_op"):
                    trace.think(600_000)
            with trace.range("aten::mm", "cpu_op"):
                trace.launch(GEMM, 1000)
            trace.sync()
    advice = advisor.analyze(trace.save(tmp_path / "random.json"))
    first = advice.plan[0]
    assert max(advice.per_step.gpu, key=lambda part: part.share).label == "idle: other host code"
    assert (first.title, 'device="cuda"' in first.fix) == ("Run `aten::randn` on the GPU", True)


@pytest.mark.parametrize(("growth", "rules"), [(1, ["no-kv-cache"]), (0, []), (7, [])])
def test_an_input_that_grows_by_a_token_has_no_cache(tmp_path, growth, rules):
    advice = advisor.analyze(uncached(growth).save(tmp_path / "tokens.json"))
    assert [rule for rule in found(advice) if rule == "no-kv-cache"] == rules


def test_an_extensions_operator_and_its_kernel_count_once(advise):
    advice = advise(
        f"{COLUMNS}Broadcast  1.000ms  2.000ms  300.000ms  300.000ms  10\n"
        "ncclDevKernel_Broadcast_RING_LL  0.000us  0.000us  600.000ms  600.000ms  2000\n"
        "Self CPU time total: 2.000ms\nSelf CUDA time total: 1.000s\n"
    )
    assert advice.per_step.categories == {"collective": 600e6, "unlisted": 400e6}


def test_a_cut_table_that_times_the_host_shows_no_kernels(advise):
    advice = advise(
        f"{COLUMNS}aten::addmm  3.000ms  4.000ms  4.000ms  5.000ms  48\n"
        "aten::view  1.400ms  1.400ms  2.400ms  2.400ms  200\n"
        "Self CPU time total: 26.000ms\nSelf CUDA time total: 27.000ms\n"
    )
    assert found(advice) == ["host-timed-operators"]


@pytest.mark.parametrize(("gpu", "command"), [("P100", "nvprof --metrics all"), ("H100", "--kernel-name solve ")])
def test_the_kernel_profiler_is_one_that_runs_on_the_gpu(advise, gpu, command):
    assert command in advise(nsys(LAUNCHES, SOLVE), gpu=gpu).findings[0].fix


def test_a_cold_first_epoch_is_not_the_run(advise):
    def epochs(*times):
        return "".join(
            f"{COLUMNS}aten::mm  1.000ms  1.000ms  {time}.000ms  {time}.000ms  150\n"
            f"Self CPU time total: 1.000ms\nSelf CUDA time total: {time}.000ms\n\n"
            for time in times
        )

    assert advise(epochs(900, 110, 100)).baseline.gpu_time_ns == 100e6
    assert advise(epochs(900, 400, 100)).baseline.gpu_time_ns == 900e6


def test_a_few_convolutions_before_a_head_are_no_steps(tmp_path):
    trace = Trace()
    for name in [*("implicit_convolve_sgemm", ADD, "bn_fw_inf", "max_pool_forward", "clamp") * 3, GEMM]:
        trace.launch(name, 500)
    assert advisor.analyze(trace.save(tmp_path / "convolutions.json")).baseline.steps is None


def test_a_benchmarks_inputs_and_checks_are_nothing_to_compile(advise):
    random = "at::native::distribution_elementwise_grid_stride_kernel"
    kernels = [(GEMM, 50, 5_000_000), (random, 2, 1_000_000), (ADD.replace(",", ""), 6, 3_000_000)]
    assert advise(table(kernels, "Instances")).plan == []


def test_a_softmax_that_runs_as_often_as_the_loss_is_no_attention(advise):
    rows = [
        ("softmax_warp_forward<flo...", 10, 9 * 10**7),
        ("at::native::nll_loss_for...", 10, 10**8),
        (GEMM, 40, 10**8),
    ]
    assert "unfused-attention" not in found(advise(table(rows, "Instances")))


def test_newer_names_of_page_migrations_are_known(advise):
    moves = "100.0,300000000,9000,33333,3000,1000,90000,0,[CUDA memcpy Unified Host-to-Device]\n"
    advice = advise(nsys(LAUNCHES, SOLVE) + HEAD.format("Count", "Operation") + moves)
    assert (found(advice)[0], advice.baseline.basis_ns) == ("unified-memory", 800e6)


def test_launches_far_longer_than_all_gpu_work_load_their_kernels(advise):
    advice = advise(
        f"{COLUMNS}aten::addmm  5.000ms  3.000s  12.000ms  12.000ms  20\n"
        "cudaLaunchKernel  3.000s  3.000s  0.000us  0.000us  200\n"
        "Self CPU time total: 7.000s\nSelf CUDA time total: 12.000ms\n"
    )
    assert found(advice) == ["only-start-up"]


@pytest.mark.parametrize(("gpu", "verdict"), [("P100", "blocked"), ("V100", "advised")])
def test_the_compiler_needs_volta(advise, gpu, verdict):
    kernels = [("sgemm_128x64_nn", 400, 10**8), (ADD.replace(",", ""), 4000, 4 * 10**8)]
    actions = advise(table(kernels, "Instances"), gpu=gpu).actions
    assert next(action.verdict for action in actions if action.id == "compile") == verdict
