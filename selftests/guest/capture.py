# SPDX-License-Identifier: GPL-2.0
"""These tests read the files of "capture" with tshark and tcpdump."""

import json
import os
import shutil
import signal
import struct
import subprocess

from lib import machine
from lib.ktap import contains, defer, equal, test, wait_until, witness
from lib.lab import scratch
from lib.live import Watch, metrics, only, start_command
from lib.machine import DEBUGFS, arm, disarmed
from lib.shell import CONTROLLER, rdmafault, run
from lib.traffic import ACK_TIMEOUT, Traffic

COOKED_HEADER = 20


class Capture:
    def __init__(self, *arguments):
        self.path = scratch() / 'seen.pcapng'
        self.path.touch(0o644)
        self.process = start_command('-j', 'capture', self.path, *arguments,
                                     stderr=subprocess.DEVNULL)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.send_signal(signal.SIGCONT)
        report = json.loads(self.process.stdout.read())
        equal(self.process.wait(), 0)
        return report

    def count(self):
        """Returns the number of packets that libpcap finds in the file."""
        return int(run('tcpdump', '-Z', 'root', '--count', '-r', self.path).stdout.split()[0])


@test(fault=True, slow_on_debug=True)
def each_fault_has_its_comment():
    traffic = Traffic(ops='send', timeout=ACK_TIMEOUT, min_rnr_timer=1)
    capture = Capture()
    arm(f'{traffic.client} psn 1001 round 1 drop', f'{traffic.client} psn 1002 delay 1ms times 1',
        f'{traffic.server} psn 1003 round 1 rnr', f'{traffic.client} psn 1004 duplicate times 1',
        f'{traffic.client} psn 1005 round 1 corrupt psn by 5')
    traffic.send(7)
    with witness():
        equal(traffic.requester['rcvd_rnr_err'], 1)
    report = capture.stop()

    fields = ('frame.interface_name', 'frame.packet_flags_direction', 'infiniband.bth.psn',
              'infiniband.bth.opcode', 'frame.comment', 'frame.len', 'ip.len')
    rows = [line.split('\t') for line in run(
        'tshark', '-r', capture.path, '-T', 'fields', '-E', 'occurrence=f',
        *(word for field in fields for word in ('-e', field))).stdout.splitlines()]
    first = machine.rules()[0]['id']
    equal([(netdev, psn, comment.split(';')[0]) for netdev, _, psn, _, comment, *_ in rows
           if comment and 'keep the order' not in comment],
          [('veth0', '1001', f'rdmafault: dropped by rule {first} (drop)'),
           ('veth0', '1002', f'rdmafault: held by rule {first + 1} (delay)'),
           ('veth1', '1003', f'rdmafault: dropped by rule {first + 2} (rnr)'),
           ('veth1', '1003', 'rdmafault: forged'),
           ('veth0', '1004', f'rdmafault: duplicated by rule {first + 3} (duplicate)'),
           ('veth0', '1010', f'rdmafault: changed by rule {first + 4} (corrupt psn)')])
    assert next(row[4] for row in rows if 'changed' in row[4]).endswith('PSN 1005')
    equal([len(rows), report['lost'], report['dropped']], [report['packets'], 0, 2])
    sent = [row for row in rows if row[0] == 'veth0' and int(row[1], 0) == 2]
    equal([len(sent), {row[3] for row in sent}], [traffic.requester['sent_pkts'], {'4'}])
    equal({int(row[5]) - int(row[6]) for row in rows}, {COOKED_HEADER})
    equal(capture.path.stat().st_mode & 0o777, 0o600)


@test()
def losses_are_counted_and_cost_the_traffic_nothing():
    machine.need_egress_hook()
    traffic = Traffic(size=1 << 16)
    slow = Capture(traffic.client, '--buffer', 1)
    short = Capture(traffic.client, '--snaplen', 128)
    slow.process.send_signal(signal.SIGSTOP)
    traffic.send(18)
    seen = traffic.requester['sent_pkts'] + traffic.requester['rcvd_pkts']
    equal(traffic.requester['completer_retry_err'], 0)

    report = slow.stop()
    assert report['lost']
    equal([slow.count(), report['packets'] + report['lost']], [report['packets'], seen])
    # The last block's last option is isb_osdrop.
    equal(struct.unpack('=HHQ', slow.path.read_bytes()[-20:-8]), (7, 8, report['lost']))
    equal([short.stop()['lost'], short.count()], [0, seen])
    assert short.path.stat().st_size < 256 * seen
    equal(machine.limit('capture_bytes')['used'], 0)


