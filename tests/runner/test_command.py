"""`advisor run` and `advisor.run` on real PyTorch. Where a saving is checked, the step sleeps to make it certain."""

import json
import os
import pickle
import time

import pytest

import advisor
from tests.runner.support import python, write_script

torch = pytest.importorskip("torch")
RUN = ("-m", "advisor", "run")
SLOW_UNLESS_FUSED = """
    model = nn.Linear(4, 4)
    optimizer = torch.optim.Adam(model.parameters())
    print("its own output")
    while True:
        optimizer.zero_grad()
        model(torch.ones(4)).sum().backward()
        optimizer.step()
        time.sleep(0.01 if optimizer.param_groups[0]["fused"] else 0.04)
"""


def test_it_times_and_tries_and_the_saved_run_gives_the_same_advice(tmp_path, cli, monkeypatch):
    write_script(tmp_path, SLOW_UNLESS_FUSED)
    options = ("--format", "json", "--save", "saved", "--only", "fused-optimizer")
    status, output, errors = python(tmp_path, *RUN, *options, "train.py", "--token", "secret")
    advice = json.loads(output)
    assert (status, "its own output" in errors, "secret" in output) == (0, True, False)
    assert advice["baseline"]["step_ns"] > 40e6
    assert not advice["baseline"]["step_estimated"]
    assert [(step["action"], step["timed"]) for step in advice["plan"]] == [("fused-optimizer", True)]
    assert "fused=True" in advice["run"]["edit"]
    assert "waiting for the GPU" not in [part["label"] for part in advice["per_step"]["host"]]
    monkeypatch.chdir(tmp_path)
    assert json.loads(cli("analyze", "saved", "--format", "json")[1]) == advice


def test_a_script_that_fails_exits_2_and_leaves_nothing(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    (tmp_path / "train.py").write_text("raise KeyError('data')")
    status, output, errors = python(tmp_path, *RUN, "-o", "advice.md", "train.py")
    assert (status, output, sorted(os.listdir(tmp_path))) == (2, "", ["scratch", "train.py"])
    assert [line[:9] for line in errors.split("\n")[:2]] == ["advisor: ", "Traceback"]
    assert os.listdir(tmp_path / "scratch") == []


def test_a_script_that_runs_out_of_memory_is_explained(tmp_path):
    write_script(
        tmp_path,
        """
        raise torch.OutOfMemoryError(
            "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 24.00 GiB of which "
            "512.00 MiB is free. Including non-PyTorch memory, this process has 23.50 GiB memory in use. Of the "
            "allocated memory 14.00 GiB is allocated by PyTorch, and 9.00 GiB is reserved by PyTorch but unallocated."
        )
        """,
    )
    status, output, _ = python(tmp_path, *RUN, "--format", "json", "train.py")
    memory = json.loads(output)["memory"]
    assert (status, memory["requested_bytes"], memory["findings"][0]["rule"]) == (2, 2 << 30, "fragmentation")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--only", "fused"], "'fused' cannot be tried"),
        (["--budget", "5"], "90s, 5m or 1h"),
        (["-o", "train.py"], "train.py"),
        (["-o", "missing/advice.md"], "missing"),
        (["--what-if", "compiel"], "compile"),
    ],
)
def test_a_wrong_option_is_refused_before_the_script_starts(tmp_path, cli, monkeypatch, options, reason):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text("open('started', 'w').close()")
    status, _, errors = cli("run", *options, "train.py")
    assert (status, reason in errors, os.listdir(tmp_path)) == (2, True, ["train.py"])


def test_ranks_try_the_same_thing_at_the_same_step_and_give_one_report(tmp_path):
    write_script(
        tmp_path,
        """
        import torch.distributed as dist
        dist.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(nn.Linear(4, 4))
        optimizer = torch.optim.Adam(model.parameters())
        while True:
            optimizer.zero_grad()
            model(torch.ones(4)).sum().backward()
            fused = torch.tensor(int(bool(optimizer.param_groups[0]["fused"])))
            dist.all_reduce(fused)
            assert fused != 1, "only one rank has the change"
            optimizer.step()
            time.sleep(0.01 if fused else 0.04)
        """,
    )
    launch = ("-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0")
    ranks = ("--local-addr=127.0.0.1", "--nproc-per-node=2")
    options = ("--format", "json", "--only", "fused-optimizer")
    status, output, errors = python(tmp_path, *launch, *ranks, *RUN, *options, "train.py")
    assert status == 0, errors
    advice = json.loads(output)
    assert (advice["baseline"]["ranks"], advice["run"]["best"]) == (2, ["fused-optimizer"])


def test_a_function_is_timed_and_tried_and_gets_its_weights_back():
    model = torch.nn.Linear(4, 4)
    optimizer, calls = torch.optim.Adam(model.parameters()), []

    def step():
        optimizer.zero_grad()
        model(torch.ones(4)).sum().backward()
        optimizer.step()
        calls.append(fused := bool(optimizer.param_groups[0]["fused"]))
        time.sleep(0.005 if fused else 0.03)

    advice = advisor.run(step, trials="fused-optimizer")
    assert (advice.run.best, advice.baseline.step_ns > 30e6) == (["fused-optimizer"], True)
    assert not optimizer.param_groups[0]["fused"]
    assert optimizer.state[model.bias]["step"] <= len(calls) - sum(calls)  # no step of a trial is left in it


@pytest.mark.parametrize(
    ("step", "options"), [("train.py", {}), (print, {"trials": "fast"}), (print, {"budget": "0s"})]
)
def test_misuse_raises_our_error(step, options):
    with pytest.raises(advisor.AdvisorError):
        advisor.run(step, **options)


def test_a_step_that_pickles_its_model_or_calls_it_under_vmap_blocks_no_trial():
    model = torch.nn.Linear(4, 4)

    def step():
        torch.vmap(model)(torch.ones(2, 4))
        pickle.dumps(model)

    (trial,) = advisor.run(step, trials="autocast").run.trials
    assert trial.measured


def test_steps_from_before_training_are_called_so(tmp_path):
    write_script(
        tmp_path,
        """
        model = nn.Linear(2, 2)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(9000):  # it ends while its optimizer is waited for
            model(torch.ones(2))
        """,
    )
    status, output, _ = python(tmp_path, "-m", "advisor", "run", "train.py")
    assert status == 0
    assert "optimizer had not stepped yet" in output


def test_a_notebooks_trials_skip_the_cache_that_confuses_autocasts_types():
    import torch
    from torch._functorch import config

    model, seen = torch.nn.Linear(4, 4), []
    optimizer = torch.optim.Adam(model.parameters())

    def step():
        seen.append((bool(optimizer.param_groups[0]["fused"]), config.enable_autograd_cache))
        model(torch.ones(4)).sum().backward()
        optimizer.step()

    advisor.run(step, trials="fused-optimizer")
    assert ({cached for fused, cached in seen if fused}, seen[-1]) == ({False}, (False, True))
