"""What `init --data` makes of a folder. It reads no pixels, so the films are empty."""

import pytest
from helpers import shell

from cxr_ray import CxrError
from cxr_ray.cli import project
from cxr_ray.config import params
from cxr_ray.data.listing import list_source

PEOPLE = ["Doe John", "Roe_Jane", "Poe", "Moe^Max", "P0017", "Zoe, Ann"]


def init(home, files, **options):
    for file in files:
        (home / "films" / file).parent.mkdir(parents=True, exist_ok=True)
        (home / "films" / file).touch()
    project.init(home / "project", None, home / "films", [], **options)
    return params.load(home / "project/params.yaml")


@pytest.mark.parametrize(
    "classes",
    [
        ["Normals", "COVID"], ["NoEffusion", "Effusion"], ["clear", "abnormal"], ["0", "1"],
        ["No_findings", "Covid-19"], ["noncovid", "covid"], ["TB-negative", "TB-positive"],
        ["normal", "not normal"], ["nosarcoid", "sarcoid"], ["Healthy controls", "Asbestosis"],
        ["benign", "nodule"], ["Normal", "COVID", "Lung_Opacity", "Viral Pneumonia"],
    ],
    ids=str,
)  # fmt: skip
def test_the_healthy_class_is_never_positive(tmp_path, classes):
    assert init(tmp_path, [f"{name}/a.png" for name in classes]).classes == classes


@pytest.mark.parametrize(
    "classes",
    [
        ["viral", "bacterial"],
        ["B", "A"],
        ["Normal", "Non-COVID"],
        ["1_Other", "0_Pneumonia"],
        ["Intact", "Free air"],
    ],
)
def test_names_that_do_not_settle_it_need_positive(tmp_path, classes):
    files = [f"{name}/a.png" for name in classes]
    with pytest.raises(CxrError, match="--positive CLASS"):
        init(tmp_path, files)
    with pytest.raises(CxrError, match="no folder of films named 'typo'"):
        init(tmp_path, files, positive="typo")
    assert init(tmp_path, files, positive=classes[1].lower()).classes == classes


@pytest.mark.parametrize(
    "layout",
    [
        "{label}/000014{n:02}_00{k}.png",
        "{label}/batch {k}/000014{n:02}_00{k}.png",
        "train/{label}/patient000{n:02}/study{k}/view1_frontal.jpg",
        "{label}/patient000{n:02}_study{k}_view1_frontal.jpg",
        "{label}/p10/p100000{n:02}/s5{n:03}000{k}/a.jpg",
        "{label}/person{n}_virus_{k}.jpeg",
        "{label}/NORMAL2-IM-00{n:02}-000{k}.jpeg",
        "{label}/{name}/{k}.png",
        "{label}/{name}/IM-0001-000{k}.jpg",
        "{label}/images/{name}/visit {k}/a.dcm",
        "{label}/{n}/{k}.png",
        "{label}/PA000{n:03}/{k}.png",
        "{label}/2021-0{k}-1{n}/{name}/a.png",
        "{label}/202{k}-0{n}/{name}/a.png",
        "{label}/day{n}{k}/{name}/a.png",
        "{label}/{name}_2020-01-0{k}/a.png",
        "{label}/NORMAL2-IM-00{n:02}-000{k}.png",
        "{name}/{label}/{k}.png",
        "export/{name}/{k}/{label}/a.png",
    ],
)
def test_patients_are_found_and_never_named(tmp_path, layout):
    files = {
        layout.format(label=("Normal", "COVID")[n % 2], name=name, n=n, k=k): n
        for n, name in enumerate(PEOPLE)
        for k in (3, 4)
    }
    settings = init(tmp_path, files)
    assert settings.classes == ["Normal", "COVID"]
    assert settings.sources["data"].patient_pattern not in (None, "auto")
    films, _ = list_source("data", settings.sources["data"], tmp_path / "films", settings.classes)
    pairs = {(files[film.path], film.details["patient"]) for film in films}
    assert len(pairs) == len({patient for _, patient in pairs} - {""}) == len(PEOPLE)
    assert "Doe" not in shell("git", "log", "-p", cwd=tmp_path / "project").stdout


@pytest.mark.parametrize("folder", ["", "viral/", "hospital {}/", "202{}/", "images_00{}/"])
def test_other_folders_are_no_patients(tmp_path, folder):
    files = [f"{label}/{folder.format(k)}{k}.png" for label in ("normal", "tb") for k in range(6)]
    assert init(tmp_path, files).sources["data"].patient_pattern is None


@pytest.mark.parametrize(
    "names", [PEOPLE, PEOPLE[:2], ["Doe", "Roe", "Poe"], ["1", "2", "3"], ["Doe COVID", *PEOPLE]]
)
def test_patients_folders_never_become_classes(tmp_path, names):
    with pytest.raises(CxrError, match=r"--classes|--positive"):
        init(tmp_path, [f"{name}/{k}.png" for name in names for k in range(25)])
    assert not (tmp_path / "project").exists()


def test_a_stray_folder_is_no_class_unless_it_is_named(tmp_path):
    files = ["Normal/a.png", "COVID/a.png", "Doe John/a.png"]
    assert init(tmp_path / "a", files).classes == ["Normal", "COVID"]
    files += [f"Roe/{k}.png" for k in range(20)]
    with pytest.raises(CxrError, match="--classes"):
        init(tmp_path / "b", files)
    assert init(tmp_path / "b", files, classes=["covid", "normal"]).classes == ["Normal", "COVID"]


def test_a_download_that_holds_itself_again(tmp_path):
    homes = [f"chest_xray/{own}{part}" for own in ("", "chest_xray/") for part in ("train", "test")]
    files = [f"{home}/{label}/a.jpeg" for home in homes for label in ("NORMAL", "PNEUMONIA")]
    assert init(tmp_path, files).classes == ["NORMAL", "PNEUMONIA"]


def test_films_inside_the_project_and_predictions_stay_out_of_git(tmp_path):
    for name in ("my [films]/normal/Doe.png", "my [films]/covid/Roe.png", "scores.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    project.init(tmp_path, None, tmp_path / "my [films]", [])
    assert shell("git", "status", "--short", cwd=tmp_path).stdout == ""
