"""Runs the station's own self-checks for `sorter check`. The core only watches: nothing that it plans is sent.

What a running station would allow for with a warning fails here, since now is the time to correct it.
"""

import time
from collections.abc import Iterator, Sequence

from sorter.belt.encoder import EncoderOdometer
from sorter.belt.monitor import BeltMonitor
from sorter.belt.scale import ScaleGauge
from sorter.calibration.finding import Finding, judged
from sorter.calibration.probe import PlcProbe
from sorter.config.station import StationConfig
from sorter.control import limits
from sorter.control.messages import Sensors, Status
from sorter.control.relay import Relay
from sorter.control.selfcheck import DELAY, SCALE, SelfCheck
from sorter.faults import Fault
from sorter.records import Drift, Frame
from sorter.routing.plan import SortPlan
from sorter.station import Station
from sorter.vision.pipeline import VisionPipeline
from sorter.vision.view import BeltView

RUNS_MM_S = 10
ENOUGH_VIEWS = 8  # of travel: a belt whose grain has given no scale by then has none
LONGER = "during `sorter check --seconds 30`"


def scale_finding(config: StationConfig, scale: ScaleGauge) -> Finding:
    """It fails only on a difference that the picture's noise cannot explain."""
    setting, error = config.belt.counts_per_mm, scale.ratio - 1
    return judged(
        "encoder",
        f"The picture and the encoder differ by {abs(error):.1%}.",
        f"That makes {SCALE} {setting / (1 + error):.4g}, not {setting:g}. Check its wheel, then calibrate motion.",
        fail=abs(scale.error or 0) > limits.SCALE_WARNING,
        scale_error=round(error, 4),
    )


