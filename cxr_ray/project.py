"""`cxr-ray init`, `use` and `adopt`. None of them overwrites a user's work."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

from cxr_ray import params, paths
from cxr_ray.config import Params
from cxr_ray.data.files import label_folders, list_files, why_not_a_film
from cxr_ray.data.locations import SAMPLE, local_path
from cxr_ray.errors import CxrError
from cxr_ray.params import PARAMS
from cxr_ray.recipes import TEMPLATE, load_recipe

_GITIGNORE = """\
# Films, file names and patient ids stay out of git. DVC versions what lies in these.
/data/
/runs/
/reports/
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
_HEALTHY = re.compile(
    r"normal|healthy|neg(ative)?|controls?|benign|0|(no|non|not)([ _-].*|covid.*|findings?)",
    re.IGNORECASE,
)


def init(folder: Path, recipe_name: str | None, data: Path | None, sources: list[str]) -> None:
    if folder.is_file():
        raise CxrError(f"{folder} is a file; init takes a new or empty folder")
    for taken in (*_OWN_FILES, ".git", "dvc.lock", *paths.OUTPUTS):
        if (folder / taken).exists() or (folder / taken).is_symlink():
            raise CxrError(
                f"{folder / taken} exists, and init overwrites nothing: use a new folder"
            )
    recipe = load_recipe(recipe_name or ("own-data" if data else "sample"))
    settings = recipe.settings
    if data:
        local_path("data", str(data.resolve()), folder)
        settings = _with_own_data(settings, data.resolve())
    text = recipe.render(_with_sources(settings, sources, folder))

    folder.mkdir(parents=True, exist_ok=True)
    _run(folder, "git", "init", "--quiet")
    (folder / ".dvc").mkdir()
    # Written by hand: `dvc init` would report home before analytics could be switched off.
    (folder / ".dvc/config").write_text(_DVC_CONFIG)
    (folder / ".dvc/.gitignore").write_text("/config.local\n/tmp\n/cache\n")
    (folder / ".dvcignore").write_text("__pycache__/\n")
    (folder / ".gitignore").write_text(_GITIGNORE)
    (folder / "dvc.yaml").write_bytes((TEMPLATE / "dvc.yaml").read_bytes())
    _write_params(folder, text)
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
    yaml = params.round_trip_yaml()
    document = yaml.load(PARAMS)
    for key, value in best["settings"].items():
        print(f"networks.{network}.{key}: {getattr(current.networks[network], key)} -> {value}")
        document["networks"][network][key] = value
    yaml.dump(document, PARAMS.with_suffix(".partial"))
    PARAMS.with_suffix(".partial").replace(PARAMS)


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


def _with_own_data(settings: dict[str, Any], data: Path) -> dict[str, Any]:
    if not data.is_dir():
        raise CxrError(f"--data takes a folder with one folder a class, and {data} is a file")
    _, below = label_folders(path for path in list_files(data) if not why_not_a_film(path))
    names = {parts[0].strip().casefold(): parts[0].strip() for parts in below.values() if parts}
    if len(names) < 2:
        raise CxrError(f"--data takes one folder a class, for two or more; {data} has {len(names)}")
    classes = sorted(names.values(), key=lambda name: (not _HEALTHY.fullmatch(name), name.lower()))
    print(f"Classes: {classes}" + (f"; {classes[-1]!r} is positive." if len(classes) == 2 else ""))
    return settings | {"classes": classes, "sources": {"data": {"url": str(data)}}}


def _run(folder: Path, *command: str, check: bool = True) -> str | None:
    result = subprocess.run(
        command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    if result.returncode and check:
        raise CxrError(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
    return None if result.returncode else result.stdout
