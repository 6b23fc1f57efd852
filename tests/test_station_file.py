"""The simulator's values never count as a real line's, in a new station file or in a released one."""

import pytest
from helpers import ROOT

from sorter.config.station import station_from
from sorter.config.toml import overlaid, read_toml
from sorter.errors import BadInputError

TEMPLATE, RELEASED = ROOT / "calibration" / "station.toml", ROOT / "tests" / "released" / "0.1.0" / "station.toml"
REAL_CAMERA = {"camera": {"source": "/dev/video0"}}
GATE_VALUES = ["gates.from_camera_mm", "gates.length_mm", "gates.stroke_ms", "gates.return_ms"]
MODULE = {"spare_coil": 20, "pulse_address": 0}


def loaded(path, changes):
    return station_from(overlaid(read_toml(path), changes), path)


@pytest.mark.parametrize("path", [TEMPLATE, RELEASED], ids=["new", "released"])
def test_the_template_counts_only_on_the_simulated_line(path):
    simulated, real = loaded(path, {}), loaded(path, REAL_CAMERA)
    assert (simulated.guessed_settings, simulated.needs_proof, simulated.camera.delay_ms) == ([], False, 0.1)
    assert {"belt", "belt.counts_per_mm", *GATE_VALUES} <= set(real.guessed_settings)
    assert "camera.delay_ms" in real.guessed_settings or real.camera.delay_ms == 0
    assert real.needs_proof


def test_a_released_file_loads_whole():
    written = read_toml(RELEASED)
    config = loaded(RELEASED, {}).model_dump(mode="json", exclude_unset=True, exclude={"unmeasured"})
    assert config == overlaid(written, {"version": 2, "allow_unverified": True, "camera": {"delay_ms": 0.1}})


def test_of_a_released_real_line_only_the_inherited_values_are_guesses():
    gate = {"lane": 1, "from_camera_mm": 1371.5, "length_mm": 150, "stroke_ms": 300, "return_ms": 60}
    table = overlaid(read_toml(RELEASED), REAL_CAMERA | {"belt": {"length_mm": 912, "counts_per_mm": 6.37}})
    table |= {"gates": [gate], "routes": {}}
    assert station_from(table, RELEASED).guessed_settings == ["gates.return_ms"]
    confirmed = station_from(table | {"version": 2, "allow_unverified": True}, RELEASED)
    assert (confirmed.guessed_settings, confirmed.needs_proof) == ([], False)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"belt": {"end_eye_mm": 13_520}}, "not beyond the gate of lane 13"),
        ({"relay": MODULE | {"stop_coil": 12}}, "stop_coil drives a gate"),
        ({"relay": MODULE | {"stop_coil": 20}}, "stop_coil is the spare coil"),
        ({"relay": MODULE | {"first_coil": 1, "stop_coil": 0}}, "stop_coil has no pulse register"),
        ({"unmeasured": ["gates"]}, "'gates.stroke_ms'"),
    ],
)
def test_settings_that_cannot_be_true_are_refused(changes, message):
    with pytest.raises(BadInputError, match=message):
        loaded(TEMPLATE, changes)
