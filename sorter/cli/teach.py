"""`sorter teach`: teaches the running station new products from its own belt."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sorter.cli import operate
from sorter.cli.common import AsJson, StationFile, print_json, print_table, progress_bar
from sorter.errors import BadInputError, SorterError

if TYPE_CHECKING:
    from sorter.cli.client import Client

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
    has_faces = any(client.state()["teaching"][key] for key in ("new_faces", "lost_faces"))
    if not typer.confirm("Are those pictures right? " * has_faces + "Use the new model?"):
        discard(config)
        return
    approve(config, has_faces)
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
    if done["cause"] == "mixed":
        raise SorterError(
            "Those cartons were of several products, so nothing was kept. Run only one, or see `sorter teach groups`."
        )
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
    recipe: Annotated[str | None, typer.Option(help="Train a whole network with torch, such as slim.")] = None,
    as_json: AsJson = False,
) -> None:
    """Teach what is new in the photos, and show the result beside the current model's."""
    from sorter.cli.client import Client

    client = Client(config)
    if client.state()["teaching"]["training"] != "running":
        client.change(
            "teach/train", recipe=str(Path(recipe).absolute()) if recipe and Path(recipe).is_file() else recipe
        )
    status = _trained(client)
    if as_json:
        keys = "current", "new", "held_out", "held_out_named", "advice", "new_faces", "lost_faces", "least_print_mm"
        print_json({key: status[key] for key in keys})
    else:
        _print_comparison(status, client.folder)


@app.command()
def groups(config: StationFile, as_json: AsJson = False) -> None:
    """List the recent unknown cartons that look the same. Sorting goes on."""
    from sorter.cli.client import Client

    client = Client(config)
    found = client.change("teach/groups")
    for each in found:
        if as_json:
            print_json(each)
        else:
            picture = client.folder / "rejects" / f"{each['records'][0]}.jpg"
            print(f"Group {each['records'][0]}: {len(each['records'])} cartons, such as {picture}")
    if not (found or as_json):
        print("No recent carton is unknown.")


@app.command()
def group(
    record: Annotated[int, typer.Argument(help="The group's number: any of its records.")],
    product: str,
    config: StationFile,
    lane: Annotated[int | None, typer.Option(help="Without one, it goes to reject.")] = None,
) -> None:
    """Teach a group of unknown cartons as this product, and give it a lane. Sorting goes on."""
    from sorter.cli.client import Client

    client = Client(config)
    if not (found := [each["records"] for each in client.change("teach/groups") if record in each["records"]]):
        raise BadInputError(f"Record {record} is in no group. `sorter teach groups` lists them.")
    client.change("teach/group", records=found[0], product=product, lane=lane)
    status = _trained(client, may_be_approved=True)
    if status["training"] == "done":
        _print_comparison(status, client.folder)
        flag = " --confirm-faces" * bool(status["new_faces"] or status["lost_faces"])
        print(f"\nThis needs a look. Then run `sorter teach approve{flag}`, or `sorter teach discard`.")
    else:
        print(f"{product} is taught from {len(found[0])} cartons, and goes to {f'lane {lane}' if lane else 'reject'}.")


@app.command()
def approve(
    config: StationFile,
    confirm_faces: Annotated[
        bool, typer.Option("--confirm-faces", help="You have looked at the pictures of the faces that change.")
    ] = False,
) -> None:
    """Switch to the newly trained model, without stopping."""
    from sorter.cli.client import Client

    client = Client(config)
    client.change("teach/approve", confirm_faces=confirm_faces)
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
def versions(config: StationFile, as_json: AsJson = False) -> None:
    """List the models that this station has used."""
    from sorter.cli.client import Client

    for each in Client(config).get("versions"):
        if as_json:
            print_json(each)
        else:
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(each["time_s"]))
            print(f"{'*' if each['current'] else ' '} {each['number']:3}  {when}  {each['what']}")


@app.command()
def undo(
    config: StationFile,
    to: Annotated[int | None, typer.Option(metavar="VERSION", help="One of `sorter teach versions`.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    as_json: AsJson = False,
) -> None:
    """Go back to the model before this one, or to any version, without stopping."""
    from sorter.cli.client import Client

    client = Client(config)
    is_asked = sys.stdin.isatty() and not (dry_run or as_json)
    change = client.change("teach/undo", version=to, dry_run=dry_run or is_asked)
    if as_json:
        print_json(change)
        return
    print(f"With version {change['version']}, products keep their lanes, and those at reject stay there.")
    for product, lane in change["added"].items():
        print(f"- {product} comes back, and goes to {f'lane {lane}' if lane else 'reject'}.")
    for key, what in (("removed", "is no longer known"), ("changed", "is as it was taught then")):
        for product in change[key]:
            print(f"- {product} {what}.")
    if is_asked and typer.confirm("Go back?", abort=True):
        client.change("teach/undo", version=change["version"])
    print("Nothing was changed." if dry_run else f"Version {change['version']} is in use.")


def _trained(client: Client, may_be_approved: bool = False) -> dict[str, Any]:
    model = client.state()["model"]
    with progress_bar("Training") as update:
        while (status := (state := client.state())["teaching"])["training"] == "running":
            update(round(100 * status["progress"]), 100)
            time.sleep(POLL_S)
    if status["training"] != "done" and not (may_be_approved and state["model"] != model):
        raise SorterError(status.get("error", "The training was discarded."))
    return dict(status)


def _print_comparison(status: dict[str, Any], folder: Path) -> None:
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
    print(f"This camera tells print apart whose letters are {status['least_print_mm']:g} mm high or more.")
    for text in status["advice"]:
        print(f"- {text}")
    doubted = {face["product"] for face in status["new_faces"]}
    for key, what in (
        ("new_faces", "gets a NEW FACE"),
        ("known_faces", "was known by"),
        ("lost_faces", "LOSES a face"),
    ):
        for face in (face for face in status[key] if key != "known_faces" or face["product"] in doubted):
            print(f"{face['product']} {what}: {folder / 'models' / 'candidate' / face['picture']}")
    if doubted or status["lost_faces"]:
        print("Look at these pictures. A face of another product would send its cartons down this one's lane.")
