"""The running station. Camera, PLC link, core and disk each have a thread; the caller's watches and reports.

When a queue is full its oldest entry is dropped, so no thread ever waits for another.
"""

import gc
import secrets
import sys
import threading
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from sorter.config.station import StationConfig, load_station
from sorter.control.gates import Output, Reading
from sorter.control.schedule import MOST_WAITING_FRAMES, CycleSchedule
from sorter.devices.camera import open_camera
from sorter.devices.modbus import Modbus
from sorter.devices.relay import link_for
from sorter.errors import BadInputError, DeviceError, SorterError
from sorter.faults import FAULTS, Effect, Fault
from sorter.journal.blackbox import BlackBox, Circumstances, pack
from sorter.journal.state import State
from sorter.journal.writer import FaultChange, LaneCleared, Record
from sorter.records import Frame, Outcome, Proof
from sorter.service.faultlog import FaultLog, changes_between
from sorter.service.journal_writer import JournalWriter
from sorter.service.loading import load_plan
from sorter.service.reject_rate import RejectRate
from sorter.service.timings import Timings
from sorter.service.workers import Workers, notify
from sorter.station import Snapshot, Station, gates_for
from sorter.vision.camera_shift import CameraShiftMonitor
from sorter.vision.pipeline import FrameResult, VisionPipeline
from sorter.vision.view import BeltView

RETRY_S, REPORT_S = 0.25, 0.1
SHUTDOWN_S = 1.0  # to learn from the PLC what became of the cartons on their way
CORE_TIMEOUT_S, DEVICE_TIMEOUT_S, DISK_TIMEOUT_S = 3.0, 30.0, 120.0
BLACK_BOX_EVERY_S = 300  # for one kind of fault
ERROR_EVERY_S = 60  # in the log
LIVE_SETTINGS = {"routes", "model", "damage_model", "allow_strangers"}
PLC_IN_USE = (
    "Another station controls this PLC, so this one has not started. "
    "Stop the other station, or correct the `[plc]` settings."
)

log = structlog.get_logger()


