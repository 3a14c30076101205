"""Score the projections to another batch and another GPU against timed steps, beside two naive guesses.

    python -m benchmarks accuracy scaling            today's model, on every case
    python -m benchmarks accuracy scaling NAME...    store the projections of new cases, and print their first score

"All scales" takes the step to follow the batch, or the memory's bandwidth.
"""

import json
import sys
from statistics import mean

import advisor
from advisor.hardware.gpus import look_up
from benchmarks import FIXTURES
from benchmarks.accuracy.programs import FIRST

CASES = FIXTURES / "scaling"


def truth(case):
    return json.loads((case / "truth.json").read_text())


def questions(names):
    """The kind, the case, what is asked, the timed step in ms, and the factor if all scales."""
    for case in (case for case in sorted(CASES.glob("*/*/")) if case.name in names or not names):
        for scale in ("0.5", "2"):
            yield f"batch x {scale}", case, {"batch_scale": float(scale)}, truth(case)["step_ms"][scale], float(scale)
        for other in (other for other in CASES.glob(f"*/{case.name}") if other != case):
            old, new = look_up(truth(case)["gpu"]), look_up(truth(other)["gpu"])
            yield "other GPU", case, {"on_gpu": new.name}, truth(other)["step_ms"]["1"], old.bandwidth / new.bandwidth


def todays(case, asked):
    found = advisor.analyze(case / "trace.json.xz", step_time=f"{truth(case)['step_ms']['1']}ms", **asked).projection
    return [time / 1e6 for time in (found.step_low_ns, found.step_ns, found.step_high_ns)]


def first(case, asked):
    stored, key = json.loads((case / FIRST).read_bytes()) if (case / FIRST).exists() else {}, str(*asked.values())
    if key not in stored:  # a first projection is never replaced
        stored[key] = todays(case, asked)
        (case / FIRST).write_text(json.dumps(stored) + "\n", "utf-8")
    return stored[key]


def main():
    scores, names = {}, sys.argv[1:]
    for kind, case, asked, timed, factor in questions(names):
        today, (low, likely, high) = truth(case)["step_ms"]["1"], (first if names else todays)(case, asked)
        errors = [abs(guess / timed - 1) for guess in (likely, today, today * factor)]
        scores.setdefault(kind, []).append([*errors, low <= timed <= high])
        print(f"{kind:12}{case.parent.name:6}{case.name:24}{timed:7.1f} ms timed, {likely:7.1f} projected")
    for kind, rows in scores.items():
        ours, same, scaled, covered = map(mean, zip(*rows, strict=True))
        naive = f"nothing changes {same:.1%}, all scales {scaled:.1%}"
        print(f"{kind}: {len(rows)} steps, off by {ours:.1%}, in range {covered:.0%}; {naive}")


if __name__ == "__main__":
    main()
