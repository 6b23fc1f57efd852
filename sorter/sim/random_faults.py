"""Draws a line for the search for misroutes: its controller, link and sensors, errors in its settings, and faults.

Its belt and light are those of `random_line`. Its items lie singly and its frames are small, so that it runs quickly.
"""

import math

from sorter.sim.events import NEEDS
from sorter.sim.random_line import Dice, Table, random_line
from sorter.sim.scenario import Scenario, load_scenario
from sorter.sim.score import stroke_gap_mm

SIZE_PX = (480, 384)
LOOKS = ("view_mm", "height_mm", "exposure_ms", "noise", "uneven_light", "shadow", "shadow_slant", "shadow_blur")
# Nothing can notice these without a sensor after the camera.
PAST_THE_CAMERA = ("slip", "jam", "stuck_gate")
ONLY_ON_A_PLC = ("half_write", "lost_reply", "late_reply", "plc_stall")
LAST_FAULT_SHARE = 0.85  # of the cartons
END_EYE_NEEDS_CARTONS = 110  # an end eye shows a gate that is stuck out only at the next reject or test run


def healthy_line(seed: int, cartons: int) -> Table:
    """Changes to the scenario `standard`. The belt stops, starts and changes speed, but nothing goes wrong."""
    dice, looks = Dice(seed, stream=2), random_line(seed)
    speed_mm_s, view_mm = looks["belt"]["speed_mm_s"], looks["camera"]["view_mm"]
    camera = {key: looks["camera"][key] for key in LOOKS} | {"size_px": list(SIZE_PX)}
    camera |= {"frames_per_s": math.ceil(max(11, dice.between(10, 14) * speed_mm_s / view_mm))}
    camera |= {"delay_ms": dice.whole(1, 120)}
    camera["jitter_ms"] = min(camera["delay_ms"], dice.whole(2, 12)) * dice.chance(0.25)
    belt = looks["belt"] | {"labels": 0, "tapes": 0, "acceleration_mm_s2": dice.whole(500, 4000)}
    plc = _controller(dice, belt)
    sensors = dice.pick({"gates": 0.45, "end": 0.3, "both": 0.1, "none": 0.15})
    gates = looks["gates"] | {"count": dice.whole(2, 6), "end_eye": sensors in ("end", "both")}
    gates |= {"sensors": sensors in ("gates", "both") and plc["kind"] == "plc"}
    gates["end_eye"] |= sensors == "gates" and not gates["sensors"]
    if not gates["sensors"] and dice.chance(0.2):  # a photo-eye would have to stand further from a slow gate
        gates |= {"stroke_ms": dice.whole(100, 250), "return_ms": dice.whole(100, 250)}
    gates["first_mm"] += round(speed_mm_s * (camera["delay_ms"] + gates["stroke_ms"]) / 1000)
    line: Table = {"cartons": cartons, "camera": camera, "belt": belt, "gates": gates, "plc": plc}
    gap_mm = math.ceil(stroke_gap_mm(load_scenario("standard", line))) + dice.whole(40, 150)
    line["feed"] = {key: looks["feed"][key] for key in ("first_mm", "angle_deg", "strangers")}
    line["feed"]["gap_mm"] = [gap_mm, gap_mm + dice.whole(0, 250)]
    line["events"] = [_event(dice.pick({"stop": 0.5, "speed": 0.5}), line, dice) for _ in range(dice.whole(0, 4))]
    return line


