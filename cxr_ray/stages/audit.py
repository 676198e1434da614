"""The audit stage: can the labels be told without seeing disease?"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cxr_ray import paths
from cxr_ray.config.schema import Params
from cxr_ray.data import tables
from cxr_ray.data.films import films_digest, load_films
from cxr_ray.models.predictions import prediction_rows
from cxr_ray.runtime.outputs import write_json
from cxr_ray.scoring.cases import cases_of
from cxr_ray.scoring.intervals import Estimate
from cxr_ray.scoring.leaks import leak_summary, overlap
from cxr_ray.scoring.probes import fit_probe, probe_features
from cxr_ray.scoring.verdict import FINDINGS_FILE, audit_verdict


def run(params: Params) -> None:
    films = load_films(params.classes)
    parts = []
    with ThreadPoolExecutor(params.cluster.cpus or 4) as pool:
        for probe, features in probe_features(films).items():
            folds = pool.map(partial(fit_probe, features, films), range(params.split.folds))
            parts.append(prediction_rows(probe, films, list(folds)))
    rows = {key: [value for part in parts for value in part[key]] for key in parts[0]}
    tables.write_table(paths.AUDIT / tables.PREDICTIONS_FILE, tables.PREDICTIONS, rows)

    # The verdict rests on cross-validation, so it is the same with or without a test set.
    predictions = tables.read_table(paths.AUDIT / tables.PREDICTIONS_FILE)
    areas: dict[str, Estimate] = {}
    for probe in dict.fromkeys(rows["model"]):
        validated = cases_of(probe, predictions, films).subset("cv")
        areas[probe] = validated.bootstrap(400, params.split.seed).estimates()["auc"]
    inside = tables.select(films, ~films["external"])
    cv = tables.select(films, films["subset"] == "cv")
    groups = [len(set(cv["group_id"][cv["label"] == label])) for label in params.classes]
    verdict = audit_verdict(areas, min(groups))
    held_out = params.split.test or 1 / params.split.folds
    leaks = {kind: overlap(inside[f"{kind}_id"], held_out) for kind in ("twin", "patient", "group")}
    unnamed = sum(patient is None for patient in inside["patient_id"])
    summary = leak_summary(leaks["group"]["random_split_leak"], unnamed, len(inside["label"]))
    if unnamed == len(inside["label"]):
        leaks["patient"]["random_split_leak"] = leaks["group"]["random_split_leak"] = None
    findings = {"verdict": verdict._asdict(), "cv_auc": areas, "leaks": leaks}
    write_json(
        paths.AUDIT / FINDINGS_FILE, findings | {"leak_summary": summary, "films": films_digest()}
    )
    print(summary)
