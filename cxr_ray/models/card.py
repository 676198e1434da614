"""The file that makes a folder a model."""

CARD = "model.json"
MODEL_FORMAT = 2
