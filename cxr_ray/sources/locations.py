"""What a source's `url` may say."""

import re
from pathlib import Path

from cxr_ray import paths
from cxr_ray.errors import CxrError, without_secrets

SAMPLE = re.compile(r"sample(?:\?(?P<options>.*))?")
GIT = re.compile(r"git\+(?P<repository>(?:https?|ssh|git|file)://.+)@(?P<commit>[0-9a-f]{40})")
KAGGLE = re.compile(r"kaggle://(?P<handle>[\w.-]+/[\w.-]+/versions/\d+)")
OBJECTS = re.compile(r"(?:https?|s3)://.+")


def local_path(name: str, url: str, project: Path = Path()) -> Path | None:
    """The folder or archive that `url` names, or None for a download or the sample."""
    if any(kind.fullmatch(url) for kind in (SAMPLE, GIT, KAGGLE, OBJECTS)):
        return None
    key = f"sources.{name}.url"
    if "://" in url:
        raise CxrError(
            f"{key}: takes a folder, an archive, https://, s3://, git+URL@COMMIT (all 40 digits) "
            f"or kaggle://OWNER/NAME/versions/N, not {without_secrets(url)!r}"
        )
    path = (project / Path(url).expanduser()).resolve()
    if not path.exists():
        raise CxrError(f"{key}: there is no folder or file at {path}")
    for output in paths.OUTPUTS:
        written = (project / output).resolve()
        if path.is_relative_to(written) or written.is_relative_to(path):
            raise CxrError(
                f"{key}: {path} overlaps {written}, which the pipeline deletes and writes. "
                "Keep the films and the project in separate folders."
            )
    return path
