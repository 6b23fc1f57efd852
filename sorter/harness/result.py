"""The simulator's score, set beside the station's journal and the faults that the line had."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from sqlite3 import Connection, Row

import numpy as np

from sorter.records import Array, Reason
from sorter.sim.fault_injection import BLINDING, InjectedFault
from sorter.sim.feed import Carton
from sorter.sim.line import HISTORY_S, Line
from sorter.sim.scenario import Scenario
from sorter.sim.score import Score, is_in_own_lane, score

UNRECORDED = "unrecorded"  # the station has no record of the carton
GATE_MISSED = "gate_missed"  # its record says that a gate fired
ROUGHLY_TIMED = (Reason.NO_VIEW, Reason.MOVED, Reason.CAMERA_FAULT, Reason.SELF_CHECK)
RECOVERY_S = 2.0
# Sorting must go on through these, so they excuse nothing.
HARMLESS = {"speed", "stop", "light", "shadow", "hide_carton", "half_write", "lost_reply", "wheel_wear"}


@dataclass(frozen=True)
class Truth:
    """What really happened on a line. It can be sent from another process."""

    scenario: Scenario
    cartons: list[Carton]
    history_mm: Array
    faults: list[InjectedFault]
    longest_stroke_mm: float
    gates_left_out: int

    @classmethod
    def of(cls, line: Line) -> Truth:
        history_mm, gates = np.array(line.history_mm), line.gates
        return cls(line.scenario, line.cartons, history_mm, line.injector.log, gates.longest_out_mm, len(gates.out))


@dataclass(frozen=True)
class Audit:
    """See docs/simulator.md for what each counts."""

    faults: int
    fired_twice: int
    longest_stroke_mm: int
    gates_left_out: int
    seen_unrecorded: int
    recorded_twice: int
    untrue_records: int
    silent_misroutes: int
    reported_misroutes: int
    silent_jams: int
    verified_records: int
    records_to_check: int
    outside_faults: int
    right_lane_outside_faults: int
    slowest_recovery_s: float


@dataclass(frozen=True)
class Result:
    score: Score
    reasons: dict[str, int]
    records: int  # in the journal; cartons that touch may share one
    phantoms: int  # records where there was no carton
    audit: Audit | None = None
    faults_raised: dict[str, str] = field(default_factory=dict)  # with their details; in virtual time

    def as_json(self) -> dict[str, object]:
        counts = {"reasons": self.reasons, "records": self.records, "phantoms": self.phantoms}
        return (
            asdict(self.score)
            | counts
            | {"faults_raised": self.faults_raised}
            | (asdict(self.audit) if self.audit else {})
        )


def judge(truth: Truth, journal: Connection, start_s: float = 0) -> Result:
    """`start_s` is when the line's time began, on the journal's clock."""
    rows = journal.execute("SELECT * FROM cartons").fetchall()
    ride = Ride(truth)
    records, strays = ride.match(rows, start_s)
    reasons = Counter(
        str(records[carton]["reason"] or GATE_MISSED) if carton in records else UNRECORDED
        for carton in truth.cartons
        if carton.moved_by_lane is None and carton.is_on_belt
    )
    doubles = sum(
        bool(row["product"]) and near in records and records[near]["product"] == row["product"] for row, near in strays
    )
    calm = ride.outside_faults()
    astray = [carton for carton in truth.cartons if _is_astray(carton, records.get(carton))]
    reported = sum(carton in records and _points_to(records[carton], carton.moved_by_lane) for carton in astray)
    audit = Audit(
        faults=len(truth.faults),
        fired_twice=sum(len(carton.strokes_at_mm) > 1 for carton in truth.cartons),
        longest_stroke_mm=round(truth.longest_stroke_mm),
        gates_left_out=truth.gates_left_out,
        seen_unrecorded=sum(carton not in records for carton in ride.seen()),
        recorded_twice=doubles,
        untrue_records=sum(_is_untrue(row, carton) for carton, row in records.items()),
        silent_misroutes=len(astray) - reported,
        reported_misroutes=reported,
        silent_jams=sum(_is_jammed(each) and not _points_to(row, each.own_lane) for each, row in records.items()),
        verified_records=sum(bool(row["verified"]) for row in rows),
        records_to_check=sum(bool(row["check_lanes"]) for row in rows),
        outside_faults=len(calm),
        right_lane_outside_faults=sum(map(is_in_own_lane, calm)),
        slowest_recovery_s=round(max(ride.recoveries_s(), default=0.0), 2),
    )
    return Result(score(truth.cartons), dict(reasons.most_common()), len(rows), len(strays) - doubles, audit)


def _is_untrue(row: Row, carton: Carton) -> bool:
    return carton.is_on_belt and row["lane"] != carton.moved_by_lane and not _points_to(row, carton.moved_by_lane)


def _is_jammed(carton: Carton) -> bool:
    return carton.moved_by_lane == carton.own_lane is not None and not is_in_own_lane(carton)


def _is_astray(carton: Carton, row: Row | None) -> bool:
    """In a lane that is not its own. An unknown item that was given that lane's name is counted as passed."""
    was_sent_there = carton.own_lane is None and row is not None and row["bound_for"] == carton.moved_by_lane
    return carton.moved_by_lane not in (None, carton.own_lane) and not was_sent_there


