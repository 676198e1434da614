"""The one plain statement of whether a run's scores are to be believed.

Each check gives the doubts that it has. The gravest is the headline, and only a run that leaves
no doubt is called free of shortcuts.
"""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cxr_ray.models.calibration import calls
from cxr_ray.scoring.cases import Cases
from cxr_ray.scoring.intervals import Estimate
from cxr_ray.scoring.scorecard import Scorecard

FINDINGS_FILE = "findings.json"
# A probe raises the alarm when its whole 95% interval lies above this AUC.
SHORTCUT_AUC = 0.65
# A probe is not cleared while its interval reaches this, nor with fewer groups in a class.
UNCLEARED_AUC, FEWEST_GROUPS = 0.8, 20

PROBES = {
    "border": "the border alone",
    "thumbnail": "an 8 px thumbnail",
    "file": "file size and format",
    "source": "the name of the source",
    "age": "age alone",
    "sex": "sex alone",
    "view": "the view alone",
}
_SHORTCUT = "Do not take these scores as evidence of detecting disease."
_NOTHING = "The leading model has learned nothing that these films can show."
_ELSEWHERE = "These scores do not hold on films from elsewhere."
_UNSEEN = "The cross-validated scores do not hold on the test set."
_ONE_SIDED = "Do not go by the accuracy."
_OUT_OF_REACH = "The operating point is out of this model's reach."
_TOO_FEW = "There are too few films to tell whether these scores can be believed."
_QUIET = "No shortcut was found."
_GRAVEST_FIRST = [
    _SHORTCUT,
    _NOTHING,
    _UNSEEN,
    _ELSEWHERE,
    _TOO_FEW,
    _ONE_SIDED,
    _OUT_OF_REACH,
    _QUIET,
]


class Verdict(NamedTuple):
    alarm: bool
    headline: str
    reason: str

    def __str__(self) -> str:
        return textwrap.fill(f"VERDICT: {self.headline} {self.reason}", 100)


def audit_verdict(areas: dict[str, Estimate], fewest_groups: int) -> Verdict:
    """From each probe's cross-validated AUC, and the smallest class's count of groups."""
    ranked = sorted(areas, key=lambda probe: -areas[probe].value)
    if fired := [probe for probe in ranked if areas[probe].low > SHORTCUT_AUC]:
        evidence = ", ".join(
            f"{PROBES[probe]} (cross-validated AUC {areas[probe].value:.2f})" for probe in fired
        )
        return _doubt(
            _SHORTCUT,
            f"The class is given away without seeing the disease: by {evidence}. "
            "A model can score well here by recognising where a film came from, or whose it is.",
        )
    best = areas[ranked[0]]
    found = (
        f"The best probe that cannot see disease, {PROBES[ranked[0]]}, has a cross-validated "
        f"AUC of {_shown(best)}."
    )
    if fewest_groups < FEWEST_GROUPS:
        few = f"A class has only {fewest_groups} independent films in cross-validation."
        return _doubt(_TOO_FEW, f"{few} {found}")
    if best.value > SHORTCUT_AUC or best.high > UNCLEARED_AUC:
        return _doubt(_TOO_FEW, f"{found} That may be a shortcut, or chance.")
    return Verdict(False, _QUIET, f"{found} This rules out only the shortcuts that were probed.")


def with_model(audited: Verdict, card: Scorecard, classes: list[str]) -> Verdict:
    """Adds what the leading model shows, at home and on external sources."""
    doubts = [*_at_home(card, classes), *_elsewhere(card, classes)]
    if doubts and not audited.alarm:
        audited = audited._replace(reason=audited.reason.partition(" This rules out")[0])
    parts = sorted([audited, *doubts], key=lambda own: _GRAVEST_FIRST.index(own.headline))
    reasons = [own.reason for own in parts]
    reasons += [] if card.external else ["No external source was scored."]
    return parts[0]._replace(reason=" ".join(reasons))


def _at_home(card: Scorecard, classes: list[str]) -> Iterator[Verdict]:
    validated = card.cases.subset("cv")
    area = card.estimates(validated)["auc"]
    if area.low <= 0.5:
        yield _doubt(
            # A high estimate that chance could explain is no sign that nothing was learned.
            _NOTHING if area.value <= SHORTCUT_AUC else _TOO_FEW,
            f"Pooled over the folds, the AUC of {card.name} is {_shown(area)}, and 0.5 is chance.",
        )
    elif (tested := card.headline["auc"]).low <= 0.5 or tested.high < min(area.low, UNCLEARED_AUC):
        yield _doubt(
            _UNSEEN if tested.high < area.low else _TOO_FEW,
            f"The AUC of {card.name} is {area.value:.2f} in cross-validation, and "
            f"{_shown(tested)} on the test set.",
        )
    called, likeliest = (set(calls(card.main.probs, cut)) for cut in (card.threshold, None))
    if len(called | likeliest) == 1:
        yield _doubt(_NOTHING, f"{card.name} calls every film {classes[called.pop()]}.")
    elif missed := [name for at, name in enumerate(classes) if at not in likeliest]:
        never = f"{card.name} never finds {' or '.join(missed)} the likeliest class"
        yield _doubt(_ONE_SIDED, f"{never}: judge it by its AUC and its operating point.")
    elif len(called) == 1:
        every = f"At its threshold, {card.name} calls every film {classes[called.pop()]}."
        yield _doubt(_OUT_OF_REACH, f"{every} Lower evaluate.operating_target.")


def _elsewhere(card: Scorecard, classes: list[str]) -> Iterator[Verdict]:
    home, outside = card.headline["auc"], card.cases.subset("external")
    for source, (_, scores) in card.external.items():
        there, area = f"On the external source {source},", scores["auc"]
        if area.high < home.low:
            fall = f"the AUC of {card.name} falls from {home.value:.2f} to {_shown(area)}."
            yield _doubt(_ELSEWHERE, f"{there} {fall}")
        elif lost := _lost_class(card, outside.where(outside.films["source"] == source), classes):
            yield _doubt(_ELSEWHERE, f"{there} {lost}")
        elif area.low <= 0.5:
            unsure = f"the AUC of {card.name} is {_shown(area)}, which may be chance."
            yield _doubt(_TOO_FEW, f"{there} {unsure}")


def _lost_class(card: Scorecard, cases: Cases, classes: list[str]) -> str | None:
    """A source with one class has no AUC, and a threshold can fail where the AUC holds."""
    for label in np.unique(cases.labels):
        for threshold, how in ((card.threshold, "at its threshold"), (None, "by likeliest class")):
            home, away = (card.recall(own, label, threshold) for own in (card.main, cases))
            if away.value == 0 or away.high < home.low:
                return (
                    f"{card.name} finds {away.value:.0%} of the {classes[label]} films {how}, "
                    f"against {home.value:.0%} at home."
                )
    return None


def _doubt(headline: str, reason: str) -> Verdict:
    return Verdict(True, headline, reason)


def _shown(area: Estimate) -> str:
    return f"{area.value:.2f} ({area.low:.2f} to {area.high:.2f})"
