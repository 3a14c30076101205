"""The verdict on a usual action, where its measurement on an ordinary program leaves no doubt."""

import json
import lzma
import re
from functools import cache
from pathlib import Path

import pytest

import advisor
from advisor import pipeline
from advisor.actions import physics
from advisor.common.options import Options

ROOT = Path(__file__).parent.parent
PROGRAMS = ROOT / "fixtures/programs"


@cache
def advice_on(program, name="before.trace.json.xz"):
    return advisor.analyze(PROGRAMS / program / name)


def action_on(program, action, name="before.trace.json.xz"):
    return next(item for item in advice_on(program, name).actions if item.id == action)


def measured(program, action):
    return json.loads((PROGRAMS / program / "truth.json").read_text())["levers"][action]["saving"]


@pytest.mark.parametrize(
    ("program", "action"),
    [
        ("molecule-property", "compile-graphs"),  # every batch has another number of nodes
        ("label-clips", "channels-last"),  # 3-D, in float32
        ("sample-diffusion", "channels-last"),  # group norm
        ("street-segmentation", "compile"),  # short convolutions and batch norms, so the host becomes the limit
        ("fourier-operator", "compile"),  # complex numbers
        ("transcribe-stream", "autocast"),  # host-bound
        ("wav2letter", "autocast"),  # long filters
        ("emformer", "compile"),  # it reads lengths with .item()
        ("emformer", "compile-graphs"),
        ("convmixer", "compile"),  # it moves wide float32 depthwise filters to cuDNN
        ("convmixer", "compile-graphs"),
    ],
)
def test_an_action_that_cost_a_quarter_is_not_advised(program, action):
    assert measured(program, action) < -0.25
    assert action_on(program, action).verdict in ("harmful", "unsure", "blocked")
    assert action not in [step.action for step in advice_on(program).plan[:1]]


@pytest.mark.parametrize("program", ["gru-words", "deepspeech", "packed-tagger"])
def test_compiling_is_not_advised_around_an_rnn_that_is_most_of_the_model(program):
    assert measured(program, "compile") < -0.05
    assert action_on(program, "compile").verdict != "advised"


@pytest.mark.parametrize("program", ["repvgg", "mobilenet-one-frame"])
def test_compiling_a_convolutional_network_saves_host_time_in_inference(program):
    assert action_on(program, "compile").saving.expected == pytest.approx(measured(program, "compile"), abs=0.15)


def test_seven_by_seven_filters_are_told_by_their_shapes():
    advice = advisor.analyze(ROOT / "fixtures/public/min-diffusion.1/trace.json.xz")
    assert next(action.verdict for action in advice.actions if action.id == "autocast") == "harmful"  # it cost 45%


def test_a_table_does_not_take_cudnns_tf32_for_the_programs():
    saving = action_on("wide-lstm", "tf32", "before.table.txt.xz").saving
    assert saving.low < measured("wide-lstm", "tf32") < saving.high


def test_the_profilers_cost_is_taken_out_of_a_loader_that_runs_an_operator_a_sample():
    timed = json.loads((PROGRAMS / "tabular/truth.json").read_text())["step_ms"]
    assert advice_on("tabular").baseline.step_ns / 1e6 == pytest.approx(timed, rel=0.1)


def test_eight_workers_take_an_eighth_of_the_loading(tmp_path):
    table = lzma.decompress((PROGRAMS / "tabular/before.table.txt.xz").read_bytes()).decode()
    slower = re.sub(r"(?m)^enumerate\(DataLoader.*", lambda row: row[0].replace("ms ", "s  "), table)
    (tmp_path / "table.txt").write_text(re.sub(r"(?m)^(ProfilerStep.*|.*Self CPU time total.*)", "", slower))
    saving = next(a.saving for a in advisor.analyze(tmp_path / "table.txt").actions if a.id == "loader-workers")
    assert saving.expected == pytest.approx(7 / 8, abs=0.02)


def test_group_norm_is_seen_in_a_table_that_cuts_its_kernels_names():
    assert action_on("sample-diffusion", "channels-last", "before.table.txt").saving.expected < 0


def test_a_program_without_convolutions_is_not_said_to_have_one():
    assert "channels-last" not in {action.id for action in advice_on("next-item").actions}


def test_changing_shapes_are_named_as_the_reason():
    assert "Shapes change from step to step" in action_on("molecule-property", "compile-graphs").because


@pytest.mark.parametrize("program", ["llama-lora", "complete-prompts", "dense-detector"])
def test_a_truth_test_or_a_mask_in_the_loss_does_not_block_graphs(program):
    saving = action_on(program, "compile-graphs").saving
    assert saving.expected == pytest.approx(measured(program, "compile-graphs"), abs=0.1)


def test_no_plan_holds_two_kinds_of_graph():
    for program in ("llama-lora", "fourier-operator", "dense-detector"):
        assert len({"cuda-graph", "compile-graphs"} & {step.action for step in advice_on(program).plan}) == 1


