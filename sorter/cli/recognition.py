"""Commands for models: photos, recipes, classify, evaluate."""

from collections.abc import Iterator
from contextlib import contextmanager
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
    save_evidence,
)
from sorter.errors import BadInputError, SorterError


class PhotoSet(StrEnum):
    CARTONS = "cartons"
    DAMAGE = "damage"
    PRODUCE = "produce"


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


def group(
    folder: Annotated[Path, typer.Argument(help="Crops of one carton each, from one camera.")],
    model: Annotated[Path | None, typer.Option(help="Leave out those that this model names.")] = None,
    as_json: AsJson = False,
) -> None:
    """Group crops by their artwork, the largest group first."""
    from sorter.files import pictures_in, read_picture
    from sorter.training.grouping import grouped

    recogniser = load_recogniser(model)
    crops = ((str(path), read_picture(path)) for path in reversed(pictures_in(folder)))
    for images in grouped(each for each in crops if not (model and recogniser.look(each[1], in_haste=True).product)):
        if as_json:
            print_json({"images": images})
        else:
            print(f"{len(images)}: {' '.join(images)}")
