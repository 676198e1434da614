"""How a process starts and ends."""

import atexit
import gc
import os
import signal
import time
from threading import Thread


def relax_collector() -> None:
    """Importing torch makes a million lasting objects, and sweeping them takes over a second."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def end_with_dvc() -> None:
    """If DVC is killed, its stage would run on, and race the next `dvc repro`."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    if "DVC_STAGE" in os.environ:
        Thread(target=watch, daemon=True).start()
