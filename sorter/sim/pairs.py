"""Lays two items together: against each other, abreast, or one on the other."""

import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.sim.carton import Carton
from sorter.sim.scenario import Scenario

TRIES = 30
LEAST_SHOWING = 0.15  # of the lower carton's top, as the stack passes under the camera
ABREAST_TURN_RAD = math.radians(12)  # two items fit across a belt only if they lie nearly along it


def against(first: Carton, second: Carton, rng: Generator) -> Carton:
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


def abreast(first: Carton, second: Carton, scenario: Scenario, half_width_mm: float, rng: Generator) -> list[Carton]:
    """Both, side by side from where `first` begins. Only `first`, if the belt is too narrow."""
    for _ in range(TRIES):
        angle_rad = rng.uniform(-ABREAST_TURN_RAD, ABREAST_TURN_RAD)
        apart_mm = (first.size_mm[1] + second.size_mm[1]) / 2 + rng.uniform(*scenario.feed.side_gap_mm)
        one, other = (
            replace(each, angle_rad=angle_rad + math.pi * int(rng.integers(2)), is_abreast=True)
            for each in (first, second)
        )
        _offset(other, one, rng.uniform(-0.4, 0.4) * first.size_mm[0], rng.choice([-1, 1]) * apart_mm)
        if _settle([one, other], first.lead_mm, half_width_mm, rng):
            return [one, other]
    return [first]


def stacked(first: Carton, second: Carton, scenario: Scenario, half_width_mm: float, rng: Generator) -> list[Carton]:
    """Both, with `second` on `first`. Only `first`, if it would be hidden or the stack would not fit."""
    camera_mm = scenario.camera.height_mm
    if not (first.is_box and second.is_box) or first.top_mm + second.top_mm > camera_mm / 2:
        return [first]
    for _ in range(TRIES):
        lower = replace(first)
        upper = replace(second, lies_on=lower, angle_rad=lower.angle_rad + rng.uniform(-1, 1) * math.pi / 3)
        _offset(upper, lower, *(rng.uniform(-0.35, 0.35, 2) * lower.size_mm[:2]))  # further out, it would topple
        if _settle([lower, upper], first.lead_mm, half_width_mm, rng):
            below, above = (_seen_top_mm(each, lower.place_mm, camera_mm) for each in (lower, upper))
            if cv2.intersectConvexConvex(below, above)[0] <= (1 - LEAST_SHOWING) * cv2.contourArea(below):
                return [lower, upper]
    return [first]


def _offset(carton: Carton, other: Carton, lengthwise_mm: float, sideways_mm: float) -> None:
    """Puts a carton's middle that far from the other's, along the other's own sides."""
    cos, sin = math.cos(other.angle_rad), math.sin(other.angle_rad)
    carton.place_mm = float(other.place_mm - (lengthwise_mm * cos - sideways_mm * sin))
    carton.across_mm = float(other.across_mm + lengthwise_mm * sin + sideways_mm * cos)


def _settle(pair: list[Carton], lead_mm: float, half_width_mm: float, rng: Generator) -> bool:
    """Moves a pair to begin at `lead_mm`, anywhere between the guides. False if it is too wide."""
    least_mm = max(-half_width_mm - each.across_mm + each.reach_mm[1] for each in pair)
    most_mm = min(half_width_mm - each.across_mm - each.reach_mm[1] for each in pair)
    if least_mm > most_mm:
        return False
    along_mm, across_mm = lead_mm - min(each.lead_mm for each in pair), rng.uniform(least_mm, most_mm)
    for each in pair:
        each.place_mm += along_mm
        each.across_mm += across_mm
    return True


def _seen_top_mm(carton: Carton, belt_mm: float, camera_mm: float) -> Array:
    corners_mm = carton.corners_mm() + np.array([belt_mm - carton.place_mm, carton.across_mm])
    return np.asarray(corners_mm * camera_mm / (camera_mm - carton.top_mm), np.float32)