def _points_to(row: Row, lane: int | None) -> bool:
    """Does the record tell the operator to look there? None is reject, which is searched in any case."""
    lanes = [int(each) for each in (row["check_lanes"] or "").split()]
    lanes += [row["bound_for"]] * (row["reason"] == Reason.UNCONFIRMED)
    return bool(lanes) and lane in (None, *lanes)


class Ride:
    """Where each carton was, and when."""

    def __init__(self, truth: Truth) -> None:
        self._truth, self._view_mm = truth, truth.scenario.camera.view_mm
        self._times_s = np.arange(len(truth.history_mm)) * HISTORY_S
        self._places_mm = np.array([carton.crossed_at_mm or carton.place_mm for carton in truth.cartons])
        self._faults = [fault for fault in truth.faults if fault.kind not in HARMLESS]
        gates = truth.scenario.gates
        gates_mm = np.array([gates.centre_mm(carton.own_lane or 1) + carton.reach_mm[0] for carton in truth.cartons])
        self._enters_s = self._time_at(self._places_mm - self._view_mm / 2)
        self._leaves_s = self._time_at(self._places_mm + gates_mm + gates.length_mm)
        self._sortable = np.array([carton.is_sortable for carton in truth.cartons])

    def match(self, rows: list[Row], start_s: float) -> tuple[dict[Carton, Row], list[tuple[Row, Carton]]]:
        """Each carton's record; and the records that are left over, each with the carton nearest to it."""
        cartons, pairs, nearest = self._truth.cartons, [], []
        for number, at_mm in enumerate(self._belt_at([row["time_s"] - start_s for row in rows])):
            middle = int(np.searchsorted(self._places_mm, at_mm))
            near = sorted(
                (abs(self._places_mm[index] - at_mm), number, index)
                for index in range(max(0, middle - 3), min(len(cartons), middle + 3))
            )
            nearest.append(cartons[near[0][2]])
            # What never crossed the middle is timed by where it was seen, up to half a view away. So is a late frame.
            is_rough = rows[number]["reason"] in ROUGHLY_TIMED
            pairs += [pair for pair in near if pair[0] < rows[number]["length_mm"] / 2 + is_rough * 0.7 * self._view_mm]
        records: dict[Carton, Row] = {}
        used = set()
        pairs.sort(key=lambda pair: (not rows[pair[1]]["product"], pair))
        for may_share in (False, True):  # cartons that touch share a record only if there is none to spare
            for _, number, index in pairs:
                is_free = number not in used or (may_share and rows[number]["reason"] == Reason.TOUCHING)
                if is_free and cartons[index] not in records:
                    records[cartons[index]] = rows[number]
                    used.add(number)
        return records, [(rows[number], nearest[number]) for number in range(len(rows)) if number not in used]

    def seen(self) -> list[Carton]:
        """Those that a working camera had for most of their way, less those in view when the station was killed."""
        blind_mm, half_mm = np.zeros(len(self._places_mm)), self._view_mm / 2
        for fault in self._truth.faults:
            if fault.kind in BLINDING:
                first_mm, last_mm = self._belt_at([fault.start_s, fault.end_s])
                first_mm -= self._view_mm * (fault.kind == "kill")
                shared_mm = np.minimum(last_mm, self._places_mm + half_mm) - np.maximum(
                    first_mm, self._places_mm - half_mm
                )
                blind_mm += shared_mm.clip(0)
        cartons = zip(self._truth.cartons, blind_mm, strict=True)
        return [carton for carton, mm in cartons if mm < half_mm and carton.is_on_belt]

    def outside_faults(self) -> list[Carton]:
        is_calm = self._sortable & ~self._touched_by(self._faults, RECOVERY_S)
        return [self._truth.cartons[index] for index in np.flatnonzero(is_calm)]

    def recoveries_s(self) -> Iterable[float]:
        """From each fault's end until the last carton that was still falsely rejected came into view."""
        for fault in self._faults:
            later = [other for other in self._faults if fault.end_s < other.end_s and other.start_s < fault.end_s + 60]
            free_until_s = min((other.start_s for other in later), default=math.inf)
            for index in np.flatnonzero(
                self._sortable & (self._enters_s > fault.end_s) & (self._leaves_s < free_until_s)
            ):
                if is_in_own_lane(self._truth.cartons[index]):
                    break
                yield float(self._enters_s[index] - fault.end_s)

    def _touched_by(self, faults: Iterable[InjectedFault], after_s: float) -> Array:
        touched = np.zeros(len(self._places_mm), bool)
        for fault in faults:
            touched |= (self._enters_s < fault.end_s + after_s) & (self._leaves_s > fault.start_s)
        return touched

    def _belt_at(self, times_s: list[float]) -> Array:
        return np.asarray(np.interp(times_s, self._times_s, self._truth.history_mm))

    def _time_at(self, belt_mm: Array) -> Array:
        return np.asarray(np.interp(belt_mm, np.maximum.accumulate(self._truth.history_mm), self._times_s))
