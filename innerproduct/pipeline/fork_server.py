"""A server that imports slow libraries once, and then forks a worker whenever it is asked.

multiprocessing has only one such server. A run needs two, so that plots and the report never see torch.
"""

import gc
import importlib
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any, NoReturn

import psutil

from innerproduct.pipeline.tasks import work

# Ctrl-C reaches the whole process group, and it is for the main process to act on.
START = (
    "import signal, sys; signal.signal(signal.SIGINT, lambda *_: None); sys.path[:] = {path!r};"
    "from innerproduct.pipeline.fork_server import serve; serve({descriptor})"
)


class ForkServer:
    def __init__(self) -> None:
        self._control, theirs = Pipe()
        code = START.format(path=list(map(str, sys.path)), descriptor=theirs.fileno())
        command = [sys.executable, "-P", "-c", code]
        self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=_environment())
        theirs.close()
        self._asking = threading.Lock()
        self._has_forked = False

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def preload(self, modules: list[str]) -> None:
        """Returns at once. Workers that are asked for later have these modules."""
        with self._asking, suppress(OSError):
            self._control.send(modules)

    def fork(self) -> tuple[int, Connection]:
        ours, theirs = Pipe()
        with self._asking, theirs:
            self._control.send(None)
            send_handle(self._control, theirs.fileno(), self._process.pid)
            worker, self._has_forked = self._control.recv(), True
            return worker, ours

    def end(self, worker: int) -> int | None:
        """Its exit status, which is minus the signal if one ended it. Its memory is free by then."""
        with self._asking, suppress(OSError, EOFError):
            self._control.send(worker)
            return self._control.recv()
        return None

    def stop(self) -> None:
        """In the middle of an import it could be slow to hear a gentler signal, but then it has no workers."""
        if self._has_forked:
            self._process.terminate()
        else:
            self._process.kill()
        self._process.wait()


def _environment() -> dict[str, str]:
    """Workers share the cores, so an idle thread must not spin. The order of a set of strings is one of the seeds."""
    return {"OMP_WAIT_POLICY": "PASSIVE", **os.environ, "PYTHONHASHSEED": "0"}


def serve(descriptor: int) -> NoReturn:
    signal.signal(signal.SIGTERM, _end_all)
    control = Connection(descriptor)
    with suppress(EOFError, OSError):  # the main process is gone
        while True:
            match control.recv():
                case None:
                    control.send(_fork(control, Connection(recv_handle(control))))
                case int(worker):
                    _kill(worker)
                    control.send(os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))
                case modules:
                    _import(modules)
    _end_all()


def _import(modules: list[str]) -> None:
    # torch and transformers bring a million objects that live to the end. Sweeping them costs seconds.
    gc.disable()
    for module in modules:
        with suppress(Exception):  # the job that needs it will say what is wrong
            importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _fork(control: Connection, connection: Connection) -> int:
    with connection:
        if worker := os.fork():
            return worker
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            control.close()
            work(connection)
        finally:
            os._exit(1)


def _kill(worker: int) -> None:
    """With any process that a step has started."""
    with suppress(psutil.Error):
        process = psutil.Process(worker)
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                member.kill()


def _end_all(*_: Any) -> NoReturn:
    for worker in psutil.Process().children():
        _kill(worker.pid)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)
