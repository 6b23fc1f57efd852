"""`sorter teach`: teaches the running station new products from its own belt."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.cli import operate
from sorter.cli.common import AsJson, StationFile, print_json, print_table, progress_bar
from sorter.errors import BadInputError, SorterError

app = typer.Typer(rich_markup_mode=None)
POLL_S = 0.1


@app.callback(invoke_without_command=True)
def teach(
    context: typer.Context,
    config: Annotated[Path | None, typer.Option("--config", "-c", help="The station file, or its folder.")] = None,
) -> None:
    """Teach the running station new products. With no step named, it guides you through all."""
    from sorter.cli.client import Client

    if context.invoked_subcommand and config:
        raise BadInputError(f"Put -c after the step: sorter teach {context.invoked_subcommand} -c {config}")
    if context.invoked_subcommand:
        return
    if config is None:
        raise BadInputError("Give the running station's file with -c.")
    client = Client(config)
    client.state()
    while product := typer.prompt("The next product's name (Enter when there are no more)", "", show_default=False):
        collect(product, config)
    train(config)
    if not typer.confirm("Use the new model?"):
        discard(config)
        return
    approve(config)
    for product in [product for product, lane in client.state()["routes"].items() if lane is None]:
        operate.route(product, typer.prompt(f"The lane of {product}", "reject"), config)


@app.command()
def collect(
    product: str,
    config: StationFile,
    cartons: Annotated[int, typer.Option(min=1, max=60, help="How many to wait for.")] = 10,
    seconds: Annotated[float, typer.Option(min=1, help="How long to wait for the next one.")] = 300,
    as_json: AsJson = False,
) -> None:
    """Keep photos of the next cartons as this product. All go to reject meanwhile."""
    from sorter.cli.client import Client

    client = Client(config)
    client.change("teach/collect", product=product)
    try:
        print(f"Run {cartons} cartons of {product} through, and nothing else.", file=sys.stderr, flush=True)
        with progress_bar("Cartons") as update:
            seen, seen_s = 0, time.monotonic()
            while seen < cartons and time.monotonic() - seen_s < seconds:
                time.sleep(POLL_S)
                if (now_seen := client.state()["teaching"]["seen"]) != seen:
                    seen, seen_s = now_seen, time.monotonic()
                    update(min(seen, cartons), cartons)
    except KeyboardInterrupt:
        client.change("teach/finish", keep=False)
        raise
    done = client.change("teach/finish")
    if done["seen"] and not done["kept"]:
        raise SorterError("Those cartons were of several products, so nothing was kept. Run only the one.")
    if not done["kept"]:
        raise SorterError("No carton rode through by itself, so nothing was kept. Run some, with gaps between them.")
    if as_json:
        print_json(done)
    else:
        dropped = "".join(f", {count} {cause}" for cause, count in done["dropped"].items())
        print(f"{done['product']}: {done['seen']} seen, {done['kept']} kept{dropped}.")


@app.command()
def train(
    config: StationFile,
    recipe: Annotated[str | None, typer.Option(help="Start afresh with this one, such as slim.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train on all the photos, at the lowest priority, and show the result beside the current model's."""
    from sorter.cli.client import Client

    client = Client(config)
    if client.state()["teaching"]["training"] != "running":
        client.change(
            "teach/train", recipe=str(Path(recipe).absolute()) if recipe and Path(recipe).is_file() else recipe
        )
    with progress_bar("Training") as update:
        while (status := client.state()["teaching"])["training"] == "running":
            update(round(100 * status["progress"]), 100)
            time.sleep(5 * POLL_S)
    if status["training"] != "done":
        raise SorterError(status.get("error", "The training was discarded."))
    if as_json:
        print_json({key: status[key] for key in ("current", "new", "held_out", "held_out_named", "advice")})
    else:
        _print_comparison(status)


@app.command()
def approve(config: StationFile) -> None:
    """Switch to the newly trained model, without stopping."""
    from sorter.cli.client import Client

    client = Client(config)
    client.change("teach/approve")
    print("The new model is in use.")
    if waiting := [product for product, lane in client.state()["routes"].items() if lane is None]:
        print(f"These go to reject until `sorter route` or the page gives them a lane: {', '.join(waiting)}.")


@app.command()
def discard(config: StationFile) -> None:
    """Stop collecting or training, or drop the newly trained model. Photos that were kept stay."""
    from sorter.cli.client import Client

    Client(config).change("teach/discard")
    print("The current model stays in use.")


@app.command()
def undo(config: StationFile) -> None:
    """Go back to the earlier model, without stopping."""
    from sorter.cli.client import Client

    Client(config).change("teach/undo")
    print("The earlier model is in use. The same command goes forward again.")


def _print_comparison(status: dict[str, Any]) -> None:
    models = {"current model": status["current"], "new model": status["new"]}

    def row(title: str, counts: list[dict[str, int]], key: str) -> dict[str, object]:
        return {"photos named": title} | {
            name: f"{each[key]} of {each['photos']}" for name, each in zip(models, counts, strict=True)
        }

    products = [model["products"] for model in models.values()]
    sums = [{key: sum(each[key] for each in table.values()) for key in ("photos", "wrong")} for table in products]
    rows = [row(product, [table[product] for table in products], "named") for product in products[1]]
    rows += [
        row("(wrongly)", sums, "wrong"),
        row("(recent unknown rejects)", [model["strangers"] for model in models.values()], "named"),
    ]
    print_table(rows, numeric=2)
    print(f"\nOf {status['held_out']} photos kept out of training, the new model names {status['held_out_named']}.")
    for text in status["advice"]:
        print(f"- {text}")
