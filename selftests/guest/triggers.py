# SPDX-License-Identifier: GPL-2.0
"""The witness of each trigger is which datagrams arrive. KUnit checks the statistics."""

import time

from lib import machine
from lib.ktap import equal, test, witness
from lib.machine import arm
from lib.traffic import Traffic


def datagrams(**settings):
    return Traffic(type='ud', ops='send', depth=64, **settings)


def received(result):
    return [qp['received'] for qp in result['qps']]


@test(fault=True)
def counting_triggers():
    """Each trigger has two QPs of its own, which send 20 datagrams apiece."""
    lost = {'after 15': 10, 'every 6': 6, 'after 10 every 4': 4, 'nth 33': 1, 'times 5': 5,
            'times 5 per qp': 10, 'every 8 burst 3': 12, 'times 1 burst 4': 4, 'prob 100%': 40,
            'prob 0%': 0, 'gemodel 100% 0%': 38, 'gemodel 100% 100%': 20}
    traffic = datagrams(qps=2 * len(lost))
    qpns = [ends['client']['qpn'] for ends in traffic.ends]
    arm(*(f'link rxe0 lqpn {qpns[2 * i]},{qpns[2 * i + 1]} drop {trigger}'
          for i, trigger in enumerate(lost)))
    arrived = received(traffic.send(20))
    with witness():
        equal({trigger: 40 - arrived[2 * i] - arrived[2 * i + 1] for i, trigger in enumerate(lost)},
              lost)
    equal({trigger for trigger, rule in zip(lost, machine.rules()) if rule['expired']},
          {'nth 33', 'times 5', 'times 1 burst 4'})


@test(fault=True)
def same_seed_gives_the_same_faults():
    def lose(seed, qps_first=False):
        machine.flush()
        traffic = qps_first and datagrams(qps=3)
        arm(f'link rxe0 drop prob 30% seed {seed}')
        traffic = traffic or datagrams(qps=3)
        result = traffic.send(60)
        traffic.close()
        return [qp['arrivals'] for qp in result['qps']]
    first = lose(7)
    equal(lose(7, qps_first=True), first)
    other = lose(8)
    with witness():
        assert other != first, 'another seed lost the same datagrams'
    equal(len(set(first)), 3, 'different losses on three QPs')


@test(fault=True, cases={'start-for': ('start 4s for 4s', [4, 4, 8]),
                         'period': ('period 8s duty 50%', [0, 4, 4])}, slow_on_debug=True)
def timed_triggers(trigger, totals):
    """Sends four datagrams in each of three windows of four seconds."""
    traffic = datagrams()
    arm(f'{traffic.client} drop {trigger}')
    start = time.monotonic()
    for window, total in enumerate(totals):
        time.sleep(max(start + 4 * window + 0.2 - time.monotonic(), 0))
        with witness():
            equal(received(traffic.send(4)), [total], f'after window {window}')
    equal(machine.rules()[0]['expired'], 'for' in trigger)
