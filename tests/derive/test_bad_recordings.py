"""A recording that says more of how it was made than of the program."""

import pytest

import advisor
from tests import synthetic
from tests.derive.test_partial_evidence import COLUMNS, LOADER, found
from tests.synthetic import GEMM, Trace

H100 = {"deviceProperties": [{"id": 0, "name": "NVIDIA H100 80GB HBM3"}]}


def compiled(tuning_ms):
    total = 100 + tuning_ms
    return (
        f"{COLUMNS}InductorBenchmarker.benchmark_gpu (dynamo_timed)  5.000ms  {tuning_ms + 5}.000ms  0.000us  "
        f"{tuning_ms}.000ms  20\ntriton_poi_fused_add_0  0.000us  0.000us  {total}.000ms  {total}.000ms  900\n"
        f"Self CPU time total: {total}.000ms\nSelf CUDA time total: {total}.000ms\n"
    )


def test_inductors_benchmarks_are_not_the_model(advise):
    cold, warm = advise(compiled(800)), advise(compiled(1))
    assert (found(cold), cold.plan) == (["autotuning"], [])
    assert "autotuning" not in found(warm)
    assert advisor.diff(cold, warm).verdict == "incomparable"


@pytest.mark.parametrize("blocks", [True, False])
def test_blocking_launches_are_no_launch_overhead(tmp_path, blocks):
    advice = advisor.analyze(synthetic.blocking(blocks).save(tmp_path / "t.json"))
    assert (found(advice) == ["blocking-launches"]) == blocks
    assert ("Unset `CUDA_LAUNCH_BLOCKING`" in advice.to_markdown()) == blocks


@pytest.mark.parametrize(
    ("length", "header", "slow"), [(6000, {}, True), (600, {}, False), (600, H100, True), (60, H100, False)]
)
def test_a_gpu_far_below_its_bandwidth_leads(tmp_path, length, header, slow):
    advice = advisor.analyze(synthetic.crawling(length).save(tmp_path / "t.json", **header))
    assert (found(advice) == ["slow-gpu"]) == slow
    assert (f"move {48_000 // length} GB/s" in advice.to_markdown().replace(".0 GB", " GB")) == slow


@pytest.mark.parametrize(("wait", "notes"), [(2_000_000, 1), (2_000, 0)])
def test_a_long_stretch_before_the_first_launch_is_named(tmp_path, wait, notes):
    trace = Trace()
    with trace.range(LOADER):
        trace.think(wait)
    with trace.range("aten::mm", "cpu_op"):
        trace.launch(GEMM, 5000)
    warnings = advisor.analyze(trace.save(tmp_path / "t.json")).warnings
    assert sum("first 2.00 s" in text and "data loader" in text for text in warnings) == notes == len(warnings)


def test_a_kernel_named_memcpy_is_no_copy(advise):
    advice = advise(
        f"{COLUMNS}memcpy_rows_kernel  0.000us  0.000us  60.000us  60.000us  20\n"
        "ProfilerStep*  400.000us  2.000ms  0.000us  0.000us  20\n"
        "memcpy_rows  1.400ms  1.600ms  0.000us  0.000us  20\n"
        "cuLaunchKernel  200.000us  200.000us  0.000us  0.000us  20\n"
        "Self CPU time total: 2.000ms\nSelf CUDA time total: 60.000us\n"
    )
    assert advice.baseline.limit == "host"
    assert not any(words in advice.to_markdown() for words in ("no GPU data", "copy calls", "PCIe"))


def test_a_cut_table_gives_the_least_launches_and_no_time_for_them(advise):
    text = advise(
        f"{COLUMNS}advect_kernel  0.000us  0.000us  400.000ms  400.000ms  80000\n"
        "Self CPU time total: 300.000ms\nSelf CUDA time total: 500.000ms\n"
    ).to_markdown()
    assert "At least 80,000 kernels" in text
    assert "Launching them" not in text


@pytest.mark.parametrize(
    ("outer", "beside", "said"),
    [
        ("aten::item", "aten::_amp_foreach_non_finite_check_and_unscale_", {"fused=True"}),
        ("aten::inverse", "aten::mul", {"`_ex`"}),
        ("aten::item", "aten::mul", set()),
    ],
)
def test_a_sync_inside_pytorch_gets_its_own_fix(tmp_path, outer, beside, said):
    trace = Trace()
    for _ in range(4):
        with trace.step():
            for _ in range(5):
                with trace.range(beside, "cpu_op"):
                    trace.think(100)
                    trace.launch(GEMM, 200)
                with trace.range(outer, "cpu_op"):
                    trace.think(1)
                    with trace.range("aten::_local_scalar_dense", "cpu_op"):
                        trace.sync()
    fix = next(f.fix for f in advisor.analyze(trace.save(tmp_path / "t.json")).findings if f.rule == "host-sync")
    assert {words for words in ("fused=True", "`_ex`") if words in fix} == said


def test_a_run_with_autotuning_is_compared_with_no_other_in_its_file(advise):
    text = advise(f"{compiled(1)}\n{compiled(800)}").to_markdown()
    assert "Run 2 seems to hold Inductor's autotuning" in text
    assert "less GPU time" not in text


def test_a_footer_with_cuda_time_is_gpu_data(advise):
    advice = advise(
        f"{COLUMNS}Memcpy HtoD (Pinned -> Device)  0.000us  0.000us  60.000us  60.000us  20\n"
        "cudaLaunchKernel  2.000ms  2.000ms  0.000us  0.000us  200\n"
        "Self CPU time total: 2.000ms\nSelf CUDA time total: 60.000us\n"
    )
    assert "but no kernels" in advice.to_markdown()
    assert "no GPU data" not in advice.to_markdown()
