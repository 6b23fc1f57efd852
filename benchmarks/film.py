"""A loop of cartons that is drawn ahead of time, so that the simulator's camera takes hardly any of the machine."""

import math
import time
from dataclasses import replace

from sorter.sim.camera import Moment

LOOP_CARTONS = 400  # 3.2 GB on the fast line
BUFFERS = 8  # frames that wait for a reader that is late, as in a camera's driver


class Film:
    """Takes the place of a served line's camera once the belt is up to speed. The line's cartons become the loop's."""

    def __init__(self, server, line):
        self._server, self._live, self._next = server, server.next_frame, None
        scenario, cartons = line.scenario, line.cartons
        self._speed_mm_s = scenario.belt.speed_mm_s
        self._step_mm = self._speed_mm_s / scenario.camera.frames_per_s
        count = min(LOOP_CARTONS, len(cartons) // 2)
        self._loop_frames = math.ceil((cartons[count].lead_mm - cartons[0].lead_mm) / self._step_mm)
        loop_mm, view_mm = self._loop_frames * self._step_mm, scenario.camera.view_mm
        for index in range(count, len(cartons)):
            cartons[index] = replace(cartons[index - count])
            cartons[index].place_mm += loop_mm
        # It starts where there are cartons on both sides. The two ends of the run are drawn live.
        self._first = math.ceil((cartons[0].place_mm + view_mm) / self._step_mm)
        self._last = math.floor((cartons[-1].place_mm - view_mm) / self._step_mm)
        places_mm = [(self._first + index) * self._step_mm for index in range(self._loop_frames)]
        self._frames = [
            line.camera.draw(Moment(0, at_mm, self._speed_mm_s, line.cartons_near(at_mm - view_mm, at_mm + view_mm)))
            for at_mm in places_mm
        ]
        server.next_frame = self.next_frame

    def next_frame(self):
        with self._server.now() as line:
            line.speed_limit_mm_s = math.inf  # this belt does not slow down for a busy machine
            time_s, belt_mm, is_steady = line.time_s, line.belt_mm, line.speed_mm_s == self._speed_mm_s
        newest = math.floor(belt_mm / self._step_mm)
        index = max(self._next or newest + 1, newest - BUFFERS + 1)
        if not (is_steady and self._first <= index <= self._last):
            self._next = None
            frame = self._live()
            line.speed_limit_mm_s = math.inf
            return frame
        self._next = index + 1
        stamp_s = self._server.start_s + time_s + (index * self._step_mm - belt_mm) / self._speed_mm_s
        time.sleep(max(0, stamp_s - time.monotonic()))
        return stamp_s, self._frames[(index - self._first) % self._loop_frames]
