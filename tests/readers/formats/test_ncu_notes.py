import pytest

from advisor.errors import AdvisorError
from tests.readers.support import read

FIGURES = [
    ("Duration", "38.2 ms"),
    ("Grid Size", "16"),
    ("Block Size", "256"),
    ("Achieved Occupancy", "16.6%"),
    ("Compute (SM) Throughput", "3.1%"),
    ("Memory Throughput", "4.2%"),
    ("Waves Per SM", "0.09"),
]


def typed(line, case=str):
    return "ncu on simulate_kernel says:\n\n" + "".join(case(line.format(*figure)) + "\n" for figure in FIGURES)


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
@pytest.mark.parametrize("line", ["{}: {}", "- **{}**: {}", "| {} | {} |", "{}\t{}", "{} = {} (low)"])
def test_figures_as_people_retype_them(line, case):
    (kernel,) = read(typed(line, case)).entries()
    assert (kernel.name, kernel.time_ns, kernel.grid_blocks) == ("simulate_kernel", 38_200_000, 16)
    assert (kernel.occupancy, kernel.compute, kernel.memory, kernel.waves) == pytest.approx((0.166, 0.031, 0.042, 0.09))


def test_two_figures_on_a_line_are_not_one_kernels():
    with pytest.raises(AdvisorError):
        read(typed("| {0} | {1} | {1} |"))


def test_capitals_alone_are_enough():
    (kernel,) = read("DURATION: 38.2 MS\nGRID SIZE: 16\nACHIEVED OCCUPANCY: 16.6%\n").entries()
    assert (kernel.time_ns, kernel.occupancy) == (38_200_000, pytest.approx(0.166))
