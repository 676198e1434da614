"""The schema of params.yaml. Each description becomes the comment above its setting."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from cxr_ray.models.layers import check_layers

Optimizer = Literal["adam", "sgd", "rmsprop", "adadelta", "adagrad", "adamax", "nadam", "ftrl"]
Baseline = Literal[
    "linear-svm", "svm", "random-forest", "knn", "logistic-regression", "gaussian-nb",
    "bernoulli-nb", "decision-tree", "gradient-boosting", "xgboost", "mlp", "nearest-centroid",
    "perceptron", "adaboost",
]  # fmt: skip


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        raise ValueError("a name is a letter, then letters, digits, - and _")
    return name


def _patient_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"takes a regular expression ({error})") from None
    return pattern


def _s3_url(url: str) -> str:
    if not re.fullmatch(r"s3://[\w.-]+(/[^*?\[\]]*)?", url):
        raise ValueError("takes s3://BUCKET/FOLDER or null")
    return url


def as_cell(value: Any) -> Any:
    """The text in a table that a bare number, truth value or null in YAML stands for."""
    return "" if value is None else str(value) if isinstance(value, bool | int | float) else value


def _twentieths(share: float) -> float:
    if abs(share * 20 - round(share * 20)) > 1e-9:
        raise ValueError("takes a multiple of 0.05")
    return share


# Strict, so that `true` or "1e-3x" is never taken for a number.
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Rate = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(ge=0, lt=1)]
Whole = Annotated[int, Field(strict=True, ge=0, lt=2**31)]
Count = Annotated[int, Field(strict=True, gt=0, lt=2**31)]
Pixels = Annotated[int, Field(strict=True, ge=8, le=1024)]
Name = Annotated[str, AfterValidator(_plain_name)]
Text = Annotated[str, Field(min_length=1)]
Cell = Annotated[str, BeforeValidator(as_cell)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


def setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Columns(Section):
    file: Text = setting("file", "File name or path, with or without its extension")
    label: Text = setting("label", "The finding")
    patient: Text | None = setting(None, "Patient id")
    view: Text | None = setting(None, "View; scores are broken down by it")
    sex: Text | None = setting(None, "Sex; likewise")
    age: Text | None = setting(None, "Age; likewise")
    split: Text | None = setting(None, "train, val or test; null finds a column named like `split`")


class Source(Section):
    url: Text = setting(
        ...,
        "A folder, zip or tar; https://; s3://; git+URL@COMMIT; kaggle://OWNER/NAME/versions/N;\n"
        "or `sample`, the built-in synthetic phantoms",
    )
    checksum: Sha256 | None = setting(None, "SHA-256 of the download; null pins the first one")
    external: bool = setting(False, "true: scored, never trained on")
    table: Text | None = setting(None, "CSV or xlsx in the source; null: one folder a class")
    columns: Columns = setting(Columns(), "The table's column names")
    labels: dict[Cell, str] = setting(
        {}, "Label: class, where the names differ. * is a wildcard; a bare * takes the rest"
    )
    filters: dict[str, list[Cell]] = setting(
        {}, "Column or DICOM field: [values to keep]. `path` is the file"
    )
    frontal_only: bool = setting(True, "Leave out what the table or header marks as lateral or CT")
    own_test: bool = setting(True, "Keep the source's own test set; false splits its films anew")
    test_list: Text | None = setting(
        None, "File in the source that lists its test films; null finds one like test_list.txt"
    )
    caps: dict[str, Count] = setting({}, "Class: most films to take")
    patient_pattern: Annotated[str, AfterValidator(_patient_pattern)] | None = setting(
        "auto",
        "Regular expression on the film's path, whose first group is the patient;\n"
        "auto for the well-known layouts; null for none",
    )
    patient_header: bool = setting(True, "Failing a column or pattern, use DICOM's PatientID")
    patient_prefix: str = setting("", "Keeps these ids apart from equal ids in other sources")


class Image(Section):
    size: Pixels = setting(224, "Side of the stored gray squares, in pixels")


class Prepare(Section):
    max_unreadable: Share = setting(0.05, "Share of a source's films that may be bad or missing")
    balance: bool = setting(False, "Undersample each class to the size of the smallest")
    seed: Whole = setting(0, "For caps and undersampling")


class Split(Section):
    test: Annotated[Share, Field(le=0.5), AfterValidator(_twentieths)] = setting(
        0.2, "Share held out for testing, in steps of 0.05; 0 for no test set"
    )
    folds: Count = setting(5, "Cross-validation folds", ge=2, le=20)
    seed: Whole = setting(0, "For the test set and the folds")
    name: Name = setting(
        "main", "Films keep the places recorded under this name in splits/; a new one starts afresh"
    )


class Augment(Section):
    factor: Count = setting(10, "Rows for each film, the original included; 1 for none", le=100)
    rotation: Number = setting(15.0, "Degrees either way", ge=0, le=180)
    shear: Number = setting(0.2, "Degrees either way, as in Keras", ge=0, le=45)
    width_shift: Share = setting(0.2, "Share of the width, either way")
    height_shift: Share = setting(0.2, "Share of the height, either way")
    zoom: Share = setting(0.2, "Each axis is scaled by its own draw from 1 - zoom to 1 + zoom")
    brightness: Share = setting(0.2, "Pixels are multiplied by 1 - brightness to 1 + brightness")
    extra: dict[str, dict[str, Any]] = setting(
        {}, "More albumentations transforms, as Name: {arguments}"
    )
    seed: Whole = setting(0, "With the film and the variant, decides each draw")


# A backbone has its own convolutions, and learns in a few gentle epochs.
_WITH_BACKBONE = {
    "layers": ["average", "dropout"], "learning_rate": 3e-4, "schedule": "one-cycle", "epochs": 3,
}  # fmt: skip


class Network(Section):
    backbone: Text | None = setting(None, "A pretrained timm model to put before the layers")
    weights: Text | None = setting(None, "Local file of its weights; null downloads them")
    weights_checksum: Sha256 | None = setting(None, "SHA-256 of that file")
    trainable_layers: Whole | None = setting(None, "Its last blocks to train; null for all")
    layers: list[str] = setting(
        [
            "conv 32", "conv 64", "pool", "dropout", "conv 64", "pool", "dropout",
            "conv 128", "pool", "dropout", "flatten", "dense", "dropout",
        ],
        "conv N, pool, flatten, average, dense [N] [l2=X], dropout [RATE]. The output is added",
    )  # fmt: skip
    padding: Literal["valid", "same"] = setting("valid", "valid or same")
    channels: Literal[1, 3] = setting(3, "1, or 3 to read gray as equal red, green and blue")
    input_size: Pixels = setting(224, "Side that the network sees, up to image.size")
    centre: bool = setting(
        False, "Pixels are divided by 255; true then takes them to -2 to 2, which learns faster"
    )
    dense_units: Count = setting(64, "For `dense` without a number", le=65536)
    dropout: Share = setting(0.25, "For `dropout` without a rate")
    optimizer: Optimizer = setting(
        "adam", "adam, sgd, rmsprop, adadelta, adagrad, adamax, nadam or ftrl"
    )
    learning_rate: Rate = setting(1e-3, "The peak, under a schedule")
    schedule: Literal["constant", "cosine", "one-cycle"] = setting(
        "constant", "constant, cosine or one-cycle"
    )
    weight_decay: Number = setting(0.0, "Decoupled from the gradient, as in Keras", ge=0)
    batch_size: Count = setting(32, "Rows a step")
    epochs: Count = setting(10, "Most passes over the augmented rows")
    rows_per_film: Count | None = setting(
        None, "Each epoch takes only this many of a film's rows, in turn; null for all"
    )
    plain_epochs: Whole = setting(
        0, "How many epochs, at the end, use only the original films. The schedule restarts there"
    )
    patience: Count | None = setting(
        20,
        "Stop after this many epochs with no lower validation loss, and keep the best weights.\n"
        "null runs every epoch and keeps the last",
    )
    class_weights: bool = setting(False, "Weigh each class by the inverse of its size")
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "auto", "float32, bfloat16, or auto: bfloat16 where the hardware has it"
    )
    seed: Whole = setting(0, "For initial weights, dropout and the order of rows")

    @model_validator(mode="before")
    @classmethod
    def _defaults_with_backbone(cls, given: Any) -> Any:
        return (
            _WITH_BACKBONE | given if isinstance(given, dict) and given.get("backbone") else given
        )

    @model_validator(mode="after")
    def _buildable(self) -> Self:
        if not self.backbone and (self.weights or self.trainable_layers is not None):
            raise ValueError("`weights` and `trainable_layers` need a `backbone`")
        if self.plain_epochs > self.epochs:
            raise ValueError(f"`plain_epochs` takes at most `epochs`, {self.epochs}")
        check_layers(self.layers, None if self.backbone else self.input_size, self.padding)
        return self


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


class Space(Section):
    epochs: list[Count] = setting([], "Under a constant schedule, one run is read at each")
    batch_size: list[Count] = setting([], "Rows a step")
    dropout: list[Share] = setting([], "Rates")
    learning_rate: list[Rate] = setting([], "Rates")
    dense_units: list[Count] = setting([], "Widths")
    optimizer: list[Optimizer] = setting([], "Names")


class Search(Section):
    network: Name = setting(..., "The network whose settings are varied")
    strategy: Literal["grid", "random"] = setting("grid", "grid, or random with early pruning")
    samples: Count = setting(20, "Trials of a random search")
    folds: Count | None = setting(None, "Score on the first N folds; null for all")
    space: Space = setting(Space(), "Values to try; an empty list keeps the network's own")
    seed: Whole = setting(0, "For a random search's draws")


class Evaluate(Section):
    resamples: Count = setting(2000, "Bootstrap draws for the 95% intervals", ge=100, le=100_000)
    operating_metric: Literal["sensitivity", "specificity"] = setting(
        "sensitivity", "sensitivity or specificity: what the operating point must reach"
    )
    operating_target: Rate = setting(0.95, "Its wanted value on validation films", le=1)
    seed: Whole = setting(0, "For the bootstrap")


class Cluster(Section):
    cpus: Count | None = setting(None, "Most cores to use; null for all")
    device: Literal["auto", "cpu", "gpu"] = setting(
        "auto", "What networks train on: cpu, gpu, or auto for GPUs when Ray has any"
    )
    folds_per_gpu: Count = setting(1, "Folds or trials that share one GPU", le=100)
    workers_per_fold: Count = setting(1, "Workers that share each batch of one fold")
    memory_gb: Number = setting(
        4.0, "Most memory a node keeps a network's rows in; a larger set streams from disk", ge=0
    )
    checkpoints: Annotated[str, AfterValidator(_s3_url)] | None = setting(
        None, "s3://BUCKET/FOLDER for unfinished runs; null keeps them in the project"
    )
    wait_seconds: Count = setting(20, "How long to wait when the nodes are busy or gone")

    @model_validator(mode="after")
    def _one_way_to_share(self) -> Self:
        if self.folds_per_gpu > 1 and self.workers_per_fold > 1:
            raise ValueError("only one of `folds_per_gpu` and `workers_per_fold` may be above 1")
        return self


class Params(Section):
    classes: list[Text] = setting(["normal", "covid"], "Of two, the last is positive", min_length=2)
    sources: dict[Name, Source] = setting(..., "Merged into one data set", min_length=1)
    image: Image = setting(Image(), "How films are stored")
    prepare: Prepare = setting(Prepare(), "Which films are used")
    split: Split = setting(Split(), "Patients and twins always stay together")
    augment: Augment = setting(Augment(), "Edges are filled with the nearest pixel")
    networks: dict[Name, Network] = setting(..., "Each is trained on every fold", min_length=1)
    baselines: Baselines = setting(Baselines(), "Classical models, on the same folds")
    ensembles: dict[Name, list[str]] = setting({}, "Soft votes, as name: [models]")
    tune: dict[Name, Search] = setting({}, "Hyperparameter searches, scored on cross-validation")
    evaluate: Evaluate = setting(Evaluate(), "Scores and the report")
    cluster: Cluster = setting(Cluster(), "Resources. Nothing is computed again when these change")

    @property
    def model_names(self) -> list[str]:
        return [*self.networks, *self.baselines.models, *self.ensembles]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        def one_of(key: str, value: str, known: list[str]) -> None:
            if value not in known:
                raise ValueError(f"{key}: takes one of {known}, not {value!r}")

        for key, names in (
            ("classes", self.classes),
            ("networks, baselines.models and ensembles", self.model_names),
        ):
            if len({name.strip().casefold() for name in names}) < len(names):
                raise ValueError(f"{key}: each name may appear once, in {names}")
        if all(source.external for source in self.sources.values()):
            raise ValueError("sources: at least one needs `external: false`")
        for name, source in self.sources.items():
            for label, target in source.labels.items():
                one_of(f"sources.{name}.labels.{label}", target, self.classes)
            for capped in source.caps:
                one_of(f"sources.{name}.caps", capped, self.classes)
        for name, network in self.networks.items():
            if network.input_size > self.image.size:
                raise ValueError(
                    f"networks.{name}.input_size: takes at most image.size, {self.image.size}"
                )
        one_of("baselines.features", self.baselines.features, ["pixels", *self.networks])
        for name, members in self.ensembles.items():
            if len(set(members)) < max(2, len(members)):
                raise ValueError(f"ensembles.{name}: takes two or more different models")
            for member in members:
                earlier = self.model_names[: self.model_names.index(name)]
                one_of(f"ensembles.{name}", member, earlier)
        for name, search in self.tune.items():
            one_of(f"tune.{name}.network", search.network, list(self.networks))
            if (search.folds or 0) > self.split.folds:
                raise ValueError(f"tune.{name}.folds: takes at most {self.split.folds}")
        return self
