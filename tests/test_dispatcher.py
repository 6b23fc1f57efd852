"""The dispatcher with each kind of gates, on a running belt and with no pictures."""

import math
from itertools import count

import pytest

from sorter.config.station import load_station
from sorter.control.budget import Delays
from sorter.control.dispatch import Dispatcher
from sorter.control.gates import Motion
from sorter.control.handshake import Handshake
from sorter.control.messages import Status
from sorter.control.relay import Relay
from sorter.devices.registers import decode_status, encode_block
from sorter.files import ASSETS
from sorter.records import Identification, Obstacle, Reason, Span, TrackedItem
from sorter.sim.plc import VirtualPlc

CONFIG = load_station(ASSETS / "calibration" / "station.toml")  # its first gate is 1,500 mm from the camera
SPEED_MM_S, SCAN_S, COUNTS_PER_MM = 1500, 0.01, 4


class Bench:
    def __init__(self, has_plc):
        self.plc = VirtualPlc(lanes=32, scan_ms=10, run_back_counts=80, jump_counts=40) if has_plc else None
        self.gates = Handshake(count(1).__next__) if has_plc else Relay(10)
        self.dispatcher = Dispatcher(CONFIG, self.gates)
        self.belt_mm, self.obstacles = 0, {}
        self.strokes, self._out = [], set()  # the lane of each stroke, and the gates that are out
        if self.plc:
            self.plc.press_reset()
        self.run_to(300)

    def see(self, item_id, lead_mm, has_moved=False):
        self.obstacles[item_id] = Obstacle(Span(lead_mm, lead_mm + 300), item_id, has_moved)

    def take(self, item_id, lead_mm, lane):
        self.see(item_id, lead_mm)
        item = TrackedItem(item_id, self.obstacles[item_id].span, Identification("peach", None), 0)
        self.dispatcher.take(item, lane)

    def commanded(self, item_id=1, lead_mm=200, lane=1):
        """Takes an item, and runs on until the gates have its command."""
        self.take(item_id, lead_mm, lane)
        self.run_to(self.belt_mm + 90)
        assert not self.gates.is_idle

    def run_to(self, belt_mm):
        while self.belt_mm < belt_mm:
            self.belt_mm += SPEED_MM_S * SCAN_S
            self._scan(self.belt_mm / SPEED_MM_S, to_count(self.belt_mm))

    def finish(self):
        """Each item's id with its lane or reason, once the belt has carried everything past the gates."""
        self.run_to(8000)
        assert self.gates.is_idle
        return sorted((each.item.id, each.lane or each.reason) for each in self.dispatcher.outcomes if each.is_final)

    def _scan(self, now_s, encoder):
        status = Status(0, encoder, lanes_driven=-1)
        if self.plc:
            self.plc.scan(encoder)
            status = decode_status(self.plc.registers[:20], True)
        self.dispatcher.hear(self.gates.on_status(status))
        around = list(self.obstacles.values())
        self.dispatcher.plan(lambda: around, self.belt_mm, SPEED_MM_S, to_count, status.stop_count, Delays())
        self.dispatcher.hear(self.gates.advance(now_s, Motion(now_s, encoder, SPEED_MM_S * COUNTS_PER_MM)))
        output = self.gates.output(0)
        if self.plc:
            self.plc.registers[20:40] = encode_block(output.block, True)
        out = set(self.plc.outputs) if self.plc else {pulse.lane for pulse in output.pulses}
        self.strokes += out - self._out
        self._out = out


def to_count(belt_mm):
    return round(belt_mm * COUNTS_PER_MM) % 2**32


@pytest.fixture(params=["handshake", "relay"])
def bench(request):
    return Bench(has_plc=request.param == "handshake")


def test_each_item_gets_exactly_one_outcome(bench):
    for item_id, lane in enumerate([1, Reason.UNKNOWN, 2, Reason.NO_LANE]):
        bench.take(item_id, 200 + 800 * item_id, lane)
        bench.run_to(bench.belt_mm + 800)
    assert bench.finish() == [(0, 1), (1, Reason.UNKNOWN), (2, 2), (3, Reason.NO_LANE)]
    assert bench.strokes == [1, 2]


def test_an_item_on_its_way_is_unconfirmed_until_its_gate_has_fired(bench):
    bench.commanded()
    [first] = bench.dispatcher.outcomes
    assert (first.is_final, first.reason, first.bound_for) == (False, Reason.UNCONFIRMED, 1)
    assert (bench.dispatcher.bound_for(1), bench.dispatcher.bound_for(2)) == ({"peach"}, set())
    assert bench.finish() == [(1, 1)]
    assert (bench.dispatcher.outcomes[-1].plc_said, bench.dispatcher.bound_for(1)) == ("fired", set())


def test_an_item_that_has_moved_gets_no_command(bench):
    bench.take(1, 200, 1)
    bench.see(1, 200, has_moved=True)
    assert (bench.finish(), bench.strokes) == ([(1, Reason.MOVED)], [])


def test_the_command_is_cancelled_when_its_item_moves(bench):
    bench.commanded()
    bench.see(1, 200, has_moved=True)
    assert (bench.finish(), bench.strokes) == ([(1, Reason.MOVED)], [])


def test_the_command_is_cancelled_when_a_neighbour_proves_too_near(bench):
    bench.commanded()
    bench.see(2, 600)
    assert (bench.finish(), bench.strokes) == ([(1, Reason.TOO_CLOSE)], [])


def test_the_stroke_is_planned_again_when_a_nearer_neighbour_leaves_room(bench):
    bench.commanded()
    bench.see(2, 900)
    assert (bench.finish(), bench.strokes) == ([(1, 1)], [1])


def test_distrust_rejects_what_starts_before_it_and_has_no_command_yet(bench):
    bench.see(2, 1000)
    bench.commanded()
    bench.take(2, 1000, 1)
    bench.dispatcher.distrust(2000, Reason.LINE_STOPPED)
    bench.take(3, 1800, 1)
    bench.take(4, 2600, 2)
    assert bench.finish() == [(1, 1), (2, Reason.LINE_STOPPED), (3, Reason.LINE_STOPPED), (4, 2)]
    assert bench.strokes == [1, 2]


def test_recall_takes_back_the_commands_after_a_place(bench):
    bench.see(2, 1000)
    bench.commanded(1, 200, 1)
    bench.commanded(2, 1000, 2)
    bench.dispatcher.recall(700, Reason.CAMERA_FAULT)
    assert (bench.finish(), bench.strokes) == ([(1, 1), (2, Reason.CAMERA_FAULT)], [1])


def test_recall_does_not_undo_a_stroke_that_has_begun(bench):
    bench.commanded()
    bench.run_to(1700)
    bench.dispatcher.recall(-math.inf, Reason.CAMERA_FAULT)
    assert (bench.finish(), bench.strokes) == ([(1, 1)], [1])


def test_an_item_that_is_taken_too_late_is_rejected(bench):
    bench.run_to(1550)
    bench.take(1, 200, 1)
    assert (bench.finish(), bench.strokes) == ([(1, Reason.TOO_LATE)], [])


def test_a_command_that_is_given_up_is_unconfirmed(bench):
    bench.commanded()
    bench.run_to(1700)
    bench.dispatcher.hear(bench.gates.abandon())
    assert bench.finish() == [(1, Reason.UNCONFIRMED)]
