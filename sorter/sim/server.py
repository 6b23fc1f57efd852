"""Serves a line in real time on loopback: its PLC over Modbus TCP, and its camera over a plain socket."""

import asyncio
import logging
import socket
import struct
import threading
import time
from contextlib import suppress

from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from sorter.errors import BadInputError
from sorter.sim.line import Line
from sorter.sim.plc import COMMAND_AT, REGISTERS

LOOPBACK = "127.0.0.1"
FRAME_HEADER = struct.Struct("<dII")  # exposure time on the monotonic clock, height, width
# On a slow or busy machine the belt slows down, until it moves no more than this share of the view a frame.
MOST_TRAVEL = 0.08

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


class LineServer:
    """The line's time is the real time, but it is only worked out when someone looks."""

    def __init__(self, line: Line, plc_port: int = 0, camera_port: int = 0) -> None:
        self._line = line
        self._lock = threading.Lock()
        self._start_s = time.monotonic()
        self._frame_at_s: float | None = None
        self._frame_gap_s = 0.0
        self._started = False
        loop = asyncio.new_event_loop()
        try:
            listener = socket.create_server((LOOPBACK, camera_port))
            self.plc_port = loop.run_until_complete(self._serve_plc(plc_port))
        except (OSError, RuntimeError) as error:
            raise BadInputError(f"Port {plc_port} or {camera_port} is in use. Stop the other simulator.") from error
        self.camera_port: int = listener.getsockname()[1]
        threading.Thread(target=loop.run_forever, daemon=True).start()
        threading.Thread(target=self._serve_camera, args=[listener], daemon=True).start()

    def is_finished(self) -> bool:
        with self._lock:
            self._catch_up()
            return self._line.finished

    def _catch_up(self) -> float:
        now_s = time.monotonic() - self._start_s
        self._line.advance_to(now_s)
        if self._frame_at_s is not None:
            gap_s = max(self._frame_gap_s, (now_s - self._frame_at_s) / 2, 1e-3)
            nominal_gap_s = 1 / self._line.scenario.camera.frames_per_s
            most_mm = max(
                MOST_TRAVEL * self._line.scenario.camera.view_mm,
                1.5 * nominal_gap_s * self._line.scenario.belt.speed_mm_s,
            )
            self._line.speed_limit_mm_s = most_mm / gap_s
            if self._line.plc.session and not self._started:  # the operator waits for the station
                self._line.start()
                self._started = True
        return now_s

    async def _serve_plc(self, port: int) -> int:
        async def on_access(
            function: int,
            first: int,
            address: int,
            count: int,
            registers: list[int],
            written: list[int] | list[bool] | None,
        ) -> None:
            with self._lock:
                self._catch_up()
                if written is not None and address >= COMMAND_AT:
                    self._line.plc.registers[address : address + count] = written
                registers[:REGISTERS] = self._line.plc.registers

        device = SimDevice(1, [SimData(0, count=REGISTERS, datatype=DataType.REGISTERS)], action=on_access)
        self._modbus = ModbusTcpServer(device, address=(LOOPBACK, port))
        await self._modbus.serve_forever(background=True)
        return int(self._modbus.transport.sockets[0].getsockname()[1])  # type: ignore[attr-defined]

    def _serve_camera(self, listener: socket.socket) -> None:
        while True:
            with listener.accept()[0] as link, suppress(OSError):
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while link.recv(1):
                    self._send_frame(link)

    def _send_frame(self, link: socket.socket) -> None:
        period_s = 1 / self._line.scenario.camera.frames_per_s
        moment = None
        while moment is None:
            time.sleep(-time.monotonic() % period_s)
            with self._lock:
                moment = self._line.moment(self._catch_up())
        gap_s = moment.time_s - (self._frame_at_s or moment.time_s)
        self._frame_gap_s += 0.1 * (gap_s - self._frame_gap_s)
        self._frame_at_s = moment.time_s
        frame = self._line.camera.draw(moment)
        link.sendall(FRAME_HEADER.pack(self._start_s + moment.time_s, *frame.shape[:2]))
        link.sendall(frame.data.cast("B"))