class Watch:
    def __init__(self, config: StationConfig, plan: SortPlan, view: BeltView, probe: PlcProbe) -> None:
        vision, gates = VisionPipeline(view), Relay(config.plc.scan_ms)
        self._station = Station(config, plan._replace(routes={}), vision, gates, time.monotonic())
        self._config, self._view, self._probe = config, view, probe
        self._monitor, self._heard = self._station.belt.monitor, 0
        self._travel_mm = self._frame_s = 0.0
        self._timed = Status(0, None)

    @property
    def awaits_scale(self) -> bool:
        is_running = self._config.has_encoder and self._station.belt.encoder.speed_mm_s > RUNS_MM_S
        scale = self._monitor.scale
        is_open = scale.error is None or abs(scale.error) <= limits.SCALE_WARNING < abs(scale.ratio - 1)
        return is_running and is_open and not self._has_run_enough

    @property
    def _has_run_enough(self) -> bool:
        return self._travel_mm > ENOUGH_VIEWS * self._view.length_mm

    def see(self, frame: Frame) -> None:
        station, readings = self._station, self._probe.readings[self._heard :]
        self._heard += len(readings)
        for reading in readings:
            station.on_reading(reading)
            self._timed = reading.status if reading.status.return_times_ms else self._timed
        station.on_frame(frame)
        station.cycle(time.monotonic())
        station.take_outcomes()
        self._travel_mm += station.belt.encoder.speed_mm_s * (frame.time_s - (self._frame_s or frame.time_s))
        self._frame_s = frame.time_s

    def findings(self, sensors: int, is_delay_known: bool) -> Iterator[Finding]:
        if self._config.has_encoder:
            yield self._scale()
        yield self._delay(is_delay_known)
        yield self._gate_times()
        yield self._gate_places(bool(sensors & Sensors.GATE_SENSORS))

    def _scale(self) -> Finding:
        if self._monitor.scale.error is not None:
            return scale_finding(self._config, self._monitor.scale)
        if self._has_run_enough:
            why = "the belt shows no grain. Check it with `sorter calibrate motion --carton-height-mm`"
        else:
            why = f"the belt hardly ran. Run it {LONGER}"
        return Finding("encoder", "warn", f"Its scale was NOT checked: {why}.")

    def _delay(self, is_known: bool) -> Finding:
        monitor, setting_ms, name = self._monitor, self._config.camera.delay_ms, "camera delay"
        remedy = "Run `sorter calibrate motion`." if self._config.has_encoder else f"Enter {DELAY}."
        if monitor.delay.has_shifted or monitor.is_in_doubt:
            text = "The picture and the encoder fell out of step. Check the camera's network and the encoder's wheel."
            return Finding(name, "fail", f"{text} {remedy}")
        if monitor.delay.measured_s is not None:
            delay_ms = max(0, round(1000 * monitor.delay.measured_s))
            is_off = not is_known or (setting_ms > 0 and abs(delay_ms - setting_ms) > limits.DELAY_WARNING_MS)
            text = f"Frames are stamped {delay_ms} ms late, and {DELAY} is {setting_ms:g}."
            return judged(name, text, remedy, fail=is_off, delay_ms=delay_ms)
        if not is_known:
            return Finding(name, "fail", f"It is not known, so no gate fires. {remedy}")
        how = f"Stop and start the belt {LONGER}" if self._config.has_encoder else "That takes an encoder"
        return Finding(name, "warn", f"It was NOT checked. {how}.")

    def _gate_times(self) -> Finding:
        if not self._timed.return_times_ms:
            return Finding("gate times", "warn", "They were NOT checked. That takes home switches that a PLC times.")
        checks = SelfCheck(self._config, ())
        checks.hear(self._timed)
        untimed = [gate.lane for gate in self._config.gates if not self._timed.return_times_ms[gate.lane - 1]]
        if notes := _notes(checks, self._view, {}):
            return Finding("gate times", "fail", f"{notes} Check its air, then run `sorter calibrate fire`.")
        if untimed:
            text = f"NOT checked, as the PLC has not timed them: {_lanes(untimed)}. Run `sorter calibrate fire`."
            return Finding("gate times", "warn", text)
        return Finding("gate times", "ok", "Every gate came home in its time.")

    def _gate_places(self, has_eyes: bool) -> Finding:
        shifts_mm = self._station.eye_shifts_mm
        if not (has_eyes or shifts_mm):
            return Finding("gate distances", "warn", "They were NOT checked. That takes a photo-eye before each gate.")
        if notes := _notes(SelfCheck(self._config, ()), self._view, shifts_mm):
            return Finding("gate distances", "fail", f"{notes} Run `sorter calibrate gates`.")
        if unseen := [gate.lane for gate in self._config.gates if gate.lane not in shifts_mm]:
            how = f"Let {limits.FEWEST_EYE_SAMPLES} taught cartons ride past the photo-eyes {LONGER}"
            return Finding("gate distances", "warn", f"NOT checked: {_lanes(unseen)}. {how}.")
        return Finding("gate distances", "ok", "The photo-eyes saw the cartons where they were expected.")


def last_run_findings(config: StationConfig, view: BeltView, drifts: Sequence[Drift]) -> list[Finding]:
    """`drifts` are what the running station last measured of today's settings."""
    if not drifts:
        return []
    values = ", ".join(f"{each.name} {each.measured:.4g} (set to {each.setting:g})" for each in drifts)
    has_drifted = bool(_notes(SelfCheck(config, drifts), view, {})) or any("gates." in each.name for each in drifts)
    return [judged("last run", f"The station measured {values}.", "Calibrate again.", warn=has_drifted)]


def drifts_of(config: StationConfig, stored: Sequence[Drift]) -> list[Drift]:
    """Those whose settings have not changed since."""
    settings = {DELAY: config.camera.delay_ms, SCALE: config.belt.counts_per_mm}
    settings |= {f"gates.{gate.lane}.{key}": value for gate in config.gates for key, value in gate}
    return [each for each in stored if settings.get(each.name) == each.setting]


def _notes(checks: SelfCheck, view: BeltView, eye_shifts_mm: dict[int, int]) -> str:
    """What the station would say, with nothing measured in the picture."""
    faults = checks.faults(BeltMonitor(view, EncoderOdometer(1), 0), eye_shifts_mm, 0)
    return " ".join(
        faults[fault] for fault in (Fault.ENCODER_SCALE, Fault.GATE_SETTING, Fault.DRIFT) if fault in faults
    )


def _lanes(lanes: Sequence[int]) -> str:
    return f"lane{'s' * (len(lanes) > 1)} {', '.join(map(str, lanes))}"
