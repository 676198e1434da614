"""How much a plain random split would leak."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def leak_summary(leaked: float, unnamed: int, films: int) -> str:
    if unnamed == films:
        return "No film has a patient id, so the leak of patients across the split is unknown."
    plain = "A plain random split would leak a twin or a patient for"
    if not unnamed:
        return (
            f"No patient id is on both sides of the split. {plain} {leaked:.1%} of its test films."
        )
    return (
        f"{unnamed:,} of {films:,} films have no patient id, so their leak across the split is "
        f"unknown. {plain} at least {leaked:.1%} of its test films."
    )


def overlap(ids: NDArray[Any], held_out: float) -> dict[str, Any]:
    sizes = np.unique([value for value in ids if value is not None], return_counts=True)[1]
    # A held-out film is clean only if all the rest of its group is held out too.
    leaked = (sizes * (1 - held_out ** (sizes - 1.0))).sum()
    return {
        "known": len(sizes),
        "groups": int((sizes > 1).sum()),
        "films": int(sizes[sizes > 1].sum()),
        "random_split_leak": round(float(leaked) / len(ids), 4),
    }
