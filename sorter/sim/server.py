"""Serves a line in real time on loopback: its PLC over Modbus, and its camera over a plain socket."""

import os
import socket
import struct
import threading
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sorter.errors import BadInputError
from sorter.records import Array
from sorter.sim import modbus
from sorter.sim.line import Line

LOOPBACK = "127.0.0.1"
FRAME_HEADER = struct.Struct("<dII")  # exposure time on the monotonic clock, height, width
# On a slow or busy machine the belt slows down, until it moves no more than this share of the view a frame.
MOST_TRAVEL = 0.08


class LineServer:
    """The line's time is the real time, but it is only worked out when someone looks."""

    def __init__(self, line: Line, plc_port: int = 0, camera_port: int = 0) -> None:
        self._line = line
        self._lock, self._drawing = threading.Lock(), threading.Lock()
        self.start_s = time.monotonic()
        self._frame_at_s: float | None = None
        self._frame_gap_s = 0.0
        self._is_closed = False
        self._listeners: list[socket.socket] = []
        self.device: str | None = None  # the pseudo-terminal of a serial link
        self.camera_port = self._listen(camera_port, self._serve_camera)
        self.plc_port = 0
        if line.scenario.plc.link == "rtu":
            ours, self._theirs = os.openpty()  # theirs stays open, so that a station may come and go
            tty.setraw(self._theirs)
            self.device = os.ttyname(self._theirs)
            _in_background(lambda: self._serve_plc(ours))
        else:
            self.plc_port = self._listen(plc_port, lambda link: self._serve_plc(link.fileno()))

    def close(self) -> None:
        with self._drawing:  # Python aborts if it exits while a thread is inside OpenCV
            self._is_closed = True
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()

    @contextmanager
    def now(self) -> Iterator[Line]:
        """The line as it is at this moment, to this thread alone."""
        with self._lock:
            line = self._line
            line.advance_to(time.monotonic() - self.start_s)
            is_wanted = line.plc.is_in_use or line.scenario.feed.target_every  # calibration opens no session
            if is_wanted and self._frame_at_s is not None and not line.injector.has_operator:
                line.start()  # the operator waits for the station
            yield line

    def is_finished(self) -> bool:
        with self.now() as line:
            return line.finished

    def next_frame(self) -> tuple[float, Array]:
        """Waits for the camera's next exposure. Returns its stamp on the monotonic clock, and the picture."""
        camera, moment = self._line.scenario.camera, None
        period_s = 1 / camera.frames_per_s
        asked_s = time.monotonic()
        while moment is None:
            time.sleep(-time.monotonic() % period_s)
            asked_s = max(asked_s, time.monotonic() - period_s)
            with self.now() as line:
                moment = line.moment(time.monotonic() - self.start_s)
        self._frame_at_s = moment.time_s
        with self._drawing:
            if self._is_closed:
                raise ConnectionAbortedError
            frame = line.camera.draw(moment)
        self._frame_gap_s += 0.1 * (min(time.monotonic() - asked_s, 0.5) - self._frame_gap_s)
        most_mm = max(MOST_TRAVEL * camera.view_mm, 1.5 * period_s * line.scenario.belt.speed_mm_s)
        line.speed_limit_mm_s = most_mm / self._frame_gap_s
        return self.start_s + line.stamp_s(moment.time_s), frame

    def _listen(self, port: int, serve: Callable[[socket.socket], None]) -> int:
        try:
            listener = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise BadInputError(f"Port {port} is in use. Stop the other simulator.") from error
        self._listeners.append(listener)

        def serve_one(link: socket.socket) -> None:
            with link:
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                serve(link)

        def accept() -> None:
            while True:
                _in_background(serve_one, listener.accept()[0])

        _in_background(accept)
        return int(listener.getsockname()[1])

    def _serve_plc(self, descriptor: int) -> None:
        plc = self._line.scenario.plc
        is_rtu = plc.link != "tcp"
        modbus.serve(descriptor, self.now, is_rtu, plc.baud if is_rtu else None, plc.echo)

    def _serve_camera(self, link: socket.socket) -> None:
        while link.recv(1):
            stamp_s, frame = self.next_frame()
            time.sleep(max(0, stamp_s - time.monotonic()))
            link.sendall(FRAME_HEADER.pack(stamp_s, *frame.shape[:2]))
            link.sendall(frame.data.cast("B"))


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    def until_hung_up() -> None:
        with suppress(OSError):
            work(*arguments)

    threading.Thread(target=until_hung_up, daemon=True).start()
