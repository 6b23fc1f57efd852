"""The relay mode: with no PLC, the station times the gates itself, by the PLC's rules. It does no I/O.

A stroke is settled a little ahead and handed to the link as a pulse, so a slow frame does not delay a gate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from sorter.belt.encoder import counts_between
from sorter.control.gates import Motion, Output, Pulse, Report
from sorter.control.messages import Command, Result, Status, Stop

AHEAD_S = 0.06
LEASE_S = 1.0  # no pulse is promised for longer, so a hung core cannot hold a gate out
ANSWER_S = 0.2  # after a pulse, for the module's acknowledgement
STOP_S = 1.0  # for which the stop coil is on


@dataclass(slots=True)
class Job:
    command: Command
    pulse: Pulse | None = None
    was_driven: bool = False
    was_dropped: bool = False  # the module has answered since the pulse's end
    follows_belt: bool = True


class Relay:
    def __init__(self, scan_ms: float, times_pulses: bool = True) -> None:
        """`scan_ms` is how long the module may take to switch a coil. One that times no pulses must hear their ends."""
        self.is_open, self._times_pulses = False, times_pulses
        self._scan_s = scan_ms / 1000
        self._jobs: dict[int, Job] = {}
        self._lanes_full = self._stop_count = 0
        self._now_s, self._stop_until_s = 0.0, -math.inf

    @property
    def is_idle(self) -> bool:
        return not self._jobs

    def send(self, item_id: int, command: Command) -> None:
        self._jobs[item_id] = Job(command)

    def cancel(self, item_id: int) -> list[Report]:
        return self._end(lambda job: job is self._jobs[item_id] and not job.pulse, Result.CANCELLED)

    def flush(self) -> list[Report]:
        for job in self._jobs.values():
            job.follows_belt = False
        return self._end(lambda job: not job.pulse, Result.FLUSHED)

    def stop(self, cause: Stop) -> list[Report]:
        self._stop_until_s = self._now_s + STOP_S
        return self._bring_home()

    def abandon(self) -> list[Report]:
        self.is_open = False
        return self.flush() + self._end(lambda job: True, None)

    def on_status(self, status: Status) -> list[Report]:
        self.is_open, self._lanes_full = True, status.lanes_full
        for job in self._jobs.values():
            job.was_driven |= bool(job.pulse and status.lanes_driven >> job.pulse.lane - 1 & 1)
            job.was_dropped = bool(job.pulse and job.pulse.off_s <= self._now_s)
        has_stopped, self._stop_count = status.stop_bits or status.stop_count != self._stop_count, status.stop_count
        return self._bring_home() if has_stopped else []

    def advance(self, now_s: float, motion: Motion | None) -> list[Report]:
        self._now_s = now_s
        if motion is None:  # the belt may stop or start under a gate that is out
            for job in self._jobs.values():
                job.follows_belt &= not job.pulse
            return []
        reports: list[Report] = []
        for item_id, job in self._jobs.items():
            is_confirmed = job.was_driven and (job.was_dropped or self._times_pulses)
            if job.pulse is None and (refusal := self._begin(job, motion)):
                reports.append((item_id, refusal))
            elif job.pulse and job.pulse.off_s > motion.time_s and job.follows_belt:
                job.pulse = job.pulse._replace(off_s=self._off_s(job.command, motion))
            elif job.pulse and motion.time_s >= job.pulse.off_s + ANSWER_S * (not is_confirmed):
                reports.append((item_id, Result.FIRED if is_confirmed and job.follows_belt else None))
        for item_id, _ in reports:
            del self._jobs[item_id]
        return reports

    def output(self, faults: int) -> Output:
        pulses = tuple(job.pulse for job in self._jobs.values() if job.pulse)
        return Output(pulses=pulses, is_answer_due=True, stops_belt=self._now_s < self._stop_until_s)

    def _bring_home(self) -> list[Report]:
        return self._end(lambda job: not job.pulse, Result.STOPPED) + self._end(lambda job: True, Result.CUT_SHORT)

    def _begin(self, job: Job, motion: Motion) -> Result | None:
        """Gives the job its pulse if that is due, or says why it gets none."""
        command = job.command
        wait_s = _time_to_s(command.lead, motion) - command.stroke_ms / 1000 - self._scan_s
        if wait_s > AHEAD_S:
            return None
        if wait_s < -self._scan_s:
            return Result.LATE
        if self._lanes_full >> command.subject - 1 & 1:
            return Result.LANE_FULL
        way_home = motion.counts_per_s * (command.return_ms / 1000 + self._scan_s)
        room_behind = counts_between(command.tail, command.clear_until)
        if _time_to_s(command.clear_from, motion) > max(wait_s, 0) or room_behind < way_home:
            return Result.TOO_CLOSE
        job.pulse = Pulse(command.subject, motion.time_s + max(wait_s, 0), self._off_s(command, motion))
        return None

    def _off_s(self, command: Command, motion: Motion) -> float:
        latest_s = _time_to_s(command.clear_until, motion) - command.return_ms / 1000 - self._scan_s
        return motion.time_s + min(_time_to_s(command.tail, motion), latest_s, LEASE_S)

    def _end(self, is_ended: Callable[[Job], bool], result: Result | None) -> list[Report]:
        reports: list[Report] = [(item_id, result) for item_id, job in self._jobs.items() if is_ended(job)]
        for item_id, _ in reports:
            del self._jobs[item_id]
        return reports


def _time_to_s(count: int, motion: Motion) -> float:
    return counts_between(motion.encoder, count) / max(motion.counts_per_s, 1e-6)
