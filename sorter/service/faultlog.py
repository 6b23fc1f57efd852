"""Logs each fault's start and end. One that keeps coming back is counted instead."""

from collections import Counter
from collections.abc import Iterator

import structlog

from sorter.faults import FAULTS, Fault
from sorter.journal.writer import FaultChange

MOST_STARTS, PERIOD_S = 5, 3600
EACH_DETAIL_IS_NEWS = (Fault.LANE_DRAINING, Fault.LANE_FULL, Fault.BAD_RELOAD)

log = structlog.get_logger()


def changes_between(before: dict[Fault, str], now: dict[Fault, str], now_s: float) -> Iterator[FaultChange]:
    for fault in Fault:
        # A device's errors vary from try to try, so only the first is news.
        is_old_news = now.get(fault) and before.get(fault) and fault not in EACH_DETAIL_IS_NEWS
        if now.get(fault) != before.get(fault) and not is_old_news:
            yield FaultChange(fault, now.get(fault), now_s)


class FaultLog:
    def __init__(self, now_s: float) -> None:
        self._since_s = now_s
        self._starts: Counter[Fault] = Counter()
        self._logged: set[Fault] = set()

    def tell(self, change: FaultChange) -> None:
        fault = change.fault
        if change.detail is None:
            if fault in self._logged:
                self._logged.remove(fault)
                log.info("fault cleared", fault=str(fault))
            return
        self._starts[fault] += 1
        if self._starts[fault] <= MOST_STARTS:
            self._logged.add(fault)
            effect, problem, remedy = map(str, FAULTS[fault])
            detail = {"detail": change.detail} if change.detail else {}
            log.warning("fault", fault=str(fault), problem=problem, effect=effect, remedy=remedy, **detail)
        elif self._starts[fault] == MOST_STARTS + 1:
            log.warning("fault keeps coming back", fault=str(fault), note="For this hour, it is only in the journal.")

    def tick(self, now_s: float) -> None:
        if now_s - self._since_s >= PERIOD_S:
            for fault, starts in self._starts.items():
                if starts > MOST_STARTS:
                    log.warning("fault repeated", fault=str(fault), times=starts)
            self._since_s, self._starts = now_s, Counter()
