# SPDX-License-Identifier: GPL-2.0
"""A driver's count that QPs share must have the right scope, and be reported once."""

import json
import re
from pathlib import Path

from guest.diagnose import watch as diagnose
from guest.drivers import DEVICE, PORT, check_layout, figures, lay_out, looped
from guest.top import Top
from lib import machine
from lib.ktap import contains, defer, equal, test
from lib.lab import scratch
from lib.layouts import LAYOUTS
from lib.live import Watch, metrics, only
from lib.needs import need
from lib.playing import FAILED, check, play
from lib.shell import rdmafault, run

SCALE = '/sys/module/bindable/parameters/scale'
NEVER_FILLED = ('np_ecn_marked_roce_packets', 'np_cnp_sent', 'rp_cnp_handled', 'rp_cnp_ignored',
                'rx_icrc_encapsulated')


class BoundQps:
    """modules/bindable.c stands in for mlx5; the kernel's RDMA netlink is the real one."""

    def __init__(self):
        need('bindable')
        run('ip', '-batch', '-', input='link add bound0 up type veth peer name bound1\n'
            'link set bound1 up\naddress add 203.0.113.1/24 dev bound0\n')
        defer(run, 'ip', 'link', 'del', 'bound0')
        run('rdma', 'link', 'add', 'bindable', 'type', 'rxe', 'netdev', 'bound0')
        defer(run, 'rdma', 'link', 'delete', 'bindable')
        self.traffic = looped('bindable', qps=2, gid=machine.gid_index('bindable', 'cb00:7101'))
        self.traffic.send()
        self.alone, self.first, self.second, self.unbound = (
            end['qpn'] for ends in self.traffic.ends for end in ends.values())
        self.selectors = f'link bindable lqpn {self.alone},{self.first},{self.second}'
        bind = ('rdma', 'statistic', 'qp', 'bind', 'link', 'bindable/1', 'lqpn')
        run(*bind, self.alone)
        run(*bind, self.first)
        run(*bind, self.second, 'cntn', self._sets()[self.first]['cntn'])
        machine.write(SCALE, 1)
        self.sets = self._sets()

    @staticmethod
    def _sets():
        found = run('rdma', '-j', 'statistic', 'qp', 'show', 'link', 'bindable/1').stdout
        return {lqpn: one for one in json.loads(found) for lqpn in one['lqpn']}

    def sum(self, name):
        return self.sets[self.alone][name] + self.sets[self.first][name]


def port_packets():
    return int(Path('/sys/class/infiniband/bindable/ports/1/hw_counters/sent_pkts').read_text())


def delta(breach):
    return json.loads(Path(breach['snapshot']).read_text())['delta']


def scenario_totals(selectors, command, expectation):
    """The rule only selects the QPs. It never fires, so the verdict is a failure."""
    path = scratch() / 'count.scenario'
    path.write_text(f'scenario 1\nduration 1s\nadd {selectors} fail modify_qp\n'
                    f'expect {expectation}\n')
    report = play(path, '--', 'sh', '-c', command, status=FAILED)
    equal(check(report, expectation)['result'], 'passed')
    return report['totals']


@test(slow_on_debug=True)
def sets_bound_to_qps():
    qps = BoundQps()
    ours = {qp['lqpn']: qp for qp in machine.qps('link bindable type rc')}
    equal([ours[lqpn]['scope'] for lqpn in (qps.alone, qps.first, qps.second, qps.unbound)],
          ['qp', 'group', 'group', 'port'])
    for lqpn in qps.alone, qps.first, qps.second:
        qp, theirs = ours[lqpn], qps.sets[lqpn]
        equal([qp['source'], qp['retransmits']['timeout'], qp['driver']['out_of_buffer']],
              ['driver', theirs['local_ack_timeout_err'], theirs['out_of_buffer']])
        equal([theirs[name] for name in NEVER_FILLED], [0] * 5)
        equal([qp['ce_received'], qp['cnps_sent'], qp['cnps_received'],
               qp['driver']['icrc_errors'], qp['tx_packets']], [None] * 4 + [port_packets()])
        equal(qp['other_scopes'], {'tx_packets': 'port', 'rx_packets': 'port'})
    series = metrics('--per-qp')
    equal(only(series, 'qp_retransmits_total', source='driver', cause='rnr'),
          qps.sets[qps.alone]['rnr_nak_retry_err'])
    equal([name for name, labels in series if ('link', 'bindable/1') in labels and
           ('source', 'driver') in labels and re.match('qp_(tx|cnps|ce)_', name)], [])

    # The port's own count rises too, but none of these QPs takes it.
    watch = Watch(qps.selectors, '--rnr-rate', 0, '--once', '--interval', '1h')
    machine.write(SCALE, 3)
    equal([(breach['scope'], delta(breach)['retransmits']['rnr'])
           for breach in watch.stop(status=3)],
          [('qp', 2 * qps.sets[qps.alone]['rnr_nak_retry_err']),
           ('group', 2 * qps.sets[qps.first]['rnr_nak_retry_err'])])
    equal(watch.warnings, '')


