"""A report's totals are the profile's own, or the report says how they differ."""

import pytest

import advisor
from tests.summaries import HEAD, nsys, table
from tests.synthetic import ADD, Trace

TORCH = "Name  Self CPU  CPU total  Self CUDA  CUDA total  # of Calls\n"


def churning(wait):
    calls = [("cudaMalloc", 50, 40_000_000), ("cudaFree", 50, 20_000_000), ("cudaStreamSynchronize", 50, wait)]
    return nsys([*calls, ("cudaLaunchKernel", 50, 250_000)], [("sort_keys(int *)", 50, 10_000_000)])


def test_a_wait_longer_than_all_gpu_work_is_counted_and_not_cleared(advise):
    advice = advise(churning(wait=40_000_000))
    report = advice.to_markdown()
    assert advice.baseline.basis_ns == pytest.approx(100e6, rel=0.02)
    assert advice.findings[0].saving.expected == pytest.approx(0.6, abs=0.02)
    assert "busy meanwhile" not in report
    assert "whose listed work takes only 10.0 ms" in report


def test_a_wait_that_the_kernels_explain_needs_no_note(advise):
    assert "listed work" not in advise(churning(wait=10_000_000)).to_markdown()


def test_the_hosts_waits_are_part_of_a_profile_without_gpu_rows(advise):
    advice = advise(
        "Name  Self CPU  CPU total  # of Calls\nbuild_mask  3.000s  4.000s  1\n"
        "aten::empty  1.000us  1.000us  1\n"
        "cudaMemcpyAsync  1.000s  1.000s  4\nSelf CPU time total: 4.000s\n"
    )
    assert advice.baseline.basis_ns == pytest.approx(4e9, rel=0.001)
    assert "75% of CPU time" in advice.findings[0].summary


def test_the_final_sync_is_given_as_its_row_gives_it(advise):
    calls = [("cudaMalloc", 2, 300_000_000), ("cudaDeviceSynchronize", 1, 50_000_000), ("cudaLaunchKernel", 1, 9_000)]
    report = advise(nsys(calls, [("sort_keys(int *)", 1, 50_000_000)])).to_markdown()
    assert "`cudaDeviceSynchronize` takes 50.0 ms" in report


def test_an_adjusted_time_stands_beside_the_recorded_one(advise):
    calls = [("cudaMallocAsync", 9000, 90_000_000), ("cudaFreeAsync", 9000, 90_000_000)]
    advice = advise(nsys([*calls, ("cudaLaunchKernel", 9000, 45_000_000)], [("relax(float *)", 9000, 90_000_000)]))
    assert "take 180 ms on the CPU as recorded, and about 104 ms without" in advice.to_markdown()
    assert "GPU time is 90.0 ms, against 225 ms in the CPU's runtime calls" in advice.to_markdown()


def test_a_lone_row_keeps_the_share_that_it_states(advise):
    advice = advise(
        "            Type  Time(%)      Time     Calls       Avg       Min       Max  Name\n"
        " GPU activities:   98.50%  9.8500ms      1000  9.8500us  9.0000us  11.000us  scan_row(float*, int)\n"
    )
    assert advice.baseline.gpu_time_ns == pytest.approx(10e6)


@pytest.mark.parametrize(("length", "wall"), [(4_400_000, 4_400_000), (1_000_000, None), (90_000_000, None)])
def test_a_range_around_the_whole_run_gives_its_wall_time(advise, length, wall):
    text = nsys([("cudaLaunchKernel", 1000, 4_000_000)], [("axpy(float *)", 1000, 2_000_000)], [("solve", 1, length)])
    assert advise(text).baseline.profiled_step_ns == wall


@pytest.mark.parametrize(("steps", "set_aside"), [(1, True), (8, False)])
def test_one_slow_launch_is_start_up_unless_every_step_has_it(tmp_path, steps, set_aside):
    trace = Trace()
    for _ in range(steps):
        with trace.step():
            for index in range(20):
                trace.launch(ADD, 3, cost=8000 if index == 5 else 10)
    advice = advisor.analyze(trace.save(tmp_path / "trace.json"))
    assert advice.baseline.profiled_step_ns == pytest.approx(190e3 if set_aside else 8190e3, rel=0.05)
    assert ("led by `cudaLaunchKernel`, take 8.00 ms" in advice.to_markdown()) == set_aside