def test_autocast_warns_of_the_loss_that_it_refuses(tmp_path, monkeypatch):
    monkeypatch.setattr("advisor.planning.sequence._NOISE", 0)  # its gain here is too doubtful for the plan
    trace = lzma.decompress((PROGRAMS / "dense-detector/before.trace.json.xz").read_bytes())
    (tmp_path / "trace.json").write_bytes(trace.replace(b"cross_entropy_with_logits", b"cross_entropy"))
    assert "BCELoss" in advisor.analyze(tmp_path / "trace.json").to_json()
    assert "BCELoss" not in advice_on("dense-detector").to_json()


@pytest.mark.parametrize("name", ["before.trace.json.xz", "before.table.txt"])
def test_compiling_is_not_advised_where_layerdrop_ends_the_graph_at_each_layer(name):
    assert measured("trainer-summarize", "compile") < -0.1
    assert action_on("trainer-summarize", "compile", name).verdict != "advised"


@pytest.mark.parametrize("program", ["sample-replies", "translate", "llama-lora"])
def test_branches_of_a_sampling_loop_or_before_the_layers_leave_compiling_advised(program):
    assert measured(program, "compile") > 0.25
    assert action_on(program, "compile").verdict == "advised"


@pytest.mark.parametrize("name", ["before.trace.json.xz", "before.table.txt.xz"])
@pytest.mark.parametrize("action", ["cuda-graph", "compile-graphs"])
def test_a_range_allows_for_workers_that_are_just_behind_the_loop(action, name):
    saving = action_on("res2net-workers", action, name).saving
    assert saving.low <= measured("res2net-workers", action) < saving.expected / 2


def test_grouped_filters_are_not_taken_for_long_ones():
    """A table cuts the groups off a kernel's name."""
    saving = action_on("regnet", "autocast").saving
    assert saving.low <= measured("regnet", "autocast") <= saving.high + 0.03


def test_a_table_of_batched_graphs_gets_no_cuda_graphs():
    assert action_on("molecule-property", "compile-graphs", "before.table.txt").verdict == "harmful"


@pytest.mark.parametrize("program", ["molecule-property", "fingerprints", "mixture-of-experts"])
def test_shapes_that_follow_the_data_cost_a_recording_in_each_step(program):
    action = action_on(program, "compile-graphs")
    assert action.verdict == "harmful"
    assert action.saving.low < measured(program, "compile-graphs") < action.saving.high < -1


@pytest.mark.parametrize("program", ["tag-tokens", "packed-tagger"])
def test_padded_lengths_may_recur_so_get_no_such_cost(program):
    action = action_on(program, "compile-graphs")
    assert action.verdict == "unsure" and action.saving.expected > 0


def test_graphs_of_a_few_lengths_that_recur_are_estimated():
    saving = action_on("tag-tokens", "compile-graphs").saving
    assert saving.low <= measured("tag-tokens", "compile-graphs") <= saving.high


@pytest.mark.parametrize("program", ["deepspeech", "gru-words"])
def test_graphs_around_an_rnn_are_not_advised_for_the_hosts_time(program):
    assert measured(program, "compile-graphs") < -0.05
    assert action_on(program, "compile-graphs").verdict in ("unsure", "harmful")


def test_the_range_of_compiling_holds_the_worse_layout_for_depthwise_filters():
    saving = action_on("convmixer", "compile").saving
    assert saving.low <= measured("convmixer", "compile") <= saving.high


@pytest.mark.parametrize("name", ["before.trace.json.xz", "before.table.txt.xz"])
@pytest.mark.parametrize(
    ("program", "action"),
    [
        ("small-gcn", "compile-graphs"),  # a mask in each of two layers
        ("emformer", "compile"),
        ("emformer", "compile-graphs"),
        ("mixture-of-experts", "compile"),
        ("plain-transformer", "tf32"),  # the host is the limit, and these change which calls it makes
        ("mask-rcnn", "channels-last"),
        ("estimate-depth", "channels-last"),
        ("neural-ode", "compile"),  # its solver branches on tensors
    ],
)
def test_an_action_that_cost_a_tenth_is_advised_from_neither_input(program, action, name):
    assert measured(program, action) < -0.1
    assert action_on(program, action, name).verdict != "advised"


@pytest.mark.parametrize("name", ["before.trace.json.xz", "before.table.txt"])
def test_compiling_layers_whose_shapes_come_from_a_mask_is_unsure_and_in_no_plan(name):
    """The compiled program crashed."""
    for action in ("compile", "compile-graphs"):
        assert action_on("citation-attention", action, name).verdict in ("unsure", "blocked")
        assert action not in [step.action for step in advice_on("citation-attention", name).plan]
    assert "breaks the graph" in action_on("citation-attention", "compile", name).because


def test_masks_after_the_last_layer_and_a_loop_that_samples_leave_no_doubt():
    assert action_on("dense-detector", "compile-graphs").verdict == "advised"
    assert action_on("translate", "compile", "before.table.txt.xz").verdict == "advised"


def test_random_flips_of_images_are_not_layerdrop():
    saving = action_on("densenet-augmented", "compile-graphs").saving
    assert saving.expected == pytest.approx(measured("densenet-augmented", "compile-graphs"), abs=0.1)