@test(full=True)
def packets_of_the_port_are_counted_once_for_bound_qps():
    qps = BoundQps()
    before = port_packets()
    contains(rdmafault('stat', 'show', f'link bindable lqpn {qps.alone}').stdout,
             f' port:{before} ')

    finish = diagnose('-j', qps.selectors)
    machine.write(SCALE, 2)
    report, rise = finish(), port_packets() - before
    assert rise > 0
    equal([(each['scope'], each['tx_packets'], each['retransmits']['rnr'])
           for each in sorted(report['connections'], key=lambda each: each['scope'])],
          [('group', None, qps.sets[qps.first]['rnr_nak_retry_err']), ('port', rise, None),
           ('qp', None, qps.sets[qps.alone]['rnr_nak_retry_err'])])
    equal(report['totals']['retransmits']['rnr'], qps.sum('rnr_nak_retry_err'))

    totals = scenario_totals(qps.selectors, f'echo 3 > {SCALE}', f'tx_packets = {rise}')
    equal([totals['tx_packets'], totals['retransmits']['timeout'], totals['cnps_sent']],
          [rise, qps.sum('local_ack_timeout_err'), None])

    top = Top(qps.selectors, columns=160)
    screen = top.shows(r'^bindable/1 +port +- +- +0 +- +- (?s:.*)q quit.*scroll')
    # The columns are LINK, LQPN, STATE, PEER, TX/s, RETX/s and TIMEOUT.
    rows = {cells[1]: cells[4:7] for cells in map(str.split, screen.splitlines())
            if cells[:1] == ['bindable/1']}
    equal(rows, {'port': ['0', '-', '-'], str(qps.first): ['-'] * 3, str(qps.second): ['-'] * 3,
                 'group': ['-', '0', str(3 * qps.sets[qps.first]['local_ack_timeout_err'])],
                 str(qps.alone): ['-', '0', str(3 * qps.sets[qps.alone]['local_ack_timeout_err'])]})


@test(full=True)
def counters_of_a_device_with_two_ports_are_counted_once():
    traffic = looped(qps=2)
    traffic.send()
    selectors = f'pid {traffic.process.pid}'
    client, values = check_layout(traffic, LAYOUTS['mlx4_device_only'], ports=2)
    rnr, path = values['device/sq_num_rnr'], DEVICE / 'hw_counters/sq_num_rnr'
    equal([client['scope'], client['other_scopes']],
          ['device', {figure: 'port' for figure, names in
                      LAYOUTS['mlx4_device_only'].expected.items() if 'device/' not in names}])

    series = metrics()
    equal(only(series, 'retransmits_total', source='driver', cause='rnr', link='rxe0',
               scope='device'), rnr)
    equal([only(series, 'tx_packets_total', link=link, scope='port')
           for link in ('rxe0/1', 'rxe0/2')], [values['port_xmit_packets'], 1])
    equal([labels for name, labels in series if name == 'retransmits_total' and
           ('scope', 'port') in labels and ('link', 'rxe1/1') not in labels], [])

    watch = Watch(selectors, '--rnr-rate', 0, '--once', '--interval', '1h')
    finish = diagnose('-j', selectors)
    path.write_text(f'{rnr + 7}\n')
    breach, = watch.stop(status=3)
    equal([breach['link'], breach['scope'], delta(breach)['retransmits']['rnr'], watch.warnings],
          ['rxe0', 'device', 7, ''])
    report = finish()
    equal([(each['cause'], each['count']) for each in report['findings']], [('rnr', 7)])
    equal(report['totals']['retransmits']['rnr'], 7)
    contains(report['findings'][0]['subject'], 'rxe0, 4 QPs', 'as one device')

    totals = scenario_totals(selectors, f'echo {rnr + 12} 1<> {path}', 'retransmits.rnr = 5')
    equal([totals['retransmits']['rnr'], totals['tx_packets']], [5, 0])
    Top(selectors, columns=160).shows(r'^rxe0 +device .*\(driver: 4 QPs\)')


@test(full=True)
def counter_of_both_the_device_and_its_ports_is_that_of_the_port():
    client, _ = check_layout(looped(), LAYOUTS['mlx4'], ports=2)
    equal([client['scope'], client['other_scopes']], ['port', {}])
    equal([labels for _, labels in metrics() if ('scope', 'device') in labels], [])


@test(full=True)
def tcp_segments_are_a_finding_but_no_episodes():
    traffic = looped()
    client, values = check_layout(traffic, LAYOUTS['cxgb4'], ports=2)
    equal([client['scope'], list(figures(client))], ['device', ['driver.retransmitted_segments']])
    finish = diagnose('-j', 'pid', traffic.process.pid)
    (DEVICE / 'hw_counters/ip6RetransSegs').write_text(f'{values["device/ip6RetransSegs"] + 9}\n')
    equal([(each['cause'], each['count'], each['subject']) for each in finish()['findings']],
          [('tcp', 9, 'rxe0, the whole device')])
    contains(rdmafault('watch', '--once', '-i', '10ms', '--max-snapshots', 0).stderr,
             'retransmit_rate cannot be checked')


@test(full=True, cases={'alone': (0, []), 'with_congestion': (30, [('ecn', 30)])})
def cnps_of_slow_restart_are_no_congestion(real, findings):
    traffic = looped()
    values = lay_out(*LAYOUTS['mlx5'][:2])
    finish = diagnose('-j', 'pid', traffic.process.pid)
    for name, rise in ('rp_cnp_handled', 20 + real), ('roce_slow_restart_cnps', 20):
        (PORT / 'hw_counters' / name).write_text(f'{values[name] + rise}\n')
    equal([(each['cause'], each['count']) for each in finish()['findings']], findings)
