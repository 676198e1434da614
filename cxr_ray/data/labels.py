"""What a label says: which class it maps to, and whether it denies or lacks a finding."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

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
    r"|diseased?|patholog\w+|findings?|pos(itives?)?|present|true|yes|1"
)
_HEALTHY = re.compile(
    r"normal(s|e|es)?|healthy|controls?|ctrl|benign|clear|unremarkable|nad|wnl|none|false|0"
)
_DENIAL = re.compile(
    rf"no|non|not|without|neg(atives?)?|free|absent|excluded|(no|non|not)({FINDING.pattern})"
)

# Between a wildcard's match and the start of the label.
_PREFIX = re.compile(r"\b(ab|un|a|(no|non|not)[ -]*(sars[ -]*)?)$|(^|[,;|/(] ?)neg(ative)?[ -]*$")
_LEADING = re.compile(
    r"\b(no(?! (significant |interval )*change)|not|never|without|neither|neg(ative)? for|free of"
    r"|absence of|absent|rule[sd]? out|excludes?|unlikely)\b"
)
# Between the match and the end: the rest of the word, words about a test, then the denial.
_TRAILING = re.compile(
    r"[a-z]*?(?:[^a-z;|/]|\b(?:rt|pcr|test(?:ed)?|swab|result|status|is|was|infection|pneumonia)\b)*?"
    r"(?:(?:neg(?:ative)?(?! for)|-ve|free(?! (?:air|fluid|gas))|absent|excluded|ruled out|unlikely"
    r"|undetected|not (?:detected|seen|found|present|confirmed))\b"
    r"|(?:\b(?:no|none|false)|(?<![\d.])0|\(-\)|-)\)?(?:$|[,;|]))"
)


def words(text: str) -> list[str]:
    """`NoEffusion`, `no_effusion` and `No effusion` give the same."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", text)
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=covid)[ _-]?19", "", normal(parted)))


def is_label_word(word: str) -> bool:
    return any(kind.fullmatch(word) for kind in (FINDING, _HEALTHY, _DENIAL))


def is_negative(label: str) -> bool:
    """Whether it names health or denies a finding. "Not normal" does both, and is neither."""
    own = words(_key(label) if label[:1].isdigit() else label)
    healthy = any(map(_HEALTHY.fullmatch, own))
    if healthy and own[0] in ("no", "non", "not") and _HEALTHY.fullmatch(own[1]):
        return False
    return healthy or any(map(_DENIAL.fullmatch, own))


def matches(value: str, pattern: str, prose: bool = True) -> bool:
    """Only * is a wildcard. In prose it never takes a denial of what the pattern names."""
    if "*" not in pattern:
        return _key(value) == _key(pattern)
    text, pattern = normal(value), normal(pattern)
    core = ".*?".join(map(re.escape, pattern.strip("*").split("*")))
    anchored = ("" if pattern[0] == "*" else "^") + core + ("" if pattern[-1] == "*" else "$")
    deniable = prose and core and not any(map(_DENIAL.fullmatch, words(pattern)))
    return any(
        not (deniable and _is_denied(text, *found.span())) for found in re.finditer(anchored, text)
    )


def _key(text: str) -> str:
    """Spreadsheets write 1 as 1.0. Leading zeros are kept, as they are parts of codes."""
    text = normal(text)
    if re.fullmatch(r"[+-]?(0|[1-9]\d{0,8})([.,]0+)?(e[+-]?0+)?", text):
        return str(int(float(text.replace(",", "."))))
    return text


def _is_denied(text: str, start: int, end: int) -> bool:
    before, after = (part.replace("_", " ") for part in (text[:start], text[end:]))
    before = re.sub(r"\b[rw]/o\b", "without", before)
    # In "no effusion, oedema or mass", the denial runs on past the commas.
    comma = "" if re.search(r"\bn?or\b", text) else ","
    clause = re.split(rf"[{comma};|/.:()]|\b(?:but|with)\b", before)[-1]
    return bool(_PREFIX.search(before) or _LEADING.search(clause) or _TRAILING.match(after))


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
        """A blank is no label, so not even the bare * takes it."""
        return self.named(label) or (self.rest if label else None)

    def names_a_finding(self, label: str) -> bool:
        target = self.named(label)
        negative = self.classes[0] if len(self.classes) == 2 else None
        return bool(target and target != negative and not is_negative(f"{label} {target}"))

    def account(self, seen: Counter[str]) -> Iterator[str]:
        """Lines that say which of the labels each wildcard took."""
        taken = defaultdict(list)
        for label, count in seen.most_common():
            if label and _key(label) not in self.exact:
                for pattern in self._taking(label) or [REST]:
                    taken[pattern].append(f"{label!r} ({count:,})")
        for pattern, target in self.labels.items():
            if "*" in pattern:
                own = taken[pattern] or ["nothing"]
                more = f" and {len(own) - _LABELS_SHOWN:,} more" if own[_LABELS_SHOWN:] else ""
                listed = ", ".join(own[:_LABELS_SHOWN]) + more
                yield printable(f"{self.source}: {pattern!r} took as {target}: {listed}")

    def _taking(self, label: str) -> list[str]:
        return [pattern for pattern in self.wildcards if matches(label, pattern)]
