"""What an inference server's profile or benchmark says in its own terms."""

from typing import Literal, NamedTuple

Phase = Literal["prefill", "mixed", "decode"]
AS_FAST = 0.96  # of a throughput, for another to be about the same


class Batch(NamedTuple):
    """What one step of the engine ran."""

    phase: Phase
    requests: int
    tokens: int | None  # that went through the model
    generated: int | None  # null where it is not one a request: in a prefill, or with speculation


class EngineSteps(NamedTuple):
    """Steps of one kind of batch."""

    batch: Batch
    steps: int
    time_ns: float  # of them all


class Latency(NamedTuple):
    mean_ns: float | None = None
    median_ns: float | None = None
    p99_ns: float | None = None


class LoadTest(NamedTuple):
    """One run of a serving benchmark, as its client saw it."""

    requests: int  # that succeeded
    failed: int
    duration_ns: float
    input_tokens: int | None
    output_tokens: int
    offered_rate: float | None  # requests a second; null if unlimited, or not stated
    max_concurrency: int | None
    first_token: Latency
    per_token: Latency  # a request's mean, after its first token
    between_tokens: Latency  # each gap by itself
    end_to_end: Latency
    streamed: bool  # if not, the first token came with all the others, and nothing is known of the later ones
    speculates: bool

    @property
    def tokens_per_second(self) -> float:
        return self.output_tokens * 1e9 / self.duration_ns


class LoadFacts(NamedTuple):
    """What follows from a `LoadTest`. `model/columns/` describes these, as `load`."""

    offered: float | None
    served: float
    overloaded: bool
    burst: bool
    saturated: bool
    concurrency: int | None
    prompt: float | None
    request: float
    first_token: float
    queue: float
    decoding: float
    batch: float
    token: float | None
    usual_gap: float | None
    long_gap: float | None
    stalls: float | None
