# SPDX-License-Identifier: GPL-2.0
"""Each limit is counted and shown, and reaching it loses no traffic."""

import errno
import itertools
import os

from lib import machine
from lib.ktap import contains, equal, test, witness
from lib.machine import DEBUGFS, arm, limit, lower_limits
from lib.shell import rdmafault, rdmafault_json, run
from lib.traffic import Traffic


@test()
def rules():
    most = limit('rules')['max']
    assert most >= 1024
    arm(*(f'link rxe0 lqpn {100000 + n} drop' for n in range(most - 1)), 'link rxe0 drop nth 2')
    contains(rdmafault('rule', 'add', 'all drop', status=2).stderr, f'limit of {most} rules')
    [shown] = [row for row in rdmafault_json('limit', 'show') if row['name'] == 'rules']
    equal(shown, {'name': 'rules', 'max': most, 'used': most, 'hits': 1})
    traffic = Traffic(size=4096)
    traffic.send()
    equal(traffic.responder['out_of_seq_request'], 1)
    equal(len(rdmafault_json('rule', 'show')), most)


@test()
def qps_bindings_and_closed_qps():
    assert limit('qps')['max'] >= 65536
    lower_limits(qps=limit('qps')['used'] + 4, bindings=1, closed_qps=3)
    arm('all delay 1ms')
    traffic = Traffic(qps=3)
    traffic.send(5)
    equal([limit('qps')['hits'], machine.fired()], [2, 5])
    contains(rdmafault('stat', 'show').stderr, 'limit on qps', 'limit on bindings')
    contains(machine.kernel_log(), f'rule {machine.rules()[0]["id"]} misses rxe1 lqpn')
    traffic.close()
    equal([len(machine.qps('type', 'rc')), limit('closed_qps')['hits']], [3, 1])


@test(fault=True)
def rule_that_cannot_be_bound_is_refused_whole():
    machine.need_egress_hook()
    traffic = Traffic(type='ud', ops='send', depth=4, qps=3)
    lower_limits(bindings=3)
    contains(rdmafault('rule', 'add', 'all drop', status=2).stderr, 'limit of 3 bindings')
    run('tee', DEBUGFS / 'rules', input='add link rxe0 drop\nadd link rxe1 drop\n', status=1)
    contains(machine.kernel_log(), 'line 2')
    equal([machine.rules(), limit('bindings')], [[], {'max': 3, 'used': 0, 'hits': 0}])
    equal([qp['received'] for qp in traffic.send()['qps']], [1, 1, 1])
    # The rules that a write deletes make room for the rules that it adds.
    arm('link rxe1 drop')
    machine.write(DEBUGFS / 'rules', f'flush\nadd {machine.disarmed("link rxe0 drop")}')
    traffic.send()
    with witness():
        equal(traffic.responder['rcvd_pkts'], 3)
    equal(limit('bindings')['used'], 3)


@test(debug_only=True)
def rule_is_bound_whole_or_refused_whichever_allocation_fails():
    Traffic(qps=2)
    machine.set_failslab(verbose=0)
    refused = 0
    with open(DEBUGFS / 'rules', 'wb', buffering=0) as file:
        for nth in itertools.count(1):
            try:
                with machine.failing_allocation(nth) as made:
                    file.write(f'add tree {os.getpid()} drop\nadd all set timeout 20'.encode())
                    all_tried = made() < nth
                wanted = [2, 8]
            except OSError as error:
                equal(error.errno, errno.ENOMEM)
                all_tried, wanted, refused = False, [0, 0], refused + 1
            equal([len(machine.rules()), limit('bindings')['used']], wanted, f'allocation {nth}')
            machine.flush()
            if all_tried:
                break
    assert refused > 8


@test()
def held_packets():
    lower_limits(held_packet_bytes=200000)
    traffic = Traffic(size=16384, depth=8, timeout=22)
    arm(f'{traffic.client} delay 60s times 1')
    assert traffic.send(8)['ms'] < 15000
    equal([traffic.responder['rcvd_pkts'], traffic.responder['out_of_seq_request']], [128, 0])
    assert limit('held_packet_bytes')['hits'] and not limit('held_packet_bytes')['used']


@test(full=True, limit=3000)
def as_many_qps_as_users_bring():
    machine.override('/proc/sys/vm/max_map_count', 1 << 20)
    arm('link rxe0 drop nth 2')
    traffic = Traffic(size=4096, idle_qps=65536)
    traffic.send()
    equal(traffic.responder['out_of_seq_request'], 1)
    machine.unload()
    machine.load()
    equal([limit('qps')['used'], limit('qps')['hits']], [65536 + 4, 0])
    equal(rdmafault('stat', 'show', 'state', 'reset').stdout.count('\n'), 65536 + 1)
