# SPDX-License-Identifier: GPL-2.0
"""This module drives programs/traffic.c, and the distribution's own programs."""

import json
import subprocess
import time

from lib import machine
from lib.ktap import SetupError, equal
from lib.shell import PROGRAMS, start
from lib.wc_status import SUCCESS

# Tests that wait for an ACK timeout use this one, which a stall of the emulated CPU does not reach.
ACK_TIMEOUT, ACK_TIMEOUT_MS = 18, 1073
NEAR_WRAP = 0xfffffe
# The program gives a connection this status when ibv_post_send() fails.
POST_REFUSED = 21


class ProgramEnded(SetupError):
    pass


class Traffic:
    """This holds connections from rxe0 to rxe1, and each device's own counters."""

    def __init__(self, ipv6=False, program=PROGRAMS / 'traffic', wrapper=(), stderr=None,
                 **settings):
        machine.need_of_rxe(*settings.get('ops', '').split(','))
        if ipv6:
            settings['gid'] = machine.gid_index('rxe0', '0000:0000:0001')
        self.client_link = settings.get('client', 'rxe0')
        self.server_link = settings.get('server', 'rxe1')
        self.process = start(*wrapper, program, *(f'{k}={v}' for k, v in settings.items()),
                             stderr=stderr)
        self.ends = self._read()
        self.requester = machine.RxeCounters(self.client_link)
        self.responder = machine.RxeCounters(self.server_link)
        # These selectors name the two ends of the first connection.
        self.client = f'link {self.client_link} lqpn {self.ends[0]["client"]["qpn"]}'
        self.server = f'link {self.server_link} lqpn {self.ends[0]["server"]["qpn"]}'

    def _read(self):
        line = self.process.stdout.readline()
        if not line.endswith('\n'):
            self.process.communicate()
            raise ProgramEnded(f'the traffic program ended with {self.process.returncode}')
        return json.loads(line)

    def begin(self, count=0):
        """Starts to send count messages. With no count, it sends until finish()."""
        self._endless = not count
        print(count, file=self.process.stdin, flush=True)

    def finish(self, status=SUCCESS):
        """Checks the data, and the status of the first connection; the others must succeed."""
        if self._endless:
            print(file=self.process.stdin, flush=True)
        result = self._read()
        if status is not None:
            equal([qp['status'] for qp in result['qps']],
                  [status] + [SUCCESS] * (len(self.ends) - 1), 'completion status')
            assert result['intact'], 'the data is wrong'
        return result

    def send(self, count=1, status=SUCCESS):
        self.begin(count)
        return self.finish(status)

    def missing(self):
        """Returns how many requests rxe has sent but not received, after time to deliver them."""
        sent = self.requester['sent_pkts']
        time.sleep(0.1)
        return max(sent - self.responder['rcvd_pkts'], 0)

    def events(self):
        """Returns the client's asynchronous events since the last call."""
        print('events', file=self.process.stdin, flush=True)
        return self._read()

    def close(self):
        self.process.stdin.close()
        equal(self.process.wait(), 0)

    def stats(self):
        """Returns what rdmafault counted, as (client, server) for each connection."""
        found = {(qp['link'].split('/')[0], qp['lqpn']): qp
                 for qp in machine.qps('pid', self.process.pid)}
        return [(found[self.client_link, ends['client']['qpn']],
                 found[self.server_link, ends['server']['qpn']]) for ends in self.ends]


def start_server(program, *options, port=18515):
    """Starts one of perftest's or libibverbs's servers on rxe1."""
    server = start(program, '-d', 'rxe1', *options, stderr=subprocess.STDOUT)
    machine.wait_for_listener(port)
    return server


def start_rping_server(*options):
    server = start('rping', '-s', '-a', '192.0.2.2', *options, stderr=subprocess.STDOUT)
    machine.wait_for_cm_listener(7174)
    return server
