"""A source's own test set: by a column, a list of files, or a folder."""

import re
from pathlib import Path

from cxr_ray.errors import CxrError
from cxr_ray.sources.file_index import FileIndex
from cxr_ray.sources.sheet import normal, read_text

TEST, TRAIN = "test", "train"
# Taken without being named in params.yaml, as `field_name` spells them.
COLUMNS = ("split", "subset", "partition", "set", "datasplit", "traintest")
LIST = re.compile(r"(.*/)?test(ing)?([ _-]?(list|files|ids|images|set|split))?\.(txt|lst)", re.I)

_AROUND = r"(?:(?:x|images?|data|final|internal)[ _-])?(?:{})(?:[ _-]?(?:set|data|images?|imgs?))?"
_TEST = re.compile(_AROUND.format(r"test(?:ing|s)?|h[eo]ld[ _-]?out"))
# Validation films are training films here, as every fold validates in turn.
_TRAIN = re.compile(_AROUND.format(r"train(?:ing)?(?:[ _-]?val)?|val(?:id|idate|idation)?|dev"))


def subset_named(text: str) -> str | None:
    text = normal(text)
    return TEST if _TEST.fullmatch(text) else TRAIN if _TRAIN.fullmatch(text) else None


def subset_of_folder(path: str) -> str | None:
    """The innermost folder that names one, as archives wrap `test/` in a `train/` of their own."""
    return next(filter(None, map(subset_named, path.split("/")[-2::-1])), None)


def listed_films(lists: list[Path], films: list[str]) -> set[str]:
    """Each line names a film or a folder, or holds a film's name among other cells."""
    index = FileIndex(films if lists else [])
    listed: set[str] = set()
    for path in lists:
        for line in read_text(path).splitlines():
            cells = [line.strip().strip('"'), *re.findall(r'[^\s,;"]+\.[^\W\d]\w+', line)]
            meant = next(filter(None, map(index.find, cells + re.split(r"[\s,;]", line)[:1])), [])
            if len(meant) > 1:
                raise CxrError(f"{path.name}: {line!r} fits {len(meant)} files; give its path")
            listed.update(*meant)
    return listed
