# SPDX-License-Identifier: GPL-2.0
"""This is the guest's half of bench/cost.py. A nanosecond is one instruction here."""

import contextlib
import re
import statistics
import struct
import subprocess
import sys
import time
from pathlib import Path

from lib import ktap, machine, places
from lib.consumer import SERVER, Consumer
from lib.frames import SEND, roce
from lib.profile import sampling
from lib.shell import CONTROLLER, run
from lib.traffic import Traffic

MESSAGES = 1600
MANY_QPS, MANY_RULES = 10000, 1000
NEVER_FIRES = 'link rxe0,rxe1 drop after 1000000000'
STOPWATCH = Path('/sys/kernel/debug/stopwatch')


def show(what, *figures):
    print(f'  {what:58}', *(f'{figure:>10}' for figure in figures), sep='', flush=True)


def busy_ns():
    timers = Path('/proc/timer_list').read_text()
    return int(re.search(r'now at (\d+)', timers)[1]) - \
        int(re.search(r'idle_sleeptime *: (\d+)', timers)[1])


@contextlib.contextmanager
def scope():
    """Runs the functions that were deferred inside the block when the block ends."""
    outer = ktap.cleanups.pop_all()
    with outer:
        with ktap.cleanups:
            yield
        ktap.cleanups.push(outer.pop_all())


def load(*parameters):
    machine.load(*parameters)
    ktap.defer(machine.unload)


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


def armed(*rules):
    load()
    machine.arm(*rules)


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


def time_verbs():
    """Returns the median cost of each verb."""
    consumer, times = Consumer(), []
    for _ in range(9):
        consumer.completions()
        empty = consumer.elapsed(SERVER)
        consumer.receive(1)
        receive = consumer.elapsed(SERVER)
        consumer.post('send')
        send = consumer.elapsed()
        time.sleep(0.01)
        consumer.poll_once()
        times.append((send, receive, empty, consumer.elapsed(SERVER)))
    return [statistics.median(each) for each in zip(*times)]


def verbs():
    with scope():
        base = time_verbs()
    print(f'{"Added to each verb of a kernel consumer:":60}',
          *(f'{name:>10}' for name in ('SEND', 'RECEIVE', 'POLL OF 0', 'POLL OF 1')), sep='')
    rule = 'owner consumer at verbs delay 1ms after 1000000000'
    for name, set_up in {'count_verbs=0': lambda: load('count_verbs=0'), 'count_verbs=1': load,
                         'and a rule that matches and does not fire': lambda: armed(rule),
                         'and has a time': lambda: armed(f'{rule} for 1h')}.items():
        with scope():
            set_up()
            show(name, *(ours - theirs for ours, theirs in zip(time_verbs(), base)))


def kernel_bytes():
    """Returns the bytes in slab objects and vmalloc areas, after RCU has freed what it can."""
    time.sleep(3)
    for cache in Path('/sys/kernel/slab').glob('*/shrink'):
        machine.write(cache, 1)
    slabs = (line.split() for line in Path('/proc/slabinfo').read_text().splitlines()[2:])
    return sum(int(slab[1]) * int(slab[3]) for slab in slabs) + \
        1024 * int(re.search(r'VmallocUsed: *(\d+)', Path('/proc/meminfo').read_text())[1])


def memory():
    def of_module():
        before = kernel_bytes()
        with scope():
            load()
            return kernel_bytes() - before
    of_module()
    empty = of_module()
    print('Bytes for an idle QP:')
    for name, settings in {'not connected, as any is on hardware': {'idle_qps': MANY_QPS},
                           'connected, on rxe': {'qps': MANY_QPS // 2}}.items():
        with scope():
            Traffic(**settings)
            show(name, (of_module() - empty) // MANY_QPS)


def listing():
    load()
    print('Millions of instructions for "stat show":')
    for count in MANY_QPS // 10, MANY_QPS:
        with scope():
            Traffic(qps=count // 2)
            machine.reset()
            began = busy_ns()
            subprocess.run([CONTROLLER, 'stat', 'show'], stdout=subprocess.DEVNULL, check=True)
            show(f'{count} QPs', round((busy_ns() - began) / 1e6))


# The lab's idle hooks have switched on code that must be off for the baseline.
run('nft', 'delete table netdev lab')
for part in other_traffic, verbs, packets, memory, listing, profile:
    if re.search(''.join(sys.argv[2:]), part.__name__):
        with ktap.cleanups:
            part()
