import json

import pytest

from cxr_ray.runtime.code import STAGES, VERSIONS, _read, code_digest, stage_files


def test_each_stages_code_is_what_its_version_records():
    recorded = json.loads(VERSIONS.read_text())
    changed = [stage for stage in STAGES if code_digest(stage) != recorded[stage]["code"]]
    assert not changed, (
        f"The code of {changed} has changed. Where results can differ, raise the stage's version "
        f"in {VERSIONS.name}. Then run `make versions`."
    )


def test_a_stage_depends_on_all_it_imports_and_little_else():
    def names(stage):
        return {f"{file.parent.name}/{file.name}" for file in stage_files(stage)}

    assert {"training/fit.py", "models/backbones.py", "training/optimizers.py"} <= names("train")
    assert {"dicom/__init__.py", "dicom/display.py", "twins/search.py"} <= names("prepare")
    assert "report/page.html" in names("evaluate")
    others = {"report/page.py", "scoring/metrics.py", "models/classical.py", "imaging/decode.py"}
    assert not others & names("train")


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ('"""Why."""', '"""Because."""  # and why not', True),
        ("Help", "More help", True),
        ("1, ", "\n    1,\n    ", True),
        ("(1", "(2", False),
        ("le=9", "le=8", False),
        ("[:2]", "[2:]", False),
        ("None", "0", False),
    ],
)
def test_only_what_can_change_a_result_changes_the_digest(tmp_path, old, new, same):
    text = '"""Why."""\nsize = setting(1, "Help", le=9)\nrows = cut(None)[:2]\n'
    (tmp_path / "a.py").write_text(text)
    (tmp_path / "b.py").write_text(text.replace(old, new))
    assert (_read(tmp_path / "a.py") == _read(tmp_path / "b.py")) == same