class Service:
    def __init__(self, state: State, config: StationConfig, model: Path | None = None) -> None:
        """Refuses bad settings here, before there is any connection to the PLC. `model` overrides the file's."""
        self.state, self.model_override = state, model
        self.config = config = self._with_override(config)
        self.workers = Workers()
        self.timings = Timings()
        self.counts: Counter[tuple[object, ...]] = Counter()  # by product, lane and reason
        self.proofs: Counter[Proof | None] = Counter()
        self.is_sorting = False
        self.last_result: FrameResult | None = None
        self.on_outcome: Callable[[Outcome], object] | None = None  # in the core's thread, with its picture
        plan, self._camera = load_plan(config), open_camera(config.camera)
        self.warnings: dict[Fault, str] = {}
        self.journal_writer = JournalWriter(state, config, self.warnings)
        gates, self._landmarks = gates_for(config, lambda: secrets.randbits(16)), state.landmarks(config)
        view = BeltView.measured(config.belt)
        self._shift_monitor = CameraShiftMonitor(view, self._landmarks)
        vision, keeper = VisionPipeline(view, self._shift_monitor), self.journal_writer.keeper
        self._station = Station(config, plan, vision, gates, time.monotonic(), keeper.lane_contents, keeper.drifts)
        self._box, self._boxed_s = BlackBox(view), dict.fromkeys(Fault, -BLACK_BOX_EVERY_S * 1.0)
        self.snapshot = self._station.snapshot()  # all that other threads may read of the core
        self._results: list[FrameResult] = []
        self._station.inspection.on_result = self._results.append
        self._errors: deque[Exception] = deque(maxlen=1)
        self._station.inspection.on_error = self._errors.append
        self._error_logged_s = -ERROR_EVERY_S * 1.0
        self._reject_rate = RejectRate()
        self._frames: deque[Frame] = deque(maxlen=MOST_WAITING_FRAMES)
        self._readings: deque[Reading | DeviceError] = deque(maxlen=512)
        self._requests: deque[Callable[[], None]] = deque()
        self._fault_changes: deque[FaultChange] = deque(maxlen=1000)
        self._faults: dict[Fault, str] = {}
        self._camera_error = ""  # since the last frame
        self._schedule = CycleSchedule(time.monotonic())
        self._wake_core, self._wake_link, self._reloading = threading.Event(), threading.Event(), threading.Lock()
        self.is_stopping = self._has_stopped = False

    def stop(self) -> None:
        """Safe to call from a signal handler or another thread."""
        self.is_stopping = True

    def run(self, on_record: Callable[[int, Record], object]) -> None:
        """Sorts until `stop` is called or a recording ends."""
        sys.setswitchinterval(0.001)  # the longest that one thread's Python can keep another waiting
        gc.freeze()  # or each full collection would go through all that was imported, for as long as a frame lasts
        start, fault_log = self.workers.start, FaultLog(time.monotonic())
        core, link = start("core", self._run_core, CORE_TIMEOUT_S), start("link", self._run_link, DEVICE_TIMEOUT_S)
        start("camera", self._run_camera, DEVICE_TIMEOUT_S)
        records = start("journal", self.journal_writer.write_records, DISK_TIMEOUT_S)
        start("files", self.journal_writer.do_chores, DISK_TIMEOUT_S)
        notify("READY=1")
        log.info("ready")

        try:
            while not self.is_stopping and self.workers.are_well():
                time.sleep(REPORT_S)
                self._report(fault_log, on_record)
                fault_log.tick(time.monotonic())
        finally:
            notify("STOPPING=1")
            self.stop()
            core.join(SHUTDOWN_S + 1)
            self._has_stopped = True
            self.journal_writer.close()
            link.join(1)
            records.join(5)
            with suppress(TimeoutError, SorterError):
                self.journal_writer.later(lambda: None).result(3)
        self._report(fault_log, on_record)
        try:
            self.journal_writer.check_all_written()
        except SorterError as error:
            if not self.workers.failure:
                raise
            log.error("records lost", detail=str(error))
        if self.workers.failure:
            raise self.workers.failure

    def ask[T](self, question: Callable[[Station], T]) -> T:
        """Has the core's thread do it between two frames."""
        future: Future[T] = Future()

        def answer() -> None:
            try:
                result = question(self._station)
            except SorterError as error:
                future.set_exception(error)
            else:
                self.snapshot = self._station.snapshot()  # first, so that the caller sees its own change
                future.set_result(result)

        self._requests.append(answer)
        self._wake_core.set()
        try:
            return future.result(CORE_TIMEOUT_S)
        except TimeoutError:
            raise SorterError("The station is stopping.") from None

    def set_teaching(self, is_teaching: bool) -> None:
        self.ask(lambda station: station.set_teaching(is_teaching))

    def check_lane(self, lane: int | None) -> None:
        if lane not in (None, *(lanes := sorted(gate.lane for gate in self.config.gates))):
            raise BadInputError(f"Lane {lane} has no gate. Use one of {lanes}.")

    def lane_cleared(self, lane: int) -> None:
        self.ask(lambda station: self.journal_writer.add(LaneCleared(lane, station.lane_cleared(lane))))

    def rename_in_lanes(self, product: str, name: str) -> None:
        def rename(station: Station) -> None:
            for lane in station.lanes.rename(product, name):
                self.journal_writer.add(LaneCleared(lane, {product}, name))

        self.ask(rename)

    def save_black_box(self) -> object:
        return self.ask(lambda _: self._save_black_box("request")).result()

    def reload(self, edit: Callable[[Callable[[StationConfig], Any]], object] | None = None) -> None:
        """Takes new routes or a new model. `edit` changes the file first, once the check it is given has passed."""
        loaded = []

        def check(config: StationConfig) -> None:
            config = self._with_override(config)
            if fixed := [
                key for key, value in config if key not in LIVE_SETTINGS and value != getattr(self.config, key)
            ]:
                raise BadInputError(f"`{fixed[0]}` has changed in the station file, and that needs a restart.")
            loaded.append((config, load_plan(config)))

        with self._reloading:
            self.journal_writer.keeper.folder.check_in_place()
            if edit:
                edit(check)
            else:
                check(load_station(self.state.station_file))
            config, plan = loaded[-1]
            self.ask(lambda station: station.change(plan))
            self.config = config
            self.warnings.pop(Fault.BAD_RELOAD, None)
        log.info("reloaded", model=plan.model)

    def reload_or_warn(self) -> None:
        try:
            self.reload()
        except (SorterError, OSError) as error:
            self.warnings[Fault.BAD_RELOAD] = str(error)

    def _with_override(self, config: StationConfig) -> StationConfig:
        return config.model_copy(update={"model": self.model_override or config.model})

    def _report(self, fault_log: FaultLog, on_record: Callable[[int, Record], object]) -> None:
        writer, now_s = self.journal_writer, time.monotonic()
        while self._fault_changes:
            fault_log.tell(self._fault_changes.popleft())
        while writer.recorded:
            record_id, record = writer.recorded.popleft()
            self.counts[record.item.identification.product, record.lane, record.reason] += 1
            self.proofs[record.verified] += 1
            on_record(record_id, record)
        ids_by_lanes: dict[tuple[int, ...], list[int]] = {}
        while writer.recalled:
            record_id, lanes = writer.recalled.popleft()
            ids_by_lanes.setdefault(lanes, []).append(record_id)
        for lanes, ids in ids_by_lanes.items():
            log.warning("recall", ids=ids, check_lanes=lanes)
        if self._errors and now_s - self._error_logged_s > ERROR_EVERY_S:
            self._error_logged_s = now_s
            log.error("picture failed", trace="".join(traceback.format_exception(self._errors.pop())))

    def _run_core(self) -> Iterator[None]:
        try:
            while not self.is_stopping:
                self._cycle()
                if Fault.PLC_IN_USE in self.snapshot.faults and not self.snapshot.was_connected:
                    raise BadInputError(PLC_IN_USE)  # its exit code keeps systemd from trying again and again
                yield
            self._station.begin_shutdown()
            deadline_s = time.monotonic() + SHUTDOWN_S
            while not self._station.is_settled and time.monotonic() < deadline_s:
                self._cycle()
                yield
        finally:
            self._station.finish()
            self._hand_over(time.monotonic(), {})

    def _is_cycle_due(self) -> bool:
        return self._schedule.is_due(time.monotonic(), has_frame=bool(self._frames), has_reading=bool(self._readings))

    def _cycle(self) -> None:
        while not (self._requests or self._is_cycle_due()):
            self._wake_core.wait(self._schedule.due_s - time.monotonic())
            self._wake_core.clear()
        station, began_s = self._station, time.monotonic()
        while self._requests:
            self._requests.popleft()()
        while self._readings:
            if isinstance(reading := self._readings.popleft(), DeviceError):
                station.on_link_error(reading)
            else:
                self._box.keep_reading(reading)
                station.on_reading(reading)
        frame = self._frames.popleft() if self._frames else None
        if frame and not self.is_stopping:
            station.on_frame(frame)
        if camera_error := self._camera_error:
            station.on_camera_error(camera_error)
        output = station.cycle(time.monotonic(), self.warnings.copy() | self._reject_rate.warnings(began_s))
        if self._schedule.note_cycle(output, time.monotonic()):
            self._wake_link.set()
        self.snapshot = station.snapshot()
        self.is_sorting = _is_sorting(self.snapshot, station.lanes.held)
        now_s = time.monotonic()
        if frame:
            self.timings.frames_s.append(now_s - began_s)
        self._hand_over(now_s, station.faults)
        if self.last_result:
            self.timings.note_commands(output.unacknowledged, self.last_result.frame.arrived_s, station.plc.status_at_s)

    def _hand_over(self, now_s: float, faults: dict[Fault, str]) -> None:
        """The record-keeping, which comes once the link has been woken for any command."""
        for result in self._results:
            try:
                self._box.keep_result(result)
            except Exception as error:  # noqa: BLE001 - the black box can do without one picture
                self._errors.append(error)
            self.last_result = result
        self._results.clear()
        for outcome in self._station.take_outcomes():
            self._box.keep_outcome(outcome)
            self._reject_rate.add(outcome, now_s)
            self.journal_writer.add(outcome)
            if self.on_outcome:
                self.on_outcome(outcome)
        for finding in self._station.take_findings():  # after the outcomes, since a recall may be about them
            self.journal_writer.add(finding)
        if faults != self._faults:
            self._note_faults(now_s, faults)
        if self._landmarks is None and (landmarks := self._shift_monitor.landmarks):
            self._landmarks = landmarks
            if len(landmarks.patches):
                self.journal_writer.later(partial(self.state.keep_landmarks, self.config, landmarks))

    def _note_faults(self, now_s: float, faults: dict[Fault, str]) -> None:
        before, self._faults = self._faults, faults
        for change in changes_between(before, faults, now_s):
            fault, detail, _ = change
            self.journal_writer.add(change)
            if not self.is_stopping:  # the journal must end each fault, but it has not cleared
                self._fault_changes.append(change)
            is_grave = detail is not None and FAULTS[fault].effect in (Effect.STOP, Effect.REJECT_ALL)
            if is_grave and self._box.has_seen_belt and now_s - self._boxed_s[fault] > BLACK_BOX_EVERY_S:
                self._boxed_s[fault] = now_s
                self._save_black_box(fault)

    def _save_black_box(self, cause: str) -> Future[object]:
        circumstances = Circumstances.of(
            self.config, self._station.plan.model, self._station.lanes.contents(), self.snapshot.is_teaching
        )
        return self.journal_writer.keep_black_box(cause, partial(pack, self._box.snapshot(), circumstances))

    def _run_camera(self) -> Iterator[None]:
        while not self.is_stopping:
            try:
                with closing(self._camera.frames()) as frames:
                    for frame in frames:
                        self.timings.frames += 1
                        self._camera_error = ""
                        if self._schedule.wants(frame):
                            self.timings.dropped += len(self._frames) == self._frames.maxlen
                            self._frames.append(replace(frame, arrived_s=time.monotonic()))
                            self._wake_core.set()
                        yield
                        if self.is_stopping:
                            break
                self.stop()
            except DeviceError as error:
                self._camera_error = str(error)
                time.sleep(RETRY_S)
                yield

    def _run_link(self) -> Iterator[None]:
        with closing(Modbus(self.config.plc)) as bus:
            link, failures = link_for(self.config, bus, time.monotonic), 0
            while not self._has_stopped:
                self._wake_link.wait(link.wait_s(self._schedule.output))
                self._wake_link.clear()
                try:
                    if reading := link.step(self._schedule.output):
                        self._readings.append(reading)
                        failures = 0
                        if self._is_cycle_due():
                            self._wake_core.set()
                except DeviceError as error:
                    self._readings.append(error)
                    failures += 1
                    time.sleep(RETRY_S * (failures > 2))  # one lost reply must not cost a carton
                yield
            if self.config.relay:
                with suppress(DeviceError):
                    link.step(Output())  # brings home any gate that is out


def _is_sorting(snapshot: Snapshot, held_products: set[str]) -> bool:
    """Do cartons get to their lanes, as far as the station can tell?"""
    if snapshot.is_teaching or Fault.REJECT_RATE in snapshot.faults:
        return False
    if any(FAULTS[fault].effect in (Effect.STOP, Effect.REJECT_ALL) for fault in snapshot.faults):
        return False
    routes = snapshot.plan.routes.items()
    return any(product not in held_products and lane not in snapshot.lanes_full for product, lane in routes)
