# SPDX-License-Identifier: GPL-2.0
"""These tests run the distribution's own programs under the library, without the module."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass

from lib import machine
from lib.ktap import contains, defer, equal, require, test, wait_until, witness
from lib.machine import RxeCounters, disarmed
from lib.shell import CONTROLLER, PROGRAMS, start

SERVER_IP = '192.0.2.2'
DISGUISED = 'cp "$0/disguise.so" /run/$$.so && LD_PRELOAD="$LD_PRELOAD /run/$$.so" exec "$@"'


@dataclass
class Pair:
    """
    A pair is a client, its server, and what the client prints for status 12 and for status 10.
    """
    server: tuple
    client: tuple
    port: int = 0
    says_12: str = ''
    says_10: str = ''
    input: str = ''
    always: str = ''
    server_has_rkeys: bool = False


def perftest(program, batches):
    common = (*('sh', '-c', DISGUISED, PROGRAMS) * batches, 'stdbuf', '-oL', program, '-n', 20,
              '-s', 64, '-F', *('--use_old_post_send',) * (not batches))
    return Pair((*common, '-d', 'rxe1'), (*common, '-d', 'rxe0', SERVER_IP), 18515,
                'Failed status 12', 'Failed status 10',
                always=f'ibv_wr* API     : {"ON" if batches else "OFF"}')


def rping():
    return Pair(('rping', '-s', '-a', SERVER_IP, '-C', 5),
                ('rping', '-c', '-a', SERVER_IP, '-I', '192.0.2.1', '-C', 5, '-V'), 0,
                'cq completion failed status 12', 'cq completion failed status 10',
                server_has_rkeys=True)


def ucx(kind):
    def side(device):
        return ('env', 'UCX_HANDLE_ERRORS=none', 'UCX_RC_TIMEOUT=50ms', 'UCX_IB_GID_INDEX=1',
                'ucx_perftest', '-d', f'{device}:1', '-x', 'rc_verbs', '-t', kind, '-n', 20,
                '-w', 1, '-D', 'bcopy')
    return Pair(side('rxe1'), (*side('rxe0'), SERVER_IP), 13337, 'transport retry counter exceeded',
                'remote access error')


def fabric():
    """fi_pingpong never looks at the completion of a send that is small enough to go inline."""
    common = ('fi_pingpong', '-p', 'verbs', '-e', 'msg', '-I', 20, '-S', 4096)
    return Pair((*common, '-d', 'rxe1'), (*common, '-d', 'rxe0', SERVER_IP), 47592,
                'transport retry counter exceeded')


def dlvsym(op):
    """The program is both ends and reports its first error, which must not be a flushed receive."""
    no_receives = ('env', 'RDMAFAULT_RULES=rnr hold 60s') * (op == 'write')
    return Pair((), (*no_receives, PROGRAMS / 'traffic-dlvsym', f'ops={op}', 'timeout=14'), 0,
                '"status": 12', '"status": 10', '5\n')


# Each program has a workload that sends and one that uses rkeys.
WORKLOADS = {
    'dlvsym': (dlvsym('send'), dlvsym('write')),
    'perftest': (perftest('ib_send_bw', True), perftest('ib_write_bw', True)),
    'perftest-old': (perftest('ib_send_bw', False), perftest('ib_write_bw', False)),
    'rping': (rping(), rping()),
    'ucx': (ucx('am_lat'), ucx('put_lat')),
    'fabric': (fabric(), None),
}


def kill_group(leader):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def start_under(rules, pair, on_server):
    """Returns the controller, which runs the side that has the rule."""
    def start_side(command, has_rule):
        options = (f'--rule={disarmed(rule)}' for rule in rules.split('; '))
        wrapper = (CONTROLLER, '-j', 'run', *options, '--') * has_rule
        began = time.monotonic()
        process = start(*wrapper, *command, stderr=subprocess.STDOUT, start_new_session=True)
        process.began = began
        defer(kill_group, process.pid)
        return process
    if machine.is_loaded():
        machine.unload()
    on_server = on_server and bool(pair.server)
    server = pair.server and start_side(pair.server, on_server)
    if pair.port:
        machine.wait_for_listener(pair.port)
    elif server:
        machine.wait_for_cm_listener(7174)
    client = start_side(pair.client, not on_server)
    client.stdin.write(pair.input)
    client.stdin.close()
    return server if on_server else client


def expect_to_say(text, rule, pair, on_server=False):
    """Does not wait for the program to end, because some programs hang after an error."""
    controller, output = start_under(rule, pair, on_server), ''
    for line in controller.stdout:
        output += line
        if text in output and pair.always in output:
            break
    else:
        require(controller.wait() == 0, f'the program failed without saying {text!r}: {output}')
    with witness():
        contains(output, text, pair.always)


def for_each_program(which):
    def declare(function):
        for name, pairs in WORKLOADS.items():
            if pairs[which]:
                test(fault=True, full=name != 'dlvsym', slow_on_debug=True, limit=240,
                     cases={name: (pairs[which],)})(function)
        return function
    return declare


@for_each_program(0)
def delay(pair):
    """The delay is long enough to stand out from the time that the program takes to start."""
    wait = 10 if pair.server else 2
    controller = start_under(f'at verbs delay {wait}s nth 3', pair, False)
    output = controller.stdout.read()
    equal(controller.wait(), 0, output)
    with witness():
        assert time.monotonic() - controller.began >= wait
        if not pair.server:
            assert json.loads(re.search(r'\{"intact".*', output)[0])['ms'] >= wait * 1000
    equal(json.loads(re.search(r'\{ ?"host".*', output)[0])['rules'][0]['fired'], 1)
    contains(output, pair.always)


@for_each_program(0)
def real_rnr(pair):
    counters = RxeCounters('rxe0')
    # With the programs' own short timers, the retries would leave the guest no time.
    controller = start_under('rnr hold 60s; set min_rnr_timer 0', pair, True)
    wait_until(lambda: counters['rcvd_rnr_err'] or controller.poll() is not None, 'an RNR NAK')
    if not counters['rcvd_rnr_err']:
        require(controller.wait() == 0, controller.stdout.read())
    with witness():
        assert counters['rcvd_rnr_err'] > 0


@for_each_program(0)
def drop_is_status_12(pair):
    expect_to_say(pair.says_12, 'at verbs drop', pair)


@for_each_program(1)
def real_remote_access_error(pair):
    machine.need_of_rxe('access error')
    expect_to_say(pair.says_10, 'corrupt rkey', pair, pair.server_has_rkeys)
