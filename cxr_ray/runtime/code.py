"""What DVC sees of a stage's code, so that the stage reruns only when its results can differ.

stage_versions.json gives each stage a version, which a developer raises when a change alters the
stage's results, and a digest of the code as it then stood. Code that differs from that digest is
work in progress, and may alter anything.
"""

import ast
import hashlib
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from cxr_ray.paths import PACKAGE

STAGES = (
    "download", "prepare", "split", "augment", "train", "tune", "baselines", "audit", "evaluate",
)  # fmt: skip
VERSIONS = PACKAGE / "stage_versions.json"


@cache
def code_version(stage: str) -> str:
    recorded, found = json.loads(VERSIONS.read_text())[stage], code_digest(stage)
    return str(recorded["version"]) + ("" if found == recorded["code"] else f"+{found}")


def code_digest(stage: str) -> str:
    return _digest("".join(_read(file)[0] for file in stage_files(stage)))


def stage_files(stage: str) -> list[Path]:
    """The package's files that a stage imports, at any depth, and their templates."""
    found: set[Path] = set()
    modules = [f"cxr_ray.stages.{stage}"]
    while modules:
        package, *parts = modules.pop().split(".")
        # The package's own __init__.py holds only its version.
        if package != "cxr_ray" or not parts:
            continue
        path = PACKAGE.joinpath(*parts)
        for file in (path / "__init__.py", path.with_suffix(".py"), path.with_suffix(".html")):
            if file not in found and _is_file(file):
                found.add(file)
                modules += _read(file)[1]
    return sorted(found)


def record_digests() -> None:
    """`make versions`: says that the code as it stands gives each version's results."""
    versions = json.loads(VERSIONS.read_text())
    recorded = {own: versions[own] | {"code": code_digest(own)} for own in STAGES}
    VERSIONS.write_text(json.dumps(recorded, indent=2) + "\n")


def _is_file(path: Path) -> bool:
    """Exactly so named: `import Params` is not params.py, on any file system."""
    return path.is_file() and path in path.parent.iterdir()


@cache
def _read(file: Path) -> tuple[str, list[str]]:
    """A digest of what the file does, and the names that it imports."""
    if file.suffix != ".py":
        return _digest(file.read_text("utf-8")), []
    imports: list[str] = []
    return _digest(" ".join(_meaning(ast.parse(file.read_bytes()), imports))), imports


def _meaning(node: object, imports: list[str]) -> Iterator[str]:
    """Without layout, comments, docstrings or help, and the same in every version of Python."""
    match node:
        case ast.Expr(ast.Constant(str())) | None | []:
            return
        case ast.Call(ast.Name("setting"), [default, _], limits):
            node = [default, *limits]
        case ast.JoinedStr(parts):
            node = [own for own in parts if getattr(own, "value", None) != ""]
        case ast.ImportFrom(str(module), names):
            imports += [module, *(f"{module}.{own.name}" for own in names)]
    if isinstance(node, list):
        for item in node:
            yield from _meaning(item, imports)
    elif isinstance(node, ast.AST):
        yield f"{type(node).__name__}("
        for field, value in ast.iter_fields(node):
            if inner := list(_meaning(value, imports)):
                yield from (f"{field}=", *inner)
        yield ")"
    else:
        yield ascii(node)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
