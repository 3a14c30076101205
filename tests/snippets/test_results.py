"""Code that changes how a program runs keeps its results. Code that replaces an expression is in test_rewrites.py."""

import contextlib
import copy
import importlib
import math
import re
import types

import pytest

from advisor import actions
from tests.snippets.support import ACTIONS, RUN, Fix, kernel, program, run, runs, torch, trained

F, close = torch.nn.functional, torch.testing.assert_close
IN_16_BITS = {"atol": 0.02, "rtol": 0.02}
COMPILING = "compile", "compile-graphs"
VOLTA = 7.0
pytestmark = pytest.mark.filterwarnings("ignore:.*(pin_memory|worker processes)")


def gradients(model):
    return [weight.grad for weight in model.parameters()]


def plain_gradients():
    names = program()
    F.cross_entropy(names["model"](names["inputs"]), names["targets"]).backward()
    return gradients(names["model"])


@runs(Fix("tf32"))
def test_tf32_is_turned_on(fix):
    fix.run()
    assert torch.get_float32_matmul_precision() == "high"


@runs(Fix("cudnn-benchmark"))
def test_cudnn_is_told_to_tune(fix, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    fix.run()
    assert torch.backends.cudnn.benchmark


@runs(Fix("autocast"))
def test_autocast_keeps_the_gradients_and_their_type(fix):
    names = fix.run(**program())
    names["loss"].backward()
    close(gradients(names["model"]), plain_gradients(), **IN_16_BITS)


@runs(Fix("autocast", capability=VOLTA))
def test_float16_scales_the_loss_and_keeps_the_update(fix):
    names = program()
    fix.run(optimizer=torch.optim.SGD(names["model"].parameters(), lr=1), **names)
    updated = [w - g for w, g in zip(program()["model"].parameters(), plain_gradients(), strict=True)]
    close([weight.data for weight in names["model"].parameters()], updated, **IN_16_BITS)


@runs(Fix("autocast", training=False), Fix("autocast", training=False, capability=VOLTA))
def test_autocast_keeps_the_outputs(fix):
    plain, outputs = program(), fix.run(**program())["outputs"]
    assert outputs.dtype == (torch.float16 if fix.capability else torch.bfloat16)
    close(outputs.float(), plain["model"](plain["inputs"]), **IN_16_BITS)


@runs(Fix("channels-last", conv_dims=2), Fix("channels-last", conv_dims=3))
def test_the_layout_fits_the_dimensions_and_the_first_convolution_converts_the_input(fix):
    dims = fix.tooling["conv_dims"]
    plain, names = program(dims), program(dims)
    names["model"].beside = torch.nn.Conv2d(3, 4, 3)
    model, layout = fix.run(**names)["model"], torch.channels_last_3d if dims == 3 else torch.channels_last
    assert model.layers[0](plain["inputs"]).is_contiguous(memory_format=layout)
    close(model(plain["inputs"]), plain["model"](plain["inputs"]))


@runs(*(Fix(action, training=training) for action in COMPILING for training in (True, False)))
def test_compiling_reaches_every_call_and_keeps_a_checkpoints_keys(fix, graphs):
    plain, names = program(), program()
    names["model"].generate = types.MethodType(lambda self, inputs: self(inputs), names["model"])
    model = fix.run(**names)["model"]
    close(model.generate(plain["inputs"]), plain["model"](plain["inputs"]))
    assert len(graphs) == 1
    close(model.state_dict(), plain["model"].state_dict())


@runs(*map(Fix, COMPILING))
def test_a_copy_of_a_compiled_model_has_its_own_weights(fix):
    """As a moving average of the weights needs."""
    names = fix.run(**program())
    average = copy.deepcopy(names["model"])
    for weight in average.parameters():
        weight.data.zero_()
    assert not average(names["inputs"]).any()


@runs(Fix("cuda-graph"), Fix("cuda-graph", training=False))
def test_a_replayed_graph_reads_the_whole_of_the_new_batch(fix, monkeypatch):
    """A graph needs a GPU. Like a real one, this one runs again on the tensors that it captured."""
    names, captured, replayed = program(), [], []
    batch = [names["inputs"], names["targets"]][: 1 + fix.training]

    def step(*tensors):
        captured.extend(tensors)
        for tensor in batch:  # the next batch arrives
            tensor += 1

    graph = types.SimpleNamespace(replay=lambda: replayed.extend(captured))
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: graph)
    monkeypatch.setattr(torch.cuda, "graph", contextlib.nullcontext)
    fix.run(step=step, **names)
    close(replayed, batch)


@runs(*(Fix("fused-optimizer", optimizer=name) for name in ("Adam", "AdamW", "SGD", "Adagrad")))
def test_the_fused_optimizer_is_the_users_own_with_its_arguments(fix):
    fused, plain = fix.run(**program()), run(f"optimizer = torch.optim.{fix.tooling['optimizer']}(...)", **program())
    assert fused["optimizer"].defaults["fused"]
    close(trained(fused), trained(plain))


@pytest.mark.parametrize("trainer", [None, "transformers"])
def test_an_unknown_optimizer_is_not_given_a_class(trainer):
    assert not Fix("fused-optimizer", optimizer=None, trainer=trainer).code
    assert "Adam" not in Fix("sharded-optimizer").text


