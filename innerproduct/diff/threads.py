"""Small sums gain nothing from threads, and on a busy machine each one then waits for its slowest thread."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

WORTH_THREADS = 2**22


@contextmanager
def threads_for(values: int) -> Iterator[None]:
    """For work on tensors of about this many values."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if values >= WORTH_THREADS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
