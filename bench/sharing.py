"""Lets several processes prepare their work at once, and gives each the device to itself while it is timed.

Compiling takes far longer than timing, so this is what makes a long table quick on a host with many cores.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path, mode: int) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, mode)
        yield


class Sharing:
    """The processes that share a device name the same folder. A lock ends with its process."""

    def __init__(self, folder: Path) -> None:
        self.device, self.queue = folder / "device", folder / "queue"

    @contextmanager
    def preparing(self) -> Iterator[None]:
        """Others may prepare too. It starts once none is waiting to be timed, or those would never be."""
        with locked(self.queue, fcntl.LOCK_EX):
            pass
        with locked(self.device, fcntl.LOCK_SH):
            yield

    @contextmanager
    def timing(self) -> Iterator[None]:
        with locked(self.queue, fcntl.LOCK_SH), locked(self.device, fcntl.LOCK_EX):
            yield
