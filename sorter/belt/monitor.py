"""Compares the encoder with the picture, over all of the belt's travel.

At a steady speed that gives the encoder's scale, and during a change of speed the camera's delay. What neither
explains is an encoder that has slipped or, if the encoder ran evenly, frames that have become later or earlier.
"""

import math
from collections import deque
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from sorter.belt import limits
from sorter.belt.delay import Step, fit_delay
from sorter.belt.encoder import EncoderOdometer
from sorter.belt.gauge import GrainGauge, Travel, item_travel
from sorter.belt.scale import Comparison, ScaleGauge
from sorter.records import Array, ItemBox
from sorter.vision.view import BeltView


class Mismatch(Enum):
    SUSPECTED = auto()  # a slip, or a wrong delay: the end of the change of speed will tell
    SLIPPED = auto()
    FRAMES_SHIFTED = auto()


class Look(NamedTuple):
    stamp_s: float
    grain: Array
    items: list[ItemBox]


class Evidence(NamedTuple):
    from_s: float
    until_s: float
    by_grain: Travel | None
    by_items: Travel | None


class BeltMonitor:
    def __init__(self, view: BeltView, encoder: EncoderOdometer, delay_s: float) -> None:
        self.delay_s = delay_s
        self.measured_delay_s: float | None = None
        self.scale = ScaleGauge(view.length_mm)
        self.shift_s = 0.0  # how much later frames seem to be than when the delay was last right
        self.is_in_doubt = False  # until a suspected mismatch is explained
        self._view, self._encoder, self._gauge = view, encoder, GrainGauge(view)
        self._look: Look | None = None
        self._errors_mm: deque[float] = deque(maxlen=limits.SLIP_STEPS)
        self._episode: list[Evidence] = []  # since the speed began to change
        self._usual_mm_s = self._before_mm_s = self._top_mm_s = 0.0
        self._changed_s = self._uneven_s = self._shifted_s = -math.inf
        self._stamp_s = self._interval_s = self._shift_before_s = 0.0
        self._speeds_mm_s: deque[tuple[float, float]] = deque()  # with their stamps, as far back as a delay may reach

    @property
    def has_shifted(self) -> bool:
        return abs(self.shift_s) * self._top_mm_s > self._limit_mm

    @property
    def _limit_mm(self) -> float:
        return limits.MISMATCH_VIEWS * self._view.length_mm + abs(self._encoder.speed_mm_s) * limits.MISMATCH_S

    def note_stamp(self, stamp_s: float) -> None:
        """Of every frame. Frames can hardly become later or earlier without one that comes out of turn."""
        interval_s, self._stamp_s = stamp_s - self._stamp_s, stamp_s
        if abs(interval_s - self._interval_s) > limits.OUT_OF_TURN_S:
            self._uneven_s = stamp_s
        self._interval_s = interval_s

    def interrupt(self) -> None:
        """The counts or the picture cannot be trusted. A camera that was just knocked has no other delay."""
        if self._stamp_s - self._shifted_s < limits.KNOCK_KNOWN_S:
            self.shift_s, self._shifted_s = self._shift_before_s, -math.inf
        self._look, self._episode, self.is_in_doubt = None, [], False
        self._errors_mm.clear()

    def see(self, frame_bgr: Array, stamp_s: float, item_boxes: Callable[[], list[ItemBox]] = list) -> Mismatch | None:
        """Give it a frame at least every tenth of the view, and ten a second. It reads only those that it needs."""
        speed_mm_s, before = self._encoder.speed_mm_s, self._look
        self._top_mm_s = max(self._top_mm_s, speed_mm_s)
        if abs(speed_mm_s - self._usual_mm_s) > limits.STEADY_SHARE * self._top_mm_s + self._encoder.speed_noise_mm_s:
            self._before_mm_s = self._before_mm_s if self._episode else self._usual_mm_s
            self._usual_mm_s, self._changed_s = speed_mm_s, stamp_s
        is_changing = stamp_s - self._changed_s < limits.LONGEST_DELAY_S + limits.SETTLING_S
        self._speeds_mm_s.append((stamp_s, speed_mm_s))
        while self._speeds_mm_s[0][0] < stamp_s - limits.LONGEST_DELAY_S - limits.SETTLING_S:
            self._speeds_mm_s.popleft()
        counted_mm = self._counted_mm(before.stamp_s, stamp_s) if before else None
        mismatch = None
        step_mm = (limits.STEP_VIEWS if self.scale.has_grain else limits.SHORT_STEP_VIEWS) * self._view.length_mm
        if counted_mm is None or is_changing or abs(counted_mm) >= step_mm or not speed_mm_s:
            items = item_boxes()
            self._look = Look(stamp_s, self._gauge.read(frame_bgr, items), items)
            if before and counted_mm is not None and (is_changing or speed_mm_s):
                mismatch = self._compare(before, self._look, counted_mm, is_changing)
        return (
            self._explain() if self._episode and self._has_episode_ended(stamp_s, is_changing) else None
        ) or mismatch

    def _has_episode_ended(self, stamp_s: float, is_changing: bool) -> bool:
        """Its steps are of use only once it is known whether the belt has grain."""
        is_known = self.scale.is_decided or self.is_in_doubt or not self._encoder.speed_mm_s
        lasted_s = stamp_s - self._episode[0].from_s
        return (is_known and (not is_changing or lasted_s > limits.EPISODE_S)) or lasted_s > limits.LONGEST_EPISODE_S

    def _counted_mm(self, from_s: float, until_s: float) -> float | None:
        first_mm, last_mm = (self._encoder.position_mm(stamp_s - self.delay_s) for stamp_s in (from_s, until_s))
        return None if first_mm is None or last_mm is None else last_mm - first_mm

    def _compare(self, before: Look, now: Look, counted_mm: float, is_changing: bool) -> Mismatch | None:
        stamps_s, scale = (before.stamp_s, now.stamp_s), self.scale
        is_uneven, grain_mm = self._uneven_s > before.stamp_s, self._gauge.travel_mm(before.grain, now.grain)
        if counted_mm > limits.LEAST_STEP_VIEWS * self._view.length_mm:
            scale.add(None if grain_mm is None else Comparison(*stamps_s, grain_mm, counted_mm), not is_changing)
        expected_mm = counted_mm * (scale.ratio if scale.has_grain else 1)
        by_grain = None if grain_mm is None else Travel(grain_mm)
        by_items = item_travel(before.items, now.items, expected_mm, self._view)
        if not is_uneven:  # a belt has inertia, so what no recent speed explains is a false match, or a push
            by_grain, by_items = (
                self._if_plausible(each, now.stamp_s - before.stamp_s) for each in (by_grain, by_items)
            )
        if is_changing:
            self._episode.append(Evidence(*stamps_s, by_grain, by_items))
        travel = (by_grain if scale.has_grain else None) or (by_items if is_changing or is_uneven else None)
        if travel is None:
            return None
        error_mm = math.copysign(max(0, abs(travel.mm - expected_mm) - travel.slack_mm), travel.mm - expected_mm)
        if is_uneven and not is_changing and abs(error_mm) > self._limit_mm / 2:
            self._shift_before_s, self._shifted_s = self.shift_s, now.stamp_s
            self.shift_s += (expected_mm - travel.mm) / self._encoder.speed_mm_s
            return Mismatch.FRAMES_SHIFTED if abs(error_mm) > self._limit_mm else None
        self._errors_mm.append(error_mm)
        if self.is_in_doubt or abs(sum(self._errors_mm)) <= self._limit_mm:
            return None
        self.is_in_doubt = is_changing
        return Mismatch.SUSPECTED if is_changing else self._slipped()

    def _if_plausible(self, travel: Travel | None, elapsed_s: float) -> Travel | None:
        speeds_mm_s = [self.scale.ratio * speed_mm_s for _, speed_mm_s in self._speeds_mm_s]
        if travel is None:
            return None
        slack_mm = (
            travel.slack_mm + limits.STEADY_SHARE * abs(travel.mm) + limits.STEP_NOISE_VIEWS * self._view.length_mm
        )
        return (
            travel
            if min(speeds_mm_s) * elapsed_s - slack_mm < travel.mm < max(speeds_mm_s) * elapsed_s + slack_mm
            else None
        )

    def _explain(self) -> Mismatch | None:
        """At the end of a change of speed."""
        episode, was_in_doubt, self._episode, self.is_in_doubt = self._episode, self.is_in_doubt, [], False
        travels = [(each, (each.by_grain if self.scale.has_grain else None) or each.by_items) for each in episode]
        steps = [Step(each.from_s, each.until_s, *travel) for each, travel in travels if travel]
        self._errors_mm.clear()
        times_s, counted_mm = self._encoder.since(episode[0].from_s - limits.LONGEST_DELAY_S)
        scales = [self.scale.ratio] if self.scale.error is not None else limits.TRIAL_SCALES
        noise_mm = limits.FIT_NOISE_VIEWS * self._view.length_mm
        fits = (fit_delay(steps, times_s, scale * counted_mm, noise_mm) for scale in scales)
        fit = min(filter(None, fits), key=lambda fit: fit.unexplained_mm, default=None)
        if fit is None or fit.unexplained_mm > self._limit_mm:
            return self._slipped() if was_in_doubt else None
        # An encoder that fails as the belt slows down looks just like late frames. The next start will tell.
        if was_in_doubt and fit.delay_s > self.delay_s and self._usual_mm_s <= self._before_mm_s:
            return self._slipped()
        if fit.uncertainty_s * self._top_mm_s < limits.DELAY_KNOWN_VIEWS * self._view.length_mm:
            self.measured_delay_s, self.shift_s = fit.delay_s, 0.0
        elif abs(fit.delay_s - self.delay_s) > fit.uncertainty_s + limits.MISMATCH_S:  # wrong, by an unknown amount
            self.shift_s = fit.delay_s - self.delay_s
        return None

    def _slipped(self) -> Mismatch:
        """The scale may be another one from now on."""
        self._errors_mm.clear()
        self.scale.forget()
        return Mismatch.SLIPPED
