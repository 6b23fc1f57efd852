from hypothesis import given
from hypothesis import strategies as st

from sorter.config.station import load_station
from sorter.control.budget import Delays
from sorter.control.plan import Stroke, clear_around, plan_stroke
from sorter.files import ASSETS
from sorter.records import Identification, Obstacle, Reason, Span, TrackedItem

CONFIG = load_station(ASSETS / "calibration" / "station.toml")
GATE = CONFIG.gates[0]
CARTON = TrackedItem(1, Span(0, 400), Identification("peach", None), 0.0)
spans = st.tuples(st.floats(-2000, 2000), st.floats(1, 600)).map(lambda pair: Span(pair[0], sum(pair)))


def plan(others, belt_mm=700, speed_mm_s=1500, **delays):
    clear = clear_around(CARTON, [Obstacle(CARTON.span, 1), *map(Obstacle, others)])
    return plan_stroke(CARTON.span, clear, GATE, CONFIG, belt_mm, speed_mm_s, speed_mm_s, Delays(**delays))


@given(st.lists(spans, max_size=3), st.floats(0, 3000))
def test_a_planned_stroke_sweeps_no_other_item(others, speed_mm_s):
    if isinstance(stroke := plan(others, speed_mm_s=speed_mm_s), Stroke):
        _, out_mm, may_return_mm, _ = stroke.marks_mm()
        swept_from_mm = out_mm - speed_mm_s * GATE.stroke_ms / 1000 - GATE.from_camera_mm - GATE.length_mm / 2
        swept_to_mm = may_return_mm + speed_mm_s * GATE.return_ms / 1000 - GATE.from_camera_mm + GATE.length_mm / 2
        assert all(other.tail_mm < swept_from_mm or other.lead_mm > swept_to_mm for other in others)


def test_the_least_gap_is_gate_errors_stroke_and_scan():
    """100 + 2 x (10 + 5.6 for the cartons' height) + 1.5 x 70 = 236.1"""
    assert isinstance(plan([Span(-600, -237), Span(637, 900)]), Stroke)
    assert plan([Span(-600, -235), Span(690, 900)]) is Reason.TOO_CLOSE
    assert plan([Span(635, 900)]) is Reason.TOO_CLOSE
    assert plan([Span(635, 900)], belt_mm=450) is None
    assert plan([], belt_mm=1300) is Reason.TOO_LATE


def test_measured_delays_widen_the_gap():
    neighbours = [Span(-600, -270), Span(670, 900)]
    assert isinstance(plan(neighbours, camera_uncertainty_s=0.01), Stroke)
    assert plan(neighbours, camera_uncertainty_s=0.012) is Reason.TOO_CLOSE
    assert plan(neighbours, camera_uncertainty_s=0.006, link_uncertainty_s=0.006) is Reason.TOO_CLOSE
