# SPDX-License-Identifier: GPL-2.0
"""The instructions that the module adds to the verbs of a kernel ULP."""

import statistics
import time

from cost.common import armed, load, scope, show
from lib.consumer import SERVER, Consumer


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


PARTS = verbs,
