import io
import struct
import zlib

import imagecodecs
import numpy as np
import pydicom
import pytest
from helpers import film
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.data import get_testdata_file

from cxr_ray import UnreadableFilm, read_radiograph
from cxr_ray.imaging.decode import decode

FILM = film(0, side=96)[:, :80].copy()
WIDE = FILM.astype(np.uint16)
TWELVE = np.rint(FILM * (4095 / 255)).astype(np.uint16)


def saved(pixels, kind, mode=None, **options):
    image, content = Image.fromarray(pixels), io.BytesIO()
    (image.convert(mode) if mode else image).save(content, kind, **options)
    return content.getvalue()


def dicom(pixels, bits=12, shade="MONOCHROME2", syntax=None, preamble=True, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    dataset.set_pixel_data(pixels, shade, bits)
    dataset.update(tags)
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        dataset.file_meta.TransferSyntaxUID = syntax
    elif syntax in (uid.JPEGLosslessSV1, uid.JPEGExtended12Bit, uid.JPEGBaseline8Bit):
        options = {"lossless": True} if syntax == uid.JPEGLosslessSV1 else {"level": 98}
        stream = imagecodecs.jpeg8_encode(pixels, bitspersample=bits, **options)
        dataset.PixelData = pydicom.encaps.encapsulate([stream])
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
        dataset.file_meta.TransferSyntaxUID = syntax
    elif syntax:
        dataset.compress(syntax)
    content = io.BytesIO()
    if preamble:
        dataset.save_as(content, enforce_file_format=True)
    else:
        del dataset.file_meta
        dataset.save_as(content, implicit_vr=True)
    return content.getvalue()


def lut(first, values, bits):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [len(values), first, bits])
    table.add_new("LUTData", "US", list(values))
    return [table]


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(np.rot90(FILM).copy(), "JPEG", quality=98, exif=exif)


SAME = {
    "png": saved(FILM, "PNG"),
    "palette": saved(FILM, "PNG", "P"),
    "alpha": saved(FILM, "PNG", "RGBA"),
    "gray alpha": saved(FILM, "PNG", "LA"),
    "16 bits": saved(WIDE * 257, "PNG"),
    "12 bits in 16": saved(TWELVE, "PNG"),
    "jpeg": saved(FILM, "JPEG", "RGB", quality=98),
    "cmyk": saved(FILM, "JPEG", "CMYK", quality=98),
    "exif": rotated(),
    "tiff": saved(WIDE * 257, "TIFF", compression="tiff_lzw"),
    "tiff big-endian": saved((WIDE * 257).astype(">u2"), "TIFF"),
    "tiff white is zero": saved(65535 - WIDE * 257, "TIFF", tiffinfo={262: 0}),
    "float to 1": saved(FILM / np.float32(255), "TIFF"),
    "float to 255": saved(FILM.astype(np.float32), "TIFF"),
    "bmp": saved(FILM, "BMP"),
    "webp": saved(FILM, "WEBP", lossless=True),
    "dicom": dicom(TWELVE),
    "dicom 12 bits said to be 16": dicom(TWELVE, 16),
    "dicom rgb": dicom(np.dstack([FILM] * 3), 8, "RGB"),
    "dicom bare": dicom(TWELVE, preamble=False),
    "monochrome1": dicom(4095 - TWELVE, shade="MONOCHROME1", PresentationLUTShape="INVERSE"),
    "window": dicom(
        WIDE * 4 + 1500,
        RescaleSlope=2,
        RescaleIntercept=-1000,
        WindowCenter=[3020, 10],
        WindowWidth=[2041, 10],
    ),
    "window monochrome1": dicom(
        1255 - WIDE, shade="MONOCHROME1", WindowCenter=1128, WindowWidth=256
    ),
    "signed window": dicom(FILM.astype(np.int16) - 100, WindowCenter=28, WindowWidth=256),
    "voi lut": dicom(355 - WIDE, VOILUTSequence=lut(100, range(4080, -1, -16), 12)),
    "modality lut": dicom(255 - WIDE, ModalityLUTSequence=lut(0, range(65535, -1, -257), 16)),
    "rle": dicom(TWELVE, syntax=uid.RLELossless),
    "dicom jpeg": dicom(FILM, 8, syntax=uid.JPEGBaseline8Bit),
    "12-bit jpeg": dicom(TWELVE, syntax=uid.JPEGExtended12Bit),
    "jpeg lossless": dicom(TWELVE, syntax=uid.JPEGLosslessSV1),
    "jpeg-ls": dicom(TWELVE, syntax=uid.JPEGLSLossless),
    "jpeg 2000": dicom(TWELVE, syntax=uid.JPEG2000Lossless),
    "deflated": dicom(TWELVE, syntax=uid.DeflatedExplicitVRLittleEndian),
}


