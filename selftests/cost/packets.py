# SPDX-License-Identifier: GPL-2.0
"""The instructions that the module adds to a packet."""

import statistics
import struct
import sys
from pathlib import Path

from cost.common import MANY_QPS, MANY_RULES, armed, busy_ns, load, scope, show
from lib import ktap, machine, places
from lib.frames import SEND, roce
from lib.profile import sampling
from lib.shell import run
from lib.traffic import Traffic

MESSAGES = 800
# A run with loss is this long, so that it has about ten losses.
LOSSY_MESSAGES = 5000
NEVER_FIRES = 'link rxe0,rxe1 drop after 1000000000'
STOPWATCH = Path('/sys/kernel/debug/stopwatch')


def load_stopwatch():
    run('insmod', sys.argv[1])
    ktap.defer(run, 'rmmod', 'stopwatch')


def netem(loss='0%'):
    for netdev in 'veth0', 'veth1':
        run('tc', 'qdisc', 'add', 'dev', netdev, 'root', 'netem', 'loss', loss)
        ktap.defer(run, 'tc', 'qdisc', 'del', 'dev', netdev, 'root')


def nftables():
    chains = ''.join(f'chain {hook} {{ type filter hook {hook} devices = {{ veth0, veth1 }} '
                     'priority 0; udp dport 9 drop; }\n' for hook in ('ingress', 'egress'))
    run('nft', f'table netdev bench {{\n{chains}}}')
    ktap.defer(run, 'nft', 'delete table netdev bench')


def never_fires():
    armed(NEVER_FIRES)


def in_line(*rules):
    load()
    places.arm_in_line(*rules)


def start_traffic(**settings):
    """
    The program's priority makes all rounds alike: it posts 16, sleeps, and then polls 16. It sleeps
    for longer than any round takes, or else a dearer set-up would also pay for a second poll.
    """
    return Traffic(**{'depth': 16, 'timeout': 0, 'idle_us': 2000, **settings},
                   wrapper=('chrt', '--fifo', 1))


def packets_sent(traffic):
    return traffic.requester['sent_pkts'] + traffic.responder['sent_pkts']


def per_packet(traffic, messages=MESSAGES, runs=5):
    """Returns the lowest cost of the runs."""
    def once():
        before, began = packets_sent(traffic), busy_ns()
        traffic.send(messages)
        spent = busy_ns() - began
        return spent / (packets_sent(traffic) - before)
    return round(min(once() for _ in range(runs)))


def compare(traffic, set_ups, *run_length, repeats=1):
    """
    Shows what each set-up adds to a packet of the traffic, and returns the cost without any. rxe's
    own cost drifts with the state of the allocators, so each repeat has a baseline of its own.
    """
    added = {name: [] for name in set_ups}
    for _ in range(repeats):
        base = per_packet(traffic, *run_length)
        for name, set_up in set_ups.items():
            with scope():
                set_up()
                added[name].append(per_packet(traffic, *run_length) - base)
    for name, figures in added.items():
        show(name, statistics.median(figures))
    return base


def writes():
    print('Instructions added to a packet of 64-byte WRITEs, at both its ends together:')
    others = [f'link rxe0,rxe1 lqpn {100000 + n} drop' for n in range(MANY_RULES)]
    in_line_rule = 'netdev port0,port1 drop after 1000000000'
    base = compare(start_traffic(), {
        'bare hooks': load_stopwatch,
        'nftables, a rule that does not match': nftables,
        'netem, loss 0%': netem,
        'rdmafault, no rule': load,
        'rdmafault, a rule that matches and does not fire': never_fires,
        '  with "nth" in place of "after"': lambda: armed(NEVER_FIRES.replace('after', 'nth')),
        '  with a time': lambda: armed(f'{NEVER_FIRES} for 1h'),
        '  with "psn", so on the general path': lambda: armed(f'psn 0-16777215 {NEVER_FIRES}'),
        f'  with {MANY_RULES} rules for other QPs': lambda: armed(NEVER_FIRES, *others),
        'rdmafault in line too, such a rule on both ports': lambda: in_line(in_line_rule),
        f'  with {MANY_RULES} in-line rules for other QPs': lambda: in_line(
            in_line_rule, *(rule.replace('link rxe0,rxe1', 'netdev port0') for rule in others))})
    show('With none of these, a packet costs', base)