@pytest.mark.parametrize("action", ["tf32", "autocast"])
def test_a_grid_shows_that_memory_limits_a_tall_thin_matmul(action):
    saving = action_on("edge-convolution", action).saving
    assert saving.expected == pytest.approx(measured("edge-convolution", action), abs=0.04)


def savings_on_matmul(tmp_path, kernel, shapes):
    rule = "  ".join("-" * width for width in (60, 12, 12, 12, 12, 40))
    rows = [
        ("Name", "Self CPU", "Self CUDA", "CUDA total", "# of Calls", "Input Shapes"),
        ("aten::mm", "2.000ms", "100.000ms", "100.000ms", "100", shapes),
        (kernel, "0.000us", "100.000ms", "100.000ms", "100", "[]"),
    ]
    head, *body = ("{:>60}  {:>12}  {:>12}  {:>12}  {:>12}  {:>40}".format(*row) for row in rows)
    (tmp_path / "table.txt").write_text("\n".join([rule, head, rule, *body, rule, ""]))
    return {action.id: action.saving for action in advisor.analyze(tmp_path / "table.txt").actions}


def test_tensor_cores_do_nothing_for_a_matmul_of_four_flops_a_byte(tmp_path):
    skinny = savings_on_matmul(tmp_path, "ampere_sgemm_128x64_nn", "[[10000000, 16], [16, 16]]")
    square = savings_on_matmul(tmp_path, "ampere_sgemm_128x64_nn", "[[2048, 2048], [2048, 2048]]")
    assert max(skinny["tf32"].expected, skinny["autocast"].expected) < 0.02
    assert min(square["tf32"].expected, square["autocast"].expected) > 0.7


def test_casting_a_matrix_takes_longer_than_its_product_with_a_vector(tmp_path):
    """For each weight, 4 bytes are read and 2 written, and then 2 read: twice the 4 of float32."""
    kernel = "void gemv2T_kernel_val<int, int, float, float, float, float>"
    saving = savings_on_matmul(tmp_path, kernel, "[[1, 16384], [16384, 16384]]")["autocast"]
    assert saving.expected == pytest.approx(-1, abs=0.1)


def test_a_long_wait_for_another_stream_is_no_launch_latency():
    """cuDNN's weight gradients wait 9 ms for its loop over the time steps, which autocast shortens."""
    saving = action_on("lstm-language-model", "autocast").saving
    assert saving.expected == pytest.approx(measured("lstm-language-model", "autocast"), abs=0.05)


def test_capturing_adam_slows_its_update():
    assert action_on("click-prediction", "cuda-graph").saving.expected == pytest.approx(0.253, abs=0.08)


def test_a_host_that_the_gpu_hid_limits_the_step_after_tf32():
    saving = action_on("trainer-finetune", "tf32").saving
    assert saving.expected == pytest.approx(measured("trainer-finetune", "tf32"), abs=0.04)


def test_cudnns_cheap_launches_do_not_hide_what_casts_and_guards_cost_a_small_lstm():
    advice = advisor.analyze(ROOT / "fixtures/public/word-language-model.1/trace.json.xz")
    verdicts = {action.id: action.verdict for action in advice.actions}
    compiled = next(action.saving for action in advice.actions if action.id == "compile")
    assert verdicts["autocast"] == "harmful"  # it cost 16%
    assert compiled.expected == pytest.approx(-0.1, abs=0.05)  # as measured


@pytest.mark.parametrize("program", ["caption-images", "embed-images"], ids=["reused weights", "attention's fast path"])
def test_autocasts_host_time_follows_what_it_casts(program):
    saving = action_on(program, "autocast").saving
    assert saving.expected == pytest.approx(measured(program, "autocast"), abs=0.14)


def test_compiling_does_not_gain_the_layout_of_depthwise_convolutions_again():
    trace = PROGRAMS / "efficientnet-amp/before.trace.json.xz"
    start = pipeline.run([str(trace)], Options()).scenario
    relaid = start.after(start.candidate("channels-last"))
    compiled = relaid.after(relaid.candidate("compile"))
    before, after = (sum(row.time for row in s.model.work if "depthwise" in row.name) for s in (relaid, compiled))
    assert 0 < before == after


def compiling(path):
    model = pipeline.run([str(ROOT / "fixtures" / path)], Options()).scenario.model
    return model.work, physics.of("compile")(model, "expected")


@pytest.mark.parametrize(
    ("path", "reads"),
    [("programs/emformer/before.trace.json.xz", 10), ("measured/grad-norm-logging/before.trace.json.xz", 0)],
    ids=["in each layer", "after the backward pass"],
)
def test_only_a_value_that_is_read_between_layers_breaks_the_graph(path, reads):
    work, cost = compiling(path)
    assert reads <= sum(map(cost.breaks, work)) <= 1.5 * reads


def test_stacks_show_the_passes_that_no_module_holds():
    work, cost = compiling("large/grad-norms-with-stack.trace.json.xz")
    reach = {row.op: cost.reach(row) for row in work if cost.fuses(row) and not row.phase}
    assert (reach["aten::linalg_vector_norm"], max(reach.values())) == (0, 1)
