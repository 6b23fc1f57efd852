"""Draws frames: belt and cartons, then light, exposure and the sensor's flaws. The belt runs to the right."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.sim.belt import draw_belt_loop
from sorter.sim.bracket import Bracket
from sorter.sim.carton import Carton
from sorter.sim.lens import Sway, straight_places_px
from sorter.sim.light import Lighting
from sorter.sim.marks import Mark, draw_marks
from sorter.sim.rollers import RollerBed
from sorter.sim.scenario import Scenario
from sorter.sim.sprites import Sprite
from sorter.sim.video import VideoProcessing

RAIL_BGR, BOLT_BGR, SKIN_BGR = (150, 146, 142), (70, 70, 74), (125, 160, 215)
NOISE_SLACK = 100_000  # each frame takes its noise from another place in a longer store


@dataclass(frozen=True, slots=True)
class Moment:
    time_s: float
    belt_mm: float
    speed_mm_s: float
    cartons: list[Carton]
    hand_on: Carton | None = None
    is_frozen: bool = False  # the camera sends its last picture again


class Camera:
    def __init__(self, scenario: Scenario, rng: Generator, marks: Sequence[Mark] = ()) -> None:
        self._scenario, self._settings, self._rng = scenario, scenario.camera, rng
        width, height = scenario.camera.size_px
        self._axis_px = np.array([width - 1, height - 1]) / 2
        loop = draw_belt_loop(scenario.belt, scenario.loop_px, scenario.camera.px_per_mm, rng)
        draw_marks(loop, marks, scenario.camera)
        loop = cv2.blur(loop, (self._blur_px(scenario.belt.speed_mm_s), 1))
        self._loop_px = loop.shape[1]
        self._belt = np.hstack([loop, loop[:, :width]])
        top = (height - len(loop)) // 2
        self.belt_rows = slice(top, top + len(loop))
        self._rails = np.full((height, width, 3), RAIL_BGR, np.uint8)
        for x in np.linspace(0.07, 0.93, 7) * width:
            for y in (0.45 * top, height - 0.45 * top):
                cv2.circle(self._rails, (round(x), round(y)), round(min(top / 5, width / 160)), BOLT_BGR, cv2.FILLED)
        # Each has its own random numbers, so that turning one on changes nothing else.
        rollers_rng, bracket_rng, sway_rng, video_rng = rng.spawn(4)
        self._rollers = RollerBed(scenario, rollers_rng) if scenario.belt.surface == "rollers" else None
        self._bracket = Bracket(scenario, self.belt_rows, bracket_rng) if scenario.belt.bracket_mm else None
        self._sway = Sway(scenario.camera, sway_rng) if scenario.camera.sway_mm else None
        self._video = VideoProcessing(scenario.camera, video_rng)
        self.mishaps: dict[str, float] = {}  # by kind, with a size in mm
        self._straight_px = straight_places_px(scenario.camera)
        self._lighting = Lighting(scenario, rng)
        # One sample is added and another taken away, which keeps the arithmetic in bytes.
        self._noise = rng.integers(
            0, 1 + round(6**0.5 * scenario.camera.noise), self._rails.size + NOISE_SLACK, np.uint8
        )
        self._sprites: dict[int, Sprite] = {}
        self._last_bgr: Array | None = None
        self._gain = self._exposure = 1.0
        self._next_gains: list[float] = []
        self._wanted_level: float | None = None
        self._shadow = (1.0, -2.0, 1.0)  # gain, start_s, for_s

    def change_light(self, gain: float, frames: int) -> None:
        self._next_gains = list(np.linspace(gain, self._gain, frames, endpoint=False))

    def sweep_shadow(self, gain: float, start_s: float, for_s: float) -> None:
        self._shadow = (gain, start_s, for_s)

    def draw(self, moment: Moment) -> Array:
        if self._last_bgr is None or not moment.is_frozen:
            self._last_bgr = self._drawn(moment)
        return self._last_bgr

    def _drawn(self, moment: Moment) -> Array:
        frame = self._rails.copy()
        if self._rollers:
            frame[self.belt_rows] = self._rollers.draw(moment.belt_mm)
        else:
            start_px = round(-moment.belt_mm * self._settings.px_per_mm) % self._loop_px
            frame[self.belt_rows] = self._belt[:, start_px : start_px + frame.shape[1]]
        if self._bracket:
            self._bracket.draw(frame)
        self._draw_cartons(frame, moment)
        for _ in range(self._settings.specks):
            centre = [int(self._rng.integers(side)) for side in self._settings.size_px]
            radius_px = round(self._rng.uniform(1, 6) * self._settings.px_per_mm)
            cv2.circle(frame, centre, radius_px, (235, 235, 235), cv2.FILLED)
        if moment.hand_on:
            self._draw_arm(frame, moment.belt_mm, moment.hand_on)
        if self._sway:
            frame = self._sway.shifted(frame, moment.time_s)
        frame = self._through_lens(frame)
        self._expose(frame, moment.time_s)
        return self._video.processed(frame)

    def _draw_arm(self, frame: Array, belt_mm: float, carton: Carton) -> None:
        px_per_mm = self._settings.px_per_mm
        x, y = np.rint(self._axis_px + np.array([belt_mm - carton.place_mm, carton.across_mm]) * px_per_mm).astype(int)
        cv2.line(frame, (x, y), (x - round(80 * px_per_mm), 0), SKIN_BGR, round(75 * px_per_mm))

    def _through_lens(self, frame: Array) -> Array:
        px_per_mm = self._settings.px_per_mm
        if self._straight_px is not None:
            frame = cv2.remap(frame, self._straight_px, None, cv2.INTER_LINEAR, borderValue=RAIL_BGR)
        if knock_px := self.mishaps.get("knock", 0) * px_per_mm:
            shift = np.array([[1, 0, knock_px], [0, 1, 0.2 * knock_px]])
            frame = cv2.warpAffine(frame, shift, self._settings.size_px, borderMode=cv2.BORDER_REPLICATE)
        if blur_px := round(self.mishaps.get("defocus", 0) * px_per_mm):
            frame = cv2.blur(frame, (abs(blur_px) | 1,) * 2)
        return frame >> 5 if "cover" in self.mishaps else frame

    def _blur_px(self, speed_mm_s: float) -> int:
        return max(1, round(speed_mm_s * self._settings.exposure_ms / 1000 * self._settings.px_per_mm))

    def _draw_cartons(self, frame: Array, moment: Moment) -> None:
        self._sprites = {
            id(carton): self._sprites.get(id(carton)) or Sprite(carton, self._scenario)
            for carton in sorted(moment.cartons, key=_drawing_order)
        }
        uppers = {sprite.carton.lies_on: sprite for sprite in self._sprites.values()}
        placed = []
        for sprite in self._sprites.values():
            at_mm = np.array([moment.belt_mm - sprite.carton.place_mm, sprite.carton.across_mm])
            placed.append((sprite, self._axis_px + at_mm * self._settings.px_per_mm))
        for sprite, at_px in placed:
            sprite.draw_shadow(frame, at_px)
        for sprite, at_px in placed:
            sprite.draw_body(frame, at_px, self._axis_px, self._blur_px(moment.speed_mm_s), uppers.get(sprite.carton))

    def _expose(self, frame: Array, time_s: float) -> None:
        if self._next_gains:
            self._gain = self._next_gains.pop()
        self._lighting.shine_on(frame, self._gain * self._exposure, time_s)
        gain, start_s, for_s = self._shadow
        if 0 <= (progress := (time_s - start_s) / for_s) <= 1:
            x, y = np.meshgrid(np.linspace(0, 1, 32), np.linspace(0, 1, 32))
            shade = 1 - (1 - gain) * np.exp(-(((0.8 * x + 0.2 * y - 1.5 + 2 * progress) / 0.2) ** 2))
            shade_bgr = cv2.cvtColor((255 * shade).clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)
            cv2.multiply(frame, cv2.resize(shade_bgr, self._settings.size_px), frame, 1 / 255)
        for mix in (cv2.add, cv2.subtract):
            start = self._rng.integers(NOISE_SLACK)
            mix(frame, self._noise[start : start + frame.size].reshape(frame.shape), frame)
        if self._settings.auto_exposure:
            level = max(1.0, float(frame[::16, ::16].mean()))
            self._wanted_level = self._wanted_level or level
            self._exposure *= (self._wanted_level / level) ** 0.1


def _drawing_order(carton: Carton) -> tuple[bool, float]:
    """The tall hide the low. Of two abreast, the one nearer to the camera's axis hides the other's wall."""
    return carton.is_abreast, carton.reach_mm[1] - abs(carton.across_mm) if carton.is_abreast else carton.top_mm
