"""Modbus over TCP, a serial port, or a serial gateway. The station's only use of pymodbus."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from pymodbus import FramerType
from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.exceptions import ModbusException
from pymodbus.pdu import ModbusPdu, PDUexception

from sorter.config.devices import PlcConfig
from sorter.errors import DeviceError, WrongMapError

LONGEST_EXCHANGE_BYTES = 64
ILLEGAL_ADDRESS = 2

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it would log each failed try; we log a fault once


def reply_timeout_s(config: PlcConfig) -> float:
    """For a reply, beyond its bytes' own time."""
    return 0.1 + 3 * config.scan_ms / 1000


class Bus(Protocol):
    """Every failure is a DeviceError. Nothing is tried twice: the handshake decides what is sent again."""

    byte_s: float  # on a serial line

    def read_registers(self, address: int, count: int) -> list[int]: ...

    def write_registers(self, address: int, values: list[int]) -> None: ...

    def read_coils(self, address: int, count: int) -> list[bool]: ...

    def read_inputs(self, address: int, count: int) -> list[bool]: ...

    def write_coils(self, address: int, values: list[bool]) -> None: ...


class _TcpClient(ModbusTcpClient):
    # As in pymodbus's own TLS client. Otherwise each request passes through an event loop in a thread of its own,
    # at twice the processor time.
    _run_async = False


class Modbus:
    """It never uses the single writes, whose replies look just like an adapter's echo."""

    def __init__(self, config: PlcConfig) -> None:
        bits = 9 + (config.parity != "none") + config.stop_bits
        self.byte_s = bits / config.baud if config.baud and config.link != "tcp" else 0.0
        self._config, self._unit = config, config.unit_id
        slowest_byte_s = self.byte_s or (config.link != "tcp") * bits / 9600
        timeout_s = reply_timeout_s(config) + LONGEST_EXCHANGE_BYTES * slowest_byte_s
        self._sent = b""
        self._client: ModbusSerialClient | ModbusTcpClient
        if config.device and config.baud and config.link == "rtu":
            self._client = ModbusSerialClient(
                config.device,
                baudrate=config.baud,
                parity=config.parity[0].upper(),
                stopbits=config.stop_bits,
                timeout=timeout_s,
                retries=0,
                trace_packet=self._without_echo,
            )
        else:
            framer = FramerType.SOCKET if config.link == "tcp" else FramerType.RTU
            self._client = _TcpClient(
                config.host or "",
                port=config.port,
                framer=framer,
                timeout=timeout_s,
                retries=0,
                trace_packet=self._without_echo,
            )

    def read_registers(self, address: int, count: int) -> list[int]:
        reply = self._ask(
            3, address, lambda: self._client.read_holding_registers(address, count=count, device_id=self._unit)
        )
        if len(reply.registers) != count:
            raise DeviceError(f"It sent {len(reply.registers)} registers in place of {count}.")
        return list(reply.registers)

    def write_registers(self, address: int, values: list[int]) -> None:
        self._ask(16, address, lambda: self._client.write_registers(address, values, device_id=self._unit))

    def read_coils(self, address: int, count: int) -> list[bool]:
        return _bits(
            self._ask(1, address, lambda: self._client.read_coils(address, count=count, device_id=self._unit)), count
        )

    def read_inputs(self, address: int, count: int) -> list[bool]:
        reply = self._ask(
            2, address, lambda: self._client.read_discrete_inputs(address, count=count, device_id=self._unit)
        )
        return _bits(reply, count)

    def write_coils(self, address: int, values: list[bool]) -> None:
        self._ask(15, address, lambda: self._client.write_coils(address, list(values), device_id=self._unit))

    def close(self) -> None:
        self._client.close()

    def _ask(self, function: int, address: int, request: Callable[[], ModbusPdu]) -> ModbusPdu:
        if not self._client.connect():
            raise DeviceError(self._why_not_open())
        try:
            reply = request()
        except (ModbusException, OSError) as error:
            self.close()  # on a fresh connection, a late reply cannot be taken for the next one
            raise DeviceError(f"Unit {self._unit} does not reply. Check plc.unit_id and plc.link.") from error
        if reply.function_code & 0x7F != function or (reply.function_code in (15, 16) and reply.address != address):
            self.close()
            raise DeviceError("A reply was meant for an earlier request.")
        if isinstance(reply, PDUexception):
            if reply.exception_code == ILLEGAL_ADDRESS:
                raise WrongMapError(f"The device has no such range at address {address}.")
            raise DeviceError(f"Modbus exception {reply.exception_code}. Check plc.unit_id.")
        return reply

    def _without_echo(self, is_sending: bool, data: bytes) -> bytes:
        """Some RS-485 adapters repeat what they send. No reply to our requests begins with the whole request."""
        if is_sending:
            self._sent = data
            return data
        return b"" if self._sent.startswith(data) else data.removeprefix(self._sent)

    def _why_not_open(self) -> str:
        config = self._config
        if config.link != "rtu":
            return f"Nothing accepts a connection at {config.host}, port {config.port}."
        if not Path(config.device or "").exists():
            return f"There is no serial port {config.device}."
        return f"{config.device} cannot be opened. Is it free, is this user in the group dialout, is plc.parity right?"


def _bits(reply: ModbusPdu, count: int) -> list[bool]:
    if len(reply.bits) < count:
        raise DeviceError(f"It sent {len(reply.bits)} bits in place of {count}.")
    return list(reply.bits[:count])
