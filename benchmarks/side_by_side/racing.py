"""Contenders in separate processes, timed in turns."""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

Step = Callable[[], int]  # finishes one piece of work, and says how many items it held
Contender = Callable[[], Step]

_PROCESSES = multiprocessing.get_context("spawn")


@dataclass
class Result:
    first_seconds: float  # from before the imports to the end of the first step
    rates: list[float] = field(default_factory=list)  # items a second, for each round
    megabytes: float = 0.0

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)


def race(
    contenders: Mapping[str, Contender], rounds: int, seconds: float, start_together: bool = False
) -> dict[str, Result]:
    """Only one contender works at a time. One that fails is reported and left out.

    `start_together` saves time where starting is slow, and spoils `first_seconds`.
    """
    pipes, results = {}, {}
    with ExitStack() as stack:

        def start(contender: Contender) -> Connection:
            ours, theirs = _PROCESSES.Pipe()
            process = _PROCESSES.Process(target=_work, args=(contender, theirs, seconds))
            process.start()
            stack.callback(process.join)
            stack.callback(ours.close)
            theirs.close()
            return ours

        started = ((name, start(contender)) for name, contender in contenders.items())
        for name, pipe in list(started) if start_together else started:
            try:
                results[name], pipes[name] = Result(pipe.recv()), pipe
            except EOFError:
                print(f"{name} failed, and is left out.", file=sys.stderr)
        for _ in range(rounds):
            for name, pipe in pipes.items():
                pipe.send(None)
                rate, results[name].megabytes = pipe.recv()
                results[name].rates.append(rate)
    return results


def run_apart(function: Callable[..., object], *arguments: object) -> Any:
    """Call a function in a process of its own, whose time and memory are no contender's."""
    with _PROCESSES.Pool(1) as pool:
        return pool.apply(function, arguments)


def _work(contender: Contender, pipe: Connection, seconds: float) -> None:
    start = time.perf_counter()
    step = contender()
    step()
    first_seconds = time.perf_counter() - start
    _rate(step, seconds)  # the warm-up
    pipe.send(first_seconds)
    with suppress(EOFError):
        while True:
            pipe.recv()
            pipe.send((_rate(step, seconds), _peak_megabytes()))


def _rate(step: Step, seconds: float) -> float:
    start, items = time.perf_counter(), step()
    while time.perf_counter() - start < seconds:
        items += step()
    return items / (time.perf_counter() - start)


def _peak_megabytes() -> float:
    """Of the host's memory, in this process or its largest child."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    unit = 1 if sys.platform == "darwin" else 1024
    return max(usage.ru_maxrss for usage in usages) * unit / 1e6
