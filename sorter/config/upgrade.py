"""Takes a station file from version 1, which did not say which of its values were measured, to version 2."""

from typing import Any

from sorter.config.devices import LEAST_DELAY_MS, is_simulated

# What `sorter init` wrote in release 0.1.0. A value that is still the same cannot be told from a guess.
TEMPLATE_CORNERS_PX = [(0, 64), (0, 960), (1280, 960), (1280, 64)]
TEMPLATE_COUNTS_PER_MM = 4
TEMPLATE_GATE = {"length_mm": 100, "stroke_ms": 60, "return_ms": 60}


def upgrade_of(table: dict[str, Any]) -> dict[str, Any]:
    """The changes that bring a file up to date. `table` holds the checked values that it gives."""
    if table["version"] != 1:
        return {}
    belt, gates, camera = table["belt"], table["gates"], table["camera"]
    is_template = {
        "belt": (belt["corners_px"], belt["length_mm"], belt["width_mm"]) == (TEMPLATE_CORNERS_PX, 1000, 700),
        "belt.counts_per_mm": belt["counts_per_mm"] == TEMPLATE_COUNTS_PER_MM,
        "gates.from_camera_mm": all(gate["from_camera_mm"] == 500 + 1000 * gate["lane"] for gate in gates),
        **{f"gates.{key}": all(gate[key] == value for gate in gates) for key, value in TEMPLATE_GATE.items()},
    }
    unmeasured = [name for name, is_same in is_template.items() if is_same]
    changes: dict[str, Any] = {"version": 2}
    if is_simulated(camera["source"]):
        if not camera.get("delay_ms"):
            changes["camera"] = {"delay_ms": LEAST_DELAY_MS}
            unmeasured.append("camera.delay_ms")
        if "allow_unverified" not in table:
            changes["allow_unverified"] = True
            unmeasured.append("allow_unverified")
    return changes | {"unmeasured": table.get("unmeasured", unmeasured)}
