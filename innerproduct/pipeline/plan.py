"""A run's jobs, where their results go, and what they read."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from innerproduct.base.hashes import Stamp
from innerproduct.base.paths import PACKAGE
from innerproduct.pipeline.cache import load
from innerproduct.pipeline.depfile import Depfile
from innerproduct.pipeline.jobs import Job, Machine
from innerproduct.results.collect import Contents
from innerproduct.sources.source import Source


@dataclass
class Plan:
    sources: dict[str, Source]
    machine: Machine
    contents: Contents
    claims_files: list[Path]
    compare_text: str | None
    input_files: dict[str, Path] = field(default_factory=dict)  # by the name that an input gives
    jobs: dict[str, Job] = field(default_factory=dict)  # by key
    # For each folder under results/, the entries whose tables and figures go there.
    layout: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    numbers: str = ""  # the entry that becomes numbers.json
    report: str = ""
    key: str = ""  # of all that is published

    def pending(self) -> list[Job]:
        return [job for job in self.jobs.values() if not Path(job.path).exists()]

    def stamps(self) -> dict[str, Stamp]:
        return {path: stamp for job in self.jobs.values() for path, stamp in job.stamps.items()}

    def files_read(self) -> set[Path]:
        """Once the jobs have run: the user's code that they ran, and the user's data and templates that they opened."""
        files = {file for job in self.jobs.values() for file in job.own_code}
        files |= {Path(name).absolute() for _, depfile in self._depfiles() for name in depfile.opened}
        files |= {Path(name).absolute() for name in load(self.report).numbers["templates"]}
        of_models = {Path(name) for source in self.sources.values() for name in _files_of(source)}
        return {file for file in files - of_models if file.is_file() and not file.is_relative_to(PACKAGE)}

    def uncached(self) -> list[str]:
        """The jobs of which not all that they read is known."""
        return [job.title for job, depfile in self._depfiles() if depfile.uncached]

    def _depfiles(self) -> list[tuple[Job, Depfile]]:
        return [(job, found) for job in self.jobs.values() if job.own_code and (found := Depfile.load(job.key))]


def _files_of(source: Source) -> list[str]:
    of_base = _files_of(source.base) if source.base else []
    return [source.config_file, *source.stamps, *map(str, source.paths), *of_base]
