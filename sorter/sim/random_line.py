"""Draws a whole line from a seed, so that no one look can be tuned to.

The ranges run from mild to what a real, reasonably installed line has. They do not follow what the station can do.
"""

import colorsys
import math
from typing import Any

import numpy as np

from sorter.sim.scenario import Scenario, load_scenario
from sorter.sim.score import stroke_gap_mm

Table = dict[str, Any]
SIZE_PX = (640, 512)
TALLEST_MM = 250  # of the drawn cartons


class Dice:
    """Gives short, plain numbers, so that a line reads well as TOML."""

    def __init__(self, seed: int, stream: int = 1) -> None:
        self._rng = np.random.default_rng([seed, stream])  # not the numbers that a `Line` draws from the same seed

    def between(self, least: float, most: float) -> float:
        return round(float(self._rng.uniform(least, most)), 3)

    def whole(self, least: float, most: float) -> int:
        return int(self._rng.integers(round(least), round(most), endpoint=True))

    def chance(self, share: float) -> bool:
        return bool(self._rng.random() < share)

    def pick(self, shares: dict[str, float]) -> str:
        return str(self._rng.choice(list(shares), p=list(shares.values())))


def random_line(seed: int) -> Table:
    """Changes to the scenario `standard`."""
    dice = Dice(seed)
    belt = _belt(dice)
    camera = _camera(dice, belt["width_mm"], belt["speed_mm_s"]) | _shadows(dice) | _camera_flaws(dice)
    line: Table = {"camera": camera, "light": _light(dice), "belt": belt, "gates": _gates(dice, camera["view_mm"])}
    least_gap_mm = math.ceil(stroke_gap_mm(load_scenario("standard", line))) + dice.whole(40, 200)
    line["feed"] = _feed(dice) | {"gap_mm": [least_gap_mm, least_gap_mm + dice.whole(0, 500)]}
    if dice.chance(0.15):  # a lamp goes out, or a door opens
        step = {"carton": dice.whole(3, 30), "gain": dice.between(0.6, 1.3), "frames": dice.whole(1, 60)}
        line["events"] = [{"kind": "light", "before_mm": dice.whole(0, 500), **step}]
    return line


def hardships(scenario: Scenario) -> list[str]:
    """Short names for what makes a line hard."""
    belt, camera, light, feed = scenario.belt, scenario.camera, scenario.light, scenario.feed
    present = {
        belt.surface: belt.surface != "plain",
        "dark-belt": max(belt.colour_rgb) < 50,
        "pale-belt": min(belt.colour_rgb) > 180,
        "marks": belt.labels or belt.tapes,
        "bracket": belt.bracket_mm,
        "hard-shadows": camera.shadow_blur < 0.015,
        "coloured-shadows": min(camera.shadow_tint_rgb) < 1,
        "sun": light.sun_gain > 1,
        "flicker": light.flicker,
        "light-step": any(event.kind == "light" for event in scenario.events),
        "auto-exposure": camera.auto_exposure,
        "colour-noise": camera.colour_noise,
        "jpeg": camera.jpeg_quality,
        "trail": camera.trail,
        "sway": camera.sway_mm,
        "shrink-wrap": feed.wrapped,
        "bags": feed.bags,
        "overlong": feed.overlong,
        "touching": feed.touching,
        "stacked": feed.stacked,
        "side-by-side": feed.side_by_side,
        "belt-coloured-boxes": feed.belt_coloured_boxes,
        "damaged": feed.damaged,
    }
    return [name for name, is_present in present.items() if is_present]


def _belt(dice: Dice) -> Table:
    surface = dice.pick({"plain": 0.4, "modular": 0.25, "perforated": 0.17, "rollers": 0.18})
    belt: Table = {
        "width_mm": dice.whole(620, 800),
        "speed_mm_s": dice.whole(500, 1800),
        "colour_rgb": _belt_colour_rgb(dice),
        "texture": dice.between(0.02, 0.12),
        "seam": surface in ("plain", "perforated") and dice.chance(0.7),
        "stains": dice.whole(0, 15),
        "loop_views": dice.between(3, 8),
        "surface": surface,
    }
    if surface == "modular":
        belt |= {"pitch_mm": dice.between(12.7, 64), "relief": dice.between(0.25, 0.8)}
    elif surface == "perforated":
        hole = dice.between(0.2, 0.5)
        slot = [hole, dice.between(0.6, 0.85)] if dice.chance(0.4) else [hole, hole]
        belt |= {"pitch_mm": dice.between(12, 60), "relief": dice.between(0.4, 0.9)}
        belt["hole_share"] = slot[::-1] if dice.chance(0.5) else slot
    elif surface == "rollers":
        belt |= {"pitch_mm": dice.between(35, 80), "relief": dice.between(0.4, 0.95)}
    if surface != "rollers" and dice.chance(0.25):
        labels = dice.whole(0, 2)
        belt |= {"labels": labels, "tapes": dice.whole(0 if labels else 1, 2)}
    if dice.chance(0.2):
        belt["bracket_mm"] = dice.whole(15, 55)
    return belt


