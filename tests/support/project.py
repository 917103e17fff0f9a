"""A working folder in which the real commands are run."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support.stored import typed

REPO = Path(__file__).parents[2]
DATA = REPO / "tests" / "data"
BIN = Path(sys.executable).parent
# In the docs: a paragraph that begins with a file's name, and then that file.
EXAMPLE_FILE = re.compile(r"^`([\w/.]+)`[^\n]*(?:\n[^`\n][^\n]*)*\n\n```\w+\n(.*?)^```", re.MULTILINE | re.DOTALL)
WORKFLOW = ("Snakefile", "load.py", "LICENSE", "config", "innerproduct", "profiles", "steps", "templates", "workflow")


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def jobs(self):
        """The title of each job that ran."""
        return re.findall(r"^\[\d+/\d+\] (.*)$", self.stderr, re.MULTILINE)

    @property
    def measured(self):
        return {job for job in self.jobs if ": " in job}

    def refusal(self):
        """The message, having checked that it is a short one."""
        assert self.status != 0 and "Traceback" not in self.stderr and "RuleException" not in self.stderr, self.stderr
        message = self.stderr[self.stderr.index("Error: ") :]
        assert len(message.splitlines()) <= 3, message
        return message


class Project:
    def __init__(self, folder, workflow=REPO, **environment):
        self.folder, self.workflow = Path(folder), workflow
        self.results = self.folder / "results"
        self.environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **environment}
        self.folder.mkdir(parents=True, exist_ok=True)

    def configure(self, **settings):
        # Two tests run at once, on what may be two cores.
        self.write("config.yaml", yaml.safe_dump({"threads": 1, **settings}, sort_keys=False))
        return self

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, "utf-8")

    def without_presentation(self, *kept):
        """A report of one line and no step's plots, which saves seconds in each run of a test that reads neither."""
        self.write("templates/report.md", "# {{ report.title }}\n")
        for plot in (REPO / "steps" / "plots").glob("[!_]*.py"):
            if (REPO / "steps" / plot.name).exists() and plot.stem not in kept:
                self.write(f"steps/plots/{plot.name}", "")
        return self

    def copy_to(self, folder):
        shutil.copytree(self.folder, folder)
        copied = Project(folder, Path(folder) if self.workflow == self.folder else self.workflow)
        copied.environment = dict(self.environment)
        return copied

    def snakemake_command(self, *options):
        return [BIN / "snakemake", "--cores", "4", "--snakefile", self.workflow / "Snakefile", *options]

    def call(self, *command, status=0, **options):
        done = subprocess.run(
            list(map(str, command)), cwd=self.folder, env=self.environment, capture_output=True, text=True, **options
        )
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return Outcome(done.returncode, done.stdout, done.stderr)

    def run(self, *options, status=0, **more):
        return self.call(*self.snakemake_command(*options), status=status, timeout=600, **more)

    def start(self, *options):
        command, piped = list(map(str, self.snakemake_command(*options))), {"stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, start_new_session=True, **piped)

    def wait_for(self, process, *names):
        """Until the run's steps have made these files."""
        deadline = time.monotonic() + 300
        while not all((self.folder / name).exists() for name in names):
            assert process.poll() is None and time.monotonic() < deadline, process.kill() or process.communicate()
            time.sleep(0.02)

    def command(self, *arguments, status=0):
        return self.call(BIN / "innerproduct", *arguments, status=status, timeout=600)

    @property
    def numbers(self):
        def refuse(constant):
            raise AssertionError(f"numbers.json holds {constant}")

        return typed(json.loads((self.results / "numbers.json").read_text("utf-8"), parse_constant=refuse))

    @property
    def html(self):
        return (self.results / "report.html").read_text("utf-8")

    @property
    def prose(self):
        """The report's text as a reader sees it, without code and tooltips."""
        from html import unescape

        page = re.sub(r'<(script|style|pre)\b.*?</\1>|<span class="tip".*?</span>', "", self.html, flags=re.DOTALL)
        return " ".join(unescape(re.sub(r"<[^>]+>", "", re.sub(r"</(td|th|li|p)>", " ", page))).split())

    def outputs(self):
        return {name: (self.results / name).read_bytes() for name in ("numbers.json", "report.html", "report.pdf")}


def clone(folder):
    """A copy of the workflow that a test may edit, and that is its own working folder."""
    project = Project(folder, workflow=Path(folder))
    for name in WORKFLOW:
        if (REPO / name).is_dir():
            shutil.copytree(REPO / name, project.folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(REPO / name, project.folder / name)
    return project


def assert_contains(actual, expected, exact=False, path="numbers"):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, exact, f"{path}.{key}")
    elif isinstance(expected, list):
        for index, (one, other) in enumerate(zip(actual, expected, strict=True)):
            assert_contains(one, other, exact, f"{path}[{index}]")
    elif isinstance(expected, float) and not exact:
        assert abs(actual - expected) <= 2e-3 + 1e-5 * abs(expected), path
    else:
        assert actual == expected and type(actual) is type(expected), path
