# SPDX-License-Identifier: GPL-2.0
"""These tests run diagnose on real traffic, both live and from tcpdump's files."""

import json
import signal
import subprocess

from guest.drivers import PORT, lay_out
from lib import machine
from lib.ktap import contains, equal, test, witness
from lib.lab import scratch
from lib.layouts import LAYOUTS
from lib.live import HOSTILE_TEXT, hostile_traffic, start_command
from lib.machine import arm, causes
from lib.places import arm_in_line
from lib.profiles import set_profile
from lib.shell import rdmafault, rdmafault_json, run
from lib.sniffer import Sniffer
from lib.traffic import ACK_TIMEOUT, Traffic, start_rping_server
from lib.wc_status import RETRY_EXC_ERR, RNR_RETRY_EXC_ERR


def said(finding):
    return ' '.join(finding['evidence'] + finding['advice'])


def watch(*arguments):
    """Starts a live diagnosis. Returns a function that ends it and returns its output."""
    process = start_command('diagnose', '--interval', '1h', *arguments, stderr=subprocess.DEVNULL)

    def finish():
        process.send_signal(signal.SIGINT)
        output = process.stdout.read()
        equal(process.wait(), 0)
        return json.loads(output) if '-j' in arguments else output
    return finish


@test(fault=True, slow_on_debug=True)
def captures_of_both_ends_and_of_any_interface():
    machine.need_egress_hook()
    traffic = Traffic(qps=2, size=3000, timeout=ACK_TIMEOUT)
    near, far = Sniffer('veth0'), Sniffer('veth1')
    everywhere = [Sniffer('any', '-y', kind) for kind in ('LINUX_SLL', 'LINUX_SLL2')]
    arm_in_line(f'netdev port0 rqpn {traffic.ends[0]["server"]["qpn"]} psn 1002 drop times 1',
                f'netdev port1 rqpn {traffic.ends[1]["client"]["qpn"]} psn 1005 drop times 1')
    traffic.send(3)
    with witness():
        assert traffic.requester['completer_retry_err'] >= 2

    def expect_timeouts(report):
        """A stall of the machine adds timeouts, which may come too early to be classified."""
        found = report['totals']['retransmits']
        assert found['timeout'] >= 2, found
        equal(found['timeout'] + found['unknown'],
              sum(sum(client['retransmits'].values()) for client, _ in traffic.stats()))

    report = rdmafault_json('diagnose', far.stop(), near.stop())
    expect_timeouts(report)
    # Connections are listed by their first packets, and either QP may be the first to send.
    equal({each['lqpn']: (each['capture'], each['requests_lost'], each['responses_lost'])
           for each in report['connections']},
          {traffic.ends[0]['client']['qpn']: (1, 1, 0),
           traffic.ends[1]['client']['qpn']: (1, 0, 1)})
    for sniffer in everywhere:
        report = rdmafault_json('diagnose', sniffer.stop())
        expect_timeouts(report)
        equal(sum(each['requests'] for each in report['connections']),
              traffic.requester['sent_pkts'])


@test(fault=True, slow_on_debug=True)
def the_cm_tells_a_capture_the_timers():
    sniffer = Sniffer('veth0', '-s', 0)
    start_rping_server('-C', 2)
    arm('link rxe1 rnr nth 1')
    requester = machine.RxeCounters('rxe0')
    run('rping', '-c', '-a', '192.0.2.2', '-I', '192.0.2.1', '-C', 2)
    with witness():
        assert requester['rcvd_rnr_err']
    report = rdmafault_json('diagnose', sniffer.stop())
    [client] = machine.qps('link rxe0 comm rping')
    [connection] = [each for each in report['connections'] if each['local'] == '192.0.2.1']
    equal([connection[key] for key in ('lqpn', 'timeout', 'timeout_estimated', 'rnr_timer')],
          [client['lqpn'], client['attributes']['timeout'], False, 0])
    contains(said(*(each for each in report['findings'] if each['cause'] == 'rnr')), '655.4ms')


@test(fault=True)
def live_findings_count_the_interval_alone():
    traffic = Traffic(qps=2, ops='send', size=3000)
    other = f'link rxe0 lqpn {traffic.ends[1]["client"]["qpn"]}'
    arm(f'{other} psn +1 round 1 drop', f'{other} psn +13 round 1 drop',
        f'{traffic.server} psn +12 round 1 rnr timer 163.84ms')
    traffic.send(2)
    everything, selected = watch('-j'), watch('-j', other)
    traffic.send(4)
    with witness():
        equal([traffic.requester['rcvd_rnr_err'], traffic.responder['out_of_seq_request']], [1, 2])

    report = everything()
    equal(report['totals']['retransmits'], causes(rnr=1, sequence=1))
    by_cause = {finding['cause']: finding for finding in report['findings']}
    equal({cause: (report['connections'][finding['connection']]['lqpn'],
                   finding['episodes'][0]['psn']) for cause, finding in by_cause.items()},
          {'rnr': (traffic.ends[0]['client']['qpn'], 1012),
           'sequence': (traffic.ends[1]['client']['qpn'], 1013)})
    # rxe's timer may end a few ticks early. The next shorter one is 122.88 ms.
    assert by_cause['rnr']['time_lost_ns'] > 129 * 10**6
    contains(said(by_cause['rnr']), 'estimated from the stalls', 'injected 1 fault')
    equal([finding['cause'] for finding in selected()['findings']], ['sequence'])


