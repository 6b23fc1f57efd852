"""Does a sensor show where the cartons go?"""

from sorter.calibration.finding import Finding
from sorter.config.station import StationConfig
from sorter.control.messages import Sensors, Status


def proof_finding(config: StationConfig, status: Status) -> Finding:
    sensors = status.sensors
    has_end_eye = bool(sensors & Sensors.END_EYE)
    fitted = {
        "gate sensors": sensors & Sensors.GATE_SENSORS,
        "lane eyes": sensors & Sensors.LANE_EYES,
        "an end eye": has_end_eye and config.belt.end_eye_mm is not None,
    }
    if names := [name for name, is_fitted in fitted.items() if is_fitted]:
        text = f"The line has {' and '.join(names)}."
        text += " That does not show which gate took a carton, so try each gate's place and times by eye." * (
            names == ["an end eye"]
        )
        if config.relay and config.relay.stop_coil is None:
            return Finding("proof", "warn", f"{text} But the station cannot stop the belt. Wire a relay.stop_coil.")
        return Finding("proof", "ok", text)
    if has_end_eye:
        text = "The end eye's place is not known. Run `sorter calibrate gates`, or set belt.end_eye_mm."
    elif sensors & Sensors.STATED:
        text = "No sensor shows where the cartons go. Fit gate sensors, or a photo-eye at the end of the belt."
    else:
        text = "The PLC's program does not say which sensors it has. Load this release's program."
        if status.eye_lane and config.needs_proof:
            return Finding("proof", "warn", f"{text} Until then, sorting stops if no lane eye confirms a carton.")
    if not config.needs_proof:
        return Finding("proof", "warn", f"{text} Until then, a stuck gate misroutes cartons, and nobody is told.")
    inherited = ", and take its name out of `unmeasured`" * ("allow_unverified" in config.unmeasured)
    return Finding("proof", "fail", f"{text} To run without, set `allow_unverified = true`{inherited}.")
