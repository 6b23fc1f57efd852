"""The one table of faults. The logs, the PLC's fault words, the page and the docs all come from it."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

SILENCE_S = 1.0  # from the camera or the PLC, before it is a fault


class Fault(StrEnum):
    """A fault's place here is its bit in the PLC's two fault words, so a new one goes last. They hold 32."""

    NO_FRAMES = "no_frames"
    BLIND = "blind"
    NO_PLC = "no_plc"
    WRONG_MAP = "wrong_map"
    LINE_STOPPED = "line_stopped"
    CAMERA_MOVED = "camera_moved"
    OUT_OF_FOCUS = "out_of_focus"
    ENCODER = "encoder"
    JAM = "jam"
    GATE_STUCK = "gate_stuck"
    NO_FAILSAFE = "no_failsafe"
    LANE_DRAINING = "lane_draining"
    JOURNAL = "journal"
    BAD_RELOAD = "bad_reload"
    NO_BROKER = "no_broker"
    MAINTENANCE = "maintenance"
    POOR_LIGHT = "poor_light"
    UNEVEN_LIGHT = "uneven_light"
    BELT_MARKED = "belt_marked"
    UNMEASURED = "unmeasured"
    NO_PROOF = "no_proof"
    ENCODER_SCALE = "encoder_scale"
    CAMERA_DELAY = "camera_delay"
    GATE_SETTING = "gate_setting"
    DRIFT = "drift"
    END_EYE = "end_eye"
    PLC_IN_USE = "plc_in_use"
    LANE_FULL = "lane_full"
    REJECT_RATE = "reject_rate"
    NO_LANDMARKS = "no_landmarks"


class Effect(StrEnum):
    STOP = "The line stops"
    REJECT_ALL = "All cartons go to reject"
    REJECT_SOME = "That lane's cartons go to reject"
    WARN = "Sorting goes on"


class Response(NamedTuple):
    effect: Effect
    problem: str
    remedy: str


FAULTS = {
    Fault.NO_FRAMES: Response(
        Effect.REJECT_ALL, "The camera sends no frames.", "Check its power and cable, and `camera.source`."
    ),
    Fault.BLIND: Response(
        Effect.REJECT_ALL, "The picture does not show the belt.", "Check the light, and uncover the lens."
    ),
    Fault.NO_PLC: Response(
        Effect.REJECT_ALL, "The PLC does not answer.", "Check that it runs, its cable, and the `[plc]` settings."
    ),
    Fault.WRONG_MAP: Response(
        Effect.REJECT_ALL,
        "The PLC's registers are not where the station file says.",
        "Check `plc.base_address` and `plc.word_order`.",
    ),
    Fault.LINE_STOPPED: Response(
        Effect.STOP, "The PLC has stopped the line.", "Clear the cause, then reset at the machine."
    ),
    Fault.CAMERA_MOVED: Response(
        Effect.REJECT_ALL, "The camera's view has shifted.", "Put the camera back, or calibrate the station again."
    ),
    Fault.OUT_OF_FOCUS: Response(Effect.REJECT_ALL, "The picture is blurred.", "Clean the lens, and focus it."),
    Fault.ENCODER: Response(
        Effect.STOP,
        "The belt's position jumped, or does not follow the belt.",
        "Check the encoder's wheel and cable, then reset at the machine.",
    ),
    Fault.JAM: Response(Effect.STOP, "Cartons have jammed.", "Clear the belt there, then reset at the machine."),
    Fault.GATE_STUCK: Response(
        Effect.STOP, "A gate is stuck.", "Free it and check its air supply, then reset at the machine."
    ),
    Fault.NO_FAILSAFE: Response(
        Effect.REJECT_ALL,
        "The I/O module would leave a gate out if the PC died.",
        "Switch on its watchdog or its timed pulses, and check the `[relay]` settings.",
    ),
    Fault.LANE_DRAINING: Response(
        Effect.REJECT_SOME,
        "A lane may still hold another product.",
        "Empty the lane, then confirm on the page or with `sorter cleared`.",
    ),
    Fault.JOURNAL: Response(
        Effect.WARN, "Records or pictures cannot be written.", "Check the state directory's disk, and free some space."
    ),
    Fault.BAD_RELOAD: Response(
        Effect.WARN, "The changed settings were refused, and the old ones still run.", "Correct them, and reload."
    ),
    Fault.NO_BROKER: Response(
        Effect.WARN,
        "The MQTT broker does not answer, or refuses. Events wait in the journal.",
        "Check the `[mqtt]` settings.",
    ),
    Fault.MAINTENANCE: Response(Effect.REJECT_ALL, "The PLC's maintenance key is on.", "Turn it off."),
    Fault.POOR_LIGHT: Response(
        Effect.REJECT_ALL, "The picture is too dark or too bright to sort by.", "Check the lamps and the exposure."
    ),
    Fault.UNEVEN_LIGHT: Response(
        Effect.WARN,
        "Sunlight or flicker falls on the cartons, so good ones may be rejected.",
        "Shade the belt, and use lamps that do not flicker.",
    ),
    Fault.BELT_MARKED: Response(
        Effect.WARN, "A label or tape is stuck to the belt, and comes round on every lap.", "Clean it off."
    ),
    Fault.UNMEASURED: Response(
        Effect.REJECT_ALL,
        "A delay, scale, distance or gate time was neither measured nor entered.",
        "Run `sorter calibrate`, or enter it in the station file.",
    ),
    Fault.NO_PROOF: Response(
        Effect.REJECT_ALL,
        "No sensor shows where the cartons go.",
        "Fit gate sensors or an end eye. To run without any, set `allow_unverified = true`.",
    ),
    Fault.ENCODER_SCALE: Response(
        Effect.REJECT_ALL,
        "The encoder and the picture disagree on how far the belt moves.",
        "Check the encoder's wheel, then run `sorter calibrate motion`.",
    ),
    Fault.CAMERA_DELAY: Response(
        Effect.REJECT_ALL,
        "The camera's delay has changed.",
        "Check the camera's network. The line stops once, and the delay is measured again after the reset.",
    ),
    Fault.GATE_SETTING: Response(
        Effect.REJECT_SOME,
        "A gate is slower than the station file says, or in another place.",
        "Check the gate, its air and its sensors, then run `sorter calibrate gates` and `fire`.",
    ),
    Fault.DRIFT: Response(
        Effect.WARN,
        "A measured value has moved away from its setting, and the station allows for that.",
        "Look for wear, and calibrate again at the next stop.",
    ),
    Fault.END_EYE: Response(
        Effect.STOP,
        "The photo-eye at the end of the belt contradicts the records.",
        "Check the gates, then reset at the machine. `sorter report --to-check` lists the cartons to look for.",
    ),
    Fault.PLC_IN_USE: Response(
        Effect.REJECT_ALL, "Another station controls this PLC.", "Stop that station, or correct the `[plc]` settings."
    ),
    Fault.LANE_FULL: Response(Effect.REJECT_SOME, "A lane is full.", "Empty it."),
    Fault.REJECT_RATE: Response(
        Effect.WARN, "Many cartons go to reject.", "Look at the recent rejects and their reasons."
    ),
    Fault.NO_LANDMARKS: Response(
        Effect.WARN,
        "The picture shows nothing fixed beside the belt, so a knocked camera would not be noticed.",
        "Put four or more marks beside the belt, in view, and restart the station.",
    ),
}


def fault_bits(faults: Iterable[Fault]) -> int:
    return sum(1 << list(Fault).index(fault) for fault in faults)
