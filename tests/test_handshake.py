"""The station's side of the handshake against the virtual PLC, which was written apart from it."""

from collections import Counter
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sorter.belt.encoder import EncoderOdometer
from sorter.control.handshake import Handshake
from sorter.control.messages import Command, Kind, Result
from sorter.devices.registers import decode_status, encode_block
from sorter.errors import WrongMapError
from sorter.faults import Fault, fault_bits
from sorter.sim.plc import VirtualPlc

COUNTS_PER_SCAN = 60


class Bench:
    """A PC and a PLC on a running belt."""

    def __init__(self, encoder=0):
        self.encoder = encoder
        self.faults = 0
        self.sessions = count(1)
        self.results = []
        self.strokes = []  # lane, encoder
        self.restart_pc()
        self.restart_plc()
        self.exchange(3)

    def restart_pc(self):
        self.pc = Handshake(self.sessions.__next__)

    def restart_plc(self):
        self.plc = VirtualPlc(lanes=32, scan_ms=10, run_back_counts=80, jump_counts=40)
        self.plc.press_reset()
        self.scan()

    def scan(self):
        before = self.plc.outputs
        self.encoder += COUNTS_PER_SCAN
        self.plc.scan(self.encoder)
        self.strokes += [(lane, self.encoder) for lane in self.plc.outputs - before]

    def read(self):
        self.results += self.pc.on_status(decode_status(self.plc.registers[:20], True))

    def block(self):
        block = self.pc.block(self.faults)
        return block and encode_block(block, True)

    def write(self, block=None):
        if block := block or self.block():
            self.plc.registers[20:40] = block

    def exchange(self, times):
        for _ in range(times):
            self.write()
            self.scan()
            self.read()

    def divert(self, lane, ahead=3000, before=900, behind=900, stop_count=0):
        lead = self.encoder + ahead
        marks = (lead - before, lead, lead + 1500, lead + 1500 + behind)
        self.pc.send(lane, Command(Kind.DIVERT, lane, stop_count, 60, 60, *marks))
        return lead


@pytest.mark.parametrize("encoder", [0, 2**31 - 2000, 2**32 - 2000])
def test_gate_fires_once_a_stroke_ahead_wherever_the_encoder_wraps(encoder):
    bench = Bench(encoder)
    lead = bench.divert(7)
    bench.exchange(100)
    assert bench.results == [(7, Result.FIRED)]
    [(lane, at)] = bench.strokes
    assert lane == 7
    assert 6 * COUNTS_PER_SCAN <= lead - at <= 7 * COUNTS_PER_SCAN
    assert bench.pc.is_idle


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ({"ahead": 200}, Result.LATE),
        ({"before": 300}, Result.TOO_CLOSE),
        ({"behind": 300}, Result.TOO_CLOSE),
        ({"stop_count": 9}, Result.STOPPED),
        ({"lane": 33}, Result.REFUSED),
        ({"lane": 4}, Result.LANE_FULL),
    ],
)
def test_plc_checks_again_as_it_fires(command, result):
    bench = Bench()
    bench.plc.lanes_full = {4}
    bench.divert(**{"lane": 1} | command)
    bench.exchange(100)
    assert ([outcome for _, outcome in bench.results], bench.strokes) == ([result], [])


@pytest.mark.parametrize("registers_written", range(2, 20))
def test_half_a_write_is_not_acted_on(registers_written):
    bench = Bench()
    bench.divert(1, ahead=500)
    bench.plc.registers[20 : 20 + registers_written] = bench.block()[:registers_written]
    for _ in range(20):
        bench.scan()
    assert bench.strokes == []


def silence(bench):
    for _ in range(110):
        bench.scan()


def emergency_stop(bench):
    bench.plc.emergency_stop = True
    bench.scan()
    bench.plc.emergency_stop = False
    bench.plc.press_reset()


def run_back(bench):
    bench.encoder -= 400


@pytest.mark.parametrize(
    ("fault", "results"),
    [
        (lambda bench: bench.pc.cancel(1), [(1, Result.CANCELLED)]),
        (lambda bench: bench.pc.flush(), [(1, Result.FLUSHED)]),
        (silence, [(1, Result.FLUSHED)]),
        (emergency_stop, [(1, Result.STOPPED)]),
        (run_back, [(1, Result.STOPPED)]),
        (Bench.restart_plc, [(1, None)]),
        (Bench.restart_pc, []),
    ],
)
def test_queued_command_never_fires_after(fault, results):
    bench = Bench()
    bench.divert(1, ahead=9000)
    bench.exchange(3)
    fault(bench)
    bench.exchange(200)
    assert (bench.results, bench.strokes) == (results, [])


