"""Time to equal accuracy: the rules of one race."""

import multiprocessing
import resource
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import psutil

REPEATS = 5
SECONDS_OF_REPEATS = 1.5  # A job is repeated only while its runs total less than this.
BRIEF = 0.25  # Runs that total less go on, up to 20 times REPEATS: a new process is slow to settle.
LONG_RUN = 5  # A first run of so many seconds is not repeated.
MOST_LOOSENINGS = 8


@dataclass(frozen=True)
class Entry:
    """One contestant at one setting. `prepare` imports and converts, untimed, and returns the timed job."""

    name: str
    prepare: Callable[[], Callable[[], Any]]
    looser: Callable[[], "Entry"] | None = None


def ladder(name: str, prepare: Callable[[float], Any], tolerances: Sequence[float]) -> list[Entry]:
    """A peer at each of the tolerances, from the loosest. A race loosens that one further until it fails."""

    def entry(tol: float) -> Entry:
        return Entry(f"{name}, tol {tol:.3g}", partial(prepare, tol), lambda: entry(3 * tol))

    return [entry(tol) for tol in tolerances]


class TimeLimitError(Exception):
    """An entry ran for longer than it was allowed."""


class CrashError(Exception):
    """An entry raised an error, or its process died."""


@dataclass(frozen=True)
class Race:
    """`loss` recomputes, in float64, the objective or the error rate of what a job returns.

    Each peer is a ladder of entries from the loosest tolerance to the tightest; its fastest entry
    within `peer_slack` of the least loss seen counts. Slack is relative, unless `absolute`.
    List the likely winner first: later peers are stopped once they have clearly lost to it.
    """

    ours: Entry
    peers: Sequence[Sequence[Entry]]
    loss: Callable[[Any], float]
    our_slack: float = 1e-4
    peer_slack: float = 1e-4
    absolute: bool = False
    least: float = float("inf")  # The optimum's loss, where it is known.


@dataclass(frozen=True)
class Run:
    name: str
    seconds: float
    loss: float
    megabytes: float  # The growth of the process at its peak during the first run.


@dataclass(frozen=True)
class Outcome:
    ours: Run
    peer: Run | None  # None if no peer qualified.
    our_excess: float
    we_qualify: bool
    crashes: list[str]
    has_timeouts: bool


def hold(race: Race, patience: float, log: Callable[[str], None]) -> Outcome:
    """Run us, then each peer's ladder. No entry's run may take more than `patience` seconds."""
    ours = measure(race.ours, race.loss, 600)
    if ours.seconds >= LONG_RUN:  # It may have been compiling.
        ours = measure(race.ours, race.loss, 600)
    log(f"{ours.name}: {ours.seconds:.4g} s, loss {ours.loss:.10g}")
    runs, crashes, timeouts = [ours], [], []

    def excess(run: Run) -> float:
        least = min(race.least, *(other.loss for other in runs))
        return (run.loss - least) / (1 if race.absolute else abs(least))

    def fastest_peer() -> Run | None:
        qualified = [run for run in runs[1:] if excess(run) <= race.peer_slack]
        return min(qualified, key=lambda run: run.seconds, default=None)

    def attempt(entry: Entry) -> Run | None:
        leader = fastest_peer()
        allowed = patience if leader is None else min(patience, 1.2 * leader.seconds + 0.5)
        try:
            runs.append(run := measure(entry, race.loss, allowed))
        except TimeLimitError:
            timeouts.append(entry.name)
            return log(f"{entry.name}: no result in {allowed:.3g} s")
        except CrashError as error:
            crashes.append(entry.name)
            return log(f"{entry.name}: crashed, {error}")
        log(f"{run.name}: {run.seconds:.4g} s, excess {excess(run):.1e}")
        return run

    def falls_short(run: Run | None) -> bool:
        return run is not None and not excess(run) <= race.peer_slack

    for entry, *tighter in filter(None, race.peers):
        run, n_timeouts = attempt(entry), len(timeouts)
        if falls_short(run):
            for entry in tighter:
                leader = fastest_peer()
                if (leader and run.seconds > leader.seconds) or not falls_short(run := attempt(entry)):
                    break
            continue
        # The loosest setting qualified, or was too slow to show, so a still looser one may be the fastest.
        for _ in range(MOST_LOOSENINGS):
            if not entry.looser or entry.name in crashes or len(timeouts) > n_timeouts:
                break
            if falls_short(attempt(entry := entry.looser())):
                break
    is_close = excess(ours) <= race.our_slack
    return Outcome(ours, fastest_peer(), excess(ours), is_close, crashes, bool(timeouts))


def measure(entry: Entry, loss: Callable[[Any], Any], allowed: float, repeats: int = REPEATS) -> Run:
    """The best of several runs, in a process of its own, which can be stopped and leaves no threads."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_guarded, args=(entry, loss, repeats, sender))
    process.start()
    sender.close()

    def received() -> Any:
        if isinstance(message := receiver.recv(), CrashError):
            raise message
        return message

    try:
        received()
        if not receiver.poll(allowed):
            raise TimeLimitError(f"{entry.name} gave no result in {allowed:.3g} s")
        return received() and received()
    except EOFError:
        process.join()
        raise CrashError(f"its process ended with code {process.exitcode}") from None
    finally:
        with suppress(psutil.NoSuchProcess):  # A peer's own workers would go on, and slow the next run.
            for worker in psutil.Process(process.pid).children(recursive=True):
                worker.kill()
        process.kill()
        process.join()


def _guarded(entry: Entry, loss: Callable[[Any], Any], repeats: int, sender: Any) -> None:
    try:
        _time(entry, loss, repeats, sender)
    except Exception as error:
        sender.send(CrashError(repr(error)))


def _time(entry: Entry, loss: Callable[[Any], Any], repeats: int, sender: Any) -> None:
    warnings.simplefilter("ignore")
    job = entry.prepare()
    resident = psutil.Process().memory_info().rss
    sender.send("prepared")
    times: list[float] = []
    # The first run is the warm-up. It counts only where it is too long for warming up to matter.
    while len(times) <= 20 * repeats and min(times, default=0) < LONG_RUN:
        if sum(times[1:]) >= (SECONDS_OF_REPEATS if len(times) <= repeats else BRIEF):
            break
        started = perf_counter()
        result = job()
        times.append(perf_counter() - started)
        if len(times) == 1:
            peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            sender.send("ran once")
    sender.send(Run(entry.name, min(times), loss(result), max(0, peak - resident) / 1e6))
