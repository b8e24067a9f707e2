# SPDX-License-Identifier: GPL-2.0
"""These tests read the metrics as Prometheus's own tools do."""

import os
import signal
import socket
import subprocess
import urllib.request

from lib import machine
from lib.ktap import contains, defer, equal, test, wait_until, witness
from lib.lab import scratch
from lib.live import (hostile_traffic, metrics, only, parse_metrics, start_command,
                      unload_while_in_use)
from lib.machine import arm
from lib.shell import rdmafault, run, start
from lib.traffic import Traffic

EXPORTED_NAME = '"\\\n\\x1b[2J$(:)<b>\ufffd'


@test(fault=True)
def counters_never_go_down():
    machine.lower_limits(closed_qps=0)
    start_values = earlier = metrics('--per-qp')
    counters = machine.RxeCounters('rxe0')

    def check(episodes, messages):
        nonlocal earlier
        with witness():
            equal(counters['rcvd_rnr_err'], episodes)
        now = metrics('--per-qp')
        equal([key for key in now if key[0].endswith(('total', 'bucket', 'sum', 'count')) and
               now[key] < earlier.get(key, 0)], [], 'what went down')
        earlier = now

        def gain(name, link='rxe0/1', **labels):
            return only(now, name, link=link, **labels) - only(start_values, name, link=link,
                                                               **labels)
        equal([counters['rcvd_rnr_err'], gain('retransmits_total', source='wire', cause='rnr'),
               gain('faults_injected_total', 'rxe1/1')], [episodes] * 3)
        equal(gain('tx_packets_total', source='wire'), counters['sent_pkts'])
        # A request that was sent again is not timed.
        equal(gain('ack_rtt_seconds_count'), messages - episodes)

    traffic = Traffic(ops='send')
    arm('link rxe1 rnr nth 1')
    traffic.send(3)
    check(1, 3)
    rdmafault('stat', 'reset')
    check(1, 3)
    arm('link rxe1 rnr nth 1')
    traffic.send(2)
    check(2, 5)
    traffic.close()
    equal(machine.qps('type rc'), [])
    check(2, 5)


@test(slow_on_debug=True)
def promtool_accepts_it_and_node_exporter_serves_it():
    traffic = Traffic(program=hostile_traffic())
    traffic.send(7)
    path = scratch() / 'rdmafault.prom'
    rdmafault('export', path, '--per-qp', 'pid', traffic.process.pid, umask=0o077)
    equal([os.listdir(path.parent), path.stat().st_mode & 0o777], [[path.name], 0o644])
    text = path.read_text()
    assert '\x1b' not in text
    checked = run('promtool', 'check', 'metrics', input=text)
    equal(checked.stdout + checked.stderr, '')

    # The machine may run a node exporter of its own on the usual port.
    with socket.create_server(('127.0.0.1', 0)) as free:
        port = free.getsockname()[1]
    start('prometheus-node-exporter', f'--web.listen-address=127.0.0.1:{port}',
          '--web.disable-exporter-metrics', '--collector.disable-defaults', '--collector.textfile',
          f'--collector.textfile.directory={path.parent}', stderr=subprocess.DEVNULL)
    machine.wait_for_listener(port)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    served = direct.open(f'http://127.0.0.1:{port}/metrics').read().decode()
    contains(served, 'node_textfile_scrape_error 0')
    samples = parse_metrics(served)
    equal(len(samples), len(parse_metrics(text)))
    equal(only(samples, 'qp_tx_packets_total', link='rxe0/1', comm=EXPORTED_NAME),
          traffic.requester['sent_pkts'])


@test(slow_on_debug=True)
def file_is_replaced_whole():
    machine.need_egress_hook()
    traffic = Traffic(qps=2)
    folder = scratch()
    path, link = folder / 'real.prom', folder / 'link.prom'
    path.touch()
    link.symlink_to(path)
    exporter = start_command('export', link, '--interval', '50ms', '--per-qp', '--max-qps', 3,
                             'type rc')
    with path.open() as first:
        wait_until(lambda: path.stat().st_ino != os.fstat(first.fileno()).st_ino, 'a new file')
        equal(parse_metrics(first.read()).keys(), parse_metrics(path.read_text()).keys())
    traffic.send(1)
    wait_until(lambda: any(value for key, value in parse_metrics(path.read_text()).items()
                           if key[0] == 'qp_tx_packets_total'), 'the new counts')
    exporter.send_signal(signal.SIGTERM)
    equal([exporter.wait(), sorted(os.listdir(folder)), link.is_symlink()],
          [0, ['link.prom', 'real.prom'], True])
    equal(only(parse_metrics(path.read_text()), 'omitted_qps'), 1)

    os.mkfifo(folder / 'pipe.prom')
    contains(rdmafault('export', folder / 'pipe.prom', status=1).stderr, 'not a regular file')
    contains(rdmafault('export', folder / 'no/x.prom', status=2).stderr, 'No such file')


@test(slow_on_debug=True)
def drivers_counters_need_no_module():
    machine.unload()
    defer(machine.load)
    samples = metrics()
    equal(only(samples, 'module_loaded'), 0)
    with open('/sys/class/infiniband/rxe1/ports/1/hw_counters/rcvd_pkts') as theirs:
        equal(only(samples, 'rx_packets_total', link='rxe1/1'), int(theirs.read()))


@test(slow_on_debug=True)
def exporter_outlives_a_reload():
    path = scratch() / 'rdmafault.prom'
    exporter = start_command('export', path, '--interval', '100ms', stderr=subprocess.DEVNULL)
    for change, loaded in (unload_while_in_use, 0), (machine.load, 1):
        change()
        wait_until(lambda: exporter.poll() or
                   only(parse_metrics(path.read_text()), 'module_loaded') == loaded, 'the file')
    equal(exporter.poll(), None)
