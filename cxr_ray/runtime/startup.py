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
    if "DVC_STAGE" not in os.environ:
        return
    import psutil

    own = psutil.Process()
    depth = 2 if "-c" in own.parents()[0].cmdline() else 1  # some shells stay in between
    ancestors = own.parents()[:depth]

    def watch() -> None:
        while own.parents()[:depth] == ancestors:
            time.sleep(1)
        os.kill(own.pid, signal.SIGTERM)

    Thread(target=watch, daemon=True).start()
