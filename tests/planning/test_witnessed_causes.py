"""A cause or a saving is stated only where the file shows it."""

import pytest

import advisor
from tests.summaries import HEAD, nsys
from tests.synthetic import Trace


def launch(name="count(int *)", micros=200, compute=4, waves=0.1, occupancy=6):
    return (
        f"  {name} (16, 1, 1)x(64, 1, 1), Context 1, Stream 7, Device 0, CC 8.6\n"
        f"    Memory Throughput % 5\n    Duration us {micros}\n    Compute (SM) Throughput % {compute}\n"
        f"    Waves Per SM {waves}\n    Achieved Occupancy % {occupancy}\n"
    )


def savings(advice):
    return {finding.rule: finding.saving for finding in advice.findings}


@pytest.mark.parametrize(("micros", "rule"), [(12, "short-kernel"), (200, "small-grid")])
def test_a_small_grid_alone_promises_nothing(advise, micros, rule):
    assert savings(advise(launch(micros=micros))) == {rule: None}


def test_occupancy_gains_no_more_than_all_blocks_at_once(advise):
    assert savings(advise(launch(waves=1.25)))["low-occupancy"].high == pytest.approx(0.2, abs=0.01)


def test_a_matmul_in_float64_is_told_so_once(advise):
    assert [*savings(advise(launch("gemm(double *, int)", compute=71)))] == ["float64"]


@pytest.mark.parametrize(
    ("dtype", "blocks", "capability", "rule", "blames_double"),
    [
        ("float", 400, (8, 6), "low-occupancy", False),
        ("float", 40, (8, 6), "custom-kernel", False),
        ("double", 400, (8, 6), "custom-kernel", True),
        ("double", 400, (8, 0), "low-occupancy", False),
    ],
)
def test_registers_are_blamed_only_with_blocks_waiting(tmp_path, dtype, blocks, capability, rule, blames_double):
    trace, geometry = Trace(), {"registers per thread": 192, "shared memory": 0}
    trace.launch(f"orbit({dtype} *)", 900_000, grid=[blocks, 1, 1], block=[256, 1, 1], **geometry)
    trace.sync()
    gpu = {"id": 0, "name": "A GPU", "computeMajor": capability[0], "computeMinor": capability[1], "numSms": 28}
    gpu |= {"maxThreadsPerMultiprocessor": 1536, "regsPerMultiprocessor": 65536, "sharedMemPerMultiprocessor": 102400}
    advice = advisor.analyze(trace.save(tmp_path / "trace.json", deviceProperties=[gpu]))
    assert ([*savings(advice)], "has `double`" in advice.to_markdown()) == ([rule], blames_double)


@pytest.mark.parametrize("allocation", ["cudaMalloc", "cudaHostAlloc"])
def test_the_link_is_not_blamed_for_copies_of_unknown_memory(advise, allocation):
    copies = "100.0,400000000,2,200000000,200000000,200000000,200000000,0,[CUDA memcpy Host-to-Device]\n"
    calls = [("cudaMemcpy", 2, 410_000_000), (allocation, 2, 1_000_000), ("cudaLaunchKernel", 1, 50_000)]
    text = nsys(calls, [("add(int *)", 1, 10_000_000)]) + HEAD.format("Count", "Operation") + copies
    (finding,) = advise(text).findings
    assert "link limits" not in finding.fix
    assert ("Nothing here shows pinned memory" in finding.fix) == (allocation == "cudaMalloc")


@pytest.mark.parametrize(("line", "reason"), [("n = mask.sum().item()", "`.item()`"), ("y = f(x)", "was not recorded")])
def test_a_graph_breaks_header_is_not_its_reason(advise, line, reason):
    prefix = "W0101 10:00:00.000000 7 torch/_dynamo/variables/tensor.py:1047] [0/0] "
    lines = ["Graph break: from user code at:", '  File "train.py", line 9, in score', f"    {line}"]
    page = advise("".join(f"{prefix}{each}\n" for each in lines)).to_markdown()
    assert (reason in page, "from user code" in page) == (True, False)
