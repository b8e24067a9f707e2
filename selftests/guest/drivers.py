# SPDX-License-Identifier: GPL-2.0
"""These tests cover the drivers' counters, which are used for QPs that rxe loops back."""

import json
import os
import shlex
from pathlib import Path

from lib import machine
from lib.ktap import contains, defer, equal, test, wait_until
from lib.lab import scratch
from lib.layouts import LAYOUTS
from lib.live import Watch, metrics, only
from lib.shell import PROGRAMS, rdmafault, rdmafault_json, run
from lib.traffic import Traffic

DEVICE = Path('/sys/class/infiniband/rxe0')
PORT = DEVICE / 'ports/1'
NOT_COUNTS = ('id', 'lqpn', 'rqpn', 'pid', 'injected', 'resets', 'attributes')


def figures(qp):
    """Returns the QP's measured counts, under their names in counters.map."""
    found = {}
    for key, value in qp.items():
        if key not in NOT_COUNTS:
            found |= {f'{key}.{k}': v for k, v in value.items()} if isinstance(value, dict) \
                else {key: value}
    return {key: value for key, value in found.items() if type(value) is int}


def rxe(name):
    return int((PORT / 'hw_counters' / name).read_text())


def looped(link='rxe0', **settings):
    return Traffic(client=link, server=link, **settings)


def wait_for_count(traffic, packets):
    """rxe counts a response as sent only after it has been delivered."""
    wait_until(lambda: traffic.requester['sent_pkts'] >= packets, f'{packets} packets', 30)


@test(slow_on_debug=True)
def rxe_counts_for_the_port():
    traffic = looped(ops='send', recv_delay_ms=10**6, rnr_retry=2, qps=2)
    watch = Watch('--rnr-rate', 0, '--once', '--interval', '1h')
    traffic.send(1, status=None)
    equal(traffic.requester['rcvd_rnr_err'], 6)
    wait_for_count(traffic, 12)

    client = traffic.stats()[0][0]
    equal([client['source'], client['scope'], client['rtt']], ['driver', 'port', None])
    equal(client['retransmits'], {'timeout': None, 'sequence': None, 'implied': None,
                                  'rnr': rxe('rcvd_rnr_err'),
                                  'unknown': rxe('completer_retry_err')})
    equal([client['tx_packets'], client['driver']['out_of_buffer'], client['recovery_ns']],
          [rxe('sent_pkts'), rxe('send_rnr_err'), None])
    contains(rdmafault('stat', 'show', traffic.client).stdout, 'SOURCE', ' port ')
    equal(only(metrics(), 'retransmits_total', link='rxe0/1', source='driver', scope='port',
               cause='rnr'), rxe('rcvd_rnr_err'))

    # Four QPs share the count. They cause one breach, which covers only the time of the watch.
    breach, = watch.stop(status=3)
    snapshot = json.loads(Path(breach['snapshot']).read_text())
    equal([breach['link'], breach['scope'], breach['id'], len(snapshot['qps'])],
          ['rxe0/1', 'port', None, 4])
    equal(snapshot['delta']['retransmits']['rnr'], traffic.requester['rcvd_rnr_err'])


@test(slow_on_debug=True)
def a_run_counts_the_port_once_and_from_its_start():
    earlier = looped()
    earlier.send(3)
    wait_for_count(earlier, 6)
    counters = machine.RxeCounters('rxe0')
    said = rdmafault('-j', 'run', '--', PROGRAMS / 'traffic',
                     'server=rxe0', 'qps=2', input='5\n').stdout
    report = json.loads(said.splitlines()[-1])
    equal([qp['tx_packets'] for qp in report['qps']] + [report['totals']['tx_packets']],
          [counters['sent_pkts']] * 5)


def lay_out(hw_counters, counters, device='', ports=1):
    """
    Puts a driver's files in place of rxe0's, and returns the values of the first port and the
    device. No sum of those equals another. Every counter of a further port is 1.
    """
    folder, values = scratch(), {}

    def fill(place, names, prefix=''):
        (folder / place).mkdir(parents=True)
        for name in shlex.split(names):
            value = 1 if prefix is None else values.setdefault(prefix + name, 1 << len(values))
            (folder / place / name).write_text(f'{value}\n')
    for port in range(1, ports + 1):
        fill(f'ports/{port}/hw_counters', hw_counters, '' if port == 1 else None)
        fill(f'ports/{port}/counters', counters, '' if port == 1 else None)
    fill('hw_counters', device, 'device/')
    source, target = (folder, DEVICE) if device or ports > 1 else (folder / 'ports/1', PORT)
    run('mount', '--bind', source, target)
    defer(run, 'umount', target)
    return values


