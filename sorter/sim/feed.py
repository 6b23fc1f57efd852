"""Lays cartons on the belt. A place on the belt is the belt position at which it is under the camera."""

import math
from collections.abc import Iterator
from itertools import count

from numpy.random import Generator

from sorter.errors import BadInputError
from sorter.files import ASSETS
from sorter.sim.carton import Carton
from sorter.sim.catalogue import Catalogue, Product
from sorter.sim.damage import Damage
from sorter.sim.pairs import abreast, against, stacked
from sorter.sim.scenario import Scenario

__all__ = ["Carton", "lay_cartons"]

DECK = 20
TARGET = Product("target", [ASSETS / "calibration" / "target.png"], (420, 297, 0.2))  # a sheet of A3
SIDE_CLEARANCE = 0.04  # of the belt's width: guides keep cartons this far from its edges
BRACKET_CLEARANCE_MM = 5
BELT_COLOURED_BOX_MM = (300, 200, 120)


def lay_cartons(scenario: Scenario, catalogue: Catalogue, rng: Generator) -> list[Carton]:
    feed, belt = scenario.feed, scenario.belt
    half_width_mm = belt.width_mm * (0.5 - SIDE_CLEARANCE)
    if belt.bracket_mm:
        half_width_mm = min(half_width_mm, belt.width_mm / 2 - belt.bracket_mm - BRACKET_CLEARANCE_MM)
    supply = _supply(scenario, catalogue, rng)
    cartons: list[Carton] = []
    free_from_mm, has_partner = feed.first_mm, True
    while len(cartons) < scenario.cartons:
        carton = next(supply)
        may_touch = not has_partner and not any(_is_overlong(each) for each in (carton, cartons[-1]))
        partner = against(cartons[-1], carton, rng) if may_touch and rng.random() < feed.touching else None
        has_partner = partner is not None and abs(partner.across_mm) + partner.reach_mm[1] <= half_width_mm
        if partner is not None and has_partner:
            group = [partner]
        else:
            room_mm = half_width_mm - carton.reach_mm[1]
            if room_mm < 0:
                raise BadInputError(f"{carton.product} does not fit the belt. Widen it, or set feed.size_mm.")
            carton.place_mm = free_from_mm + (rng.uniform(*feed.gap_mm) if cartons else 0) + carton.reach_mm[0]
            carton.across_mm = rng.uniform(-room_mm, room_mm)
            is_last = len(cartons) + 1 == scenario.cartons
            group = [carton] if is_last else _with_company(carton, supply, scenario, half_width_mm, rng)
            has_partner = len(group) > 1
        free_from_mm = max(free_from_mm, *(each.tail_mm for each in group))
        cartons += group
    return sorted(cartons, key=lambda carton: carton.place_mm)


def _supply(scenario: Scenario, catalogue: Catalogue, rng: Generator) -> Iterator[Carton]:
    """Items without end, that have no place yet."""
    feed = scenario.feed
    lanes = catalogue.lanes(scenario.gates.count)
    if missing := set(feed.products or ()) - set(lanes):
        raise BadInputError(f"feed.products names {min(missing)}. Use some of: {', '.join(lanes)}.")
    taught = [product for product in catalogue.taught if feed.products is None or product.name in feed.products]
    deck: list[bool] = []
    for number in count():
        if not deck:  # dealt like cards, so that even a short run has its share of strangers
            deck = list(rng.permutation(DECK) < DECK * feed.strangers + rng.random() - 1)
        is_stranger = bool(deck.pop() and catalogue.untaught)
        products = catalogue.untaught if is_stranger else taught
        product = products[rng.integers(len(products))]
        carton = _new_carton(product, None if is_stranger else lanes[product.name], scenario, rng)
        match _one_of({"bag": feed.bags, "overlong": feed.overlong}, rng):
            case "bag":
                carton = _new_bag(scenario, carton.angle_rad, rng)
            case "overlong":
                carton = _new_overlong(scenario, rng)
        if carton.bag_seed is None and _one_of({"wrapped": feed.wrapped}, rng):
            carton.wrap_seed = int(rng.integers(2**32))
        if feed.target_every and number % feed.target_every == 0:
            carton = _new_carton(TARGET, None, scenario, rng)
            carton.size_mm = TARGET.size_mm
        yield carton


def _with_company(
    carton: Carton, supply: Iterator[Carton], scenario: Scenario, half_width_mm: float, rng: Generator
) -> list[Carton]:
    """The carton, and any item that lies on it or abreast of it."""
    feed = scenario.feed
    kind = _one_of({"stacked": feed.stacked, "abreast": feed.side_by_side, "box": feed.belt_coloured_boxes}, rng)
    if kind is None or _is_overlong(carton):
        return [carton]
    box = Carton("belt-coloured-box", None, None, BELT_COLOURED_BOX_MM, 0, None, None)
    other = box if kind == "box" else next(supply)
    if _is_overlong(other):
        return [carton]
    return (stacked if kind == "stacked" else abreast)(carton, other, scenario, half_width_mm, rng)


def _one_of(shares: dict[str, float], rng: Generator) -> str | None:
    """Draws no number if all shares are 0, so that a setting that is not used changes no seed's line."""
    left = rng.random() if any(shares.values()) else math.inf
    for kind, share in shares.items():
        if (left := left - share) < 0:
            return kind
    return None


def _new_carton(product: Product, lane: int | None, scenario: Scenario, rng: Generator) -> Carton:
    stripe_at = rng.uniform(0.3, 0.7) if rng.random() < scenario.feed.striped else None
    damage = None
    if lane and stripe_at is None and rng.random() < scenario.feed.damaged:
        damage = Damage.any(scenario.feed.damage_area, rng)
    return Carton(
        product=product.name,
        own_lane=lane if stripe_at is None else None,
        face=product.faces[rng.integers(len(product.faces))],
        size_mm=scenario.feed.size_mm or product.size_mm,
        angle_rad=math.radians(rng.uniform(*scenario.feed.angle_deg)),
        stripe_at=stripe_at,
        damage=damage,
        ball_seed=int(rng.integers(2**32)) if product.is_round else None,
    )


def _new_bag(scenario: Scenario, angle_rad: float, rng: Generator) -> Carton:
    length_mm = rng.uniform(220, 390)
    size_mm = scenario.feed.size_mm or (length_mm, length_mm * rng.uniform(0.55, 0.72), rng.uniform(50, 110))
    return Carton("bag", None, None, size_mm, angle_rad, None, None, bag_seed=int(rng.integers(2**32)))


def _new_overlong(scenario: Scenario, rng: Generator) -> Carton:
    width_mm = rng.uniform(0.25, 0.45) * scenario.belt.width_mm
    size_mm = (rng.uniform(1.2, 3) * scenario.camera.view_mm, width_mm, width_mm * rng.uniform(0.3, 0.6))
    return Carton("overlong", None, ASSETS / "artwork" / "plain-box.png", size_mm, 0, None, None)


def _is_overlong(carton: Carton) -> bool:
    return carton.product == "overlong"
