"""The part of the advice that speaks of prefill, decode and tokens."""

from collections.abc import Sequence
from typing import get_args

from advisor.model.run import Run
from advisor.model.serving import EngineSteps, Latency, LoadFacts, LoadTest, Phase
from advisor.results.serving import Bottleneck, EnginePhase, Load, Percentiles, Serving

_SECOND = 1e9
_LONG_QUEUE = 0.25  # of a request's time. It is a lower bound, and what a user waits through with nothing to read


def _total(values: list[tuple[int | None, int]]) -> int | None:
    """Of a figure a step, and the steps."""
    return None if any(value is None for value, _ in values) else sum((value or 0) * steps for value, steps in values)


def _phase(name: Phase, groups: list[EngineSteps], whole: float) -> EnginePhase:
    steps, time = sum(group.steps for group in groups), sum(group.time_ns for group in groups)
    tokens = _total([(group.batch.tokens, group.steps) for group in groups])
    done = _total([(group.batch.generated, group.steps) for group in groups]) if name == "decode" else tokens
    return EnginePhase(
        name=name,
        steps=steps,
        batch=round(sum(group.batch.requests * group.steps for group in groups) / steps, 2),
        tokens=round(tokens / steps, 2) if tokens else None,
        step_ns=round(time / steps),
        share=round(time / whole, 4),
        tokens_per_second=round(done * _SECOND / time, 2) if done else None,
    )


def _percentiles(latency: Latency) -> Percentiles:
    return Percentiles(**{name: round(time) if time else None for name, time in latency._asdict().items()})


def _bottleneck(facts: LoadFacts) -> Bottleneck:
    if facts.queue >= _LONG_QUEUE * facts.request:
        return "queue"
    return "prefill" if facts.first_token > facts.decoding else "decode"


def _load(test: LoadTest, facts: LoadFacts) -> Load:
    return Load(
        requests=test.requests,
        failed=test.failed,
        offered_rate=test.offered_rate,
        served_rate=facts.served,
        overloaded=facts.overloaded,
        saturated=facts.saturated,
        max_concurrency=test.max_concurrency,
        input_tokens=test.input_tokens and test.input_tokens / test.requests,
        output_tokens=test.output_tokens / test.requests,
        tokens_per_second=test.tokens_per_second,
        first_token=_percentiles(test.first_token),
        per_token=_percentiles(test.per_token),
        between_tokens=_percentiles(test.between_tokens),
        request_ns=round(facts.request),
        queue_ns=round(facts.queue),
        batch=round(facts.batch, 2),
        bottleneck=_bottleneck(facts) if test.streamed else None,
    )


def _of_engine(groups: Sequence[EngineSteps], floor_ns: int | None) -> Serving:
    whole = sum(group.time_ns for group in groups)
    by_phase = {name: [group for group in groups if group.batch.phase == name] for name in get_args(Phase)}
    phases = {name: _phase(name, members, whole) for name, members in by_phase.items() if members}
    decode = phases.get("decode")
    token_ns = decode.step_ns if decode and decode.tokens_per_second else None
    return Serving(token_ns=token_ns, floor_ns=floor_ns, engine=list(phases.values()))


def of(run: Run, model_bytes: float | None) -> Serving | None:
    bandwidth = run.step.gpu.bandwidth  # GB/s, so bytes a nanosecond
    floor_ns = round(model_bytes / bandwidth) if model_bytes and bandwidth else None
    if (test := run.profile.load) and (facts := run.step.load):
        return Serving(token_ns=round(facts.token or 0) or None, floor_ns=floor_ns, load=_load(test, facts))
    return _of_engine(run.engine, floor_ns) if run.engine else None
