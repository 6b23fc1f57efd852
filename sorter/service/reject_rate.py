"""The alarm for a station that runs, but rejects most cartons."""

from collections import Counter, deque

from sorter.faults import Fault
from sorter.records import Outcome, Reason

# Each reject adds one and each sorted carton takes one away, so the sum climbs only while most are rejected.
# With 30% of rejects at random, it reaches the alarm by chance once in about 100 million cartons.
ALARM_AT, CLEAR_AT = 20, 10
IDLE_S = 600  # with no carton, after which nothing is being rejected
ON_PURPOSE = (Reason.TEACHING, Reason.TEST_RUN)


class RejectRate:
    def __init__(self) -> None:
        self._excess, self._is_high, self._last_s = 0, False, 0.0
        self._reasons: deque[Reason] = deque(maxlen=ALARM_AT)

    def add(self, outcome: Outcome, now_s: float) -> None:
        if not outcome.is_final or outcome.reason in ON_PURPOSE:
            return
        self._excess = max(0, min(ALARM_AT, self._excess + (1 if outcome.reason else -1)))
        self._is_high = self._excess > CLEAR_AT if self._is_high else self._excess == ALARM_AT
        self._last_s = now_s
        if outcome.reason:
            self._reasons.append(outcome.reason)

    def warnings(self, now_s: float) -> dict[Fault, str]:
        if not self._is_high or now_s - self._last_s > IDLE_S:
            return {}
        [(reason, _)] = Counter(self._reasons).most_common(1)
        return {Fault.REJECT_RATE: f"mostly {reason}"}
