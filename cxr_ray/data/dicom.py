"""DICOM as a viewer shows it: modality LUT, VOI LUT or window, then one inversion."""

import io
import re
import zlib
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import processing
from pydicom.pixels.decoders.base import get_decoder
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)

from cxr_ray.data import dicom_jpeg
from cxr_ray.data.intensity import MAX_FILE_BYTES, check_pixel_count, scale, to_eight_bits
from cxr_ray.errors import UnreadableFilm

_YEARS = {"Y": 1.0, "M": 1 / 12, "W": 1 / 52, "D": 1 / 365}
# By name, or pydicom would try GDCM first wherever that is installed.
_PLUGINS = ("cxr-ray", "pylibjpeg", "pyjpegls", "pillow")
for _syntax in dicom_jpeg.DECODER_DEPENDENCIES:
    get_decoder(_syntax).add_plugin(_PLUGINS[0], (dicom_jpeg.__name__, "decode_frame"))


def read_dicom(content: bytes) -> tuple[NDArray[np.uint8], dict[str, str]]:
    _check_inflated_size(content)
    dataset = pydicom.dcmread(io.BytesIO(content), force=True)
    if not any(key in dataset for key in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise UnreadableFilm("no pixel data: the DICOM file is a header alone, or is truncated")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise UnreadableFilm(f"not a single film: it has {dataset.NumberOfFrames} frames")
    check_pixel_count(dataset.Columns, dataset.Rows)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    installed = get_decoder(dataset.file_meta.TransferSyntaxUID).available_plugins
    plugin = next((name for name in _PLUGINS if name in installed), "")
    dataset.pixel_array_options(decoding_plugin=plugin)
    pixels = _displayed(dataset)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        pixels = 255 - pixels
    age = re.fullmatch(r"(\d+)([YMWD]?)", str(dataset.get("PatientAge") or ""))
    return pixels, {
        "patient": str(dataset.get("PatientID") or ""),
        "view": str(dataset.get("ViewPosition") or ""),
        "sex": str(dataset.get("PatientSex") or ""),
        "age": str(int(age[1]) * _YEARS[age[2] or "Y"]) if age else "",
    }


def _displayed(dataset: pydicom.Dataset) -> NDArray[np.uint8]:
    stored: NDArray[Any] = dataset.pixel_array
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        stored = processing.apply_color_lut(stored, dataset)
    if stored.ndim == 3:
        return np.asarray(Image.fromarray(to_eight_bits(stored)).convert("L"))
    if dataset.get("VOILUTSequence"):
        values = np.rint(processing.apply_modality_lut(stored, dataset)).astype(np.int32)
        bits = dataset.VOILUTSequence[0].LUTDescriptor[2]
        return to_eight_bits(processing.apply_voi(values, dataset), bits)
    width = _first(dataset, "WindowWidth")
    centre = _first(dataset, "WindowCenter")
    if width and centre is not None:
        values = processing.apply_modality_lut(stored, dataset)
        function = dataset.get("VOILUTFunction")
        if function == "SIGMOID":
            return scale(np.tanh(2 * (values - centre) / width), -1, 1)
        top = centre + width / 2 - (0 if function == "LINEAR_EXACT" else 1)
        return scale(values, centre - width / 2, top)
    if dataset.get("ModalityLUTSequence"):
        bits = dataset.ModalityLUTSequence[0].LUTDescriptor[2]
        return to_eight_bits(processing.apply_modality_lut(stored, dataset), bits)
    # With no window, a linear rescale changes nothing but its sign.
    pixels = to_eight_bits(stored, dataset.get("BitsStored"))
    return 255 - pixels if (_first(dataset, "RescaleSlope") or 1) < 0 else pixels


def _first(dataset: pydicom.Dataset, keyword: str) -> float | None:
    value = dataset.get(keyword)
    return None if value in (None, "") else float(np.ravel(value)[0])


def _check_inflated_size(content: bytes) -> None:
    """pydicom inflates a deflated file whole, before any size in it can be checked."""
    stream = io.BytesIO(content)
    read_preamble(stream, force=True)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
        inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(), MAX_FILE_BYTES)
        if len(inflated) == MAX_FILE_BYTES:
            raise UnreadableFilm(f"too large: it unpacks to over {MAX_FILE_BYTES >> 20:,} MiB")
