# SPDX-License-Identifier: GPL-2.0
"""This test does everything at once, at random. TORTURE_SEED repeats each actor's choices."""

import functools
import os
import time
from collections import Counter

from lib import consumer, machine
from lib.ktap import defer, test
from lib.nvme import Fabric
from torture import control, load
from torture.actor import Run
from torture.tables import ACTIONS

REPORT_EVERY_S = 120
# On a busy machine the run takes longer, instead of testing less.
MIN_FAULTS = 20
NEEDED = ('rules', 'faults', 'unloads', 'messages', 'fio runs', 'kernel messages', 'namespaces',
          'devices', 'captures', 'stalled listeners', 'listings', 'ENOMEM', 'pause frames',
          'QPs with a profile', 'plain loads', 'netlink replies')
NEEDED_IF_THOROUGH = ('call sites', 'bursts in plain loads', *ACTIONS)


def given(step, *arguments):
    return functools.wraps(step)(lambda actor: step(actor, *arguments))


def missing(run, thorough):
    """Returns what has not happened yet."""
    done = run.done + Counter(action for action, _ in run.faults())
    return [what for what in NEEDED + NEEDED_IF_THOROUGH * thorough if not done[what]]


def print_faults(run):
    faults = sorted(run.faults().items())
    for action in ACTIONS:
        counts = {detail: count for (each, detail), count in faults if each == action}
        details = ', '.join(f'{detail} {count}' for detail, count in counts.items() if detail)
        print(f'# {action:26}{sum(counts.values()):7}  {details}'.rstrip())


def torture(seconds, unloads, thorough=False):
    """
    Runs for the time and the number of unloads, and until each actor has got something done. A
    thorough run has more actors, and goes on until every action has fired on each of its planes.
    """
    seed = os.environ.get('TORTURE_SEED', '1')
    # An RDMA device can take this guest more than the usual 10 s to remove. A leak never ends.
    machine.write('/proc/sys/net/core/netdev_unregister_timeout_secs', 120)
    os.environ['RANK'] = '0'
    defer(os.environ.pop, 'RANK')
    consumer.addresses('siw')
    fabric = Fabric(patient=True).connect()
    run = Run(seed)
    for step in (control.change_rules, control.read_and_reset, control.capture_and_stall,
                 control.listen_and_stall, control.query, given(control.reload, seconds / unloads),
                 load.user_traffic, load.paused_traffic, given(load.nvme_traffic, fabric),
                 load.kernel_traffic, load.namespaces, given(load.devices, thorough),
                 *(control.count_sites, load.steady_traffic, load.rare_faults) * thorough):
        run.start(step)

    began = reported = time.monotonic()
    while time.monotonic() - began < seconds or run.done['unloads'] < unloads or \
            run.done['faults'] < MIN_FAULTS or missing(run, thorough):
        time.sleep(1)
        machine.check_kernel_log()
        run.check()
        if time.monotonic() - reported > REPORT_EVERY_S:
            reported = time.monotonic()
            print(f'# {reported - began:.0f}s: {dict(run.done)}; not yet: {missing(run, thorough)}',
                  flush=True)
    run.stop()
    print(f'# seed {seed}, {time.monotonic() - began:.0f}s: {dict(run.done)}')
    print_faults(run)
    run.check()
    machine.unload()
    machine.load()
    fabric.verify()
    machine.unload_and_check_for_leaks()


@test(limit=1800)
def for_two_minutes():
    torture(120, 15)


@test(full=True, limit=3 * 3600)
def for_an_hour_and_1000_unloads():
    torture(3600, 1000, thorough=True)
