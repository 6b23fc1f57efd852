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
from sorter.belt.delay import DelayFit, Step, fit_delay
from sorter.belt.encoder import EncoderOdometer
from sorter.belt.gauge import GrainGauge, Travel, item_travel
from sorter.belt.pace import FrameRhythm, SpeedHistory
from sorter.belt.scale import Comparison, ScaleGauge
from sorter.records import Array, ItemBox
from sorter.vision.view import BeltView


class Mismatch(Enum):
    SUSPECTED = auto()  # a slip, or a wrong delay: the end of the change of speed will tell
    SLIPPED = auto()
    FRAMES_SHIFTED = auto()
    STILL_SHIFTED = auto()  # only a change of speed can measure the delay again


class Look(NamedTuple):
    stamp_s: float
    encoder_mm: float  # as it was known then, so that its error cancels in the next step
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
        self.delay_uncertainty_s = 0.0  # where only items, and no grain, have measured it
        self.scale, self.speed, self.rhythm = ScaleGauge(view.length_mm), SpeedHistory(encoder), FrameRhythm()
        self.shift_s = 0.0  # how much later frames seem to be than when the delay was last right
        self.is_in_doubt = False  # until a suspected mismatch is explained
        self._view, self._encoder, self._gauge = view, encoder, GrainGauge(view)
        self._look: Look | None = None
        self._guess_mm, self._fitted_s = 0.0, -math.inf
        self._errors_mm: deque[float] = deque(maxlen=limits.SLIP_STEPS)
        self._episode: list[Evidence] = []  # since the speed began to change
        self._shift_before_s, self._shifted_s, self._is_shift_told = 0.0, -math.inf, True

    @property
    def unchecked_since_s(self) -> float | None:
        """None while the picture vouches for both the delay and the scale."""
        return None if self.scale.has_grain and self._fitted_s > self.rhythm.resumed_s else self.rhythm.resumed_s

    @property
    def has_shifted(self) -> bool:
        return abs(self.shift_s) > self._time_for(limits.MISMATCH_VIEWS) + limits.MISMATCH_S + 2 * self.rhythm.jitter_s

    @property
    def _limit_mm(self) -> float:
        timing_mm = abs(self.speed.speed_mm_s) * limits.MISMATCH_S + self._guess_mm + 2 * self._jitter_mm
        return limits.MISMATCH_VIEWS * self._view.length_mm + timing_mm

    @property
    def _jitter_mm(self) -> float:
        return self.rhythm.jitter_s * self.speed.top_mm_s

    def use_delay(self, delay_s: float) -> None:
        self.delay_s, self._look = delay_s, None

    def interrupt(self) -> None:
        """The counts or the picture cannot be trusted. A camera that was just knocked has no other delay."""
        if self.rhythm.stamp_s - self._shifted_s < limits.KNOCK_KNOWN_S:
            self.shift_s, self._shifted_s = self._shift_before_s, -math.inf
        self._look, self._episode, self.is_in_doubt = None, [], False
        self._errors_mm.clear()

    def see(self, frame_bgr: Array, stamp_s: float, item_boxes: Callable[[], list[ItemBox]] = list) -> Mismatch | None:
        """Give it a frame at least every tenth of the view, and ten a second. It reads only those that it needs."""
        speed, before, mismatch = self.speed, self._look, None
        speed.update(stamp_s)
        if (encoder_mm := self._encoder.position_mm(stamp_s - self.delay_s)) is None:
            return None
        self._guess_mm = self._encoder.guess_mm(stamp_s - self.delay_s)
        counted_mm = encoder_mm - before.encoder_mm if before else None
        is_calm = self.scale.has_grain and self.rhythm.uneven_s < stamp_s - limits.SETTLED_S and not self.has_shifted
        step_mm = (limits.STEP_VIEWS if is_calm else limits.SHORT_STEP_VIEWS) * self._view.length_mm
        if counted_mm is None or speed.is_changing or abs(counted_mm) >= step_mm or not speed.speed_mm_s:
            items = item_boxes()
            self._look = Look(stamp_s, encoder_mm, self._gauge.read(frame_bgr, items), items)
            if before and counted_mm is not None and (speed.is_changing or speed.speed_mm_s):
                mismatch = self._compare(before, self._look, counted_mm)
        if self._episode and self._has_episode_ended(stamp_s):
            mismatch = self._explain() or mismatch
        if not self._is_shift_told and stamp_s - self._shifted_s > limits.LONGEST_SHIFT_S:
            self._is_shift_told = True
            mismatch = mismatch or (Mismatch.STILL_SHIFTED if self.has_shifted else None)
        return mismatch

    def _time_for(self, views: float) -> float:
        return views * self._view.length_mm / max(self.speed.top_mm_s, 1)

    def _has_episode_ended(self, stamp_s: float) -> bool:
        """Its steps are of use only once it is known whether the belt has grain."""
        is_known = self.scale.is_decided or self.is_in_doubt or not self.speed.speed_mm_s
        lasted_s = stamp_s - self._episode[0].from_s
        is_over = not self.speed.is_changing or lasted_s > limits.EPISODE_S
        return (is_known and is_over) or lasted_s > limits.LONGEST_EPISODE_S

    def _compare(self, before: Look, now: Look, counted_mm: float) -> Mismatch | None:
        scale, is_changing, is_uneven = self.scale, self.speed.is_changing, self.rhythm.uneven_s > before.stamp_s
        evidence = self._evidence(before, now, counted_mm, is_uneven)
        self._episode += [evidence] * is_changing
        # Items may be pushed, so they count against the encoder only if something else has happened too.
        travel = (evidence.by_grain if scale.has_grain else None) or (
            evidence.by_items if is_changing or is_uneven else None
        )
        caught_up_s, gap_s = self.rhythm.take_room()
        if travel is None:
            self.shift_s -= min(max(self.shift_s, 0), caught_up_s)
            return None
        error_mm = travel.mm - scale.ratio * counted_mm
        beyond_mm = abs(error_mm) - travel.slack_mm
        if is_uneven and not is_changing and beyond_mm > self._limit_mm / (1 + self.has_shifted):
            later_s = -error_mm / self.speed.speed_mm_s
            # Anything else is a false match, as when the loop has come round during a long gap.
            is_possible = (
                later_s < min(gap_s, limits.LONGEST_DELAY_S) if later_s > 0 else caught_up_s or self.has_shifted
            )
            return self._shift(later_s, now.stamp_s) if is_possible else None
        if is_changing or scale.is_measured:
            self._errors_mm.append(math.copysign(max(0, beyond_mm), error_mm))
        if self.is_in_doubt or abs(sum(self._errors_mm)) <= self._limit_mm:
            return None
        self.is_in_doubt = is_changing
        return Mismatch.SUSPECTED if is_changing else self._slipped()

    def _evidence(self, before: Look, now: Look, counted_mm: float, is_uneven: bool) -> Evidence:
        from_s, until_s = before.stamp_s, now.stamp_s
        noise_mm = limits.STEP_NOISE_VIEWS * self._view.length_mm + 2 * self._jitter_mm
        grain_mm = self._gauge.travel_mm(before.grain, now.grain)
        if counted_mm > limits.LEAST_STEP_VIEWS * self._view.length_mm:
            step = None if grain_mm is None else Comparison(from_s, until_s, grain_mm, counted_mm)
            self.scale.add(step, self._jitter_mm, is_steady=not self.speed.is_changing)

        def if_plausible(travel: Travel | None) -> Travel | None:
            if travel is None or is_uneven:
                return travel
            return (
                travel
                if self.speed.allows(travel.mm / self.scale.ratio, travel.slack_mm + noise_mm, until_s - from_s)
                else None
            )

        by_items = item_travel(before.items, now.items, self.scale.ratio * counted_mm, self._view)
        return Evidence(
            from_s, until_s, if_plausible(None if grain_mm is None else Travel(grain_mm)), if_plausible(by_items)
        )

    def _shift(self, later_s: float, stamp_s: float) -> Mismatch:
        self._shift_before_s, self._shifted_s, self._is_shift_told = self.shift_s, stamp_s, False
        self.shift_s += later_s
        return Mismatch.FRAMES_SHIFTED

    def _explain(self) -> Mismatch | None:
        """At the end of a change of speed."""
        episode, was_in_doubt, self._episode, self.is_in_doubt = self._episode, self.is_in_doubt, [], False
        travels = [(each, (each.by_grain if self.scale.has_grain else None) or each.by_items) for each in episode]
        steps = [Step(each.from_s, each.until_s, *travel) for each, travel in travels if travel]
        self._errors_mm.clear()
        times_s, counted_mm = self._encoder.since(episode[0].from_s - limits.LONGEST_DELAY_S)
        scales = [self.scale.ratio] if self.scale.is_measured or not self.scale.has_grain else limits.TRIAL_SCALES
        is_by_grain = 2 * sum(not step.slack_mm for step in steps) > len(steps)
        noise_views = limits.FIT_NOISE_VIEWS if is_by_grain else limits.ITEM_FIT_NOISE_VIEWS
        noise_mm = noise_views * self._view.length_mm + self._jitter_mm / 2
        fits = (fit_delay(steps, times_s, scale * counted_mm, noise_mm) for scale in scales)
        fit = min(filter(None, fits), key=lambda fit: fit.unexplained_mm, default=None)
        if fit is None or fit.unexplained_mm > self._limit_mm:
            return self._slipped() if was_in_doubt else None
        # An encoder that fails as the belt slows down looks just like late frames. The next start will tell.
        if was_in_doubt and fit.delay_s > self.delay_s and not self.speed.has_risen and not self.has_shifted:
            return self._slipped()
        self._adopt(fit, is_by_grain)
        return None

    def _adopt(self, fit: DelayFit, is_by_grain: bool) -> None:
        """A vague measurement replaces only a delay that is wrong, unknown or vaguer still."""
        off_s, slack_s = fit.delay_s - self.delay_s, fit.uncertainty_s + limits.MISMATCH_S + self.rhythm.jitter_s / 2
        is_exact = fit.uncertainty_s < self._time_for(limits.EXACT_DELAY_VIEWS)
        is_wrong, is_unknown = abs(off_s) > slack_s, not self.delay_s and self.measured_delay_s is None
        is_wanted = (
            is_exact or is_wrong or is_unknown or self.has_shifted or fit.uncertainty_s < self.delay_uncertainty_s
        )
        # One item may have been pushed, so items must say it twice.
        is_believed = is_by_grain or is_unknown or not is_wrong or abs(off_s - self.shift_s) < 2 * slack_s
        if is_wanted and is_believed and fit.uncertainty_s < self._time_for(limits.VAGUE_DELAY_VIEWS):
            self.measured_delay_s, self.shift_s = fit.delay_s, 0.0
            self._fitted_s = self.rhythm.stamp_s if is_exact else self._fitted_s
            self.delay_uncertainty_s = 0 if is_exact else fit.uncertainty_s
        elif is_wrong:
            self.shift_s = self._shift_before_s = off_s
            self._shifted_s, self._is_shift_told = self.rhythm.stamp_s, False

    def _slipped(self) -> Mismatch:
        """The scale may be another one from now on."""
        self._errors_mm.clear()
        self.scale.forget()
        return Mismatch.SLIPPED
