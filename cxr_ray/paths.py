"""Where a project keeps things, relative to its root."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent

RAW = Path("data/raw")
MANIFEST = Path("data/manifest.parquet")
REJECTS = Path("data/rejects.csv")
IMAGES = Path("data/images")
SPLIT = Path("data/split.parquet")
AUGMENTED = Path("data/augmented")
NETWORKS = Path("runs/networks")
BASELINES = Path("runs/baselines")
ENSEMBLES = Path("runs/ensembles")
SEARCHES = Path("runs/tune")
AUDIT = Path("runs/audit")
REPORTS = Path("reports")
METRICS = Path("metrics.json")
CHECKSUMS = Path("checksums.json")
SPLITS = Path("splits")
PIPELINE = Path("dvc.yaml")
LOCK = Path("dvc.lock")

SCRATCH = Path(".cxr-ray")
CHECKPOINTS = SCRATCH / "checkpoints"
STREAMED = SCRATCH / "streamed"
THUMBNAILS = SCRATCH / "thumbnails"
KEPT = SCRATCH / "kept"

MODEL_HOMES = (NETWORKS, BASELINES, ENSEMBLES)
# DVC deletes these before their stage runs, so nothing of the user's may lie in them.
OUTPUTS = (
    RAW, MANIFEST, REJECTS, IMAGES, SPLIT, AUGMENTED, *MODEL_HOMES, SEARCHES, AUDIT, METRICS,
    REPORTS / "report.html", REPORTS / "plots", SCRATCH,
    IMAGES.with_name("images-unfinished"), AUGMENTED.with_name("augmented-unfinished"),
)  # fmt: skip
