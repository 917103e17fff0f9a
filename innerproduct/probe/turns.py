"""Several passes that take turns block by block, so that a block which is read from disk is read once for all."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch


class Turns(threading.local):
    """Each pass has a thread, but only one runs at a time. Unlike a batch, each does exactly what it would do alone."""

    _wait: Callable[[], None] | None = None

    def give_way(self) -> None:
        if self._wait:
            self._wait()

    def take(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        paused, wakers = threading.Semaphore(0), [threading.Semaphore(0) for _ in items]
        results: dict[int, Any] = {}
        errors: dict[int, BaseException] = {}
        threads = torch.get_num_threads()

        def run(place: int) -> None:
            def wait() -> None:
                paused.release()
                wakers[place].acquire()

            self._wait = wait
            wakers[place].acquire()
            try:
                torch.set_num_threads(threads)
                with torch.no_grad():
                    results[place] = function(items[place])
            except BaseException as error:
                errors[place] = error
            paused.release()

        for place in range(len(items)):
            threading.Thread(target=run, args=(place,), daemon=True).start()
        while waiting := [place for place in range(len(items)) if place not in results and place not in errors]:
            for place in waiting:
                wakers[place].release()
                paused.acquire()
        if errors:
            raise errors[min(errors)]
        return [results[place] for place in range(len(items))]
