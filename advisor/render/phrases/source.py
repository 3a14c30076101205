"""What was read."""

from pathlib import PurePath

from advisor.common.words import Markdown, code, count, duration, listing, plural
from advisor.render.phrases import headline
from advisor.results.advice import Advice
from advisor.results.step import Input

_NAMED_FILES = 2


def title(inputs: list[Input]) -> str:
    """Files are called `trace.json` or `before.txt`, and it is their folder that says of what."""
    paths = list(dict.fromkeys(PurePath(item.path) for item in inputs))
    folder = paths[0].parent.name.strip(".")
    if len(paths) > _NAMED_FILES:
        return f"{len(paths):,} files in {folder or 'one folder'}"
    names = listing(["standard input" if str(path) == "-" else path.name for path in paths])
    return f"{folder}/{names}" if folder else names


def line(advice: Advice, full: bool, heading: str = "") -> Markdown:
    """It ends the first screen, and `common.names.REPORT` knows a report by it."""
    baseline = advice.baseline
    parts: list[str] = [code(advice.run.script if advice.run else title(advice.inputs))]
    parts += [listing(sorted({item.format for item in advice.inputs}))] if full else []
    parts += [code(baseline.gpu)] if baseline.gpu else []
    parts += [plural(baseline.ranks, "rank")] if baseline.ranks and baseline.ranks > 1 else []
    if baseline.steps and baseline.profiled_step_ns:
        parts.append(plural(baseline.steps, "step") + f" of {duration(baseline.profiled_step_ns)} as profiled" * full)
    if headline.tells_mfu(advice) and (full or "MFU" in heading):
        parts.append(f"MFU against the 16-bit peak of {count(advice.limit.peak_tflops)} TFLOPS")
    if baseline.gpu_time_ns and full:
        parts.append(f"{duration(baseline.gpu_time_ns)} of GPU time in all")
    return Markdown(f"Source: {' · '.join(parts)} · advisor")
