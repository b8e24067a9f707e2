# SPDX-License-Identifier: GPL-2.0
"""These tests cover the stream of events that "monitor" prints."""

import json
import re
import signal
import time
from pathlib import Path

from lib import machine
from lib.ktap import contains, equal, test, wait_until
from lib.machine import arm
from lib.needs import need
from lib.shell import CONTROLLER, start
from lib.traffic import Traffic
from lib.wc_status import RETRY_EXC_ERR


def start_monitor(*flags):
    need('x86_64')
    monitor = start(CONTROLLER, *flags, 'monitor')
    # The monitor sleeps in poll() only after it has subscribed.
    wait_until(lambda: re.match('(7|271) ', Path(f'/proc/{monitor.pid}/syscall').read_text()),
               'the monitor')
    return monitor


def read_until(monitor, last):
    events = [json.loads(monitor.stdout.readline())]
    while not last(events):
        events.append(json.loads(monitor.stdout.readline()))
    return events


@test()
def story_of_a_connection_that_dies():
    monitor, text_monitor = start_monitor('-j'), start_monitor()
    arm('link rxe0 drop after 1')
    traffic = Traffic(timeout=17, retry_cnt=1)
    traffic.send(2, status=RETRY_EXC_ERR)
    # Nobody calls modify_qp for this state, and nobody lists the QP.
    events = read_until(monitor, lambda events: events[-1].get('state') == 'ERR')
    traffic.close()
    events += read_until(monitor, lambda events: sum(e.get('closed', 0) for e in events) == 2)

    client = [event for event in events if event['link'] == 'rxe0/1']
    equal([event.get('state') or event.get('action') or event['cause'] for event in client],
          ['RESET', 'INIT', 'RTR', 'RTS', 'drop', 'timeout', 'drop', 'ERR', 'ERR'])
    qp = traffic.stats()[0][0]
    equal({(event['id'], event['lqpn']) for event in client}, {(qp['id'], qp['lqpn'])})
    fault, episode = client[4:6]
    equal([fault[key] for key in ('event', 'rule', 'plane', 'dir', 'opcode', 'psn')],
          ['fault', machine.rules()[0]['id'], 'wire', 'tx', 'write', 1001])
    equal([episode['event'], episode['psn']], ['retransmit', 1001])
    assert episode['stall_ns'] > 500e6 and time.time() - 120 < fault['time'] < episode['time']

    text_monitor.send_signal(signal.SIGINT)
    contains(text_monitor.stdout.read(), 'action drop plane wire', 'cause timeout psn 1001')
    equal(text_monitor.wait(), 0)


@test(full=True)
def slow_listener_is_told_how_many_it_missed():
    traffic = Traffic(type='uc', size=1 << 20)
    monitor = start_monitor('-j')
    monitor.send_signal(signal.SIGSTOP)
    arm(f'{traffic.client} drop')

    def overflowed():
        traffic.send(status=None)
        sockets = [line.split() for line in Path('/proc/net/netlink').read_text().splitlines()]
        return any(row[1] == '16' and row[8] != '0' for row in sockets)
    wait_until(overflowed, "the listener's socket to overflow", 400)
    monitor.send_signal(signal.SIGCONT)

    faults, shown, missed = traffic.requester['sent_pkts'], 0, 0
    while shown + missed < faults:
        line = monitor.stdout.readline()
        if '"missed"' in line:
            missed += json.loads(line)['count']
        else:
            shown += 1
    assert shown and missed
    equal(shown + missed, faults)