@pytest.mark.parametrize(("key", "result"), [(False, Result.REFUSED), (True, Result.FIRED)])
def test_test_fire_needs_the_maintenance_key(key, result):
    bench = Bench()
    bench.plc.maintenance_key = key
    bench.pc.send(1, Command(Kind.TEST_FIRE, 3, stroke_ms=60))
    bench.exchange(80)
    assert (bench.results, len(bench.strokes), bench.plc.outputs) == ([(1, result)], key, set())


STEPS = ["divert", "exchange", "exchange", "scan", "read", "write", "restart_plc", "restart_pc"]
STEPS += ["hold", "late write", "repeated write", "torn write", "hold reply", "late reply", "repeated reply", "cancel"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(STEPS), min_size=20, max_size=150))
def test_no_order_of_messages_or_restarts_fires_twice_or_out_of_place(steps):
    """A write with no scan after it, or a scan with no read, is a lost message."""
    bench, leads, held, replies, owed = Bench(), {}, [], [], set()
    for step in steps:
        if step == "divert" and len(leads) < 32 and bench.pc.is_open:
            lane = len(leads) + 1
            leads[lane] = bench.divert(lane)
            owed.add(lane)
        elif step == "exchange":
            bench.exchange(2)
        elif step == "hold":
            held.append(bench.block())
        elif step == "late write" and held:
            bench.write(held.pop(0))
        elif step == "repeated write" and held:
            bench.write(held[-1])
        elif step == "torn write" and (block := bench.block()):
            bench.plc.registers[20:31] = block[:11]
        elif step == "hold reply":
            replies.append(decode_status(bench.plc.registers[:20], True))
        elif step in ("late reply", "repeated reply") and replies:
            bench.results += bench.pc.on_status(replies.pop(0) if step == "late reply" else replies[-1])
        elif step == "cancel" and leads:
            bench.results += bench.pc.cancel(max(leads))
        elif hasattr(bench, step) and step != "divert":
            getattr(bench, step)()
            owed = set() if step == "restart_pc" else owed
    bench.exchange(200)
    fired = Counter(lane for lane, _ in bench.strokes)
    reported = Counter(lane for lane, _ in bench.results)
    assert set(fired.values()) | set(reported.values()) <= {1}
    assert owed <= set(reported)
    assert all(5.5 * COUNTS_PER_SCAN <= leads[lane] - at <= 7 * COUNTS_PER_SCAN for lane, at in bench.strokes)
    assert all((lane in fired) == (result is Result.FIRED) for lane, result in bench.results if result)


@pytest.mark.parametrize("high_word_first", [True, False])
@pytest.mark.parametrize(("bit", "words"), [(0, (1, 0)), (15, (0x8000, 0)), (16, (0, 1)), (31, (0, 0x8000))])
def test_each_fault_bit_has_its_place_in_the_two_fault_words(bit, words, high_word_first):
    registers = encode_block(Bench().pc.block(1 << bit), high_word_first)
    assert (registers[23 - 20], registers[38 - 20]) == words


def test_every_fault_fits_in_the_fault_words():
    assert fault_bits(Fault) == 2 ** len(Fault) - 1 < 2**32


def test_plc_takes_commands_while_the_second_fault_word_is_set():
    bench = Bench()
    bench.faults = 0xFFFF_0000
    bench.divert(7)
    bench.exchange(100)
    assert (bench.plc.registers[38], bench.results) == (0xFFFF, [(7, Result.FIRED)])


def test_wrong_map_is_named():
    registers = Bench().plc.registers
    with pytest.raises(WrongMapError, match="Add 1 to"):
        decode_status([0, *registers[:19]], True)
    with pytest.raises(WrongMapError, match="Take 1 from"):
        decode_status(registers[1:21], True)
    with pytest.raises(WrongMapError, match="word_order"):
        decode_status(registers[:20], False)


@given(st.integers(0, 2**32 - 1), st.integers(0, 2**16 - 1), st.lists(st.floats(0, 0.05), min_size=20, max_size=60))
def test_slow_replies_and_wraps_do_not_move_the_position(first_count, first_clock_ms, delays_s):
    odometer = EncoderOdometer(counts_per_mm=4)
    for index, delay_s in enumerate([0, *delays_s]):
        ms = 60 * index
        assert odometer.add((first_clock_ms + ms) % 2**16, (first_count + 6 * ms) % 2**32, 100 + ms / 1000 + delay_s)
    assert odometer.position_mm(101) - first_count / 4 == pytest.approx(1500, abs=6)
    assert odometer.position_mm(200) is None


def test_encoder_jump_is_noticed():
    odometer = EncoderOdometer(counts_per_mm=4)
    assert odometer.add(0, 0, 0.0)
    assert not odometer.add(10, 50_000, 0.01)
