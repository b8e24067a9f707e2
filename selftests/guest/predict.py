# SPDX-License-Identifier: GPL-2.0
"""
These tests compare the fast path of a packet with the general path, which every packet takes while
a capture is open. fuzz/predict.c compares the two in much more detail, but without the hooks.
"""

import contextlib
import os
import random
import struct
import time

from lib import machine, places
from lib.frames import (ACK, READ, READ_FIRST, READ_LAST, READ_MIDDLE, SEND, SEQUENCE_NAK, Rig,
                        ack, roce)
from lib.kprobe import Calls
from lib.ktap import defer, equal, test
from lib.profiles import set_profile
from lib.traffic import Traffic

SEND_FIRST, SEND_MIDDLE, SEND_LAST = range(3)
MTU = 256
# These differ from one connection to the next.
UNEQUAL = ('id', 'lqpn', 'rqpn', 'pid', 'rules', 'resets', 'recovery_ns', 'stalled_ns', 'progress')
RULE_SETS = {
    'counting': ('netdev in drop prob 3% seed 1', 'netdev out dir both drop after 60 every 41',
                 'netdev in,out dir tx opcode ack ecn nth 33 burst 2'),
    'mixed': ('netdev in corrupt icrc gemodel 3% 40% seed 2',
              'netdev out len 256 ecn every 9', 'netdev in corrupt psn prob 4% seed 3 for 1h'),
}


@contextlib.contextmanager
def general_path():
    with open(machine.DEBUGFS / 'capture', 'r+b', buffering=0) as capture:
        capture.write(struct.pack('II', 1 << 16, 128))
        yield


def conversation(chance, client, server, **framing):
    """Yields each frame with its side. Most follow in order, and a few go back, skip or NAK."""
    def request(opcode, rest):
        return 0, roce(0, opcode, server, psn & 0xffffff, rest, **framing)

    def response(offset, *arguments):
        return 1, ack(client, psn + offset & 0xffffff, *arguments, **framing)

    psn = 0xffffc0
    for message in range(90):
        kind = chance.randrange(4) if message else 0
        if kind == 2:
            for opcode in SEND_FIRST, SEND_MIDDLE, SEND_LAST:
                yield request(opcode, bytes(MTU))
                psn += opcode != SEND_LAST
        elif kind == 3:
            yield request(READ, struct.pack('!QII', 0, 0, 3 * MTU))
            yield response(0, 0, READ_FIRST, bytes(MTU))
            yield 1, roce(1, READ_MIDDLE, client, psn + 1 & 0xffffff, bytes(MTU), **framing)
            psn += 2
        else:
            yield request(SEND, bytes(8))
        syndrome = SEQUENCE_NAK if message and not chance.randrange(25) else 0
        yield response(0, 0, READ_LAST, bytes(MTU)) if kind == 3 else response(0, syndrome, ACK)
        psn += chance.choice((1,) * 30 + (-2, 0, 2)) if message else 1


def counts(qp):
    return {key: value for key, value in qp.items() if key not in UNEQUAL} | {
        'rtt': qp['rtt'] and qp['rtt']['samples']}


def rule_counts():
    return [(rule['matched'], rule['fired']) for rule in machine.rules()]


@test(cases={'counting-ipv4': ('counting', {}), 'mixed-ipv6-tagged':
             ('mixed', {'kind': 'ipv6', 'tags': (7,)})})
def forwarded_frames_fare_the_same_on_both_paths(rules, framing):
    rig = Rig()
    places.watch('in', 'out')
    time.sleep(0.11)

    def play(client, server):
        frames = list(conversation(random.Random(os.environ.get('SEED', 1)), client, server,
                                   **framing))
        # The first exchange pairs the two ends, and gives the rules the same QPs in both runs.
        rig.forth(frames[0][1])
        rig.back(frames[1][1])
        places.arm_in_line(*(f'rqpn {client},{server} {rule}' for rule in RULE_SETS[rules]))
        for side, frame in frames[2:]:
            (rig.a, rig.b)[side].send(frame)
        # These belong to no connection, and show that the frames before them have arrived.
        came = []
        for side, (sender, receiver) in enumerate(((rig.a, rig.b), (rig.b, rig.a))):
            last = roce(side, 0x1f, 0, 0)
            sender.send(last)
            bth = len(frames[0][1]) - 24
            came += [(frame[:18], frame[bth], frame[bth + 8:bth + 12])
                     for frame in iter(lambda: receiver.receive()[0], last)]
        found = {qp['rqpn']: counts(qp) for qp in machine.qps('netdev', 'in,out')}
        result = came, found[client], found[server], rule_counts()
        machine.flush()
        return result

    # One CPU forwards each frame before the next is sent.
    defer(os.sched_setaffinity, 0, os.sched_getaffinity(0))
    os.sched_setaffinity(0, {0})
    with general_path():
        wanted = play(10, 20)
    assert all(fired for _, fired in wanted[-1]), wanted[-1]
    for ours, theirs in zip(play(11, 21), wanted):
        equal(ours, theirs)


@test(cases={'ipv4': (False,), 'ipv6': (True,)})
def rxe_is_counted_the_same_on_both_paths(ipv6):
    """At depth 1, rxe sends the same packets in each run. A congestion mark changes none."""
    machine.need_egress_hook()

    def play():
        traffic = Traffic(ipv6=ipv6, ops='write,read,send', size=2500, depth=1, timeout=0)
        machine.arm(f'{traffic.client} dir both ecn prob 5% seed 4',
                    f'{traffic.server} dir rx ecn every 50')
        traffic.send(60)
        result = [counts(qp) for qp in traffic.stats()[0]], rule_counts()
        equal(result[0][0]['tx_packets'], traffic.requester['sent_pkts'])
        machine.flush()
        return result

    with general_path():
        wanted = play()
    assert all(fired for _, fired in wanted[-1]), wanted[-1]
    equal(play(), wanted)


@test(cases={name: (place,) for name, place in places.PLACES.items() if name in ('tx', 'leave')})
def flow_returns_to_the_fast_path_after_a_fault(place):
    # Another test may have given the links a NIC, whose packets are never predicted.
    machine.unload()
    machine.load()
    general = Calls('rf_tap_process')
    traffic = Traffic(depth=8)
    place(traffic).arm('drop nth 3', 'delay 1ms nth 20', 'nak sequence nth 40',
                       'drop after 1000000')
    assert general.during(traffic.send, 100)
    equal(machine.fired(), 3)
    # Each of the 400 packets passes two hooks or four.
    assert (calls := general.during(traffic.send, 200)) < 20, calls


@test(full=True)
def flow_leaves_the_fast_path_when_its_link_gets_a_nic():
    machine.need_egress_hook()
    machine.unload()
    machine.load()
    traffic = Traffic(size=1024, timeout=0)
    traffic.send(10)
    set_profile('rxe0', settings='connectx6 rate 100kbit')
    # Ten kilobytes take 0.8 s at that rate.
    assert traffic.send(10)['ms'] > 600
