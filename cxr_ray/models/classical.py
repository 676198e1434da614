"""The classical models by name, with the three-class study's settings, and their safe storage."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile

import numpy as np
import skops.io
from numpy.typing import NDArray
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree

from cxr_ray.errors import CxrError


def _xgboost() -> Any:
    from xgboost import XGBClassifier

    return XGBClassifier(n_jobs=1, max_bin=64)


ESTIMATORS: dict[str, Callable[[], Any]] = {
    "linear-svm": partial(svm.SVC, kernel="linear"),
    "svm": svm.SVC,
    "random-forest": partial(ensemble.RandomForestClassifier, n_estimators=100),
    "knn": partial(neighbors.KNeighborsClassifier, n_neighbors=5, algorithm="brute"),
    "logistic-regression": partial(linear_model.LogisticRegression, max_iter=300),
    "gaussian-nb": naive_bayes.GaussianNB,
    # At its default threshold of 0, nearly every pixel would count as on.
    "bernoulli-nb": partial(naive_bayes.BernoulliNB, binarize=0.5),
    "decision-tree": tree.DecisionTreeClassifier,
    "gradient-boosting": partial(
        ensemble.GradientBoostingClassifier, n_estimators=100, max_depth=2, max_features=2
    ),
    "xgboost": _xgboost,
    "mlp": partial(neural_network.MLPClassifier, alpha=1e-5),
    "nearest-centroid": partial(neighbors.NearestCentroid, metric="manhattan"),
    "perceptron": linear_model.Perceptron,
    "adaboost": ensemble.AdaBoostClassifier,
}

# Beyond what skops itself trusts, a file may hold these types and no others.
_TRUSTED = [
    "sklearn.tree._tree.Tree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
]


def of_fold(features: NDArray[Any], fold: int) -> NDArray[Any]:
    return np.asarray(features[fold if len(features) > 1 else 0])


def fit_estimator(name: str, features: NDArray[Any], labels: NDArray[np.intp], seed: int) -> Any:
    estimator = ESTIMATORS[name]()
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    if "n_neighbors" in estimator.get_params():
        estimator.set_params(n_neighbors=min(estimator.n_neighbors, len(labels)))
    with warnings.catch_warnings(action="ignore"):  # of iteration limits and constant pixels
        return estimator.fit(features, labels)


def logits(estimator: Any, features: NDArray[Any]) -> NDArray[np.float64]:
    """A score for each class, which the model's temperature turns into probabilities."""
    if isinstance(estimator, neighbors.NearestCentroid):
        distances = [np.abs(features - centre).sum(axis=1) for centre in estimator.centroids_]
        return -np.column_stack(distances).astype(np.float64)
    if hasattr(estimator, "predict_joint_log_proba"):  # naive Bayes: its probabilities saturate
        return np.asarray(estimator.predict_joint_log_proba(features), np.float64)
    if hasattr(estimator, "decision_function"):
        scores = np.asarray(estimator.decision_function(features), np.float64)
        return scores if scores.ndim == 2 else np.column_stack([np.zeros_like(scores), scores])
    return np.log(np.asarray(estimator.predict_proba(features), np.float64) + 1e-3)


def dump_estimator(estimator: Any) -> bytes:
    return bytes(skops.io.dumps(estimator, compression=ZIP_DEFLATED, compresslevel=1))


def load_estimator(path: Path) -> Any:
    try:
        return skops.io.load(path, trusted=_TRUSTED)
    except (skops.io.exceptions.UntrustedTypesFoundException, BadZipFile) as error:
        raise CxrError(f"{path} is refused: {str(error).splitlines()[0]}") from None
