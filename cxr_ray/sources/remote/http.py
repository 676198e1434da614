"""Downloads one file over HTTP(S), and goes on from where an earlier try broke off."""

import asyncio
import hashlib
import json
import re
import shutil
import sys
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp
from yarl import URL

from cxr_ray.errors import CxrError
from cxr_ray.runtime.outputs import write_whole
from cxr_ray.runtime.progress import progress_bar

_UNSENDABLE = re.compile(r"[^!-~]+|%(?![0-9A-Fa-f]{2})")
_RANGE = re.compile(r"bytes (?P<start>\d+)-\d+/(?P<size>\d+)")
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class Denied(CxrError):
    """The server wants other credentials."""


@dataclass(frozen=True)
class Transfer:
    folder: Path  # holds the unfinished file, also between runs
    stall_seconds: float

    @property
    def _part(self) -> Path:
        return self.folder / "part"

    @property
    def _note(self) -> Path:
        """Says what the part is the start of. Without it, the part cannot be resumed."""
        return self.folder / "note.json"

    def kept(self) -> int:
        return self._part.stat().st_size if self._note.exists() and self._part.exists() else 0

    def save(self, url: str, target: Path, post: Any = None, **headers: str) -> Path:
        """`post` is a JSON request for a file that never changes."""
        while True:
            before = self.kept()
            try:
                asyncio.run(self._receive(url, post, headers))
                break
            except (aiohttp.ClientError, OSError):
                if not self.kept():
                    self._discard()
                if self.kept() <= before:  # a try that gains ground is not counted as failed
                    raise
                print(f"The download broke off; resuming at byte {self.kept():,}.", file=sys.stderr)
        shutil.move(self._part, target)
        self._discard()
        return target

    def _discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    async def _receive(self, url: str, post: Any, headers: dict[str, str]) -> None:
        # By hash, as a signed URL is a secret.
        request = hashlib.sha256(json.dumps([url, post]).encode()).hexdigest()
        note = json.loads(self._note.read_bytes()) if self.kept() else {}
        start = self.kept() if note.get("request") == request else 0
        ranged = {"Range": f"bytes={start}-"} if start else {}
        async with (
            self._session() as session,
            session.request(
                "POST" if post else "GET", _verbatim(url), json=post, headers=headers | ranged
            ) as response,
        ):
            if response.status != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE or not start:
                _check_status(response)
            offset, size = _extent(response)
            found = {"request": request, "size": size, "version": _version(response)}
            if response.status == HTTPStatus.OK or not start:
                self._discard()
                self.folder.mkdir(parents=True)
                if size and (found["version"] or post):
                    write_whole(self._note, json.dumps(found).encode())
                return await self._append(response, size)
            # Compared here, as not every server honours If-Range.
            if response.ok and (offset, found) == (start, note):
                return await self._append(response, size)
        self._discard()
        await self._receive(url, post, headers)

    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(
                sock_connect=self.stall_seconds, sock_read=self.stall_seconds
            ),
            headers={"Accept-Encoding": "identity"},
            trust_env=True,
            requote_redirect_url=False,
            middlewares=[_send_verbatim],
        )

    async def _append(self, response: aiohttp.ClientResponse, size: int | None) -> None:
        with (
            self._part.open("ab") as file,
            progress_bar("download", size, "B", unit_scale=True, initial=file.tell()) as bar,
        ):
            async for chunk in response.content.iter_any():
                bar.update(file.write(chunk))
            if size and file.tell() != size:
                raise OSError(f"the server sent {file.tell():,} of {size:,} bytes")


def _verbatim(url: str) -> URL:
    """Quotes only what cannot be sent, since a signature covers the exact bytes."""
    parts = urlsplit(url)
    path, query = (
        _UNSENDABLE.sub(lambda text: quote(text[0], errors="surrogateescape"), part)
        for part in (parts.path, parts.query)
    )
    origin = URL(f"{parts.scheme}://{parts.netloc}")
    return URL(f"{origin}{path}{'?' if query else ''}{query}", encoded=True)


async def _send_verbatim(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A redirect may hold spaces and other letters too."""
    request.url = _verbatim(str(request.url))
    return await send(request)


def _check_status(response: aiohttp.ClientResponse) -> None:
    if response.status in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
        return
    answer = f"{response.url.with_query(None)} answered {response.status} {response.reason}"
    if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise Denied(f"{answer}. Its credentials or signature are missing, wrong or expired.")
    if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR or response.status in _PASSING:
        raise OSError(answer)
    raise CxrError(answer)


def _extent(response: aiohttp.ClientResponse) -> tuple[int, int | None]:
    """Where the body starts in the file, and the file's size."""
    if response.headers.get("Content-Encoding", "identity") != "identity":
        return 0, None  # the headers count other bytes than are written
    if part := _RANGE.fullmatch(response.headers.get("Content-Range", "")):
        return int(part["start"]), int(part["size"])
    return 0, response.content_length


def _version(response: aiohttp.ClientResponse) -> str | None:
    tag = response.headers.get("ETag", "")
    # A weak tag does not promise the same bytes.
    return tag if tag and not tag.startswith("W/") else response.headers.get("Last-Modified")
