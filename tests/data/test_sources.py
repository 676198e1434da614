from collections import Counter

import openpyxl
import pytest

from cxr_ray import CxrError
from cxr_ray.config import Source
from cxr_ray.data.sources import list_source
from cxr_ray.recipes import load_recipe

CLASSES = ["normal", "covid"]
CLEAN = "file,label,patient\na.png,normal,007\nb.png,covid,Zoë\n"


def listing(root, files=(), **settings):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    films, rejects = list_source("s", Source(**{"url": "x", **settings}), root, CLASSES)
    return {film.path: film for film in films}, [(row.path, row.reason) for row in rejects]


def from_table(root, content, name="t.csv", files=("images/a.png", "images/b.png")):
    if content is not None:
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    films, rejects = listing(root, files, table=name, columns={"patient": "patient"})
    found = {path: (film.label, film.details["patient"]) for path, film in films.items()}
    return found, [reject for reject in rejects if reject[0] != name]


@pytest.mark.parametrize(
    "layout",
    ["{}/x.png", "train/{}/x.png", "set/{}/images/x.png", "COVID/test/{}/patient 1/x.png"],
)
def test_class_folders(tmp_path, layout):
    files = [layout.format(label) for label in ("NORMAL", "Covid", "Lung_Opacity")]
    films, rejects = listing(tmp_path, files)
    assert {path: film.label for path, film in films.items()} == dict(
        zip(files, CLASSES, strict=False)
    )
    assert rejects == [(files[2], "label maps to no class: Lung_Opacity")]


def test_a_source_may_hold_one_class(tmp_path):
    films, _ = listing(tmp_path, ["COVID/p1/a.png", "COVID/p2/a.png"])
    assert [film.label for film in films.values()] == ["covid", "covid"]


def test_clutter_is_accounted_for_and_never_a_film(tmp_path):
    clutter = [
        "covid/masks/a.png", "covid/a_mask.png", "__MACOSX/covid/a.png", "covid/._a.png",
        "covid/Thumbs.db", ".DS_Store", "README.md.txt", "COVID.metadata.xlsx",
    ]  # fmt: skip
    films, rejects = listing(tmp_path, ["covid/images/a.png", "normal/IM0001", *clutter])
    assert sorted(films) == ["covid/images/a.png", "normal/IM0001"]
    assert sorted(path for path, _ in rejects) == sorted(clutter)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(".png", ""),
        CLEAN.replace(".png", ".jpg"),
        CLEAN.replace("a.png", "images\\a.png"),
        CLEAN.replace("a.png", "C:\\Users\\me\\images\\a.png"),
        "Films, March\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        ' FILE , Label ,PATIENT\n A.PNG , "Normal", 007 \nb.png,COVID ,Zoë',
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    expected = {"images/a.png": ("normal", "007"), "images/b.png": ("covid", "Zoë")}
    assert from_table(tmp_path, content) == (expected, [])


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["Title"],
        [],
        ["File", "Label", "Patient"],
        ["a", "normal", "007"],
        ["b", "covid", 8],
    ):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    expected = {"images/a.png": ("normal", "007"), "images/b.png": ("covid", "8")}
    assert from_table(tmp_path, None, "t.xlsx") == (expected, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("label", "finding"), r"no column \['label'\].*finding"),
        (CLEAN.replace("normal", "normal, old"), "row 2, has more cells"),
        (CLEAN.replace("patient", "patient,Label"), "two columns named"),
        (CLEAN.replace("normal", '"normal'), "row 2.*quote"),
    ],
)
def test_unclear_tables_name_the_cause(tmp_path, content, message):
    with pytest.raises(CxrError, match=message):
        from_table(tmp_path, content)


def test_every_row_and_file_is_accounted_for(tmp_path):
    rows = "a,normal,1\na,normal,1\nb,covid,2\nb,normal,2\ngone,covid,3\nc,,4\nd,flu,5\ne,covid,6\n"
    files = [f"{name}.png" for name in ("a", "b", "c", "d", "x/e", "y/e", "f")]
    films, rejects = from_table(tmp_path, "file,label,patient\n" + rows, files=files)
    assert list(films) == ["a.png"]
    assert Counter(reason for _, reason in rejects) == {
        "repeated row": 1,
        "rows give it different labels": 2,
        "file not found": 1,
        "no label": 1,
        "label maps to no class: flu": 1,
        "file name is ambiguous: 2 files": 1,
        "not in the table": 3,
    }


def test_the_cohen_recipe_takes_frontal_x_rays(tmp_path):
    (tmp_path / "metadata.csv").write_text(
        "patientid,sex,age,finding,view,modality,filename,\n"
        "331a,M,60,Pneumonia/Viral/COVID-19 ,AP Supine,X-ray,a.jpg,\n"
        '2,F,,"COVID-19, ARDS",PA,X-ray,b.jpg,\n'
        "3,F,,Pneumonia/Viral/COVID-19,L,X-ray,c.jpg,\n"
        "4,F,,Pneumonia/Viral/COVID-19,Axial,CT,volume.nii.gz,\n"
        "5,F,,todo,PA,X-ray,d.jpg,\n"
    )
    cohen = load_recipe("three-class").settings["sources"]["cohen"]
    films, rejects = listing(tmp_path, [f"images/{name}.jpg" for name in "abcd"], **cohen)
    assert [film.details["patient"] for film in films.values()] == ["331a", "2"]
    assert ("images/c.jpg", "filtered out: view is 'L'") in rejects
    assert ("volume.nii.gz", "filtered out: modality is 'CT'") in rejects


def test_the_ozturk_recipe_reads_patients_from_names(tmp_path):
    ozturk = load_recipe("three-class-ozturk").settings["sources"]["ozturk"]
    files = ["set/Covid-19/case.jpg", "set/No_findings/00001445_000.png"]
    films, _ = listing(tmp_path, files, **ozturk)
    assert [(f.label, f.details["patient"]) for f in films.values()] == [
        ("covid", ""),
        ("normal", "00001445"),
    ]
