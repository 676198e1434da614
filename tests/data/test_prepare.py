import shutil
from collections import Counter

import pytest
from helpers import film, run_stages, save_film, small_params

from cxr_ray import CxrError, paths, tables
from cxr_ray.csv_files import read_csv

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
        {"own": {"url": own}, "second": {"url": second}, "out": {"url": outside, "external": True}}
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
