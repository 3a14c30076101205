"""The class that a graph's patch adds runs under the program's other options too. Tensors pass for those of a GPU."""

from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

from advisor.patching.graphed_step import HELPER  # noqa: E402


class Captures(Exception):
    pass


def captures(optimizer, monkeypatch, gpu=0):
    def stream():
        raise Captures

    monkeypatch.setattr(torch.cuda, "Stream", stream)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    on_gpu = SimpleNamespace(is_cuda=True, device=torch.device("cuda", gpu), shape=(4,), dtype=torch.float32)
    optimizer.param_groups[0]["params"] = [on_gpu]
    exec(HELPER, names := {"torch": torch})
    try:
        assert names["GraphedStep"](lambda _: [torch.ones(())], optimizer)(on_gpu) == [1]
    except Captures:
        return True
    return False


def made(kind, **options):
    return getattr(torch.optim, kind)([torch.nn.Parameter(torch.ones(2, 2))], **options)


@pytest.mark.parametrize("kind", ["SGD", "Adam", "RMSprop", "Adagrad", "NAdam", "LBFGS"])
def test_an_optimizer_that_is_not_fused_runs_as_it_did(kind, monkeypatch):
    assert not captures(made(kind), monkeypatch)


@pytest.mark.parametrize(("gpu", "has_ranks", "is_captured"), [(0, False, True), (1, False, False), (0, True, False)])
def test_a_fused_one_is_captured_only_on_the_current_gpu_and_without_ranks(gpu, has_ranks, is_captured, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: has_ranks)
    assert captures(made("Adam", fused=True), monkeypatch, gpu) == is_captured
