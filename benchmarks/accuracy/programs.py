"""Score each usual action's estimate against its measured saving, on fixtures/programs.

python -m benchmarks accuracy programs NAME...    store today's estimates for new programs, and print their first score

A program is unseen, and stays out of every fit, for as long as it has those.
"""

import json
import sys
from functools import cache
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import advisor
from benchmarks import FIXTURES, profile_in

INPUTS = {"torch trace": "before.trace.json.xz", "torch table": "before.table.txt"}
# For each figure: whether more is better, and by how much it may move before that counts as a fall.
FIGURES = {"Mean error": (False, 0.1), "Median": (False, 0.2), "Constant guess": (False, 100), "In range": (True, 0),
           "Mean width": (False, 0.5), "Best picked": (True, 0), "Error together": (False, 0.2),
           "Faults": (False, 0)}  # fmt: skip
SETS = ("unseen", "left out", "tuning", "unseen, after tuning")
FIRST, LEFT_OUT = "first-estimates.json", Path(__file__).with_name("left-out.json")
ACTIONS = ("tf32", "autocast", "channels-last", "fused-optimizer", "compile", "cuda-graph", "compile-graphs")
MATERIAL, HARM, LEEWAY, SILENCE = 0.05, -0.1, 0.02, (0.0, 0.0, 0.03)
WORST = 10


class Claim(NamedTuple):
    case: str
    action: str
    measured: float
    low: float
    expected: float
    high: float

    @property
    def error(self):
        return abs(self.expected - self.measured)

    @property
    def in_range(self):
        return self.low - LEEWAY <= self.measured <= self.high + LEEWAY

    @property
    def width(self):
        return self.high - self.low

    @property
    def guess(self):
        """With no profile: the action's median saving on the other programs, where it made a difference."""
        levers = (truth_of(case)["levers"] for case in cases() if case.name != self.case)
        savings = (each[self.action]["saving"] for each in levers if self.action in each)
        return median(saving for saving in savings if abs(saving) >= MATERIAL)


@cache
def truth_of(case):
    return json.loads((case / "truth.json").read_text("utf-8"))


def estimates(profile, changes=()):
    advice = advisor.analyze(profile, what_if=changes)
    return {
        "savings": {a.id: [s.low, s.expected, s.high] for a in advice.actions if (s := a.saving) and a.id in ACTIONS},
        "advised": [action.id for action in advice.actions if action.verdict == "advised"],
        "plan": [step.action for step in advice.plan],
        "together": {"changes": changes, "saving": advice.what_if.saving.expected} if changes else None,
    }


def todays(case, name):
    return estimates(profile_in(case, name), truth_of(case)["levers"].get("all", {}).get("changes", []))


def store(path, by_case):
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in by_case.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


class Score:
    def __init__(self, cases):
        """Each case is its name, its estimates and its truth."""
        self.claims, self.picks, self.together, self.faults = [], [], [], []
        for case in cases:
            self._add(*case)

    def _add(self, case, advice, truth):
        said, advised, plan, together = advice["savings"], {*advice["advised"]}, advice["plan"], advice["together"]
        claims = [
            Claim(case, action, truth["levers"][action]["saving"], *said.get(action, SILENCE))
            for action in ACTIONS
            if action in truth["levers"]
        ]
        # Being right about nothing earns nothing.
        self.claims += [claim for claim in claims if max(abs(claim.measured), abs(claim.expected)) >= MATERIAL]
        pick = max((c for c in claims if c.action in advised), key=lambda claim: claim.expected, default=None)
        best = max([0, *(claim.measured for claim in claims)])
        self.picks.append((pick.measured if pick else 0) >= min(0.8 * best, best - 0.06))
        if together and together["changes"] == truth["levers"]["all"]["changes"]:
            self.together.append(abs(together["saving"] - truth["levers"]["all"]["saving"]))
        faults = [f"`{c.action}` is advised, and costs {-c.measured:.0%}" for c in claims
                  if c.measured <= HARM and c.action in {*advised, *plan[:1]}]  # fmt: skip
        for key, words in (("failed", "failed"), ("has", "is in use")):
            faults += [f"`{action}` is advised, and {words}" for action in sorted({*advised, *plan} & {*truth[key]})]
        self.faults += [f"{case}: {fault}" for fault in faults]

    def cells(self):
        return [
            str(len(self.picks)),
            f"{100 * fmean(claim.error for claim in self.claims):.1f}",
            f"{100 * median(claim.error for claim in self.claims):.1f}",
            f"{100 * fmean(abs(claim.guess - claim.measured) for claim in self.claims):.1f}",
            f"{fmean(claim.in_range for claim in self.claims):.0%}",
            f"{100 * fmean(claim.width for claim in self.claims):.1f}",
            f"{fmean(self.picks):.0%}",
            f"{100 * fmean(self.together):.1f}" if self.together else "",
            str(len(self.faults)),
        ]


@cache
def cases(unseen=False):
    every = (path.parent for path in sorted(FIXTURES.glob("programs/*/truth.json")))
    return [case for case in every if (case / FIRST).exists() == unseen]


def scored(name, file):
    if name == "unseen":
        found = {case: json.loads((case / FIRST).read_text("utf-8"))[file] for case in cases(unseen=True)}
    elif name == "left out":
        stored = json.loads(LEFT_OUT.read_bytes())
        found = {FIXTURES / "programs" / case: each[file] for case, each in stored.items()}
    else:  # half of those that were fitted are enough to show a fall
        found = {case: todays(case, file) for case in (cases()[::2] if name == "tuning" else cases(unseen=True))}
    return Score((case.name, each, truth_of(case)) for case, each in found.items())


def first_score(folders):
    for folder in folders:
        if not (folder / FIRST).exists():  # a first estimate is never replaced
            found = {file: todays(folder, file) for file in INPUTS.values()}
            (folder / FIRST).write_text(json.dumps(found) + "\n", "utf-8")
    for label, file in INPUTS.items():
        score = Score((case.name, json.loads((case / FIRST).read_bytes())[file], truth_of(case)) for case in folders)
        figures = (f"{name} {cell}" for name, cell in zip(["Cases", *FIGURES], score.cells(), strict=True) if cell)
        yield f"{label}: {', '.join(figures)}"
        yield from (f"  {fault}" for fault in score.faults)
        for c in sorted(score.claims, key=lambda claim: -claim.error)[:WORST]:
            yield f"  {c.case}, {c.action}: {c.expected:.0%} ({c.low:.0%} to {c.high:.0%}), measured {c.measured:.0%}"


if __name__ == "__main__":
    named = [FIXTURES / "programs" / name for name in sys.argv[1:]]
    if missing := [case.name for case in named if not (case / "truth.json").exists()]:
        print(f"Not recorded: {', '.join(missing)}")
    if not (named := [case for case in named if case.name not in missing]):
        sys.exit(__doc__)
    print(*first_score(named), sep="\n")
