"""Whatever the profile, what a report says in one place is what it says in another. Only its text is read."""

import re

import pytest

import advisor
from advisor.render import agenda
from tests.paths import FIXTURES, MEASURED
from tests.synthetic import mixture

REAL = [
    MEASURED / "mixed-language-model/before.trace.json.xz",
    MEASURED / "mixed-language-model/before.table.txt",
    MEASURED / "serial-loader/before.trace.json.xz",
    MEASURED / "sinkhorn-router/before.top20.txt",
    MEASURED / "busy-gpu-item/before.nsys.txt",
    MEASURED / "nchw-resnet/before.table.txt",
    FIXTURES / "memory/healthy/unet/before.shapes-trace.json.xz",
    FIXTURES / "generated/straggler",
]
UNITS = {"s": 1e9, "ms": 1e6, "µs": 1e3, "ns": 1}
TIME = r"([\d,.]+) (s|ms|µs|ns)\b"
CLAIM = (
    r"(?P<today>[\d.,]+ [mµn]?s)\b.*\. (?P<changes>\w+) changes? should bring it to (?P<after>\*\*.*?\*\*(?: \(.*?\))?)"
)
NUMBERS = ["No", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight"]


@pytest.fixture(scope="module", params=[*REAL, *range(10)], ids=lambda case: "-".join(str(case).split("/")[-2:]))
def advice(request, tmp_path_factory):
    case = request.param
    return advisor.analyze(mixture(case, tmp_path_factory.mktemp("trace")) if isinstance(case, int) else case)


def time_in(text):
    number, unit = re.search(TIME, text).groups()
    return float(number.replace(",", "")) * UNITS[unit]


def plan_of(text):
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"(?m)^\| (?:#|\d+) \|.*", text)]
    columns = [name.split(",")[0] for name in rows[0]] if rows else []
    return [row for cells in rows[1:] if (row := dict(zip(columns, cells, strict=True)))["Saves"] != "not estimated"]


def test_the_waterfall_adds_up_to_the_step(advice):
    total = sum(part.time_ns for part in advice.waterfall)
    assert total == pytest.approx(advice.baseline.step_ns or 0, abs=len(advice.waterfall))


def test_the_headline_is_the_table_added_up(advice):
    text = advice.to_markdown(brief=True)
    steps, claim = plan_of(text), re.search(CLAIM, text)
    assert len(steps) == (NUMBERS.index(claim["changes"]) if claim else 0)
    left = today = time_in(claim["today"]) if claim else None
    for step in steps:
        saved, share = time_in(step["Saves"]), float(re.search(r"([\d.]+)%", step["Saves"])[1]) / 100
        assert saved == pytest.approx(share * today, abs=0.1 * saved + 0.005 * today)  # each has two digits
        after = time_in(step.get("Step after", claim["after"]))
        assert after == pytest.approx(left - saved, abs=0.05 * (left + saved + after))
        left = after
    assert not claim or left == time_in(claim["after"])


def test_each_change_has_the_title_and_the_saving_of_its_row(advice):
    text = advice.to_markdown(top=20, full=True)
    for step in plan_of(text.split("\n## ")[0]):
        (section,) = re.findall(rf"(?s)\n## {step['#']}\. {re.escape(step['Change'])}\n(.*?)(?=\n## |\Z)", text)
        assert f"{step['Saves']} of " in section
    assert len(re.findall(r"(?m)^## \d+\. ", text)) == len(re.findall(r"(?m)^\| \d+ \|", text.split("\n## ")[0]))


def test_the_table_adds_up_to_the_step_and_the_title_quotes_it(advice):
    text = advice.to_markdown()
    rows = re.findall(rf"(?m)^\| ([^|]+) \| ({TIME}) \| ([\d.]+)% \|", text.split("## Where")[1].split("\n## ")[0])
    assert sum(time_in(row[1]) for row in rows) == pytest.approx(advice.baseline.basis_ns, rel=0.015)
    assert all(abs(100 * time_in(row[1]) / advice.baseline.basis_ns - float(row[-1])) < 1 for row in rows)
    if named := re.match(r"# .*: (\d+)% of the step goes to ([a-z ]+)\n", text):
        assert {row[0].lower(): row[-1] for row in rows}.get(named[2], named[1]) == named[1]


def test_the_gpus_idle_time_has_one_value(advice):
    text = advice.to_markdown()
    said = re.findall(
        r"(?m)^# .*idle for (\d+)%|^\| GPU idle \| [^|]+ \| (\d+)%|^(?!\*After).*idle for (\d+)% of the time", text
    )
    assert len({"".join(groups) for groups in said}) <= 1


def test_the_parts_of_a_saving_are_no_more_than_the_whole(advice):
    text = advice.to_markdown(top=20)
    for step in plan_of(text.split("\n## ")[0]):
        parts = re.search(r"Most of the saving is in (.*\))\.", text.split(f"\n## {step['#']}. ")[1].split("\n## ")[0])
        total = sum(map(time_in, re.findall(r"\(.*?\)", parts[1]))) if parts else 0
        assert total <= 1.1 * time_in(step["Saves"])


def test_the_default_is_part_of_the_full_report_and_has_no_dialect(advice):
    short, full = advice.to_markdown(), advice.to_markdown(full=True)
    assert set(re.findall(r"(?m)^#+ .*", short)) <= set(re.findall(r"(?m)^#+ .*", full))
    assert not re.search(r"(?i)\b(?<!dot.)(products?|roofs?)\b", re.sub(r"`.*?`", "", full))


def test_both_sides_of_the_chart_add_up_to_the_step(advice):
    chart = re.search(r"(?s)```text\n(.*?)\n```", advice.to_markdown(full=True))[1].splitlines()
    split = chart[0].index("CPU")
    for side in filter(any, ([line[:split] for line in chart[1:]], [line[split:] for line in chart[1:]])):
        bars = [(time_in(line), int(re.search(r"(\d+)%", line)[1])) for line in side if line.strip()]
        assert sum(time for time, _ in bars) == pytest.approx(advice.baseline.basis_ns, rel=0.015)
        assert all(abs(100 * time / advice.baseline.basis_ns - share) < 1 for time, share in bars)


def test_no_change_is_both_advised_and_skipped(advice):
    lines = re.findall(r"(?m)^- \*\*(?:Skip|May help).*", advice.to_markdown(full=True))
    text = " ".join(lines).lower()
    assert {step.action for step in advice.plan}.isdisjoint(re.findall(r"`([\w-]+)`", text))
    assert {step.title.lower() for step in advice.plan}.isdisjoint(re.split(r"\*\* |; |\. ", text))


def test_the_pictures_show_the_times_of_the_text(advice):
    claim = re.search(CLAIM, advice.to_markdown())
    page = advice.to_html()
    assert set(re.findall(r"After the plan: (.*?)<", page)) == ({claim["after"].replace("*", "")} if claim else set())
    assert all(today in advice.to_markdown(brief=True) for today in re.findall(r"Today: (.*?)<", page))


def test_it_is_short(advice):
    assert advice.to_markdown(brief=True).count("\n") <= 25
    assert advice.to_markdown().count("\n") < 100
    assert advice.to_markdown(full=True).count("\n") < 220


def test_nothing_to_fix_needs_evidence(advice):
    text = advice.to_markdown(brief=True)
    assert ("nothing to fix" in text) <= advice.limit.all_clear
    assert advice.plan or advice.limit.all_clear or "**Unknown:**" in text or agenda.of(advice).leads
