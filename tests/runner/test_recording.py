"""`python -m advisor.runner` on real scripts. Where a saving is checked, the script sleeps to make it certain."""

import gzip
import os
import sys
import venv

import pytest

import advisor
from advisor.runner import savings
from advisor.runner.manifest import Folder
from tests.runner.support import python, start, write_script

pytest.importorskip("torch")
RECORD = ("-m", "advisor.runner", "--save", "saved")


def test_trials_that_fail_are_blocked_the_others_report_and_nothing_is_lost(tmp_path):
    write_script(
        tmp_path,
        """
        import atexit
        atexit.register(lambda: open("at-exit", "w").close())
        model = nn.Conv2d(3, 4, 3)
        model.register_forward_hook(lambda _, __, output: output.view(2, -1))  # needs the usual layout
        optimizer = torch.optim.Adam(model.parameters())
        try:
            while True:
                optimizer.zero_grad()
                model(torch.ones(2, 3, 8, 8)).sum().backward()
                optimizer.step()
                time.sleep(0.002 if optimizer.param_groups[0]["fused"] else 0.02)
                if optimizer.state[model.bias]["step"] > 3:
                    torch.save(model.state_dict(), "best.pt")
        finally:
            open("finally", "w").close()
        """,
    )
    (tmp_path / "best.pt").write_text("good")
    status, output, _ = python(tmp_path, *RECORD, "--only", "channels-last,fused-optimizer", "train.py")
    run = Folder(tmp_path / "saved").read()
    assert (status, output) == (0, "")
    assert "view size is not compatible" in run.trials["channels-last"].blocked
    assert savings.best(run, run.trials) == "fused-optimizer"
    assert min(run.step_ns) > 20e6
    assert (tmp_path / "best.pt").read_text() == "good"
    assert sorted(os.listdir(tmp_path)) == ["best.pt", "saved", "train.py"]


def test_a_short_module_gets_its_arguments_and_is_timed_and_profiled(tmp_path):
    write_script(
        tmp_path,
        """
        print("given", sys.argv[1:], __name__)
        model = nn.Linear(2, 2)
        for _ in range(50):
            model(torch.ones(2))
        """,
    )
    status, output, errors = python(tmp_path, *RECORD, "-m", "train", "--try", "-m", "x")
    run = Folder(tmp_path / "saved").read()
    assert (status, output, run.step, run.profiled, run.trials) == (0, "", "call", True, {})
    assert "given ['--try', '-m', 'x'] __main__" in errors


def test_a_script_that_fails_shows_its_own_traceback(tmp_path):
    (tmp_path / "train.py").write_text("def load():\n    raise KeyError('data')\nload()\n")
    status, _, errors = python(tmp_path, *RECORD, "train.py")
    assert status == 2
    own = python(tmp_path, "train.py")[2]
    assert errors.partition("\n")[2] == own + "advisor: the script failed: KeyError: 'data'\n"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("print('nothing')", "no repeating step before it ended"),
        ("import time; time.sleep(100)", "no step ended for 4 s"),
        ("raise SystemExit(3)", "it exited with 3"),
        ("import os; os.kill(os.getpid(), 9)", "killed by SIGKILL"),
    ],
)
def test_a_script_without_steps_is_refused_with_the_reason(tmp_path, text, reason):
    (tmp_path / "train.py").write_text(text)
    status, _, errors = python(tmp_path, *RECORD, "--timeout", "4s", "train.py")
    assert status == 2
    assert reason in errors


def test_it_needs_no_package_and_names_an_environment_without_torch(tmp_path, monkeypatch):
    venv.create(tmp_path / "bare")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "bare/bin/python"))
    (tmp_path / "train.py").write_text("import torch")
    status, _, errors = python(tmp_path, *RECORD, "train.py")
    assert status == 2
    assert f"PyTorch is not installed for {tmp_path}/bare/bin/python" in errors


def test_an_earlier_run_is_not_written_over(tmp_path):
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved/run.json").write_text("earlier")
    (tmp_path / "train.py").write_text("")
    assert "is not empty" in python(tmp_path, *RECORD, "train.py")[2]
    assert (tmp_path / "saved/run.json").read_text() == "earlier"


