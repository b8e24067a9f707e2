# SPDX-License-Identifier: GPL-2.0
"""
A place is where a test injects faults into a Traffic's requests, and where it reads the counts.
"""

import contextlib
import ctypes
import functools
import os
import time

from lib import machine
from lib.ktap import defer

CLONE_NEWNET = 0x40000000
PORTS = ('port0', 'port1')
_setns = ctypes.CDLL(None, use_errno=True).setns


@contextlib.contextmanager
def namespace(name='fabric'):
    with open('/proc/thread-self/ns/net') as ours, open(f'/run/netns/{name}') as theirs:
        assert _setns(theirs.fileno(), CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            yield
        finally:
            _setns(ours.fileno(), CLONE_NEWNET)


def command(*lines):
    """Writes the lines to the rules file from inside the bridge's namespace."""
    with namespace():
        machine.write(machine.DEBUGFS / 'rules', '\n'.join(lines))


def arm_in_line(*rules):
    machine.need_hooks_for(*rules)
    command(*(f'add {machine.disarmed(rule)}' for rule in rules))


def watch(*ports):
    """Has the module watch the ports until the test ends."""
    def unwatch(port):
        with contextlib.suppress(OSError):
            command(f'unwatch {port}')
    command(*(f'watch {port}' for port in ports))
    for port in ports:
        defer(unwatch, port)


def learned(traffic):
    """Returns what the bridge counted, as (client, server) for each connection."""
    found = {(qp['local'][-1], qp['rqpn']): qp
             for qp in machine.qps('netdev', ','.join(PORTS), 'type', 'rc,uc')}
    return [(found.get(('1', ends['server']['qpn'])), found.get(('2', ends['client']['qpn'])))
            for ends in traffic.ends]


class AtEndpoint:
    def __init__(self, side, traffic):
        machine.need_egress_hook()
        self.traffic, self._side = traffic, side

    def arm(self, *rules, qp=None):
        """Adds the rules for the first connection, or with qp='' for all connections."""
        end = self.traffic.client if self._side == 'tx' else self.traffic.server
        target = end if qp is None else ' '.join(end.split()[:2])
        machine.arm(*(f'{target} dir {self._side} {rule}' for rule in rules))

    def ends(self):
        return self.traffic.stats()[0]


class InLine:
    def __init__(self, target, traffic):
        self.traffic, self._target = traffic, target
        watch(*PORTS)
        # Unless the UDP ports show it, the module pairs no ends in a tap's first 100 ms.
        time.sleep(0 if machine.rxe_has('symmetric port') else 0.11)

    def arm(self, *rules, qp=None):
        qp = f'rqpn {self.traffic.ends[0]["server"]["qpn"]}' if qp is None else qp
        arm_in_line(*(f'{self._target} {qp} {rule}' for rule in rules))

    def ends(self):
        return learned(self.traffic)[0]


PLACES = {'tx': functools.partial(AtEndpoint, 'tx'), 'rx': functools.partial(AtEndpoint, 'rx'),
          'enter': functools.partial(InLine, 'netdev port0'),
          'leave': functools.partial(InLine, 'netdev port1 dir tx')}
