"""The PLC links on real sockets and pseudo-terminals, and against other people's Modbus."""

import os
import subprocess
import threading
import time
import tty
from contextlib import closing

import pytest
from helpers import free_port, json_lines, needs, sorter, until

from sorter.config.devices import PlcConfig
from sorter.control.gates import Output
from sorter.control.messages import Command, CommandBlock, Kind
from sorter.devices.modbus import Modbus
from sorter.devices.plc import PlcLink
from sorter.devices.registers import encode_block
from sorter.errors import DeviceError, WrongMapError
from sorter.sim.modbus import with_crc

MISHAPS = [
    {"kind": "lost_reply", "carton": 2},
    {"kind": "half_write", "carton": 3},
    {"kind": "late_reply", "carton": 4, "for_s": 0.19},
]
SERIAL = {"link": "rtu", "baud": 115200, "parity": "none"}


@pytest.mark.parametrize(
    "plc",
    [
        {"link": "tcp"},
        {"link": "rtu", "baud": 19200},
        {"link": "rtu", "baud": 115200, "echo": True},
        {"link": "rtu-over-tcp", "baud": 57600},
    ],
    ids=str,
)
def test_p1_p2_p3_p7_each_link_sorts_through_lost_late_and_torn_messages(rig, plc):
    feed = {"gap_mm": [500, 600], "first_mm": 2200}
    station = rig(cartons=7, plc=plc, events=MISHAPS, feed=feed, belt={"speed_mm_s": 1000}, gates={"count": 2}).start()
    result = station.finish()
    assert (result.score.misrouted, result.score.jammed, result.audit.fired_twice) == (0, 0, 0)
    assert (result.records, result.audit.untrue_records) == (7, 0)
    assert station.line.gates.strokes == result.score.right_lane >= 4, result


@pytest.mark.parametrize("scenario", ["relay", "relay-by-sight"])
def test_relay_mode_on_a_real_socket(rig, scenario):
    station = rig(scenario, cartons=4, gates={"count": 1}, feed={"first_mm": 2200, "gap_mm": [500, 500]})
    findings = {each["name"]: each for each in json_lines("check", "-c", station.path)}
    assert (findings["fail-safe"]["level"], station.line.gates.strokes) == ("ok", 0)
    station = rig(scenario, cartons=4, gates={"count": 1}, feed={"first_mm": 2200, "gap_mm": [500, 500]}).start()
    result = station.finish()
    assert (result.score.misrouted, result.records, result.audit.gates_left_out) == (0, 4, 0)
    assert result.score.right_lane >= 3, result


def test_check_finds_a_module_without_a_watchdog(rig):
    done = sorter("check", "-c", rig("relay", plc={"kind": "plain-module"}).path)
    assert done.returncode == 1
    assert "was still on after 150 ms" in done.stdout


def test_p2_a_late_reply_is_not_taken_for_the_next_one():
    ours, theirs = os.openpty()
    tty.setraw(theirs)

    def answer_one_request_late():
        write, _ = os.read(ours, 300), os.read(ours, 300)
        os.write(ours, with_crc(write[:6]))

    threading.Thread(target=answer_one_request_late, daemon=True).start()
    with closing(Modbus(PlcConfig(device=os.ttyname(theirs), **SERIAL))) as bus:
        with pytest.raises(DeviceError):
            bus.write_registers(20, [1] * 20)
        with pytest.raises(DeviceError, match="earlier request"):
            bus.write_registers(8, [1] * 20)


def test_p3_an_echo_with_no_plc_behind_it_is_a_fault():
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    threading.Thread(target=lambda: [os.write(ours, os.read(ours, 300)) for _ in range(5)], daemon=True).start()
    with closing(Modbus(PlcConfig(device=os.ttyname(theirs), **SERIAL))) as bus:
        requests = [(bus.read_registers, 20), (bus.write_registers, [1] * 20), (bus.write_coils, [True])]
        for request, argument in [*requests, (bus.read_coils, 1), (bus.read_inputs, 1)]:
            with pytest.raises(DeviceError):
                request(0, argument)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"base_address": 1}, "Take 1 from plc.base_address"),
        ({"base_address": 40001}, "set plc.base_address to 0"),
        ({"word_order": "low-first"}, "word_order"),
        ({"unit_id": 7}, "unit_id"),
    ],
)
def test_p5_a_wrong_map_is_named_and_never_written_to(rig, settings, cause):
    station = rig(settings={"plc": settings}).start()
    until(lambda: cause in station.log)
    station.stop()
    assert not any(station.line.plc.registers[20:])


