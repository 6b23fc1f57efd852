"""Compares the encoder with the picture, over all of the belt's travel.

At a steady speed that gives the encoder's scale, and during a change of speed the camera's delay. What neither
explains is an encoder that has slipped or, if the encoder ran evenly, frames that have become later or earlier.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from sorter.belt import limits
from sorter.belt.delay import CameraDelay, Step, fit_delay
from sorter.belt.encoder import EncoderOdometer
from sorter.belt.events import BeltEvent
from sorter.belt.gauge import GrainGauge, Travel, item_travel, item_travel_over_gap
from sorter.belt.pace import FrameRhythm, SpeedHistory
from sorter.belt.scale import Comparison, ScaleGauge
from sorter.records import Array, ItemBox
from sorter.vision.view import BeltView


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
        self.scale, self.speed, self.rhythm = ScaleGauge(view.length_mm), SpeedHistory(encoder), FrameRhythm()
        self.delay = CameraDelay(delay_s, view.length_mm, self.speed, self.rhythm)
        self.is_in_doubt = False  # until a suspected mismatch is explained
        self._view, self._encoder, self._gauge = view, encoder, GrainGauge(view)
        self._look: Look | None = None
        self._guess_mm = 0.0
        self._errors_mm: deque[float] = deque(maxlen=limits.SLIP_STEPS)
        self._episode: list[Evidence] = []  # since the speed began to change

    @property
    def unchecked_since_s(self) -> float | None:
        """None while the picture vouches for both the delay and the scale."""
        return None if self.scale.has_grain and self.delay.is_checked else self.rhythm.resumed_s

    @property
    def _limit_mm(self) -> float:
        timing_mm = abs(self.speed.speed_mm_s) * limits.MISMATCH_S + self._guess_mm + 2 * self._jitter_mm
        return limits.MISMATCH_VIEWS * self._view.length_mm + timing_mm

    @property
    def _jitter_mm(self) -> float:
        return self.rhythm.jitter_s * self.speed.top_mm_s

    def use_delay(self, delay_s: float) -> None:
        self.delay.used_s, self._look = delay_s, None

    def interrupt(self) -> None:
        """The counts or the picture cannot be trusted."""
        self.delay.take_back_shift()
        self._look, self._episode, self.is_in_doubt = None, [], False
        self._errors_mm.clear()

    def see(self, frame_bgr: Array, stamp_s: float, item_boxes: Callable[[], list[ItemBox]] = list) -> BeltEvent | None:
        """Give it a frame at least every tenth of the view, and ten a second. It reads only those that it needs."""
        speed, before, mismatch = self.speed, self._look, None
        speed.update(stamp_s)
        if (encoder_mm := self._encoder.position_mm(stamp_s - self.delay.used_s)) is None:
            return None
        self._guess_mm = self._encoder.guess_mm(stamp_s - self.delay.used_s)
        counted_mm = encoder_mm - before.encoder_mm if before else None
        is_even = self.rhythm.uneven_s < stamp_s - limits.SETTLED_S
        is_calm = self.scale.has_grain and is_even and not self.delay.has_shifted
        step_mm = (limits.STEP_VIEWS if is_calm else limits.SHORT_STEP_VIEWS) * self._view.length_mm
        if counted_mm is None or speed.is_changing or abs(counted_mm) >= step_mm or not speed.speed_mm_s:
            items = item_boxes()
            self._look = Look(stamp_s, encoder_mm, self._gauge.read(frame_bgr, items), items)
            if before and counted_mm is not None and (speed.is_changing or speed.speed_mm_s):
                mismatch = self._compare(before, self._look, counted_mm)
        if self._episode and self._has_episode_ended(stamp_s):
            mismatch = self._explain() or mismatch
        if self.delay.take_lasting_shift(stamp_s):
            mismatch = mismatch or BeltEvent.STILL_SHIFTED
        return mismatch

    def _has_episode_ended(self, stamp_s: float) -> bool:
        """Its steps are of use only once it is known whether the belt has grain."""
        is_known = self.scale.is_decided or self.is_in_doubt or not self.speed.speed_mm_s
        lasted_s = stamp_s - self._episode[0].from_s
        is_over = not self.speed.is_changing or lasted_s > limits.EPISODE_S
        return (is_known and is_over) or lasted_s > limits.LONGEST_EPISODE_S

    def _compare(self, before: Look, now: Look, counted_mm: float) -> BeltEvent | None:
        scale, is_changing, is_uneven = self.scale, self.speed.is_changing, self.rhythm.uneven_s > before.stamp_s
        evidence = self._evidence(before, now, counted_mm, is_uneven)
        self._episode += [evidence] * is_changing
        # Items may be pushed, so they count against the encoder only if something else has happened too.
        by_items = evidence.by_items if is_changing or is_uneven else None
        travel = (evidence.by_grain if scale.has_grain else None) or by_items
        caught_up_s, gap_s = self.rhythm.take_room()
        if travel is None:
            self.delay.catch_up(caught_up_s)
            return None
        error_mm = travel.mm - scale.ratio * counted_mm
        beyond_mm = abs(error_mm) - travel.slack_mm
        if is_uneven and not is_changing and beyond_mm > self._limit_mm / (1 + self.delay.has_shifted):
            later_s = -error_mm / self.speed.speed_mm_s
            longest_s = min(gap_s, limits.LONGEST_DELAY_S)
            if not (later_s < longest_s if later_s > 0 else caught_up_s or self.delay.has_shifted):
                return None  # a false match, as when the loop has come round during a long gap
            self.delay.shift(later_s, now.stamp_s)
            return BeltEvent.FRAMES_SHIFTED
        if is_changing or scale.is_measured:
            # A greater slip would have changed the count's pace, so more than this is a false match.
            most_mm = math.inf if is_changing else limits.STEADY_SHARE * abs(counted_mm)
            self._errors_mm.append(math.copysign(min(max(0, beyond_mm), most_mm), error_mm))
        if self.is_in_doubt or abs(sum(self._errors_mm)) <= self._limit_mm:
            return None
        self.is_in_doubt = is_changing
        return BeltEvent.SUSPECTED if is_changing else self._slipped()

    def _evidence(self, before: Look, now: Look, counted_mm: float, is_uneven: bool) -> Evidence:
        from_s, until_s = before.stamp_s, now.stamp_s
        noise_mm = limits.STEP_NOISE_VIEWS * self._view.length_mm + 2 * self._jitter_mm
        grain_mm = self._gauge.travel_mm(before.grain, now.grain)
        if counted_mm > limits.LEAST_STEP_VIEWS * self._view.length_mm:
            step = None if grain_mm is None else Comparison(from_s, until_s, grain_mm, counted_mm)
            self.scale.add(step, self._jitter_mm, is_steady=not self.speed.is_changing)

        def is_plausible(travel: Travel) -> bool:
            counted_mm, slack_mm = travel.mm / self.scale.ratio, travel.slack_mm + noise_mm
            return is_uneven or self.speed.allows(counted_mm, slack_mm, until_s - from_s)

        by_grain = None if grain_mm is None else Travel(grain_mm)
        by_items = item_travel(before.items, now.items, self.scale.ratio * counted_mm, self._view)
        if by_items is None and is_uneven:
            by_items = item_travel_over_gap(before.items, now.items, self.scale.ratio * counted_mm, self._view)
        by_grain, by_items = (each if each and is_plausible(each) else None for each in (by_grain, by_items))
        # Where the items side with the encoder against the grain, the grain has matched falsely.
        if by_grain and by_items and abs(by_items.mm - self.scale.ratio * counted_mm) < by_items.slack_mm:
            by_grain = by_grain if abs(by_grain.mm - by_items.mm) < by_items.slack_mm + noise_mm else None
        return Evidence(from_s, until_s, by_grain, by_items)

    def _explain(self) -> BeltEvent | None:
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
        if was_in_doubt and fit.delay_s > self.delay.used_s and not self.speed.has_risen and not self.delay.has_shifted:
            return self._slipped()
        self.delay.adopt(fit, is_by_grain)
        return None

    def _slipped(self) -> BeltEvent:
        """The scale may be another one from now on."""
        self._errors_mm.clear()
        self.scale.forget()
        return BeltEvent.SLIPPED
