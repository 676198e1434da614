"""A stored network, its preprocessing and its calibration as one ONNX file."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from cxr_ray.errors import CxrError
from cxr_ray.models.preprocess import resize
from cxr_ray.models.stored import Model, NetworkModel, VoteModel, load_model


class _Folds(nn.Module):
    def __init__(self, model: NetworkModel) -> None:
        super().__init__()
        self.networks = nn.ModuleList(model.networks)
        self.frozen = model.networks[0].frozen
        self.side, self.temperature = model.settings.input_size, model.calibration.temperature
        self.offsets = torch.tensor(model.calibration.offsets)[:, None]

    def forward(self, films: Tensor) -> Tensor:
        shared = self.frozen(resize(films, self.side))
        logits = torch.stack([network(shared) for network in self.networks])
        return (logits / self.temperature + self.offsets).softmax(2).mean(0)


class _Mean(nn.Module):
    def __init__(self, members: list[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, films: Tensor) -> Tensor:
        return torch.stack([member(films) for member in self.members]).mean(0)


def _as_module(model: Model) -> nn.Module:
    if isinstance(model, NetworkModel):
        return _Folds(model)
    if isinstance(model, VoteModel):
        return _Mean([_as_module(member) for member in model.members])
    raise CxrError("export takes a network or a vote of networks; use predict for classical models")


def export_onnx(name: str, out: Path | None = None) -> Path:
    if not find_spec("onnxscript"):
        raise CxrError("export needs the onnx extra: pip install onnx onnxscript")
    model = load_model(name)
    out = out or Path(f"{model.folder.name}.onnx")
    if out.suffix != ".onnx":
        raise CxrError(f"--out takes a file name that ends in .onnx, not {out}")
    if out.exists() and not _is_an_export(out):
        raise CxrError(f"{out} exists, and export did not write it: give another name with --out")
    example = torch.zeros(2, model.image_size, model.image_size, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            _as_module(model).eval(),
            (example,),
            input_names=["films"],
            output_names=["probabilities"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program
    program.model.metadata_props["classes"] = json.dumps(model.classes)
    program.model.metadata_props["synthetic"] = json.dumps(model.synthetic)
    program.model.metadata_props["threshold"] = json.dumps(model.threshold)
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    out.parent.mkdir(parents=True, exist_ok=True)
    out.unlink(missing_ok=True)  # it may be a hard link
    program.save(out)
    return out


def _is_an_export(path: Path) -> bool:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        keys = {entry.key for entry in onnx.load(path, load_external_data=False).metadata_props}
    except DecodeError:
        return False
    return {"classes", "synthetic"} <= keys
