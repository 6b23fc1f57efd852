"""The reference pages say what the code does."""

import re

from helpers import ROOT

from sorter.cli import app
from sorter.config.station import BeltConfig, CameraConfig, GateConfig, PlcConfig, StationConfig
from sorter.records import FAULTS, REASONS, Fault, Reason
from sorter.sim.scenario import NEEDS, SCENARIOS, load_scenario


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_every_reason_and_fault_is_listed():
    text = page("rejects.md")
    assert all(f"| `{reason}` | {REASONS[reason]} |" in text for reason in Reason)
    assert all(f"| {bit} | `{fault}` | {' | '.join(FAULTS[fault])} |" in text for bit, fault in enumerate(Fault))


def test_settings_and_their_defaults_are_listed():
    tables = {"camera": CameraConfig, "belt": BeltConfig, "plc": PlcConfig, "gates": GateConfig}
    fields = {key: field for key, field in StationConfig.model_fields.items() if key not in tables}
    fields |= {f"{name}.{key}": field for name, table in tables.items() for key, field in table.model_fields.items()}
    listed = dict(re.findall(r"^\| `([\w.]+)` \|([^|]*)\|", page("station-file.md"), re.MULTILINE))
    assert listed.keys() == fields.keys()
    for key, field in fields.items():
        if field.default is not None:
            assert listed[key].strip(" `") == ("" if field.is_required() else str(field.default)), key


def test_every_scenario_loads_and_is_listed():
    for path in SCENARIOS.glob("*.toml"):
        assert load_scenario(path.stem).cartons > 0
        assert f"`{path.stem}`" in page("simulator.md")
    assert all(f"`{kind}`" in page("simulator.md") for kind in NEEDS)


def test_every_command_is_listed():
    listed = set(re.findall(r"^\| `sorter (\w+)", page("commands.md"), re.MULTILINE))
    assert listed == {command.callback.__name__ for command in app.registered_commands}
