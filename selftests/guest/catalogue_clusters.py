# SPDX-License-Identifier: GPL-2.0
"""These test the entries for AI and storage clusters, with Open MPI, perftest and NVMe-oF."""

import re
import sys

from lib import machine, mpi
from lib.catalogue import HiddenLink, Host, NoModule
from lib.ktap import contains, equal, test, witness
from lib.nvme import Fabric, fio_command, worst_latency_ms
from lib.playing import play
from lib.scenario import failures
from lib.shell import ROOT

MODULE_OR_NOT = {'no module': (machine.unload,), 'module': (machine.reset,)}


def allreduce(seconds):
    return 'timeout', '3m', *mpi.job(sys.executable, '-B', ROOT / 'selftests/lib/allreduce.py',
                                     seconds)


def steps_ms(output):
    return [int(step) for step in re.search(r'^steps (.*)', output, re.M)[1].split()]


@test(fault=True, full=True, cases=MODULE_OR_NOT)
def job_aborts_when_one_ranks_nic_dies(prepare):
    """UCX may abort on a flush before it has read the event."""
    prepare()
    host = Host()
    output = host.play('rank-nic-dies', *allreduce(10), effect='failed_qps', when='3s')
    with witness():
        contains(output, 'Work Request Flushed Error', 'process rank 1')
        assert 'on rxe0' not in output and 'steps' not in output
    equal({qp['link'] for qp in host.report['qps']}, {'rxe1/1'})


@test(fault=True, full=True, cases={'no module': (machine.unload, (), 'verbs'),
                                    'one rank': (machine.reset, ('rank', 1), 'verbs'),
                                    'wire': (machine.reset, ('link', 'rxe1'), 'wire')})
def collective_survives_a_port_that_flaps(prepare, aim, plane):
    """UCX's ACK timeout is 1 s, and few of its sends are signalled."""
    prepare()
    output = Host().play('port-flap', *allreduce(12), effect='stall', aim=aim, plane=plane,
                         period='5s', down='30%', stall='1200ms')
    with witness():
        assert sum(step >= 1200 for step in steps_ms(output)) >= 2, output


@test(fault=True, full=True, cases=MODULE_OR_NOT)
def straggler_slows_the_other_rank(prepare):
    """The slow rank is 1, and the times are those of rank 0."""
    prepare()
    steps = steps_ms(Host().play('straggler', *allreduce(18), effect='stall', when='4s',
                                 delay='1s', stall='900ms'))
    with witness():
        assert min(steps) < 200 and sum(steps[-6:]) >= 2700, steps


@test(fault=True, full=True, cases={'no module': (NoModule,), 'hidden link': (HiddenLink,)})
def perftest_reports_a_failed_registration(host):
    output = host().perftest('registration-fails', 'ib_write_bw', '-s', 64, '-n', 100,
                             effect='status != 0')
    with witness():
        contains(output, "Couldn't allocate MR")


@test(fault=True, full=True)
def job_that_retries_registration_for_ever_fails_the_entry():
    """UCX 1.13 tries again and again to register its UD buffers."""
    machine.unload()
    report = play('registration-fails', '--set=time=6m', '--', 'timeout', '80s',
                  *mpi.ring_test(10), status=3)
    with witness():
        contains(report['output'], 'failed: Cannot allocate memory')
    equal(failures(report), ['status != 124'])


@test(fault=True, full=True, cases={'seen': ('192.0.2.2',), 'hidden': ('192.0.2.1',)})
def io_waits_for_a_target_that_reboots(target):
    fabric = Fabric(target=target, patient=True).connect()
    output = Host().play('target-reboots', *fio_command(fabric.disk), '--time_based',
                         '--runtime=15', '--verify_backlog=32', effect='stall', when='8s',
                         down='6s', recovery='1m')
    with witness():
        assert worst_latency_ms(output) >= 6000, output
        contains(machine.kernel_log(), 'starting error recovery', 'Failed reconnect attempt 1',
                 'Successfully reconnected')
