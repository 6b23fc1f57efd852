"""Takes a camera's own timestamps to the monotonic clock, and says how far off the result may be."""

from collections import deque

DRIFT = 1e-3  # how much slower than ours the camera's clock may run
SPREAD_OVER_S = 1.0
SCALE_OVER_S = 0.25


class CameraClock:
    """A frame cannot arrive before it is taken, so the quickest frames tie the two clocks together.

    A frame that was held up keeps its own time. A stamp that repeats, goes back or is missing gives way to the arrival.
    """

    def __init__(self, tick_s: float | None) -> None:
        """Without `tick_s`, a tick's length is measured. Arrivals must then be noted where no stall can delay them."""
        self._tick_s, self._is_scale_known = tick_s, tick_s is not None
        self._first: tuple[float, float] | None = None  # ticks and arrival, since the stamps have been in order
        self._last: tuple[float, float, float] | None = None  # ticks, time and arrival
        self._interval_s = 0.0
        self._lags: deque[tuple[float, float]] = deque()

    def stamp(self, ticks: float, arrived_s: float) -> tuple[float, float]:
        """The frame's time and its uncertainty."""
        time_s, lag_s = arrived_s, 0.0
        if self._last:
            last_ticks, last_s, last_arrived_s = self._last
            interval_s = arrived_s - last_arrived_s
            self._interval_s += (
                0.1 * (min(interval_s, 3 * self._interval_s) - self._interval_s) if self._interval_s else interval_s
            )
            if ticks <= last_ticks or last_ticks == 0:
                self._first, lag_s = None, abs(interval_s - self._interval_s)  # uneven arrival is all there is to go by
            elif tick_s := self._scale(ticks, arrived_s):
                time_s = min(arrived_s, last_s + (ticks - last_ticks) * tick_s * (1 + DRIFT))
                lag_s = arrived_s - time_s
        self._first, self._last = self._first or (ticks, arrived_s), (ticks, time_s, arrived_s)
        self._lags.append((arrived_s, lag_s))
        while self._lags[0][0] < arrived_s - SPREAD_OVER_S:
            self._lags.popleft()
        return time_s, sorted(lag_s for _, lag_s in self._lags)[len(self._lags) * 9 // 10]

    def _scale(self, ticks: float, arrived_s: float) -> float | None:
        if not self._is_scale_known and self._first and arrived_s - self._first[1] > SCALE_OVER_S and self._last:
            tick_s = (arrived_s - self._first[1]) / (ticks - self._first[0])
            if self._tick_s and not 0.8 < tick_s / self._tick_s < 1.25:  # the camera's clock has leapt
                self._first = self._tick_s = None
            else:
                self._tick_s = tick_s
        return self._tick_s
