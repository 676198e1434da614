import hashlib
import io
import json
import socket
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import boto3
import pytest
from helpers import commit_all, file_bytes, run_stages, shell, small_params
from moto.server import ThreadedMotoServer

from cxr_ray import CxrError

FILES = {"covid/a.png": b"one" * 500, "normal/b.png": b"two" * 500}
RAW = Path("data/raw/films")


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def tarred(files, mode="w:gz"):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, str):
                member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def download(url, **settings):
    run_stages(small_params(sources={"films": {"url": str(url), **settings}}), "download")
    return file_bytes(RAW)


def write_files(folder):
    for name, data in FILES.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_bytes(data)
    return folder


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        body, cut_short, paths = zipped(FILES), 0, ()

        def do_GET(self):
            Handler.paths += (self.path,)
            self.send_response(200)
            self.send_header("Content-Length", str(len(self.body)))
            self.end_headers()
            Handler.cut_short -= 1
            self.wfile.write(self.body[:50] if self.cut_short >= 0 else self.body)

        def do_POST(self):
            Handler.asked = self.rfile.read(int(self.headers["Content-Length"]))
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        Handler.url = f"http://127.0.0.1:{httpd.server_port}"
        yield Handler
        httpd.shutdown()


def test_a_folder_is_copied_and_never_shared(workspace, tmp_path):
    own = write_files(tmp_path / "own")
    assert download(own) == FILES
    (RAW / "covid/a.png").write_bytes(b"changed")
    assert file_bytes(own) == FILES


@pytest.mark.parametrize("place", ["data/raw/films", "data/images/mine", "."])
def test_a_source_where_the_pipeline_writes_is_refused(workspace, place):
    write_files(workspace / place)
    with pytest.raises(CxrError, match="overlaps"):
        download(place)
    assert file_bytes(place) == FILES


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_archives_are_told_by_content(workspace, tmp_path, pack):
    (tmp_path / "archive").write_bytes(pack(FILES))
    assert download(tmp_path / "archive") == FILES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"../escaped": b"x"}), "outside its folder"),
        (zipped({"..\\escaped": b"x"}), "outside its folder"),
        (tarred({"../escaped": b"x"}), "outside its folder"),
        (tarred({"link": "..", "link/escaped": b"x"}), "outside its folder"),
        (zipped(FILES)[:-30], "whole zip or tar"),
        (tarred(FILES, "w")[:2048], "truncated"),
        (tarred(FILES)[:-40], "truncated|whole zip or tar"),
        (b"<html>Sign in</html>", "whole zip or tar"),
    ],
    ids=range(8),
)
def test_bad_archives_leave_nothing(workspace, tmp_path, content, message):
    (tmp_path / "archive").write_bytes(content)
    with pytest.raises(CxrError, match=message):
        download(tmp_path / "archive")
    assert list(file_bytes(tmp_path)) == ["archive"]


def test_an_archive_of_filler_is_refused(workspace, tmp_path):
    (tmp_path / "archive").write_bytes(zipped({"zeros": bytes(270 << 20)}))
    with pytest.raises(CxrError, match="unpacks to more than"):
        download(tmp_path / "archive")


def test_http_tries_again_after_a_broken_transfer(workspace, server):
    server.cut_short = 1
    checksum = hashlib.sha256(server.body).hexdigest()
    assert download(f"{server.url}/films.zip?token=1", checksum=checksum) == FILES
    assert len(server.paths) == 2


def test_the_first_download_pins_the_next(workspace, server):
    assert download(f"{server.url}/films.zip") == FILES
    server.body = zipped({"covid/a.png": b"other"})
    with pytest.raises(CxrError, match="not the pinned"):
        download(f"{server.url}/films.zip")
    assert file_bytes(RAW) == FILES


def test_offline_the_message_offers_a_local_copy(workspace):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with pytest.raises(CxrError, match="--source films=PATH"):
            download(f"http://127.0.0.1:{unanswered.getsockname()[1]}/films.zip")
    assert not RAW.exists()


def test_kaggle_at_a_version(workspace, server, monkeypatch):
    from kagglesdk import kaggle_env

    monkeypatch.setenv("KAGGLE_API_ENVIRONMENT", "TEST")
    monkeypatch.setenv("HOME", str(workspace))
    monkeypatch.setitem(kaggle_env._env_to_endpoint, kaggle_env.KaggleEnv.TEST, server.url)
    assert download("kaggle://owner/films/versions/5") == FILES
    assert json.loads(server.asked)["datasetVersionNumber"] == 5


def test_git_at_a_commit(workspace, tmp_path):
    repository = write_files(tmp_path / "repository")
    shell("git", "init", "-q", repository)
    pinned = commit_all(repository)
    (repository / "covid/a.png").write_bytes(b"later")
    commit_all(repository)
    assert download(f"git+{repository.as_uri()}@{pinned}") == FILES
    with pytest.raises(CxrError, match="all 40 digits"):
        download(f"git+{repository.as_uri()}@main")


def test_s3_object_and_prefix(workspace, monkeypatch):
    s3 = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    s3.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{s3.get_host_and_port()[1]}")
    for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(key, "test")
    try:
        client = boto3.client("s3", region_name="us-east-1")
        client.create_bucket(Bucket="films")
        objects = {"all.zip": zipped(FILES)} | {f"loose/{key}": data for key, data in FILES.items()}
        for key, data in objects.items():
            client.put_object(Bucket="films", Key=key, Body=data)
        assert download("s3://films/all.zip") == FILES
        assert download("s3://films/loose/") == FILES
    finally:
        s3.stop()
