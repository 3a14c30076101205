"""Score the estimates against the measured cases in fixtures/.

python -m benchmarks accuracy            remake docs/accuracy.md's figures and its plot
python -m benchmarks accuracy --check    fail if accuracy fell below the committed figures, or they are stale
"""

import re
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks import ROOT
from benchmarks.accuracy import planted, programs

PAGE, PLOT = ROOT / "docs/accuracy.md", ROOT / "docs/accuracy.svg"
TUNING = ROOT / "benchmarks/accuracy/tuning.md"  # figures that only serve to show a fall
EDGE = -0.25  # of the plot; larger losses are drawn there


def table(headings, rows):
    rule = ["---"] + ["--:"] * (len(headings) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows))


def section(scores, headings):
    rows = [[label, *score.cells()] for label, score in scores.items() if score.claims]
    if not rows:
        return ""
    faults = {}
    for label, score in scores.items():
        for fault in score.faults:
            faults.setdefault(fault, []).append(label)
    lines = [f"- {fault} ({', '.join(labels)})" for fault, labels in faults.items()]
    return "\n\n".join([table(["Input", "Cases", *headings], rows), "\n".join(lines)]).strip()


def plot(claims):
    def x(share):
        return round(140 + 320 * max(share, EDGE), 1)

    def y(share):
        return round(350 - 320 * max(share, EDGE), 1)

    parts = [
        '<rect width="490" height="480" fill="#fff"/>',
        '<path d="M60 430L460 30" stroke="#57606a" stroke-dasharray="4"/>',
    ]
    for tick in (-0.25, 0, 0.25, 0.5, 0.75, 1):
        parts += [
            f'<path d="M60 {y(tick)}H460M{x(tick)} 30V430" stroke="#e2e6ea"/>',
            f'<text x="52" y="{y(tick) + 4}" text-anchor="end">{tick:.0%}</text>',
            f'<text x="{x(tick)}" y="448" text-anchor="middle">{tick:.0%}</text>',
        ]
    for row, (name, colour, fill) in enumerate((("left out", "#8c97a3", "#fff"), ("unseen", "#c25a00", "#c25a00"))):
        for c in claims[name]:
            parts.append(f'<path d="M{x(c.measured)} {y(c.low)}V{y(c.high)}" stroke="{colour}"/>')
            parts.append(f'<circle cx="{x(c.measured)}" cy="{y(c.expected)}" r="3.5" fill="{fill}" stroke="{colour}"/>')
        parts.append(f'<circle cx="80" cy="{50 + 20 * row}" r="3.5" fill="{fill}" stroke="{colour}"/>')
        parts.append(f'<text x="90" y="{54 + 20 * row}">{name}</text>')
    parts.append('<text x="260" y="470" text-anchor="middle">Measured saving</text>')
    parts.append('<text transform="translate(14 230) rotate(-90)" text-anchor="middle">Predicted saving</text>')
    head = '<svg xmlns="http://www.w3.org/2000/svg" width="490" height="480" font-family="sans-serif" font-size="13">'
    return "\n".join([head, *parts, "</svg>\n"])


def block(name):
    return re.compile(rf"(<!-- {name} -->\n)(.*?)(\n<!-- end -->)", re.DOTALL)


def falls(old, new, known):
    def figures(text):
        rows = [line.strip("| ").split(" | ") for line in text.splitlines()[2:] if line.startswith("|")]
        return {
            (row[0], name): float(cell.rstrip("%"))
            for row in rows
            for name, cell in zip(known, row[2:], strict=False)
            if cell.strip()
        }

    before, after = figures(old), figures(new)
    for (label, name), value in before.items():
        more_is_better, slack = known[name]
        if (value - after[label, name] if more_is_better else after[label, name] - value) > slack + 1e-9:
            yield f"{label}: {name} went from {value} to {after[label, name]}"


def scored():
    """For each section of the page, its scores by input."""
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        jobs = {
            f"{kind}, {name}": {label: pool.submit(cases.scored, name, file) for label, file in cases.INPUTS.items()}
            for kind, cases in (("programs", programs), ("planted", planted))
            for name in cases.SETS
        }
        return {name: {label: job.result() for label, job in by_input.items()} for name, by_input in jobs.items()}


def main():
    scores, problems = scored(), []
    old = {page: page.read_text("utf-8") for page in (PAGE, TUNING)}
    new = dict(old)
    for name, by_input in scores.items():
        known = planted.FIGURES if name.startswith("planted") else programs.FIGURES
        text = section(by_input, [*known, *["`diff` error"] * (known is planted.FIGURES)])
        page = TUNING if name.endswith("tuning") else PAGE
        before = block(name).search(old[page])[2]
        problems += [f"Accuracy fell on {name}. {fall}" for fall in falls(before, text, known)]
        new[page] = block(name).sub(lambda found, text=text: found[1] + text + found[3], new[page])
        print(f"{name}\n{text}\n")
    print(*problems, sep="\n")
    picture = plot({name: scores[f"programs, {name}"]["torch trace"].claims for name in programs.SETS})
    if "--check" not in sys.argv:
        for page, text in (new | {PLOT: picture}).items():
            page.write_text(text, "utf-8")
    elif problems or new != old or PLOT.read_text("utf-8") != picture:
        sys.exit("Accuracy fell." if problems else "docs/accuracy.md is stale; run 'make accuracy'.")


if __name__ == "__main__":
    main()
