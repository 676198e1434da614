"""One self-contained HTML page about a run. It names no file and no patient."""

import base64
import io
import math
import re
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined
from PIL import Image

from cxr_ray import __version__, paths
from cxr_ray.config.schema import Params
from cxr_ray.data import tables
from cxr_ray.data.patients import AUTO
from cxr_ray.data.selection import EXTERNAL_OVERLAP, TEST_OVERLAP
from cxr_ray.models.stored import load_model
from cxr_ray.report import figures
from cxr_ray.report.results import SYNTHETIC, Results
from cxr_ray.report.saliency import grad_cam, has_grad_cam, overlay
from cxr_ray.runtime.outputs import write_whole
from cxr_ray.scoring.intervals import Estimate
from cxr_ray.scoring.verdict import PROBES
from cxr_ray.sources.locations import GIT, KAGGLE, SAMPLE

REPORT = paths.REPORTS / "report.html"
_LIBRARIES = ("ray", "torch", "torchvision", "timm", "albumentations", "scikit-learn", "dvc")
_CASES_SHOWN = 6
_FIXED_REASONS = ("not a film", "not a frontal X-ray", EXTERNAL_OVERLAP, TEST_OVERLAP)


def number(value: float, sign: str = "") -> str:
    return "n/a" if math.isnan(value) else f"{value:{sign}.3f}"


def interval(score: Estimate) -> str:
    if math.isnan(score.value):
        return "n/a"
    return f"{score.value:.3f} ({score.low:.3f}-{score.high:.3f})"


def write_report(results: Results) -> None:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"number": number, "uri": _data_uri, "thousands": "{:,}".format}
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    page = template.render(
        results=results,
        params=results.params,
        classes=results.params.classes,
        leader=results.leader,
        synthetic=SYNTHETIC if results.synthetic else "",
        probe_names=PROBES,
        charts=_charts(results),
        flow=_flow(results),
        rejects=Counter(map(_shareable_reason, results.rejects)).most_common(),
        samples=_augmented_samples(),
        cams=_grad_cams(results),
        settings=_settings(results.params),
        versions={"cxr-ray": __version__} | {name: version(name) for name in _LIBRARIES},
    )
    write_whole(REPORT, page.encode())


def _shareable_reason(reject: dict[str, str]) -> tuple[str, str]:
    """After the colon come the user's own words: a folder, a label or a cell."""
    cause = reject["reason"].partition(":")[0]
    return reject["source"], reject["reason"] if cause in _FIXED_REASONS else cause


def _data_uri(picture: bytes | Image.Image) -> str:
    if isinstance(picture, bytes):
        return f"data:image/svg+xml;base64,{base64.b64encode(picture).decode()}"
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"


def _charts(results: Results) -> dict[str, Any]:
    classes, leader = results.params.classes, results.leader
    top = {card.name: card.main for card in results.ranked[:3]}
    if len(classes) == 2:
        probe = max(results.probes.values(), key=lambda card: card.cv["auc"])
        lines = {name: (cases, 1) for name, cases in top.items()}
        lines[f"probe: {probe.name}"] = (probe.main, 1)
    else:
        lines = {f"{leader.name}: {label}": (leader.main, at) for at, label in enumerate(classes)}
    return {
        **{
            metric: figures.comparison(
                {card.name: card.headline[metric] for card in results.ranked},
                {name: card.headline[metric] for name, card in results.probes.items()},
                title,
            )
            for metric, title in (("accuracy", "Accuracy"), ("auc", "AUC"))
        },
        "roc": figures.curves(
            {name: figures.roc_points(*line) for name, line in lines.items()},
            "1 - specificity",
            "Sensitivity",
            diagonal=True,
        ),
        "precision": figures.curves(
            {name: figures.precision_points(*line) for name, line in lines.items()},
            "Recall",
            "Precision",
        ),
        "reliability": figures.curves(
            {name: figures.reliability_points(cases) for name, cases in top.items()},
            "Probability of the predicted class",
            "Share that were right",
            diagonal=True,
            marker="o",
        ),
        "learning": {
            name: {
                measure: figures.learning(results.learning_curves(name), measure)
                for measure in ("loss", "accuracy")
            }
            for name in results.params.networks
        },
    }


def _flow(results: Results) -> list[dict[str, Any]]:
    rows = []
    for name in results.params.sources:
        films = tables.select(results.films, results.films["source"] == name)
        rows.append(
            {
                "name": name,
                "rejected": sum(row["source"] == name for row in results.rejects),
                "used": len(films["label"]),
                "labels": Counter(films["label"]),
                "subsets": Counter(films["subset"]),
                "unnamed": sum(patient is None for patient in films["patient_id"]),
            }
        )
    return rows


def _augmented_samples() -> list[list[Image.Image]]:
    image_ids, pixels = tables.read_shard(tables.shard_paths(paths.AUGMENTED)[0])
    rows = [pixels[np.array(image_ids) == film][:6] for film in list(dict.fromkeys(image_ids))[:2]]
    return [[Image.fromarray(variant) for variant in row] for row in rows]


def _grad_cams(results: Results) -> dict[str, list[dict[str, Any]]]:
    """The leading network's most confident right calls, by turns of class, and wrong calls."""
    card, classes = results.leading_network, results.params.classes
    model = load_model(paths.NETWORKS / card.name)
    if not has_grad_cam(model):
        return {}
    cases = card.main
    called = cases.probs.argmax(axis=1)
    ranked = np.argsort(-cases.probs.max(axis=1), kind="stable")
    panels = {}
    for title, outcome in (("Right", True), ("Wrong", False)):
        rows = ranked[(called == cases.labels)[ranked] == outcome]
        turn = [np.sum(called[rows[:at]] == called[row]) for at, row in enumerate(rows)]
        rows = rows[np.argsort(turn, kind="stable")][:_CASES_SHOWN]
        if len(rows):
            films = tables.read_films(paths.IMAGES, list(cases.films["image_id"][rows]))
            heat = grad_cam(model, films, called[rows].tolist())
            panels[title] = [
                {
                    "picture": overlay(films[at], heat[at]),
                    "actual": classes[cases.labels[row]],
                    "called": classes[called[row]],
                    "probability": cases.probs[row].max(),
                }
                for at, row in enumerate(rows)
            ]
    return panels


def _shareable_url(url: str) -> str:
    if SAMPLE.fullmatch(url) or KAGGLE.fullmatch(url):
        return url
    if "://" not in url or "file://" in url:
        return "a local copy"
    bare = re.sub(r"(?<=://)[^/]*@|\?.*", "", url)  # a git URL's last @ is its commit
    return bare if GIT.fullmatch(url) else "/".join(bare.split("/")[:3])


def _settings(params: Params) -> dict[str, Any]:
    """By section, without what a reader must not get: paths, passwords and free text."""
    settings = params.model_dump(exclude={"cluster", "tune"})
    for source in settings["sources"].values():
        source["url"] = _shareable_url(source["url"])
        source["columns"] = [key for key, column in source["columns"].items() if column]
        source["filters"] = len(source["filters"]) or None
        source["labels"] = source["labels"] and f"{len(source['labels'])} mapped"
        for key in ("table", "test_list", "patient_pattern", "patient_prefix"):
            source[key] = source[key] if source[key] in (None, "", AUTO) else "given"
    for network in settings["networks"].values():
        network["weights"] = network["weights"] and "a local file"
    named = {key: settings.pop(key) for key in ("sources", "networks")}
    sections = {"classes": {"classes": settings.pop("classes")}, **settings}
    return sections | {f"{key}.{name}": own for key in named for name, own in named[key].items()}
