"""The events that a scenario can hold, and a seeded mix of them."""

from typing import Any, Self

from numpy.random import Generator
from pydantic import Field, field_validator, model_validator

from sorter.config.toml import Settings

MAX_CARTONS = 1_000_000

# For each kind, the settings that it needs, with the range that a chaos run draws each from.
NEEDS: dict[str, dict[str, tuple[float, float]]] = {
    "speed": {"speed_mm_s": (900, 1500)},
    "stop": {"for_s": (0.2, 4)},
    "run_back": {"for_s": (0.4, 1.5), "speed_mm_s": (200, 600)},
    "emergency_stop": {"for_s": (1, 4)},
    "lane_full": {"lane": (1, 4), "for_s": (1, 4)},
    "light": {"gain": (0.8, 1.15)},
    "shadow": {"gain": (0.6, 0.8), "for_s": (0.8, 2)},
    "drop_frames": {"frames": (1, 30)},
    "hide_carton": {"frames": (1, 5)},
    "camera_down": {"for_s": (0.3, 4)},
    "freeze": {"for_s": (0.3, 4)},
    "late_frames": {"for_s": (0.1, 4), "by_ms": (30, 300)},
    "cover": {"for_s": (0.5, 4)},
    "defocus": {"for_s": (1, 4), "by_mm": (6, 15)},
    "knock": {"for_s": (1, 4), "by_mm": (15, 80)},
    "lift": {},
    "put_down": {},
    "push": {"by_mm": (-250, 250)},
    "slip": {"by_mm": (20, 400)},
    "jam": {},
    "stuck_gate": {"lane": (1, 4)},
    "slow_gate": {"lane": (1, 4), "gain": (1.1, 1.6), "for_s": (2, 20)},
    "encoder_slip": {"for_s": (0.2, 3), "gain": (0.3, 0.97)},
    "wheel_wear": {"for_s": (20, 60), "gain": (0.997, 1.003)},
    "encoder_jump": {"by_mm": (-3000, 3000)},
    "encoder_stall": {"for_s": (0.3, 3)},
    "plc_restart": {"for_s": (0.3, 3)},
    "plc_stall": {"for_s": (0.015, 0.06)},
    "link_down": {"for_s": (0.1, 4)},
    "lost_reply": {},
    "late_reply": {"for_s": (0.05, 0.8)},
    "half_write": {},
    "stall": {"for_s": (0.1, 2.5)},
    "kill": {"for_s": (0.1, 2)},
}
PAST_THE_CAMERA = {"slip", "jam"}  # a chaos run has these happen between the view and the first photo-eye


def _known(kind: str) -> str:
    if kind not in NEEDS:
        raise ValueError(f"there is no kind `{kind}`. Use one of {', '.join(NEEDS)}.")
    return kind


class Event(Settings):
    """Happens when the middle of a carton is `before_mm` short of the middle of the view."""

    kind: str
    carton: int = Field(ge=1)
    every: int = Field(MAX_CARTONS, ge=1)
    at_home: bool = False
    while_out: bool = False
    before_mm: float = 0
    by_mm: float = Field(0, ge=-100_000, le=100_000)
    by_ms: float = Field(0, ge=0, le=5000)
    for_s: float = Field(1, gt=0, le=86_400)
    frames: int = Field(1, ge=1)
    gain: float = Field(1, ge=0, le=4)
    lane: int = Field(1, ge=1, le=32)
    shake_px: float = Field(0, ge=0)
    speed_mm_s: float = Field(10, ge=10, le=20_000)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.model_fields_set.issuperset(NEEDS[_known(self.kind)]):
            raise ValueError(f"`{self.kind}` needs {' and '.join(NEEDS[self.kind])}.")
        return self


class Chaos(Settings):
    every: int = Field(ge=1)  # cartons, on average
    kinds: list[str] = Field(default_factory=lambda: list(NEEDS), min_length=1)

    @field_validator("kinds")
    @classmethod
    def _are_known(cls, kinds: list[str]) -> list[str]:
        return list(map(_known, kinds))


def random_events(chaos: Chaos | None, cartons: int, rng: Generator) -> list[Event]:
    """Dealt like cards, so that every kind has its turn. Some fall close together, and overlap."""
    events, carton = [], 0
    deck: list[str] = []
    while chaos and (carton := carton + int(rng.integers(1, 2 * chaos.every))) <= cartons:
        deck = deck or [str(kind) for kind in rng.permutation(chaos.kinds)]
        kind = deck.pop()
        drawn: dict[str, Any] = {key: rng.uniform(*ends) for key, ends in NEEDS[kind].items()}
        drawn |= {key: round(drawn[key]) for key in drawn.keys() & {"frames", "lane"}}
        before_mm = rng.uniform(-650, -550) if kind in PAST_THE_CAMERA else rng.uniform(0, 450)
        events.append(Event(kind=kind, carton=carton, before_mm=before_mm, at_home=True, **drawn))
    return events
