"""Inside a worker: do one task after another, each from the same seeds and with its own log."""

import errno
import faulthandler
import io
import random
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TextIO

from innerproduct.base.errors import DoesNotApply, UserError, describe
from innerproduct.base.hashes import check_unchanged
from innerproduct.base.paths import RESULTS, ROOT
from innerproduct.base.redact import without_secrets
from innerproduct.base.terminal import say
from innerproduct.config.steps import import_step
from innerproduct.pipeline.cache import store
from innerproduct.pipeline.depfile import Recorder
from innerproduct.pipeline.jobs import Job
from innerproduct.pipeline.keys import files_named_in
from innerproduct.results.outcome import Outcome

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
Action = Callable[[], Outcome | None]


@dataclass(frozen=True)
class Task:
    action: Action
    job: Job
    log: str
    quiet: bool
    prepares: bool = False  # it only makes the worker ready for the job, so nothing is stored
    forgiving: bool = False  # what the user must mend costs only this job's result


@dataclass(frozen=True)
class TaskError:
    message: str
    refusal: bool  # the user must mend something, and until then there is no report


def run_step(step: str, arguments: dict[str, Any]) -> Outcome:
    from innerproduct.step import Result

    try:
        result = import_step(step).measure(**arguments)
    except DoesNotApply as reason:
        return Outcome(skipped=str(reason))
    if not isinstance(result, Result) or not isinstance(result.numbers, Mapping):
        raise TypeError("measure must return innerproduct.step.Result, with a dict of numbers")
    return Outcome.of(result.numbers, result.tables)


def work(connection: Connection) -> None:
    while True:
        task = connection.recv()
        try:
            with Path(task.log).open("a", encoding="utf-8", errors="backslashreplace", buffering=1) as log:
                error = _carry_out(task, log)
        except OSError as cause:
            error = TaskError(unwritable(cause), refusal=True)
        connection.send(error)


def unwritable(error: OSError) -> str:
    return f"{error.filename or RESULTS} cannot be written: {error.strerror}. Mend that, and run again."


def _carry_out(task: Task, log: TextIO) -> TaskError | None:
    job, start, used = task.job, time.perf_counter(), time.process_time()
    recorder = Recorder(job.stamps) if job.own_code and not task.prepares else None
    outcome, error = None, None
    faulthandler.enable(log)
    with redirect_stdout(_Tee(sys.stdout, log, task.quiet)), redirect_stderr(_Tee(sys.stderr, log, task.quiet)):
        try:
            seed(every_generator=bool(recorder))
            with recorder.recording(files_named_in(job.own_code)) if recorder else nullcontext():
                outcome = task.action()
            if recorder and recorder.depfile.uncached:
                say(f"Note: {job.title} {recorder.depfile.uncached}, so the next run does it again.")
        except UserError as cause:
            if job.shares_input and not task.prepares:
                outcome = Outcome(skipped=_without_paths(str(cause)).rstrip("."))
            else:
                error = TaskError(_without_paths(str(cause)) if task.forgiving else str(cause), not task.forgiving)
        except BaseException as cause:
            if getattr(cause, "errno", None) in NO_ROOM:
                raise
            traceback.print_exc(file=log)
            error = TaskError(_without_paths(describe(cause)), refusal=False)
    faulthandler.disable()
    try:
        check_unchanged(job.stamps)
    except UserError as cause:
        return TaskError(str(cause), refusal=True)
    if not task.prepares and not error:
        if recorder:
            recorder.depfile.save(job.key)
        store(job.path, outcome or Outcome())
    log.write(f"Took {time.perf_counter() - start:.3f} s, and {time.process_time() - used:.3f} s of processor time\n")
    return error


def seed(every_generator: bool) -> None:
    """With `every_generator`, for a process that ends with its job, also those that are made later with no seed."""
    random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
    if every_generator or "numpy" in sys.modules:
        import numpy.random

        numpy.random.seed(0)
        if every_generator:
            seeds, plain = random.Random(0), random.Random.seed
            vars(numpy.random.bit_generator)["randbits"] = seeds.getrandbits
            random.Random.seed = lambda self, a=None, version=2: plain(  # type: ignore[method-assign]
                self, seeds.getrandbits(64) if a is None else a, version
            )


class _Tee(io.TextIOBase):
    def __init__(self, terminal: TextIO, log: TextIO, quiet: bool) -> None:
        self._terminal, self._log, self._quiet = terminal, log, quiet

    def write(self, text: str) -> int:
        if not self._log.closed:  # a library may keep this stream past the end of the job
            self._log.write(text)
        if not self._quiet:
            self._terminal.write(text)
            self._terminal.flush()
        return len(text)

    def isatty(self) -> bool:
        return self._terminal.isatty()

    def fileno(self) -> int:
        return self._terminal.fileno()


def _without_paths(reason: str) -> str:
    """The reason goes into numbers.json, which is the same in any folder."""
    for folder in sorted({str(ROOT), str(Path.cwd()), str(Path.home()), sys.prefix} - {"/"}, key=len, reverse=True):
        reason = reason.replace(folder + "/", "")
    return without_secrets(reason.encode(errors="replace")).decode()
