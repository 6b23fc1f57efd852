"""Commands for a running station: page, route, cleared, blackbox."""

from typing import Annotated

import typer

from sorter.cli.common import StationFile
from sorter.errors import BadInputError


def page(config: StationFile) -> None:
    """Print the address of the operator's page, with the token that allows changes."""
    from sorter.cli.client import Client

    client = Client(config)
    client.state()
    print(f"{client.address}/#token={client.token}")


def route(
    product: str, lane: Annotated[str, typer.Argument(help="A lane's number, or reject.")], config: StationFile
) -> None:
    """Give a product a lane, without stopping."""
    from sorter.cli.client import Client

    if not (lane.isdecimal() or lane == "reject"):
        raise BadInputError(f"The lane is {lane}. Give a number, or reject.")
    client, number = Client(config), int(lane) if lane.isdecimal() else None
    client.change("route", product=product, lane=number)
    print(f"{product} goes to {f'lane {number}' if number else 'reject'}.")
    if number in client.state()["draining"]:
        print(f"But that lane may still hold another product. Empty it, then run: sorter cleared {number} -c {config}")


def cleared(lane: int, config: StationFile) -> None:
    """Confirm that a lane is empty of its old product, so that it takes its new one."""
    from sorter.cli.client import Client

    Client(config).change("cleared", lane=lane)
    print(f"Lane {lane} takes its new product.")


def blackbox(config: StationFile) -> None:
    """Save the last seconds of frames and PLC status, for `sorter replay`."""
    from sorter.cli.client import Client

    print(Client(config).change("blackbox"))
