"""Reproducible training of chest X-ray classifiers. Research software, not a medical device."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that the command line starts quickly.
_EXPORTS = {
    "CxrError": "errors",
    "UnreadableFilm": "errors",
    "read_radiograph": "imaging.decode",
    "load_model": "models.stored",
    "predict_files": "predict",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
