"""Everything about memory in one log: out-of-memory messages, the allocator's statistics, vLLM's start-up lines."""

from advisor.common.words import plural
from advisor.model.memory import Memory
from advisor.model.profile import Profile
from advisor.readers.formats.memory import kv_cache, messages, statistics
from advisor.readers.interface import Content


def _profile(text: str) -> Profile | None:
    warnings: list[str] = []
    failure, counters, cache = messages.read(text, warnings), statistics.read(text, warnings), kv_cache.read(text)
    if not (failure or counters or cache or warnings):
        return None
    if counters and counters.failures and not (failure or warnings):
        refused = plural(counters.failures, "allocation")
        warnings.append(f"The allocator has refused {refused}. If the program failed, give its error message too.")
    framework = "vllm" if cache else "jax" if failure and failure.allocator == "xla" else "pytorch"
    memory = Memory(None, failure, counters, cache, framework=framework, rocm=messages.from_rocm(text))
    name = "memory-summary" if counters else "vllm-log" if cache else "out-of-memory"
    return Profile("memory", "out-of-memory" if failure else name, memory=memory, warnings=warnings)


def read(content: Content) -> list[Profile]:
    starts = kv_cache.starts(content.text)
    for number, text in reversed(list(enumerate(starts, 1))):
        if profile := _profile(text):
            which = "The last" if number == len(starts) else f"Start {number}, the last with figures,"
            profile.warnings += [f"The log holds {len(starts)} starts of the server. {which} gives the memory."] * (
                len(starts) > 1
            )
            return [profile]
    return []
