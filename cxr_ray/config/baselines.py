"""The section `baselines`."""

from typing import Literal

from cxr_ray.config.fields import Pixels, Section, Text, Whole, setting

Baseline = Literal[
    "linear-svm", "svm", "random-forest", "knn", "logistic-regression", "gaussian-nb",
    "bernoulli-nb", "decision-tree", "gradient-boosting", "xgboost", "mlp", "nearest-centroid",
    "perceptron", "adaboost",
]  # fmt: skip


class Baselines(Section):
    models: list[Baseline] = setting(
        [],
        "Any of linear-svm, svm, random-forest, knn, logistic-regression, gaussian-nb,\n"
        "bernoulli-nb, decision-tree, gradient-boosting, xgboost, mlp, nearest-centroid,\n"
        "perceptron, adaboost",
    )
    features: Text = setting("pixels", "`pixels`, or a network whose last hidden layer they read")
    size: Pixels = setting(100, "Side of the image, for `pixels`")
    seed: Whole = setting(0, "For the models that draw at random")
