"""`cxr-ray init`, `use`, `adopt` and `upgrade`. None of them overwrites a user's work."""

import hashlib
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cxr_ray import paths
from cxr_ray.cli.own_data import settings_for
from cxr_ray.config import params
from cxr_ray.config.params import PARAMS
from cxr_ray.config.recipes import TEMPLATE, load_recipe
from cxr_ray.config.schema import Params
from cxr_ray.data.places import adopt_unrecorded
from cxr_ray.errors import CxrError
from cxr_ray.runtime.outputs import write_whole
from cxr_ray.runtime.yaml_files import editing
from cxr_ray.sources.locations import SAMPLE, local_path
from cxr_ray.stages.link import ignore_in_git, watch_local_folders

_GITIGNORE = """\
# Films, file names and patient ids stay out of git. DVC versions what lies in these.
/data/
/runs/
/reports/
/dvc_plots/
/*.csv
/.cxr-ray/
/.venv/
"""
_DVC_CONFIG = """\
[core]
    analytics = false
    check_update = false
[cache]
    type = "reflink,hardlink,copy"
"""
_OWN_FILES = ("dvc.yaml", "params.yaml", ".gitignore", ".dvcignore", ".dvc")
_LAST_WRITTEN = paths.SCRATCH / "params-as-written.yaml"


def init(
    folder: Path,
    recipe_name: str | None,
    data: Path | None,
    sources: list[str],
    positive: str | None = None,
    classes: Sequence[str] = (),
) -> None:
    if (positive or classes) and not data:
        raise CxrError("--positive and --classes name folders of --data")
    if folder.is_file():
        raise CxrError(f"{folder} is a file; init takes a new or empty folder")
    for taken in (*_OWN_FILES, ".git", paths.LOCK, paths.SPLITS, *paths.OUTPUTS):
        if (folder / taken).exists() or (folder / taken).is_symlink():
            raise CxrError(
                f"{folder / taken} exists, and init overwrites nothing: use a new folder"
            )
    recipe = load_recipe(recipe_name or ("own-data" if data else "sample"))
    settings = recipe.settings
    if data:
        local_path("data", str(data.resolve()), folder)
        settings = settings | settings_for(data.resolve(), positive, list(classes))
    chosen = _with_sources(settings, sources, folder)

    folder.mkdir(parents=True, exist_ok=True)
    _run(folder, "git", "init", "--quiet")
    (folder / ".dvc").mkdir()
    # Written by hand: `dvc init` would report home before analytics could be switched off.
    (folder / ".dvc/config").write_text(_DVC_CONFIG)
    (folder / ".dvc/.gitignore").write_text("/config.local\n/tmp\n/cache\n")
    (folder / ".dvcignore").write_text("__pycache__/\n")
    (folder / ".gitignore").write_text(_GITIGNORE)
    (folder / "dvc.yaml").write_bytes((TEMPLATE / "dvc.yaml").read_bytes())
    _write_params(folder, recipe.render(chosen))
    watch_local_folders(chosen, folder)
    _run(folder, "git", "add", "--force", *_OWN_FILES)
    has_identity = _run(folder, "git", "var", "GIT_AUTHOR_IDENT", check=False)
    identity = [] if has_identity else ["-c", "user.name=cxr-ray", "-c", "user.email="]
    _run(folder, "git", *identity, "commit", "--quiet", "--message", "Start a cxr-ray project")
    print(f"Made {folder} with the recipe {recipe.name}. Run `dvc repro` in it.")


def use(recipe_name: str, sources: list[str]) -> None:
    recipe = load_recipe(recipe_name)
    if not Path("dvc.yaml").is_file():
        raise CxrError("no dvc.yaml here: run this in a project made by `cxr-ray init`")
    settings = recipe.settings
    if PARAMS.exists():
        written = _LAST_WRITTEN.read_text("utf-8") if _LAST_WRITTEN.exists() else None
        committed = _run(Path(), "git", "show", f"HEAD:./{PARAMS}", check=False)
        if PARAMS.read_text("utf-8", "replace") not in (written, committed):
            raise CxrError(
                f"{PARAMS} has uncommitted changes, which this would overwrite. Commit them, "
                f"or drop them with `git restore {PARAMS}`."
            )
        settings = settings | _own_cluster_settings()
    _write_params(Path(), recipe.render(_with_sources(settings, sources, Path())))
    print(f"{PARAMS} now holds the recipe {recipe.name}. Needs: {recipe.needs}")


def adopt(search: str) -> None:
    """Changes only the searched settings, and keeps the user's other edits and comments."""
    current = params.load()
    if search not in current.tune:
        raise CxrError(f"adopt takes a name from `tune`: {list(current.tune)}")
    best_file = paths.SEARCHES / search / "best.json"
    if not best_file.exists():
        raise CxrError(f"{search} has not been run: `dvc repro tune@{search}`")
    best = json.loads(best_file.read_text())
    network = current.tune[search].network
    if best["network"] != network:
        raise CxrError(f"{search} was run on another network: `dvc repro tune@{search}`")
    with editing(PARAMS) as document:
        for key, value in best["settings"].items():
            print(f"networks.{network}.{key}: {getattr(current.networks[network], key)} -> {value}")
            document["networks"][network][key] = value


def upgrade() -> None:
    """Gives a project this release's dvc.yaml. Its settings and its test set stay."""
    settings = params.load()
    adopt_unrecorded(settings.split)
    ignore_in_git(_GITIGNORE.splitlines()[1:])
    old = paths.PIPELINE.read_bytes()
    copy = paths.SCRATCH / f"dvc-{hashlib.sha256(old).hexdigest()[:8]}.yaml"
    write_whole(copy, old)
    write_whole(paths.PIPELINE, (TEMPLATE / "dvc.yaml").read_bytes())
    watch_local_folders(settings)
    if paths.PIPELINE.read_bytes() != old:
        print(f"Wrote {paths.PIPELINE}. If you had edited it, your version is in {copy}.")
    print("The project is up to date. Run `dvc repro`, then commit.")


def _own_cluster_settings() -> dict[str, Any]:
    """They describe the user's machines, so they outlast a change of recipe."""
    try:
        return {"cluster": params.load().cluster.model_dump()}
    except CxrError:
        return {}


def _write_params(folder: Path, text: str) -> None:
    (folder / paths.SCRATCH).mkdir(exist_ok=True)
    for path in (PARAMS, _LAST_WRITTEN):
        (folder / path).write_text(text, "utf-8")


def _with_sources(settings: dict[str, Any], assignments: list[str], project: Path) -> Params:
    sources = dict(settings.get("sources", {}))
    if not sources:
        raise CxrError("this recipe has no source of its own: `cxr-ray init DIR --data FOLDER`")
    for assignment in assignments:
        name, _, url = assignment.partition("=")
        if name not in sources or not url:
            raise CxrError(
                f"--source takes NAME=URL, with NAME one of this recipe's sources "
                f"({', '.join(sources)}), not {assignment!r}. `cxr-ray use` lists the recipes."
            )
        local = "://" not in url and not SAMPLE.fullmatch(url)
        url = str(Path(url).expanduser().resolve()) if local else url
        local_path(name, url, project)
        sources[name] = sources[name] | {"url": url, "checksum": None}
    return params.validate(settings | {"sources": sources})


def _run(folder: Path, *command: str, check: bool = True) -> str | None:
    result = subprocess.run(
        command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    if result.returncode and check:
        raise CxrError(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
    return None if result.returncode else result.stdout
