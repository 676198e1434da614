import gzip
from collections import Counter

import openpyxl
import pytest

from cxr_ray import CxrError
from cxr_ray.config.recipes import load_recipe
from cxr_ray.config.sources import Source
from cxr_ray.data.filters import why_left_out
from cxr_ray.data.listing import list_source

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


def labelled(root, rows, header="file,label", **settings):
    """Each film's class, for rows that name films without their extension."""
    (root / "t.csv").write_text("\n".join([header, *rows]))
    files = {f"{row.split(',')[0]}.png" for row in rows}
    films, rejects = listing(root, files, table="t.csv", **settings)
    return {path[:-4]: film.label for path, film in films.items()}, dict(rejects)


def test_wildcards_take_no_denial_and_say_what_they_took(tmp_path, capsys):
    rows = ["a,COVID-19", "b,Non-COVID pneumonia", "c,COVID negative", "d,Mass", "e,"]
    assert labelled(tmp_path, rows, labels={"*COVID*": "covid"})[0] == {"a": "covid"}
    assert "'*COVID*' took as covid: 'COVID-19' (1)\n" in capsys.readouterr().out
    found, rejects = labelled(tmp_path, rows, labels={"*": "normal", "*COVID*": "covid"})
    assert found == {"a": "covid", "b": "normal", "c": "normal", "d": "normal"}
    assert rejects["e.png"] == "no label"
    assert "'*' took as normal: 'Non-COVID pneumonia' (1), 'COVID" in capsys.readouterr().out


def test_blank_cells_and_numbers_can_be_mapped(tmp_path):
    rows = ["a,1.000e+00", "b,1", "c,0.0", "d,", "e,-1.0", "f,10", "g,01", "h,TRUE"]
    found, _ = labelled(tmp_path, rows, labels={1: "covid", 0.0: "normal", None: "normal"})
    assert found == {"a": "covid", "b": "covid", "c": "normal", "d": "normal"}
    assert labelled(tmp_path, rows, labels={True: "covid"})[0] == {"h": "covid"}


@pytest.mark.parametrize(
    ("written", "labels", "expected"),
    [
        (["normal", "Pneumonia"], {}, None),
        (["covid", "COVID negative"], {"*": "normal"}, None),
        (["covid", "Effusion"], {}, "covid"),
        (["covid", "No finding"], {}, None),
        (["Effusion", "covid", "No finding"], {"*": "normal"}, "covid"),
        (["Effusion", "No finding"], {"*": "normal"}, "normal"),
        (["No finding", "Mass"], {"No finding": "normal", "*": "covid"}, None),
    ],
)
def test_a_film_with_several_rows(tmp_path, written, labels, expected):
    found, _ = labelled(tmp_path, [f"a,{label}" for label in written], labels=labels)
    assert found.get("a") == expected


def test_rows_that_disagree_on_the_patient(tmp_path):
    rows = "file,label,patient\na,normal,1\na,normal,2\nb,covid,\nb,covid,3\nb,covid,3.0\n"
    films, rejects = from_table(tmp_path, rows)
    assert films == {"images/b.png": ("covid", "3")}
    assert rejects.count(("images/a.png", "rows give it different patients")) == 2


def test_a_gzipped_table(tmp_path):
    packed = gzip.compress(CLEAN.encode())
    expected = {"images/a.png": ("normal", "007"), "images/b.png": ("covid", "Zoë")}
    assert from_table(tmp_path, packed, "t.csv.gz") == (expected, [])
    with pytest.raises(CxrError, match="truncated"):
        from_table(tmp_path, packed[:-12], "t.csv.gz")


def test_a_row_may_name_a_study_folder(tmp_path):
    (tmp_path / "t.csv").write_text("file,label\n50000001,covid\ns50000002,normal\nstudy1,covid")
    files = ["p1/s50000001/a.jpg", "p1/s50000001/b.jpg", "p1/s50000002/c.jpg"]
    films, rejects = listing(tmp_path, [*files, "x/study1/d.jpg", "y/study1/e.jpg"], table="t.csv")
    assert [film.label for film in films.values()] == ["covid", "covid", "normal"]
    assert ("study1", "file name is ambiguous: 2 files") in rejects


@pytest.mark.parametrize(
    "mask",
    ["a_seg.png", "segmentations/a.png", "Lung Masks/a.png", "a-segmentation.jpg", "gt/a.png"],
)
def test_masks_by_other_names(tmp_path, mask):
    film = "Lung Segmentation/covid/images/segal.png"
    films, rejects = listing(tmp_path, [film, f"Lung Segmentation/covid/{mask}"])
    assert (list(films), [reason for _, reason in rejects]) == ([film], ["not a film: mask"])


