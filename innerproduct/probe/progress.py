"""A line on the terminal now and then, while a long sweep runs."""

import time

from innerproduct.base.terminal import say

SECONDS_BETWEEN = 10


class Progress:
    def __init__(self, doing: str, total: float) -> None:
        self.doing, self.total, self.done = doing, total, 0.0
        self._began = self._told = time.monotonic()

    def advance(self, work: float) -> None:
        self.done, now = self.done + work, time.monotonic()
        if now - self._told >= SECONDS_BETWEEN and 0 < self.done < self.total:
            left = (now - self._began) * (self.total - self.done) / self.done
            time_left = f"{left:.0f} s" if left < 120 else f"{left / 60:,.0f} min"
            say(f"{self.doing}, {self.done / self.total:.0%} done, about {time_left} left")
            self._told = now
