"""No gate fires on a guess: what follows when the line stops, or the position or the picture cannot be trusted."""

import math
from collections.abc import Iterable

from sorter.belt.events import BeltEvent
from sorter.config.station import StationConfig
from sorter.control.diagnosis import PlcMonitor
from sorter.control.dispatch import Dispatcher
from sorter.control.gates import Gates
from sorter.control.messages import Stop
from sorter.control.proof import Verifier
from sorter.faults import Fault
from sorter.records import Reason

STOP_FOR = {
    Fault.ENCODER: Stop.ENCODER,
    Fault.CAMERA_DELAY: Stop.ENCODER,
    Fault.LINE_STOPPED: Stop.BELT_RAN_BACK,
}  # any other is a jam to the PLC


class Interlock:
    def __init__(
        self, config: StationConfig, dispatcher: Dispatcher, gates: Gates, plc: PlcMonitor, verifier: Verifier
    ) -> None:
        self.belt_mm = 0.0  # at the last frame
        self._dispatcher, self._gates, self._plc, self._verifier = dispatcher, gates, plc, verifier
        self._half_mm, self._has_plc = config.belt.length_mm / 2, config.relay is None

    def distrust_view(self, reason: Reason) -> None:
        """All that the camera has seen so far goes to reject, unless it has its command already."""
        self._dispatcher.distrust(self.belt_mm + self._half_mm, reason)
        self._verifier.distrust(self.belt_mm + self._half_mm)

    def recall_view(self, reason: Reason) -> None:
        """The same, and the commands for what is still in view are taken back."""
        self.distrust_view(reason)
        self._dispatcher.recall(self.belt_mm - self._half_mm, reason)

    def stop(self, fault: Fault, now_s: float, detail: str = "") -> None:
        """The gates come home. An I/O module stops the line only if it has a coil for that."""
        self._plc.note_stop(fault, detail, now_s)
        self.distrust_view(Reason.LINE_STOPPED)
        if fault in (Fault.ENCODER, Fault.CAMERA_DELAY, Fault.JAM):
            self._verifier.note_misplaced(self.belt_mm, fault is Fault.JAM)
        if self._gates.is_open and self._plc.status and not (self._has_plc and self._plc.status.stop_bits):
            self._dispatcher.hear(self._gates.stop(STOP_FOR.get(fault, Stop.JAM)))

    def heed(self, events: Iterable[BeltEvent], now_s: float) -> None:
        for event in events:
            match event:
                case BeltEvent.JUMPED:
                    self.stop(Fault.ENCODER, now_s, "Its count has jumped.")
                case BeltEvent.STALLED | BeltEvent.SLIPPED:
                    self.stop(Fault.ENCODER, now_s, "The picture shows other travel than it has counted.")
                case BeltEvent.SUSPECTED if not self._gates.is_idle:
                    self.stop(Fault.ENCODER, now_s, "If `drift` or `camera_delay` follows, it was the camera's delay.")
                case BeltEvent.SUSPECTED | BeltEvent.FRAMES_SHIFTED:
                    self.recall_view(Reason.SELF_CHECK)
                case BeltEvent.STILL_SHIFTED:
                    self.stop(Fault.CAMERA_DELAY, now_s)
                case BeltEvent.DELAY_CORRECTED | BeltEvent.UNWATCHED:
                    self.distrust_view(Reason.SELF_CHECK)
                    self._dispatcher.recall(-math.inf, Reason.SELF_CHECK)
                case BeltEvent.WAS_UNWATCHED:
                    self._verifier.note_misplaced(self.belt_mm, is_jam=False)
                case BeltEvent.RAN_BACK if not self._has_plc:  # a PLC sees that for itself
                    self.stop(Fault.LINE_STOPPED, now_s, "belt ran back")
                case BeltEvent.NO_GRAIN:
                    self._plc.note_stop(Fault.ENCODER, "", now_s)
                case BeltEvent.COUNTS_VOID if self._gates.is_open and not self._gates.is_idle:
                    self._dispatcher.hear(self._gates.flush())
                case BeltEvent.BREAK:
                    self.distrust_view(Reason.NO_PLC)
