"""Commands for models: photos, recipes, train, classify, evaluate."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.common import (
    AsJson,
    Pictures,
    Seed,
    load_recogniser,
    numbers,
    print_json,
    progress_bar,
    progress_lines,
    save_evidence,
)
from sorter.errors import BadInputError, SorterError


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class PhotoSet(StrEnum):
    CARTONS = "cartons"
    DAMAGE = "damage"
    PRODUCE = "produce"


Steps = Annotated[int | None, typer.Option(min=10, help="Training steps, in place of the recipe's.")]
InputPx = Annotated[int | None, typer.Option(help="The side of the network's input, in place of the recipe's.")]
LearningRate = Annotated[float | None, typer.Option(help="In place of the recipe's.")]
Pretrained = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME_OR_DIR",
        help="Weights to start from, once for each backbone: their name on the Hugging Face hub, or their folder.",
    ),
]


@contextmanager
def train_extra() -> Iterator[None]:
    """Round the imports that a line PC may lack."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SorterError(f"This needs {error.name}. In the checkout, run: pip install '.[train]'") from error


def photos(
    folder: Annotated[Path, typer.Argument(help="Gets teach/, test/ and untaught/.")],
    count: Annotated[int, typer.Option(min=2, max=999, help="Photos of each product.")] = 30,
    of: Annotated[PhotoSet, typer.Option(help="damage gives the two folders good and damaged.")] = PhotoSet.CARTONS,
    faces: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw the damage on the photos in DIR/teach and DIR/test.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Write photos of the simulator's drawn cartons or produce, to train on."""
    if folder.is_dir() and any(folder.iterdir()):
        raise BadInputError(f"{folder} is not empty. Give a new folder.")
    if faces and of is not PhotoSet.DAMAGE:
        raise BadInputError("--faces gives the photos to draw damage on. Add --of damage, or leave it out.")
    print(f"Wrote {draw_photos(folder, of, count, seed, faces)} photos to {folder}.")


def draw_photos(folder: Path, of: PhotoSet, count: int, seed: int, faces: Path | None = None) -> int:
    from sorter.sim.photos import write_damage_photos, write_photos

    if of is PhotoSet.DAMAGE:
        return write_damage_photos(folder, count, seed, faces)
    return write_photos(folder, count, seed, "produce" if of is PhotoSet.PRODUCE else "cartons")


def recipes(as_json: AsJson = False) -> None:
    """List the training recipes, with their parameter counts."""
    from sorter.config.recipe import load_recipe, recipe_names

    with train_extra():
        from sorter.training.network import parameter_count

    if not as_json:
        print(f"{'Recipe':16}{'Parameters':>10}  Products  Refuses strangers")
    for name in recipe_names():
        recipe = load_recipe(name)
        count = parameter_count(recipe, recipe.products)
        if as_json:
            print_json(
                {"name": name, "parameters": count, "can_refuse": recipe.can_refuse}
                | recipe.model_dump(include={"products", "about"})
            )
        else:
            print(f"{name:16}{count:10,}{recipe.products:10}  {'yes' if recipe.can_refuse else 'no':19}{recipe.about}")


def train(
    photos: Annotated[Path, typer.Argument(help="A folder with one folder of photos for each product.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    recipe: Annotated[str | None, typer.Option(help="A name from `sorter recipes`, or a recipe's file.")] = None,
    start: Annotated[
        Path | None, typer.Option("--from", help="Start from this model, to add or remove products.")
    ] = None,
    refuse: Annotated[Path | None, typer.Option(metavar="DIR", help="Photos of products to reject.")] = None,
    turn_away: Annotated[
        str | None,
        typer.Option(metavar="PERCENT", help="The share of good cartons that may be turned away. [default: 1%]"),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**63 - 1, help="Where the random numbers start. [default: 0]")
    ] = None,
    steps: Steps = None,
    input_px: InputPx = None,
    learning_rate: LearningRate = None,
    pretrained: Pretrained = None,
    device: Device = Device.AUTO,
    as_json: AsJson = False,
    json_progress: Annotated[bool, typer.Option("--json-progress", hidden=True)] = False,  # for the service
) -> None:
    """Make a model from one folder of photos for each product."""
    from sorter.config.recipe import Recipe, load_recipe
    from sorter.config.toml import checked
    from sorter.files import replacing
    from sorter.identify.model import read_model, write_model
    from sorter.training.dataset import prepare
    from sorter.training.threshold import HIGHEST

    start_model = read_model(start) if start else None
    before = start_model.card if start_model else None  # what is not given stays as it was
    false_reject_share = _share(turn_away) if turn_away is not None else before.false_reject_share if before else 0.01
    seed = seed if seed is not None else before.seed if before else 0
    plan = (
        checked(Recipe, before.recipe, f"The recipe in {start}")
        if before and not recipe
        else load_recipe(recipe or "default")
    ).changed(steps=steps, input_px=input_px, learning_rate=learning_rate, pretrained=pretrained)
    if turn_away and not plan.can_refuse:
        raise BadInputError("This recipe turns nothing away. Leave out --turn-away, or use the default recipe.")
    if before and before.refused_photos and not refuse:
        raise BadInputError(
            f"{start} was taught to refuse {before.refused_photos} photos. Give them again with --refuse."
        )
    with replacing(output) as scratch, progress_lines() if json_progress else progress_bar("Training") as update:
        dataset = prepare(photos, refuse, plan)
        with train_extra():
            from sorter.training import train as training
        options = training.Options(plan, seed, false_reject_share, device, start_model)
        done = training.train(dataset, options, update)
        write_model(done.model, scratch)
    products, count = done.model.card.products, sum(len(product_class.photos) for product_class in dataset.classes)
    removed = [name for name in start_model.card.products if name not in products] if start_model else []
    if as_json:
        counts = {"photos": count, "held_out": done.held_out, "held_out_named": done.held_out_named}
        advice = [asdict(advice) for advice in done.advice]
        print_json({"model": str(output), "products": products, "removed": removed} | counts | {"advice": advice})
        return
    print(f"Wrote {output}: {len(products)} products from {count} photos.")
    if removed:
        print(f"Removed, since {photos} has no folder for them: {', '.join(removed)}.")
    print(f"It names {done.held_out_named} of the {done.held_out} photos that the network was not shown.")
    if not plan.can_refuse:
        print("It cannot refuse a stranger: whatever it is shown gets one of these names.")
    if turn_away and any(output.threshold == HIGHEST for output in done.model.card.outputs):
        print("These photos are so alike that the threshold is at its strictest. A larger --turn-away changes nothing.")
    for each in done.advice:
        print(f"- {each.text}")


def classify(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    images: Annotated[list[Path], typer.Argument(help="Crops of one carton each, or folders of them.")],
    face_mm: Annotated[
        str | None, typer.Option(metavar="LENGTH,WIDTH", help="The true size of what the crops show.")
    ] = None,
    pictures: Pictures = None,
    as_json: AsJson = False,
) -> None:
    """Name the product in each crop, as the station would."""
    from sorter.files import pictures_in, read_picture
    from sorter.identify.sizes import true_scale
    from sorter.parallel import in_order

    scale = true_scale(*numbers("--face-mm", face_mm, "400,150")) if face_mm else None
    recogniser = load_recogniser(model)
    found = [(given, pictures_in(given) if given.is_dir() else [given]) for given in images]
    paths = [path for _, pictures_found in found for path in pictures_found]
    problems = [f"{given} holds no pictures. Check the path." for given, pictures_found in found if not pictures_found]
    futures = in_order(lambda path: recogniser.look_at_photo(read_picture(path), scale), paths)
    for number, (path, future) in enumerate(zip(paths, futures, strict=True), 1):
        try:
            identification = future.result().identification
        except BadInputError as error:  # one bad file does not cost the other results
            problems.append(str(error))
            continue
        save_evidence(pictures, f"{number}-{path.stem:.50}", identification)
        if as_json:
            print_json({"image": str(path)} | identification.as_json())
        else:
            print(f"{path}: {identification}")
    if problems:
        raise BadInputError("\n".join(problems))


def evaluate(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    photos: Annotated[Path, typer.Argument(help="One folder for each product, of photos that it was not taught.")],
    untaught: Annotated[Path | None, typer.Option(metavar="DIR", help="Photos that must all be rejected.")] = None,
    report: Annotated[Path, typer.Option("--report", "-o", help="The HTML report to write.")] = Path("evaluation.html"),
    as_json: AsJson = False,
) -> None:
    """Measure a model: wrong names, needless rejects and strangers let through."""
    from sorter.evaluation.measure import measure
    from sorter.evaluation.report import html_report, text_report
    from sorter.files import replacing

    if report.suffix.lower() not in (".html", ".htm"):
        raise BadInputError(f"The report {report} is a web page. End its name with .html.")
    recogniser = load_recogniser(model)
    with replacing(report) as scratch, progress_bar("Photos, then some again at an angle") as update:
        evaluation = measure(recogniser, photos, untaught, update)
        scratch.write_text(html_report(evaluation, model.name), encoding="utf-8", errors="replace")
    if as_json:
        print_json(evaluation.as_json() | {"report": str(report)})
    else:
        print(f"{text_report(evaluation)}\nWrote {report}.")


def _share(percent: str) -> float:
    try:
        share = float(percent.strip().removesuffix("%")) / 100
    except ValueError:
        share = 0
    if not 0.0005 <= share <= 0.2:
        raise BadInputError(f"--turn-away is {percent}. Give a percentage from 0.05% to 20%, such as 1%.")
    return share
