"""PNG and TIFF files of over 8 bits that Pillow would cut to their high byte, wrap or refuse."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, TiffImagePlugin

from cxr_ray.imaging.intensity import check_pixel_count, to_eight_bits

_Tag = ExifTags.Base


def read_deep_image(content: bytes) -> Image.Image | None:
    """The file as an 8-bit gray image, or None if Pillow reads it well."""
    if content.startswith(b"\x89PNG") and content[24:26] in (b"\x10\x02", b"\x10\x04", b"\x10\x06"):
        return _png(content)
    if content.startswith(tuple(TiffImagePlugin.PREFIXES)):
        return _tiff(content)
    return None


def _png(content: bytes) -> Image.Image:
    from imagecodecs import png_decode

    header = Image.open(io.BytesIO(content), formats=["PNG"])
    check_pixel_count(*header.size)
    values = png_decode(content)
    image = Image.fromarray(_gray(values, has_alpha=values.shape[2] in (2, 4)))
    image.format, image.info = "PNG", header.info  # with the EXIF orientation
    return image


def _tiff(content: bytes) -> Image.Image | None:
    tags = TiffImagePlugin.ImageFileDirectory_v2(content[: 16 if content[2] == 43 else 8])
    stream = io.BytesIO(content)
    stream.seek(tags.next or 0)
    tags.load(stream)
    bits, samples = max(tags.get(_Tag.BitsPerSample, [1])), tags.get(_Tag.SamplesPerPixel, 1)
    shade, is_float = (
        tags.get(_Tag.PhotometricInterpretation, 1),
        3 in tags.get(_Tag.SampleFormat, []),
    )
    plain = samples == shade == 1 and bits in ((32,) if is_float else (12, 16))
    if bits <= 8 or plain or samples > 4 or shade not in (0, 1, 2):
        return None
    from imagecodecs import tiff_decode

    check_pixel_count(tags[_Tag.ImageWidth], tags[_Tag.ImageLength])
    values = tiff_decode(content, index=0)
    if samples > 1 and tags.get(_Tag.PlanarConfiguration) == 2:
        values = np.moveaxis(values, 0, -1)
    # Other extra samples are no alpha, or are already multiplied in.
    has_alpha = samples in (2, 4) and 2 in tags.get(_Tag.ExtraSamples, [2])
    image = Image.fromarray(_gray(np.atleast_3d(values), has_alpha, white_is_zero=shade == 0))
    image.format = "TIFF"
    image.getexif()[_Tag.Orientation] = tags.get(_Tag.Orientation, 1)
    return image


def _gray(values: NDArray[Any], has_alpha: bool, white_is_zero: bool = False) -> NDArray[np.uint8]:
    colour = values[..., :3] if values.shape[2] > 2 else values[..., 0]
    alpha = values[..., -1]
    pixels = to_eight_bits(colour, padding=alpha == 0 if has_alpha else None)
    if white_is_zero:
        pixels = 255 - pixels
    if has_alpha and alpha.min() < alpha.max():  # opaque may be 255 or 4095 as well as 65535
        pixels = np.rint(pixels * (alpha / np.float32(alpha.max()))).astype(np.uint8)
    return pixels
