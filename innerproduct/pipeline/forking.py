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

# Ctrl-C reaches the whole process group, and it is for the main process to act on.
START = (
    "import signal, sys; signal.signal(signal.SIGINT, lambda *_: None); sys.path[:] = {path!r};"
    "from innerproduct.pipeline.forking import serve; serve({descriptor}, {preload!r})"
)
# Workers share the cores, so an idle thread of one must not spin while another has work.
ENVIRONMENT = {"OMP_WAIT_POLICY": "PASSIVE"}


class ForkServer:
    def __init__(self, preload: list[str]) -> None:
        self._control, theirs = Pipe()
        code = START.format(path=list(map(str, sys.path)), descriptor=theirs.fileno(), preload=preload)
        command = [sys.executable, "-P", "-c", code]
        self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], env={**ENVIRONMENT, **os.environ})
        theirs.close()
        self._asking = threading.Lock()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def fork(self) -> tuple[int, Connection]:
        ours, theirs = Pipe()
        with self._asking, theirs:
            self._control.send(None)
            send_handle(self._control, theirs.fileno(), self._process.pid)
            return self._control.recv(), ours

    def end(self, worker: int) -> int | None:
        """Its exit status, which is minus the signal if one ended it. Its memory is free by then."""
        with self._asking, suppress(OSError, EOFError):
            self._control.send(worker)
            return self._control.recv()
        return None

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()


def serve(descriptor: int, preload: list[str]) -> NoReturn:
    # torch and transformers bring a million objects that live to the end. Sweeping them costs seconds.
    gc.disable()
    for module in ["psutil", "innerproduct.pipeline.working", *preload]:
        with suppress(Exception):  # the job that needs it will say what is wrong
            importlib.import_module(module)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGTERM, _end_all)
    control = Connection(descriptor)
    with suppress(EOFError, OSError):  # the main process is gone
        while True:
            if (worker := control.recv()) is None:
                control.send(_fork(control, Connection(recv_handle(control))))
            else:
                _kill(worker)
                control.send(os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))
    _end_all()


def _fork(control: Connection, connection: Connection) -> int:
    from innerproduct.pipeline.working import work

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
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(worker)
        for one in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                one.kill()


def _end_all(*_: Any) -> NoReturn:
    import psutil

    for worker in psutil.Process().children():
        _kill(worker.pid)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)
