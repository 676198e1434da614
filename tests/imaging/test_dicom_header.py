import io
from pathlib import Path

import pydicom
import pytest
from pydicom import uid
from pydicom.data import get_testdata_file
from test_decode import SAME, TWELVE, dicom

from cxr_ray import errors
from cxr_ray.imaging.decode import decode


def without_pixels(kind, **tags):
    dataset, content = pydicom.Dataset(), io.BytesIO()
    dataset.update({"SOPClassUID": kind, "SOPInstanceUID": "1.2.3", "PatientName": "Doe"} | tags)
    dataset.save_as(content, implicit_vr=True, enforce_file_format=True)
    return content.getvalue()


def sample(name):
    return Path(get_testdata_file(name, download=False)).read_bytes()


def capture(**tags):
    return dicom(TWELVE, SOPClassUID=uid.SecondaryCaptureImageStorage, **tags)


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (sample("test-SR.dcm"), "a structured report"),
        (sample("DICOMDIR"), "a DICOM directory"),
        (sample("liver_1frame.dcm"), "a segmentation"),
        (sample("waveform_ecg.dcm"), "a waveform"),
        (sample("rtdose.dcm"), "a radiotherapy object"),
        (without_pixels(uid.XRayRadiationDoseSRStorage), "a structured report"),
        (without_pixels(uid.GrayscaleSoftcopyPresentationStateStorage), "a presentation state"),
        (without_pixels(uid.KeyObjectSelectionDocumentStorage), "a key object selection"),
        (without_pixels(uid.EncapsulatedPDFStorage), "an encapsulated document"),
        (without_pixels(uid.RawDataStorage), "a DICOM object that is no image"),
        (without_pixels("1.2.3.4", Modality="PR"), "a presentation state"),
        (without_pixels("1.2.3.4", Modality="DX"), "a maker's private object"),
        (capture(SeriesDescription="Dose Report Doe"), "a dose report"),
        (capture(ImageType=["DERIVED", "SECONDARY", "DOSE_INFO"]), "a dose report"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_objects_are_not_films(content, phrase):
    with pytest.raises(errors.NotAFilm, match=f"^not a film: {phrase}$"):
        decode(content)


def test_films_are_not_taken_for_other_objects():
    decode(capture(Modality="OT", SeriesDescription="Low dose chest"))
    decode(dicom(TWELVE, SOPClassUID="1.2.3.4", Modality="CR"))
    with pytest.raises(errors.UnreadableFilm, match=r"^no pixel data"):
        decode(without_pixels(uid.ComputedRadiographyImageStorage, Modality="CR"))


def test_tags_are_the_short_elements_as_text():
    given = {"Modality": "DX", "PatientOrientation": ["L", "F"], "KVP": "120", "PatientSex": ""}
    tags = decode(dicom(TWELVE, ImageComments="long" * 100, **given)).tags
    assert tags.items() >= (given | {"PatientOrientation": "L\\F", "Rows": "96"}).items()
    assert not tags.keys() & {"PixelData", "ImageComments"}
    assert decode(SAME["png"]).tags == {}


def test_the_view_may_be_a_code():
    code = pydicom.Dataset()
    code.CodeMeaning = "left lateral"
    for position, view in (("", "left lateral"), ("PA", "PA")):
        read = decode(dicom(TWELVE, ViewPosition=position, ViewCodeSequence=[code]))
        assert read.header["view"] == view
        assert "ViewCodeSequence" not in read.tags


@pytest.mark.parametrize("keyword", ["KVP", "WindowWidth", "RescaleSlope", "NumberOfFrames"])
@pytest.mark.parametrize("flaw", [b"x,y ", b"\xff\x00\\\x01"])
def test_a_malformed_element_does_not_spoil_the_film(keyword, flaw):
    content = dicom(TWELVE, Modality="DX", WindowCenter=2048, **{keyword: "7777"})
    assert content.count(b"\x04\x007777") == 1
    read = decode(content.replace(b"\x04\x007777", b"\x04\x00" + flaw))
    assert (read.pixels == decode(SAME["dicom"]).pixels).all()
    assert read.tags["Modality"] == "DX"