def two_ranges(first, second, total):
    return (
        f"{TORCH}{first}  1.000ms  2.000ms  0.000us  20.000ms  10\n{second}  1.000ms  2.000ms  0.000us  80.000ms  10\n"
        f"aten::mul  1.000ms  1.000ms  {total}ms  {total}ms  100\n"
        f"Self CPU time total: 3.000ms\nSelf CUDA time total: {total}ms\n"
    )


def test_two_implementations_are_compared_and_not_added_up(advise):
    advice = advise(two_ranges("norm_triton", "norm_eager", "100.000"))
    assert [(each.name, each.time_ns) for each in advice.variants] == [("norm_eager", 8e6), ("norm_triton", 2e6)]
    assert advice.findings[0].saving.expected == pytest.approx(0.75)


@pytest.mark.parametrize(
    "ranges",
    [
        ("fused_norm", "eager_mlp", "100.000"),
        ("old_policy", "new_policy", "100.000"),
        ("fused_a", "torch_a", "300.000"),
    ],
)
def test_the_parts_of_one_program_are_not_compared(advise, ranges):
    assert not advise(two_ranges(*ranges)).variants


def test_a_table_of_two_runs_says_how_they_compare(advise):
    advice = advise(
        "| Kernel | AA calls | AA mean us | BB calls | BB mean us |\n|---|---|---|---|---|\n"
        "| flash_fwd_kernel | 10 | 600 | 10 | 300 |\n| rms_norm_kernel | 40 | 100 | 20 | 100 |\n"
    )
    assert "By `BB mean us`, the rows take 50% less time" in advice.to_markdown()


@pytest.mark.parametrize(("kernel", "set_aside"), [(900_000_000, False), (1_000_000, True)])
def test_a_long_copy_call_is_start_up_only_if_no_kernel_explains_it(advise, kernel, set_aside):
    copies = HEAD.format("Num Calls", "Name") + "100.0,902000000,3,300666667,1000000,1000000,900000000,0,cudaMemcpy\n\n"
    report = advise(copies + table([("relax(float *)", 1, kernel)], "Instances")).to_markdown()
    assert ("start-up" in report) == set_aside
    assert ("take 902 ms, but the GPU is busy" in report) != set_aside


def test_a_list_that_is_cut_says_what_its_shares_are_of(advise):
    advice = advise(
        "| Kernel | % | Total ms |\n|---|---|---|\n| gemm_kernel | 60.0 | 60 |\n| norm_kernel | 20.0 | 20 |\n"
    )
    assert "80% of their table. GPU time and shares here are of those rows alone" in advice.to_markdown()


def test_one_gap_that_is_most_of_the_run_is_start_up(advise):
    advice = advise(
        "Start (ns),Duration (ns),Device,Strm,Name\n0,1000000,NVIDIA H200 (0),7,seed_kernel\n"
        "901000000,9000000,NVIDIA H200 (0),7,advect_kernel\n"
    )
    assert advice.baseline.step_ns == pytest.approx(9e6, rel=0.01)
    assert "One gap of 900 ms, and the 1.00 ms" in advice.to_markdown()


def test_page_faults_inside_a_kernel_count_once(advise):
    moves = table([("[CUDA Unified Memory memcpy HtoD]", 6000, 30_000_000)], "Count", "Operation")
    assert advise(table([("relax(float *)", 1, 50_000_000)], "Instances") + moves).baseline.basis_ns == 50e6


def test_cuda_times_that_repeat_cpu_times_get_no_saving(advise):
    rows = "".join(f"aten::{op}  90.000ms  90.000ms  90.010ms  90.010ms  1\n" for op in ("exp", "add", "mul"))
    advice = advise(f"{TORCH}{rows}Self CPU time total: 270.000ms\nCUDA time total: 270.030ms\n")
    assert [(finding.rule, finding.saving) for finding in advice.findings] == [("host-timed-operators", None)]


def test_a_chain_does_not_run_on_into_the_next_step(tmp_path):
    trace = Trace()
    for _ in range(6):
        with trace.step():
            for _ in range(4):
                trace.launch(ADD, 500)
            trace.sync("cudaDeviceSynchronize")
    advice = advisor.analyze(trace.save(tmp_path / "trace.json"))
    assert 0.5 < advice.plan_saving.expected < 0.8  # four passes become about one