def check_layout(traffic, layout, ports=1):
    """Returns the client, and the values of the files."""
    values = lay_out(layout.hw_counters, layout.counters, layout.device, ports)
    client = traffic.stats()[0][0]
    equal(figures(client), {figure: sum(values[name] for name in shlex.split(names))
                            for figure, names in layout.expected.items()})
    return client, values


def layout_of(layout):
    client, _ = check_layout(looped(), layout)
    equal([client['source'], client['scope'], client['other_scopes']], ['driver', 'port', {}])


for _name, _layout in LAYOUTS.items():
    test(slow_on_debug=True, full=_name not in ('mlx5', 'irdma_7.3', 'cxgb4'),
         cases={_name: (_layout,)})(layout_of)


@test(slow_on_debug=True)
def port_without_counters_is_null_not_zero():
    traffic = looped()
    lay_out('lifespan', 'port_xmit_packets')
    (PORT / 'counters/port_xmit_packets').write_text('N/A (no PMA)\n')
    client = traffic.stats()[0][0]
    equal([client['source'], client['scope'], figures(client)], ['none', 'qp', {}])
    contains(rdmafault('watch', '--once', '-i', '10ms', '--max-snapshots', 0).stderr,
             'cannot be checked')


@test(slow_on_debug=True)
def local_map_goes_first():
    traffic = looped()
    traffic.send(3)
    wait_for_count(traffic, 6)
    path = scratch() / 'counters.map'
    environment = {**os.environ, 'RDMAFAULT_COUNTERS_MAP': str(path)}
    path.write_bytes('\ufeff# ours\r\n\r\n Retransmits.Timeout\tHW_counters/*_PKTS  # both\r'
                     'tx_packets hw_counters/absent\nrx_packets netdev/mtu\n'
                     'driver.pauses_sent ethtool/peer_if*'.encode())
    client, = rdmafault_json('stat', 'show', traffic.client, env=environment)
    veth = Path('/sys/class/net/veth0')
    equal([client['retransmits']['timeout'], client['tx_packets'], client['rx_packets'],
           client['driver']['pauses_sent']],
          [rxe('sent_pkts') + rxe('rcvd_pkts'), rxe('sent_pkts'), int((veth / 'mtu').read_text()),
           int((veth / 'iflink').read_text())])

    for text, message in {b'\r\ntimeouts hw_counters/x': ":2: 'timeouts' is not a figure",
                          b'tx_packets': ':1: no counter', b'tx_packets x': 'hw_counters/NAME',
                          b'tx_packets hw_counters/RNR sent': 'blanks in double quotes',
                          b'tx_packets "hw_counters/RNR sent': 'is not closed',
                          b'tx_packets counters/x, counters/y': "not with ','",
                          'tx_packets counters/x'.encode('utf-16'): 'UTF-16'}.items():
        path.write_bytes(text)
        contains(rdmafault('stat', env=environment, status=1).stderr, message)
    path.unlink()
    contains(rdmafault('stat', env=environment, status=2).stderr, 'No such file')


@test(slow_on_debug=True)
def names_with_blanks_in_a_local_map():
    traffic, path = looped(), scratch() / 'counters.map'
    values = lay_out('"RNR sent" "RNR sent twice" "Rx atomics" "Tx atomics" a,32', '')
    path.write_bytes(b'tx_packets\t"HW_counters/rnr\t SENT "\t# it\'s "ours\r\n'
                     b"rx_packets hw_counters/'?x atomics' 'hw_counters/a,32'\r\n"
                     b'tx_bytes hw_counters/RNR?sent?twice\r\n')
    client, = rdmafault_json('stat', 'show', traffic.client,
                             env={**os.environ, 'RDMAFAULT_COUNTERS_MAP': str(path)})
    equal([client['tx_packets'], client['rx_packets'], client['tx_bytes']],
          [values['RNR sent'], values['Rx atomics'] + values['Tx atomics'] + values['a,32'],
           values['RNR sent twice']])
