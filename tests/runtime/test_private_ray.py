"""Each test starts a Ray of its own, in another process."""

import json
import sys

from helpers import shell

START = """
from cxr_ray.runtime.session import ray_session
from cxr_ray.config.cluster import Cluster
from cxr_ray.errors import plain_errors

with plain_errors(), ray_session(Cluster(cpus=1)):
    import json, os, pathlib, psutil, ray

    def look():
        import boto3
        from huggingface_hub.constants import HF_HOME

        return os.environ["HOME"], boto3.Session().get_credentials().access_key, HF_HOME

    servers = [p for p in psutil.Process().children() if p.name() in ("raylet", "gcs_server")]
    files = [pathlib.Path(p.environ()["HOME"], "ray_bootstrap_config.yaml") for p in servers]
    print(json.dumps([ray.get(ray.remote(look).remote()), [file.exists() for file in files]]))
"""


def test_workers_have_the_users_home_and_a_long_tmpdir_works(tmp_path, monkeypatch):
    home, temporary = tmp_path / "it's é", tmp_path / ("long é " * 20)
    (home / ".aws").mkdir(parents=True)
    (home / ".aws/credentials").write_text(
        "[default]\naws_access_key_id = mine\naws_secret_access_key = secret\n"
    )
    temporary.mkdir()
    for key in ("HF_HOME", "XDG_CACHE_HOME", "AWS_ACCESS_KEY_ID", "AWS_PROFILE"):
        monkeypatch.delenv(key, raising=False)
    before = set(home.rglob("*"))
    output = shell(sys.executable, "-c", START, HOME=home, TMPDIR=temporary).stdout
    worker, servers = json.loads(output.splitlines()[-1])
    assert worker == [str(home), "mine", str(home / ".cache/huggingface")]
    assert servers == [True, True]
    assert set(home.rglob("*")) == before
    assert list(temporary.glob("ray/session_2*/logs/raylet.out"))


def test_a_failed_start_is_one_message(tmp_path):
    too_little = {"RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": "1"}
    result = shell(sys.executable, "-c", START, check=False, RAY_TMPDIR=tmp_path, **too_little)
    cause, logs, remedy = result.stdout.splitlines()
    assert cause.startswith("error: Ray could not start:")
    assert "object store" in cause
    assert f"Its logs are in {tmp_path}/ray/session_" in logs
    assert "RAY_ variables" in remedy


def test_too_few_open_files_are_named_before_ray_hangs():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))"
    output = shell(sys.executable, "-c", limit + START, check=False).stdout
    assert output.startswith("error: Ray could not start: a process may open only 24 files")
