"""The processes that do the jobs: one for each model, one for each job of the user's, and a few for the rest."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import psutil

from innerproduct.pipeline.fork_server import ForkServer
from innerproduct.pipeline.tasks import Task, TaskError


class Stopped(Exception):
    """The run is ending, so nothing more is done or stored."""


class Worker:
    def __init__(self, server: ForkServer, is_stopped: Callable[[], bool]) -> None:
        self._server, self._is_stopped = server, is_stopped
        self._process: int | None = None

    @property
    def is_alive(self) -> bool:
        return self._process is not None

    def do(self, task: Task) -> TaskError | None:
        try:
            if self._process is None:
                self._process, self._connection = self._server.fork()
            self._connection.send(task)
            while not self._connection.poll(1):
                # A process that a step started can keep the line open after the worker has died.
                if not _is_running(self._process):
                    raise EOFError
            if error := self._connection.recv():
                self.end()  # a task that stopped halfway may have left the model changed
            return error
        except (EOFError, OSError):
            status = self.end()
            if self._is_stopped():
                raise Stopped from None
            return TaskError(_cause_of_death(status), refusal=False)

    def end(self) -> int | None:
        if self._process is None:
            return None
        status, self._process = self._server.end(self._process), None
        self._connection.close()
        return status


class Workers:
    def __init__(self) -> None:
        self._servers: dict[bool, ForkServer] = {}  # by whether it has torch
        self._preload: dict[bool, list[str]] = {False: [], True: []}
        self._idle: dict[str | None, list[Worker]] = {}
        self._starting = threading.RLock()
        self._stopped = False

    def expect(self, with_torch: bool, modules: Iterable[str], eagerly: bool) -> None:
        """Have these imported before any worker of that kind is forked: now, or else when one is first wanted."""
        if further := [module for module in dict.fromkeys(modules) if module not in self._preload[with_torch]]:
            if eagerly or with_torch in self._servers:
                self._server(with_torch).preload(further)
            self._preload[with_torch] += further

    @contextmanager
    def lend(self, name: str | None, alone: bool) -> Iterator[Worker]:
        """The worker of this name, or any without torch. With `alone`, a new one that no later job sees."""
        if alone and name:
            self.dismiss(name)
        with self._starting:
            idle = [] if alone else self._idle.get(name, [])
            worker = idle.pop() if idle else Worker(self._server(name is not None), lambda: self._stopped)
        try:
            yield worker
        finally:
            if alone:
                worker.end()
            elif worker.is_alive:
                self._idle.setdefault(name, []).append(worker)

    def dismiss(self, name: str) -> None:
        """Its exit gives the model's memory back."""
        for worker in self._idle.pop(name, []):
            worker.end()

    def stop(self) -> None:
        with self._starting:
            self._stopped = True
            while self._servers:
                self._servers.popitem()[1].stop()

    def _server(self, with_torch: bool) -> ForkServer:
        with self._starting:
            if self._stopped:
                raise Stopped
            if with_torch not in self._servers or not self._servers[with_torch].is_alive:
                self._servers[with_torch] = ForkServer()
                self._servers[with_torch].preload(self._preload[with_torch])
            return self._servers[with_torch]


def _is_running(process: int) -> bool:
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _cause_of_death(status: int | None) -> str:
    if status == -signal.SIGKILL:
        return "its worker process was killed, as happens when memory runs out. If so, set a lower `memory_gb`"
    if status and status < 0:
        return f"its worker process died ({signal.strsignal(-status)})"
    return "its worker process died" + ("" if status is None else f" with exit status {status}")
