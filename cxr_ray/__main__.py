"""`python -m cxr_ray STAGE [NAME]`: what dvc.yaml calls."""

import argparse
from importlib import import_module

from cxr_ray.config import params
from cxr_ray.data.places import adopt_unrecorded
from cxr_ray.errors import CxrError, plain_errors
from cxr_ray.runtime.code import STAGES
from cxr_ray.runtime.startup import end_with_dvc, relax_collector
from cxr_ray.stages import link

_NAMED_IN = {"download": "sources", "train": "networks", "tune": "tune"}


def main() -> None:
    relax_collector()
    end_with_dvc()
    parser = argparse.ArgumentParser(prog="python -m cxr_ray", description="Run one stage.")
    parser.add_argument("stage", choices=["link", "code", *STAGES])
    parser.add_argument("name", nargs="?", help="the source, network or search to run")
    arguments = parser.parse_args()
    with plain_errors():
        settings = params.load()
        adopt_unrecorded(settings.split)
        if arguments.stage == "link":
            link.run(settings)
            return
        link.follow_running_code()
        if arguments.stage == "code":
            link.write_digests()
            return
        names = []
        if section := _NAMED_IN.get(arguments.stage):
            known = getattr(settings, section)
            if arguments.name not in known:
                raise CxrError(f"{arguments.stage} takes a name from `{section}`: {list(known)}")
            names = [arguments.name]
        import_module(f"cxr_ray.stages.{arguments.stage}").run(settings, *names)


if __name__ == "__main__":
    main()
