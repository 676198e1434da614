"""The stored values of a DICOM image. Where the header and the data disagree, the data wins."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels.decoders.base import get_decoder

from cxr_ray.errors import UnreadableFilm
from cxr_ray.imaging.dicom import jpeg
from cxr_ray.imaging.dicom.header import number
from cxr_ray.imaging.intensity import check_pixel_count

# By name, or pydicom would try GDCM first wherever that is installed.
_PLUGINS = ("cxr-ray", "pylibjpeg", "pyjpegls", "pillow")
for _syntax in jpeg.DECODER_DEPENDENCIES:
    get_decoder(_syntax).add_plugin(_PLUGINS[0], (jpeg.__name__, "decode_frame"))
# The syntaxes that can read a JPEG stream, by its start-of-frame marker.
_JPEG = {
    0xC0: [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit],
    0xC1: [uid.JPEGExtended12Bit],
    0xC3: [uid.JPEGLosslessSV1, uid.JPEGLossless],
    0xF7: uid.JPEGLSTransferSyntaxes,
}


def stored_values(dataset: Dataset, tags: dict[str, str]) -> NDArray[Any]:
    if not any(key in dataset for key in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise UnreadableFilm("no pixel data: the DICOM file is a header alone, or is truncated")
    _check_one_frame(int(number(tags, "NumberOfFrames", 1)))
    dataset.pop("NumberOfFrames", None)  # pydicom would stop at a malformed one
    check_pixel_count(dataset.Columns, dataset.Rows)
    syntax = dataset.file_meta.TransferSyntaxUID = _true_syntax(dataset)
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise UnreadableFilm(f"unsupported compression: {syntax.name[:64]}") from None
    plugin = next((name for name in _PLUGINS if name in decoder.available_plugins), "")
    options: dict[str, Any] = {"decoding_plugin": plugin, "correct_unused_bits": False}
    values, found = decoder.as_array(dataset, **options)
    _check_one_frame(int(found["number_of_frames"]))
    if values.dtype.kind == "f":
        return values
    bits = int(dataset.BitsStored)
    return _used_bits(values, bits, int(number(tags, "HighBit", bits - 1)) + 1)


def _check_one_frame(frames: int) -> None:
    if frames > 1:
        raise UnreadableFilm(f"not a single film: it has {frames} frames")


def _true_syntax(dataset: Dataset) -> uid.UID:
    """Old files declare none, and some tools rewrite it without touching the pixels."""
    declared = uid.UID(dataset.file_meta.get("TransferSyntaxUID") or "")
    data = dataset.get("PixelData") or b""
    if not data.startswith(b"\xfe\xff\x00\xe0"):  # the tag with which compressed data begins
        size = dataset.Rows * dataset.Columns * dataset.SamplesPerPixel * dataset.BitsAllocated // 8
        if declared and len(data) != size + size % 2:
            return declared
        little_endian = dataset.original_encoding[1]
        return uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
    if fitting := _syntaxes_for(get_frame(data, 0, number_of_frames=1)):
        return declared if declared in fitting else fitting[0]
    return uid.RLELossless if declared in ("", *uid.UncompressedTransferSyntaxes) else declared


def _syntaxes_for(frame: bytes) -> list[uid.UID]:
    if frame.startswith((b"\xff\x4f\xff\x51", b"\x00\x00\x00\x0cjP  ")):
        return uid.JPEG2000TransferSyntaxes
    at = 2 if frame.startswith(b"\xff\xd8") else len(frame)
    while at + 4 < len(frame) and frame[at] == 0xFF:
        if frame[at + 1] in _JPEG:
            return _JPEG[frame[at + 1]]
        at += 2 + int.from_bytes(frame[at + 2 : at + 4])
    return []


def _used_bits(values: NDArray[Any], bits: int, top: int) -> NDArray[Any]:
    """The `bits` bits below bit `top`. The others may hold junk or an overlay."""
    width = 8 * values.itemsize
    if not min(bits, 8) <= top <= width:
        top = bits
    if top < width:
        kept = values << (width - top)
        kept >>= width - top
        if _is_cut(values, kept, top):
            return values
        values = kept
    # Some writers give the container's high bit, and leave the values at the bottom.
    half = 2 ** (bits - (values.dtype.kind == "i"))
    if top > bits and (values.max() >= half or values.min() < -half):
        return np.asarray(values >> (top - bits))
    return values


def _is_cut(whole: NDArray[Any], kept: NDArray[Any], top: int) -> bool:
    """Whether the upper bits were picture after all: without them, it wraps round or is noise."""
    rows = slice(None, None, len(whole) // 64 + 1)
    before, after = (np.abs(np.diff(own[rows].astype(np.int64), axis=1)) for own in (whole, kept))
    changed = before != after
    if not changed.any():
        return False
    return bool((before < after)[changed].mean() > 0.2 or np.median(after) > 2**top / 8)
