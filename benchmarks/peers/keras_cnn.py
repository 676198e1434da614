"""The CNN in Keras: train FILMS POLICY, pipeline FILMS POLICY OUT, save, or predict FILMS."""

import csv
import json
import sys
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def network(side: int, rate: float = 1e-6) -> Any:
    stack = [
        keras.Input((side, side, 3)),
        layers.Rescaling(1 / 255),
        layers.Conv2D(32, 3, activation="relu"),
    ]
    for filters in (64, 64, 128):
        stack += [
            layers.Conv2D(filters, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Dropout(0.25),
        ]
    stack += [layers.Flatten(), layers.Dense(64, activation="relu"), layers.Dropout(0.25)]
    model = keras.Sequential([*stack, layers.Dense(1, activation="sigmoid", dtype="float32")])
    model.compile(keras.optimizers.Adam(rate), "binary_crossentropy", metrics=["accuracy"])
    return model


def folder(path: str, side: int, **options: Any) -> Any:
    return keras.utils.image_dataset_from_directory(path, image_size=(side, side), **options)


def train(films: str, policy: str) -> None:
    keras.mixed_precision.set_global_policy(policy)
    model, ends = network(224), []

    def on_step(*_: Any, **__: Any) -> None:
        ends.append(time.perf_counter())

    clock = keras.callbacks.LambdaCallback(on_train_batch_end=on_step)
    model.fit(folder(films, 224).prefetch(tf.data.AUTOTUNE), callbacks=[clock], verbose=0)
    print(f"{32 * (len(ends) - 1) / (ends[-1] - ends[0]):.2f} images/s")


def pipeline(films: str, policy: str, out: str) -> None:
    from sklearn import metrics, model_selection

    images, labels = map(np.concatenate, zip(*folder(films, 64).as_numpy_iterator(), strict=True))
    x, test, y, truth = model_selection.train_test_split(
        images, labels, test_size=0.2, stratify=labels
    )
    augment = keras.Sequential(
        [
            layers.RandomRotation(15 / 360, fill_mode="nearest"),
            layers.RandomTranslation(0.2, 0.2, fill_mode="nearest"),
            layers.RandomZoom(0.2, 0.2, fill_mode="nearest"),
            layers.RandomBrightness(0.2),
        ]
    )
    variants = np.stack([x, *(augment(x, training=True) for _ in range(9))], axis=1)
    keras.mixed_precision.set_global_policy(policy)
    scores = []
    for fold, (fit, val) in enumerate(model_selection.StratifiedKFold(5).split(x, y)):
        model = network(64, 1e-3)
        rows = variants[fit].reshape(-1, 64, 64, 3), y[fit].repeat(10)
        model.fit(*rows, batch_size=32, epochs=2, validation_data=(x[val], y[val]), verbose=0)
        model.save(Path(out, f"{fold}.keras"))
        scores.append(model.predict(test, verbose=0)[:, 0])
    mean = np.mean(scores, axis=0)
    result = {
        "accuracy": metrics.accuracy_score(truth, mean > 0.5),
        "auc": metrics.roc_auc_score(truth, mean),
    }
    Path(out, "metrics.json").write_text(json.dumps(result))


def save() -> None:
    films = keras.Input((64, 64, 3))
    keras.Model(films, layers.average([network(64)(films) for _ in range(5)])).save("folds.keras")


def predict(films: str) -> None:
    dataset = folder(films, 64, shuffle=False)
    scores = keras.saving.load_model("folds.keras", compile=False).predict(dataset, verbose=0)
    with Path("out.csv").open("w") as file:
        csv.writer(file).writerows(zip(dataset.file_paths, scores[:, 0], strict=True))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
