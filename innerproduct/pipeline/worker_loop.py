"""Inside a worker: do one job after another, each with its own log."""

import errno
import faulthandler
import io
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TextIO

from innerproduct.base.errors import UserError, describe
from innerproduct.base.hashes import Stamp, check_unchanged
from innerproduct.base.paths import RESULTS, ROOT
from innerproduct.base.redact import without_secrets
from innerproduct.pipeline.cache import store
from innerproduct.results.outcome import Outcome

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Order:
    task: Callable[[], Outcome | None]
    output: str | None  # where its outcome is stored
    log: str
    stamps: dict[str, Stamp]
    quiet: bool
    forgiving: bool = False  # what the user must mend costs only this job's result


@dataclass(frozen=True)
class Trouble:
    message: str
    refusal: bool  # the user must mend something, and until then there is no report


def work(connection: Connection) -> None:
    while True:
        order = connection.recv()
        try:
            with Path(order.log).open("a", encoding="utf-8", errors="backslashreplace", buffering=1) as log:
                trouble = _carry_out(order, log)
        except OSError as error:
            trouble = Trouble(unwritable(error), refusal=True)
        connection.send(trouble)


def unwritable(error: OSError) -> str:
    return f"{error.filename or RESULTS} cannot be written: {error.strerror}. Mend that, and run again."


def _carry_out(order: Order, log: TextIO) -> Trouble | None:
    start, used = time.perf_counter(), time.process_time()
    outcome, trouble = None, None
    faulthandler.enable(log)
    with redirect_stdout(_Tee(sys.stdout, log, order.quiet)), redirect_stderr(_Tee(sys.stderr, log, order.quiet)):
        try:
            outcome = order.task()
        except UserError as error:
            trouble = Trouble(_without_paths(str(error)) if order.forgiving else str(error), not order.forgiving)
        except BaseException as error:
            if getattr(error, "errno", None) in NO_ROOM:
                raise
            traceback.print_exc(file=log)
            trouble = Trouble(_without_paths(describe(error)), refusal=False)
    faulthandler.disable()
    try:
        check_unchanged(order.stamps)
    except UserError as error:
        return Trouble(str(error), refusal=True)
    if order.output and not trouble:
        store(order.output, outcome or Outcome())
    log.write(f"Took {time.perf_counter() - start:.3f} s, and {time.process_time() - used:.3f} s of processor time\n")
    return trouble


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
