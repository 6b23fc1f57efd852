"""Sets what the station measures beside its settings. It follows drift within bounds, and names what is beyond them."""

import math
from collections.abc import Iterable

from sorter.belt.monitor import BeltMonitor
from sorter.config.station import GateConfig, StationConfig
from sorter.control import limits
from sorter.control.messages import Status
from sorter.faults import Fault
from sorter.records import Drift

DELAY, SCALE = "camera.delay_ms", "belt.counts_per_mm"


class SelfCheck:
    def __init__(self, config: StationConfig, earlier: Iterable[Drift]) -> None:
        """What an earlier run measured holds for as long as its setting is the same."""
        self.gates = {gate.lane: gate for gate in config.gates}  # as they really are; only those that may be fired
        self.misplaces_items = False  # for the moment
        self.drifts: list[Drift] = []  # to be recorded
        self._config = config
        settings = {DELAY: config.camera.delay_ms, SCALE: config.belt.counts_per_mm}
        self._recorded = {each.name: each.measured for each in earlier if settings.get(each.name) == each.setting}
        self.first_delay_s = self._recorded.get(DELAY, config.camera.delay_ms) / 1000
        self._followed = config.belt.counts_per_mm / self._recorded.get(SCALE, config.belt.counts_per_mm) - 1
        self.scale_error, self._scale_readings = self._followed, 0
        self._return_times_ms: tuple[int, ...] = ()
        self._slow_lanes: dict[int, int] = {}  # with the cartons that have come for each since
        self._inputs: object = None
        self._judged_scales = (0.0, 0.0)
        self._faults: dict[Fault, str] = {}
        self._shifted_s = math.inf

    def holds(self, lane: int) -> bool:
        """Must the carton that is next for this lane go to reject?"""
        if lane in self._slow_lanes:
            self._slow_lanes[lane] += 1
        is_trial = self._slow_lanes.get(lane, 0) % limits.TRIAL_STROKE_EVERY == 0
        return self.misplaces_items or lane not in self.gates or not is_trial

    def hear(self, status: Status) -> None:
        self._return_times_ms = status.return_times_ms or self._return_times_ms

    def faults(self, monitor: BeltMonitor, eye_shifts_mm: dict[int, int], now_s: float) -> dict[Fault, str]:
        """`eye_shifts_mm` is how much further each gate is than its setting, where a photo-eye has measured that."""
        if monitor.scale.error is not None and monitor.scale.readings != self._scale_readings:
            self.scale_error, self._scale_readings = monitor.scale.error, monitor.scale.readings
            self._follow_scale()
        inputs, (error, followed) = (
            (monitor.delay.measured_s, self._return_times_ms, eye_shifts_mm),
            self._judged_scales,
        )
        if inputs != self._inputs or abs(self.scale_error - error) + abs(self._followed - followed) > limits.SCALE_STEP:
            self._inputs, self._judged_scales = inputs, (self.scale_error, self._followed)
            self._judge(monitor, eye_shifts_mm, now_s)
        has_shifted = monitor.delay.has_shifted
        self._shifted_s = min(self._shifted_s, now_s) if has_shifted else math.inf
        self.misplaces_items = has_shifted or monitor.is_in_doubt
        if now_s - self._shifted_s > limits.SHIFT_FAULT_AFTER_S:
            return self._faults | {Fault.CAMERA_DELAY: f"By about {round(1000 * monitor.delay.shift_s, -1):+.0f} ms."}
        return self._faults

    def _follow_scale(self) -> None:
        """A wheel wears slowly. A difference that is there all at once may as well be the picture's error."""
        step, furthest_mm = self.scale_error - self._followed, max(gate.from_camera_mm for gate in self._config.gates)
        small = max(limits.SCALE_NOISE, limits.FOLLOW_MM / furthest_mm)
        if abs(step) < small:
            self._followed += limits.FOLLOW_SHARE * step
        elif abs(self.scale_error) < small:  # a new wheel
            self._followed = 0

    def _judge(self, monitor: BeltMonitor, eye_shifts_mm: dict[int, int], now_s: float) -> None:
        config, notes, wrong, gates = self._config, [], {}, {}
        setting_ms, counts_per_mm = config.camera.delay_ms, config.belt.counts_per_mm
        if monitor.delay.measured_s is not None:
            self._record(DELAY, setting_ms, round(1000 * monitor.delay.measured_s), 10, now_s, always=not setting_ms)
        if abs(self._recorded.get(DELAY, setting_ms) - setting_ms) > limits.DELAY_WARNING_MS:
            notes.append(f"{DELAY} is {self._recorded[DELAY]:.0f}, not {setting_ms:.0f}.")
        self._record(SCALE, counts_per_mm, counts_per_mm / (1 + self._followed), counts_per_mm / 1000, now_s)
        scale_note = f"By the picture, {SCALE} is {counts_per_mm / (1 + self.scale_error):.4g}, not {counts_per_mm:g}."
        notes += [scale_note] * (abs(self.scale_error) > limits.SCALE_WARNING)
        for gate in config.gates:
            changes: dict[str, float] = {}
            for changed, note, is_wrong in (
                self._timed(gate, now_s),
                self._placed(gate, eye_shifts_mm.get(gate.lane), now_s),
            ):
                changes |= changed
                if is_wrong:
                    wrong[gate.lane] = note
                elif note:
                    notes.append(note)
            gates[gate.lane] = gate.model_copy(update=changes)
        cover_mm = max(gates[gate.lane].length_mm - gate.length_mm for gate in config.gates)
        margin = 0.9 if Fault.ENCODER_SCALE in self._faults else 1  # so that it does not come and go
        is_off = abs(self.scale_error) > margin * limits.MOST_SCALE_ERROR or cover_mm > margin * limits.MOST_COVER_MM
        guessed = config.guessed_settings or [DELAY] * (not setting_ms and DELAY not in self._recorded)
        details = {
            Fault.UNMEASURED: ", ".join(guessed),
            Fault.ENCODER_SCALE: scale_note * is_off,
            Fault.GATE_SETTING: " ".join(wrong.values()),
            Fault.DRIFT: " ".join(note for note in notes if not (is_off and note == scale_note)),
        }
        self._faults = {fault: detail for fault, detail in details.items() if detail}
        misplaced = wrong.keys() - self._slow_lanes.keys()
        self.gates = {lane: gate for lane, gate in gates.items() if not (guessed or is_off or lane in misplaced)}

    def _timed(self, gate: GateConfig, now_s: float) -> tuple[dict[str, float], str, bool]:
        """What slows a gate's return is taken to slow its way out as much. The PLC sees it home up to a scan late."""
        waited = self._slow_lanes.pop(gate.lane, 0)
        timed_ms = self._return_times_ms[gate.lane - 1] if gate.lane <= len(self._return_times_ms) else 0
        if not timed_ms:
            return {}, "", False
        return_ms = max(gate.return_ms, round(timed_ms - self._config.plc.scan_ms))
        slower = (return_ms + limits.TIMING_NOISE_MS) / (gate.return_ms + limits.TIMING_NOISE_MS)
        self._record(f"gates.{gate.lane}.return_ms", gate.return_ms, return_ms, 2 * limits.TIMING_NOISE_MS, now_s)
        if slower > limits.SLOWEST:
            self._slow_lanes[gate.lane] = waited
        note = f"The gate of lane {gate.lane} returns in {return_ms} ms, not {gate.return_ms}."
        changes: dict[str, float] = {"return_ms": return_ms, "stroke_ms": min(round(gate.stroke_ms * slower), 10_000)}
        return changes, note * (slower > limits.SLOW_WARNING), slower > limits.SLOWEST

    def _placed(self, gate: GateConfig, shift_mm: int | None, now_s: float) -> tuple[dict[str, float], str, bool]:
        distance_mm = gate.from_camera_mm
        if shift_mm is None:
            step = self.scale_error - self._followed
            doubt = math.copysign(max(0, abs(step) - limits.SCALE_NOISE), step)
            counted_mm = distance_mm / (1 + self._followed + doubt / 2)
            return {"from_camera_mm": counted_mm, "length_mm": gate.length_mm + abs(doubt) * distance_mm}, "", False
        self._record(f"gates.{gate.lane}.from_camera_mm", distance_mm, distance_mm + shift_mm, 15, now_s)
        note = (
            f"Cartons reach the gate of lane {gate.lane} after {distance_mm + shift_mm:.0f} mm, not {distance_mm:.0f}."
        )
        is_wrong = abs(shift_mm) > limits.MOST_GATE_SHIFT_MM + abs(self.scale_error) * distance_mm
        if is_wrong:  # the eye may be seeing the next carton, so the figure is not one to type in
            note = f"The distance of lane {gate.lane} is not {distance_mm:.0f}, but {abs(shift_mm)} mm or more off."
        return {"from_camera_mm": distance_mm + shift_mm}, note * (abs(shift_mm) > limits.GATE_WARNING_MM), is_wrong

    def _record(
        self, name: str, setting: float, measured: float, step: float, now_s: float, always: bool = False
    ) -> None:
        """Whenever it has moved by a step."""
        if abs(measured - self._recorded.get(name, math.inf if always else setting)) >= step:
            self._recorded[name] = measured
            self.drifts.append(Drift(name, setting, round(measured, 5), now_s))
