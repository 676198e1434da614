"""What a label says: which class it maps to, and whether it denies or lacks a finding."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal, get_args

from cxr_ray.errors import CxrError
from cxr_ray.runtime.progress import printable
from cxr_ray.sources.sheet import normal

REST = "*"
UNMAPPED = "label maps to no class"
_LABELS_SHOWN = 12

FINDING = re.compile(
    r"covid|corona(virus)?|n?cov|sars|mers|ards|p?tb|tubercul\w+|pneumo\w*|effusions?|pleural"
    r"|cardio\w+|atelect\w+|consolidat\w+|o?edema|emphysema|fibrosis|hernia|infiltrat\w+|mass(es)?"
    r"|nodules?|thickening|opacit\w+|lesions?|fractures?|cancer|tumou?rs?|malignant|copd|asthma"
    r"|vir(al|us)|bacteria?l?|fungal|flu|influenza|infect\w+|abnormal\w*|unhealthy|sick|ill"
    r"|sarcoid\w*|\w+(itis|osis|oma|ectasis|thorax|pathy|megaly)|calcifi\w+|ild|chf|failure"
    r"|diseased?|patholog\w+|findings?|pos(itives?)?|present|true|yes|1"
)
_HEALTHY = re.compile(
    r"normal(s|e|es)?|healthy?|controls?|ctrl|benign|clear|unremarkable|nad|wnl|none|false|0"
)
_DENIAL = re.compile(
    rf"no|non|not|without|neg(atives?)?|free|absent|excluded|(no|non|not)({FINDING.pattern})"
)

# These look at the text before a wildcard's match.
_PREFIX = re.compile(
    r"\b(ab|un|a|(no|non|not)[ .-]*(sars[ -]*)?)$|(^|[,;|/(] ?|\b(pcr|test) )neg(ative)?[ -]*$"
    r"|\bnot (an? |likely |due to |(consistent|compatible) with |\w+ (of|for) )$"
)
_LEADING = re.compile(
    r"\b(no(?! (significant |interval )*change)|never|without|neither|neg(ative)? for|free of"
    r"|absence of|absent|rule[sd]? out|excludes?|unlikely|other than|except)\b"
)
# And these at the text after it: the rest of its word, words about a test, then the denial.
_DENIED = (
    r"(neg(ative)?|-ve|free|absent|excluded|ruled out|unlikely|undetected|not (\w+ed|seen|found"
    r"|present|visible|evident))\b"
)
_FILLER = r"\b(rt|pcr|antigen|test(ed)?|swab|result|status|is|was|infection|pneumonia)\b"
_TRAILING = re.compile(
    rf"[a-z]*?([^a-z,;|/]|{_FILLER})*?(?!free \w|neg\w* for){_DENIED}"
    rf"|[a-z]*?([^a-z;|]|{_FILLER})*?({_DENIED}|\b(no|none|false)|(?<![\d.])0(\.0+)?|\(-\)|-)"
    r"\)?($|[,;|/])"
)
_TRAILING_LATER = re.compile(rf"[^,;|/.]*\b{_DENIED}\)?($|[,;|/.])")

Reading = Literal["affirmed", "unclear", "denied", "absent"]


def words(text: str) -> list[str]:
    """`NoEffusion`, `no_effusion` and `No effusion` give the same."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", text)
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=covid)[ _-]?19", "", normal(parted)))


def is_label_word(word: str) -> bool:
    return any(kind.fullmatch(word) for kind in (FINDING, _HEALTHY, _DENIAL))


def is_negative(label: str) -> bool:
    """Whether it names health or denies a finding. "Not normal" does both, and is neither."""
    own = words(_key(label) if label[:1].isdigit() else label)
    # Not the 0 of "0_pneumonia", nor the "free" of "free air".
    if any(map(FINDING.fullmatch, own)):
        own = [word for word in own if word != "0"]
    if "free" in own[:-1] and "of" not in own:
        own.remove("free")
    healthy = any(map(_HEALTHY.fullmatch, own))
    if healthy and own[0] in ("no", "non", "not") and _HEALTHY.fullmatch(own[1]):
        return False
    return healthy or any(map(_DENIAL.fullmatch, own))


def denies(label: str, finding: str) -> bool:
    """Whether `label` denies `finding`, as "COVID negative" or a bare "negative" does COVID."""
    own = words(label)
    named = {word for word in own if not _DENIAL.fullmatch(word)}
    return len(named) < len(own) and named <= set(words(finding)) | {"pcr", "test"}


