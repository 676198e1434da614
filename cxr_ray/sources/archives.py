"""Unpacks zip and tar files, inside their folder and within stated limits."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from lzma import LZMAError
from pathlib import Path, PureWindowsPath
from typing import IO

from cxr_ray.errors import CxrError
from cxr_ray.imaging.intensity import MAX_FILE_BYTES
from cxr_ray.runtime.progress import progress_bar

MAX_FILES = 2_000_000
MAX_UNPACKED_BYTES = 1 << 40
# Raw films shrink to about a third. Only filler shrinks a hundredfold.
MAX_RATIO, RATIO_APPLIES_FROM = 100, 1 << 28

_Member = tuple[str, int, Callable[[], IO[bytes] | None]]
_DAMAGE = (
    zipfile.BadZipFile, tarfile.TarError, zlib.error, LZMAError, EOFError, RuntimeError,
)  # fmt: skip


def unpack(archive: Path, folder: Path, name: str) -> None:
    limit = min(MAX_UNPACKED_BYTES, max(RATIO_APPLIES_FROM, MAX_RATIO * archive.stat().st_size))
    limit_reason = f"{limit / 2**30:,.1f} GiB, the limit for an archive of its size"
    if (free := shutil.disk_usage(folder).free) < limit:
        limit, limit_reason = free, f"the {free / 2**30:,.1f} GiB free on this disk"
    members: list[_Member] = []
    total = 0

    def admit(path: str, size: int, opener: Callable[[], IO[bytes] | None]) -> None:
        nonlocal total
        total += size
        parsed = PureWindowsPath(path)  # knows both kinds of slash, and drives
        if parsed.anchor or ".." in parsed.parts:
            raise CxrError(f"{name} is refused: {path!r} points outside its folder")
        if size > MAX_FILE_BYTES:
            raise CxrError(f"{name} is refused: {path!r} is over {MAX_FILE_BYTES >> 20:,} MiB")
        if total > limit:
            raise CxrError(f"{name} is refused: it unpacks to more than {limit_reason}")
        if len(members) == MAX_FILES:
            raise CxrError(f"{name} is refused: it holds more than {MAX_FILES:,} files")
        members.append((parsed.as_posix(), size, opener))

    try:
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                for member in tar:
                    if member.isfile() or member.islnk() or member.issym():
                        # A link is stored as a copy of the member it names, never as a link.
                        size = _linked_size(tar, member, name)
                        admit(member.name, size, partial(tar.extractfile, member))
                _check_ending(tar, name)
                _write(members, folder, total)
        elif zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as bundle:
                for entry in bundle.infolist():
                    if not entry.filename.endswith(("/", "\\")):
                        admit(entry.filename, entry.file_size, partial(bundle.open, entry))
                _write(members, folder, total)
        else:
            raise CxrError(f"{name} is not a folder, nor a whole zip or tar archive")
    except _DAMAGE as error:
        raise CxrError(f"{name} is damaged, truncated or encrypted: {error}") from None


def _linked_size(tar: tarfile.TarFile, member: tarfile.TarInfo, name: str) -> int:
    if member.isfile():
        return member.size
    try:
        target = tar.extractfile(member)
    except KeyError:
        raise CxrError(f"{name} is refused: {member.name!r} links outside its folder") from None
    return target.seek(0, 2) if target else 0


def _check_ending(tar: tarfile.TarFile, name: str) -> None:
    """tarfile takes an archive that is cut between two members for a whole one."""
    assert tar.fileobj
    tar.fileobj.seek(tar.offset)
    if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise CxrError(f"{name} is damaged or truncated: it has no end-of-archive mark")


def _write(members: list[_Member], folder: Path, total: int) -> None:
    with progress_bar("unpack", total, "B", unit_scale=True, delay=1) as bar:
        for path, size, opener in members:
            if content := opener():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with content, (folder / path).open("wb") as file:
                    shutil.copyfileobj(content, file)
            bar.update(size)
