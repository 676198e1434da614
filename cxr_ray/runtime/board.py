"""How training's workers and the driver hear from each other, wherever they run."""

from typing import NamedTuple


class Update(NamedTuple):
    fold: int
    done: float  # its share of the whole
    line: str = ""
    error: Exception | None = None


class Board:
    """Runs as an actor."""

    def __init__(self) -> None:
        self.updates: list[Update] = []
        self.stopping = False

    def post(self, update: Update) -> bool:
        """Returns whether the worker should save its work and end."""
        self.updates.append(update)
        return self.stopping

    def collect(self) -> list[Update]:
        updates, self.updates = self.updates, []
        return updates

    def stop(self) -> None:
        self.stopping = True
