"""`advisor fix` from end to end, on a program of several files."""

import re
import subprocess

import pytest

from tests.runner.support import python, state

pytest.importorskip("torch")

SECRET = 'HF_TOKEN = "hf_abcdefghijklmnopqrstuvwxyzABCDEFGH"'
FILES = {
    "nets/__init__.py": "",
    "nets/small.py": f"""# coding: latin-1
import gc as garbage
from torch import nn

class Net(nn.Linear):
\tdef forward(self, x):
\t\t{SECRET}  # café
\t\ty = super().forward(x)
\t\tgarbage.collect()
\t\treturn y
""".replace("\n", "\r\n"),
    "made.py": "# Do not edit.\nimport torch\ndef of(model):\n    return torch.optim.Adam(model.parameters())\n",
    "train.py": """import torch
import gc, made, os; print("cache:", os.environ.get("TORCHINDUCTOR_AUTOGRAD_CACHE"))
from nets.small import Net
gc.freeze(); ballast = [[] for _ in range(100_000)]; torch.set_num_threads(1)
model = Net(8, 4)
optimizer = made.of(model)
for step in range(100_000):
    optimizer.zero_grad()
    model(torch.randn(4, 8)).square().mean().backward()
    optimizer.step()
    torch.save(model.state_dict(), "last.pt") if step == 2 else None
""",
}
MANY_WEIGHTS = """import torch
torch.set_num_threads(1)
model = torch.nn.Linear(1000, 1000)
optimizer = torch.optim.Adam(model.parameters())
for step in range(100_000):
    model(torch.ones(1, 1000)).sum().backward()
    optimizer.step()
"""
FIX = "-m", "advisor", "fix", "--only", "allocator-churn,fused-optimizer"


def write(folder):
    (folder / "nets").mkdir(parents=True)
    for path, text in FILES.items():
        (folder / path).write_bytes(text.encode("latin-1"))
    return folder


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    folder = write(tmp_path_factory.mktemp("program"))
    before = state(folder)
    status, _, errors = python(folder, *FIX, "-o", out / "faster.patch", "--report", out / "report.md", "train.py")
    assert (status, state(folder)) == (0, before), errors
    (out / "errors").write_text(errors)
    return out


def test_only_the_first_start_may_use_compiled_code_that_another_variant_could_have_left(fixed):
    first, *later = re.findall(r"cache: (\w+)", (fixed / "errors").read_text())
    assert (first, set(later)) == ("None", {"0"})


def test_the_patch_applies_and_a_second_fix_offers_nothing(fixed, tmp_path):
    patch = (fixed / "faster.patch").read_bytes()
    head = patch.partition(b"--- a/")[0].decode()
    for words in ("# A step takes", "No empty_cache() or gc.collect()", "the loss moves by 0%", "Warm-up"):
        assert words in head
    assert "Left: made.py: it is generated (Fused optimizer)" in head
    subprocess.run(["git", "apply"], input=patch, cwd=write(tmp_path), check=True)
    expected = FILES["nets/small.py"].replace("\t\tgarbage.collect()\r\n", "")
    assert (tmp_path / "nets/small.py").read_bytes() == expected.encode("latin-1")
    status, output, errors = python(tmp_path, *FIX, "train.py")
    assert (status, output) == (0, "")
    assert "advisor: No patch: " in errors


def test_the_report_holds_the_patch_and_no_secret(fixed):
    report = (fixed / "report.md").read_text()
    assert "**The patch was timed.** A step takes" in report
    assert "-\t\tgarbage.collect()" in report
    assert "hf_abc" not in report
    assert SECRET.encode() in (fixed / "faster.patch").read_bytes()


def test_a_node_without_libraries_times_a_patch_and_refuses_one_that_learns_otherwise(tmp_path):
    folder = write(tmp_path / "program")
    old = "    model(torch.randn(4, 8)).square().mean().backward()"
    (tmp_path / "wrong.patch").write_text(f"+++ b/train.py\n@@ -9 +9 @@\n-{old}\n+{old.replace('mean', 'sum')}\n")
    bare = "import sys, runpy; sys.modules.update(libcst=None, polars=None, pydantic=None)"
    bare += "; runpy.run_module('advisor.runner', run_name='__main__')"
    status, output, errors = python(folder, "-c", bare, "--save", "../run", "--patch", "../wrong.patch", "train.py")
    assert (status, output[:34]) == (1, "The patch fails: the loss moved by"), errors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--only", "magic"], "'magic' cannot be tried"),
        (["--report", "made.py"], "--report would overwrite the source made.py"),
        (["-o", "a", "--report", "a"], "name the same file"),
        (["--report", "nowhere/a.md"], "there is no folder nowhere"),
    ],
)
def test_what_can_be_refused_is_refused_before_the_job(options, message, tmp_path, monkeypatch, capsys):
    from advisor.cli import main

    monkeypatch.chdir(write(tmp_path))
    assert main(["fix", *options, "train.py"]) == 2
    assert message in capsys.readouterr().err


def test_run_shows_the_edit_in_place_of_the_template(tmp_path):
    (tmp_path / "train.py").write_text(MANY_WEIGHTS)
    status, output, errors = python(tmp_path, "-m", "advisor", "run", "--only", "fused-optimizer", "train.py")
    assert status == 0, errors
    assert "\n+optimizer = torch.optim.Adam(model.parameters(), fused=True)\n" in output
    assert "```python" not in output