def matches(value: str, pattern: str, prose: bool = True) -> bool:
    """Only * is a wildcard. In prose it never takes a denial of what the pattern names."""
    return reading(value, pattern, prose) == "affirmed"


def reading(value: str, pattern: str, prose: bool = True) -> Reading:
    """What `value` says of the thing that `pattern` names."""
    if "*" not in pattern:
        return "affirmed" if _key(value) == _key(pattern) else "absent"
    text, pattern = (re.sub(r"[\u2010-\u2015\u2212]", "-", normal(own)) for own in (value, pattern))
    core = ".*?".join(map(re.escape, pattern.strip("*").split("*")))
    anchored = ("" if pattern[0] == "*" else "^") + core + ("" if pattern[-1] == "*" else "$")
    deniable = prose and core and not any(map(_DENIAL.fullmatch, words(pattern)))
    mentions = {
        _mention(text, *found.span()) if deniable else "affirmed"
        for found in re.finditer(anchored, text)
    }
    return next((own for own in get_args(Reading) if own in mentions), "absent")


def _key(text: str) -> str:
    """Spreadsheets write 1 as 1.0. Leading zeros are kept, as they are parts of codes."""
    text = normal(text)
    if re.fullmatch(r"[+-]?(0|[1-9]\d{0,8})([.,]0+)?(e[+-]?0+)?|0e[+-]?\d+", text):
        return str(int(float(text.replace(",", "."))))
    return text


def _mention(text: str, start: int, end: int) -> Reading:
    before, after = (part.replace("_", " ") for part in (text[:start], text[end:]))
    before = re.sub(r"\b[rw]/o\b", "without", before)
    sentence = re.split(r"[;|.:()]|\b(?:but|with)\b", before)[-1]
    # In "no effusion, oedema or mass", the denial runs on past the commas.
    clause = sentence if re.search(r"\bn?or\b", text) else re.split("[,/]", sentence)[-1]
    if _PREFIX.search(before) or _LEADING.search(clause) or _TRAILING.match(after):
        return "denied"
    if _LEADING.search(sentence) or re.search(r"\bnot\b", clause) or _TRAILING_LATER.match(after):
        return "unclear"
    return "affirmed"


class LabelMap:
    """A source's `labels`: an exact name first, then the wildcards, then a bare *."""

    def __init__(self, source: str, classes: list[str], labels: dict[str, str]) -> None:
        self.source, self.classes, self.labels = source, classes, labels
        self.exact = {_key(label): label for label in classes}
        self.exact |= {_key(label): to for label, to in labels.items() if "*" not in label}
        self.wildcards = [label for label in labels if "*" in label and label != REST]
        self.rest = labels.get(REST)
        self.found: dict[str, str | None] = {}

    def named(self, label: str) -> str | None:
        """The class of a label that something other than the bare * takes."""
        if label not in self.found:
            exact = self.exact.get(_key(label))
            targets = {exact} if exact else {self.labels[own] for own in self._taking(label)}
            if len(targets) > 1:
                raise CxrError(f"sources.{self.source}.labels: {label!r} matches {sorted(targets)}")
            self.found[label] = targets.pop() if targets else None
        return self.found[label]

    def class_of(self, label: str) -> str | None:
        return self.named(label) or (self.rest if self._is_rest(label) else None)

    def names_a_finding(self, label: str) -> bool:
        target = self.named(label)
        if not target or is_negative(label) or is_negative(target):
            return False
        # The first class is the healthy one, in any language, unless it is named as a finding.
        return target != self.classes[0] or any(map(FINDING.fullmatch, words(target)))

    def account(self, seen: Counter[str]) -> Iterator[str]:
        """Lines that say which of the labels each wildcard took."""
        taken = defaultdict(list)
        for label, count in seen.most_common():
            if label and _key(label) not in self.exact:
                for pattern in self._taking(label) or [REST] * self._is_rest(label):
                    taken[pattern].append(f"{label!r} ({count:,})")
        for pattern, target in self.labels.items():
            if "*" in pattern:
                own = taken[pattern] or ["nothing"]
                more = f" and {len(own) - _LABELS_SHOWN:,} more" if own[_LABELS_SHOWN:] else ""
                listed = ", ".join(own[:_LABELS_SHOWN]) + more
                yield printable(f"{self.source}: {pattern!r} took as {target}: {listed}")

    def _is_rest(self, label: str) -> bool:
        """Not a blank, nor a label that may or may not deny what a wildcard names."""
        return bool(label) and all(reading(label, own) != "unclear" for own in self.wildcards)

    def _taking(self, label: str) -> list[str]:
        return [pattern for pattern in self.wildcards if matches(label, pattern)]
