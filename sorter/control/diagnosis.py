"""Which fault a link's error, or a PLC's stop bits, amount to."""

from sorter.control.messages import Status, Stop
from sorter.errors import NoFailsafeError, SorterError, WrongMapError
from sorter.faults import Fault

STOP_FAULTS = {Stop.JAM: Fault.JAM, Stop.GATE_STUCK: Fault.GATE_STUCK, Stop.ENCODER: Fault.ENCODER}


def link_fault(error: SorterError) -> Fault:
    if isinstance(error, WrongMapError):
        return Fault.WRONG_MAP
    return Fault.NO_FAILSAFE if isinstance(error, NoFailsafeError) else Fault.NO_PLC


def stop_faults(status: Status) -> dict[Fault, str]:
    where = f"lane {status.stop_lane}" if status.stop_lane else ""
    faults = {fault: where for stop, fault in STOP_FAULTS.items() if stop & status.stop_bits}
    others = [str(stop.name) for stop in Stop if stop & status.stop_bits and stop not in STOP_FAULTS]
    if others or not faults:
        faults[Fault.LINE_STOPPED] = ", ".join(others).lower().replace("_", " ")
    return faults