@test(slow_on_debug=True)
def live_rnr_is_told_from_either_end():
    machine.need_egress_hook()
    traffic = Traffic(ops='send', min_rnr_timer=0, rnr_retry=1, recv_delay_ms=10**6)
    both, responder = watch('-j'), watch('-j', 'link', 'rxe1')
    traffic.send(status=RNR_RETRY_EXC_ERR)
    # The second NAK fails the QP, and starts no episode.
    for report, wanted in (both(), ['rnr', 1]), (responder(), ['rnr_sent', 2]):
        [finding] = report['findings']
        equal([finding['cause'], finding['count']], wanted)
        contains(said(finding), 'min_rnr_timer is 0 (655.4ms)', 'too shallow')


@test(fault=True, slow_on_debug=True)
def live_failure_and_names_that_stay_text():
    folder = scratch()
    traffic = Traffic(program=hostile_traffic(), timeout=14, retry_cnt=2)
    text, as_json = watch('--all', '--html', folder / 'page'), watch('-j')
    arm(f'{traffic.client} drop')
    with witness():
        traffic.send(status=RETRY_EXC_ERR)
    output, page = text(), (folder / 'page').read_text()
    contains(output, '2 ACK timeouts', 'error state', 'is 14 (67.1ms)', 'retry_cnt (2)',
             r'\x1b[2J')
    contains(page, '&#60;b&#62;', '<rect class="timeout"')
    assert '\x1b' not in output + page and ':)<b>' not in page
    equal(as_json()['connections'][0]['comm'], HOSTILE_TEXT)


@test(slow_on_debug=True)
def live_and_healthy():
    machine.need_egress_hook()
    traffic = Traffic()
    finish = watch()
    traffic.send(5)
    output = finish()
    contains(output, '0 retransmissions', 'nothing wrong')
    assert 'Advice' not in output
    contains(rdmafault('diagnose', '--interval', '50ms').stdout, 'No QP sent')
    contains(rdmafault('diagnose', 'link', 'none', status=1).stderr, 'no such link')


@test(slow_on_debug=True)
def live_falls_back_on_the_driver():
    """rxe loops these QPs' packets back where the module cannot see them."""
    traffic = Traffic(server='rxe0', qps=2, ops='send', rnr_retry=2,
                      recv_delay_ms=10**6)
    finish = watch('-j')
    traffic.send(status=None)
    report = finish()
    [finding] = [each for each in report['findings'] if each['cause'] == 'rnr']
    equal([finding['count'], report['totals']['retransmits']['rnr']],
          [traffic.requester['rcvd_rnr_err']] * 2)
    port = report['connections'][finding['connection']]
    equal([port[key] for key in ('link', 'source', 'scope', 'qps')],
          ['rxe0/1', 'driver', 'port', 4])


@test(slow_on_debug=True)
def live_findings_from_the_counters_of_mlx5():
    traffic = Traffic(server='rxe0', timeout=14)
    values = lay_out(*LAYOUTS['mlx5'][:2])
    finish = watch('-j', 'pid', traffic.process.pid)
    for place, name, rise in (('hw_counters', 'local_ack_timeout_err', 3),
                              ('hw_counters', 'roce_adp_retrans', 5),
                              ('hw_counters', 'out_of_buffer', 7), ('counters', 'symbol_error', 9)):
        (PORT / place / name).write_text(f'{values[name] + rise}\n')
    findings = finish()['findings']
    equal([(each['cause'], each['count'], each['time_lost_ns']) for each in findings],
          [('timeout', 3, 3 * (4096 << 14)), ('rnr_sent', 7, None), ('adaptive', 5, None),
           ('link_errors', 9, None)])
    contains(findings[0]['subject'], 'rxe0/1', 'as one port')


@test(fault=True, full=True, cases={'ipv4': (False,), 'ipv6': (True,)})
def live_qp_is_judged_by_its_profile(ipv6):
    set_profile()
    traffic = Traffic(ipv6, size=3000, timeout=20, retry_cnt=7)
    traffic.send(20)
    sniffer = Sniffer('veth0')
    arm_in_line('netdev port0 part middle round 1 drop times 12',
                'netdev port1 opcode ack drop after 15 times 1')
    finish = watch('-j')
    traffic.send(20)
    report = finish()
    with witness():
        equal(traffic.responder['out_of_seq_request'], 12)
    for each in report, rdmafault_json('diagnose', sniffer.stop(), '--profile', 'connectx6',
                                       '--timeout', 20):
        equal({finding['cause'] for finding in each['findings']},
              {'sequence', 'adaptive', 'timeout'}, each)
        text = ' '.join(map(said, each['findings']))
        contains(text, 'retry_cnt 7, the QP fails with status 12 after 59.', '12 CNPs, but no CE')
        assert 'If you lower' not in text and 'congested' not in text, text
