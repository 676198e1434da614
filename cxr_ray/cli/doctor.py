"""`cxr-ray doctor`: can this project run here, or on the cluster at RAY_ADDRESS?"""

import shutil
from pathlib import Path

from cxr_ray import paths
from cxr_ray.config import params
from cxr_ray.config.schema import Params
from cxr_ray.data import tables
from cxr_ray.errors import CxrError
from cxr_ray.runtime.checks import check_resources, inspect_nodes, library_versions
from cxr_ray.runtime.outputs import gigabytes, need_space
from cxr_ray.runtime.progress import print_table
from cxr_ray.runtime.session import ray_session
from cxr_ray.stages.augment import augmented_bytes


def examine() -> None:
    settings = params.load()
    paths.SCRATCH.mkdir(exist_ok=True)
    print(", ".join(f"{name} {version}" for name, version in library_versions().items()))
    problems = []
    with ray_session(settings.cluster, check=False) as session:
        findings = inspect_nodes(session, try_cuda=settings.cluster.device != "cpu")
        print_table(
            ["node", "CPUs", "GPUs", "object store", "free temporary disk", "project files"],
            [
                [node.address, f"{node.cpus:g}", f"{node.gpus:g}", gigabytes(node.object_store),
                 gigabytes(free), "direct" if sees_project else "relayed"]
                for node, _, sees_project, free in findings
            ],
        )  # fmt: skip
        problems += [problem for finding in findings for problem in finding.problems]
        try:
            plan = check_resources(session, settings.split.folds)
            print(
                f"Training: {plan.teams} folds at a time, each on {plan.team_size} x "
                f"({plan.cpus_each} CPU, {plan.gpus_each:g} GPU)."
            )
        except CxrError as error:
            problems.append(str(error))
    print(f"Checkpoints: {settings.cluster.checkpoints or paths.CHECKPOINTS}")
    try:
        _check_disk(settings)
    except CxrError as error:
        problems.append(str(error))
    if problems:
        raise CxrError("not ready:\n  " + "\n  ".join(problems))
    print("Ready.")


def _check_disk(settings: Params) -> None:
    print(f"Disk: {gigabytes(shutil.disk_usage(Path()).free)} free in the project.")
    if paths.SPLIT.exists() and not paths.AUGMENTED.exists():
        size = augmented_bytes(settings, tables.read_table(paths.SPLIT))
        need_space(paths.SPLIT.parent, size, "the augmented shards")
