# SPDX-License-Identifier: GPL-2.0
"""The distribution's own programs under the library, with the module not loaded."""

import json
import re
import subprocess
import time
from dataclasses import dataclass

from lib import machine
from lib.ktap import contains, equal, test, wait_until
from lib.machine import RxeCounters, disarmed
from lib.shell import CONTROLLER, PROGRAMS, run, start

SERVER_IP = '192.0.2.2'


@dataclass
class Pair:
    """A client and its server, and what the client says of status 12 and of status 10."""
    server: tuple
    client: tuple
    port: int = 0
    says_12: str = ''
    says_10: str = ''
    input: str = ''


def perftest(program, *options):
    common = (program, '-n', 20, '-s', 64, '-u', 14, '-F', *options)
    return Pair((*common, '-d', 'rxe1'), (*common, '-d', 'rxe0', SERVER_IP), 18515,
                'Failed status 12', 'Failed status 10')


def rping():
    return Pair(('rping', '-s', '-a', SERVER_IP, '-C', 5),
                ('rping', '-c', '-a', SERVER_IP, '-I', '192.0.2.1', '-C', 5, '-V'))


def ucx(kind):
    def side(device):
        return ('env', 'UCX_HANDLE_ERRORS=none', 'UCX_RC_TIMEOUT=50ms', 'UCX_IB_GID_INDEX=1',
                'ucx_perftest', '-d', f'{device}:1', '-x', 'rc_verbs', '-t', kind, '-n', 20,
                '-w', 1, '-D', 'bcopy')
    return Pair(side('rxe1'), (*side('rxe0'), SERVER_IP), 13337, 'transport retry counter exceeded',
                'remote access error')


def fabric():
    common = ('fi_pingpong', '-p', 'verbs', '-e', 'msg', '-I', 20, '-S', 64)
    return Pair((*common, '-d', 'rxe1'), (*common, '-d', 'rxe0', SERVER_IP), 47592,
                'transport retry counter exceeded')


def dlvsym(op):
    return Pair((), (PROGRAMS / 'traffic-dlvsym', f'ops={op}', 'timeout=14', 'depth=1'), 0,
                '"status": 12', '"status": 10', '5\n')


# For each, a workload that sends and one that uses rkeys.
WORKLOADS = {
    'dlvsym': (dlvsym('send'), dlvsym('write')),
    'perftest': (perftest('ib_send_bw'), perftest('ib_write_bw')),
    'perftest-old': (perftest('ib_send_bw', '--use_old_post_send'),
                     perftest('ib_write_bw', '--use_old_post_send')),
    'rping': (rping(), rping()),
    'ucx': (ucx('am_lat'), ucx('put_lat')),
    'fabric': (fabric(), None),
}


def under(rule, pair, on_server=False):
    """Returns what the side with the rule printed, its report, and the seconds that it took."""
    def wrapped(command, wanted):
        return (CONTROLLER, '-j', 'run', '--rule', disarmed(rule), '--', 'timeout', 60,
                *command) if wanted else command
    machine.unload()
    on_server = on_server and bool(pair.server)
    sides = []
    if pair.server:
        sides += [start(*wrapped(pair.server, on_server), stderr=subprocess.STDOUT)]
        if pair.port:
            machine.wait_for_listener(pair.port)
        else:
            wait_until(lambda: ':7174' in run('rdma', 'resource', 'show', 'cm_id').stdout, 'rping')
    began = time.monotonic()
    sides += [start(*wrapped(pair.client, not on_server), stderr=subprocess.STDOUT)]
    sides[-1].stdin.write(pair.input)
    sides[-1].stdin.close()
    output = sides[0 if on_server else -1].stdout.read()
    [report] = re.findall(r'\{ ?"host".*', output)
    return output, json.loads(report), time.monotonic() - began


def for_each_program(which):
    def declare(function):
        for name, pairs in WORKLOADS.items():
            if pairs[which]:
                test(fault=True, full=name != 'dlvsym', slow_on_debug=True, limit=180,
                     cases={name: (pairs[which],)})(function)
        return function
    return declare


@for_each_program(0)
def delay(pair):
    """Long enough to stand out from how long the program takes to start."""
    wait = 10 if pair.server else 2
    _, report, seconds = under(f'at verbs delay {wait}s nth 3', pair)
    equal(report['status'], 0)
    assert seconds >= wait and report['rules'][0]['fired'] == 1


@for_each_program(0)
def real_rnr(pair):
    counters = RxeCounters('rxe0')
    _, report, _ = under('link rxe1 rnr hold 3s', pair, on_server=True)
    equal(report['status'], 0)
    assert counters['rcvd_rnr_err'] > 0


@for_each_program(0)
def drop_is_status_12(pair):
    output, _, _ = under('at verbs drop', pair)
    contains(output, pair.says_12 or 'cq completion failed status 12')


@for_each_program(1)
def real_remote_access_error(pair):
    # rping's server is the one that reads and writes.
    output, _, _ = under('corrupt rkey', pair, on_server=not pair.says_10)
    contains(output, pair.says_10 or 'cq completion failed status 10')
