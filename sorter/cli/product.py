"""`sorter product`: the catalogue of the running station."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from sorter.cli.common import AsJson, StationFile, numbers, print_json, print_table
from sorter.errors import BadInputError

app = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="List and change the running station's products.")


class Damage(StrEnum):
    REJECT = "reject"
    RECORD = "record"
    IGNORE = "ignore"


@app.command("list")
def list_products(config: StationFile, as_json: AsJson = False) -> None:
    """List the products, with their lanes, faces and photos."""
    from sorter.cli.client import Client

    products = Client(config).get("products")
    if as_json:
        for product in products:
            print_json(product)
    elif products:
        rows: list[dict[str, object]] = [
            {"product": each["name"], "description": each["description"], "lane": _lane_of(each)}
            | {key: len(each[key]) for key in ("faces", "photos")}
            for each in products
        ]
        print_table(rows, numeric=3)


@app.command()
def show(product: str, config: StationFile, as_json: AsJson = False) -> None:
    """Show one product's settings, faces, collections and photos."""
    from sorter.cli.client import Client
    from sorter.files import product_name

    if not (found := [each for each in Client(config).get("products") if each["name"] == product_name(product)]):
        raise BadInputError(f"There is no product {product}. `sorter product list` shows them all.")
    [entry] = found
    if as_json:
        print_json(entry)
        return
    print(f"{entry['name']}\n  lane: {_lane_of(entry)}")
    for key in ("description", "codes", "size_mm", "damage", "allow_labels", "small_print"):
        print(f"  {key}: {_as_text(entry[key])}")
    for number, face in enumerate(entry["faces"], 1):
        photos = f"{face['photos']} photos, such as {face['examples'][0]}" if "photos" in face else "trained"
        print(f"  face {number}: {photos}" + f"; lies as {_as_text(face['size_mm'])} mm" * bool(face["size_mm"]))
    for collection, count in entry["collections"].items():
        print(f"  collection {collection}: {count} photos")
    print(f"  photos: {_as_text(entry['photos'])}")


@app.command("set")
def set_product(
    product: str,
    config: StationFile,
    description: Annotated[str | None, typer.Option()] = None,
    code: Annotated[list[str] | None, typer.Option(help="Once for each of its codes. '' takes all out.")] = None,
    size_mm: Annotated[str | None, typer.Option(metavar="LENGTH,WIDTH,HEIGHT", help="'' takes it out.")] = None,
    damage: Annotated[Damage | None, typer.Option(help="What becomes of a damaged carton.")] = None,
    allow_labels: Annotated[bool | None, typer.Option(help="May it carry a shipping label?")] = None,
    small_print: Annotated[bool | None, typer.Option(help="Must its small print be the taught one?")] = None,
) -> None:
    """Change a product's settings. They count at once."""
    from sorter.cli.client import Client

    given = {"description": description, "damage": damage, "allow_labels": allow_labels, "small_print": small_print}
    settings: dict[str, object] = {key: value for key, value in given.items() if value is not None}
    if code:
        settings["codes"] = [each for each in code if each]
    if size_mm is not None:
        settings["size_mm"] = numbers("--size-mm", size_mm, "400,150,150") if size_mm else None
    if not settings:
        raise BadInputError("Give a setting to change. `sorter product set --help` lists them.")
    Client(config).change("product/set", product=product, settings=settings)
    print(f"{product} is changed.")


@app.command()
def rename(product: str, name: str, config: StationFile) -> None:
    """Give a product another name. It keeps its lane."""
    from sorter.cli.client import Client

    Client(config).change("product/rename", product=product, name=name)
    print(f"{product} is now {name}.")


@app.command()
def merge(product: str, into: str, config: StationFile) -> None:
    """Make a product's photos and faces those of another."""
    from sorter.cli.client import Client

    Client(config).change("product/merge", product=product, into=into)
    print(f"Cartons of {product} are now named {into}, and take its lane.")


@app.command()
def remove(product: str, config: StationFile) -> None:
    """Remove a product. Its cartons go to reject, and its photos to photos/.removed."""
    from sorter.cli.client import Client

    Client(config).change("product/remove", product=product)
    print(f"{product} is removed.")


@app.command()
def remove_photos(
    product: str,
    config: StationFile,
    photos: Annotated[list[str] | None, typer.Argument(help="As `sorter product show` names them.")] = None,
    collection: Annotated[str | None, typer.Option(help="All that were collected together.")] = None,
) -> None:
    """Remove some of a product's photos, or a whole collection."""
    from sorter.cli.client import Client

    count = Client(config).change("product/remove-photos", product=product, photos=photos or [], collection=collection)
    print(f"Removed {count} photos. That counts from the next `sorter teach train`.")


def _lane_of(entry: dict[str, Any]) -> object:
    return entry["lane"] or ("reject" if entry["taught"] else "not taught")


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(f"{each:g}" if isinstance(each, float) else each for each in value) or "-"
    return str(value).lower() if isinstance(value, bool) else str(value or "-")
