import shutil
from collections import Counter

import numpy as np
import pydicom
import pytest
from helpers import film, run_stages, save_film, small_params
from pydicom import uid

from cxr_ray import CxrError, paths
from cxr_ray.data import tables
from cxr_ray.runtime.csv_files import read_csv

pytestmark = pytest.mark.usefixtures("ray_cluster", "workspace")


@pytest.fixture
def own(tmp_path):
    for seed in range(30):
        label = "covid" if seed < 12 else "normal"
        save_film(tmp_path / "own" / label / f"p{seed // 2}_{seed}.png", seed)
    return tmp_path / "own"


def prepare(sources, **changes):
    sources = {
        name: {"patient_pattern": r"^(p\d+)_", **source, "url": str(source["url"])}
        for name, source in sources.items()
    }
    run_stages(small_params(sources=sources, **changes), "download", "prepare")
    manifest = tables.read_table(paths.MANIFEST)
    stored = [i for shard in tables.shard_paths(paths.IMAGES) for i in tables.read_shard(shard)[0]]
    assert stored == list(manifest["image_id"])
    return manifest, {row["path"]: row["reason"] for row in read_csv(paths.REJECTS)}


def test_twins_patients_and_external_films(own, tmp_path, capsys):
    second, outside = tmp_path / "second", tmp_path / "outside"
    save_film(second / "covid/twin.jpg", film(0)[2:-2, 3:])
    save_film(second / "covid/conflict.jpg", 20)
    save_film(outside / "normal/twin-with-other-label.jpg", 4)
    save_film(outside / "normal/p3_known.png", 100)
    save_film(outside / "normal/p99_new.png", 101)
    (own / "covid/broken.png").write_bytes(b"<html>")
    (own / "=cmd.txt").touch()
    manifest, rejects = prepare(
        {
            "own": {"url": own},
            "second": {"url": second, "patient_pattern": None},
            "out": {"url": outside, "external": True},
        }
    )
    group = dict(zip(manifest["path"], manifest["group_id"], strict=True))
    assert group["covid/twin.jpg"] == group["covid/p0_0.png"] == group["covid/p0_1.png"]
    assert len(set(group.values())) == 16
    assert {path: reason.split(":")[0] for path, reason in rejects.items()} == {
        "'=cmd.txt": "not a film",
        "covid/broken.png": "not an image",
        "covid/conflict.jpg": "twins have different labels",
        "normal/p10_20.png": "twins have different labels",
        "normal/twin-with-other-label.jpg": "external film left out",
        "normal/p3_known.png": "external film left out",
    }
    assert len(group) + len(rejects) == 37
    assert "No patient ids for 1 of its 1 films" in capsys.readouterr().out


def test_caps_and_balance_are_exact_and_seeded(own):
    sources = {"own": {"url": own, "caps": {"covid": 7}}}
    first, rejects = prepare(sources, prepare={"balance": True})
    assert Counter(first["label"]) == {"covid": 7, "normal": 7}
    assert Counter(rejects.values()) == {"over the cap: 7 covid": 5, "undersampled to balance": 11}
    other, _ = prepare(sources, prepare={"balance": True, "seed": 1})
    assert set(other["path"]) != set(first["path"])


def test_too_many_bad_files_stop_the_run(own):
    for name in "abc":
        (own / f"covid/{name}.png").touch()
    with pytest.raises(CxrError, match=r"(?s)3 of the 33 films.*max_unreadable.*empty file"):
        prepare({"own": {"url": own}})


def test_an_empty_class_shows_the_labels_that_were_seen(own):
    shutil.move(own / "covid", own / "COVID-19")
    with pytest.raises(CxrError, match=r"(?s)'covid' has no films.*12 .*no class: COVID-19"):
        prepare({"own": {"url": own}})


