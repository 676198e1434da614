"""A small project with every kind of stage, run as a user runs it on the head node."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from helpers import file_bytes, small_params
from hosts import Hosts

from cxr_ray.config import params
from cxr_ray.config.recipes import overlay

LAYERS = ["conv 8", "conv 8", "pool", "dropout", "flatten", "dense 8"]


@dataclass
class Project:
    hosts: Hosts
    folder: Path

    @classmethod
    def create(cls, hosts, folder):
        import timm
        from safetensors.torch import save_file

        hosts.start("cxr-ray", "init", folder).finish()
        save_file(timm.create_model("test_resnet").state_dict(), folder / "weights.safetensors")
        checksum = hashlib.sha256((folder / "weights.safetensors").read_bytes()).hexdigest()
        backbone = {
            "backbone": "test_resnet",
            "weights": "weights.safetensors",
            "weights_checksum": checksum,
            "trainable_layers": 1,
            "layers": ["average"],
            "input_size": 64,
            "epochs": 1,
        }
        settings = small_params(
            sources={"sample": {"url": "sample?films=520", "table": "metadata.csv"}},
            prepare={"balance": True},
            networks={"cnn": {"layers": LAYERS, "patience": None}, "pretrained": backbone},
            baselines={"models": ["random-forest", "svm"], "features": "cnn"},
            tune={"rates": {"network": "cnn", "space": {"learning_rate": [1e-3, 1e-4]}}},
            cluster={"cpus": 2, "wait_seconds": 90},
        )
        (folder / "params.yaml").write_text(params.render(settings))
        return cls(hosts, folder)

    def change(self, **changes):
        path = self.folder / "params.yaml"
        path.write_text(params.render(params.validate(overlay(params.read_yaml(path), changes))))

    def start(self, *command, local=False, **environment):
        environment |= {"RAY_ADDRESS": ""} if local else {}
        return self.hosts.start(*command, cwd=self.folder, **environment)

    def stage(self, *words, **options):
        return self.start("python", "-m", "cxr_ray", *words, **options)

    def files(self, folder):
        contents = file_bytes(self.folder / folder)
        return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}

    def find(self, pattern):
        try:
            return list(self.folder.glob(pattern))
        except FileNotFoundError:  # a running stage took a folder away
            return []


def nodes_of(title, output):
    lines = re.findall(rf"\b{title}(?: ran)? on (.+)", output)
    return set(re.findall(r"(?:\d+\.){3}\d+", " ".join(lines)))
