"""Projections, on steps whose answers are known by construction, and against timed ones."""

import json

import pytest

import advisor
from tests.paths import FIXTURES
from tests.synthetic import ADD, GEMM, Trace, job, mixture

H100, SNAPSHOT = {"deviceProperties": [{"name": "NVIDIA H100 80GB HBM3"}]}, FIXTURES / "memory/healthy/resnet"


def recorded(tmp_path, host=0, **header):
    """6 ms of matmul, 2 ms of a pass over memory, and 2 ms of the optimizer; `host` µs of Python beside them."""
    trace = Trace()
    for _ in range(4):
        with trace.step():
            trace.think(host)
            with trace.range("aten::mm", "cpu_op"):
                trace.launch(GEMM, 6000)
            with trace.range("aten::add", "cpu_op"):
                trace.launch(ADD, 2000)
            with trace.range("Optimizer.step#SGD.step"), trace.range("aten::add_", "cpu_op"):
                trace.launch(ADD, 2000)
    return trace.save(tmp_path / "trace.json", **header)


def test_the_optimizer_does_not_grow_with_the_batch(tmp_path):
    found = advisor.analyze(recorded(tmp_path), batch_scale=2).projection
    assert (found.step_ns, found.throughput) == (pytest.approx(18e6, rel=0.01), pytest.approx(20 / 18, rel=0.01))
    assert not found.shapes


def test_the_host_does_not_shrink_on_a_faster_gpu(tmp_path):
    advice = advisor.analyze(recorded(tmp_path, host=9500, **H100), on_gpu="B200", step_time="10.01ms")
    assert (advice.baseline.limit, advice.projection.limit) == ("gpu", "host")
    assert advice.projection.step_ns == pytest.approx(9.5e6, rel=0.01)


def test_a_gpu_bound_step_that_is_timed_a_little_longer_is_not_blamed_on_the_host(tmp_path):
    found = advisor.analyze(recorded(tmp_path, host=4000), batch_scale=0.5, step_time="10.6ms").projection
    assert found.step_ns == pytest.approx(6.6e6, rel=0.02)


def test_the_range_allows_for_a_host_whose_pace_the_stated_step_hides():
    case = FIXTURES / "scaling/h100/beit-inference"
    timed = json.loads((case / "truth.json").read_text())["step_ms"]
    found = advisor.analyze(case / "trace.json.xz", step_time=f"{timed['1']}ms", batch_scale=0.5).projection
    assert found.step_low_ns <= timed["0.5"] * 1e6 <= found.step_high_ns


def test_more_bandwidth_leaves_a_matmul_alone_and_the_bill_is_the_projected_jobs(tmp_path):
    advice = advisor.analyze(recorded(tmp_path, **H100), on_gpu="H200", total_steps=360_000, price=2)
    step_ms = 6 + 4 * (0.65 * 3350 / 4800 + 0.35)
    assert advice.projection.step_ns == pytest.approx(step_ms * 1e6, rel=0.01)
    assert advice.bill.cost == pytest.approx(2 * step_ms / 10, rel=0.01)
    assert "Projection, not measured" in advice.to_markdown(brief=True)


def test_a_ring_of_more_ranks_moves_more_of_the_data(tmp_path):
    job(tmp_path, ranks=2, transfer=4000)  # 16 ms of compute
    found = advisor.analyze(tmp_path, gpus=8).projection
    assert found.step_ns == pytest.approx(16e6 + 4e6 * (7 / 8) / (1 / 2), rel=0.02)
    assert found.throughput == pytest.approx(4 * 20 / 23, rel=0.02)


def test_recorded_memory_tells_whether_it_fits(tmp_path):
    def found(**asked):
        return advisor.analyze(recorded(tmp_path, **H100), SNAPSHOT / "before.snapshot.pickle.xz", **asked)

    same, large = found(batch_scale=1), found(batch_scale=32, on_gpu="L4")
    assert same.projection.peak_bytes == pytest.approx(same.memory.peak_bytes, rel=0.01)
    assert (same.projection.fits, large.projection.fits) == (True, False)


@pytest.mark.parametrize(
    ("name", "scale"), [("vgg16", "0.5"), ("llama", "2"), ("llama-inference", "2"), ("opt", "0.5"), ("bloom", "0.5")]
)
def test_a_timed_step_is_met(name, scale):
    case = FIXTURES / "scaling/h100" / name
    timed = json.loads((case / "truth.json").read_text())["step_ms"]
    found = advisor.analyze(case / "trace.json.xz", step_time=f"{timed['1']}ms", batch_scale=float(scale)).projection
    assert found.step_ns == pytest.approx(timed[scale] * 1e6, rel=0.1)


@pytest.mark.parametrize("name", ["llama", "deit-inference"], ids=["gains from bandwidth", "gains nothing"])
def test_a_step_timed_on_another_gpu_is_met(name):
    here, there = (FIXTURES / "scaling" / gpu / name for gpu in ("h100", "h200"))
    before, after = (json.loads((case / "truth.json").read_text())["step_ms"]["1"] for case in (here, there))
    found = advisor.analyze(here / "trace.json.xz", step_time=f"{before}ms", on_gpu="H200").projection
    assert found.step_ns == pytest.approx(after * 1e6, rel=0.04)


@pytest.mark.parametrize("seed", range(6))
def test_a_larger_batch_is_never_quicker_nor_slower_than_in_proportion(seed, tmp_path):
    half, same, twice = (advisor.analyze(mixture(seed, tmp_path), batch_scale=scale) for scale in (0.5, 1, 2))
    assert same.projection.step_ns == pytest.approx(same.baseline.step_ns, rel=1e-3)
    steps = [each.projection.step_ns for each in (half, same, twice)]
    assert steps[0] <= steps[1] <= 2.001 * steps[0] and steps[1] <= steps[2] <= 2.001 * steps[1]
    assert twice.projection.step_low_ns <= steps[2] <= twice.projection.step_high_ns


@pytest.mark.parametrize(
    ("header", "asked", "reason"),
    [
        ({}, {"on_gpu": "B200"}, "does not name it. Pass --gpu"),
        (H100, {"on_gpu": "Z9000"}, "those of 'Z9000' are not known"),
        (H100, {"gpus": 8}, "this profile shows none"),
        (H100, {"batch_scale": 0}, "must be between"),
        (H100, {"batch_scale": float("nan")}, "must be between"),
    ],
)
def test_what_is_missing_is_named(tmp_path, header, asked, reason):
    with pytest.raises(advisor.AdvisorError, match=reason):
        advisor.analyze(recorded(tmp_path, **header), **asked)


def test_gpu_time_alone_is_no_step():
    with pytest.raises(advisor.AdvisorError, match="needs a step's time"):
        advisor.analyze(FIXTURES / "formats/list.txt", batch_scale=2)
