"""A page names the call that waits and the work that a saving comes from, and leaves noise out."""

import json
import re

import pytest

import advisor
from advisor.results.trials import Sync
from tests import synthetic
from tests.paths import FIXTURES

CHECKPOINTS = FIXTURES / "generated/checkpoints.trace.json.gz"


def test_the_syncs_of_a_checkpoint_are_the_checkpoints():
    advice = advisor.analyze(CHECKPOINTS)
    assert [step.action for step in advice.plan] == ["frequent-checkpoint"]
    assert "host-sync" not in {found.rule for found in advice.findings}
    assert "`torch.save` copies 12 tensors a step" in advice.to_markdown()


def test_the_syncs_of_coalesce_go_with_the_sparse_matrix(tmp_path):
    trace = synthetic.Trace()
    for _ in range(4):
        with trace.step():
            for _ in range(5):
                with trace.range("aten::_coalesce", "cpu_op"):
                    trace.launch("void at::native::apply::coalesceValuesKernel<float, float>", 10)
                    trace.call("cudaStreamSynchronize", 600)
    advice = advisor.analyze(trace.save(tmp_path / "trace.json"))
    assert [step.action for step in advice.plan] == ["uncoalesced-sparse"]
    assert advice.plan[0].saving.expected > 0.6
    assert "wait for the GPU 5 times a step" in advice.plan[0].summary
    assert "host-sync" not in {found.rule for found in advice.findings}


@pytest.mark.parametrize(
    ("profile", "syncs", "named", "has_table"),
    [
        (CHECKPOINTS, {"train.py:31": 12, "train.py:20": 1}, "See `train.py:31`.", True),
        (
            FIXTURES / "measured/grad-norm-logging/before.trace.json.xz",
            {"train.py:31": 12, "train.py:20": 1},
            "See `train.py:31` and `train.py:20`.",
            False,
        ),
    ],
)
def test_a_change_names_the_lines_that_a_run_recorded(profile, syncs, named, has_table):
    run = advisor.analyze(FIXTURES / "public/pygcn.1").run
    run = run.but(syncs=[Sync(site=site, calls=calls) for site, calls in syncs.items()])
    page = advisor.analyze(profile).but(run=run).to_markdown()
    assert named in page
    assert "train.py:10" not in page
    assert ("## Syncs" in page) == has_table


@pytest.fixture(scope="module", params=["dlrm.1", "min-diffusion.1", "pygcn.1", "vae.try"])
def advice(request):
    return advisor.analyze(FIXTURES / "public" / request.param)


def test_a_plan_does_not_end_in_noise(advice):
    assert all(step.saving.low > 0 or step.saving.expected >= 0.1 for step in advice.plan[1:][-1:])


def test_an_operator_has_no_more_of_a_part_than_the_part_has(advice):
    for name, time in advice.per_step.categories.items():
        assert sum(work.category_ns for work in advice.operators if work.category == name) <= 1.001 * time + 10


def test_the_gpu_waits_no_longer_for_the_loader_than_it_takes(advice):
    takes = sum(part.time_ns for part in advice.per_step.host if part.label == "the data loader")
    assert sum(part.time_ns for part in advice.per_step.gpu if "data loader" in part.label) <= 1.02 * takes


def test_the_footer_explains_only_an_mfu_that_is_given():
    advice = advisor.analyze(FIXTURES / "public/min-diffusion.1")
    assert len(re.findall("MFU", advice.to_markdown())) == 2
    unfit = advice.but(findings=[found.but(alone=True, saving=None) for found in advice.findings], plan=[])
    assert "MFU" not in unfit.to_markdown()


def test_compiling_is_named_after_the_work_that_it_saves_most_of(tmp_path):
    trace = synthetic.Trace()
    work = [
        ("aten::cudnn_convolution", "sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32_f32_nhwckrsc_nhwc", 300),
        ("aten::native_layer_norm", "void at::native::vectorized_layer_norm_kernel<c10::BFloat16, float>", 900),
        ("aten::add", "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>>", 100),
        ("aten::mul", "void at::native::vectorized_elementwise_kernel<4, at::native::MulFunctor<float>>", 100),
    ]
    for _ in range(4):
        with trace.step():
            for op, kernel, length in work * 10:
                with trace.range(op, "cpu_op"):
                    trace.launch(kernel, length)
    result = json.loads(advisor.analyze(trace.save(tmp_path / "trace.json")).to_json())
    step = next(step for step in result["plan"] if step["action"].startswith("compile"))
    assert step["diagnoses"][0] == "Unfused norms and elementwise chains"
