"""Errors that a user can act on. They are shown as one message, without a traceback."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class CxrError(ValueError):
    """Bad settings or input. The message names the cause."""


class UnreadableFilm(CxrError):
    """A file that holds no usable radiograph."""


class NotAFilm(UnreadableFilm):
    """A sound DICOM object of another kind, such as a report, as every PACS export holds."""


def without_secrets(text: str) -> str:
    """Takes the user, the password and the query out of each URL."""
    return re.sub(r"(?<=://)[^\s?]*@|\?[^\s'\"]\S*", "", text)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (CxrError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
