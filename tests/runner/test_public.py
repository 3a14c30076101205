"""Advice on runs of public programs, against their steps as timed without advisor."""

import json
import re
import shutil
from dataclasses import replace
from statistics import median

import pytest

import advisor
from advisor.runner import savings
from advisor.runner.manifest import Folder, Record
from tests.paths import FIXTURES

BY_HAND = json.loads((FIXTURES / "public/by-hand.json").read_text())


@pytest.mark.parametrize(("name", "limit"), [("dlrm", "input"), ("min-diffusion", "gpu"), ("pygcn", "host")])
def test_the_step_is_the_one_timed_by_hand(name, limit):
    baseline = advisor.analyze(FIXTURES / f"public/{name}.1").baseline
    assert (baseline.step_ns / 1e6, baseline.limit) == (pytest.approx(BY_HAND[name], rel=0.1), limit)


def test_a_vae_that_waits_for_its_one_worker_gets_workers_first_and_no_promise_beyond_the_edit():
    advice = advisor.analyze(FIXTURES / "public/vae.try")
    assert [step.action for step in advice.plan] == ["loader-workers", "cuda-graph"]
    assert advice.plan_saving.expected == pytest.approx(1 - BY_HAND["vae-edited"] / BY_HAND["vae"], abs=0.1)


@pytest.mark.parametrize(("had", "most", "advised"), [(1, 14, 8), (1, 2, 2), (12, 14, 14), (16, 14, None)])
def test_more_workers_save_no_more_than_the_cores_allow(tmp_path, had, most, advised):
    shutil.copy(FIXTURES / "public/vae.try/trace.json.xz", tmp_path)
    record = Record(command=["main.py"], step_ns=[40_000_000], profiled=True, loading=0.8, doing="done")
    Folder(tmp_path).write(replace(record, workers=had, most_workers=most))
    advice = advisor.analyze(tmp_path)
    report = advice.to_markdown()
    assert advice.plan_saving.expected <= 1 - had / (advised or had) + 0.001
    assert re.findall(r"num_workers=(\d+)", report) == ([str(advised)] if advised else [])
    assert ("batch cheaper" in report, "work queued" in report) == (had > 8, False)


@pytest.mark.parametrize(
    ("name", "best"),
    [
        ("h200/dcgan.try", "loader-workers"),  # three more won together, by luck: none gains beyond the noise
        ("h100/nanogpt-float32.try", "autocast+compile+cuda-graph"),  # autocast gains only under the graph
        ("h200/mingpt.try", "autocast+compile+cuda-graph+fused-optimizer"),
    ],
)
def test_each_change_of_the_best_variant_has_shown_a_gain(name, best):
    run = Folder(FIXTURES / "public" / name).read()
    assert savings.best(run, run.trials) == best


def test_a_time_that_follows_from_ratios_is_not_called_measured():
    """The best variant's own rounds took 5.8 ms, beside a control that was slower than the step."""
    run = Folder(FIXTURES / "public/h100/nanogpt-float32.try").read()
    best = "autocast+compile+cuda-graph"
    assert median(times[best] for times in run.rounds if best in times) == pytest.approx(5.8e6, abs=0.05e6)
    assert median(run.step_ns) * (1 - savings.measured(run, best).expected) < 5.7e6
    report = advisor.analyze(FIXTURES / "public/vae.try").to_markdown(full=True)
    assert "In trials two changes saved 73%, which would make it **2.8 ms**" in report
    assert "| measured, 31–53% |" in report
    assert not re.search(r"(?i)measured\W+[−\d][^|\n]{0,12} [mµ]s|brought it|went from", report)


def test_an_input_bound_step_whose_largest_gap_is_not_the_loader_says_why(tmp_path):
    shutil.copy(FIXTURES / "public/vae.try/trace.json.xz", tmp_path)
    shutil.copy(FIXTURES / "public/dcgan.try/run.json", tmp_path)
    report, why = advisor.analyze(tmp_path).to_markdown(), "the pace of the loader's workers"
    assert all(words in report for words in ("Input-bound", "% | launch overhead (", why))
    assert why not in advisor.analyze(FIXTURES / "public/vae.try").to_markdown()


def test_estimates_on_top_of_trials_leave_the_kernels_their_time():
    """Under torchrun with NCCL and cudaMallocAsync. Eleven matmuls of 2,048 cubed take 0.38 ms at TF32's peak."""
    advice = advisor.analyze(FIXTURES / "runs/async-allocator")
    least_ms = 11 * 2 * 2048**3 / 495e9 + 0.18  # and the kernels that are neither those nor the optimizer's
    assert [step.action for step in advice.plan[:2]] == ["tf32", "fused-optimizer"]
    assert advice.baseline.step_ns / 1e6 * (1 - advice.plan_saving.high) > least_ms


def test_no_change_but_more_workers_takes_a_step_below_the_pace_of_its_loader(tmp_path):
    """pytorch-cifar's two workers keep up with its 27.7 ms. Compiled with graphs, it ran at their 21.4."""
    source = FIXTURES / "public/h100-b/pytorch-cifar.0"
    shutil.copy(source / "trace.json.xz", tmp_path)
    Folder(tmp_path).write(replace(Folder(source).read(), pace_ns=21_400_000))
    advice = advisor.analyze(tmp_path)
    assert (advice.baseline.limit, [step.action for step in advice.plan]) == (
        "host",
        ["compile-graphs", "loader-workers"],
    )
    assert advice.baseline.step_ns * advice.plan[0].left == pytest.approx(21.4e6, rel=0.01)
    report = advice.to_markdown()
    assert ("workers need 21.4 ms" in report, "taken to keep up" in report) == (True, False)
