"""Which of the ready jobs Snakemake may choose from.

Snakemake counts a resource only while a job runs. A worker holds its model between jobs too, and does one at a time.
"""

from collections.abc import Callable, Collection

from innerproduct.pipeline.jobs import Job


class Admission:
    def __init__(self, jobs: Collection[Job], most: int, memory_mb: int, dismiss: Callable[[str], None]) -> None:
        """`most` workers with torch may live at once, and together take `memory_mb`."""
        self._places = {job.key: place for place, job in enumerate(jobs)}
        self._memory: dict[str, int] = {}
        for job in jobs:
            if job.worker:
                self._memory[job.worker] = max(job.memory_mb, self._memory.get(job.worker, 0))
        self._most, self._budget, self._dismiss = most, memory_mb, dismiss
        self._living: set[str] = set()

    def offer(self, ready: Collection[Job], running: Collection[Job]) -> list[Job]:
        """Of the jobs that need torch, the next one of each worker that is idle, or that there is room to start."""
        busy = {job.worker for job in running if job.worker}
        firsts: dict[str, Job] = {}
        for job in sorted(ready, key=lambda job: (-job.priority, self._places[job.key])):
            if job.worker and job.worker not in busy:
                firsts.setdefault(job.worker, job)
        for finished in self._living - busy - firsts.keys():
            self._living.remove(finished)
            self._dismiss(finished)
        for name in [name for name in firsts if name not in self._living]:
            taken = sum(self._memory[worker] for worker in (*self._living, name))
            if not self._living or (len(self._living) < self._most and taken <= self._budget):
                self._living.add(name)
        return [job for name, job in firsts.items() if name in self._living]
