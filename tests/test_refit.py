"""The fit of the constants and of the ranges, on cases whose answers are known."""

import copy
import random
import tomllib
from dataclasses import dataclass, replace

import pytest

from advisor.actions import physics
from advisor.planning import uncertainty
from benchmarks import FIXTURES

pytest.importorskip("scipy")

from benchmarks.accuracy import cases, fitting, refit
from benchmarks.accuracy.refit import Miss


@pytest.fixture(autouse=True)
def constants_put_back():
    before = copy.deepcopy(physics.fitted())
    yield
    fitting.use({name: constant["expected"] for name, constant in before.items()})


@dataclass(eq=False)
class Convolutions:
    """A step that spends `share` of its time in them."""

    case: str
    share: float
    measured: float
    noise: float = 0
    reads = frozenset({"half_convolution"})

    def expected(self):
        return self.share * (1 - 1 / physics.constants("expected")["half_convolution"])


def timed(speedup, count=150):
    shares = [random.Random(seed).uniform(0.3, 0.9) for seed in range(count)]
    return [Convolutions(str(seed), share, share * (1 - 1 / speedup)) for seed, share in enumerate(shares)]


@pytest.mark.parametrize("speedup", [1.6, 2.4])
def test_a_constant_is_recovered_despite_a_wild_case_and_the_others_keep_their_priors(speedup):
    fit = fitting.Fit([*timed(speedup), Convolutions("wild", 0.5, -2.0)])
    values = fit.values(fit.at)
    assert values.pop("half_convolution") == pytest.approx(speedup, rel=0.03)
    assert values == {name: physics.fitted()[name]["prior"] for name in values}


def test_noisy_timings_count_for_less():
    fit = fitting.Fit([*timed(1.6), *(replace(case, case=f"noisy {case.case}", noise=0.3) for case in timed(2.4))])
    assert fit.values(fit.at)["half_convolution"] == pytest.approx(1.6, rel=0.05)


def test_a_constant_stays_within_its_low_and_high():
    fit = fitting.Fit(timed(9))
    assert fit.values(fit.at)["half_convolution"] == physics.fitted()["half_convolution"]["high"]


def test_a_case_that_is_left_out_has_no_say():
    fit, prior = fitting.Fit(timed(1.5, count=1)), physics.fitted()["half_convolution"]["prior"]
    assert fit.values(fit.at)["half_convolution"] < prior
    assert fit.values(fit.without("0"))["half_convolution"] == prior


def test_a_stored_case_is_estimated_again_with_new_constants():
    case = next(each for each in cases.of_program(FIXTURES / "programs/upscale-frames") if each.action == "autocast")
    before = case.expected()
    fitting.use({"half_convolution": 1.0})
    assert "half_convolution" in case.reads and "compiled_traffic" not in case.reads
    assert case.expected() < before - 0.05


def missed_by(size, kind):
    return [Miss(str(number), kind, 0.5 + size * (-1) ** number, (0.5, 0.5, 0.5051), True) for number in range(10)]


def test_a_margin_is_what_the_misses_of_its_kind_of_step_call_for():
    wild = Miss("wild", "cpu_timeline", -2.0, (0.49, 0.5, 0.51), True)
    table = refit.ranges([*missed_by(0.05, "cpu_timeline"), wild, *missed_by(0.01, "gpu_timeline")])
    assert table["cpu_timeline"]["margin"] == 0.1  # of the half that is left
    assert table["gpu_timeline"]["margin"] == 0.02
    text = refit.RANGES.read_text("utf-8")
    assert tomllib.loads(refit.with_ranges(text, table)) == tomllib.loads(text) | table


@pytest.mark.parametrize(
    ("saving", "ends"),
    [
        ((0.01, 0.04, 0.1, False), (0, 0.166)),
        ((0.01, 0.04, 0.1, True), (-0.071, 0.166)),
        ((0, 0, 0, True), (0, 0)),
    ],
    ids=["cannot cost", "may cost", "changes nothing"],
)
def test_a_margin_shows_a_loss_only_where_the_change_can_cost_time(saving, ends):
    assert uncertainty.fitted_range(*saving, kept=0.5, margin=0.1) == pytest.approx(ends)


def test_a_refit_rewrites_only_a_constants_value_and_cases():
    text = refit.CALIBRATION.read_text("utf-8")
    expected = tomllib.loads(text)
    expected["cast_time"] |= {"expected": 0.125, "cases": ["programs/a"]}
    assert tomllib.loads(refit.with_constants(text, {"cast_time": 0.125}, {"cast_time": ["programs/a"]})) == expected


def test_each_constant_cites_cases_that_are_here_and_lies_in_its_range():
    for name, constant in physics.fitted().items():
        least, most = sorted([constant["low"], constant["high"]])
        assert least <= constant["expected"] <= most, name
        assert constant["cases"] and all((FIXTURES / case / "truth.json").exists() for case in constant["cases"]), name
