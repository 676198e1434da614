"""A run's scores and verdict in the terminal."""

from cxr_ray.report.page import REPORT, interval, number
from cxr_ray.report.results import SYNTHETIC, Results
from cxr_ray.runtime.progress import print_table, printable


def print_summary(results: Results) -> None:
    leader = results.leader
    cards = [(card.name, card) for card in results.ranked]
    cards += [(f"probe: {name}", card) for name, card in results.probes.items()]
    section, classes = leader.section, results.params.classes
    header = ["", "cv AUC", f"{section} AUC", "accuracy", "sensitivity", "specificity"]
    rows = [
        [name, f"{card.cv['auc']:.3f}"]
        + [interval(card.headline[metric]) for metric in ("auc", "accuracy")]
        + [number(card.headline[metric].value) for metric in ("sensitivity", "specificity")]
        + [interval(scores["auc"]) for _, scores in card.external.values()]
        for name, card in cards
    ]
    majority = ["majority class", "0.500", "0.500", number(leader.majority_accuracy)]
    print_table(header + [f"{source} AUC" for source in leader.external], [*rows, majority])
    print(f"\nAt each model's stored threshold for {printable(classes[-1])}:")
    print_table(
        ["", "threshold", *(f"{section} {metric}" for metric in leader.operating_point)],
        [
            [card.name, f"{card.threshold:.4g}", *map(interval, card.operating_point.values())]
            for card in results.ranked
        ],
    )
    print(f"\n{results.verdict}")
    if results.synthetic:
        print(SYNTHETIC)
    print(f"Report: {REPORT}")
