# SPDX-License-Identifier: GPL-2.0
"""What the measurements of cost share. A nanosecond is one instruction in their guest."""

import contextlib
import re
from pathlib import Path

from lib import ktap, machine

MANY_QPS, MANY_RULES = 10000, 1000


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


def armed(*rules):
    load()
    machine.arm(*rules)
