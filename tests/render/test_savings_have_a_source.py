"""No change saves more than the time that its section names, and no range ends below the kernels that it leaves."""

import re

import pytest

import advisor
from tests.paths import FIXTURES, MEASURED
from tests.render.test_figures_agree import TIME, plan_of, time_in

PROFILES = sorted(
    path
    for folder in ("measured", "programs", "slow-kernels", "library", "heldout", "compiled")
    for pattern in ("before.*.txt", "before.trace.json.xz", "broken.trace.json.xz")
    for path in (FIXTURES / folder).rglob(pattern)
) + sorted((FIXTURES / "ncu").iterdir())


@pytest.mark.parametrize("path", PROFILES, ids=lambda path: "-".join(path.parts[-2:]))
def test_a_saving_is_no_more_than_the_time_that_its_evidence_names(path):
    text = advisor.analyze(path).to_markdown(top=20)
    for step in plan_of(text.split("\n## ")[0]):
        evidence = text.split(f"\n## {step['#']}. ")[1].split("\n\n")[1]
        named = sum(time_in(found[0]) for found in re.finditer(TIME, evidence))
        assert time_in(step["Saves"]) <= 1.1 * named, evidence  # each has two digits


def test_a_saving_of_launches_names_the_cpus_time():
    text = advisor.analyze(MEASURED / "sinkhorn-router/before.table.txt").to_markdown()
    assert re.search(r"take 2\.08 ms\..* saving is about 1\d ms of CPU time \(dispatch and kernel launches", text)


def test_a_graph_leaves_the_kernels_time():
    advice = advisor.analyze(MEASURED / "token-decode/before.table.txt", ignore=["compile", "compile-graphs"])
    kernels = sum(part.share for part in advice.per_step.gpu if not part.idle and "copies" not in part.label)
    first = plan_of(advice.to_markdown(brief=True))[0]
    most = time_in(list(re.finditer(TIME, first["Basis"]))[-1][0])
    assert ("CUDA graph" in first["Change"], most <= 1.05 * (1 - kernels) * advice.baseline.basis_ns) == (True, True)
