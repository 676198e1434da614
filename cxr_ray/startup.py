"""Shortens the start and the end of a process."""

import atexit
import gc


def relax_collector() -> None:
    """Importing torch makes a million lasting objects, and sweeping them takes over a second."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
