"""The station's core. Frames, PLC status and the time go in; the block to write and outcomes come out.

It does no I/O, so the service and the simulator run the very same logic.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches

from sorter.config.station import StationConfig
from sorter.control.dispatch import Dispatcher
from sorter.control.handshake import Handshake
from sorter.control.odometer import LONGEST_GAP_S, Odometer
from sorter.control.registers import Status, WrongMapError, decode_status
from sorter.errors import BadInputError
from sorter.records import Fault, Frame, Outcome, Reason
from sorter.vision.recognise import Recogniser
from sorter.vision.view import BeltView
from sorter.vision.watcher import Watcher

SILENCE_S = 1.0  # from the camera or the PLC, before it is a fault
BUSY_POLL_S, IDLE_POLL_S = 0.002, 0.019  # not a multiple of a usual scan, so some reads fall just after one


class Station:
    def __init__(
        self, config: StationConfig, recogniser: Recogniser, new_session: Callable[[], int], now_s: float
    ) -> None:
        _check_routes(config, recogniser.card.products)
        self.faults: dict[Fault, str] = {}  # with any detail that is known
        self.watcher = Watcher(BeltView.measured(config.belt), recogniser)
        self._config = config
        self._high_word_first = config.plc.word_order == "high-first"
        self._odometer = Odometer(config.belt.counts_per_mm)
        self._handshake = Handshake(new_session, self._high_word_first)
        self._dispatcher = Dispatcher(config, self._handshake)
        self._status: Status | None = None
        self._wrong_map = ""
        self._frame_at_s = self._status_at_s = now_s
        # Belt position less the encoder's. It is set anew after any break in the encoder's readings.
        self._anchor_mm, self._is_anchored = 0.0, False
        self._placed = (now_s, 0.0)  # the time and belt position of the last frame that the encoder placed

    @property
    def poll_s(self) -> float:
        """How soon the PLC's status is wanted again."""
        return BUSY_POLL_S if self._handshake.is_busy else IDLE_POLL_S

    @property
    def is_settled(self) -> bool:
        """Has the PLC answered for every command?"""
        return self._handshake.is_idle

    def is_sorter_plc(self, registers: Sequence[int]) -> bool:
        try:
            decode_status(registers, self._high_word_first)
        except WrongMapError:
            return False
        return True

    def on_frame(self, frame: Frame) -> None:
        self._frame_at_s = frame.time_s
        encoder_mm = self._odometer.position_mm(frame.time_s - self._config.camera.delay_ms / 1000)
        belt_mm = None  # the picture's own motion will do for keeping records, though not for firing gates
        if encoder_mm is not None:
            if not self._is_anchored:
                self._distrust_view(Reason.NO_PLC)
                self._anchor_mm, self._is_anchored = self.watcher.belt_mm - encoder_mm, True
            belt_mm = encoder_mm + self._anchor_mm
            self._placed = (frame.time_s, belt_mm)
        elif self._is_anchored:
            placed_s, placed_mm = self._placed
            if frame.time_s - placed_s < LONGEST_GAP_S:
                return  # a passing gap in the readings: the belt in this frame counts as not seen
            belt_mm = placed_mm + self._odometer.speed_mm_s * (frame.time_s - placed_s)
            self._is_anchored = False
        if not self._is_anchored:
            self._distrust_view(Reason.NO_PLC)
        for sighting in self.watcher.see(frame, belt_mm):
            self._dispatcher.take(sighting)

    def on_status(self, registers: Sequence[int], received_s: float) -> None:
        try:
            status = decode_status(registers, self._high_word_first)
        except WrongMapError as error:
            self._wrong_map, self._status_at_s = str(error), received_s
            self._start_afresh()
            return
        before, self._status, self._wrong_map = self._status, status, ""
        if before and status.clock_ms == before.clock_ms:
            return  # the same scan again, or a PLC whose program has stopped
        self._status_at_s = received_s
        plc_restarted = self._handshake.is_open and before is not None and status.session != before.session
        if plc_restarted or not self._odometer.add(status.clock_ms, status.encoder, received_s):
            self._start_afresh()
        self._dispatcher.hear(self._handshake.on_status(status))
        if not self._handshake.is_open:
            self._distrust_view(Reason.NO_PLC)
        elif status.stop_bits or (before and status.stop_count != before.stop_count):
            self._distrust_view(Reason.LINE_STOPPED)

    def cycle(self, now_s: float) -> list[int] | None:
        """Plans, and returns the command block to write. The heartbeat in it advances only here."""
        self._find_faults(now_s)
        if Fault.NO_PLC in self.faults:
            self._lose_position()
        encoder_mm = self._odometer.position_mm(now_s)
        if encoder_mm is not None and self._is_anchored and self._status:
            belt_mm, speed_mm_s = encoder_mm + self._anchor_mm, self._odometer.speed_mm_s
            self._dispatcher.plan(self.watcher.obstacles, belt_mm, speed_mm_s, self._to_count, self._status.stop_count)
        return self._handshake.block(sum(1 << bit for bit, fault in enumerate(Fault) if fault in self.faults))

    def begin_shutdown(self) -> None:
        """Sends all that is on its way to reject. Keep cycling until settled, to learn what had fired."""
        self._dispatcher.distrust(math.inf, Reason.NO_PLC)
        for sighting in self.watcher.finish():
            self._dispatcher.take(sighting)
        if self._handshake.is_open:
            self._dispatcher.hear(self._handshake.flush())

    def finish(self) -> None:
        """Gives every item that is still open its outcome."""
        self.begin_shutdown()
        self._dispatcher.hear(self._handshake.abandon())

    def take_outcomes(self) -> list[Outcome]:
        outcomes, self._dispatcher.outcomes = self._dispatcher.outcomes, []
        return [replace(outcome, encoder=self._to_count(sum(outcome.sighting.span) / 2)) for outcome in outcomes]

    def _to_count(self, belt_mm: float) -> int:
        return round((belt_mm - self._anchor_mm) * self._config.belt.counts_per_mm) % 2**32

    def _distrust_view(self, reason: Reason) -> None:
        self._dispatcher.distrust(self.watcher.belt_mm + self._config.belt.length_mm / 2, reason)

    def _lose_position(self) -> None:
        self._odometer.reset()
        self._is_anchored = False
        self._distrust_view(Reason.NO_PLC)

    def _start_afresh(self) -> None:
        self._dispatcher.hear(self._handshake.abandon())
        self._lose_position()

    def _find_faults(self, now_s: float) -> None:
        no_plc = now_s - self._status_at_s > SILENCE_S
        present = {
            Fault.NO_FRAMES: now_s - self._frame_at_s > SILENCE_S,
            Fault.BLIND: self.watcher.is_blind,
            Fault.NO_PLC: no_plc,
            Fault.WRONG_MAP: self._wrong_map and not no_plc,
            Fault.LINE_STOPPED: self._status and self._status.stop_bits and not no_plc,
        }
        self.faults = {
            fault: self._wrong_map if fault is Fault.WRONG_MAP else "" for fault, holds in present.items() if holds
        }


def _check_routes(config: StationConfig, products: list[str]) -> None:
    for product in config.routes:
        if product not in products:
            close = get_close_matches(product, products, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"It knows: {', '.join(products)}."
            raise BadInputError(f"The station file routes {product}, which the model does not know. {advice}")
