"""The tune stage: Ray Tune runs train's own loop on other settings, scored on validation folds."""

import zlib

from cxr_ray import paths
from cxr_ray.config.schema import Params
from cxr_ray.models.architectures import Classifier
from cxr_ray.report.search import write_results
from cxr_ray.runtime.checkpoints import checkpoint_root
from cxr_ray.runtime.faults import outlive_failures
from cxr_ray.runtime.outputs import scratch_folder
from cxr_ray.runtime.session import ray_session
from cxr_ray.training.fit import Epoch
from cxr_ray.training.inputs import blaming, load_inputs, run_digest
from cxr_ray.training.search import read_record, run_trials
from cxr_ray.training.search_space import plan_trials


def run(params: Params, name: str) -> None:
    search = params.tune[name]
    base = params.networks[search.network]
    trials = plan_trials(name, search, base)
    folds = range(search.folds or params.split.folds)
    # A pruned trial's record holds only among the trials that it was pruned against.
    scope = zlib.crc32(search.model_dump_json().encode()) if search.strategy == "random" else 0
    with (
        blaming(search.network),
        scratch_folder(paths.STREAMED / "tune" / name) as scratch,
        ray_session(params.cluster) as session,
    ):
        model = Classifier(base, len(params.classes))
        home = checkpoint_root(params.cluster.checkpoints, session.workspace) / "tune" / name

        def attempt() -> list[list[Epoch]]:
            inputs = load_inputs(session, params, model, scratch, held_out=False)
            names = [
                f"{run_digest('tune', t.settings, inputs)}-{len(folds)}-{scope}" for t in trials
            ]
            home.keep_only(names)
            runs = [(trial, home / own) for trial, own in zip(trials, names, strict=True)]
            # Finished trials keep their records, so adopting the winner does not repeat the search.
            todo = [(trial, folder) for trial, folder in runs if not read_record(folder)["done"]]
            print(f"{name}: {len(trials)} trials, {len(trials) - len(todo)} of them already done.")
            if todo:
                run_trials(session, search, name, inputs, model, todo, folds)
            return [read_record(folder)["epochs"] for _, folder in runs]

        records = outlive_failures(attempt)
    write_results(name, search, trials, records)
