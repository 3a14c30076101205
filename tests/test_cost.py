"""What a usual input costs, in counts that depend on neither the machine nor a library's version. Nothing is timed.

Where a count has to rise, raise its limit in the same commit, and say what users get for it.
"""

import json
import os
import subprocess
import sys

import pytest

import advisor
from tests.paths import FIXTURES, MEASURED, ROOT

# A process of its own, since this one has imported everything and filled every cache.
COUNTING = """
import json, sys
from advisor.cli import main
from advisor.common.regexes import searcher
from advisor.engine.evaluate import Evaluator
from advisor.engine.names import parsed
from advisor.planning.scenario import Scenario
from advisor.simulate import bound, replay

counts = dict.fromkeys(["queries", "scenarios", "replays"], 0)

def count(owner, name, kind):
    def counted(*arguments, function=getattr(owner, name), **more):
        counts[kind] += 1
        return function(*arguments, **more)
    setattr(owner, name, counted)

count(Evaluator, "_parsed", "queries")
count(Scenario, "__init__", "scenarios")
count(replay, "_run", "replays")
count(bound, "step_time", "replays")
assert main(["analyze", *sys.argv[1:]]) == 0
counts["parses"], counts["patterns"] = parsed.cache_info().misses, searcher.cache_info().misses
counts["modules"] = sum(name.startswith("advisor.") for name in sys.modules)
print(json.dumps([counts, list(sys.modules)]))
"""
UNNEEDED = {"advisor.runner", "advisor.comparing", "advisor.render.html", "advisor.derive.ranks", "libcst", "torch"}
UNNEEDED |= {"charset_normalizer", "markdown_it", "zstandard"}
CASES = {
    "table": (
        MEASURED / "mixed-language-model/before.table.txt",
        {"modules": 211, "parses": 470, "patterns": 192, "queries": 1650, "scenarios": 23, "replays": 134},
        UNNEEDED | {"polars", "advisor.readers.formats.chrome"},
    ),
    "trace with shapes": (
        FIXTURES / "memory/healthy/llama/before.shapes-trace.json.xz",
        {"modules": 235, "parses": 560, "patterns": 186, "queries": 1855, "scenarios": 27, "replays": 90},
        UNNEEDED | {"advisor.readers.text.lines", "advisor.readers.formats.nsys_sqlite"},
    ),
}


@pytest.mark.parametrize(("profile", "limits", "unneeded"), CASES.values(), ids=CASES)
def test_a_usual_input_costs_no_more_than_it_did(profile, limits, unneeded, tmp_path):
    command = [sys.executable, "-c", COUNTING, profile, "-o", tmp_path / "advice.md"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert done.returncode == 0, done.stderr
    counts, modules = json.loads(done.stdout)
    assert {kind: count for kind, count in counts.items() if not 0 < count <= limits[kind]} == {}
    assert unneeded.intersection(modules) == set()


@pytest.mark.parametrize("profile", [profile for profile, *_ in CASES.values()], ids=CASES)
def test_the_default_report_is_the_same_without_what_it_does_not_show(profile, cli):
    assert cli("analyze", profile)[1] == advisor.analyze(profile).to_markdown()
