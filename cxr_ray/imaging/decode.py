"""Any supported file in, gray uint8 out. Training and prediction both read through here."""

import io
import re
import warnings
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from cxr_ray.errors import UnreadableFilm
from cxr_ray.imaging.deep_images import read_deep_image
from cxr_ray.imaging.intensity import MAX_FILE_BYTES, check_pixel_count, to_eight_bits

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_SMALLEST_SIDE = 16
_MASK_LEVELS = 12  # a 4-bit film has 16
# Old files have no preamble and start at their first tag, in either byte order.
_DICOM = re.compile(rb".{128}DICM|[\x02\x08]\x00|\x00\x08..[A-Z]{2}", re.DOTALL)


@dataclass(frozen=True)
class Film:
    pixels: NDArray[np.uint8]
    width: int
    height: int
    format: str
    header: dict[str, str]  # patient, view, sex and age, from DICOM
    tags: dict[str, str] = field(default_factory=dict)  # DICOM's short elements, by keyword
    is_mask: bool = False  # it has only a handful of gray levels


def read_radiograph(path: str | PathLike[str], size: int | None = None) -> NDArray[np.uint8]:
    """A film as a gray uint8 array: as large as it is, or squeezed to `size` by `size`.

    Raises UnreadableFilm, a ValueError that names the cause.
    """
    return decode(read_file(Path(path)), size).pixels


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnreadableFilm(f"too large: the limit is {MAX_FILE_BYTES >> 20:,} MiB a file")
        if not path.is_file():
            raise UnreadableFilm("cannot be opened: not a regular file")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableFilm(f"cannot be opened: {error.strerror}") from None


def decode(content: bytes, size: int | None = None) -> Film:
    if not content:
        raise UnreadableFilm("empty file")
    if content.startswith(b"version https://git-lfs"):
        raise UnreadableFilm("a Git LFS pointer: run `git lfs pull` where it came from")
    try:
        with warnings.catch_warnings(action="ignore"):
            image, (width, height), kind, header, tags = _open(content, size)
    except UnreadableFilm:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableFilm(f"too large: {error}") from None
    except UnidentifiedImageError:
        raise UnreadableFilm("not an image: no PNG, JPEG, TIFF, BMP, WebP or DICOM") from None
    except Exception as error:  # codecs raise nearly every type on damaged input
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise UnreadableFilm(f"damaged or truncated: {detail}") from error
    if min(width, height) < _SMALLEST_SIDE:
        raise UnreadableFilm(f"too small: {width} x {height} pixels")
    # A few pixels first, as they nearly always settle the matter.
    glimpse = image.resize((64, 64), Image.Resampling.NEAREST)
    levels = glimpse.getcolors(_MASK_LEVELS) and image.getcolors(_MASK_LEVELS)
    if levels and len(levels) == 1:
        raise UnreadableFilm("blank image: every pixel has the same value")
    if size:
        image = image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=2.0)
    return Film(np.array(image), width, height, kind, header, tags, is_mask=bool(levels))


def _open(
    content: bytes, size: int | None
) -> tuple[Image.Image, tuple[int, int], str, dict[str, str], dict[str, str]]:
    # DICOM comes first, as its preamble may be a TIFF header.
    if _DICOM.match(content):
        from cxr_ray.imaging.dicom import read_dicom

        pixels, header, tags = read_dicom(content)
        return Image.fromarray(pixels), (pixels.shape[1], pixels.shape[0]), "DICOM", header, tags
    image = read_deep_image(content) or Image.open(io.BytesIO(content), formats=_FORMATS)
    original, kind = image.size, str(image.format)
    check_pixel_count(*original)
    if size:
        image.draft("L", (2 * size, 2 * size))
    stored = image.size
    ImageOps.exif_transpose(image, in_place=True)
    if image.size != stored:
        original = original[::-1]
    return _gray(image), original, kind, {}, {}


def _gray(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(to_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return image.convert("L")
