"""Downloads from servers that sign, redirect, refuse, stall and break off."""

import gzip
import json
import random
import shutil
import socket
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
from helpers import commit_all, file_bytes, shell
from moto.server import ThreadedMotoServer
from test_download import FILES, RAW, download, write_files, zipped

from cxr_ray import CxrError, paths
from cxr_ray.sources import remote

pytestmark = pytest.mark.usefixtures("workspace")
needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
SIGNED = "/a%2Fb%7e//c%3d.zip?Credential=k%2F2%2fs3&Signature=a%2Bb%3D%7E+c&rscd=x%3B%20y|[z]&flag"
NOISE = {"covid/a.png": random.Random(0).randbytes(9000)}
KAGGLE = "kaggle://owner/films/versions/5"


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "home/.gitconfig"))
    return tmp_path / "home"


@pytest.fixture
def one_try(monkeypatch):
    monkeypatch.setattr(remote, "ATTEMPTS", 1)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(remote, "STALL_SECONDS", 1, raising=False)


@pytest.fixture
def host():
    """`faults` says what happens to the next answers: cut, stall, silence, or a status."""
    host = SimpleNamespace(body=zipped(NOISE), tags={"ETag": '"1"'}, ranges=True, faults=[])
    host.redirects, host.seen, host.sent, over = {}, [], 0, threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, headers):
            self.send_response(status)
            for key, value in headers.items():
                self.send_header(key, str(value))
            self.end_headers()

        def do_GET(self):
            asked = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            host.seen.append(SimpleNamespace(path=self.path, headers=self.headers, asked=asked))
            if target := host.redirects.get(self.path if self.command == "GET" else "POST"):
                return self.answer(302, {"Location": target.encode().decode("latin-1")})
            fault = host.faults.pop(0) if host.faults else None
            if isinstance(fault, int):
                return self.answer(fault, {})
            if fault != "silence":
                size, wanted = len(host.body), host.ranges and self.headers["Range"]
                start = int(wanted[6:-1]) if wanted else 0
                headers = {"Content-Length": size - start, "Accept-Ranges": "bytes", **host.tags}
                if start >= size:
                    return self.answer(416, {})
                if wanted:
                    headers["Content-Range"] = f"bytes {start}-{size - 1}/{size}"
                self.answer(206 if wanted else 200, headers)
                body = host.body[start : start + 1000 if fault else None]
                host.sent += len(body)
                self.wfile.write(body)
            if fault in ("stall", "silence"):
                over.wait(10)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        host.url = f"http://127.0.0.1:{server.server_port}"
        yield host
        over.set()
        server.shutdown()


@pytest.fixture
def kaggle(host, monkeypatch):
    from kagglesdk import kaggle_env

    monkeypatch.setenv("KAGGLE_API_ENVIRONMENT", "LOCALHOST")
    monkeypatch.setitem(kaggle_env._env_to_endpoint, kaggle_env.KaggleEnv.LOCAL, host.url)
    for key in ("KAGGLE_API_TOKEN", "KAGGLE_USERNAME", "KAGGLE_KEY"):
        monkeypatch.delenv(key, raising=False)
    host.redirects["POST"] = host.url.replace("127.0.0.1", "localhost") + SIGNED
    return host


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        (SIGNED, SIGNED),
        ("/é 100%.zip?n=肺 x&s=a%2F", "/%C3%A9%20100%25.zip?n=%E8%82%BA%20x&s=a%2F"),
    ],
    ids=["signed", "typed"],
)
def test_urls_and_redirects_arrive_as_written(host, typed, sent):
    host.redirects = {"/absolute": host.url + typed, "/relative": typed}
    for start in (typed, *host.redirects):
        assert download(host.url + start) == NOISE
        assert host.seen[-1].path == sent


def test_a_password_is_sent_to_its_own_server_only(host):
    host.redirects = {"/a": "/b", "/b": host.url.replace("127.0.0.1", "localhost") + "/c"}
    assert download(host.url.replace("//", "//me:p%40ss@") + "/a") == NOISE
    basic = f"Basic {b64encode(b'me:p@ss').decode()}"
    assert [request.headers["Authorization"] for request in host.seen] == [basic, basic, None]


