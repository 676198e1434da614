"""Fetches an object or a prefix from S3, with credentials only if the bucket asks for them."""

from pathlib import Path, PurePosixPath

import fsspec
from fsspec.callbacks import TqdmCallback

from cxr_ray.errors import CxrError
from cxr_ray.runtime.progress import progress_bar


def fetch_objects(url: str, folder: Path) -> Path:
    from botocore.exceptions import ClientError, NoCredentialsError

    try:
        # Unsigned first, since looking for credentials may ask a cloud's metadata address.
        return _copy(url, folder, anon=True)
    except (OSError, ClientError) as error:
        if not _is_refusal(error):
            raise
        state = "was not found, or is" if isinstance(error, FileNotFoundError) else "is"
    try:
        return _copy(url, folder, anon=False)
    except FileNotFoundError:
        raise CxrError(f"{url} was not found") from None
    except NoCredentialsError:
        cause = "no AWS credentials were found"
    except PermissionError as error:
        cause = f"your AWS credentials were refused ({error})"
    raise CxrError(
        f"{url} {state} not public, and {cause}. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
        "AWS_SECRET_ACCESS_KEY, to an account that may list and read it."
    )


def _is_refusal(error: Exception) -> bool:
    """Servers turn strangers away with 400, 401, 403 or 404."""
    answer = getattr(error.__cause__ or error, "response", None) or {}
    status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return isinstance(error, PermissionError | FileNotFoundError) or 400 <= status < 500


def _copy(url: str, folder: Path, anon: bool) -> Path:
    filesystem, remote = fsspec.url_to_fs(url, anon=anon, skip_instance_cache=True)
    keys = [remote] if filesystem.isfile(remote) else filesystem.find(remote)
    if keys == [remote]:
        with TqdmCallback(
            tqdm_cls=lambda total, **_: progress_bar("download", total, "B", unit_scale=True)
        ) as bar:
            filesystem.get_file(remote, str(folder / "archive"), callback=bar)
        return folder / "archive"
    names = [PurePosixPath(key).relative_to(remote) for key in keys if not key.endswith("/")]
    if not names:
        raise FileNotFoundError(url)
    with progress_bar("download", len(names), "file") as files:
        for relative in names:
            if ".." in relative.parts:
                raise CxrError(f"the key {str(relative)!r} points outside its folder")
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            filesystem.get_file(f"{remote.rstrip('/')}/{relative}", str(folder / relative))
            files.update()
    return folder
