"""Each patch changes the examples that it must and no other, and a changed one learns the same."""

from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from advisor import actions  # noqa: E402
from advisor.fixing import candidates  # noqa: E402
from tests.fixing import support  # noqa: E402

PATCHES = {name: actions.load(name, "patch").Patch for name in actions.having("patch")}
EXAMPLES = [(name, number) for name, patch in PATCHES.items() for number in range(len(patch.examples))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)  # compiling takes seconds
    monkeypatch.setattr(torch.compiler, "cudagraph_mark_step_begin", lambda: None)
    monkeypatch.setattr("gc.collect", lambda: 0)  # and so does this, with torch loaded
    with torch.backends.cudnn.flags():
        yield
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.set_float32_matmul_precision("highest")


def without_helper(text):
    head, _, rest = text.partition("\n\nclass GraphedStep:")
    return head + rest.partition("for y in self.outputs]\n\n\n")[2]


@pytest.mark.parametrize(("name", "number"), EXAMPLES)
def test_example(name, number):
    before, after = support.scripts(PATCHES[name].examples[number])
    Path("train.py").write_text(before)
    found = candidates.written(name, support.project_of())
    patched = candidates.files([found]).get("train.py", before.encode()).decode()
    assert without_helper(patched) == after, [(left.place, left.why) for left in found.patch.left]
    if patched != before:
        Path("patched.py").write_text(patched)
        tolerance = 0.02 if PATCHES[name].rounding == "half" else 1e-5
        old, new = map(support.weights_after, ("train.py", "patched.py"))
        torch.testing.assert_close(new, old, atol=tolerance, rtol=0)
        assert not candidates.written(name, support.project_of("patched.py")).edits or name in ONLY_THE_RUN_TELLS


ONLY_THE_RUN_TELLS = ("channels-last", "compile-optimizer", "loader-workers")  # that they are in use


@pytest.mark.parametrize("name", PATCHES)
def test_a_patch_has_examples_of_both_kinds(name):
    assert {before == after for before, after in map(support.scripts, PATCHES[name].examples)} == {True, False}
    assert set(PATCHES[name].excludes) <= PATCHES.keys()


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda path, _: path.chmod(0o444), "it is read-only"),
        (lambda path, _: path.write_text("pass\n"), "it is not the file that ran"),
        (lambda _, patch: patch.setattr(PATCHES["tf32"], "changes", lambda _: 1 / 0), "advisor could not write it"),
    ],
)
def test_a_patch_that_cannot_be_made_says_why(spoil, why, monkeypatch):
    Path("train.py").write_text(support.PRELUDE + support.SET_UP + "train()\n")
    project = support.project_of()
    spoil(Path("train.py"), monkeypatch)
    found = candidates.written("tf32", project)
    assert not found.edits
    assert found.patch.left[0].why.startswith(why)


@pytest.mark.parametrize("inside", [False, True])
def test_a_value_that_is_read_inside_the_model_rules_a_graph_out(inside):
    text = support.PRELUDE + support.SET_UP + "train()\n"
    read = "        assert x.max().item() < 99\n"
    before = "        return self.out" if inside else "        loss.backward"
    Path("train.py").write_text(text := text.replace(before, read + before))
    project = support.project_of()
    project.run.syncs = {f"train.py:{text.splitlines(keepends=True).index(read) + 1}": 1}
    found = candidates.written("cuda-graph", project)
    assert [left.why for left in found.patch.left] == ["a graph cannot hold this wait for the GPU"] * inside