def faults():
    def after_a_fault():
        armed('link rxe0 drop nth 2', NEVER_FIRES)
        traffic.send(16)
        assert machine.fired() == 1

    print("The same with an ACK timeout. With loss, rxe's own work to recover is included:")
    traffic = start_traffic(timeout=12)
    compare(traffic, {'netem, loss 0.1%': lambda: netem('0.1%'),
                      'rdmafault, drop prob 0.1%':
                      lambda: armed('link rxe0,rxe1 drop prob 0.1%')},
            LOSSY_MESSAGES, 1, repeats=5)
    compare(traffic, {'rdmafault, the rule that does not fire, after a fault': after_a_fault})


def tagged_gid():
    machine.modprobe('8021q')
    for n in 0, 1:
        run('ip', 'link', 'add', f'vlan{n}', 'up', 'link', f'veth{n}', 'type', 'vlan', 'id', 7)
        ktap.defer(run, 'ip', 'link', 'del', f'vlan{n}')
    machine.gid_index('rxe1', netdev='vlan1')
    return machine.gid_index('rxe0', netdev='vlan0')


def other_packets():
    print('Added to other packets by the rule that does not fire:')
    for name, settings in {'SENDs': {'ops': 'send'}, 'READs': {'ops': 'read'},
                           'WRITEs, one at a time': {'depth': 1},
                           'WRITEs of 8 packets': {'size': 8192, 'depth': 4},
                           'READs of 8 packets': {'ops': 'read', 'size': 8192, 'depth': 4},
                           'WRITEs over IPv6': {'ipv6': True},
                           'WRITEs over IPv6 in a VLAN': {'gid': tagged_gid()}}.items():
        with scope():
            compare(start_traffic(**settings), {name: never_fires},
                    MESSAGES // 4 if 'size' in settings else MESSAGES, 2, repeats=5)


def many_qps():
    print(f'Added by that rule among {MANY_QPS} connected QPs:')
    many = start_traffic(qps=MANY_QPS // 2, depth=1, idle_us=200000)
    # The newest QPs are used, so that they are not first in any table.
    compare(start_traffic(), {'when two of them have traffic': never_fires})
    compare(many, {'when all have, one WRITE at a time': never_fires}, 1, 4)


def models():
    def with_profile():
        load()
        for link in 'rxe0', 'rxe1':
            machine.write(machine.DEBUGFS / 'rules', f'link {link} profile connectx6 rate 10gbit')

    print('Added by the models of hardware, with an ACK timeout:')
    base = per_packet(start_traffic(timeout=14))
    for name, set_up in {
            'a NIC profile on both links': with_profile,
            'a port with PFC that never fills, on both links':
            lambda: armed('link rxe0,rxe1 rate 10gbit buffer 1mb pfc 50%')}.items():
        with scope():
            set_up()
            show(name, per_packet(start_traffic(timeout=14)) - base)


def profile():
    in_line('netdev port0,port1 drop after 1000000000')
    machine.arm(NEVER_FIRES)
    traffic = start_traffic()
    with sampling() as times:
        traffic.send(8 * MESSAGES)
    print("A packet's instructions in each function of the module, in line too, by sampling:")
    for name, ns in sorted(times.items(), key=lambda item: -item[1]):
        if ns >= 5 * packets_sent(traffic):
            show(name, round(ns / packets_sent(traffic)))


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


PARTS = other_traffic, writes, faults, other_packets, many_qps, models, profile