@pytest.mark.parametrize("fault", [403, 404, 503, "loop", "ftp", "git"])
def test_messages_hold_no_secret(host, one_try, capfd, fault):
    url = host.url.replace("//", "//me:SECRET@") + "/films?sig=SECRET"
    if fault == "git":
        url, fault = f"git+{url}@{'0' * 40}", 500
    host.faults = [fault]
    if target := {"loop": "/films?sig=SECRET", "ftp": "ftp://127.0.0.1/?s=SECRET"}.get(fault):
        host.redirects = {"/films?sig=SECRET": target}
    with pytest.raises(CxrError, match=str(fault) if not target else "films") as caught:
        download(url)
    assert "SECRET" not in str(caught.value) + "".join(capfd.readouterr())


@pytest.mark.parametrize("tag", ["ETag", "Last-Modified"])
def test_a_transfer_resumes_for_as_long_as_it_gains(host, one_try, tag):
    host.tags, host.faults = {tag: "1"}, ["cut"] * 5
    assert download(f"{host.url}/films.zip") == NOISE
    assert host.sent == len(host.body)
    assert file_bytes(paths.SCRATCH) == {}


@pytest.mark.parametrize("change", [None, "content", "shorter", "url", "no ranges", "weak tag"])
def test_the_next_run_resumes_only_the_same_file(host, one_try, change):
    host.faults, files, url = ["cut", 503], NOISE, f"{host.url}/films.zip"
    if change == "weak tag":
        host.faults, host.tags = ["cut"], {"ETag": 'W/"1"'}
    with pytest.raises(CxrError):
        download(url)
    assert not RAW.exists()
    if change:
        files = FILES if change == "shorter" else {"covid/b.png": NOISE["covid/a.png"]}
        host.body, host.ranges = zipped(files), change != "no ranges"
        host.tags = {"ETag": '"2"'} if change == "content" else host.tags
    assert download(f"{url}?other" if change == "url" else url) == files
    assert change or host.sent == len(host.body)


def test_a_body_compressed_for_the_way(host):
    host.body, host.tags = gzip.compress(host.body), {"Content-Encoding": "gzip", "ETag": "1"}
    assert download(f"{host.url}/films.zip") == NOISE


def test_kaggle_resumes_after_a_stall(kaggle, impatient, monkeypatch):
    monkeypatch.setenv("KAGGLE_API_TOKEN", "token")
    kaggle.faults, kaggle.tags = ["stall"], {}
    assert download(KAGGLE) == NOISE
    assert kaggle.sent == len(kaggle.body)
    assert (kaggle.seen[-1].path, kaggle.seen[-1].headers["Authorization"]) == (SIGNED, None)


@pytest.mark.parametrize(
    ("fault", "message"), [("silence", "it stalled"), (403, "KAGGLE_API_TOKEN")]
)
def test_kaggle_fails_with_the_cause(kaggle, impatient, one_try, fault, message):
    kaggle.faults, kaggle.redirects = [fault], {}
    with pytest.raises(CxrError, match=message):
        download(KAGGLE)


def test_kaggles_archives_have_our_limits(kaggle):
    kaggle.body = zipped({"../escaped": b"x"})
    with pytest.raises(CxrError, match="outside its folder"):
        download(KAGGLE)


@pytest.mark.parametrize("keys", [[], ["API_TOKEN"], ["USERNAME", "KEY"]])
def test_kaggle_is_asked_as_its_own_client_asks(kaggle, monkeypatch, tmp_path, keys):
    import kagglehub

    for key in keys:
        monkeypatch.setenv(f"KAGGLE_{key}", key.lower())
    monkeypatch.setenv("KAGGLEHUB_CACHE", str(tmp_path / "cache"))
    kagglehub.dataset_download(KAGGLE.removeprefix("kaggle://"))
    download(KAGGLE)
    names = ("Authorization", "Content-Type", "User-Agent")
    theirs, ours = (
        (request.path, json.loads(request.asked), [request.headers[name] for name in names])
        for request in kaggle.seen
        if request.asked
    )
    assert ours == theirs


