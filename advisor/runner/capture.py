"""Times the unchanged program, and records its memory and a trace."""

import gzip
import pickle
import shutil
import tempfile
import time
import warnings
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile, schedule

from advisor.runner import changes
from advisor.runner.clock import Clock, Steps, steps_a_block
from advisor.runner.manifest import SNAPSHOT, TRACE, Folder, Record
from advisor.runner.patching import Call, wrapped
from advisor.runner.steps import Program, uncompiled

ROUNDS = 7
SLOW_STEP_NS = 500_000_000  # beyond this, fewer steps are timed and traced, to keep the wait and the trace short
SLOW_ROUNDS = 3
UNTRACED_STEPS, TRACED_STEPS = 2, 3
MEMORY_EVENTS = 100_000  # several steps of a large model, in tens of megabytes


def record_memory() -> None:
    """From the moment that the program first uses the GPU: it may yet choose its device and allocator."""
    # Stacks for frees are left out: taking one while an exception unwinds crashes activation checkpointing.
    torch.cuda._lazy_call(
        lambda: torch.cuda.memory._record_memory_history(context="alloc", stacks="python", max_entries=MEMORY_EVENTS)
    )


def stop_recording_memory() -> None:
    """It slows every allocation."""
    torch.cuda._lazy_call(lambda: torch.cuda.memory._record_memory_history(None))


def save_memory(folder: Folder) -> None:
    """The first snapshot stays, since only it has a history."""
    if torch.cuda.is_initialized() and not folder.file(SNAPSHOT).exists():
        folder.file(SNAPSHOT).write_bytes(pickle.dumps(torch.cuda.memory._snapshot()))
    stop_recording_memory()


def describe(program: Program, run: Record) -> None:
    run.torch, run.gpu = str(torch.__version__), torch.cuda.get_device_name() if program.on_gpu else None
    run.step, run.models = program.step, [type(uncompiled(model)).__name__ for model in program.models]
    run.yet_to_train = program.yet_to_train
    run.in_use, run.applicable = changes.survey(program)


def time_rounds(clock: Clock, step_ns: int, rounds: list[int], length: int = 1) -> Steps[None]:
    """Fills `rounds` as it goes, since the script may end at any step. `length` multiplies a round's steps."""
    rounds[:] = [step_ns]
    with clock.undisturbed():
        steps = steps_a_block((yield from clock.time(min(2, steps_a_block(step_ns)))))
        timed = []
        for _ in range(SLOW_ROUNDS if step_ns > SLOW_STEP_NS else ROUNDS):
            timed.append((yield from clock.time(steps * length)))
            rounds[:] = timed


def time_unchanged(program: Program, clock: Clock, run: Record, folder: Folder) -> Steps[None]:
    waits: list[int] = []

    def fetch(original: Call, iterator: Any) -> Any:
        start = time.perf_counter_ns()
        batch = original(iterator)
        waits.append(time.perf_counter_ns() - start)
        return batch

    with wrapped(torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", fetch):
        settled = yield from clock.settle()
    run.steady = settled.steady
    run.loading = round(clock.largest(sum(waits)) / settled.steps / settled.step_ns, 4)
    describe(program, run)
    save_memory(folder)
    if program.on_gpu:
        torch.cuda.reset_peak_memory_stats()
    run.doing = "timing"
    yield from time_rounds(clock, settled.step_ns, run.step_ns)
    if program.on_gpu:
        run.peak_bytes, run.reserved_bytes = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()


def record_trace(program: Program, clock: Clock, steps: int, **detail: bool) -> Steps[Any]:
    """A process stays slower once the profiler has attached, so nothing is timed after this."""
    activities = [ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if program.on_gpu else [])]
    warnings.filterwarnings("ignore", message=".*Profiler clears events")
    plan = schedule(wait=0, warmup=UNTRACED_STEPS, active=steps, repeat=1)
    with profile(activities=activities, schedule=plan, **detail) as recording, clock.undisturbed():
        for _ in range(UNTRACED_STEPS + steps):
            yield
            recording.step()
    return recording


def export(recording: Any, target: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="advisor-") as scratch:
        recording.export_chrome_trace(plain := f"{scratch}/trace.json")
        with open(plain, "rb") as source, gzip.open(target, "wb", compresslevel=1) as packed:
            shutil.copyfileobj(source, packed)


def trace(program: Program, clock: Clock, run: Record, folder: Folder) -> Steps[None]:
    run.doing = "profiling"
    steps = 1 if median(run.step_ns) > SLOW_STEP_NS else TRACED_STEPS
    recording = yield from record_trace(program, clock, steps, record_shapes=True, with_stack=True)
    export(recording, folder.file(TRACE))
    run.profiled = True
