# SPDX-License-Identifier: GPL-2.0
"""Each workload really uses RDMA, leaves nothing behind, and notices a wrong byte."""

from lib import machine
from lib.ktap import contains, defer, test
from lib.machine import RxeCounters, arm
from lib.shell import ROOT, rdmafault
from workloads.common import WORKLOADS, phase

EACH = {path.stem: (path,) for path in sorted(WORKLOADS.glob('*.workload'))}


@test(limit=900, cases={**EACH, 'example': (ROOT / 'examples/rping.workload',)})
def runs_clean(path):
    """The controller looks for leaks, and rxe's own counters witness the traffic."""
    phase(path, 'prepare')
    counters = [RxeCounters(device) for device in ('rxe0', 'rxe1')]
    rdmafault('workload', 'run', path)
    assert all(device['sent_pkts'] >= 12 for device in counters)


@test(limit=900, cases=EACH)
def notices_a_flipped_bit(path):
    """Only data fills several packets of 1 KiB, so the protocol itself is not disturbed."""
    phase(path, 'prepare')
    defer(machine.flush)
    arm('link rxe0 len 1024 corrupt payload keep_icrc nth 3')
    contains(phase(path, 'exercise', status=3).stderr, 'io: wrong data', '1 of')
    phase(path, 'cleanup')
