"""A pydicom plugin for JPEG Lossless and 12-bit JPEG, by libjpeg-turbo.

Of pydicom's own plugins for these, one is GPL and the other aborts the process on damaged files.
"""

from typing import Any

from pydicom.uid import JPEGExtended12Bit, JPEGLossless, JPEGLosslessSV1

DECODER_DEPENDENCIES = dict.fromkeys(
    (JPEGExtended12Bit, JPEGLossless, JPEGLosslessSV1), ("imagecodecs",)
)


def is_available(uid: str) -> bool:
    return uid in DECODER_DEPENDENCIES


def decode_frame(content: bytes, runner: Any) -> bytes:
    from imagecodecs import jpeg8_decode

    # libjpeg fills a truncated image with gray and reports success.
    if b"\xff\xd9" not in content[-64:]:
        raise ValueError("the JPEG data has no end marker")
    if runner.samples_per_pixel > 1:
        runner.set_option("photometric_interpretation", "RGB")
        runner.set_option("planar_configuration", 0)
    pixels = jpeg8_decode(content)
    return bytes(pixels.astype(runner.pixel_dtype).tobytes())