def faulty_line(seed: int, cartons: int) -> Table:
    """The healthy line of that seed, with up to two wrong settings, and faults that come in overlapping groups."""
    line, dice = healthy_line(seed, cartons), Dice(seed, stream=3)
    scenario = load_scenario("standard", line)
    gates = scenario.gates
    unfit = ONLY_ON_A_PLC * (scenario.plc.kind != "plc") + PAST_THE_CAMERA * (not (gates.sensors or gates.end_eye))
    unfit += ("slow_gate",) * (not gates.sensors)
    kinds = [kind for kind in NEEDS if kind not in unfit]
    for _ in range(max(1, cartons // 16)):
        carton = dice.whole(2, LAST_FAULT_SHARE * cartons)
        for _ in range(dice.whole(1, 3)):
            kind = dice.pick(dict.fromkeys(kinds, 1 / len(kinds)))
            line["events"].append(_event(kind, line, dice) | {"carton": carton + dice.whole(0, 2)})
    if not gates.sensors and any(event.get("while_out") for event in line["events"]):
        line["cartons"] += END_EYE_NEEDS_CARTONS
    line["station"] = {}
    for _ in range(dice.whole(0, 2)):
        for table, values in _wrong_setting(scenario, dice).items():
            line["station"][table] = line["station"].get(table, {}) | values if table != "gates" else values
    return line


def _controller(dice: Dice, belt: Table) -> Table:
    kind = dice.pick({"plc": 0.7, "pulse-module": 0.15, "watchdog-module": 0.15})
    plc: Table = {"kind": kind, "counts_per_mm": round(math.exp(dice.between(0, 3)), 2)}
    if kind != "plc":
        has_grain = belt["surface"] == "plain" and belt["texture"] > 0.05 and max(belt["colour_rgb"]) > 60
        return plc | {"scan_ms": dice.whole(2, 5), "counter": not (has_grain and dice.chance(0.5))}
    plc |= {"scan_ms": dice.whole(4, 20), "write_delay_ms": dice.whole(1, 15)}
    return plc | ({"link": "rtu", "baud": 19200 * dice.whole(1, 6)} if dice.chance(0.3) else {})


def _event(kind: str, line: Table, dice: Dice) -> Table:
    event: Table = {"kind": kind, "carton": dice.whole(2, LAST_FAULT_SHARE * line["cartons"])}
    event |= {key: dice.between(*ends) for key, ends in NEEDS[kind].items()}
    half_view_mm = line["camera"]["view_mm"] // 2
    is_past = kind in PAST_THE_CAMERA
    event["before_mm"] = -half_view_mm - dice.whole(200, 600) if is_past else dice.whole(0, half_view_mm - 50)
    if "lane" in event:
        event["lane"] = dice.whole(1, line["gates"]["count"])
    if "frames" in event:
        event["frames"] = round(event["frames"])
    if kind == "speed":
        event["speed_mm_s"] = round(line["belt"]["speed_mm_s"] * dice.between(0.3, 1))
    if kind == "stuck_gate":
        event[dice.pick({"at_home": 0.5, "while_out": 0.5})] = True
    return event


def _wrong_setting(scenario: Scenario, dice: Dice) -> Table:
    """Only gate sensors can show that a gate's own settings are wrong, and only an encoder the others."""
    camera, gates, plc = scenario.camera, scenario.gates, scenario.plc
    if not plc.counter:
        return {}
    sign = 1 if dice.chance(0.5) else -1
    match dice.pick({"scale": 0.3, "view": 0.1, "no delay": 0.15, "delay": 0.15, "distance": 0.15, "times": 0.15}):
        case "scale":
            return {"belt": {"counts_per_mm": round(plc.counts_per_mm * (1 + sign * dice.between(0.002, 0.04)), 4)}}
        case "view":
            return {"belt": {"length_mm": round(camera.view_mm * (1 + sign * dice.between(0.002, 0.02)))}}
        case "no delay":
            return {"camera": {"delay_ms": 0}}
        case "delay":
            return {"camera": {"delay_ms": max(1, camera.delay_ms + sign * dice.whole(15, 150))}}
        case wrong if gates.sensors:
            entries = [
                {"lane": lane, "from_camera_mm": gates.centre_mm(lane)}
                | gates.model_dump(include={"length_mm", "stroke_ms", "return_ms"})
                for lane in range(1, gates.count + 1)
            ]
            entry, share = entries[dice.whole(0, gates.count - 1)], dice.between(0.2, 0.9)
            if wrong == "distance":
                entry["from_camera_mm"] += sign * dice.whole(15, 200)
            else:
                entry |= {key: round(share * entry[key]) for key in ("stroke_ms", "return_ms")}
            return {"gates": entries}
    return {}
