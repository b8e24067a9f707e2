# SPDX-License-Identifier: GPL-2.0
"""
Work for one QP must not visit all the others, nor wait for another CPU. These tests count that work
with the kernel's own tracing.
"""

import itertools
import os
import re

from guest.events import read_until, start_monitor
from guest.inline import ends, stay_on_cpu, watched_rig
from guest.tracing import TRACING
from lib import machine
from lib.frames import SEND, ack, roce
from lib.kprobe import Calls
from lib.ktap import Skip, defer, equal, test, wait_until
from lib.needs import need
from lib.places import arm_in_line
from lib.traffic import Traffic
from lib.wc_status import RETRY_EXC_ERR

QPS, ROUNDS = 16, 4


@test(cases={'in-step': (0,), 'other-path': (5000,)})
def responses_that_cannot_be_paired_visit_few_qps(offset):
    """The responses fit every requester, or none, as if their requests took another path."""
    scores = Calls('rf_pairing_score')
    rig = watched_rig()

    def exchange(psn):
        rig.forth(*(roce(0, SEND, 100 + n, psn) for n in range(QPS)))
        rig.back(*(ack(200 + n, psn + offset) for n in range(QPS)))
    exchange(0)
    # A response passes two taps, and at each it is enough to find two requesters that it fits.
    assert scores.during(lambda: [exchange(1 + n) for n in range(ROUNDS)]) <= ROUNDS * QPS * 2 * 2
    # The first response that fits only one requester pairs the two.
    rig.forth(roce(0, SEND, 107, ROUNDS + 1 + offset))
    rig.back(ack(207, ROUNDS + 1 + offset))
    equal({qpn: end['lqpn'] for qpn, end in ends().items() if end['lqpn']}, {107: 207, 207: 107})


def hold_on_two_cpus(action):
    """
    QP 20 begins on one CPU and QP 21 on another, and then they change places. Returns the frames
    as they were sent, the frames as they came, and the number of work items that released them.
    """
    need('tracefs')
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        raise Skip('it needs two CPUs')
    rig = watched_rig('in')
    TRACING.mkdir()
    defer(TRACING.rmdir)
    arm_in_line(f'netdev in {action}')
    sent = []
    for psn, n in itertools.product(range(ROUNDS), range(2)):
        stay_on_cpu(cpus[(psn + n) % 2])
        sent.append(roce(0, SEND, 20 + n, psn))
        rig.a.send(sent[-1])
        wait_until(lambda: machine.fired() == len(sent), 'the frame to be held')
    assert machine.limit('held_packet_bytes')['used'] >= sum(map(len, sent))
    machine.write(TRACING / 'events/workqueue/workqueue_execute_start/enable', 1)
    machine.flush()
    came = rig.b.receive(len(sent))
    machine.write(TRACING / 'events/workqueue/workqueue_execute_start/enable', 0)
    equal(machine.limit('held_packet_bytes')['used'], 0)
    works = re.findall(r'work struct (\S+): function release_due', (TRACING / 'trace').read_text())
    return sent, came, len(set(works))


@test(full=True)
def each_cpu_releases_its_own_qps_in_order():
    sent, came, works = hold_on_two_cpus('delay 60s')
    for own in sent[0::2], sent[1::2]:
        equal([frame for frame in came if frame in own], own)
    equal(works, 2)


@test(full=True)
def port_keeps_the_order_of_frames_from_all_cpus():
    sent, came, works = hold_on_two_cpus('pause 60s')
    equal([came, works], [sent, 1])


@test(full=True)
def suspect_qp_is_queried_without_a_walk_of_all_qps():
    steps = Calls('rf_qp_get_from')
    monitor = start_monitor('-j')
    traffic = Traffic(timeout=14, retry_cnt=1)
    machine.arm(f'{traffic.client} drop')

    def fail():
        traffic.send(status=RETRY_EXC_ERR)
        read_until(monitor, lambda events: events[-1].get('state') == 'ERR')
    equal(steps.during(fail), 0)
