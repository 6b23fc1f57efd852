"""`sorter train`: quick teaching, or full training by a recipe."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sorter.cli.common import AsJson, print_json, progress_bar, progress_lines
from sorter.cli.recognition import train_extra
from sorter.errors import BadInputError

if TYPE_CHECKING:
    from sorter.identify.model import Model


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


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


def train(
    photos: Annotated[Path, typer.Argument(help="A folder with one folder of photos for each product.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    start: Annotated[
        Path | None, typer.Option("--from", help="Start from this model, to add, change or remove products.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="PRODUCT", help="Keep this one of --from, though it has no folder.")
    ] = None,
    refuse: Annotated[Path | None, typer.Option(metavar="DIR", help="Photos of products to reject.")] = None,
    turn_away: Annotated[
        str | None,
        typer.Option(metavar="PERCENT", help="The share of good cartons that may be turned away. [default: 1%]"),
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(help="Train a whole network with torch: a name from `sorter recipes`, or a file.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**63 - 1, help="Where a recipe's random numbers start. [default: 0]")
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
    import cv2

    from sorter.config.recipe import Recipe, load_recipe
    from sorter.config.toml import checked
    from sorter.files import replacing
    from sorter.identify.model import read_model, write_model
    from sorter.training import dataset, quick

    cv2.setNumThreads(1)  # products are taught side by side instead
    start_model = read_model(start) if start else None
    before = start_model.card if start_model else None  # what is not given stays as it was
    false_reject_share = _share(turn_away) if turn_away is not None else before.false_reject_share if before else 0.01
    changes = {"steps": steps, "input_px": input_px, "learning_rate": learning_rate, "pretrained": pretrained}
    is_quick = not (recipe or any(each is not None for each in changes.values()) or (before and not before.is_quick))
    if before and before.refused_photos and not refuse:
        raise BadInputError(
            f"{start} was taught to refuse {before.refused_photos} photos. Give them again with --refuse."
        )
    if before and before.is_quick and not is_quick:
        raise BadInputError(f"{start} was taught quickly, so no recipe can carry on from it. Leave out --from.")
    if missing := set(keep or ()) - set(before.products if before and is_quick else ()):
        known = f" That one knows: {', '.join(before.products)}." if before else ""
        raise BadInputError(f"--keep {min(missing)} needs --from with a quickly taught model that knows it.{known}")
    with replacing(output) as scratch, progress_lines() if json_progress else progress_bar("Training") as update:
        if is_quick:
            options = quick.Options(false_reject_share, start_model, keep or ())
            done = quick.teach(dataset.listed(photos, refuse), options, update)
        else:
            plan = (
                checked(Recipe, before.recipe, f"The recipe in {start}")
                if before and not recipe
                else load_recipe(recipe or "default")
            ).changed(**changes)
            if turn_away and not plan.can_refuse:
                raise BadInputError("This recipe turns nothing away. Leave out --turn-away, or --recipe.")
            prepared = dataset.prepare(photos, refuse, plan)
            with train_extra():
                from sorter.training import train as full
            seed = seed if seed is not None else before.seed if before else 0
            done = full.train(
                prepared, full.Options(plan, seed, false_reject_share, device, start_model), update
            ).taught
        write_model(done.model, scratch)
    products = done.model.card.products
    removed = [name for name in before.products if name not in products] if before else []
    if as_json:
        counts = {"photos": done.photos, "held_out": done.held_out, "held_out_named": done.held_out_named}
        names = {"products": products, "changed": done.changed, "removed": removed}
        advice = {"least_print_share": _least_print_share(done.model), "advice": list(map(asdict, done.advice))}
        print_json({"model": str(output)} | names | counts | advice)
        return
    print(f"Wrote {output}: {len(products)} products from {done.photos} photos.")
    if before and is_quick:
        print(
            f"Taught anew: {', '.join(done.changed) or 'none'}. The others keep their artwork, with today's settings."
        )
    if removed:
        print(f"Removed, since {photos} has no folder for them and no --keep names them: {', '.join(removed)}.")
    if done.held_out:
        print(f"It names {done.held_out_named} of {done.held_out} photos, each judged as if it had not been taught.")
    if share := _least_print_share(done.model):
        print(f"These photos show print down to {share:.1%} of a face's length: {400 * share:.0f} mm on 400 mm.")
    if not done.model.card.can_refuse:
        print("It cannot refuse a stranger: whatever it is shown gets one of these names.")
    for each in done.advice:
        print(f"- {each.text}")


def _least_print_share(model: Model) -> float | None:
    """The height of the smallest letters that are told apart on every face."""
    from sorter.identify.limits import LEAST_LETTER_PX

    lengths_px = [face.artwork.length_px for output in model.card.outputs for face in output.templates if face.artwork]
    return round(LEAST_LETTER_PX / min(lengths_px), 4) if lengths_px else None


def _share(percent: str) -> float:
    try:
        share = float(percent.strip().removesuffix("%")) / 100
    except ValueError:
        share = 0
    if not 0.0005 <= share <= 0.2:
        raise BadInputError(f"--turn-away is {percent}. Give a percentage from 0.05% to 20%, such as 1%.")
    return share