def uploading(median, other="void flash::flash_fwd_splitkv_kernel<T>"):
    kernels = [
        ("ampere_bf16_s16816gemm_bf16_64x64_ldg8_f2f_stages_64x5_tn", 9000, 900_000_000),
        (other, 900, 9_000_000),
    ]
    copies = f"100.0,4000000000,500,8000000,{median},400,200000000,0,[CUDA memcpy Host-to-Device]\n"
    calls = [("cudaMemcpyAsync", 500, 4_010_000_000), ("cudaLaunchKernel", 9900, 50_000_000)]
    return nsys(calls, kernels) + HEAD.format("Count", "Operation") + copies


def test_a_language_models_weights_are_not_taken_for_batches(advise):
    advice = advise(uploading(median=1000))
    assert advice.baseline.basis_ns == pytest.approx(909.5e6, rel=0.001)
    assert not {"pageable-transfer", "transfer-bound", "host-sync"} & {found.rule for found in advice.findings}
    assert "4.00 s of uploads seem to load weights" in advice.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        uploading(median=7_000_000),
        uploading(1000, "sm80_xmma_fprop_implicit_gemm"),
        uploading(1000, "flash_bwd_kernel"),
    ],
    ids=["every upload is large", "images", "training"],
)
def test_uploads_that_may_be_batches_count(advise, text):
    assert advise(text).baseline.basis_ns == pytest.approx(4.909e9, rel=0.001)


def test_a_missing_table_of_kernels_is_no_idle_gpu(advise):
    calls = table([("cudaLaunchKernel", 5000, 30_000_000), ("cudaStreamSynchronize", 20, 90_000_000)])
    advice = advise(calls + table([("[CUDA memcpy Device-to-Host]", 20, 20_000)], "Count", "Operation"))
    assert advice.baseline.limit is None
    assert "`cudaStreamSynchronize`" in advice.findings[0].summary


def test_the_first_calls_around_two_kernels_are_no_launch_overhead(advise):
    advice = advise(
        f"{TORCH}aten::bmm  3.000ms  3.100ms  400.000us  400.000us  2\n"
        "cudaLaunchKernel  100.000us  100.000us  0.000us  0.000us  2\n"
        "nvjet_tst_128x256_64x4_2x1_v_bz_coopA_TNT  0.000us  0.000us  400.000us  400.000us  2\n"
        "Self CPU time total: 3.100ms\nSelf CUDA time total: 400.000us\n"
    )
    assert (advice.baseline.basis, advice.plan) == ("gpu", [])


def test_operators_totals_stand_in_for_kernels_that_were_cut_off(advise):
    advice = advise(
        f"{TORCH}aten::scaled_dot_product_attention  20.000us  400.000us  0.000us  50.000ms  4\n"
        "aten::_scaled_dot_product_flash_attention  20.000us  380.000us  0.000us  50.000ms  4\n"
        "aten::linear  20.000us  300.000us  0.000us  30.000ms  8\n"
        "aten::matmul  20.000us  200.000us  0.000us  25.000ms  6\n"
        "Self CPU time total: 1.000ms\nSelf CUDA time total: 100.000ms\n"
    )
    assert sorted(round(part.share, 2) for part in advice.per_step.gpu) == [0.2, 0.3, 0.5]
    assert "regex:" not in advice.to_markdown()


def test_a_run_time_that_may_be_summed_over_gpus_says_so(advise):
    kernels = [("ncclDevKernel_AllReduce_Sum_bf16_RING_LL", 80, 4_000_000), ("advect_kernel", 800, 8_000_000)]
    advice = advise(nsys([("cudaLaunchKernel", 880, 20_000_000)], kernels))
    assert any("is their sum" in warning for warning in advice.warnings)


def test_counts_go_with_the_total_and_not_with_a_time_for_each_rank(advise):
    advice = advise("kernel,time_ms_per_rank,total_time_ms,calls\nadvect_kernel,2,16,800\nflux_kernel,1,8,800\n")
    assert advice.baseline.gpu_time_ns == 24e6
