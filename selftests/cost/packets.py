# SPDX-License-Identifier: GPL-2.0
"""The instructions that the module adds to a packet."""

import struct
import sys
from pathlib import Path

from cost.common import MANY_QPS, MANY_RULES, armed, busy_ns, load, scope, show
from lib import ktap, machine, places
from lib.frames import SEND, roce
from lib.profile import sampling
from lib.shell import run
from lib.traffic import Traffic

MESSAGES = 1600
NEVER_FIRES = 'link rxe0,rxe1 drop after 1000000000'
STOPWATCH = Path('/sys/kernel/debug/stopwatch')


def load_stopwatch():
    run('insmod', sys.argv[1])
    ktap.defer(run, 'rmmod', 'stopwatch')


def netem():
    for netdev in 'veth0', 'veth1':
        run('tc', 'qdisc', 'add', 'dev', netdev, 'root', 'netem', 'loss', '0%')
        ktap.defer(run, 'tc', 'qdisc', 'del', 'dev', netdev, 'root')


def nftables():
    chains = ''.join(f'chain {hook} {{ type filter hook {hook} devices = {{ veth0, veth1 }} '
                     'priority 0; udp dport 9 drop; }\n' for hook in ('ingress', 'egress'))
    run('nft', f'table netdev bench {{\n{chains}}}')
    ktap.defer(run, 'nft', 'delete table netdev bench')


def in_line():
    load()
    places.arm_in_line('netdev port0,port1 drop after 1000000000')


def start_traffic():
    """The program's priority makes all rounds alike: it posts 16, sleeps, and then polls 16."""
    return Traffic(depth=16, timeout=0, wrapper=('chrt', '--fifo', 1))


def per_packet(traffic):
    """Returns the lowest cost of three runs."""
    def once():
        before, began = traffic.requester['sent_pkts'] + traffic.responder['sent_pkts'], busy_ns()
        traffic.send(MESSAGES)
        spent = busy_ns() - began
        return spent / (traffic.requester['sent_pkts'] + traffic.responder['sent_pkts'] - before)
    return round(min(once() for _ in range(3)))


def packets():
    traffic = start_traffic()
    base = per_packet(traffic)
    print(f'A packet costs {base} instructions. At both its ends together, this adds:')
    others = [f'link rxe0,rxe1 lqpn {100000 + n} drop' for n in range(MANY_RULES)]
    for name, set_up in {
            'bare hooks': load_stopwatch, 'nftables, a rule that does not match': nftables,
            'netem, loss 0%': netem, 'rdmafault, no rule': load,
            'rdmafault, a rule that matches and does not fire': lambda: armed(NEVER_FIRES),
            '  and has a time': lambda: armed(f'{NEVER_FIRES} for 1h'),
            f'  and {MANY_RULES} rules for other QPs': lambda: armed(NEVER_FIRES, *others),
            'rdmafault in line, such a rule on both ports': in_line}.items():
        with scope():
            set_up()
            show(name, per_packet(traffic) - base)

    with scope():
        Traffic(qps=MANY_QPS // 2)
        # The newest QPs are used, so that they are not first in any table.
        traffic = start_traffic()
        base = per_packet(traffic)
        armed(NEVER_FIRES)
        show(f'rdmafault, that rule, among {MANY_QPS} connected QPs', per_packet(traffic) - base)


def profile():
    armed(NEVER_FIRES)
    traffic = start_traffic()
    with sampling() as times:
        traffic.send(4 * MESSAGES)
    count = traffic.requester['sent_pkts'] + traffic.responder['sent_pkts']
    print("A packet's instructions in the module's functions with that rule, by sampling:")
    for name, ns in sorted(times.items(), key=lambda item: -item[1]):
        if ns >= 5 * count:
            show(name, round(ns / count))


def other_traffic():
    def changed(frame, offset, data):
        return frame[:offset] + data + frame[offset + len(data):]
    ipv4, ipv6 = (roce(0, SEND, 1, 1, kind=kind) for kind in ('ipv4', 'ipv6'))
    load_stopwatch()
    load()
    print(f'{"Inside the hook, for traffic that is not RoCE:":60}{"LEAVING":>10}{"ENTERING":>10}')
    for name, frame in {'TCP': changed(ipv4, 23, b'\6'), 'TCP, IPv6': changed(ipv6, 20, b'\6'),
                        'UDP': changed(ipv4, 36, struct.pack('!H', 53)),
                        'UDP, IPv6': changed(ipv6, 56, struct.pack('!H', 53)),
                        'ARP': changed(ipv4, 12, b'\x08\x06')[:42]}.items():
        machine.write(STOPWATCH, frame)
        show(name, *STOPWATCH.read_text().split())


PARTS = other_traffic, packets, profile
