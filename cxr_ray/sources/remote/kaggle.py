"""Fetches one version of a Kaggle data set."""

from base64 import b64encode
from pathlib import Path

from cxr_ray.errors import CxrError
from cxr_ray.sources.archives import unpack
from cxr_ray.sources.remote.http import Denied, Transfer


def fetch_dataset(handle: str, folder: Path, transfer: Transfer) -> Path:
    """Sends the request of Kaggle's own client, which can be given no timeout."""
    from kagglehub.clients import get_user_agent
    from kagglesdk.kaggle_env import KaggleEnv, get_endpoint, get_env

    owner, dataset, _, version = handle.split("/")
    api = get_endpoint(get_env()) + ("" if get_env() == KaggleEnv.PROD else "/api")
    try:
        archive = transfer.save(
            f"{api}/v1/datasets.DatasetApiService/DownloadDataset",
            folder / "archive",
            {"ownerSlug": owner, "datasetSlug": dataset, "datasetVersionNumber": int(version)},
            **{"User-Agent": get_user_agent(), **_authorization()},
        )
    except Denied:
        raise CxrError(
            f"Kaggle denied access to {handle}. Check the name. If the data set is private or asks "
            "for consent, set KAGGLE_API_TOKEN to the token of an account that may read it."
        ) from None
    films = folder / "files"
    films.mkdir()
    unpack(archive, films, "its archive")
    return films


def _authorization() -> dict[str, str]:
    from kagglehub.config import get_kaggle_credentials

    if not (user := get_kaggle_credentials()):
        return {}
    if user.api_key:
        return {"Authorization": f"Bearer {user.api_key}"}
    return {"Authorization": f"Basic {b64encode(f'{user.username}:{user.key}'.encode()).decode()}"}
