"""Keeps the station file's list of unmeasured settings true as the steps change it."""

import math
from collections.abc import Collection, Iterable
from typing import get_args

import numpy as np

from sorter.config.devices import is_simulated
from sorter.config.station import Mark, StationConfig
from sorter.errors import BadInputError
from sorter.vision.view import BeltView

# A smaller change leaves what was measured from it standing.
MATERIAL_MM, MATERIAL_MS, MATERIAL_SCALE = 10, 10, 0.003
DISTANCES: tuple[Mark, ...] = ("gates.from_camera_mm", "belt.end_eye_mm")
STEPS = {"plc.scan_ms": "plc", "belt": "belt", "belt.counts_per_mm": "motion", "camera.delay_ms": "motion"}


def unknown_settings(config: StationConfig) -> list[Mark]:
    """Whatever the camera: practice on a simulated line follows the same rules."""
    no_delay: list[Mark] = [] if config.camera.delay_ms else ["camera.delay_ms"]
    return _in_order([*config.marked_settings, *no_delay])


def remedy_for(names: Iterable[str]) -> str:
    steps = ", then ".join(dict.fromkeys(STEPS.get(name, "gates") for name in names))
    return f"Run `sorter calibrate`: {steps}. Or enter the true values, and take their names out of `unmeasured`."


def require(config: StationConfig, *needed: Mark) -> None:
    """What is measured from a guess is a guess."""
    if missing := [name for name in unknown_settings(config) if name in needed]:
        raise BadInputError(
            f"This step needs settings that are not measured: {', '.join(missing)}. {remedy_for(missing)}"
        )


def marks_after(before: StationConfig, after: StationConfig, measured: Collection[Mark]) -> list[Mark]:
    is_set = {"belt.end_eye_mm": after.belt.end_eye_mm is not None, "allow_unverified": after.allow_unverified}
    names = {*before.unmeasured, *_outdated(before, after)} - set(measured)
    return _in_order([name for name in names if is_set.get(name, True)])


def _outdated(before: StationConfig, after: StationConfig) -> list[Mark]:
    """The settings that were built on one that has changed."""
    if is_simulated(before.camera.source) and not is_simulated(after.camera.source):
        return list(get_args(Mark))  # all that was measured so far is the simulated line's
    names: list[Mark] = ["camera.delay_ms"] if before.camera.source != after.camera.source else []
    view = BeltView.measured(after.belt)
    line_mm = np.array([[-0.5, 0], [0, 0], [0.5, 0]]) * min(before.belt.length_mm, after.belt.length_mm)
    old_px, new_px = BeltView.measured(before.belt).to_px(line_mm), view.to_px(line_mm)
    if abs(math.dist(*new_px[::2]) / math.dist(*old_px[::2]) - 1) > MATERIAL_SCALE:
        names += ["belt.counts_per_mm", *DISTANCES]
    furthest_mm = max(gate.from_camera_mm for gate in after.gates)
    if (
        math.dist(old_px[1], new_px[1]) * view.mm_per_px > MATERIAL_MM
        or abs(after.belt.counts_per_mm / before.belt.counts_per_mm - 1) * furthest_mm > MATERIAL_MM
        or abs(after.camera.delay_ms - before.camera.delay_ms) > MATERIAL_MS
    ) and after.has_encoder:  # without one, the distances are by tape
        names += DISTANCES
    return names


def _in_order(names: Collection[Mark]) -> list[Mark]:
    return [name for name in get_args(Mark) if name in names]
