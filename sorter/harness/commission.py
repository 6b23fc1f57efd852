"""The settings that an integrator would give a station on a simulated line."""

from collections.abc import Mapping, Sequence

from sorter.config.station import StationConfig
from sorter.config.toml import checked, overlaid
from sorter.sim import module
from sorter.sim.catalogue import Catalogue
from sorter.sim.scenario import Plc, Scenario


def station_for(
    scenario: Scenario,
    catalogue: Catalogue,
    known_products: Sequence[str],
    changes: Mapping[str, object] | None = None,
) -> StationConfig:
    camera, gates = scenario.camera, scenario.gates
    left, right = -0.5, camera.size_px[0] - 0.5
    middle, half_px = (camera.size_px[1] - 1) / 2, scenario.belt.width_mm * camera.px_per_mm / 2
    top, bottom = middle - half_px, middle + half_px
    sizes_mm = [scenario.feed.size_mm or product.size_mm for product in catalogue.taught + catalogue.untaught]
    true_settings = {
        "version": 2,
        "allow_unverified": not (gates.sensors or gates.end_eye),
        "camera": {
            "source": "sim://127.0.0.1:5021",
            "delay_ms": max(camera.delay_ms, 0.1),  # 0 would mean that it is not known
            "exposure_ms": camera.exposure_ms or None,
        },
        "belt": {
            "corners_px": [(left, top), (left, bottom), (right, bottom), (right, top)],
            "length_mm": camera.view_mm,
            "width_mm": scenario.belt.width_mm,
            "camera_height_mm": camera.height_mm,
            "tallest_carton_mm": max(size_mm[2] for size_mm in sizes_mm),
            "counts_per_mm": scenario.plc.counts_per_mm,
            "top_speed_mm_s": scenario.belt.speed_mm_s,
            "end_eye_mm": gates.end_eye_mm if gates.end_eye else None,
        },
        "plc": {"host": "127.0.0.1", "port": 5020, "scan_ms": scenario.plc.scan_ms} | _serial_link(scenario.plc),
        "relay": _relay(scenario.plc, gates.end_eye),
        "gates": [
            {"lane": lane, "from_camera_mm": gates.centre_mm(lane)}
            | gates.model_dump(include={"length_mm", "stroke_ms", "return_ms"})
            for lane in range(1, gates.count + 1)
        ],
        "routes": {name: lane for name, lane in catalogue.lanes(gates.count).items() if name in known_products},
    }
    settings = overlaid(overlaid(true_settings, scenario.station), changes or {})
    return checked(StationConfig, settings, "The station that this scenario describes")


def _serial_link(plc: Plc) -> dict[str, object]:
    # A pseudo-terminal has no parity.
    serial: dict[str, object] = {
        "link": plc.link,
        "device": "/dev/ttyUSB0",
        "baud": plc.baud,
        "parity": "none",
        "stop_bits": 2,
    }
    return {} if plc.link == "tcp" else serial


def _relay(plc: Plc, has_end_eye: bool) -> dict[str, object] | None:
    if plc.kind == "plc":
        return None
    fail_safe = (
        {"pulse_address": module.PULSES_AT} if plc.kind == "pulse-module" else {"watchdog_ms": module.WATCHDOG_MS}
    )
    return {
        "spare_coil": module.SPARE_COIL,
        "counter_address": module.COUNTER_AT if plc.counter else None,
        "running_input": module.RUNNING_INPUT,
        "lane_full_input": module.LANE_FULL_INPUT,
        **fail_safe,
        **({"end_eye_input": module.END_EYE_INPUT, "stop_coil": module.STOP_COIL} if has_end_eye else {}),
    }
