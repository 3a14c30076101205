"""Refit the constants and the ranges to the cases in fixtures/, and estimate each program without its own timings.

    python -m benchmarks accuracy refit

It rewrites calibration.toml and ranges.toml in rules/tables, and left-out.json here. It starts from each constant's
`prior`, so a second run changes nothing. `python -m benchmarks accuracy` then remakes the figures.
"""

import json
import re
import sys
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from advisor.planning import uncertainty
from benchmarks import FIXTURES, ROOT
from benchmarks.accuracy import cases, fitting, programs

CALIBRATION, RANGES = ROOT / "rules/tables/calibration.toml", ROOT / "rules/tables/ranges.toml"
MOVES, CITED = 0.005, 6  # what one deviation of a constant must do to a case's estimate; and the most cases to name
MISSED = 0.22  # the part of savings that a range is meant to leave out, before the leeway
# The constants' own ranges are all that warns of a risk which few programs have shown, so a good part is always kept.
KEPT, MARGINS = np.arange(0.4, 1.01, 0.05), np.arange(0, 0.2, 0.005)


class Miss(NamedTuple):
    case: str
    kind: str
    measured: float
    saving: tuple[float, float, float]  # with the range that the constants alone give
    can_cost: bool


def misses(own):
    for case in own:
        low, expected, high = saving = tuple(dict(case.estimator.saving(case.change())).values())
        if high - low > programs.LEEWAY and max(abs(expected), abs(case.measured)) >= programs.MATERIAL:
            kind, can_cost = uncertainty.kind_of(case.estimator.model), case.change()("low").can_cost
            yield Miss(case.case.name, kind, case.measured, saving, can_cost)


@cache
def _tried(miss):
    """For each choice of the two widths, the interval score: the range's width, and a price for how far it misses."""
    ends = [uncertainty.fitted_range(*miss.saving, miss.can_cost, *widths) for widths in product(KEPT, MARGINS)]
    low, high = np.array(ends).T
    return high - low + 2 / MISSED * np.abs(miss.measured - np.clip(miss.measured, low, high))


def ranges(every):
    """For each kind of step, the ranges with the best score."""
    table, every = {}, list(every)
    for kind in sorted({miss.kind for miss in every}):
        best = np.argmin(np.mean([_tried(miss) for miss in every if miss.kind == kind], axis=0))
        kept, margin = list(product(KEPT, MARGINS))[best]
        table[kind] = {"kept": round(float(kept), 2), "margin": round(float(margin), 3)}
    return table


def cited(fit):
    for column, constant in enumerate(fit.constants):
        moves = fit.moved_by(column)
        folders = [case for case in sorted(moves, key=moves.get, reverse=True)[:CITED] if moves[case] >= MOVES]
        yield constant.name, sorted(case.relative_to(FIXTURES).as_posix() for case in folders)


def with_constants(text, values, citing):
    for name, value in values.items():
        for key, new in (("expected", f"{value:g}"), ("cases", json.dumps(citing[name]))):
            text = re.sub(rf"(?m)(^\[{name}\]\n(?:.+\n)*?{key} = ).*", rf"\g<1>{new}", text)
    return text


def with_ranges(text, table):
    for kind, cell in table.items():
        text = re.sub(rf"(?m)^{kind} = .*", f"{kind} = {{ kept = {cell['kept']}, margin = {cell['margin']} }}", text)
    return text


def main():
    fit = fitting.Fit(cases.every())
    citing = dict(cited(fit))
    if idle := [name for name, folders in citing.items() if not folders]:
        sys.exit(f"No case moves {', '.join(idle)}. Record one, or derive the constant and remove it.")
    without, every = {case: fit.values(fit.without(case)) for case in programs.cases()}, []
    widths = uncertainty.ranges()
    timed = [each for each in fit.cases if isinstance(each, cases.Time) and each.action in widths["actions"]]
    widths.update(dict.fromkeys(widths.keys() - {"actions"}, {"kept": 1, "margin": 0}))
    for case, values in without.items():
        fitting.use(values)
        every += misses(each for each in timed if each.case == case)
    left_out = {}
    for case, values in without.items():
        fitting.use(values)
        widths.update(ranges(miss for miss in every if miss.case != case.name))
        left_out[case.name] = {file: programs.todays(case, file) for file in programs.INPUTS.values()}
    CALIBRATION.write_text(with_constants(CALIBRATION.read_text("utf-8"), fit.values(fit.at), citing), "utf-8")
    RANGES.write_text(with_ranges(RANGES.read_text("utf-8"), ranges(every)), "utf-8")
    programs.store(programs.LEFT_OUT, left_out)
    print(f"Fitted {len(fit.constants)} constants to {len(fit.cases)} estimates of {fit.weights.sum():.0f} savings.")


if __name__ == "__main__":
    main()
