# SPDX-License-Identifier: GPL-2.0
"""Each workload really uses RDMA, leaves nothing behind, and notices a wrong byte."""

from lib import machine
from lib.ktap import contains, defer, equal, test
from lib.machine import RxeCounters, arm
from lib.shell import ROOT, rdmafault
from workloads.common import WORKLOADS, phase

EACH = {path.stem: (path,) for path in sorted(WORKLOADS.glob('*.workload'))}
[RDS] = EACH.pop('rds')


def check_a_clean_run(path):
    """The controller looks for leaks, and rxe's own counters witness the traffic."""
    counters = [RxeCounters(device) for device in ('rxe0', 'rxe1')]
    rdmafault('workload', 'run', path)
    assert all(device['sent_pkts'] >= 12 for device in counters)


def check_a_flipped_bit(path):
    """Only data fills several packets of 1 KiB, so the protocol itself is not disturbed."""
    defer(machine.flush)
    arm('link rxe0 len 1024 corrupt payload keep_icrc unsafe nth 3')
    contains(phase(path, 'exercise', status=3).stderr, 'io: wrong data', '1 of')
    phase(path, 'cleanup')


@test(limit=900, cases={**EACH, 'example': (ROOT / 'examples/rping.workload',)})
def runs_clean(path):
    phase(path, 'prepare')
    check_a_clean_run(path)


@test(limit=900, cases=EACH)
def notices_a_flipped_bit(path):
    phase(path, 'prepare')
    check_a_flipped_bit(path)


@test(limit=900)
def rds_runs_clean_and_notices_a_flipped_bit():
    """It is last, because its first connection switches lockdep off: see defects.md."""
    phase(RDS, 'prepare')
    log = machine.forget_kernel_log()
    contains(log, 'possible circular locking dependency', 'rds_trans_sem')
    equal(len(list(machine.TROUBLE.finditer(log))), 1, log)
    check_a_clean_run(RDS)
    check_a_flipped_bit(RDS)
