"""A DICOM file as a viewer shows it, with what its header says."""

import io
import zlib

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels.processing import apply_color_lut
from pydicom.uid import DeflatedExplicitVRLittleEndian

from cxr_ray.errors import UnreadableFilm
from cxr_ray.imaging.dicom.display import gray_levels
from cxr_ray.imaging.dicom.header import check_is_film, details, read_tags
from cxr_ray.imaging.dicom.pixels import stored_values
from cxr_ray.imaging.intensity import MAX_FILE_BYTES, to_eight_bits


def read_dicom(content: bytes) -> tuple[NDArray[np.uint8], dict[str, str], dict[str, str]]:
    """The pixels, `Film.header` and `Film.tags`."""
    _check_inflated_size(content)
    dataset = pydicom.dcmread(io.BytesIO(content), force=True)
    tags = read_tags(dataset)
    check_is_film(dataset, tags)
    stored = stored_values(dataset, tags)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)
    if stored.ndim == 2:
        pixels = gray_levels(stored, dataset, tags)
    elif stored.dtype == np.uint8:
        pixels = np.asarray(Image.fromarray(stored).convert("L"))
    else:
        pixels = to_eight_bits(stored[..., :3])
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        pixels = 255 - pixels
    return pixels, details(dataset, tags), tags


def _check_inflated_size(content: bytes) -> None:
    """pydicom inflates a deflated file whole, before any size in it can be checked."""
    stream = io.BytesIO(content)
    read_preamble(stream, force=True)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
        inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(), MAX_FILE_BYTES)
        if len(inflated) == MAX_FILE_BYTES:
            raise UnreadableFilm(f"too large: it unpacks to over {MAX_FILE_BYTES >> 20:,} MiB")
