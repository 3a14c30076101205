"""Times steps. Each `yield` lets the program run one step."""

import math
import threading
import time
import weakref
from collections import Counter, defaultdict
from collections.abc import Generator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise
from statistics import median
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.utils.data import dataloader

from advisor.actions.switch import Program, has_compiled, has_ranks
from advisor.actions.wrapping import Call, wrapped

_T = TypeVar("_T")
Steps = Generator[None, None, _T]

BLOCK_NS = 120_000_000  # long enough to dwarf the wait for the GPU at each end
MOST_STEPS_A_BLOCK = 100
WINDOW = 3  # steps whose median is compared with that of the steps before
STILL_FALLING = 0.9  # a window that takes less than this share of the last is still warming up
FEEDING = 0.15  # a dataset that fewer steps draw on than this, against the most used one, is for other work
PACED_TURNS = 4  # batches from each worker
MOST_WINDOWS = 12  # a program that recompiles for ever never settles


@dataclass(frozen=True)
class Settled:
    step_ns: int
    extra_ns: int  # what the first steps took beyond that
    steady: bool


def steps_a_block(step_ns: float) -> int:
    return max(1, min(MOST_STEPS_A_BLOCK, round(BLOCK_NS / step_ns)))


def _waited_for_a_core_ns() -> int:
    """By this thread so far. Only Linux tells."""
    try:
        with open("/proc/thread-self/schedstat", "rb") as file:
            return int(file.read().split()[1])
    except (OSError, IndexError, ValueError):
        return 0


def _group() -> tuple[Any, str]:
    """The ranks' group and its device. One of our own keeps our calls out of the job's queue, if gloo can make it."""
    if not (has_ranks() and dist.get_world_size() > 1):
        return None, "cpu"
    try:
        return dist.new_group(backend="gloo"), "cpu"
    except (RuntimeError, ValueError):
        return dist.group.WORLD, "cpu" if "gloo" in dist.get_backend() else "cuda"


class Clock(ExitStack):
    """All ranks get the same readings, so that they take the same decisions. It also times the waits for data."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._program, self._gpus = program, program.gpus
        self._ranks, self._device = _group()
        # By dataset: the wait in all; the wait and the batches in the last block; and the steps that drew on it.
        self._waits, self._waited, self._batches = Counter[int](), Counter[int](), Counter[int]()
        self._draws = defaultdict[int, set[int]](set)
        self._iterators = weakref.WeakValueDictionary[int, Any]()
        self._step, self._batches_a_step = 0, 1
        self._waiting = False
        self.loading = 0.0  # the share of the last block that was spent waiting for data
        self.crowded = 0.0  # and for a free core
        self.host_ns: list[int] = []  # each step of the last block, as the host saw it
        self.enter_context(wrapped(dataloader._BaseDataLoaderIter, "__next__", self._wait))
        self.enter_context(wrapped(dataloader.DataLoader, "__iter__", self._wait))

    def _wait(self, original: Call, source: Any) -> Any:
        if self._waiting or threading.current_thread() is not threading.main_thread():
            return original(source)
        begins = isinstance(source, dataloader.DataLoader)
        self._waiting, start = True, time.perf_counter_ns()
        try:
            return original(source)
        finally:
            self._waiting, waited = False, time.perf_counter_ns() - start
            dataset = id(source.dataset if begins else source._dataset)
            self._waits[dataset] += waited
            self._waited[dataset] += waited
            self._batches[dataset] += not begins
            self._draws[dataset].add(self._step)
            if isinstance(source, dataloader._BaseDataLoaderIter):
                self._iterators[dataset] = source

    @property
    def _feeding(self) -> list[int]:
        """The datasets that feed the steps. A validation draws all its batches between two of them."""
        most = max(map(len, self._draws.values()), default=0)
        return [dataset for dataset, steps in self._draws.items() if len(steps) >= FEEDING * most]

    @property
    def slowest_loader(self) -> Any:
        used = (loader for loader in self._program.loaders if id(loader.dataset) in self._feeding)
        return max(used, key=lambda loader: self._waits[id(loader.dataset)], default=None)

    def _in_steps(self, batches: int) -> Fraction:
        return Fraction(batches, self._batches_a_step)

    @property
    def loader_period(self) -> int:
        """Workers that cannot keep up deliver one batch each, all at about the same time."""
        loader = self.slowest_loader
        return self.largest(self._in_steps(loader.num_workers).numerator if loader is not None else 0) or 1

    @property
    def queued_steps(self) -> int:
        """How many can live off the batches that workers fetch ahead."""
        loader = self.slowest_loader
        batches = loader.num_workers * (loader.prefetch_factor or 0) if loader is not None else 0
        return self.largest(math.ceil(self._in_steps(batches)))

    def pace_ns(self) -> int | None:
        """The shortest step that the loader's workers could feed. It uses up the script's batches, so it comes last."""
        loader = self.slowest_loader
        if loader is None or not loader.num_workers or isinstance(loader.dataset, torch.utils.data.IterableDataset):
            return None
        queued, timed = loader.num_workers * (loader.prefetch_factor + 1), PACED_TURNS * loader.num_workers
        with self.undisturbed(), suppress(Exception):  # a bad sample is no reason to lose the recording
            batches = islice(self._iterators[id(loader.dataset)], queued + timed)
            if len(times := [time.perf_counter_ns() for _ in batches]) == queued + timed:
                return int((times[-1] - times[queued - 1]) / timed * self._batches_a_step)
        return None

    def undisturbed(self) -> AbstractContextManager[None]:
        """Encloses all that is measured. A benchmark that shares one machine among scripts takes turns here."""
        return nullcontext()

    def largest(self, value: int) -> int:
        """Among the ranks."""
        if self._ranks is None:
            return value
        values = torch.tensor(value, dtype=torch.int64, device=self._device)
        dist.all_reduce(values, dist.ReduceOp.MAX, self._ranks)
        return int(values)

    def _now(self) -> int:
        for gpu in self._gpus:
            torch.cuda.synchronize(gpu)
        return time.perf_counter_ns()

    def time(self, steps: int) -> Steps[int]:
        self._batches, self._waited = Counter(), Counter()
        queued = _waited_for_a_core_ns()
        moments = [self._now()]
        for _ in range(steps):
            self._step += 1
            yield
            moments.append(time.perf_counter_ns())
        total = self._now() - moments[0]
        self.crowded = min(1.0, max(0, _waited_for_a_core_ns() - queued) / total)
        self.host_ns = [end - start for start, end in pairwise(moments)]
        self._batches_a_step = max(1, round(sum(self._batches[dataset] for dataset in self._feeding) / steps))
        waited = sum(self._waited[dataset] for dataset in self._feeding)
        self.loading = self.largest(waited * 10_000 // total) / 10_000
        return self.largest(total // steps)

    def settle(self) -> Steps[Settled]:
        """Runs until nothing compiles and the steps have stopped getting faster."""
        times: list[int] = []
        last, size, steady = None, WINDOW, False
        for _ in range(MOST_WINDOWS):
            graphs = has_compiled()
            for _ in range(size):
                times.append((yield from self.time(1)))
            step = int(median(times[-size:]))
            compiled = self.largest(has_compiled() - graphs)
            if steady := not compiled and last is not None and step >= STILL_FALLING * last:
                break
            last, size = step, min(WINDOW, steps_a_block(step / WINDOW))
        return Settled(step, max(0, sum(times) - step * len(times)), steady)
