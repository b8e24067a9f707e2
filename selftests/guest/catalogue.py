# SPDX-License-Identifier: GPL-2.0
"""
Each entry of the catalogue must show its symptom in a program that knows nothing of rdmafault.
"""

import json
import re
import shlex
import subprocess
import sys

from lib import machine
from lib.catalogue import CLUSTER_ENTRIES, INCIDENTS
from lib.ktap import cleanups, contains, equal, test, wait_until, witness
from lib.lab import scratch
from lib.machine import RxeCounters
from lib.nvme import Fabric
from lib.scenario import failures
from lib.shell import PROGRAMS, ROOT, rdmafault, rdmafault_json, start
from lib.sniffer import wait_for_tcpdump
from lib.traffic import ACK_TIMEOUT_MS, start_rping_server, start_server

ENTRIES = {}
QUICK = ('rnr-stall', 'dead-after-connect', 'implied-naks')


class ControlDone(Exception):
    """The run without faults has failed as it should, and there is no symptom to look for."""


class Stage:
    """Runs one entry around a program, and keeps the witnesses."""

    def __init__(self, name, control=False):
        machine.need_egress_hook()
        self.name, self.control = name, control
        self.requester, self.responder = RxeCounters('rxe0'), RxeCounters('rxe1')

    def play(self, *command, aim=(), stdin='', **settings):
        """Returns what the program printed."""
        path = scratch() / 'report.json'
        settings = [f'--set={name}={value}' for name, value in {'time': '6m', **settings}.items()]
        without_faults = self.control or machine.faults_off
        switch = ['--no-faults'] if without_faults else []
        done = rdmafault('scenario', 'run', self.name, *settings, *switch, '--report', path, *aim,
                         '--', *command, input=stdin, status=3 if without_faults else 0)
        if without_faults:
            report = json.loads(path.read_text())
            equal([report['status'], report['totals']['injected']], [0, 0], done.stderr)
            assert failures(report)
        if self.control:
            raise ControlDone
        return done.stdout + done.stderr

    def perftest(self, program, *options, timeout=18, **settings):
        options = ('-F', '-u', timeout, *options)
        start_server(program, *options)
        return self.play(program, '-d', 'rxe0', *options, '192.0.2.2', **settings)

    def latency(self, *options, **settings):
        """
        Returns the typical and the worst latency in ms. perftest leaves out the two worst samples.
        """
        output = self.perftest('ib_read_lat', '-s', 64, *options, **settings)
        row = re.findall(r'^ +64 +\d+ +[\d.]+ .*', output, re.M)[-1].split()
        return float(row[4]) / 1000, float(row[3]) / 1000

    def traffic(self, count, *options, **settings):
        """Returns each connection's status, once the data is seen to be right."""
        output = self.play(PROGRAMS / 'traffic', *options, stdin=f'{count}\n',
                           aim=('tree', '1', 'link', 'rxe0'), **settings)
        result = json.loads(output.splitlines()[1])
        assert result['intact']
        self.milliseconds = result['ms']
        return [qp['status'] for qp in result['qps']]

    def rping(self, count, **settings):
        """Returns how long it took, in seconds, from inside the scenario."""
        start_rping_server('-C', count, '-V')
        output = self.play('bash', '-c', 'TIMEFORMAT="took %R"; time "$@"', '-', 'rping', '-c',
                           '-a', '192.0.2.2', '-I', '192.0.2.1', '-C', count, '-Vv', **settings)
        equal(output.count('ping data'), count)
        return float(re.search(r'took ([\d.]+)', output)[1])


def entry(function):
    ENTRIES[function.__name__.replace('_', '-')] = function
    return function


@entry
def ack_timeout_spikes(stage):
    typical, worst = stage.latency('-n', 450, every=100)
    assert worst >= ACK_TIMEOUT_MS * 0.99 and worst > 10 * typical, (typical, worst)
    assert stage.requester['completer_retry_err'] >= 3
    equal(stage.responder['out_of_seq_request'], 0)


@entry
def ghost_packets(stage):
    stage.perftest('ib_write_bw', '-s', 1024, '-n', 2500, '-t', 16, timeout=22)
    wait_until(lambda: stage.requester['sent_pkts'] == stage.responder['rcvd_pkts'],
               'every packet to have arrived')
    assert stage.requester['completer_retry_err'] and stage.responder['duplicate_request']


@entry
def sequence_errors(stage):
    options = ('-F', '-s', 4096, '-t', 32, '--run_infinitely', '-D', 1)
    start_server('ib_write_bw', *options)
    client = shlex.join(map(str, ('ib_write_bw', '-d', 'rxe0', *options, '192.0.2.2')))
    output = stage.play('sh', '-c', f'timeout 32 stdbuf -oL {client}; [ $? = 124 ]',
                        first='10s', second='14s', third='22s')
    rates = [float(rate) for rate in re.findall(r'^ +4096 +\d+ +[\d.]+ +([\d.]+)', output, re.M)]
    print('# MB/s:', *rates)
    assert max(rates[-4:]) < max(rates) / 2, rates
    assert stage.responder['out_of_seq_request'] >= 3


@entry
def rnr_bursts(stage):
    stage.perftest('ib_send_bw', '-s', 64, '-n', 1200, '-t', 16)
    assert stage.requester['rcvd_rnr_err'] >= 10


