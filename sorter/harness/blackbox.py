"""Runs a black box through a fresh core, and sets each decision beside the one that the station made."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from sorter.belt.position import BeltPosition
from sorter.config.station import StationConfig
from sorter.config.toml import checked, overlaid
from sorter.control.gates import Reading
from sorter.control.messages import Status
from sorter.control.relay import Relay
from sorter.faults import Fault
from sorter.harness.replay import annotated
from sorter.identify.recognise import Recogniser
from sorter.journal.blackbox import Decision, KeptLook, Saved
from sorter.journal.playback import played
from sorter.records import Array, Outcome, Reason
from sorter.routing.plan import SortPlan
from sorter.station import Station
from sorter.vision.pipeline import VisionPipeline
from sorter.vision.view import BeltView

SAME_ITEM_S = 0.02
NOT_REPLAYED = (Reason.SELF_CHECK, Reason.TEST_RUN)  # these follow from what happened before the recording
# The frames were kept with the camera's delay taken off, and a replay has no sensors.
AS_RECORDED = {"camera": {"delay_ms": 1e-6}, "allow_unverified": True, "unmeasured": [], "belt": {"end_eye_mm": None}}


class Replayed(NamedTuple):
    outcome: Outcome
    time_s: float  # in the recording
    recorded: Decision | None

    @property
    def is_same(self) -> bool:
        ours = (self.outcome.item.identification.product, self.outcome.decision)
        return self.recorded is not None and ours == (self.recorded.product, self.recorded.decision)


class RecordedCamera:
    """A black box holds no landmarks, only what the station made of them."""

    fault: Fault | None = None
    is_blind_to_knocks = False

    def check(self, frame_bgr: Array, belt_mm: float) -> Fault | None:
        return self.fault


def replay_black_box(
    saved: Saved, recogniser: Recogniser, write: Callable[[Array], object] | None
) -> Iterator[Replayed]:
    """The PLC's part is played by the relay mode's timer, which has the same rules.

    Items that were in view as the recording began are left out: what lay ahead of them is not in it.
    """
    contents, circumstances = saved.contents, saved.contents.circumstances
    settings = overlaid(circumstances.station, AS_RECORDED)
    config = checked(StationConfig, settings, "The black box's station file")
    looks = [event for event in contents.events if isinstance(event, KeptLook)]
    if not looks:
        return
    routes = {product: lane for product, lane in config.routes.items() if product in recogniser.card.products}
    view, camera = BeltView.measured(config.belt, saved.pictures[0].shape[:2]), RecordedCamera()
    station = Station(
        config,
        SortPlan(recogniser, circumstances.model, routes),
        VisionPipeline(view, camera, saved.memory),
        Relay(config.plc.scan_ms),
        looks[0].time_s,
        circumstances.lane_contents,
    )
    station.belt = BeltPosition(view, config.belt.counts_per_mm, has_encoder=True)  # the recording is its encoder
    station.belt.is_compared = False  # its frames are too coarse for that
    if write:
        station.inspection.on_result = lambda result: write(annotated(result, view))
    station.set_teaching(circumstances.is_teaching)
    outcomes: dict[int, Outcome] = {}
    now_s = 0.0
    for reading in _run_up(looks, config):
        station.on_reading(reading)
    for event in played(saved, view):
        if isinstance(event, Reading):
            now_s = max(now_s, event.received_s)
            if config.has_encoder:
                station.on_reading(event._replace(status=replace(event.status, lanes_driven=-1)))
        else:
            frame, look = event
            now_s, camera.fault = max(now_s, frame.time_s), look.trouble
            if not config.has_encoder:
                station.on_reading(_by_sight(look.time_s, look.belt_mm, config))
            station.on_frame(frame)
        station.cycle(now_s)
        outcomes |= {outcome.item.id: outcome for outcome in station.take_outcomes()}
    for outcome in sorted(outcomes.values(), key=lambda outcome: outcome.item.span):
        time_s = outcome.item.time_s
        if outcome.item.span.lead_mm > config.belt.length_mm / 2:
            near = [each for each in contents.decisions if abs(each.time_s - time_s) < SAME_ITEM_S]
            if held := [each.decision for each in near if each.decision in NOT_REPLAYED]:
                outcome = Outcome(outcome.item, None, Reason(str(held[0])))
            candidates = [Replayed(outcome, time_s - looks[0].time_s, each) for each in (*near, None)]
            yield max(candidates, key=lambda replayed: replayed.is_same)


def _run_up(looks: list[KeptLook], config: StationConfig) -> Iterator[Reading]:
    """Without an encoder, two readings from before the first frame, so that it can be placed."""
    for before_s in () if config.has_encoder else (0.1, 0.05):
        speed_mm_s = (looks[:2][-1].belt_mm - looks[0].belt_mm) / max(looks[:2][-1].time_s - looks[0].time_s, 1e-3)
        yield _by_sight(looks[0].time_s - before_s, looks[0].belt_mm - speed_mm_s * before_s, config)


def _by_sight(time_s: float, belt_mm: float, config: StationConfig) -> Reading:
    clock_ms, count = round(1000 * time_s), round(belt_mm * config.belt.counts_per_mm)
    return Reading(Status(clock_ms % 2**16, count, lanes_driven=-1), clock_ms / 1000)
