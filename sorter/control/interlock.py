"""No gate fires on a guess: what follows when the line stops, or the position or the picture cannot be trusted."""

from collections.abc import Iterable

from sorter.belt.position import BeltEvent
from sorter.control.diagnosis import PlcMonitor
from sorter.control.dispatch import Dispatcher
from sorter.control.gates import Gates
from sorter.control.messages import Stop
from sorter.records import Reason


class Interlock:
    def __init__(self, dispatcher: Dispatcher, gates: Gates, plc: PlcMonitor, view_mm: float) -> None:
        self.belt_mm = 0.0  # at the last frame
        self._dispatcher, self._gates, self._plc, self._half_mm = dispatcher, gates, plc, view_mm / 2

    def distrust_view(self, reason: Reason) -> None:
        """All that the camera has seen so far goes to reject, unless it has its command already."""
        self._dispatcher.distrust(self.belt_mm + self._half_mm, reason)

    def recall_view(self, reason: Reason) -> None:
        """The same, and the commands for what is still in view are taken back."""
        self.distrust_view(reason)
        self._dispatcher.recall(self.belt_mm - self._half_mm, reason)

    def stop(self, cause: Stop, now_s: float) -> None:
        """An I/O module cannot stop the line, but its gates come home."""
        self._plc.note_stop(cause, now_s)
        self.distrust_view(Reason.LINE_STOPPED)
        if self._gates.is_open and self._plc.status and not self._plc.status.stop_bits:
            self._dispatcher.hear(self._gates.stop(cause))

    def heed(self, events: Iterable[BeltEvent], now_s: float) -> None:
        for event in events:
            match event:
                case BeltEvent.JUMPED | BeltEvent.STALLED:
                    self.stop(Stop.ENCODER, now_s)
                case BeltEvent.NO_GRAIN:
                    self._plc.note_stop(Stop.ENCODER, now_s)
                case BeltEvent.COUNTS_VOID if self._gates.is_open and not self._gates.is_idle:
                    self._dispatcher.hear(self._gates.flush())
                case BeltEvent.BREAK:
                    self.distrust_view(Reason.NO_PLC)
