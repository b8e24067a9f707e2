# SPDX-License-Identifier: GPL-2.0
"""These tests run "top" on a tmux terminal."""

import os
import re
import shlex

from lib import machine
from lib.ktap import contains, defer, equal, test, wait_until, witness
from lib.lab import scratch
from lib.live import hostile_traffic, unload_while_in_use
from lib.machine import arm
from lib.shell import CONTROLLER, run
from lib.traffic import Traffic


class Top:
    def __init__(self, arguments, columns):
        self._tmux = ('tmux', '-S', scratch() / 'socket', '-f', '/dev/null')
        self.tmux('new-session', '-d', '-x', columns, '-y', 20,
                  f'{shlex.quote(str(CONTROLLER))} top -i 200ms {arguments}; echo status $?; cat')
        defer(self.tmux, 'kill-server')

    def tmux(self, *arguments):
        return run(*self._tmux, *arguments, env={**os.environ, 'SHELL': '/bin/sh'}).stdout

    def shows(self, pattern):
        """Waits until the screen matches the pattern, and returns the screen."""
        def look():
            self.screen = self.tmux('capture-pane', '-p')
            return re.search(pattern, self.screen, re.M)
        try:
            wait_until(look, repr(pattern))
        except AssertionError as error:
            raise AssertionError(f'{error}; it shows\n{self.screen}') from None
        return self.screen

    def rows(self):
        heading, *rows = self.shows(r'^q quit.*scroll').splitlines()[2:]
        return [dict(zip(heading.split(), row.split())) for row in rows if row.startswith('rxe')]


@test(fault=True, slow_on_debug=True)
def worst_qp_is_first_with_its_cause_owner_and_rule():
    Traffic().send(50)
    traffic = Traffic(program=hostile_traffic(), ops='send')
    arm(f'{traffic.server} rnr times 3', f'{traffic.client} opcode atomic drop')
    traffic.send(1)
    with witness():
        equal(traffic.requester['rcvd_rnr_err'], 3)
    active = machine.rules()[1]

    top = Top('type rc', columns=160)
    top.shows(rf'4 QPs  1 active rule(?s:.*) 0 +0 +0 +3 (?s:.*){active["rule"]}\nq quit.*scroll')
    first = top.rows()[0]
    equal([first[key] for key in ('LINK', 'LQPN', 'RNR', 'TIMEOUT', 'RULES')],
          ['rxe0/1', str(traffic.ends[0]['client']['qpn']), '3', '0', str(active['id'])])
    equal(first['OWNER'], rf'\x22\x5c\x0a\x1b[2J$(:)<b>\xc3:{traffic.process.pid}')

    arm(f'{traffic.server} rnr every 2')
    traffic.begin()
    top.shows(r'OWNER *\nrxe0/1 .*@\S+ +\S+ +[1-9][\d.]* ')
    traffic.finish()

    top.tmux('resize-window', '-x', 80, '-y', 10)
    top.shows(r'^LINK(?!.*PEER).*RETX/s.*RNR.*RULES OWNER')
    top.tmux('send-keys', 's', 'r', 'Space')
    top.shows('PAUSED\n.*by time lost; causes per second')
    top.tmux('send-keys', 'q')
    top.shows('status 0')


@test(slow_on_debug=True)
def shared_counts_stand_once_and_errors_outlive_the_screen():
    Traffic(server='rxe0').send(1)
    top = Top('type rc', columns=120)
    top.shows(r'^rxe0/1 +port .*\(driver: 2 QPs\)(?s:.*)traffic:(?s:.*)traffic:')
    equal([row['RNR'] == '-' for row in top.rows()], [False, True, True])
    unload_while_in_use()
    defer(machine.load)
    contains(top.shows('status 2'), 'not loaded')


@test(fault=True, slow_on_debug=True)
def stalled_qp_comes_before_the_busy_ones():
    busy, stuck = Traffic(ops='send'), Traffic(timeout=24)
    arm(f'{busy.server} rnr times 3', f'{stuck.client} drop')
    busy.send(1)
    with witness():
        equal(busy.requester['rcvd_rnr_err'], 3)
    stuck.begin(1)
    wait_until(lambda: machine.fired() == 4, 'the faults', 20)
    top = Top('type rc', columns=160)
    top.shows('1 stalled  0 failed')
    equal([top.rows()[0][key] for key in ('LQPN', 'STATE')],
          [str(stuck.ends[0]['client']['qpn']), 'STALL'])
