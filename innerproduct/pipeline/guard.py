"""One run at a time in a folder. The system drops this lock when its process dies, however it dies."""

import fcntl
import os
from contextlib import suppress

from innerproduct.base.errors import UserError
from innerproduct.base.files import PARTIAL
from innerproduct.base.paths import CACHE, RESULTS


def claim_folder() -> None:
    """Held until the process ends."""
    CACHE.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(CACHE / "run.lock", os.O_CREAT | os.O_RDWR, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError("another run is already working in this folder. Wait for it to end, or stop it.") from None
    except OSError:
        pass  # some cluster file systems have no locks; results are still written whole or not at all


def clear_partial_files() -> None:
    """What a killed run was in the middle of writing."""
    for folder, _, names in os.walk(RESULTS):
        for name in names:
            if name.endswith(PARTIAL) and name.startswith("."):
                with suppress(OSError):
                    os.unlink(f"{folder}/{name}")  # noqa: PTH108
