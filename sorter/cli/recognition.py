"""Commands for models: photos, train, classify."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.common import AsJson, Seed, load_recogniser, print_json, progress_bar
from sorter.errors import BadInputError, SorterError


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


def photos(
    folder: Annotated[Path, typer.Argument(help="Gets teach/, test/ and untaught/.")],
    count: Annotated[int, typer.Option(min=2, max=999, help="Photos of each product.")] = 30,
    seed: Seed = 0,
) -> None:
    """Write photos of the simulator's drawn cartons, to train on."""
    from sorter.sim.photos import write_photos

    if folder.is_dir() and any(folder.iterdir()):
        raise BadInputError(f"{folder} is not empty. Give a new folder.")
    print(f"Wrote {write_photos(folder, count, seed)} photos to {folder}.")


def train(
    photos: Annotated[Path, typer.Argument(help="A folder with one folder of photos for each product.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    recipe: Annotated[str, typer.Option(help="A recipe's name or file.")] = "default",
    start: Annotated[Path | None, typer.Option("--from", help="Start from this model's weights.")] = None,
    seed: Seed = 0,
    device: Device = Device.AUTO,
    as_json: AsJson = False,
) -> None:
    """Make a model from one folder of photos for each product."""
    from sorter.config.recipe import load_recipe
    from sorter.files import replacing
    from sorter.training.photos import load_faces
    from sorter.vision.model import read_model, write_model

    plan = load_recipe(recipe)
    start_model = read_model(start) if start else None
    products, faces = load_faces(photos, plan.input_px)
    try:
        from sorter.training.train import train as teach
    except ModuleNotFoundError as error:
        raise SorterError(f"Training needs {error.name}. In the checkout, run: pip install '.[train]'") from error
    with replacing(output) as scratch, progress_bar("Training", plan.steps) as update:
        training = teach(
            products,
            faces,
            plan,
            recipe_name=Path(recipe).stem,
            seed=seed,
            device=device,
            start=start_model,
            on_step=update,
        )
        write_model(training.model, scratch)
    if as_json:
        counts = {
            "photos": len(faces),
            "held_out": training.held_out,
            "held_out_named": training.held_out_named,
        }
        print_json({"model": str(output), "products": products} | counts)
    else:
        print(f"Wrote {output}: {len(products)} products from {len(faces)} photos.")
        print(f"It names {training.held_out_named} of the {training.held_out} photos that were kept out of training.")


def classify(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    images: Annotated[list[Path], typer.Argument(help="Crops of one carton each, or folders of them.")],
    as_json: AsJson = False,
) -> None:
    """Name the product in each crop, as the station would."""
    from sorter.files import pictures_in, read_picture

    recogniser = load_recogniser(model)
    problems = []
    for given in images:
        paths = pictures_in(given) if given.is_dir() else [given]
        if not paths:
            problems.append(f"{given} holds no pictures. Check the path.")
        for path in paths:
            try:
                verdict = recogniser.verdict([recogniser.look(read_picture(path))])
            except BadInputError as error:  # one bad file does not cost the other results
                problems.append(str(error))
                continue
            if as_json:
                print_json({"image": str(path)} | verdict.as_json())
            else:
                print(f"{path}: {verdict}")
    if problems:
        raise BadInputError("\n".join(problems))
