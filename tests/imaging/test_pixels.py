"""Films whose values or headers mislead. Each must come out as its plain 8-bit copy does."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
from helpers import film
from PIL import Image
from pydicom import uid
from test_decode import dicom, saved

from cxr_ray import UnreadableFilm
from cxr_ray.imaging.decode import decode

FILM = cv2.normalize(film(1, side=160)[:-8], None, 0, 255, cv2.NORM_MINMAX)
INSIDE = np.s_[40:-40, 40:-40]  # clear of markers and padding
RAMP = np.arange(4096)
RNG = np.random.default_rng


def deep(top=4095, bottom=0, dtype=np.uint16):
    values = bottom + FILM * ((top - bottom) / 255)
    return (values if np.dtype(dtype).kind == "f" else np.rint(values)).astype(dtype)


def hot(values, value):
    values = values.copy()
    values[3, 5] = value
    return values


def letter(values, value, soft=False):
    ink = cv2.putText(np.zeros_like(FILM), "L AP", (2, 30), 0, 1.1, 255, 4) / 255
    ink = cv2.GaussianBlur(ink, (3, 3), 0.5) if soft else ink.round()
    return (values * (1 - ink) + value * ink).astype(values.dtype)


def padded(values, value, spread=0):
    result = (value + RNG(0).uniform(0, spread, values.shape)).astype(values.dtype)
    result[32:-24] = values[32:-24]
    result[36, 4:12] = np.repeat([values.min(), values.max()], 4)  # the film keeps its range
    return result


def table(values, bits, first=0, count=None, dtype="<u2"):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [count or len(values) % 2**16, first, bits])
    item.add_new("LUTData", "OW", np.asarray(values).astype(dtype).tobytes())
    return [item]


def rewritten(content, syntax=None, **tags):
    """With a header that need not fit the pixels."""
    dataset, result = pydicom.dcmread(io.BytesIO(content)), io.BytesIO()
    dataset.update(tags)
    dataset.save_as(result)
    if not syntax:
        return result.getvalue()
    old, new = (
        b"UI" + struct.pack("<H", len(text) + len(text) % 2) + text + b"\0" * (len(text) % 2)
        for text in (dataset.file_meta.TransferSyntaxUID.encode(), syntax.encode())
    )
    return result.getvalue().replace(old, new, 1)


def packed(values, bits, high_bit, **tags):
    return rewritten(dicom(values, 16), BitsStored=bits, HighBit=high_bit, **tags)


def junk(bits):
    return RNG(0).integers(0, 2**bits, FILM.shape, np.uint16)


def bare_big_endian():
    dataset, content = pydicom.dcmread(io.BytesIO(dicom(deep()))), io.BytesIO()
    dataset = pydicom.Dataset({element.tag: element for element in dataset})
    dataset.PixelData = deep().astype(">u2").tobytes()
    dataset.save_as(content, implicit_vr=False, little_endian=False)
    return content.getvalue()


def png(*planes):
    return imagecodecs.png_encode(np.dstack(planes).copy())


def tiff(*planes, **options):
    return imagecodecs.tiff_encode(np.dstack(planes).squeeze(), **options)


def floats(values):
    return saved(values.astype(np.float32), "TIFF")


def opaque(value=65535):
    return np.full(FILM.shape, value, np.uint16)


def window(values, centre, width, **tags):
    return dicom(values, 16, WindowCenter=centre, WindowWidth=width, **tags)


CASES = {
    "hot pixel": lambda: saved(hot(deep(), 65535), "PNG"),
    "warm pixel": lambda: saved(hot(deep(), 6000), "PNG"),
    "dead pixel": lambda: saved(hot(deep(34000, 30000), 0), "PNG"),
    "many hot pixels": lambda: saved(np.where(junk(7), deep(), 65535), "PNG"),
    "letter": lambda: saved(letter(deep(), 65535), "PNG"),
    "soft letter": lambda: saved(letter(deep(), 65535, soft=True), "PNG"),
    "soft gray letter": lambda: saved(letter(deep(), 9000, soft=True), "PNG"),
    "letter on 10 bits of 12": lambda: dicom(letter(deep(1023), 4095)),
    "letter on monochrome1": lambda: dicom(letter(4095 - deep(), 65535), 16, "MONOCHROME1"),
    "top 1030": lambda: saved(deep(1030), "PNG"),
    "13 bits": lambda: saved(deep(8191), "PNG"),
    "offset": lambda: saved(deep(24000, 12000), "PNG"),
    "10 bits said to be 14": lambda: dicom(deep(1023), 14),
    "high padding": lambda: dicom(padded(deep(), 65535), 16, PixelPaddingValue=65535),
    "low padding": lambda: dicom(padded(deep(24095, 20000), 0), 16, PixelPaddingValue=0),
    "padding range": lambda: dicom(
        padded(deep(), 4200, 1800), 16, PixelPaddingValue=6000, PixelPaddingRangeLimit=4200
    ),
    "negative padding": lambda: dicom(
        padded(deep(dtype=np.int16), -2000), 16, PixelPaddingValue=-2000
    ),
    "undeclared padding": lambda: dicom(padded(deep(dtype=np.int16), -32768), 16),
    "noisy padding": lambda: saved(padded(deep(), 65000, 500), "PNG"),
    "padding and letter": lambda: saved(letter(padded(deep(9095, 5000), 0), 65535), "PNG"),
    "rgb png": lambda: png(*[deep()] * 3),
    "rgba png": lambda: png(*[letter(deep(), 65535)] * 3, opaque()),
    "gray alpha png": lambda: png(deep(), opaque(4095)),
    "rgb tiff": lambda: tiff(*[deep()] * 3, photometric="rgb"),
    "planar tiff": lambda: imagecodecs.tiff_encode(
        np.stack([deep()] * 3), photometric="rgb", planarconfig="separate"
    ),
    "gray alpha tiff": lambda: tiff(deep(), opaque(), photometric="minisblack", extrasample=2),
    "rgb dicom": lambda: dicom(np.dstack([hot(deep(), 65535)] * 3), 16, "RGB"),
    "big-endian white is zero": lambda: tiff(
        4095 - deep(), photometric="miniswhite", byteorder=">"
    ),
    "32-bit tiff": lambda: tiff(deep(2**32 - 1, dtype=np.uint32)),
    "64-bit floats": lambda: tiff(deep(1e6 + 1e-3, 1e6, float), bigtiff=True),
    "rgb floats": lambda: tiff(*[deep(1, dtype=np.float32)] * 3, photometric="rgb"),
    "tiny floats": lambda: floats(deep(1e-35, dtype=float)),
    "floats to 2.5": lambda: floats(deep(2.5, dtype=float)),
    "huge floats": lambda: floats(hot(deep(1e20, dtype=float), 3e38)),
    "negative floats": lambda: floats(letter(deep(-1, -3, float), 1000)),
    "floats with holes": lambda: floats(hot(padded(deep(1, dtype=float), np.nan), np.inf)),
    "window below": lambda: window(deep(24000, 12000), 3000, 2000),
    "window above": lambda: window(deep(), 30000, 2000),
    "window on the letter": lambda: window(letter(deep(24000, 12000), 0), 3000, 2000),
    "window on the padding": lambda: window(padded(deep(64000, 52000), 2000, 2000), 3000, 2000),
    "window on a sliver": lambda: window(deep(), 128, 256),
    "window too narrow": lambda: window(deep(), 2000, 100),
    "window too wide": lambda: window(deep(), 32768, 65536),
    "window for 12 bits on 8": lambda: dicom(FILM, 8, WindowCenter=2048, WindowWidth=4096),
    "window of negative width": lambda: window(deep(), 2048, -4096),
    "second window": lambda: window(deep(), [30000, 2048], [100, 4096]),
    "window and negative slope": lambda: window(
        4095 - deep(), 2048, 4096, RescaleSlope=-1, RescaleIntercept=0
    ),
    "slope of zero": lambda: window(deep(), 2048, 4096, RescaleSlope=0, RescaleIntercept=0),
    "high bit 15": lambda: packed(deep() << 4 | junk(4), 12, 15),
    "high bit 13": lambda: packed(
        junk(2) << 14 | deep() << 2, 12, 13, WindowCenter=2048, WindowWidth=4096
    ),
    "high bit, signed": lambda: packed(deep(2047, -2048, np.int16) << 4, 12, 15),
    "high bit below junk": lambda: packed(junk(4) << 12 | deep(), 16, 11),
    "16 bits said to be 12": lambda: packed(deep(65535), 12, 11),
    "13 bits said to be 12": lambda: packed(deep(8191), 12, 11),
    "big-endian without preamble": bare_big_endian,
    "jpeg 2000 said to be plain": lambda: rewritten(
        dicom(deep(), syntax=uid.JPEG2000Lossless), uid.ExplicitVRLittleEndian
    ),
    "rle said to be plain": lambda: rewritten(
        dicom(deep(), syntax=uid.RLELossless), uid.ExplicitVRLittleEndian
    ),
    "jpeg-ls said to be jpeg": lambda: rewritten(
        dicom(deep(), syntax=uid.JPEGLSLossless), uid.JPEGBaseline8Bit
    ),
    "plain said to be jpeg": lambda: rewritten(dicom(deep()), uid.JPEGLosslessSV1),
}
# Headers that were already read right, and that the checks above must not spoil.
SOUND = {
    "junk above": lambda: packed(junk(4) << 12 | deep(), 12, 11),
    "overlay above": lambda: packed(letter(deep() * 0, 2**15) | deep(), 12, 11),
    "high bit of the container": lambda: packed(deep(), 12, 15),
    "15 bits": lambda: dicom(deep(32767), 15),
}
LUTS = {
    "empty item": [pydicom.Dataset()],
    "no entries": table([], 12, count=4096),
    "one value": table(RAMP * 0, 12),
    "cut short": table(RAMP[:3000], 12, count=4096),
    "filled up with zeros": table(RAMP * (RAMP < 3000), 12),
    "for fewer bits": table(RAMP[:256] * 257, 16),
    "for other values": table(RAMP, 12, first=20000),
    "8-bit entries": table(RAMP >> 4, 8),
    "8-bit entries in pairs": table(RAMP >> 4, 8, dtype="u1"),
    "8-bit entries in the high byte": table(RAMP >> 4 << 8, 8),
    "wider than declared": table(RAMP * 16, 12),
    "narrower than declared": table(RAMP >> 4, 14),
    "noise": table(RNG(0).permutation(RAMP), 12),
}
for _keyword in ("VOILUTSequence", "ModalityLUTSequence"):
    for _name, _lut in LUTS.items():
        CASES[f"{_keyword}: {_name}"] = lambda tags={_keyword: _lut}: dicom(deep(), **tags)


def error(content, expected=None):
    expected = FILM if expected is None else expected
    return np.abs(decode(content).pixels.astype(int) - expected)[INSIDE].mean()


@pytest.mark.parametrize("kind", CASES | SOUND)
def test_the_film_keeps_its_look_and_detail(kind):
    assert error((CASES | SOUND)[kind]()) < 2


def test_padding_may_be_most_of_the_picture():
    pixels = decode(saved(np.pad(deep(), (0, 200), constant_values=65535), "PNG")).pixels
    assert np.abs(pixels[:152, :160].astype(int) - FILM).mean() < 1


def steps(contents):
    return np.abs(np.diff([decode(content).pixels[INSIDE].mean() for content in contents]))


def test_brightness_has_no_cliff_at_any_scale():
    scales = 0.4 * 1.03 ** np.arange(430)
    assert steps(floats(deep(top, dtype=float)) for top in scales).max() < 12
    assert steps(saved(deep(top), "PNG") for top in (1020, 1030)).max() < 1


def test_brightness_has_no_cliff_at_any_offset_marker_or_window():
    assert steps(floats(deep(3300.0 + at, at, float)) for at in range(-1000, 2000, 40)).max() < 6
    assert steps(saved(letter(deep(), at), "PNG") for at in range(4000, 8000, 100)).max() < 6
    assert steps(window(deep(), at, 4096) for at in range(-2000, 2000, 20)).max() < 20


def test_a_window_that_clips_a_part_is_obeyed():
    assert error(window(deep(), 2048, 2560), np.clip((deep() - 768.0) / 2559, 0, 1) * 255) < 0.5
    narrow = np.clip((deep() - 1950.0) / 99, 0, 1) * 255
    assert error(window(deep(), 2000, 100, Modality="CT"), narrow) < 0.5


@pytest.mark.parametrize("keyword", ["VOILUTSequence", "ModalityLUTSequence"])
def test_a_lut_keeps_its_curve_and_direction(keyword):
    curve = np.rint(255 * (RAMP / 4095) ** 0.6)
    for entries in (table(curve, 8), table(curve, 8, dtype="u1"), table(curve * 257, 12)):
        assert error(dicom(deep(), **{keyword: entries}), curve[deep()]) < 1
    from_below_zero = {keyword: table(curve * 16, 12, first=2**16 - 2048)}
    assert error(dicom(deep(2047, -2048, np.int16), **from_below_zero), curve[deep()]) < 1
    falling_and_short = {keyword: table(4095 - RAMP[:1000], 12, count=4096)}
    assert error(dicom(4095 - deep(), **falling_and_short)) < 1


def test_deep_colour_is_turned_and_laid_over_black():
    exif = Image.Exif()
    exif[0x0112] = 6
    small = saved(FILM, "PNG", exif=exif)
    chunk = small[small.index(b"eXIf") - 4 : small.index(b"IDAT") - 4]
    content = png(*map(np.rot90, (deep(), letter(opaque(), 0))))
    read = decode(content[:33] + chunk + content[33:])
    assert (read.format, read.height, read.width) == ("PNG", *FILM.shape)
    assert np.array_equal(read.pixels, letter(FILM, 0))


@pytest.mark.parametrize("kind", [kind for kind in CASES if "LUT" not in kind])
def test_half_a_file_is_refused(kind):
    content = CASES[kind]()
    with pytest.raises(UnreadableFilm):
        decode(content[: len(content) // 2])


def test_an_unknown_compression_is_not_called_damage():
    with pytest.raises(UnreadableFilm, match=r"^unsupported compression: MPEG2"):
        decode(rewritten(dicom(deep(), syntax=uid.RLELossless), uid.MPEG2MPML))


@pytest.mark.parametrize("size", [None, 32])
def test_masks_are_told_from_films(size):
    labels = FILM // 64
    speck = hot(FILM * 0, 255)
    for mask in (labels, labels.astype(np.uint16), (labels > 1) * np.uint16(65535), speck):
        assert decode(saved(mask, "PNG"), size).is_mask
    for plain in (FILM, FILM // 16 * 17, letter(deep(), 65535)):
        assert not decode(saved(plain, "PNG"), size).is_mask
