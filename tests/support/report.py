"""Build the report in this process, from the results of a finished run."""

from innerproduct.config.schema import default_config
from innerproduct.report.build import build_report
from innerproduct.results.outcome import Folder
from tests.support.direct import STEPS, measure
from tests.support.project import Project


class Report:
    def __init__(self, run, folder):
        self.numbers, self.folders, self.folder = run.numbers, {}, folder
        self.settings = default_config()["report"]
        for file in sorted([*run.results.rglob("*.svg"), *run.results.rglob("*.csv")]):
            place = file.parent.relative_to(run.results).as_posix()
            self.folders.setdefault(place, Folder({})).files[file.name] = file.read_bytes()

    def without_claims(self):
        self.numbers["claims"] = []
        return self

    def measure(self, name, source, *steps, **inputs):
        """These steps again, or a new model's. It has no figures."""
        self.numbers["inputs"] |= inputs
        first = next(iter(self.numbers["models"].values()))
        model = self.numbers["models"].setdefault(name, {"status": source.status, "source": dict(first["source"])})
        for step in steps or [step for step in first if step in STEPS]:
            able = source.folder or not STEPS[step].needs_weights
            model[step] = measure(step, source, **inputs) if able else {"skipped": "it needs the model's weights"}
        return self

    def build(self, **settings):
        project = Project(self.folder)
        for name, content in build_report(self.numbers, self.folders, self.settings | settings).items():
            (project.results / name).parent.mkdir(parents=True, exist_ok=True)
            (project.results / name).write_bytes(content)
        return project
