"""The one plain statement of whether a run's scores are to be believed."""

import textwrap
from typing import NamedTuple

from cxr_ray.scoring.intervals import Estimate

FINDINGS_FILE = "findings.json"
# A probe raises the alarm when its whole 95% interval lies above this AUC.
SHORTCUT_AUC = 0.65

PROBES = {
    "border": "the border alone",
    "thumbnail": "an 8 px thumbnail",
    "file": "file size and format",
    "source": "the name of the source",
}
_DISTRUST = "Do not take these scores as evidence of detecting disease."


class Verdict(NamedTuple):
    alarm: bool
    headline: str
    reason: str

    def __str__(self) -> str:
        return textwrap.fill(f"VERDICT: {self.headline} {self.reason}", 100)


def audit_verdict(areas: dict[str, Estimate]) -> Verdict:
    """From each probe's cross-validated AUC."""
    ranked = sorted(areas, key=lambda probe: -areas[probe].value)
    if fired := [probe for probe in ranked if areas[probe].low > SHORTCUT_AUC]:
        evidence = ", ".join(
            f"{PROBES[probe]} (cross-validated AUC {areas[probe].value:.2f})" for probe in fired
        )
        return Verdict(
            True,
            _DISTRUST,
            f"The classes can be told apart without seeing it: from {evidence}. "
            "A model can score well here by recognising where a film came from.",
        )
    best = areas[ranked[0]]
    return Verdict(
        False,
        "No shortcut was found.",
        f"The best probe that cannot see disease, {PROBES[ranked[0]]}, has a cross-validated "
        f"AUC of {best.value:.2f} "
        f"({best.low:.2f} to {best.high:.2f}). This rules out only the shortcuts that were probed.",
    )


def with_external(
    verdict: Verdict, model: str, inside: Estimate, outside: dict[str, Estimate]
) -> Verdict:
    """Adds what the leading model's AUC on external sources shows."""
    if not outside:
        return verdict._replace(reason=f"{verdict.reason} No external source was scored.")
    for source, area in outside.items():
        if area.high < inside.low:
            fall = (
                f"On the external source {source}, the AUC of {model} falls from "
                f"{inside.value:.2f} to {area.value:.2f} ({area.low:.2f} to {area.high:.2f})."
            )
            if verdict.alarm:
                verdict = verdict._replace(reason=f"{verdict.reason} {fall}")
            else:
                verdict = Verdict(True, "These scores do not hold on films from elsewhere.", fall)
    return verdict
