"""The reference pages say what the code does."""

import re
from typing import get_args

from helpers import ROOT

from sorter.cli import app
from sorter.config.station import StationConfig
from sorter.config.toml import Settings
from sorter.control.messages import Result
from sorter.faults import FAULTS, Fault
from sorter.records import REASONS, Reason
from sorter.sim.events import NEEDS
from sorter.sim.scenario import SCENARIOS, load_scenario


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_every_reason_and_fault_is_listed():
    text = page("rejects.md")
    assert all(f"| `{reason}` | {REASONS[reason]} |" in text for reason in Reason)
    assert all(f"| {bit} | `{fault}` | {' | '.join(FAULTS[fault])} |" in text for bit, fault in enumerate(Fault))


def settings_of(table, prefix=""):
    for key, field in table.model_fields.items():
        kinds = [field.annotation, *get_args(field.annotation)]
        inner = [kind for kind in kinds if type(kind) is type(Settings) and issubclass(kind, Settings)]
        yield from settings_of(inner[0], f"{prefix}{key}.") if inner else [(prefix + key, field)]


def test_settings_and_their_defaults_are_listed():
    fields = dict(settings_of(StationConfig))
    listed = dict(re.findall(r"^\| `([\w.]+)` \|([^|]*)\|", page("station-file.md"), re.MULTILINE))
    assert listed.keys() == fields.keys()
    for key, field in fields.items():
        if field.default is not None:
            assert listed[key].strip(" `") == ("" if field.is_required() else str(field.default).lower()), key


def test_every_scenario_loads_and_is_listed():
    for path in SCENARIOS.glob("*.toml"):
        assert load_scenario(path.stem).cartons > 0
        assert f"`{path.stem}`" in page("simulator.md")
    assert all(f"`{kind}`" in page("simulator.md") for kind in NEEDS)


def test_every_command_is_listed():
    listed = set(re.findall(r"^\| `sorter ([a-z]+(?: [a-z][a-z-]+)?)\b", page("commands.md"), re.MULTILINE))
    commands = {command.callback.__name__ for command in app.registered_commands}
    for group in app.registered_groups:
        commands |= {
            group.name,
            *(
                f"{group.name} {each.name or each.callback.__name__.replace('_', '-')}"
                for each in group.typer_instance.registered_commands
            ),
        }
    assert listed == commands


def test_every_result_of_the_plc_is_listed():
    assert all(f"| {result.value} | {result.name.lower().replace('_', ' ')}" in page("plc.md") for result in Result)


def test_every_link_between_pages_leads_somewhere():
    for path in [ROOT / "README.md", ROOT / "plc" / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
            target = path.parent / file if file else path
            assert target.exists(), (path.name, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                    path.name,
                    anchor,
                )
