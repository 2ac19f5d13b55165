"""Ratios between calls timed in turn, so that a machine's slow moments fall on both."""

import re
import time
from collections.abc import Callable
from pathlib import Path

Call = Callable[[], object]

_SETTLE_SECONDS = 0.2  # for the other library's idle threads to stop spinning


def best_seconds(*calls: Call, turns: int = 5) -> list[float]:
    """Return each call's best time. Quick calls repeat within their turn."""
    best = [float("inf")] * len(calls)
    for _ in range(turns):
        for index, call in enumerate(calls):
            time.sleep(_SETTLE_SECONDS)
            turn_end = time.perf_counter() + 0.3
            while (start := time.perf_counter()) < turn_end:
                call()
                best[index] = min(best[index], time.perf_counter() - start)
    return best


def speedup(ours: Call, peer: Call, turns: int = 5) -> float:
    """Return how many times as fast `ours` is."""
    our_seconds, peer_seconds = best_seconds(ours, peer, turns=turns)
    return peer_seconds / our_seconds


def resident_megabytes(call: Call) -> tuple[float, float]:
    """Return the process's resident memory before `call`, and its peak during it."""
    status = Path("/proc/self/status")
    if not status.exists():
        raise NotImplementedError("measuring memory needs Linux")

    def peak() -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) * 1024 / 1e6

    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = peak()
    call()
    return before, peak()


def in_unit(unit: str) -> Callable[[Callable[..., float]], Callable[..., float]]:
    """Give an asv `track_` method its unit."""

    def label(method: Callable[..., float]) -> Callable[..., float]:
        method.unit = unit  # type: ignore[attr-defined]
        return method

    return label
