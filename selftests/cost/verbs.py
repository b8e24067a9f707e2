# SPDX-License-Identifier: GPL-2.0
"""The instructions that the module adds to the verbs of a kernel ULP."""

import statistics
import time

from cost.common import armed, load, scope, show
from lib import machine
from lib.consumer import SERVER, Consumer

OURS, NEVER = 'owner consumer at verbs', 'after 1000000000'
RULES = {
    'and a rule for sends that does not fire': f'{OURS} delay 1ms {NEVER}',
    '  with every': f'{OURS} delay 1ms every 1000000000',
    '  with prob': f'{OURS} delay 1ms prob 0.001% seed 1',
    '  with nth': f'{OURS} delay 1ms nth 1000000000',
    '  with opcode': f'{OURS} opcode send delay 1ms {NEVER}',
    '  with len': f'{OURS} len 1-4096 delay 1ms {NEVER}',
    '  with a time': f'{OURS} delay 1ms {NEVER} for 1h',
    'a rule for both directions that does not fire': f'{OURS} dir both corrupt lkey {NEVER}',
}


def time_verbs(consumer):
    """Returns the median cost of each verb."""
    times = []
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


def compare(kind, set_ups):
    """Shows what each set-up adds. Its function runs before the consumer connects."""
    with scope():
        base = time_verbs(Consumer(kind=kind))
    for name, set_up in set_ups.items():
        with scope():
            set_up()
            times = time_verbs(Consumer(kind=kind))
            show(name, *(ours - theirs for ours, theirs in zip(times, base)))


def uncounted_beside_a_rule():
    load('count_verbs=0')
    machine.arm(f'{Consumer().client} delay 1ms {NEVER}')


def verbs():
    print(f'{"Added to each verb of a kernel consumer:":60}',
          *(f'{name:>10}' for name in ('SEND', 'RECEIVE', 'POLL OF 0', 'POLL OF 1')), sep='')
    compare('rc', {
        'count_verbs=0': lambda: load('count_verbs=0'),
        'and a rule for another QP': uncounted_beside_a_rule,
        'count_verbs=1': load,
        **{name: lambda rule=rule: armed(rule) for name, rule in RULES.items()}})
    compare('rc srq', {
        'with an SRQ': load,
        "and a rule for another ULP's SRQs": lambda: armed('owner nvmet_rdma fail post_srq_recv'),
        'and a rule for this SRQ that does not fire':
            lambda: armed(f'{OURS} fail post_srq_recv {NEVER}')})


PARTS = verbs,
