"""The runs of an input that holds several, side by side."""

from advisor.derive import serving
from advisor.model.profile import RunOutline
from advisor.results.step import ListedRun

_SECOND = 1e9


def _listed(number: int, run: RunOutline) -> ListedRun:
    row = ListedRun(
        number=number, used=run.used, name=run.name or None, gpu_ns=run.gpu_ns, cpu_ns=run.cpu_ns, tuner=run.tuner
    )
    if not (test := run.load):
        return row
    first, later = (each.median_ns for each in (test.first_token, test.per_token))
    return row.but(
        offered_rate=test.offered_rate,
        max_concurrency=test.max_concurrency,
        served_rate=test.requests * _SECOND / test.duration_ns,
        tokens_per_second=test.tokens_per_second,
        failed_share=test.failed / (test.failed + test.requests),
        request_ns=round(serving.facts(test).request),
        first_token_ns=first and round(first),
        per_token_ns=later and round(later),
    )


def of(runs: tuple[RunOutline, ...]) -> list[ListedRun]:
    return [_listed(number, run) for number, run in enumerate(runs, 1)]
