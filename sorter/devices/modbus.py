"""The Modbus TCP link to the PLC. The station's only use of pymodbus."""

import logging
from collections.abc import Callable

from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException
from pymodbus.pdu import ModbusPdu, PDUexception

from sorter.config.station import PlcConfig
from sorter.errors import DeviceError

TIMEOUT_S = 0.4

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it would log each failed try; we log a fault once


class ModbusLink:
    """Offsets count from the station file's base address."""

    def __init__(self, config: PlcConfig) -> None:
        self._base, self._unit = config.base_address, config.unit_id
        # No retries: the handshake decides what is sent again.
        self._client = ModbusTcpClient(config.host, port=config.port, timeout=TIMEOUT_S, retries=0)

    def read(self, offset: int, count: int) -> list[int]:
        reply = self._ask(
            lambda: self._client.read_holding_registers(self._base + offset, count=count, device_id=self._unit)
        )
        if len(reply.registers) != count:
            raise DeviceError(f"The PLC sent {len(reply.registers)} registers in place of {count}.")
        return list(reply.registers)

    def write(self, offset: int, registers: list[int]) -> None:
        self._ask(lambda: self._client.write_registers(self._base + offset, registers, device_id=self._unit))

    def close(self) -> None:
        self._client.close()

    def _ask(self, request: Callable[[], ModbusPdu]) -> ModbusPdu:
        try:
            reply = request()
        except (ModbusException, OSError) as error:
            self.close()  # on a fresh connection, a late reply cannot be taken for the next one
            raise DeviceError(str(error)) from error
        if isinstance(reply, PDUexception):
            raise DeviceError(f"Modbus exception {reply.exception_code}. Check plc.base_address and plc.unit_id.")
        return reply