def test_a_script_with_folds_and_a_profiler_of_its_own_is_timed_without_it(tmp_path):
    write_script(
        tmp_path,
        """
        from torch.profiler import profile
        with profile(on_trace_ready=lambda own: own.export_chrome_trace("own.json")) as own:
            while True:
                model = nn.Linear(2, 2)
                optimizer = torch.optim.Adam(model.parameters())
                for _ in range(100):
                    model(torch.ones(2)).sum().backward()
                    optimizer.step()
                    own.step()
                print(own.key_averages().table(sort_by="cpu_time_total"))
        """,
    )
    status, _, errors = python(tmp_path, *RECORD, "--timeout", "60s", "train.py")
    run = Folder(tmp_path / "saved").read()
    assert (status, run.profiled, run.stop) == (0, True, None)
    assert "own profiler is kept off" in errors
    assert not (tmp_path / "own.json").exists()


def test_the_pace_of_workers_that_keep_up_is_measured(tmp_path):
    """Two workers take 60 ms for a batch each, and a step takes two batches: 60 ms, behind a step of 150."""
    write_script(
        tmp_path,
        """
        import time
        class Slow(torch.utils.data.Dataset):
            def __len__(self):
                return 10_000
            def __getitem__(self, index):
                time.sleep(0.06)
                return torch.ones(2)
        model = nn.Linear(2, 2)
        optimizer = torch.optim.SGD(model.parameters())
        for number, batch in enumerate(torch.utils.data.DataLoader(Slow(), num_workers=2)):
            model(batch).sum().backward()
            time.sleep(0.075)
            if number % 2:
                optimizer.step()
        """,
    )
    status, _, errors = python(tmp_path, *RECORD, "train.py")
    run = Folder(tmp_path / "saved").read()
    assert status == 0, errors
    assert 55e6 < run.pace_ns < 140e6


def test_a_script_that_generates_once_is_timed_by_the_token(tmp_path):
    write_script(
        tmp_path,
        """
        class Writer(nn.Linear):
            def generate(self):
                for _ in range(60):
                    self(torch.ones(2))
                    time.sleep(0.01)
        Writer(2, 2).generate()
        """,
    )
    status, _, _ = python(tmp_path, *RECORD, "train.py")
    run = Folder(tmp_path / "saved").read()
    assert (status, run.step, run.profiled) == (0, "call", True)
    assert min(run.step_ns) > 10e6


def test_checkpointing_and_a_logger_in_place_of_stdout_block_no_trial(tmp_path):
    write_script(
        tmp_path,
        """
        from types import SimpleNamespace
        from torch.utils.checkpoint import checkpoint
        sys.stdout = SimpleNamespace(write=len)
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
        optimizer = torch.optim.Adam(model.parameters())
        while True:
            checkpoint(model, torch.ones(2), use_reentrant=False).sum().backward()
            optimizer.step()
        """,
    )
    status, _, _ = python(tmp_path, *RECORD, "--only", "autocast", "train.py")
    run = Folder(tmp_path / "saved").read()
    assert (status, run.trials["autocast"].blocked, len(run.rounds)) == (0, None, 7)


@pytest.mark.parametrize("steps", [2, 8])
def test_a_script_of_a_few_steps_is_timed_and_profiled_with_its_stacks(tmp_path, steps):
    write_script(
        tmp_path,
        f"""
        model = nn.Linear(2, 2)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        def train():
            time.sleep(0.02)
            model(torch.ones(2)).sum().backward()
            optimizer.step()
        for _ in range({steps}):
            train()
        """,
    )
    status, _, _ = python(tmp_path, *RECORD, "train.py")
    run = Folder(tmp_path / "saved").read()
    assert (status, run.profiled, run.script_steps, run.steady) == (0, True, steps, steps > 2)
    assert min(run.step_ns) > 20e6
    trace = gzip.decompress((tmp_path / "saved/trace.json.gz").read_bytes())
    assert b"aten::addmm" in trace
    assert b"): train" in trace


def test_a_run_that_is_interrupted_among_its_trials_keeps_its_profile(tmp_path):
    write_script(
        tmp_path,
        """
        model = nn.Linear(2, 2)
        optimizer = torch.optim.Adam(model.parameters())
        while not optimizer.param_groups[0]["fused"]:
            model(torch.ones(2)).sum().backward()
            optimizer.step()
        print("in a trial", flush=True)
        time.sleep(300)
        """,
    )
    process = start(tmp_path, *RECORD, "--only", "fused-optimizer", "train.py")
    assert "in a trial\n" in process.stderr
    process.terminate()
    process.communicate()
    assert (
        "Not tried, because the run was interrupted: `fused-optimizer`." in advisor.analyze(tmp_path / "saved").warnings
    )