def test_a_table_marks_laterals_and_ct_which_stay_out_unless_asked_for(tmp_path):
    rows = ["a,covid,PA,DX", "b,covid,LL,DX", "c,covid,,CT", "d,covid,Lateral,", "e,covid,,"]
    header = "file,label,View Position,Modality"
    found, rejects = labelled(tmp_path, rows, header)
    assert set(found) == {"a", "e"}
    assert [rejects[f"{name}.png"].split(": ")[1] for name in "bcd"] == ["lateral", "CT", "lateral"]
    assert len(labelled(tmp_path, rows, header, frontal_only=False)[0]) == 5
    assert set(labelled(tmp_path, rows, header, filters={"View Position": ["LL"]})[0]) == {"b"}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"(patient\d+)", "patient7"),
        (r"^covid/([^/]+)/", "patient7"),
        (r"^(\d+)_", "0042"),
        (r"(\d+)", "0042"),
        (r"([^/_]+)_", "0042"),
        ("auto", "patient7"),
    ],
)
def test_a_pattern_sees_the_name_and_the_whole_path(tmp_path, pattern, expected):
    films, _ = listing(tmp_path, ["covid/patient7/0042_1.png"], patient_pattern=pattern)
    assert [film.details["patient"] for film in films.values()] == [expected]


def test_a_pattern_that_matches_nothing_is_an_error(tmp_path):
    with pytest.raises(CxrError, match=r"patient_pattern: .* matches none.*covid/a\.png"):
        listing(tmp_path, ["covid/a.png"], patient_pattern=r"(p\d+)")


@pytest.mark.parametrize(
    ("place", "written", "settings"),
    [
        ("Test/covid/a.png", {}, {}),
        ("set/covid/test_set/a.png", {}, {}),
        ("Testing_Dataset/covid/a.png", {}, {}),
        ("xray_test1/covid/a.png", {}, {}),
        ("covid/a (1).png", {"test.txt": "covid,gone.png\nb gone.png\nold/a (1).png 1"}, {}),
        ("covid/a.png", {"lists/test_list.txt": "a.png\r\n"}, {}),
        ("covid/a.png", {"test.txt": "17 a.png covid\n"}, {}),
        ("covid/a.png", {"held.csv": "file,label\na,1"}, {"test_list": "held.csv"}),
        ("a.png", {"t.csv": "file,label,Split\na,covid,TEST\nb,covid,val"}, {"table": "t.csv"}),
        (
            "a.png",
            {"t.csv": "file,label,use\na,covid,test\nb,covid,"},
            {"table": "t.csv", "columns": {"split": "use"}},
        ),
    ],
)
def test_a_sources_own_test_set(tmp_path, place, written, settings):
    for name, text in written.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    films, _ = listing(tmp_path, [place, "covid/b.png"], **settings)
    subsets = {path: film.own_subset for path, film in films.items()}
    assert subsets == {place: "test", "covid/b.png": "train"}
    films, _ = listing(tmp_path, **settings, own_test=False)
    assert {film.own_subset for film in films.values()} == {None}


def test_a_test_list_that_names_no_film_is_an_error(tmp_path):
    (tmp_path / "test_list.txt").write_text("other.png")
    with pytest.raises(CxrError, match="names none of its films"):
        listing(tmp_path, ["covid/a.png"])


def test_a_folder_that_denies_its_parents_class_does_not_inherit_it(tmp_path):
    files = ["COVID_1/COVID/a.png", "COVID_1/Non-COVID/b.png", "COVID_2/negative/c.png"]
    films, _ = listing(tmp_path, files, labels={"*COVID*": "covid", "*": "normal"})
    assert [film.label for film in films.values()] == ["covid", "normal", "normal"]


def test_films_are_not_masks_for_the_name_of_their_set(tmp_path):
    files = [f"ground_truth/covid/{name}" for name in ("Doe GT.png", "a.png", "no_mask.png")]
    assert list(listing(tmp_path, files)[0]) == files


@pytest.mark.parametrize(
    ("row", "header", "reason"),
    [
        ({}, {"seriesdescription": "Thorax p.a. + lat."}, None),
        ({"view": "PA"}, {"view": "", "seriesdescription": "lat"}, None),
        ({"projection": "PA"}, {"viewposition": "LL"}, "not a frontal X-ray: lateral"),
        ({}, {"patientorientation": "A\\F"}, "not a frontal X-ray: lateral"),
        ({"modality": "CTPA"}, None, "not a frontal X-ray: CT"),
    ],
)
def test_marks_in_the_table_and_the_header(row, header, reason):
    assert why_left_out(Source(url="x"), "a.dcm", "covid", row, header) == reason
