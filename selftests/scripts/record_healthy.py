# SPDX-License-Identifier: GPL-2.0
"""
This script records the captures of captures/healthy/ into /out. Its arguments are regular
expressions that choose among them. rxe's own counters must show that nothing was retransmitted.
"""

import gzip
import signal
import subprocess
import sys
import time
from pathlib import Path

from lib import ktap, machine
from lib.nvme import Fabric, fio_command
from lib.shell import rdmafault, run, start
from lib.sniffer import Sniffer
from lib.traffic import start_rping_server, start_server

CLIENT, SERVER = '192.0.2.1', '192.0.2.2'
TROUBLE = 'completer_retry_err', 'out_of_seq_request', 'rcvd_rnr_err', 'duplicate_request'


def perftest(program, *options, gid=1):
    options = '-F', '-u', 20, '-x', gid, *options
    server = start_server(program, *options)
    run(program, '-d', 'rxe0', *options, SERVER)
    server.wait()


def perftest_with_cm(program, *options):
    server = start(program, '-F', '-R', '-d', 'rxe1', *options)
    ktap.wait_until(lambda: 'LISTEN' in run('rdma', 'resource', 'show', 'cm_id').stdout, program)
    run(program, '-F', '-R', '-d', 'rxe0', '--source_ip', CLIENT, *options, SERVER)
    server.wait()


def pingpong(program, *options):
    server = start_server(program, '-g', 1, *options)
    run(program, '-d', 'rxe0', '-g', 1, *options, SERVER)
    server.wait()


def pair(server, client, port=0):
    """Without a TCP port to wait for, the server is a listener of the RDMA CM."""
    start(*server.split(), stderr=subprocess.DEVNULL)
    if port:
        machine.wait_for_listener(port)
    else:
        time.sleep(1)
    run('timeout', 60, *client.split())


def rping(*options, client=CLIENT, server=SERVER):
    pair(f'rping -s -a {server} {" ".join(options)}',
         f'rping -c -V -a {server} -I {client} {" ".join(options)}')


def nvme():
    fabric = Fabric().connect()
    run(*fio_command(fabric.disk, 128))
    fabric.disconnect()


def interrupted(client, stop):
    """Ends a client while it is sending."""
    counters = machine.RxeCounters('rxe0')
    process = start(*client, stderr=subprocess.DEVNULL)
    ktap.wait_until(lambda: counters['sent_pkts'] > 100, 'traffic')
    process.send_signal(stop)
    process.wait()
    time.sleep(1)


def killed_perftest():
    options = '-F', '-u', 20, '-s', 2048, '-t', 4, '--run_infinitely'
    start_server('ib_write_bw', *options)
    interrupted(('ib_write_bw', '-d', 'rxe0', *options, SERVER), signal.SIGKILL)


def interrupted_rping():
    start_rping_server()
    interrupted(('rping', '-c', '-a', SERVER, '-I', CLIENT), signal.SIGINT)


# Each has a snap length. A CM message needs 342 bytes, and random payloads do not compress.
RECORDINGS = {
    'write-bw-64': (128, perftest, 'ib_write_bw', '-s', 64, '-n', 200),
    'write-bw-64k': (96, perftest, 'ib_write_bw', '-s', 65536, '-n', 6),
    'write-bw-8-qps': (96, perftest, 'ib_write_bw', '-s', 2500, '-n', 10, '-q', 8),
    'write-bw-both-ways': (96, perftest, 'ib_write_bw', '-s', 3000, '-n', 30, '-b'),
    'write-bw-mtu-256': (96, perftest, 'ib_write_bw', '-s', 1025, '-n', 40, '-m', 256),
    'write-bw-ipv6': (128, lambda: perftest('ib_write_bw', '-s', 4096, '-n', 40, gid=2)),
    'write-bw-dscp': (96, perftest, 'ib_write_bw', '-s', 1024, '-n', 60, '--tclass', 106),
    'write-bw-uc': (96, perftest, 'ib_write_bw', '-s', 4096, '-n', 30, '-c', 'UC'),
    'write-bw-cm': (400, perftest_with_cm, 'ib_write_bw', '-s', 16, '-n', 50, '-q', 2),
    'write-lat': (0, perftest, 'ib_write_lat', '-n', 40),
    'read-bw-16k': (96, perftest, 'ib_read_bw', '-s', 16384, '-n', 16),
    'read-bw-ipv6-4-qps': (128, lambda: perftest('ib_read_bw', '-s', 1500, '-n', 20, '-q', 4,
                                                 gid=2)),
    'read-lat-cm': (400, perftest_with_cm, 'ib_read_lat', '-n', 40),
    'send-bw-4k': (96, perftest, 'ib_send_bw', '-s', 4096, '-n', 50),
    'send-bw-ud': (96, perftest, 'ib_send_bw', '-s', 512, '-n', 100, '-c', 'UD'),
    'send-bw-cm': (400, perftest_with_cm, 'ib_send_bw', '-s', 8, '-n', 60),
    'send-lat': (0, perftest, 'ib_send_lat', '-n', 40),
    'atomic-bw': (0, perftest, 'ib_atomic_bw', '-n', 100),
    'rc-pingpong': (0, pingpong, 'ibv_rc_pingpong', '-n', 15, '-e'),
    'uc-pingpong': (0, pingpong, 'ibv_uc_pingpong', '-n', 15, '-e'),
    'ud-pingpong': (0, pingpong, 'ibv_ud_pingpong', '-n', 30, '-e', '-s', 512),
    'srq-pingpong': (0, pingpong, 'ibv_srq_pingpong', '-n', 48, '-e', '-s', 100),
    'rping': (0, rping, '-C 10'),
    'rping-ipv6': (0, lambda: rping('-C 5 -S 3000', client='2001:db8::1', server='2001:db8::2')),
    'ucmatose': (0, pair, f'ucmatose -b {SERVER} -c 6', f'ucmatose -b {CLIENT} -s {SERVER} -c 6'),
    'udaddy': (0, pair, f'udaddy -b {SERVER} -c 2', f'udaddy -b {CLIENT} -s {SERVER} -c 2'),
    'qperf': (0, pair, 'qperf', f'qperf {SERVER} -cm1 -t 1 -to 30 rc_lat', 19765),
    'fi-pingpong': (400, pair, 'fi_pingpong -p verbs -e msg -I 20 -S 2048 -d rxe1',
                    f'fi_pingpong -p verbs -e msg -I 20 -S 2048 -d rxe0 {SERVER}', 47592),
    'nvme': (342, nvme),
    'open-mpi': (128, rdmafault, 'workload', 'run', 'mpi'),
    'killed-in-mid-traffic': (96, killed_perftest),
    'rping-interrupted': (0, interrupted_rping),
}


def record(name, snap_length, function, *arguments):
    ends = machine.RxeCounters('rxe0'), machine.RxeCounters('rxe1')
    sniffer = Sniffer('veth0', '-s', snap_length, '--immediate-mode')
    function(*arguments)
    path = sniffer.stop()
    ktap.equal([end[counter] for end in ends for counter in TROUBLE], [0] * 8, 'the counters')
    Path(f'/out/{name}.pcap.gz').write_bytes(gzip.compress(path.read_bytes(), mtime=0))


ktap.test(cases={name: (name, *row) for name, row in RECORDINGS.items()}, limit=200)(record)
sys.exit(ktap.run(ktap.load('guest', (), sys.argv[1:])))