LIBMODBUS_SERVER = r"""
#include <modbus/modbus.h>
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    int is_serial = words[1][0] == '/';
    modbus_t *link = is_serial ? modbus_new_rtu(words[1], 115200, 'N', 8, 1)
                               : modbus_new_tcp("127.0.0.1", atoi(words[1]));
    modbus_mapping_t *map = modbus_mapping_new(8, 8, 140, 0);
    uint8_t request[MODBUS_TCP_MAX_ADU_LENGTH];
    map->tab_input_bits[2] = 1;
    modbus_set_slave(link, 1);
    int listener = is_serial ? modbus_connect(link) : modbus_tcp_listen(link, 1);
    puts("ready"), fflush(stdout);
    if (!is_serial) modbus_tcp_accept(link, &listener);
    for (int length; (length = modbus_receive(link, request)) >= 0;)
        if (length) modbus_reply(link, request, length, map);
}
"""


def joined_terminals():
    def copy(source, sink):
        while data := os.read(source, 300):
            os.write(sink, data)

    (one, one_name), (other, other_name) = os.openpty(), os.openpty()
    for name, source, sink in ((one_name, one, other), (other_name, other, one)):
        tty.setraw(name)
        threading.Thread(target=copy, args=(source, sink), daemon=True).start()
    return os.ttyname(one_name), os.ttyname(other_name)


@needs("cc")
@pytest.mark.skipif(not os.access("/usr/include/modbus/modbus.h", os.R_OK), reason="needs libmodbus-dev")
@pytest.mark.parametrize("link", ["tcp", "rtu"])
def test_our_client_against_libmodbus(tmp_path, link):
    program = tmp_path / "server"
    subprocess.run(["cc", "-xc", "-", "-o", program, "-lmodbus"], input=LIBMODBUS_SERVER, text=True, check=True)
    theirs, ours = joined_terminals() if link == "rtu" else (free_port(), None)
    config = PlcConfig(
        base_address=100, scan_ms=100, **SERIAL | {"device": ours} if ours else {"host": "127.0.0.1", "port": theirs}
    )
    with subprocess.Popen([program, str(theirs)], stdout=subprocess.PIPE) as server, closing(Modbus(config)) as bus:
        try:
            server.stdout.readline()
            bus.write_registers(100, [0x534F, 1, 0x1234, 0x5678, 9, 500, 1, 2])
            plc, block = (
                PlcLink(bus, config, time.monotonic),
                CommandBlock(1, 2, 3, 4, 5, Command(Kind.DIVERT, *range(7, 15))),
            )
            statuses = [plc.step(Output(block)).status for _ in range(2)]
            assert (statuses[1].session, statuses[1].clock_ms, statuses[1].encoder) == (9, 500, 65538)
            assert bus.read_registers(120, 20) == encode_block(block, True)
            bus.write_coils(3, [True])
            assert (bus.read_coils(2, 3), bus.read_inputs(1, 2)) == ([False, True, False], [False, True])
            with pytest.raises(WrongMapError):
                bus.read_registers(130, 20)
        finally:
            server.kill()


@needs("mbpoll")
@pytest.mark.parametrize("link", ["tcp", "rtu"])
def test_the_virtual_plc_against_mbpoll(rig, link):
    server = rig(plc={"link": link}).server
    where = (
        ["-m", "rtu", "-b", "115200", "-P", "none", server.device]
        if server.device
        else ["-p", server.plc_port, "127.0.0.1"]
    )

    def mbpoll(*options, values=()):
        command = ["mbpoll", "-0", "-1", "-t", "4:hex", *options, *where, *values]
        return subprocess.run(list(map(str, command)), capture_output=True, text=True)

    assert [line.split()[1] for line in mbpoll("-r", 0, "-c", 4).stdout.splitlines() if line.startswith("[")] == [
        "0x534F",
        "0x0001",
        "0x1234",
        "0x5678",
    ]
    assert mbpoll("-r", 20, values=[7, 8]).returncode == 0
    assert "0x0008" in mbpoll("-r", 21).stdout
    assert "Illegal data address" in mbpoll("-r", 71, "-c", 2).stderr
    assert "Illegal data address" in mbpoll("-r", 0, values=[1, 2]).stderr
