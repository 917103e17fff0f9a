"""The jobs of a run. Each has one file in the cache, whose name is the job's key."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from innerproduct.base.hashes import Stamp
from innerproduct.pipeline.cache import entry_path


@dataclass(frozen=True)
class Plot:
    name: str  # of its file in steps/plots/
    function: str = "plot"
    across: list[Any] | None = None  # where several results are drawn together, the model or the pair of each
    borrowed: bool = False  # a shipped plot of a step that the user replaced, drawn only if the result suits it


@dataclass(kw_only=True)
class Job:
    rule: str
    key: str = ""
    title: str
    stamps: dict[str, Stamp] = field(default_factory=dict)  # of the files in the key, to check again after the work
    own_code: list[Path] = field(default_factory=list)  # the user's modules that it runs, in a process of its own
    needs: list[str] = field(default_factory=list)  # the files of other jobs
    models: list[str] = field(default_factory=list)  # those that it is about
    preload: list[str] = field(default_factory=list)  # modules to import once, before the workers are forked
    may_fail: bool = False  # the report is still built, and shows the failure
    shares_input: bool = False  # with a step of the user's, so that a value that does not suit it is no mistake
    plot: Plot | None = None
    earlier: dict[str, str] = field(default_factory=dict)  # the revisions that a change is measured from
    # The rest is for jobs that need torch. Those of one `worker` take turns in one process.
    worker: str | None = None
    loads: bool = False  # weights
    memory_mb: int = 500
    priority: int = 0

    @property
    def path(self) -> str:
        return entry_path(self.rule, self.key)


@dataclass(frozen=True)
class Machine:
    """Where the work is done. The first two can change the last bits of a result, and the third cannot."""

    device: str
    threads: int
    memory: int | None  # the bytes that one worker may take; by default, what is free
