# SPDX-License-Identifier: GPL-2.0
"""These helpers give links a NIC profile, and read the counters of PFC."""

import contextlib

from lib import machine
from lib.ktap import defer
from lib.shell import run


def set_profile(*links, settings='connectx6'):
    """Gives the links, or else both of the lab's, a profile until the test ends."""
    def clear(link):
        with contextlib.suppress(OSError):
            machine.write(machine.DEBUGFS / 'rules', f'link {link} profile none')
    machine.need_egress_hook()
    for link in links or ('rxe0', 'rxe1'):
        machine.write(machine.DEBUGFS / 'rules', f'link {link} profile {settings}')
        defer(clear, link)


def takes_timers_back():
    """Returns whether rxe accepts new timers for a QP that is in use."""
    return machine.KERNEL_VERSION >= (6, 4)


def tshark(path, condition, *fields):
    """Returns a row of the fields for each frame of the capture that meets the condition."""
    return [row.split('\t') for row in run(
        'tshark', '-n', '-r', path, '-Y', condition, '-T', 'fields',
        *(f'-e{field}' for field in fields)).stdout.splitlines()]