def test_training_films_that_share_a_group_with_the_own_test_set_are_left_out(own, capsys):
    save_film(own / "test/covid/p0_later.png", 100)
    save_film(own / "test/covid/p50_copy.jpg", 20)
    save_film(own / "test/normal/p51_new.png", 101)
    manifest, rejects = prepare({"own": {"url": own}}, prepare={"balance": True})
    left_out = {path for path, reason in rejects.items() if reason.startswith("training film left")}
    assert left_out == {
        "covid/p0_0.png",
        "covid/p0_1.png",
        "normal/p10_20.png",
        "normal/p10_21.png",
    }
    run_stages(small_params(), "split")
    held_out = manifest["path"][tables.read_table(paths.SPLIT)["subset"] == "test"]
    assert sorted(held_out) == [str(p.relative_to(own)) for p in sorted(own.glob("test/*/*"))]
    assert "3 of these are its own test set" in capsys.readouterr().out


def save_dicom(path, seed, kind=uid.DigitalXRayImageStorageForPresentation, **tags):
    dataset = pydicom.Dataset()
    dataset.update({"SOPClassUID": kind, "SOPInstanceUID": uid.generate_uid(), **tags})
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    if seed is not None:
        dataset.set_pixel_data(film(seed), "MONOCHROME2", 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


def test_a_pacs_export(tmp_path):
    export = tmp_path / "export"
    for seed in range(8):
        tags = {"ViewPosition": "PA", "Manufacturer": "AB"[seed // 4], "PatientAge": "006M"}
        save_dicom(export / ("covid", "normal")[seed % 2] / f"{seed}.dcm", seed, **tags)
    save_dicom(export / "covid/side", 10, ViewPosition="LL")
    save_dicom(export / "normal/side", 11, SeriesDescription="Chest Lat")
    save_dicom(export / "covid/slice", 12, uid.CTImageStorage, Modality="CT")
    save_dicom(export / "covid/report", None, uid.BasicTextSRStorage)
    save_dicom(export / "covid/state", None, uid.GrayscaleSoftcopyPresentationStateStorage)
    save_film(export / "covid/lungs.png", np.uint8(film(0) > 100))
    source = {"url": export, "patient_pattern": None}
    manifest, rejects = prepare({"pacs": source})
    assert list(manifest["age"]) == [0.5] * 8
    assert {path: reason.split(":")[0] for path, reason in rejects.items()} == {
        **dict.fromkeys(["covid/side", "normal/side", "covid/slice"], "not a frontal X-ray"),
        **dict.fromkeys(["covid/report", "covid/state", "covid/lungs.png"], "not a film"),
    }
    assert len(prepare({"pacs": source | {"frontal_only": False}})[0]["path"]) == 11
    manifest, _ = prepare({"pacs": source | {"filters": {"Manufacturer": ["a"]}}})
    assert sorted(path[-5:] for path in manifest["path"]) == [f"{seed}.dcm" for seed in range(4)]


def test_the_header_joins_folders_that_are_visits_of_one_patient(tmp_path):
    for seed in range(12):
        patient = "anonymised-7" if seed < 8 else str(seed // 2)
        label = ("covid", "normal")[seed % 2]
        save_dicom(tmp_path / f"own/{label}/v{seed}/a.dcm", seed, PatientID=patient)
    manifest, _ = prepare({"own": {"url": tmp_path / "own", "patient_pattern": "auto"}})
    assert sorted(Counter(manifest["group_id"]).values()) == [1] * 8 + [2, 2]


def test_a_negative_is_a_twin_and_is_flagged(own, capsys):
    save_film(own / "covid/negative.png", 255 - film(0))
    manifest, _ = prepare({"own": {"url": own}})
    twin = dict(zip(manifest["path"], manifest["twin_id"], strict=True))
    assert twin["covid/negative.png"] == twin["covid/p0_0.png"]
    assert list(manifest["path"][manifest["inverted"]]) == ["covid/negative.png"]
    assert "1 of them are negatives" in capsys.readouterr().out
