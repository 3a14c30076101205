"""How often rows recur governs what a report without step marks claims."""

import pytest

from tests.summaries import nsys, table
from tests.synthetic import ADD

COLUMNS = "Name  Self CPU  CPU total  Self CUDA  CUDA total  # of Calls\n"
SOLVE = [("solve(float *)", 4000, 800_000_000)]


def forward(passes, cpu):
    """Twelve layers and a head, whose kernels take 10 ms a pass."""
    return (
        f"{COLUMNS}Runtime Triggered Module Loading  {cpu - passes}.000ms  {cpu - passes}.000ms  0.000us  0.000us  9\n"
        f"aten::addmm  {passes}.000ms  {cpu}.000ms  {9 * passes}.000ms  {9 * passes}.000ms  {13 * passes}\n"
        f"volta_sgemm_128x64_tn  0.000us  0.000us  {8 * passes}.000ms  {8 * passes}.000ms  {12 * passes}\n"
        f"volta_sgemm_128x128_tn  0.000us  0.000us  {passes}.000ms  {passes}.000ms  {passes}\n"
        f"{ADD}  0.000us  0.000us  {passes}.000ms  {passes}.000ms  {24 * passes}\n"
        f"Self CPU time total: {cpu}.000ms\nSelf CUDA time total: {10 * passes}.000ms\n"
    )


@pytest.mark.parametrize(("passes", "loops"), [(1, False), (9, False), (10, True)])
def test_the_rarest_kernel_that_matters_counts_the_turns(advise, passes, loops):
    assert advise(forward(passes, passes)).baseline.loops is loops


def test_a_kernel_that_sets_up_hides_no_loop(advise):
    assert advise(table([*SOLVE, ("fill_mesh(float *)", 1, 8_000_000)], "Instances")).baseline.loops


def test_a_saving_is_stated_only_where_gpu_time_is_most_of_what_was_recorded(advise):
    assert "may bring it to" in advise(forward(1, 8)).to_markdown()
    cold = advise(forward(1, 40))
    for text in (cold.to_markdown(), cold.to_markdown(full=True), cold.to_html()):
        assert "GPU time is 10.0 ms, against 40.0 ms of CPU time" in text
        assert ("one cold pass" in text, "If warm steps look the same" in text) == (True, True)
        assert not any(claim in text for claim in ("bring it to", "estimated,", "CPU-bound", "GPU is idle"))
    assert cold.plan[0].saving.expected > 0.5


def test_an_estimate_that_is_asked_for_is_given(advise):
    assert "goes from 10.0 ms to" in advise(forward(1, 40), what_if=["autocast"]).to_markdown()


@pytest.mark.parametrize(("kernels", "graph"), [(2, True), (4000, False)])
def test_only_a_loop_is_called_cpu_bound_or_told_to_use_a_graph(advise, kernels, graph):
    each = 20_000 // kernels
    rows = [(f"stage{number}(float *)", each, 8_000 * each) for number in range(kernels)]
    text = advise(nsys([("cudaLaunchKernel", 20_000, 480_000_000)], rows)).to_markdown()
    assert ("CPU-bound" in text, "CUDA graph" in text.split("\n## ")[0]) == (graph, graph)
    assert "bring it to" not in text


@pytest.mark.parametrize(("waited", "basis"), [(1, "host"), (8, "gpu")])
def test_waits_of_several_threads_show_that_their_calls_overlap(advise, waited, basis):
    calls = [("cudaLaunchKernel", 100_000, 2 * 10**9), ("cudaStreamSynchronize", 2000, waited * 790_000_000)]
    assert advise(nsys(calls, [("solve(float *)", 100_000, 800_000_000)])).baseline.basis == basis


def test_a_first_collective_is_no_late_rank(advise):
    first = "50.0,900000000,101,8910891,1000000,900000,800000000,0,ncclDevKernel_AllReduce_Sum_f32_RING_LL\n"
    advice = advise(table(SOLVE, "Instances").replace("100.0,", "50.0,").rstrip() + "\n" + first)
    assert advice.baseline.basis_ns == pytest.approx(900e6, rel=0.01)
    assert "other ranks" not in advice.to_markdown()


@pytest.mark.parametrize(("copies", "title"), [(2, "Do more on the GPU"), (200, "Move less data")])
def test_data_that_crosses_once_is_not_told_to_stay(advise, copies, title):
    moves = table([("[CUDA memcpy Device-to-Host]", copies, 90_000_000)], "Count", "Operation")
    assert advise(table([("add(float *)", copies, 9_000_000)], "Instances") + moves).findings[0].title.startswith(title)


def test_a_vendors_kernel_is_not_sent_to_a_kernel_profiler(advise):
    text = advise(table([("ampere_bf16_s16816gemm_bf16_128x64_nn", 50, 10**7)], "Instances")).to_markdown()
    assert ("ncu" in text, "vendor's library" in text) == (False, True)


def test_nvprof_names_its_gpu_above_the_page_faults(advise):
    advice = advise(
        "            Type  Time(%)      Time     Calls       Avg       Min       Max  Name\n"
        " GPU activities:  100.00%  50.000ms        10  5.0000ms  5.0000ms  5.0000ms  relax(float*)\n\n"
        '==7== Unified Memory profiling result:\nDevice "Tesla P100-PCIE-16GB (0)"\n'
        "   Count  Avg Size  Min Size  Max Size  Total Size  Total Time  Name\n"
        "      48  170.67KB  4.0000KB  0.9961MB  8.000000MB  800.0000us  Host To Device\n"
    )
    assert (advice.baseline.gpu, advice.baseline.kernel_profiler) == ("Tesla P100-PCIE-16GB", "nvprof --metrics all")
