# SPDX-License-Identifier: GPL-2.0
"""These tests check what each selector matches in real traffic."""

import os
import shutil
from pathlib import Path

from lib import machine
from lib.ktap import defer, equal, test, witness
from lib.machine import arm
from lib.needs import need
from lib.shell import PROGRAMS, start
from lib.traffic import Traffic


def expect_matches(traffic, count, wanted):
    """Rules that never fire all see every packet."""
    arm(*(f'{selectors} drop after 1000000' for selectors in wanted))
    traffic.send(count)
    equal(dict(zip(wanted, (rule['matched'] for rule in machine.rules()))), wanted)


@test()
def packet_selectors():
    """The client sends 3 + 1 + 3 + 1 packets from PSN 1000, and the server 1 + 3 + 1 + 1."""
    traffic = Traffic(ops='write,read,send,atomic', size=2504, traffic_class=26 << 2)
    server_qpn = traffic.ends[0]['server']['qpn']
    expect_matches(traffic, 4, {
        'all': 14, 'all dir both': 28, 'link rxe0': 8, 'link rxe0/1 dir rx': 6,
        'link rxe0 not dir tx': 6, 'all not link rxe0': 6, 'link rxe0,rxe1 type rc': 14,
        'all type uc,ud': 0, traffic.client: 8, f'link rxe0 rqpn {server_qpn}': 8,
        f'link rxe0 not rqpn 0-{server_qpn}': 0, 'link rxe0 state rts': 8, 'link rxe0 state rtr': 0,
        'all opcode write': 3, 'all opcode read,atomic': 2, 'all opcode read_resp': 3,
        'all opcode ack': 2, 'all opcode atomic_ack': 1, 'all opcode nak,rnr_nak,cnp': 0,
        'all opcode 0x06-0x07': 2, 'all opcode send,12': 4, 'link rxe0 not opcode send': 5,
        'link rxe0 part first': 4, 'link rxe0 part middle': 2, 'link rxe0 not part first,last': 2,
        'link rxe0 psn 1001': 1, 'link rxe0 psn +6-8': 3, 'link rxe1 psn +3-+5': 3,
        'all round 1': 14, 'all round 2-9': 0,
        'all len 1024': 6, 'all len 1-1023': 3, 'all len 0': 5,
        'peer 192.0.2.2': 8, 'peer 192.0.2.0/24': 14, 'peer 2001:db8::/32': 0, 'peer ::/0': 0,
        'src 192.0.2.1 dir both': 16, 'dst 192.0.2.1': 6, 'all not dst 192.0.2.0/31': 8,
        'all dscp 26': 14, 'all dscp 0-25': 0, 'all vlan 0-4095': 0, 'all not vlan 5': 14,
        'all at wire': 14, 'owner nvme_rdma': 0,
    })


@test()
def ipv6_addresses():
    expect_matches(Traffic(ipv6=True, traffic_class=46 << 2), 2, {
        'peer 2001:db8::2': 2, 'src 2001:db8::/32': 4, 'dst 2001:db8::/127': 2,
        'peer 0.0.0.0/0': 0, 'all dscp 46': 4,
    })


@test()
def datagrams_each_have_their_own_peer():
    traffic = Traffic(type='ud', ops='send', depth=4)
    qpn = traffic.ends[0]['server']['qpn']
    expect_matches(traffic, 3, {
        'peer 192.0.2.2': 3, 'peer 192.0.2.1': 0, 'peer 192.0.2.1 dir rx': 3,
        f'all rqpn {qpn}': 3, f'all not rqpn {qpn}': 0, 'all type rc': 0,
    })


@test()
def process_selectors():
    need('cgroup2')
    group = Path('/sys/fs/cgroup/outer/inner')
    group.mkdir(parents=True)
    defer(group.parent.rmdir)
    defer(group.rmdir)
    program = shutil.copy(PROGRAMS / 'traffic', '/run/a rather long name')
    traffic = Traffic(program=program,
                      wrapper=('sh', '-c', f'echo 0 > {group}/cgroup.procs; exec "$@"', 'sh'))
    pid = traffic.process.pid
    expect_matches(traffic, 1, {
        f'pid {pid}': 2, f'pid {os.getpid()}': 0, f'all not pid {pid}': 0,
        f'tree {os.getpid()}': 2, f'tree {pid}': 2, f'tree {start("cat").pid}': 0,
        r'comm a\x20rather\x20long\x20name': 2, 'comm a': 0,
        'cgroup /outer': 2, 'cgroup outer/inner/': 2, f'cgroup {group}': 2, 'cgroup /': 2,
        'cgroup /out': 0, 'cgroup /outer/inner/deeper': 0,
    })


@test()
def rule_that_rejects_one_process_still_selects_the_next():
    first, second = Traffic(qps=2), Traffic()
    expect_matches(second, 1, {
        f'pid {second.process.pid}': 2, f'pid {first.process.pid}': 0,
        f'all not pid {first.process.pid}': 2, f'tree {os.getpid()} {second.server}': 1,
    })


@test(fault=True)
def rule_applies_to_later_qps_and_the_oldest_that_fires_takes_the_packet():
    arm('link rxe0 drop nth 2', 'link rxe0 drop nth 2')
    traffic = Traffic(type='ud', ops='send', depth=8)
    with witness():
        equal(traffic.send(6)['qps'][0]['received'], 4)
    equal([rule['matched'] for rule in machine.rules()], [6, 5])


@test(fault=True)
def round_names_a_later_transmission():
    traffic = Traffic(timeout=17)
    arm(f'{traffic.client} psn +1 round 1,2 drop', f'{traffic.client} round 3 delay 1us')
    traffic.send(3)
    with witness():
        equal(traffic.requester['completer_retry_err'], 2)
    equal([rule['matched'] for rule in machine.rules()], [2, 1])
