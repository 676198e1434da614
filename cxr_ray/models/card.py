"""The file that makes a folder a model. Apart from `stored`, as that imports torch."""

CARD = "model.json"
MODEL_FORMAT = 2
