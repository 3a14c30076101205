"""The sentences about an inference server."""

import math

from advisor.common.words import Markdown, count, duration, percent, significant
from advisor.results.serving import Load, Serving

_KEPT_UP = 0.7, 1.15  # served over offered; a run lasts a little longer than its sending, and arrivals are random


def verdict(load: Load) -> str:
    if load.bottleneck is None:
        return "The responses were not streamed, so only whole requests were timed"
    if load.bottleneck == "queue":
        if load.offered_rate and load.overloaded:
            served = significant(load.served_rate, 2)
            return f"Requests queue: {count(load.offered_rate)} a second are offered, and {served} are served"
        return f"Requests queue, for at least {percent(load.queue_ns / load.request_ns)} of their time"
    first = load.first_token.mean / load.request_ns
    part, share = ("The wait for the first token", first) if load.bottleneck == "prefill" else ("Decoding", 1 - first)
    return f"{part} is {'nearly all' if percent(share) == percent(1) else percent(share)} of a request's time"


def _pace(load: Load, levels_off: bool) -> str:
    """What the throughput is a figure of."""
    served = load.served_rate / load.offered_rate if load.offered_rate else math.inf
    if served <= _KEPT_UP[1] and not load.saturated:
        spare = "; that is not its capacity" * (served >= _KEPT_UP[0] and not levels_off)
        return f", with {count(load.offered_rate)} request{'s' * (load.offered_rate != 1)} a second offered{spare}"
    return f", at a concurrency of {count(load.max_concurrency)}" if load.max_concurrency else ""


def opening(serving: Serving, load: Load, levels_off: bool) -> Markdown:
    later = f" and each later one {duration(serving.token_ns)} (TPOT)" if serving.token_ns else ""
    which = "a typical" if load.requests > 1 else "the one"
    latency = (
        f"For {which} request, the first token takes {duration(load.first_token.usual)} (TTFT){later}."
        if load.bottleneck
        else f"A typical request takes {duration(load.first_token.usual)}. The result prints that as TTFT, and its "
        "TPOT and ITL mean nothing. Run it again with streaming to tell queueing and prefill from decoding."
    )
    failed = f" {load.failed:,} of {load.failed + load.requests:,} requests failed." if load.failed else ""
    if load.requests == 1:
        rate = count(load.tokens_per_second)
        return Markdown(f"{latency} That is {rate} tokens a second for a single stream, and no load test.{failed}")
    rate = f"{count(load.tokens_per_second)} tokens a second{_pace(load, levels_off)}"
    return Markdown(f"{latency} In all, the server generates {rate}.{failed}")


def engine_line(serving: Serving) -> Markdown:
    """For the first screen."""
    main = max(serving.engine, key=lambda phase: phase.share)
    decode = next((phase for phase in serving.engine if phase.name == "decode"), None)
    kind = {"prefill": "Prefill", "mixed": "Prefill mixed with decode", "decode": "Decode"}[main.name]
    text = f"{kind} is {percent(main.share)} of the engine's recorded time."
    if decode and decode.tokens_per_second:
        text += (
            f" At a batch of {count(round(decode.batch, 1))}, a token takes {duration(decode.step_ns)} as recorded: "
            f"{count(decode.tokens_per_second)} tokens a second."
        )
    return Markdown(text)


def decode_floor(serving: Serving) -> Markdown:
    decode = next((phase.step_ns for phase in serving.engine if phase.name == "decode"), None)
    step = decode or (serving.load and serving.load.between_tokens.usual) or serving.token_ns
    if not (step and serving.floor_ns):
        return Markdown("")
    text = f"Reading the weights once takes {duration(serving.floor_ns)} at the GPU's peak bandwidth"
    if step < serving.floor_ns:
        return Markdown(
            f"{text}, yet a decode step takes {duration(step)}. `--model-size` is what one GPU reads in a step: "
            "its own shard, and only the experts that are used."
        )
    return Markdown(
        f"{text}, which is the floor of a decode step. The step takes {significant(step / serving.floor_ns, 2)} times "
        "that. The KV cache is read too, and is not in the floor."
    )