@pytest.fixture
def s3(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"):
        monkeypatch.delenv(key, raising=False)
    client = boto3.client("s3", "us-east-1", aws_access_key_id="a", aws_secret_access_key="b")
    objects = {"all.zip": zipped(FILES)} | {f"loose/{key}": data for key, data in FILES.items()}
    for bucket in ("public-read", "private"):
        client.create_bucket(Bucket=bucket, ACL=bucket)
        for key, data in objects.items():
            client.put_object(Bucket=bucket, Key=key, Body=data, ACL=bucket)
    yield
    server.stop()


def test_a_public_bucket_needs_no_credentials_and_looks_for_none(s3, own_home):
    assert download("s3://public-read/all.zip") == FILES
    (own_home / ".aws").mkdir()
    (own_home / ".aws/config").write_text("[default]\ncredential_process = touch looked\n")
    assert download("s3://public-read/loose") == FILES
    assert not Path("looked").exists()


def test_a_private_bucket_says_what_it_needs(s3, monkeypatch):
    for key in ("all.zip", "loose/"):
        with pytest.raises(CxrError, match="not public, and no AWS credentials were found"):
            download(f"s3://private/{key}")
    with pytest.raises(CxrError, match="was not found"):
        download("s3://public-read/other.zip")
    for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(key, "test")
    assert download("s3://private/loose/") == FILES


def repository(folder, lfs=False, **submodules):
    """`submodules` maps a folder to its URL and commit."""
    shell("git", "init", "-q", write_files(folder))
    if lfs:
        shell("git", "lfs", "install", "--local", cwd=folder)
        shell("git", "lfs", "track", "*.png", cwd=folder)
    for path, (url, commit) in submodules.items():
        (folder / path).mkdir()
        for key, value in {"path": path, "url": url, "update": "none"}.items():
            shell(
                "git",
                "config",
                "-f",
                ".gitmodules",
                f"submodule.a.{path}!.{key}",
                value,
                cwd=folder,
            )
        shell("git", "update-index", "--add", "--cacheinfo", f"160000,{commit},{path}", cwd=folder)
    pinned = commit_all(folder)
    (folder / "covid/a.png").write_bytes(b"later")
    commit_all(folder)
    return pinned


def films(url):
    return {name: data for name, data in download(url).items() if not Path(name).match(".git?*")}


@pytest.mark.parametrize("lfs", [False, pytest.param(True, marks=needs_lfs)])
def test_nested_submodules_and_lfs_arrive_at_their_pins(tmp_path, lfs):
    inner = repository(tmp_path / "inner", lfs)
    middle = repository(tmp_path / "middle", **{"in é": ("../inner", inner)})
    outer = repository(
        tmp_path / "outer", lfs, a=("../middle", middle), b=(tmp_path / "inner", inner)
    )
    shell("git", "config", "--global", "lfs.fetchexclude", "*")
    assert films(f"git+{tmp_path.as_uri()}/outer@{outer}") == {
        folder + name: data
        for folder in ("", "a/", "a/in é/", "b/")
        for name, data in FILES.items()
    }
    assert not list(RAW.rglob(".git"))


@needs_lfs
def test_a_pointer_never_passes_as_a_film(tmp_path, one_try, monkeypatch):
    url = f"git+{tmp_path.as_uri()}/origin@{repository(tmp_path / 'origin', lfs=True)}"
    shutil.rmtree(tmp_path / "origin/.git/lfs")
    with pytest.raises(CxrError, match="git lfs failed"):
        download(url)
    (tmp_path / "bin").mkdir()
    for tool in ("git", "sh"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    shell("git", "lfs", "install", "--skip-repo")  # its settings outlive it
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(CxrError, match=r"covid/a\.png.*git-lfs is not installed"):
        download(url)
    assert not RAW.exists()


def test_a_servers_submodule_may_not_be_a_local_repository(tmp_path, one_try, monkeypatch):
    private = repository(tmp_path / "private")
    outer = repository(tmp_path / "outer", taken=(tmp_path / "private", private))
    # Stands in for ssh: runs the server's command here.
    monkeypatch.setenv("GIT_SSH_COMMAND", 'serve() { shift $(($# - 1)); eval "$1"; }; serve')
    monkeypatch.setenv("GIT_SSH_VARIANT", "ssh")
    with pytest.raises(CxrError, match=r"submodule 'taken'.*not allowed"):
        download(f"git+ssh://localhost{tmp_path}/outer@{outer}")


@pytest.mark.parametrize("scheme", ["http", "git"])
def test_a_stalled_git_fetch_ends(impatient, one_try, scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hang_up = threading.Timer(10, silent.close)
        hang_up.start()
        with pytest.raises(CxrError, match="it stalled"):
            download(f"git+{scheme}://127.0.0.1:{silent.getsockname()[1]}/films@{'0' * 40}")
        hang_up.cancel()
