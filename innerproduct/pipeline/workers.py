"""The processes that do the jobs: one for each model, and a few without torch for the rest."""

import signal
import threading
from collections.abc import Iterable

import psutil

from innerproduct.pipeline.fork_server import ForkServer
from innerproduct.pipeline.worker_loop import Order, Trouble


class Stopped(Exception):
    """The run is ending, so nothing more is done or stored."""


class _Worker:
    def __init__(self, server: ForkServer) -> None:
        self._server = server
        self._process, self._connection = server.fork()

    def do(self, order: Order) -> Trouble | None:
        self._connection.send(order)
        while not self._connection.poll(1):
            # A process that a step started can keep the line open after the worker has died.
            if not _is_running(self._process):
                raise EOFError
        return self._connection.recv()

    def end(self) -> int | None:
        status = self._server.end(self._process)
        self._connection.close()
        return status


class Workers:
    def __init__(self) -> None:
        self._servers: dict[bool, ForkServer] = {}  # by whether it has torch
        self._preload: dict[bool, list[str]] = {False: [], True: []}
        self._idle: dict[str | None, list[_Worker]] = {}
        self._starting = threading.RLock()
        self._stopped = False

    def expect(self, with_torch: bool, modules: Iterable[str], eagerly: bool) -> None:
        """Have these imported before any worker of that kind is forked: now, or else when one is first wanted."""
        if further := [module for module in dict.fromkeys(modules) if module not in self._preload[with_torch]]:
            if eagerly or with_torch in self._servers:
                self._server(with_torch).preload(further)
            self._preload[with_torch] += further

    def do(self, name: str | None, order: Order) -> Trouble | None:
        """In the worker of this name, or in any without torch."""
        idle, worker = self._idle.setdefault(name, []), None
        try:
            with self._starting:
                worker = idle.pop() if idle else None
            worker = worker or _Worker(self._server(name is not None))
            trouble = worker.do(order)
        except (EOFError, OSError):
            status = worker.end() if worker else None
            if self._stopped:
                raise Stopped from None
            return Trouble(_cause_of_death(status), refusal=False)
        idle.append(worker)
        return trouble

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
