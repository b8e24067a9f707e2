# SPDX-License-Identifier: GPL-2.0
"""These tests inject faults at verbs into live NVMe-oF I/O, which fio verifies."""

import contextlib

from lib import machine
from lib.ktap import contains, equal, test, wait_until, witness
from lib.machine import RxeCounters, arm
from lib.nvme import Fabric

HOST = 'owner nvme_rdma at verbs'
TARGET = 'owner nvmet_rdma at verbs'


@test()
def kernel_qps_are_named_for_their_consumer():
    machine.unload()
    fabric = Fabric().connect()
    machine.load()
    equal(sorted((qp['link'], qp['owner'], qp['pid']) for qp in machine.qps('type', 'rc')),
          [('rxe0/1', 'nvme_rdma', None)] * 2 + [('rxe1/1', 'nvmet_rdma', None)] * 2)
    arm(f'{HOST} delay 1ms', 'owner nvmet-rdma drop nth 5')
    fabric.verify()
    assert all(rule['fired'] for rule in machine.rules())


@test(fault=True, cases={'host': (f'{HOST} opcode send',), 'target': (f'{TARGET} opcode read',)})
def delay_holds_requests_in_order(selectors):
    """
    The host chains a registration before each SEND. The target chains a SEND after each WRITE.
    """
    fabric = Fabric().connect()
    arm(f'{selectors} delay 3s nth 5', 'all at verbs delay 3ms jitter 3ms every 3')
    worst = fabric.verify()
    with witness():
        assert worst >= 3000
    equal(fabric.state(), 'live')
    wait_until(lambda: not machine.limit('held_requests')['used'], 'the last release', 30)


@test(fault=True)
def drop_costs_an_ack_timeout_each_time():
    """The timeout outlasts any stall, because rxe cannot retransmit past a registration."""
    arm('owner nvme_rdma set timeout 19')
    fabric = Fabric().connect()
    arm(f'{HOST} len 4160 drop times 1', f'{HOST} round 2 drop')
    worst = fabric.verify()
    with witness():
        assert worst >= 2 * 2147
    equal([rule['fired'] for rule in machine.rules()[1:]], [1, 1])
    assert 'error recovery' not in machine.kernel_log()


@test(fault=True)
def drops_past_retry_cnt_cause_a_reconnect():
    arm('owner nvme_rdma set timeout 16 retry_cnt 2')
    fabric = Fabric().connect()
    arm(f'{HOST} len 4160 drop nth 3', f'{HOST} round 2-8 drop')
    fabric.verify()
    with witness():
        contains(machine.kernel_log(), 'starting error recovery', 'Successfully reconnected')
    equal(machine.rules()[2]['fired'], 2)


@test(fault=True)
def withheld_receives_make_the_device_send_rnr_naks():
    fabric = Fabric().connect()
    host, target = RxeCounters('rxe0'), RxeCounters('rxe1')
    arm(f'{TARGET} rnr hold 8s times 1')
    fabric.verify(kib=1024)
    with witness():
        assert target['send_rnr_err'] > 0 and host['rcvd_rnr_err'] > 0
    if machine.has_egress_hook():
        equal(sum(qp['naks_received']['rnr'] for qp in machine.qps('owner', 'nvme_rdma')),
              target['send_rnr_err'])


@test(fault=True)
def skewed_psn_fails_one_connect():
    fabric = Fabric()
    host = RxeCounters('rxe0')
    arm(f'{HOST} corrupt psn times 1', 'owner nvme_rdma set retry_cnt 6 timeout 16')
    # nvme_rdma does not act on the error, and waits for its Connect command to time out.
    with fabric.timeout('admin', 8), contextlib.suppress(OSError):
        fabric.connect()
    with witness():
        equal([fabric.controller, host['retry_exceeded_err']], [None, 1])
    fabric.connect().verify()


@test()
def limit_on_held_requests_loses_none():
    fabric = Fabric().connect()
    machine.lower_limits(held_requests=2)
    arm('all at verbs delay 50ms')
    fabric.verify()
    assert machine.limit('held_requests')['hits'] and machine.fired()
