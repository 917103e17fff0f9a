"""The jobs of a run. Each has one file in the cache, whose name is the job's key."""

from dataclasses import dataclass, field
from typing import Any

from innerproduct.base.hashes import Stamp
from innerproduct.pipeline.cache import entry_path


@dataclass(kw_only=True)
class Job:
    rule: str
    key: str
    title: str
    stamps: dict[str, Stamp]  # of the files that the key stands for, to check them again after the work
    needs: list[str] = field(default_factory=list)  # the files of other jobs
    models: list[str] = field(default_factory=list)  # those that it is about
    preload: list[str] = field(default_factory=list)  # modules to import once, before the workers are forked
    may_fail: bool = False  # the report is still built, and shows the failure
    # The rest is for jobs that need torch. Those of one `worker` take turns in one process.
    worker: str | None = None
    loads: bool = False  # weights
    memory_mb: int = 500
    priority: int = 0

    @property
    def path(self) -> str:
        return entry_path(self.rule, self.key)


@dataclass(kw_only=True)
class PlotJob(Job):
    name: str  # of its file in steps/plots/
    function: str = "plot"
    across: list[Any] | None = None  # where several results are drawn together, the model or the pair of each


@dataclass(frozen=True)
class Machine:
    """Where the work is done. The first two can change the last bits of a result, and the third cannot."""

    device: str
    threads: int
    memory: int | None  # the bytes that one worker may take; by default, what is free
