"""The train stage: Ray Train runs one network's folds, as many at once as resources allow."""

import hashlib
import shutil

import torch
from safetensors.torch import save

from cxr_ray import paths
from cxr_ray.config.schema import Params
from cxr_ray.data import tables
from cxr_ray.models.architectures import Classifier
from cxr_ray.runtime.checkpoints import Place, checkpoint_root
from cxr_ray.runtime.code import code_version
from cxr_ray.runtime.csv_files import write_csv
from cxr_ray.runtime.faults import outlive_failures
from cxr_ray.runtime.outputs import scratch_folder, write_whole
from cxr_ray.runtime.session import ray_session
from cxr_ray.training import saving
from cxr_ray.training.fit import load_state
from cxr_ray.training.fold_worker import result_of
from cxr_ray.training.folds import train_folds
from cxr_ray.training.inputs import blaming, load_inputs, run_digest


def run(params: Params, name: str) -> None:
    # Any change of augmentation shows in one shard, and hashing them all would be slow.
    variants = hashlib.sha256(tables.shard_paths(paths.AUGMENTED)[0].read_bytes()).hexdigest()
    made_from = saving.made_from(params, params.networks[name], variants, code_version("train"))
    if saving.reuse(paths.NETWORKS / name, params, made_from):
        return
    with (
        blaming(name),
        scratch_folder(paths.STREAMED / "train" / name) as scratch,
        ray_session(params.cluster) as session,
    ):
        model = Classifier(params.networks[name], len(params.classes))
        home = checkpoint_root(params.cluster.checkpoints, session.workspace) / "train" / name

        def attempt() -> tuple[tables.Columns, Place]:
            inputs = load_inputs(session, params, model, scratch, held_out=True)
            digest = run_digest("train", params.networks[name], inputs)
            home.keep_only([digest])
            folds = range(params.split.folds)
            while left := [k for k in folds if not result_of(home / digest, k).exists()]:
                train_folds(session, params, name, model, inputs, left, home / digest)
            return inputs.split, home / digest

        _store(params, name, made_from, model, *outlive_failures(attempt))
        home.remove()


def _store(
    params: Params,
    name: str,
    made_from: str,
    model: Classifier,
    split: tables.Columns,
    checkpoints: Place,
) -> None:
    folder = paths.NETWORKS / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)

    def save_part(weights: dict[str, torch.Tensor], part: str) -> None:
        plain = {key: value.contiguous() for key, value in weights.items()}
        write_whole(folder / f"{part}.safetensors", save(plain))

    logits, history = [], []
    for fold in range(params.split.folds):
        result = load_state(result_of(checkpoints, fold), torch.device("cpu"))
        save_part(result["weights"], f"fold-{fold}")
        logits.append(result["logits"].numpy())
        history += [{"fold": fold, **epoch} for epoch in result["history"]]
    if frozen := model.frozen.state_dict():
        save_part(frozen, "frozen")
    rounded = [[round(value, 6) for value in epoch.values()] for epoch in history]
    write_csv(folder / "history.csv", list(history[0]), rounded)
    calibration, probabilities = saving.calibrate(params, split, logits)
    card = {"architecture": saving.architecture(params, name), "made_from": made_from}
    saving.write_model(folder, params, split, probabilities, kind="network", **card, **calibration)