@entry
def implied_naks(stage):
    equal(stage.traffic(100, 'ops=read,write', 'depth=8', 'timeout=22', every=30), [0])
    with witness():
        assert stage.requester['completer_retry_err']
        equal(stage.responder['out_of_seq_request'], 0)


@entry
def dirty_link(stage):
    equal(stage.traffic(600, 'size=4096', 'depth=8', 'timeout=16', errors='1%'), [0])
    assert stage.responder['out_of_seq_request'] and stage.requester['completer_retry_err']


@entry
def pfc_storm(stage):
    _, worst = stage.latency('-n', 50, timeout=22, pause='200ms', period='201ms')
    assert worst >= 150, worst
    equal([stage.requester['completer_retry_err'], stage.responder['out_of_seq_request']], [0, 0])


@entry
def pfc_deadlock(stage):
    equal(stage.traffic(30, 'timeout=15', after=10), [0])
    assert stage.milliseconds >= 400 and stage.requester['completer_retry_err']
    assert stage.responder['rcvd_pkts'] < stage.requester['sent_pkts']


@entry
def ecn_lost_cnps(stage):
    witness = start('ip', 'netns', 'exec', 'fabric', 'tcpdump', '-ni', 'port0', '-c', 1,
                    '--immediate-mode', 'udp port 4791 and ip[1] & 3 = 3',
                    stderr=subprocess.STDOUT)
    wait_for_tcpdump(witness.stdout)
    stage.perftest('ib_read_bw', '-s', 1024, '-n', 500, '--tclass', 2, timeout=22)
    equal(witness.wait(60), 0)
    equal(stage.requester['completer_retry_err'], 0)


@entry
def incast(stage):
    equal(stage.traffic(20, 'qps=8', 'size=8192', 'depth=4', 'timeout=16', rate='2mbit'), [0] * 8)
    assert stage.responder['rcvd_pkts'] < stage.requester['sent_pkts']


@entry
def flapping_link(stage):
    stage.perftest('ib_write_bw', '-s', 1024, '-D', 8, '-t', 16, timeout=15)
    assert stage.requester['completer_retry_err'] >= 2


@entry
def dead_after_connect(stage):
    output = stage.perftest('ib_write_bw', '-s', 64, '-n', 100, timeout=16)
    with witness():
        contains(output, 'Failed status 12', 'ccnt=0')
        equal(stage.responder['rcvd_pkts'], 0)


@entry
def dead_mid_run(stage):
    output = stage.play(sys.executable, '-B', ROOT / 'selftests/lib/statuses.py', after=993,
                        aim=('tree', '1', 'link', 'rxe0'))
    assert re.search(r'^statuses( 0)* 12( 5)+$', output, re.M), output
    assert stage.responder['rcvd_pkts'] > 400


@entry
def one_direction_dead(stage):
    contains(stage.perftest('ib_write_bw', '-s', 64, '-n', 1000, '-t', 8, '-Q', 1, timeout=16),
             'Failed status 12')
    assert stage.responder['duplicate_request'] >= 6
    equal(stage.responder['out_of_seq_request'], 0)


@entry
def one_path_dead(stage):
    equal(sorted(stage.traffic(200, 'qps=4', 'timeout=17')), [0, 0, 0, 12])


@entry
def acks_lost(stage):
    stage.perftest('ib_write_bw', '-s', 1024, '-D', 6, '-t', 8, timeout=15, period='2s', lost='20%')
    assert stage.responder['duplicate_request'] and stage.requester['completer_retry_err']
    equal(stage.responder['out_of_seq_request'], 0)


@entry
def rnr_stall(stage):
    seconds = stage.rping(10)
    with witness():
        assert seconds >= 0.655
        assert stage.requester['rcvd_rnr_err'] >= 1


@entry
def rnr_first_send(stage):
    contains(stage.perftest('ib_send_bw', '-s', 64, '-n', 100), 'Failed status 13', 'ccnt=0')
    equal(stage.requester['retry_rnr_exceeded_err'], 1)


@entry
def cm_reply_lost(stage):
    assert stage.rping(3, aim=('link', 'rxe0')) >= 2


@entry
def nvme_reconnect(stage):
    fabric = Fabric().connect()
    stage.play('fio', '--name=verify', f'--filename={fabric.disk}', '--direct=1', '--thread',
               '--ioengine=libaio', '--iodepth=8', '--rw=randwrite', '--size=1m',
               '--verify=crc32c', '--verify_fatal=1', '--verify_state_save=0', '--disk_util=0',
               '--clocksource=clock_gettime', recovery='2m')
    contains(machine.kernel_log(), 'starting error recovery', 'Successfully reconnected')


@test(fault=True, slow_on_debug=True, cases={name: (name,) for name in QUICK})
def entry_shows_its_symptom(name):
    ENTRIES[name](Stage(name))


@test(full=True, cases={name: (name,) for name in ENTRIES})
def entry_passes_with_its_faults_only(name):
    ENTRIES[name](Stage(name))
    cleanups.close()
    try:
        ENTRIES[name](Stage(name, control=True))
    except ControlDone:
        return
    raise AssertionError('the entry played nothing')


@test(full=True)
def every_entry_is_tested():
    equal([listed['scenario'] for listed in rdmafault_json('scenario', 'list')],
          [*ENTRIES, *CLUSTER_ENTRIES, *INCIDENTS])
