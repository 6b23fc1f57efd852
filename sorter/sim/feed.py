"""Lays cartons on the belt. A place on the belt is the belt position at which it is under the camera."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from sorter.errors import BadInputError
from sorter.files import ASSETS
from sorter.records import Array
from sorter.sim.catalogue import Catalogue, Product
from sorter.sim.damage import Damage
from sorter.sim.scenario import Scenario

DECK = 20
TARGET = Product("target", [ASSETS / "calibration" / "target.png"], (420, 297, 0.2))  # a sheet of A3
SIDE_CLEARANCE = 0.04  # of the belt's width: guides keep cartons this far from its edges


@dataclass(slots=True, eq=False)
class Carton:
    product: str
    own_lane: int | None  # None for a stranger
    face: Path
    size_mm: tuple[float, float, float]
    angle_rad: float
    stripe_at: float | None  # as a share of its length
    damage: Damage | None
    ball_seed: int | None = None  # for round produce: which one of its kind it is
    place_mm: float = 0.0
    across_mm: float = 0.0
    is_on_belt: bool = True  # not if it was lifted off
    crossed_at_mm: float | None = None  # its place as it passed the camera, if it has slid since
    # What the gates did to it: the first one that touched it, and how much of its length that one carried.
    moved_by_lane: int | None = None
    carried_mm: float = 0.0
    strokes_at_mm: tuple[float, ...] = ()  # the belt's position as each stroke that touched it began

    @property
    def reach_mm(self) -> tuple[float, float]:
        """From its middle to its furthest corner, along the belt and across it."""
        cos, sin = abs(math.cos(self.angle_rad)), abs(math.sin(self.angle_rad))
        length, width, _ = self.size_mm
        if self.ball_seed is not None:
            return math.hypot(length * cos, width * sin) / 2, math.hypot(length * sin, width * cos) / 2
        return (length * cos + width * sin) / 2, (length * sin + width * cos) / 2

    @property
    def is_sortable(self) -> bool:
        return bool(self.own_lane and not self.damage and self.is_on_belt)

    @property
    def lead_mm(self) -> float:
        return self.place_mm - self.reach_mm[0]

    @property
    def tail_mm(self) -> float:
        return self.place_mm + self.reach_mm[0]

    def corners_mm(self) -> Array:
        """Its corners from its middle, as (downstream, across)."""
        cos, sin = math.cos(self.angle_rad), math.sin(self.angle_rad)
        halves = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * self.size_mm[:2] / 2
        return np.asarray(halves @ np.array([[cos, sin], [-sin, cos]]))


def lay_cartons(scenario: Scenario, catalogue: Catalogue, rng: Generator) -> list[Carton]:
    feed = scenario.feed
    lanes = catalogue.lanes(scenario.gates.count)
    if missing := set(feed.products or ()) - set(lanes):
        raise BadInputError(f"feed.products names {min(missing)}. Use some of: {', '.join(lanes)}.")
    taught = [product for product in catalogue.taught if feed.products is None or product.name in feed.products]
    half_width_mm = scenario.belt.width_mm * (0.5 - SIDE_CLEARANCE)
    cartons: list[Carton] = []
    deck: list[bool] = []
    free_from_mm, has_partner = feed.first_mm, True
    while len(cartons) < scenario.cartons:
        if not deck:  # dealt like cards, so that even a short run has its share of strangers
            deck = list(rng.permutation(DECK) < DECK * feed.strangers + rng.random() - 1)
        is_stranger = bool(deck.pop() and catalogue.untaught)
        products = catalogue.untaught if is_stranger else taught
        product = products[rng.integers(len(products))]
        carton = _new_carton(product, None if is_stranger else lanes[product.name], scenario, rng)
        if feed.target_every and len(cartons) % feed.target_every == 0:
            carton = _new_carton(TARGET, None, scenario, rng)
            carton.size_mm = TARGET.size_mm
        partner = None if has_partner or rng.random() >= feed.touching else _against(cartons[-1], carton, rng)
        has_partner = partner is not None and abs(partner.across_mm) + partner.reach_mm[1] <= half_width_mm
        if partner is not None and has_partner:
            carton = partner
        else:
            room_mm = half_width_mm - carton.reach_mm[1]
            if room_mm < 0:
                raise BadInputError(f"{product.name} does not fit the belt. Widen it, or set feed.size_mm.")
            carton.place_mm = free_from_mm + (rng.uniform(*feed.gap_mm) if cartons else 0) + carton.reach_mm[0]
            carton.across_mm = rng.uniform(-room_mm, room_mm)
        free_from_mm = max(free_from_mm, carton.tail_mm)
        cartons.append(carton)
    return sorted(cartons, key=lambda carton: carton.place_mm)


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


def _against(first: Carton, second: Carton, rng: Generator) -> Carton:
    """`second`, laid flat against the end or the side of `first`: squarely, or slid along it."""
    axis = int(rng.integers(2))
    offset_mm = [0.0, 0.0]
    offset_mm[axis] = (first.size_mm[axis] + second.size_mm[axis]) / 2
    offset_mm[1 - axis] = first.size_mm[1 - axis] * rng.choice([0, rng.uniform(-0.4, 0.4)])
    cos, sin = math.cos(first.angle_rad), math.sin(first.angle_rad)
    along_mm, across_mm = offset_mm[0] * cos - offset_mm[1] * sin, offset_mm[0] * sin + offset_mm[1] * cos
    behind = math.copysign(1, along_mm)
    return replace(
        second,
        angle_rad=first.angle_rad,
        place_mm=float(first.place_mm + behind * along_mm),
        across_mm=first.across_mm - behind * across_mm,
    )