def test_the_optimizers_that_we_call_fusable_are_those_that_torch_can_fuse():
    (guard,) = (guard for guard in ACTIONS["fused-optimizer"].unless if "optimizer NOT IN" in guard.condition)
    kinds = (kind for kind in vars(torch.optim).values() if isinstance(kind, type))
    fusable = {kind.__name__ for kind in kinds if "fused" in kind.__init__.__code__.co_varnames}
    assert set(re.findall(r"'(\w+)'", guard.condition)) == fusable


@pytest.mark.parametrize("optimizer", ["SGD", None])
def test_sgd_is_fused_for_a_graph_as_it_otherwise_reads_a_tensor_rate_back(optimizer):
    assert "`fused=True`" in Fix("cuda-graph", optimizer=optimizer).text


@runs(Fix("compile-optimizer"))
def test_a_compiled_optimizer_step_leaves_room_for_a_scheduler(fix, graphs):
    made = "optimizer = torch.optim.RAdam(...)"
    names = fix.run(**run(made, **program()))
    torch.optim.lr_scheduler.StepLR(names["optimizer"], 10)
    close(trained(names, names["update"]), trained(run(made, **program())))
    assert graphs


@pytest.mark.parametrize(("dtype", "scale"), [(torch.bool, 8**-0.5), (torch.int64, 1), (torch.float32, 0.1)])
@runs(Fix("unfused-attention"), Fix("unfused-attention", training=False))
def test_fused_attention_keeps_the_mask_and_the_scale(fix, dtype, scale):
    torch.manual_seed(0)
    (q, k, v), mask = torch.randn(3, 2, 2, 5, 8), torch.ones(5, 5).tril().to(dtype)
    names = fix.run(q=q, k=k, v=v, mask=mask, scale=scale, inf=math.inf, self=torch.nn.Identity().eval(), p=0.5)
    close(names["out"], eval(re.match("# In place of (.*)", fix.code)[1], names))


@runs(Fix("older-attention"))
def test_attention_that_cudnn_cannot_take_still_runs(fix):
    batch = torch.randn(2, 2, 5, 8)
    names = fix.run(model=lambda x: F.scaled_dot_product_attention(x, x, x), batch=batch)
    close(names["out"], (batch @ batch.mT / math.sqrt(8)).softmax(-1) @ batch)


def test_a_chunked_loss_is_described_with_its_label_shift():
    assert not Fix("chunked-loss").code
    assert "shift" in Fix("chunked-loss").text


@runs(Fix("loader-workers"), Fix("pageable-transfer", kernel("Memcpy HtoD (Pageable -> Device)")))
def test_a_loader_keeps_its_own_arguments_and_batches(fix):
    names = fix.run(batch=program()["inputs"], **program())
    close(list(names["loader"]), list(torch.utils.data.DataLoader(names["dataset"], 4)))


def test_workers_are_not_given_an_iterable_dataset_unawares():
    assert "`IterableDataset`" in Fix("loader-workers").text


@runs(Fix("host-sync"))
def test_one_read_back_gives_every_value(fix, monkeypatch):
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", lambda mode: None)  # it needs a GPU
    assert fix.run(tensors=[torch.tensor(1.5), torch.tensor(2.0)])["values"] == [1.5, 2.0]


@runs(Fix("recompilation"))
def test_a_marked_dimension_compiles_once(fix, graphs):
    model = torch.compile(lambda x: x.sin())
    for length in (3, 5, 9):
        close(model(batch := fix.run(batch=torch.ones(2, length))["batch"]), batch.sin())
    assert len(graphs) == 1


@pytest.fixture
def group():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


@runs(Fix("reduce-every-microbatch"))
def test_reducing_once_accumulates_the_same_gradients(fix, group):
    names, reductions = program(), []
    model = torch.nn.parallel.DistributedDataParallel(names["model"])
    hooks = importlib.import_module("torch.distributed.algorithms.ddp_comm_hooks.default_hooks")
    model.register_comm_hook(None, lambda state, bucket: reductions.append(1) or hooks.allreduce_hook(state, bucket))
    fix.run(
        model=model,
        micro_batches=list(torch.utils.data.DataLoader(names["dataset"], 2)),
        forward_and_backward=lambda batch: (F.cross_entropy(model(batch[0]), batch[1]) / 4).backward(),
    )
    close(gradients(model), plain_gradients())
    assert len(reductions) == 1


@runs(Fix("allreduce-bound"))
def test_compressed_gradients_are_near_the_plain_ones(fix, group, monkeypatch):
    parallel = torch.nn.parallel.DistributedDataParallel
    monkeypatch.setattr(parallel, "_check_comm_hook", lambda *_: None)  # it admits this hook only with NCCL
    names = fix.run(DistributedDataParallel=parallel, **program())
    F.cross_entropy(names["model"](names["inputs"]), names["targets"]).backward()
    close(gradients(names["model"]), plain_gradients(), **IN_16_BITS)


@runs(Fix("compile-functions"), Fix("compile-functions", functions="loss"))
def test_a_compiled_loss_is_the_same(fix, graphs):
    names = fix.run(**program())
    outputs = names["model"](names["inputs"])
    close(names["loss_fn"](outputs, names["targets"]), F.cross_entropy(outputs, names["targets"]))
    assert graphs


@runs(*(Fix(name) for name in actions.having("trial") if name not in {fix.name for fix in RUN}))
def test_an_action_without_a_test_of_its_own_keeps_the_loss(fix):
    names, plain = fix.run(**program()), program()
    loss = names["loss"] if "loss" in names else names["loss_fn"](names["model"](names["inputs"]), names["targets"])
    close(loss, plain["loss_fn"](plain["model"](plain["inputs"]), plain["targets"]))
