"""Recipes: named overlays on the default settings."""

from dataclasses import dataclass
from typing import Any

from cxr_ray.config import params
from cxr_ray.config.schema import Params
from cxr_ray.errors import CxrError
from cxr_ray.paths import PACKAGE

# A wheel carries dvc.yaml and pipelines/ inside the package; a checkout has them beside it.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parent
_PIPELINES = TEMPLATE / "pipelines"


@dataclass(frozen=True)
class Recipe:
    name: str
    about: str
    needs: str
    notes: str
    settings: dict[str, Any]

    def render(self, chosen: Params) -> str:
        header = f"Recipe: {self.name}. {self.about}\nNeeds: {self.needs}\n\n{self.notes}"
        return params.render(chosen, header.strip())


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _PIPELINES.glob("*.yaml"))


def load_recipe(name: str) -> Recipe:
    if name not in recipe_names():
        raise CxrError(f"there is no recipe {name!r}; choose from {', '.join(recipe_names())}")
    settings = _resolve(name)
    texts = [settings.pop(key, "") for key in ("about", "needs", "notes")]
    return Recipe(name, texts[0], texts[1], texts[2], settings)


def _resolve(name: str) -> dict[str, Any]:
    own = params.read_yaml(_PIPELINES / f"{name}.yaml")
    merged: dict[str, Any] = {}
    for base in own.pop("extends", []):
        merged = overlay(merged, _resolve(base))
    return overlay(merged, own)


def overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Merges mappings at every depth. null in place of a mapping removes it."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(base.get(key), dict) and value is None:
            del merged[key]
        elif isinstance(base.get(key), dict) and isinstance(value, dict):
            merged[key] = overlay(base[key], value)
        else:
            merged[key] = value
    return merged
