"""Fetches the files of a git commit, with its LFS files and its submodules."""

import os
import re
import select
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from cxr_ray.errors import CxrError, without_secrets
from cxr_ray.runtime.progress import printable, progress_bar
from cxr_ray.sources.files import list_files

# Links become plain files and line ends stay as committed: the same bytes on every system.
_SAME_BYTES = ("core.symlinks=false", "core.autocrlf=false")
_TALKATIVE = ("fetch.unpackLimit=1", "lfs.forceprogress=true")  # so that silence means a stall
_WITHOUT_LFS = ("filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.required=false")
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # set when a git hook runs us
_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\s")
_POINTER_BYTES = 1024
_METER = re.compile(r"remote: (Enumerating|Total)|.*\d+% \(\d+/\d+\)")


def fetch_commit(url: str, commit: str, folder: Path, stall_seconds: float) -> Path:
    _Clone(folder, stall_seconds).fill(url, commit)
    return folder


@dataclass(frozen=True)
class _Clone:
    folder: Path
    stall_seconds: float
    limits: tuple[str, ...] = ()  # settings for a URL that the user did not write

    def fill(self, url: str, commit: str) -> None:
        self._run("init", "--quiet")
        self._run("remote", "add", "--", "origin", url)
        self._run("fetch", "--progress", "--depth=1", "--no-tags", "origin", commit, watch=True)
        self._run("checkout", "--quiet", "--no-recurse-submodules", commit, settings=_WITHOUT_LFS)
        self._replace_pointers(commit)
        # As in git itself, a server's submodule may not be a repository on this machine.
        is_local = url.startswith(("file://", "/"))
        limits = () if is_local else ("protocol.file.allow=never",)
        for path, address, pinned in self._submodules():
            try:
                _Clone(self.folder / path, self.stall_seconds, limits).fill(address, pinned)
            except ConnectionError as error:
                raise ConnectionError(f"submodule {path!r}: {error}") from None
        shutil.rmtree(self.folder / ".git")

    def _replace_pointers(self, commit: str) -> None:
        if not (pointer := self._first_pointer()):
            return
        try:
            self._run("lfs", "version")
        except ConnectionError:
            raise CxrError(
                f"the repository keeps files such as {pointer!r} in Git LFS, and git-lfs is not "
                "installed. Install it and run again."
            ) from None
        self._run("lfs", "install", "--local", "--skip-repo", "--force")
        self._run("lfs", "fetch", "--include=", "--exclude=", "origin", commit, watch=True)
        self._run("lfs", "checkout")
        if pointer := self._first_pointer():
            raise CxrError(f"{pointer!r} is a Git LFS pointer, and its file could not be fetched")

    def _first_pointer(self) -> str | None:
        for name in list_files(self.folder):
            file = self.folder / name
            if file.stat().st_size < _POINTER_BYTES and _POINTER.match(file.read_bytes()):
                return name
        return None

    def _submodules(self) -> list[tuple[str, str, str]]:
        """Each one's path, URL and commit."""
        index = self._run("ls-files", "--stage", "-z")
        pins = re.findall(r"(?:^|\0)160000 (\w+) 0\t([^\0]+)", index)
        if not pins:
            return []
        self._run("submodule", "init", "--", ".")  # resolves relative URLs
        names = {path: name for name, path in self._listed("path", "--file=.gitmodules").items()}
        urls = self._listed("url", "--local")
        return [(path, urls[names[path]], commit) for commit, path in pins]

    def _listed(self, key: str, place: str) -> dict[str, str]:
        listing = self._run("config", place, "--list", "-z")
        return dict(re.findall(rf"(?:^|\0)submodule\.([^\0\n]+)\.{key}\n([^\0]*)", listing))

    def _run(self, *command: str, settings: tuple[str, ...] = (), watch: bool = False) -> str:
        settings += _SAME_BYTES + _TALKATIVE + self.limits
        environment = {key: os.environ[key] for key in os.environ.keys() - _OTHER_REPOSITORY}
        with subprocess.Popen(
            ["git", *(part for setting in settings for part in ("-c", setting)), *command],
            cwd=self.folder,
            env=environment | {"GIT_TERMINAL_PROMPT": "0"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if watch else subprocess.PIPE,
        ) as process:
            output, errors = (b"", self._watch(process)) if watch else process.communicate()
        if process.returncode:
            said = [line for line in os.fsdecode(errors).splitlines() if not _METER.match(line)]
            raise ConnectionError(f"git {command[0]} failed: {printable(' '.join(said[-6:]))}")
        return os.fsdecode(output)

    def _watch(self, process: subprocess.Popen[bytes]) -> bytes:
        """Ends git when it falls silent. Its own timeout covers HTTP only."""
        assert process.stdout
        said = b""
        with progress_bar("download: waiting for git", None, "", bar_format="{desc}") as status:
            try:
                while select.select([process.stdout], [], [], self.stall_seconds)[0]:
                    if not (chunk := os.read(process.stdout.fileno(), 1 << 16)):
                        return said
                    said = said[-(1 << 16) :] + chunk
                    if meters := list(filter(_METER.match, os.fsdecode(said).splitlines()[-2:])):
                        status.desc = f"download: {printable(without_secrets(meters[-1]))}"
                    status.update(0)
                raise TimeoutError
            except BaseException:
                git = psutil.Process(process.pid)
                for member in (git, *git.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
                raise
