"""The planned jobs, as the Snakemake rules see them."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.base.files import read_memo, write
from innerproduct.base.paths import CACHE, RESULTS
from innerproduct.config.steps import Step
from innerproduct.pipeline import publishing, tasks
from innerproduct.pipeline.cache import entry_path, log_path
from innerproduct.pipeline.job import Job
from innerproduct.pipeline.terminal import say

# A worker on a cluster leaves its message here for the main process.
REFUSAL = CACHE / "refusal.txt"
PLAN = CACHE / "plan.pickle"
OUTPUTS = [f"{RESULTS}/{name}" for name in ("report.html", "report.pdf", "numbers.json")]


class Run:
    def __init__(self, steps: dict[str, Step], jobs: list[Job], stamp: str | None, threads: int) -> None:
        """`stamp` is a file that does not exist. Asking for it makes Snakemake publish to a stale results/."""
        self.steps = steps
        self.jobs = {job.path: job for job in jobs}
        self.publishing = jobs[-1]
        self.stamps = [stamp] if stamp else []
        self.targets = [*OUTPUTS, *self.stamps]
        self.threads = threads
        # Newer than a stale report, so that asking for that file by name rebuilds it too.
        self.fresh_plan = [str(PLAN)] if stamp and PLAN.exists() else []
        self.config: Any = None
        self.sources: Any = None
        # Called while Snakemake builds its graph. Some of its settings do not exist before then.
        self.on_planning: Callable[[], None] = lambda: None
        self._refusal: str | None = None
        self._waiting = sum(not Path(path).exists() for path in self.jobs)
        self._started = 0
        self._queue: queue.SimpleQueue[tuple[Callable[[], None], Future[None]]] = queue.SimpleQueue()
        # Jobs share one loaded model, and matplotlib is not thread-safe, so one thread does them all.
        threading.Thread(target=self._work, daemon=True).start()

    def entry(self, rule: str) -> str:
        return entry_path(rule, "{key}")

    def log(self, rule: str) -> str:
        return log_path(rule, "{key}")

    def needs(self, rule: str) -> Callable[[Any], list[str]]:
        def of(wildcards: Any) -> list[str]:
            self.on_planning()
            job = self.jobs[entry_path(rule, wildcards.key)]
            return [*job.needs, *([job.after] if job.after else [])]

        return of

    def fact(self, rule: str, name: str) -> Callable[[Any], Any]:
        return lambda wildcards: getattr(self.jobs[entry_path(rule, wildcards.key)], name)

    def perform(self, output: Any) -> None:
        job = self.jobs[str(output[0])]
        self._in_turn(job.title, lambda: tasks.perform(job))

    def publish(self) -> None:
        self._in_turn(
            self.publishing.title, lambda: publishing.publish(self.publishing.key, **self.publishing.arguments)
        )
        for stamp in self.stamps:
            write(Path(stamp), "")

    def archive(self, write_archive: Callable[..., Path]) -> None:
        self._in_turn(None, lambda: say(f"Archive: {write_archive(self.config, self.sources).absolute()}"))

    def finish(self) -> None:
        """The report is written, but a step failed, or a claim differs under `strict`."""
        if not read_memo(publishing.RECEIPT).get("passes", True):
            raise SystemExit(1)

    def refusal(self) -> str | None:
        with suppress(OSError):
            return self._refusal or REFUSAL.read_text("utf-8")
        return None

    def _in_turn(self, title: str | None, action: Callable[[], None]) -> None:
        def announced() -> None:
            if self._refusal:
                raise UserError(self._refusal)
            if title:
                self._started += 1
                say(f"[{self._started}/{max(self._waiting, self._started)}] {title}")
            try:
                action()
            except UserError as error:
                self._refuse(str(error))
            except OSError as error:
                self._refuse(
                    f"{error.filename or RESULTS} cannot be written: {error.strerror}. Mend that, and run again."
                )

        done: Future[None] = Future()
        self._queue.put((announced, done))
        done.result()

    def _refuse(self, message: str) -> None:
        self._refusal = message
        with suppress(OSError):
            write(REFUSAL, message.encode(errors="replace"))
        raise UserError(message) from None

    def _work(self) -> None:
        while True:
            action, done = self._queue.get()
            try:
                done.set_result(action())
            except BaseException as error:
                done.set_exception(error)
