# SPDX-License-Identifier: GPL-2.0
"""Each limit is counted and shown, and reaching it loses no traffic."""

from lib import machine
from lib.ktap import contains, equal, test
from lib.machine import arm, limit, lower_limits
from lib.shell import rdmafault, rdmafault_json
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
    traffic.close()
    equal([len(machine.qps('type', 'rc')), limit('closed_qps')['hits']], [3, 1])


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
    machine.write('/proc/sys/vm/max_map_count', 1 << 20)
    arm('link rxe0 drop nth 2')
    traffic = Traffic(size=4096, idle_qps=65536)
    traffic.send()
    equal(traffic.responder['out_of_seq_request'], 1)
    machine.unload()
    machine.load()
    equal([limit('qps')['used'], limit('qps')['hits']], [65536 + 4, 0])
    equal(rdmafault('stat', 'show', 'state', 'reset').stdout.count('\n'), 65536 + 1)
