"""Score the projections to another batch and another GPU against timed steps, beside two naive guesses.

    python -m benchmarks accuracy scaling [NAME ...]

"All scales" takes the step to follow the batch, or the memory's bandwidth.
"""

import json
import sys
from statistics import mean

import advisor
from advisor.hardware.gpus import look_up
from benchmarks import FIXTURES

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


def main():
    scores = {}
    for kind, case, asked, timed, factor in questions(sys.argv[1:]):
        today = truth(case)["step_ms"]["1"]
        found = advisor.analyze(case / "trace.json.xz", step_time=f"{today}ms", **asked).projection
        errors = [abs(guess / timed - 1) for guess in (found.step_ns / 1e6, today, today * factor)]
        scores.setdefault(kind, []).append([*errors, found.step_low_ns <= timed * 1e6 <= found.step_high_ns])
        print(f"{kind:12}{case.parent.name:6}{case.name:24}{timed:7.1f} ms timed, {found.step_ns / 1e6:7.1f} projected")
    for kind, rows in scores.items():
        ours, same, scaled, covered = map(mean, zip(*rows, strict=True))
        naive = f"nothing changes {same:.1%}, all scales {scaled:.1%}"
        print(f"{kind}: {len(rows)} steps, off by {ours:.1%}, in range {covered:.0%}; {naive}")


if __name__ == "__main__":
    main()
