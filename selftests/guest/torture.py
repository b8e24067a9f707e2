# SPDX-License-Identifier: GPL-2.0
"""This test does everything at once, at random. TORTURE_SEED repeats each actor's choices."""

import functools
import os
import time

from lib import consumer, machine
from lib.ktap import test
from lib.nvme import Fabric
from torture import control, load
from torture.actor import Run

REPORT_EVERY_S = 120
# On a busy machine the run takes longer, instead of testing less.
MIN_FAULTS = 20
NEEDED = ('rules', 'faults', 'unloads', 'messages', 'fio runs', 'kernel messages', 'namespaces',
          'devices', 'captures', 'stalled listeners', 'listings', 'ENOMEM', 'pause frames',
          'QPs with a profile')


def given(step, *arguments):
    return functools.wraps(step)(lambda actor: step(actor, *arguments))


def torture(seconds, unloads):
    """Runs for the time and the number of unloads, and until each actor has got something done."""
    seed = os.environ.get('TORTURE_SEED', '1')
    # An RDMA device can take this guest more than the usual 10 s to remove. A leak never ends.
    machine.write('/proc/sys/net/core/netdev_unregister_timeout_secs', 120)
    consumer.addresses('siw')
    fabric = Fabric(patient=True).connect()
    run = Run(seed)
    for step in (control.change_rules, control.read_and_reset, control.capture_and_stall,
                 control.listen_and_stall, given(control.reload, seconds / unloads),
                 load.user_traffic, load.paused_traffic, given(load.nvme_traffic, fabric),
                 load.kernel_traffic, load.namespaces, load.devices):
        run.start(step)

    began = reported = time.monotonic()
    while time.monotonic() - began < seconds or run.done['unloads'] < unloads or \
            run.done['faults'] < MIN_FAULTS or not all(run.done[what] for what in NEEDED):
        time.sleep(1)
        machine.check_kernel_log()
        run.check()
        if time.monotonic() - reported > REPORT_EVERY_S:
            reported = time.monotonic()
            print(f'# {reported - began:.0f}s: {dict(run.done)}', flush=True)
    run.stop()
    print(f'# seed {seed}, {time.monotonic() - began:.0f}s: {dict(run.done)}')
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
    torture(3600, 1000)
