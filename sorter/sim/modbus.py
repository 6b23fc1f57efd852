"""The device's end of Modbus, byte by byte, so that the wire can be slow, lose things and echo.

It owes nothing to the library that the station uses, so that a quirk of that library cannot cancel itself out.
"""

import os
import select
import struct
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from sorter.sim.controller import Controller
from sorter.sim.line import Line

UNIT = 1
BAD_FUNCTION, BAD_ADDRESS = 1, 2
BITS_A_BYTE = 11
RTU_SILENCE_S = 0.02  # after which half a request is forgotten

Access = Callable[[], AbstractContextManager[Line]]


def answer(controller: Controller, request: bytes) -> bytes:
    function, (address, count) = request[0], struct.unpack_from(">HH", request.ljust(5, b"\0"), 1)
    try:
        if function in (1, 2):
            bits = (controller.read_coils if function == 1 else controller.read_inputs)(address, count)
            data = sum(bit << place for place, bit in enumerate(bits)).to_bytes((count + 7) // 8, "little")
        elif function in (3, 4):
            data = struct.pack(f">{count}H", *controller.read_registers(address, count))
        elif function == 15:
            packed = int.from_bytes(request[6:], "little")
            controller.write_coils(address, [bool(packed >> place & 1) for place in range(count)])
            return request[:5]
        elif function == 16:
            controller.write_registers(address, list(struct.unpack_from(f">{count}H", request, 6)))
            return request[:5]
        else:
            return bytes([function | 0x80, BAD_FUNCTION])
    except IndexError, struct.error:
        return bytes([function | 0x80, BAD_ADDRESS])
    return bytes([function, len(data)]) + data


def with_crc(frame: bytes) -> bytes:
    crc = 0xFFFF
    for byte in frame:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xA001 * (crc & 1)
    return frame + crc.to_bytes(2, "little")


def serve(descriptor: int, access: Access, is_rtu: bool, baud: int | None, echoes: bool) -> None:
    """Answers requests until the other end closes. With a baud rate, bytes take their time."""
    pending, byte_s = b"", BITS_A_BYTE / baud if baud else 0
    while True:
        if pending and is_rtu and not select.select([descriptor], [], [], RTU_SILENCE_S)[0]:
            pending = b""
        if not (received := os.read(descriptor, 512)):
            return
        pending += received
        while len(pending) >= 8 and len(pending) >= (length := _length(pending, is_rtu)):
            frame, pending = pending[:length], pending[length:]
            _paced(descriptor if echoes else None, frame, byte_s)
            unit, request = (frame[0], frame[1:-2]) if is_rtu else (frame[6], frame[7:])
            if unit != UNIT or not request or (is_rtu and with_crc(frame[:-2]) != frame):
                continue
            if reply := _through_the_wire(access, request):
                header = b"" if is_rtu else frame[:4] + struct.pack(">H", 1 + len(reply))
                reply = bytes([unit]) + reply
                _paced(descriptor, with_crc(reply) if is_rtu else header + reply, byte_s)


def _length(start: bytes, is_rtu: bool) -> int:
    if not is_rtu:
        return max(8, 6 + int.from_bytes(start[4:6]))
    return 9 + start[6] if start[1] in (15, 16) else 8


def _paced(descriptor: int | None, frame: bytes, byte_s: float) -> None:
    start_s, chunk = time.monotonic(), max(1, round(0.001 / byte_s)) if byte_s else len(frame)
    for sent in range(0, len(frame), chunk):
        if byte_s:
            time.sleep(max(0, start_s + min(sent + chunk, len(frame)) * byte_s - time.monotonic()))
        if descriptor is not None:
            os.write(descriptor, frame[sent : sent + chunk])


def _through_the_wire(access: Access, request: bytes) -> bytes | None:
    with access() as line:
        if line.injector.lasts("link_down"):
            return None
        mishap = line.injector.wire_mishap(is_command=request[0] == 16 and request[16:18] not in (b"", b"\0\0"))
        if not mishap or mishap.kind != "half_write":
            reply = answer(line.plc, request)
        else:
            answer(line.plc, request[:3] + struct.pack(">H", request[4] // 2) + request[5:])
    if mishap and mishap.kind == "half_write":
        time.sleep(3 * line.scenario.plc.scan_ms / 1000)
        with access():
            reply = answer(line.plc, request)
    elif mishap and mishap.kind == "late_reply":
        time.sleep(mishap.for_s)
    return None if mishap and mishap.kind == "lost_reply" else reply
