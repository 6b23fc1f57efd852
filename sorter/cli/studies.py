"""Commands for the published methods: study, explain."""

import sys
import tempfile
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sorter.cli.common import AsJson, Seed, print_json, progress_bar
from sorter.cli.recognition import PhotoSet, draw_photos, train_extra
from sorter.cli.train import Device, InputPx, LearningRate, Steps
from sorter.errors import BadInputError

if TYPE_CHECKING:
    from sorter.studies.experiments import Files


class StudyName(StrEnum):
    ROTATION = "rotation"
    BATCH_SIZE = "batch-size"
    DAMAGE = "damage"
    PRODUCE = "produce"


DRAWN_FOR = {  # and how many of each product
    StudyName.ROTATION: (PhotoSet.CARTONS, 20),
    StudyName.BATCH_SIZE: (PhotoSet.CARTONS, 20),
    StudyName.DAMAGE: (PhotoSet.DAMAGE, 10),
    StudyName.PRODUCE: (PhotoSet.PRODUCE, 20),
}
QUICK_LOOKS = 3000  # for each model, over all the angles


def study(
    name: Annotated[StudyName, typer.Argument(help="The experiment.")],
    photos: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Your photos, in place of drawn ones: one folder for each product, or teach/ and test/ with those.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Gets the tables, plots and models. [default: study-NAME]")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A much shorter run, of under two minutes.")] = False,
    steps: Steps = None,
    input_px: InputPx = None,
    learning_rate: LearningRate = None,
    seed: Seed = 0,
    device: Device = Device.AUTO,
    as_json: AsJson = False,
) -> None:
    """Run one of the papers' experiments, and write its table and plots."""
    import cv2

    from sorter.files import replacing
    from sorter.identify.model import write_model

    with train_extra():
        from sorter.studies.bench import Bench
        from sorter.studies.experiments import STUDIES, curves
        from sorter.studies.tables import as_text, write_csv
        from sorter.training.train import Options, estimate_s

    cv2.setNumThreads(1)  # as in the station, whose time for a crop is measured
    plan, out = STUDIES[name], out or Path(f"study-{name}")
    changes = {"steps": steps, "input_px": input_px, "learning_rate": learning_rate}
    recipes = {model: recipe.changed(**changes) for model, recipe in plan.recipes(quick).items()}
    with ExitStack() as stack:
        if not photos:
            photos = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            draw_photos(photos, *DRAWN_FOR[name], seed)
        bench = Bench(photos, QUICK_LOOKS // len(plan.angles_deg) if quick else None)
        if plan.products == frozenset(bench.products) and not bench.is_split:
            raise BadInputError(f"One pack must not be both taught and tested. Split {photos} into teach and test.")
        if plan.products and plan.products != set(bench.products):
            raise BadInputError(
                f"This study needs just the folders {' and '.join(sorted(plan.products))}. Check {photos}."
            )
        table_file = stack.enter_context(replacing(out / "table.csv"))
        full_run_s = sum(estimate_s(bench.dataset(recipe), recipe, device) for recipe in plan.recipes().values())
        full_run = f"The full run takes about {_duration(full_run_s)} of training on this machine."
        print(full_run, file=sys.stderr, flush=True)
        entrants = []
        for model, recipe in recipes.items():
            with progress_bar(model) as update:
                entrants.append(bench.enter(model, Options(recipe, seed, device=device), plan.angles_deg, update))
            if made := entrants[-1].model:
                with replacing(out / f"{model}.model") as scratch:
                    write_model(made, scratch)
        table = plan.table(entrants, len(bench.products))
        write_csv(table_file, table)
    files = curves(entrants) | plan.files(entrants)
    _write(out, files)
    if as_json:
        paths = [str(out / file) for file in ("table.csv", *files)]
        print_json({"study": name, "quick": quick, "table": table, "full_run_s": round(full_run_s), "files": paths})
        return
    print(f"{as_text(table)}\n\nWrote table.csv, {', '.join(files)} and the models to {out}.")
    if quick:
        print(f"These models were taught too briefly to be judged by. {full_run}")


def explain(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    image: Annotated[Path, typer.Argument(help="A crop of one carton.")],
    beside: Annotated[Path | None, typer.Option(metavar="FILE", help="A second model, to compare.")] = None,
    angle: Annotated[int, typer.Option(min=-360, max=360, help="Turn the crop by this many degrees first.")] = 0,
    output: Annotated[Path, typer.Option("--output", "-o", help="The picture to write.")] = Path("explanation.png"),
) -> None:
    """Show what each convolution of a model responds to in a crop."""
    from sorter.evaluation.measure import turned
    from sorter.files import read_picture
    from sorter.identify.model import read_model

    if output.suffix.lower() != ".png":
        raise BadInputError(f"The picture {output} is a PNG. End its name with .png.")
    if output.resolve() == image.resolve():
        raise BadInputError("--output would replace the crop itself. Give another name.")
    models = [(path.name, read_model(path)) for path in (model, beside) if path]
    crop_bgr = turned(read_picture(image), angle) if angle else read_picture(image)
    with train_extra():
        from sorter.studies.feature_maps import explanation

    _write(output.parent, {output.name: explanation(models, crop_bgr)})
    print(f"Wrote {output}.")


def _write(folder: Path, files: Files) -> None:
    from sorter.files import replacing
    from sorter.studies.plots import write_plot
    from sorter.studies.tables import write_csv

    notes = set()
    for name, content in files.items():
        with replacing(folder / name) as scratch:
            if isinstance(content, list):
                write_csv(scratch, content)
            else:
                notes.update(write_plot(scratch, content))
    for note in notes:
        print(note, file=sys.stderr)


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds > 2 * 3600 else f"{max(1, round(seconds / 60))} min"
