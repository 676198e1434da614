"""The `cxr-ray` command. Imports wait until a command needs them."""

import argparse
import sys
from pathlib import Path

from cxr_ray import __version__
from cxr_ray.errors import plain_errors
from cxr_ray.runtime.startup import relax_collector


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cxr-ray",
        description="Train chest X-ray classifiers reproducibly. "
        "Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"cxr-ray {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    init = commands.add_parser("init", help="make a new git and DVC project")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.add_argument("--recipe", help="default: sample, or own-data with --data")
    init.add_argument("--data", type=Path, metavar="FOLDER", help="your films, one folder a class")
    init.add_argument("--positive", metavar="CLASS", help="the class with the finding")
    init.add_argument(
        "--classes", nargs="+", default=[], metavar="CLASS", help="the folders that are classes"
    )

    use = commands.add_parser("use", help="write a recipe into params.yaml, or list the recipes")
    use.add_argument("recipe", nargs="?")
    for command in (init, use):
        command.add_argument(
            "--source",
            action="append",
            default=[],
            metavar="NAME=URL",
            help="point one of the recipe's sources at another place, such as a local copy",
        )

    adopt = commands.add_parser("adopt", help="write a search's best settings into params.yaml")
    adopt.add_argument("search", help="a name under `tune`")

    commands.add_parser("upgrade", help="bring a project from an earlier release up to date")
    commands.add_parser("doctor", help="check that this project can run here, or at RAY_ADDRESS")

    predict = commands.add_parser("predict", help="classify films with a stored model")
    export = commands.add_parser("export", help="write a stored network as ONNX")
    for command in (predict, export):
        command.add_argument("model", help="a model's name in this project, or a model's folder")
    predict.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="files or folders")
    predict.add_argument("--out", type=Path, metavar="CSV", help="write CSV in place of a table")
    predict.add_argument("--grad-cam", type=Path, metavar="DIR", help="write overlays here")
    export.add_argument("--out", type=Path, metavar="FILE", help="default: NAME.onnx")
    return parser


def _list_recipes() -> None:
    from cxr_ray.config.recipes import load_recipe, recipe_names

    for recipe in map(load_recipe, recipe_names()):
        print(f"{recipe.name}\n    {recipe.about}\n    Needs: {recipe.needs}")
        print(f"    Sources: {', '.join(recipe.settings.get('sources', ['your own']))}")


def main() -> None:
    relax_collector()
    arguments = _parser().parse_args()
    with plain_errors():
        if arguments.command == "predict":
            from cxr_ray.cli.predict import command

            sys.exit(command(arguments.model, arguments.paths, arguments.out, arguments.grad_cam))
        elif arguments.command == "export":
            from cxr_ray.models.export import export_onnx

            print(f"Wrote {export_onnx(arguments.model, arguments.out)}")
        elif arguments.command == "doctor":
            from cxr_ray.cli.doctor import examine

            examine()
        elif arguments.command == "use" and not arguments.recipe:
            _list_recipes()
        else:
            from cxr_ray.cli import project

            if arguments.command == "init":
                project.init(
                    arguments.folder,
                    arguments.recipe,
                    arguments.data,
                    arguments.source,
                    arguments.positive,
                    arguments.classes,
                )
            elif arguments.command == "use":
                project.use(arguments.recipe, arguments.source)
            elif arguments.command == "upgrade":
                project.upgrade()
            else:
                project.adopt(arguments.search)
