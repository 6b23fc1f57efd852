"""Listens to a station's camera and PLC for a while, without sorting. It sends the PLC nothing unless told to."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np

from sorter.belt.encoder import EncoderOdometer
from sorter.config.station import StationConfig
from sorter.control.gates import Output, Reading
from sorter.devices.camera import open_camera
from sorter.devices.modbus import Modbus
from sorter.devices.relay import link_for
from sorter.errors import DeviceError, SorterError, WrongMapError
from sorter.records import Array, Frame

TIMEOUT_S = 3.0
SESSION_LAPSES_S = 1.3  # after its last heartbeat
MOST_COUNTS_PER_MM = 1000


class PlcProbe:
    def __init__(self, config: StationConfig) -> None:
        self.readings: list[Reading] = []
        self._odometers: dict[float, EncoderOdometer] = {}  # by scale
        self._counted: Counter[float] = Counter()
        self.error: DeviceError | None = None
        self.output: Callable[[Reading | None], Output] = lambda _: Output()
        self._config, self._is_done = config, False

    @property
    def last(self) -> Reading:
        """A fresh reading."""
        asked_s = time.monotonic()
        while not self.readings or self.readings[-1].received_s < asked_s:
            if isinstance(self.error, WrongMapError) or time.monotonic() - asked_s > TIMEOUT_S:
                raise self.error or DeviceError("Its replies take too long.")
            time.sleep(0.005)
        return self.readings[-1]

    def has_other_station(self) -> bool:
        """A station that has just ended does not count."""
        while self.last.status.has_live_session:
            if time.monotonic() - self.readings[0].received_s > SESSION_LAPSES_S:
                return True
        return False

    def return_times_ms(self) -> dict[int, int]:
        """Fresh ones, by lane, with 0 for a gate that was never timed. Empty if the PLC times no gate."""
        _ = self.last, self.last, self.last  # a PLC that has them gives them from its second reading on
        seen, deadline_s = len(self.readings), time.monotonic() + TIMEOUT_S
        while any(reading.status.return_times_ms for reading in self.readings[:seen]) and time.monotonic() < deadline_s:
            _ = self.last
            for reading in self.readings[seen:]:
                if reading.status.return_times_ms:
                    return dict(enumerate(reading.status.return_times_ms, 1))
        return {}

    def odometer(self, counts_per_mm: float) -> EncoderOdometer:
        """Brought up to the readings so far."""
        if counts_per_mm not in self._odometers:
            self._odometers[counts_per_mm] = EncoderOdometer(counts_per_mm, history=None)
        odometer, readings = self._odometers[counts_per_mm], self.readings[self._counted[counts_per_mm] :]
        self._counted[counts_per_mm] += len(readings)
        for status, received_s, round_trip_s, _ in readings:
            if status.encoder is not None and not odometer.add(
                status.clock_ms, status.encoder, received_s, round_trip_s
            ):
                odometer.reset()
        return odometer

    def counts(self) -> tuple[Array, Array]:
        """Times on our clock, and the unwrapped encoder at each. It needs no scale."""
        odometer, received_s = self.odometer(MOST_COUNTS_PER_MM), self.readings[-1].received_s
        times_s = np.arange(self.readings[0].received_s, received_s, 0.005)
        counts = np.array([odometer.position_mm(time_s, 0) for time_s in times_s], float) * MOST_COUNTS_PER_MM
        return times_s[np.isfinite(counts)], counts[np.isfinite(counts)]

    def poll(self) -> None:
        with closing(Modbus(self._config.plc)) as bus:
            link, reading = link_for(self._config, bus, time.monotonic), None
            while not self._is_done:
                output = self.output(reading)
                try:
                    if reading := link.step(output):
                        self.readings.append(reading)
                    time.sleep(link.wait_s(output))
                except DeviceError as error:
                    self.error, reading = error, None
                    time.sleep(0.1)

    def close(self) -> None:
        self._is_done = True


@contextmanager
def probing_plc(config: StationConfig) -> Iterator[PlcProbe]:
    with closing(PlcProbe(config)) as probe:
        thread = threading.Thread(target=probe.poll, daemon=True)
        thread.start()
        try:
            yield probe
        finally:
            probe.close()
            thread.join(TIMEOUT_S)


def frames_for(config: StationConfig, for_s: float) -> Iterator[Frame]:
    """Stamped as the camera stamps them, with no allowance for `camera.delay_ms`."""
    first_s = None
    try:
        with closing(open_camera(config.camera).frames()) as frames:
            for frame in frames:
                first_s = first_s or time.monotonic()
                yield frame
                if time.monotonic() - first_s > for_s:
                    return
    except DeviceError as error:
        raise SorterError(
            f"The camera sends no frames: {str(error).rstrip('.')}. Check its cable, and `camera.source`."
        ) from error