@test(slow_on_debug=True)
def it_ends_by_count_time_or_death():
    machine.need_egress_hook()
    traffic = Traffic()
    counted, killed = Capture('--count', 3), Capture()
    traffic.send(5)
    equal([counted.process.wait(), counted.count()], [0, 3])
    killed.process.kill()
    killed.process.wait()
    wait_until(lambda: not machine.limit('capture_bytes')['used'], 'the buffer to be freed')

    done = run('sh', '-c', '"$0" capture - --duration 10ms | tcpdump -Z root -nr -', CONTROLLER)
    contains(done.stderr, 'saw no packet', 'LINUX_SLL2')
    contains(rdmafault('capture', '/dev/full', status=2).stderr, 'No space left')


@test()
def refusals_change_nothing():
    fd = os.open(DEBUGFS / 'capture', os.O_RDWR)
    try:
        for request in (b'x', struct.pack('II', 65537, 128), struct.pack('II', 65536, 0),
                        struct.pack('II', 65536, 9000), struct.pack('II', 65536, 128) + b'psn 1'):
            try:
                os.write(fd, request)
                assert False, f'{request} was taken'
            except OSError as error:
                equal(error.strerror, 'Invalid argument')
    finally:
        os.close(fd)

    path = scratch() / 'older'
    path.write_text('kept')
    program = shutil.copy(CONTROLLER, '/run')
    defer(os.unlink, program)
    for command in f'capture /run/{os.getpid()}', 'export', 'watch':
        contains(run(program, *command.split(), user=65534, group=65534, cwd='/', status=2).stderr,
                 'only root')
    contains(run('setpriv', '--bounding-set', '-net_admin', CONTROLLER, 'capture', path,
                 status=2).stderr, 'only root')
    machine.lower_limits(capture_bytes=1 << 20)
    contains(rdmafault('capture', path, status=2).stderr, 'limit on capture_bytes')
    equal(path.read_text(), 'kept')


@test(fault=True)
def in_line_traffic_is_captured_watched_and_exported():
    machine.need_egress_hook()
    inside = ('ip', 'netns', 'exec', 'fabric', CONTROLLER)
    run(*inside, 'link', 'add', 'netdev', 'port0')
    defer(run, *inside, 'link', 'del', 'netdev', 'port0')
    capture = Capture('netdev', 'port0')
    watch = Watch('netdev', 'port0', '--rnr-rate', 0, '--once', '--interval', '1h')
    traffic = Traffic(ops='send', min_rnr_timer=1)
    traffic.send(2)
    for rule in 'rnr timer 1 dir rx', 'cnp', 'ecn':
        run(*inside, 'rule', 'add', disarmed(f'netdev port0 opcode send {rule} times 1'))
    traffic.send(3)
    with witness():
        equal(traffic.requester['rcvd_rnr_err'], 1)

    report = capture.stop()
    # rxe does not count the CNP.
    equal([report[key] for key in ('dropped', 'forged', 'changed')] + [capture.count()],
          [1, 2, 1, traffic.requester['sent_pkts'] + traffic.requester['rcvd_pkts'] + 1])
    contains(run('tcpdump', '-Z', 'root', '-vnr', capture.path).stdout, ',CE')
    breach, = watch.stop(status=3)
    equal([breach['link'], breach['lqpn']], ['port0', traffic.ends[0]['client']['qpn']])
    equal(only(metrics(), 'retransmits_total', link='port0', cause='rnr',
               netns=os.stat('/run/netns/fabric').st_ino), 1)


@test(fault=True, slow_on_debug=True)
def forged_nak_that_follows_a_held_ack():
    """The NAK waits for the first message's ACK, which a rule has taken from the hook and holds."""
    traffic = Traffic(ops='send', depth=2, min_rnr_timer=1)
    capture = Capture()
    arm(f'{traffic.client} psn 1001 round 1 dir tx rnr',
        f'{traffic.server} psn 1000 opcode ack delay 1s times 1')
    traffic.send(2)
    with witness():
        equal(traffic.requester['rcvd_rnr_err'], 1)
    capture.stop()
    assert capture.count() >= 9
