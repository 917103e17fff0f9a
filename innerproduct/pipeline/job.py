"""A job, and its one file in the cache. The file's name is the job's key."""

from dataclasses import dataclass, field
from typing import Any

from innerproduct.pipeline.cache import entry_path


@dataclass
class Job:
    rule: str
    key: str
    task: str  # the function of tasks.py that does it
    title: str
    arguments: dict[str, Any] = field(default_factory=dict)
    needs: list[str] = field(default_factory=list)  # the files of other jobs
    group: str | None = None  # the model that it uses
    after: str | None = None  # the job before it in that model's queue
    priority: int = 0
    memory_mb: int = 1500

    @property
    def path(self) -> str:
        return entry_path(self.rule, self.key)