@pytest.mark.parametrize("kind", SAME)
def test_every_way_of_saving_gives_the_same_film(kind, tmp_path):
    (tmp_path / "misnamed.png").write_bytes(SAME[kind])
    pixels = read_radiograph(tmp_path / "misnamed.png")
    assert pixels.dtype == np.uint8
    assert np.abs(pixels.astype(int) - FILM).mean() < 1


@pytest.mark.parametrize(
    "name",
    ["JPGExtended.dcm", "SC_rgb_jpeg_dcmtk.dcm", "examples_palette.dcm", "MR_small_bigendian.dcm"],
)
def test_files_from_other_encoders(name):
    path = get_testdata_file(name, download=False)
    header = pydicom.dcmread(path)
    assert read_radiograph(path).shape == (header.Rows, header.Columns)


def test_colour_jpeg_lossless_from_another_encoder():
    packed, plain = (
        read_radiograph(get_testdata_file(f"SC_rgb_{name}.dcm", download=False))
        for name in ("jpeg_gdcm", "rle")
    )
    assert np.array_equal(packed, plain)


def test_header_details():
    header = decode(dicom(TWELVE, PatientID="007", PatientAge="018M", ViewPosition="PA")).header
    assert header == {"patient": "007", "age": "018M", "view": "PA", "sex": ""}


def test_resizing_is_anti_aliased():
    stripes = np.tile(np.array([0, 255], np.uint8), (900, 450))
    assert np.abs(decode(saved(stripes, "PNG"), 64).pixels[:, 1:-1] - 127.5).max() < 5


def huge_png():
    content = bytearray(SAME["png"])
    content[16:24] = struct.pack(">II", 11_000, 11_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<html>404</html>", "not an image"),
        (saved(FILM * 0 + 7, "PNG"), "blank"),
        (saved(FILM[:4, :4], "PNG"), "too small"),
        (saved(np.full((32, 32), np.nan, np.float32), "TIFF"), "not numbers"),
        (huge_png(), "too large"),
        (dicom(TWELVE, Rows=60000, Columns=60000), "too large"),
        (dicom(np.stack([TWELVE] * 2)), "2 frames"),
        (SAME["dicom"][: SAME["dicom"].index(b"\xe0\x7f\x10\x00")], "no pixel data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(content, reason):
    with pytest.raises(ValueError, match=reason):
        decode(content)


def test_missing_file(tmp_path):
    with pytest.raises(UnreadableFilm, match="No such file"):
        read_radiograph(tmp_path / "absent.png")


@pytest.mark.parametrize("kind", SAME)
def test_half_a_file_is_refused(kind):
    with pytest.raises(UnreadableFilm):
        decode(SAME[kind][: len(SAME[kind]) // 2])


@pytest.mark.parametrize("kind", SAME)
def test_damage_gives_a_film_or_the_clear_refusal(kind):
    whole = SAME[kind]
    rng = np.random.default_rng(0)
    refused = 0
    for attempt in range(60):
        content = np.frombuffer(whole, np.uint8).copy()
        reach = 900 if attempt % 2 else len(content)  # headers, every other time
        content[rng.integers(0, reach, 4)] = rng.integers(0, 256, 4)
        cut = rng.integers(len(content)) if attempt % 5 == 0 else None
        try:
            assert decode(content[:cut].tobytes(), 32).pixels.shape == (32, 32)
        except UnreadableFilm as error:
            assert str(error)
            refused += 1
    assert refused


@settings(max_examples=40)
@given(
    st.integers(16, 90), st.integers(16, 90), st.sampled_from([8, 10, 12, 14, 16]), st.booleans()
)
def test_any_shape_and_depth_reads_back(height, width, bits, as_dicom):
    pixels = np.random.default_rng(height).integers(0, 256, (height, width), np.uint8)
    deep = np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)
    content = dicom(deep, bits) if as_dicom else saved(deep, "PNG")
    assert np.array_equal(decode(content).pixels, pixels)
