"""Any supported file in, gray uint8 out. Training and prediction both read through here."""

import io
import warnings
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from cxr_ray.data.intensity import MAX_FILE_BYTES, check_pixel_count, to_eight_bits
from cxr_ray.errors import UnreadableFilm

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_SMALLEST_SIDE = 16


@dataclass(frozen=True)
class Film:
    pixels: NDArray[np.uint8]
    width: int
    height: int
    format: str
    header: dict[str, str]  # patient, view, sex and age, from DICOM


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
    try:
        with warnings.catch_warnings(action="ignore"):
            image, (width, height), kind, header = _open(content, size)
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
    resized = image
    if size:
        resized = image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=2.0)
    # The small one first, as it nearly always settles the matter.
    if all(len(set(own.getextrema())) == 1 for own in (resized, image)):
        raise UnreadableFilm("blank image: every pixel has the same value")
    return Film(np.array(resized), width, height, kind, header)


def _open(
    content: bytes, size: int | None
) -> tuple[Image.Image, tuple[int, int], str, dict[str, str]]:
    # DICOM comes first, as its preamble may be a TIFF header. Old files start at their first tag.
    if content[128:132] == b"DICM" or content[:2] in (b"\x08\x00", b"\x02\x00"):
        from cxr_ray.data.dicom import read_dicom

        pixels, header = read_dicom(content)
        return Image.fromarray(pixels), (pixels.shape[1], pixels.shape[0]), "DICOM", header
    image = Image.open(io.BytesIO(content), formats=_FORMATS)
    original, kind = image.size, str(image.format)
    check_pixel_count(*original)
    # Pillow inverts white-is-zero TIFFs only up to 8 bits.
    white_is_zero = kind == "TIFF" and image.getexif().get(262) == 0
    if size:
        image.draft("L", (2 * size, 2 * size))
    stored = image.size
    ImageOps.exif_transpose(image, in_place=True)
    if image.size != stored:
        original = original[::-1]
    return _gray(image, white_is_zero), original, kind, {}


def _gray(image: Image.Image, white_is_zero: bool) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        pixels = to_eight_bits(np.asarray(image))
        return Image.fromarray(255 - pixels if white_is_zero else pixels)
    if image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return image.convert("L")
