"""How the runs of one input differ. They may do other work, so these sentences give no cause."""

from math import inf, isclose

from advisor.common.words import Markdown, code, count, duration, listing
from advisor.model.serving import AS_FAST
from advisor.render.phrases.amounts import capital, share
from advisor.results.step import ListedRun

_ROWS = 12
_SLOWER_HOST, _LONGER, _ALIKE = 2, 1.2, 0.1
_QUEUED = 5  # times the shortest wait for a first token


def name(run: ListedRun) -> str:
    return f"run {run.number}{f' ({code(run.name)})' if run.name else ''}"


def _most_tokens(runs: list[ListedRun]) -> ListedRun:
    return max(runs, key=lambda run: run.tokens_per_second or 0)


def shown(runs: list[ListedRun]) -> list[ListedRun]:
    best = _most_tokens(runs)
    return [run for run in runs if run.used or run is best or run.failed_share or run.number <= _ROWS]


def _load(run: ListedRun) -> tuple[float, float]:
    return run.offered_rate or inf, run.max_concurrency or inf


def saturation(runs: list[ListedRun]) -> str:
    """Where more of the same requests than in the run that is used only take longer."""
    used = next((run for run in runs if run.used), None)
    if not (used and used.tokens_per_second and used.served_rate and used.request_ns):
        return ""
    length = used.tokens_per_second / used.served_rate
    levels_off = used.tokens_per_second >= AS_FAST * (_most_tokens(runs).tokens_per_second or 0) and any(
        isclose((run.tokens_per_second or 0) / (run.served_rate or 1), length, rel_tol=_ALIKE)
        for run in runs
        if run.name == used.name and _load(run) > _load(used) and (run.request_ns or 0) > _LONGER * used.request_ns
    )
    return f"Throughput levels off at about {count(used.served_rate)} requests a second" * levels_off


def _failures(runs: list[ListedRun]) -> str:
    """The run that is used has a sentence of its own."""
    lost = [f"{share(run.failed_share)} in {name(run)}" for run in runs if run.failed_share and not run.used]
    return f" Some requests did not complete, and are in no figure: {listing(lost)}." if lost else ""


def _of_a_server(runs: list[ListedRun]) -> str:
    best = _most_tokens(runs)
    if all((run.tokens_per_second or 0) > AS_FAST * (best.tokens_per_second or 0) for run in runs):
        fast, slow = (pick(runs, key=lambda run: run.request_ns or 0) for pick in (min, max))
        times = f"{duration(fast.request_ns)} in {name(fast)} to {duration(slow.request_ns)} in {name(slow)}"
        return f"Throughput is about the same in all. The mean request takes from {times}."
    text = f"Throughput is highest in {name(best)}, at {count(best.tokens_per_second)} tokens a second."
    least = min(run.first_token_ns or 0 for run in runs)
    if least and (best.first_token_ns or 0) > _QUEUED * least:
        text += f" Its TTFT is {duration(best.first_token_ns)}, against {duration(least)} at best."
    return text


def _of_a_pair(first: ListedRun, second: ListedRun) -> str:
    if not (first.gpu_ns and second.gpu_ns):
        return ""
    longer, shorter = (first, second) if first.gpu_ns >= second.gpu_ns else (second, first)
    less = 1 - min(first.gpu_ns, second.gpu_ns) / max(first.gpu_ns, second.gpu_ns)
    text = f"{capital(name(shorter))} has {share(less)} less GPU time than {name(longer)}"
    times = (shorter.cpu_ns or 0) / longer.cpu_ns if longer.cpu_ns else 0
    return f"{text}, but {count(round(times, 1))} times its CPU time." if times > _SLOWER_HOST else f"{text}."


def compared(runs: list[ListedRun]) -> Markdown:
    more = f" The table has {len(shown(runs))} of the {len(runs)}." * (len(shown(runs)) < len(runs))
    match runs:
        case _ if all(run.tokens_per_second for run in runs):
            return Markdown(_of_a_server(runs) + _failures(runs) + more)
        case _ if tuned := [run for run in runs if run.tuner]:
            which = "Every run" if len(tuned) == len(runs) else capital(name(tuned[0]))
            return Markdown(
                f"{which} seems to hold {tuned[0].tuner}'s autotuning, so these times cannot be compared. "
                f"Record again after warm-up.{more}"
            )
        case [first, second]:
            return Markdown(_of_a_pair(first, second))
    return Markdown(more.strip())
