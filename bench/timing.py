"""The same method as time_job() in workloads.R."""

import statistics
import time
from collections.abc import Callable

Job = Callable[[], object]
# For each mode: a job, the steps that it takes, and a wait.
Jobs = dict[str, tuple[Job, int, Job]]


def idle() -> object:
    return None


def microseconds(job: Job, wait: Job, seconds: float = 0.1, runs: int = 7) -> float:
    def seconds_per_call(calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            job()
        wait()
        return (time.perf_counter() - began) / calls

    calls, warm = 1, time.perf_counter() + 2 * seconds
    while time.perf_counter() < warm:
        calls = max(1, min(4 * calls, round(seconds / seconds_per_call(calls))))
    return 1e6 * statistics.median(seconds_per_call(calls) for _ in range(runs))
