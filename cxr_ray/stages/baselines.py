"""The baselines stage: classical models on the networks' folds, then soft votes."""

import shutil

from cxr_ray import paths
from cxr_ray.config.schema import Params
from cxr_ray.data import tables
from cxr_ray.runtime.code import code_version
from cxr_ray.runtime.outputs import set_aside_others, write_json
from cxr_ray.training import saving
from cxr_ray.training.baselines import (
    fit_baselines,
    store_vote,
)


def run(params: Params) -> None:
    set_aside_others(paths.NETWORKS, params.networks)
    homes = {paths.BASELINES: params.baselines.models, paths.ENSEMBLES: list(params.ensembles)}
    for home, names in homes.items():
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
        # DVC warns of an output that is an empty folder.
        write_json(home / "models.json", names)
    split = tables.read_table(paths.SPLIT)
    settings, reads = params.baselines, None
    if settings.models and settings.features != "pixels":
        saving.current_predictions(params, settings.features, split)
        reads = saving.read_card(paths.NETWORKS / settings.features).get("made_from")
    made_from = saving.made_from(params, settings, reads, code_version("baselines"))
    reused = [saving.reuse(paths.BASELINES / name, params, made_from) for name in settings.models]
    if names := [name for name, done in zip(settings.models, reused, strict=True) if not done]:
        fit_baselines(params, split, names, made_from)
    for name, members in params.ensembles.items():
        store_vote(params, split, name, members)
