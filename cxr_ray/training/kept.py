"""Keeps trained models across a change of the operating point.

A model holds its threshold, so DVC reruns its stage, and deletes the model first. `link` runs
before that and puts it by. The stage takes it back if nothing else has changed.
"""

import json
import shutil
from pathlib import Path
from typing import Any

from cxr_ray import paths
from cxr_ray.config.schema import Params
from cxr_ray.models.card import CARD


def operating_goal(params: Params) -> dict[str, Any]:
    return {"metric": params.evaluate.operating_metric, "target": params.evaluate.operating_target}


def has_other_goal(card: dict[str, Any], params: Params) -> bool:
    stored = card.get("operating_point", {})
    return bool(stored) and not operating_goal(params).items() <= stored.items()


def keep_for_new_threshold(params: Params) -> None:
    for card in (
        own for home in (paths.NETWORKS, paths.BASELINES) for own in home.glob(f"*/{CARD}")
    ):
        try:
            stored = json.loads(card.read_text())
        except ValueError:  # damaged, and about to be made again
            continue
        if has_other_goal(stored, params):
            shutil.rmtree(paths.KEPT / card.parent, ignore_errors=True)
            shutil.copytree(card.parent, paths.KEPT / card.parent)


def take_back(folder: Path, made_from: str) -> bool:
    own = paths.KEPT / folder
    same = (own / CARD).exists() and json.loads((own / CARD).read_text())["made_from"] == made_from
    if same:
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(own, folder)
    shutil.rmtree(own, ignore_errors=True)
    return same