def _belt_colour_rgb(dice: Dice) -> list[int]:
    values = {"black": (0.08, 0.2), "grey": (0.2, 0.72), "white": (0.72, 0.92), "coloured": (0.25, 0.8)}
    kind = dice.pick({"black": 0.2, "grey": 0.25, "white": 0.15, "coloured": 0.4})
    saturation = dice.between(0.25, 0.85) if kind == "coloured" else dice.between(0, 0.1)
    return [
        round(255 * share) for share in colorsys.hsv_to_rgb(dice.between(0, 1), saturation, dice.between(*values[kind]))
    ]


def _camera(dice: Dice, belt_width_mm: float, speed_mm_s: float) -> Table:
    height_mm = dice.whole(1500, 2400)
    # The top of a tall carton leans outwards in the picture, and an installer keeps it in view.
    across_mm = belt_width_mm * max(1.05, 0.92 * height_mm / (height_mm - TALLEST_MM)) * dice.between(1.01, 1.2)
    return {
        "size_px": list(SIZE_PX),
        "frames_per_s": dice.whole(25, 60),
        "view_mm": round(across_mm * SIZE_PX[0] / SIZE_PX[1]),
        "height_mm": height_mm,
        "exposure_ms": round(1000 * dice.between(0.5, 3) / speed_mm_s, 2),  # up to 3 mm of motion blur
        "noise": dice.between(1, 5),
        "uneven_light": dice.between(0.05, 0.4),
        "auto_exposure": dice.chance(0.3),
    }


def _shadows(dice: Dice) -> Table:
    is_hard, angle_rad = dice.chance(0.3), dice.between(0, 2 * math.pi)
    length = dice.between(0.15, 1) if is_hard else dice.between(0.05, 0.5)
    shadows: Table = {
        "shadow": dice.between(0.35, 0.7) if is_hard else dice.between(0.15, 0.5),
        "shadow_slant": [round(length * math.cos(angle_rad), 3), round(length * math.sin(angle_rad), 3)],
        "shadow_blur": dice.between(0, 0.012) if is_hard else dice.between(0.02, 0.08),
    }
    if dice.chance(0.3):  # filled by daylight, or by warm lamps
        least = dice.between(0.6, 0.9)
        bluish = [1, round((1 + least) / 2, 3), least]
        shadows["shadow_tint_rgb"] = bluish if dice.chance(0.6) else bluish[::-1]
    return shadows


def _camera_flaws(dice: Dice) -> Table:
    flaws: Table = {}
    if dice.chance(0.3):
        flaws |= {"colour_noise": dice.between(1, 6), "colour_noise_px": dice.whole(3, 14)}
    if dice.chance(0.35):
        flaws["jpeg_quality"] = dice.whole(50, 92)
    if dice.chance(0.2):
        flaws["trail"] = dice.between(0.04, 0.2)
    if dice.chance(0.25):
        flaws |= {"sway_mm": dice.between(0.3, 3), "sway_hz": dice.between(0.7, 8)}
    return flaws


def _light(dice: Dice) -> Table:
    light: Table = {}
    if dice.chance(0.2):
        light |= {
            "sun_gain": dice.between(1.15, 1.8),
            "sun_at_mm": [dice.whole(-400, 400), dice.whole(-300, 300)],
            "sun_size_mm": [dice.whole(120, 500), dice.whole(250, 1200)],
            "sun_angle_deg": dice.whole(0, 180),
            "sun_penumbra_mm": dice.whole(15, 100),
            "sun_from_s": dice.whole(3, 20) if dice.chance(0.4) else 0,
        }
    if dice.chance(0.25):
        light |= {
            "flicker": dice.between(0.04, 0.25),
            "flicker_period_px": dice.whole(120, 520),
            "flicker_beat_hz": dice.between(0.3, 12) * (1 if dice.chance(0.5) else -1),
        }
    return light


def _gates(dice: Dice, view_mm: float) -> Table:
    return {
        "count": dice.whole(3, 4),
        "first_mm": round(view_mm / 2) + dice.whole(900, 1500),
        "pitch_mm": dice.whole(800, 1200),
        "length_mm": dice.whole(60, 150),
        "stroke_ms": dice.whole(40, 100),
        "return_ms": dice.whole(40, 100),
    }


def _feed(dice: Dice) -> Table:
    feed: Table = {
        "first_mm": dice.whole(2000, 4000),
        "angle_deg": [-10, 10] if dice.chance(0.3) else [0, 360],
        "strangers": dice.between(0.02, 0.12),
    }
    if dice.chance(0.25):
        feed |= {"wrapped": dice.between(0.2, 1), "glare": dice.between(0.2, 0.8)}
    most_shares = {
        "bags": 0.3,
        "overlong": 0.05,
        "touching": 0.15,
        "stacked": 0.1,
        "side_by_side": 0.15,
        "belt_coloured_boxes": 0.08,
        "damaged": 0.1,
    }
    return feed | {key: dice.between(0.03, most) for key, most in most_shares.items() if dice.chance(0.2)}
