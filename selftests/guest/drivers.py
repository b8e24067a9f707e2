# SPDX-License-Identifier: GPL-2.0
"""These tests cover the drivers' counters, which are used for QPs that rxe loops back."""

import json
import os
from pathlib import Path

from lib import machine
from lib.ktap import contains, defer, equal, test, wait_until
from lib.lab import scratch
from lib.layouts import LAYOUTS
from lib.live import Watch, metrics, only
from lib.needs import need
from lib.shell import PROGRAMS, rdmafault, rdmafault_json, run
from lib.traffic import Traffic

PORT = Path('/sys/class/infiniband/rxe0/ports/1')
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


def lay_out(hw_counters, counters):
    """Puts a driver's files in place of rxe0's. No sum of the values equals another."""
    folder, values = scratch(), {}
    for place, names in ('hw_counters', hw_counters), ('counters', counters):
        (folder / place).mkdir()
        for name in names.split():
            values[name] = 1 << len(values)
            (folder / place / name).write_text(f'{values[name]}\n')
    run('mount', '--bind', folder, PORT)
    defer(run, 'umount', PORT)
    return values


@test(slow_on_debug=True, cases=LAYOUTS)
def layout_of(hw_counters, counters, expected):
    traffic = looped()
    values = lay_out(hw_counters, counters)
    equal(figures(traffic.stats()[0][0]),
          {figure: sum(values[name] for name in names.split())
           for figure, names in expected.items()})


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
    path.write_text('\ufeff# ours\r\n\r\n Retransmits.Timeout\tHW_counters/*_PKTS  # both\r'
                    'tx_packets hw_counters/absent\nrx_packets netdev/mtu\n'
                    'driver.pauses_sent ethtool/peer_if*', 'utf-8', newline='')
    client, = rdmafault_json('stat', 'show', traffic.client, env=environment)
    veth = Path('/sys/class/net/veth0')
    equal([client['retransmits']['timeout'], client['tx_packets'], client['rx_packets'],
           client['driver']['pauses_sent']],
          [rxe('sent_pkts') + rxe('rcvd_pkts'), rxe('sent_pkts'), int((veth / 'mtu').read_text()),
           int((veth / 'iflink').read_text())])

    for text, message in {b'\r\ntimeouts hw_counters/x': ":2: 'timeouts' is not a figure",
                          b'tx_packets': ':1: no counter', b'tx_packets x': 'hw_counters/NAME',
                          'tx_packets counters/x'.encode('utf-16'): 'UTF-16'}.items():
        path.write_bytes(text)
        contains(rdmafault('stat', env=environment, status=1).stderr, message)
    path.unlink()
    contains(rdmafault('stat', env=environment, status=2).stderr, 'No such file')


@test(slow_on_debug=True)
def sets_bound_to_qps():
    """modules/bindable.c stands in for mlx5; the kernel's RDMA netlink is the real one."""
    def scale(factor):
        machine.write('/sys/module/bindable/parameters/scale', factor)

    need('bindable')
    run('ip', '-batch', '-', input='link add bound0 up type veth peer name bound1\n'
        'link set bound1 up\naddress add 203.0.113.1/24 dev bound0\n')
    defer(run, 'ip', 'link', 'del', 'bound0')
    run('rdma', 'link', 'add', 'bindable', 'type', 'rxe', 'netdev', 'bound0')
    defer(run, 'rdma', 'link', 'delete', 'bindable')
    traffic = looped('bindable', qps=2, gid=machine.gid_index('bindable', 'cb00:7101'))
    alone, first, second, unbound = (end['qpn'] for ends in traffic.ends for end in ends.values())

    def sets():
        found = run('rdma', '-j', 'statistic', 'qp', 'show', 'link', 'bindable/1').stdout
        return {lqpn: one for one in json.loads(found) for lqpn in one['lqpn']}
    bind = ('rdma', 'statistic', 'qp', 'bind', 'link', 'bindable/1', 'lqpn')
    run(*bind, alone)
    run(*bind, first)
    run(*bind, second, 'cntn', sets()[first]['cntn'])
    scale(1)

    theirs, ours = sets(), {qp['lqpn']: qp for qp in machine.qps('link bindable type rc')}
    equal([ours[lqpn]['scope'] for lqpn in (alone, first, second, unbound)],
          ['qp', 'group', 'group', 'port'])
    for lqpn in alone, first, second:
        equal([ours[lqpn]['source'], ours[lqpn]['retransmits']['timeout'],
               ours[lqpn]['driver']['out_of_buffer'], ours[lqpn]['tx_packets']],
              ['driver', theirs[lqpn]['local_ack_timeout_err'], theirs[lqpn]['out_of_buffer'],
               None])
    equal(only(metrics('--per-qp'), 'qp_retransmits_total', source='driver', cause='rnr'),
          theirs[alone]['rnr_nak_retry_err'])

    watch = Watch(f'link bindable lqpn {alone},{first},{second}', '--rnr-rate', 0, '--once',
                  '--interval', '1h')
    scale(3)
    equal([(breach['scope'],
            json.loads(Path(breach['snapshot']).read_text())['delta']['retransmits']['rnr'])
           for breach in watch.stop(status=3)],
          [('qp', 2 * theirs[alone]['rnr_nak_retry_err']),
           ('group', 2 * theirs[first]['rnr_nak_retry_err'])])
