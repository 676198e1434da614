"""A source's own test set: by a column, a list of files, or a folder."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from cxr_ray.errors import CxrError
from cxr_ray.sources.file_index import FileIndex
from cxr_ray.sources.sheet import normal, read_text

TEST, TRAIN = "test", "train"
# Taken without being named in params.yaml, as `field_name` spells them.
COLUMNS = ("split", "subset", "partition", "set", "datasplit", "traintest")
LIST = re.compile(r"(.*/)?test(ing)?([ _-]?(list|files|ids|images|set|split))?\.(txt|lst)", re.I)

_TEST = re.compile(r"test(s|ing|set|data)?|h[eo]ldout|eval(uation)?")
# Validation films are training films here, as every fold validates in turn.
_TRAIN = re.compile(r"train(ing|val|set|data)?|val(id|idate|idation)?|dev")
_NO_SUBSET = re.compile(r"pos(itive)?|neg(ative)?|patient|pcr|antigen|pattern")
_GENERIC = re.compile(r"set|data(set)?|images?|imgs?|dir|folder|x|final|\w+ternal|public|private")


@cache
def subset_named(text: str) -> str | None:
    """`test`, `Testing_Dataset` and `covid_test` do, but not `PCR test` or `train_test`."""
    own = _words(text)
    named = [
        name for name, kind in ((TEST, _TEST), (TRAIN, _TRAIN)) if any(map(kind.fullmatch, own))
    ]
    return named[0] if len(named) == 1 and not any(map(_NO_SUBSET.fullmatch, own)) else None


def names_only_a_subset(text: str) -> bool:
    kinds = (_TEST, _TRAIN, _GENERIC)
    return bool(subset_named(text)) and all(
        any(k.fullmatch(w) for k in kinds) for w in _words(text)
    )


def subset_of_folder(path: str) -> str | None:
    """The innermost folder that names one, as archives wrap `test/` in a `train/` of their own."""
    return next(filter(None, map(subset_named, path.split("/")[-2::-1])), None)


def listed_films(lists: list[Path], films: list[str]) -> set[str]:
    """Each line names a film or a folder, or holds a film's name among other cells."""
    index = FileIndex(films if lists else [])
    listed: set[str] = set()
    for path in lists:
        for line in read_text(path).splitlines():
            meant = next(filter(None, _readings(line.strip(), index)), [])
            if len(meant) > 1:
                raise CxrError(f"{path.name}: {line!r} fits {len(meant)} files; give its path")
            listed.update(*meant)
    return listed


def _readings(line: str, index: FileIndex) -> Iterator[list[list[str]]]:
    yield index.find(line.strip('"'))
    starts = [0, *(gap.end() for gap in re.finditer(r'[\s,;"/\\]+', line))]
    if extension := re.search(r"\.(png|jpe?g|dcm|dicom|tiff?|bmp|webp)\b", line, re.IGNORECASE):
        # A name may hold spaces, and its folders may have been renamed.
        yield from (
            index.find(line[at : extension.end()]) for at in starts if at < extension.start()
        )
    else:
        yield index.find(re.split(r"[\s,;]", line)[0], folders=False)


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=h[eo]ld)[ _-]", "", normal(text)))
