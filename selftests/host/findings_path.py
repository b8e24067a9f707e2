# SPDX-License-Identifier: GPL-2.0
"""diagnose names what is wrong with a path, and does not take one thing for another."""

import random
from pathlib import Path

from host.findings import said
from lib.ktap import contains, equal, test
from lib.network import TIMEOUT, Network, root_causes
from lib.packets import (MS, READ, READ_FIRST, READ_LAST, READ_MIDDLE, RNR_NAK, SEND, SEQUENCE_NAK,
                         US, WRITE_FIRST, WRITE_LAST, WRITE_MIDDLE)
from lib.shell import rdmafault, rdmafault_json

CAUSES = Path(__file__).resolve().parents[1] / 'captures/causes'
SEND_FIRST, SEND_MIDDLE, SEND_LAST = 0, 1, 2
INVALID_NAK, OPERATION_NAK = 0x61, 0x63
# These are the files, the only cause, and how its traffic differs.
RECORDED = {
    'nobody-listens': ('rejected', None), 'connect-unanswered': ('unreachable', None),
    'firewall': ('filtered', None), 'hop-limit-ud': ('hop_limit', None),
    'dead-from-the-start': ('blackhole', None), 'some-paths-dead': ('blackhole', 'sport'),
    'switch-mtu-near': ('blackhole', 'size'), 'switch-mtu-far': ('blackhole', 'size'),
    'switch-mtu-near switch-mtu-far': ('blackhole', 'size'),
    'qp-mtus-differ': ('mtu_mismatch', None), 'outage': ('outage', None),
    'reordered-far': ('reordering', None), 'reordered-near reordered-far': ('reordering', None),
    'rnr-retries-spent': ('rnr', None), 'adaptive-resends': ('adaptive', None),
    'cnp-with-each-nak': ('sequence', None), 'erspan': ('sequence', None),
    'cut-by-the-mirror': ('timeout', None), 'source-port-rewritten': ('sequence', None),
}


def recorded(names):
    return rdmafault_json('diagnose', *(CAUSES / f'{name}.pcap' for name in names.split()))


def only_cause(network, *options):
    causes = root_causes(network.diagnose(*options))
    equal(len(causes), 1, causes)
    return causes[0]


def names_of_causes(network):
    return sorted(each['cause'] for each in root_causes(network.diagnose()))


@test(cases={names.replace(' ', '+'): (names,) for names in RECORDED})
def recorded_cause(names):
    report = recorded(names)
    equal([(each['cause'], each['differs_by']) for each in root_causes(report)], [RECORDED[names]])
    equal(report['verdict'], report['findings'][0]['verdict'])
    assert report['findings'][0]['reproduce']
    for index, effect in enumerate(report['findings'][1:], 1):
        assert effect['caused_by'] < index, effect


@test()
def advice_never_shortens_the_retries_after_an_outage():
    """The port was out for 1.5 s, and the QPs' timeout is 1.07 s."""
    report = recorded('outage')
    assert 1500 * MS < report['findings'][0]['duration_ns'] < 2300 * MS
    equal([each['cause'] for each in report['findings']], ['outage', *['timeout'] * 3])
    for name in 'outage', 'adaptive-resends':
        assert 'lower' not in ' '.join(map(said, recorded(name)['findings']))


@test()
def a_qp_that_stops_at_an_rnr_nak_has_lost_no_known_time():
    stalled, stopped, error = recorded('rnr-retries-spent')['findings']
    equal([stalled['time_lost_ns'] // MS, stopped['time_lost_ns'], error['status']],
          [673, None, 13])
    contains(stopped['verdict'], 'QP 0x4a', 'stopped')


@test()
def the_verdict_comes_first_and_then_the_rules():
    text = rdmafault('diagnose', CAUSES / 'outage.pcap').stdout
    verdict, _, rest = text.partition('\nTo reproduce it: ')
    equal(verdict.replace('\n', ' '), recorded('outage')['verdict'])
    assert rest.startswith("rdmafault run --rule 'set timeout 18' --rule 'dir both drop for"), rest
    contains(rest, 'Effects:  - 6 ACK timeouts', '3 more findings')
    contains(rdmafault('diagnose', '--all', CAUSES / 'outage.pcap').stdout, 'effect of finding 1')


V4, V6 = ('10.1.0.1', '10.2.0.9'), ('2001:db8::1', '2001:db8:1::2')


@test(cases={'family': ('family', V6, {}, V4, {}, 'over IPv6'),
             'link-local': ('family', ('fe80::1', 'fe80::2'), {}, V6, {}, 'link-local'),
             'dscp': ('dscp', V4, {'tos': 26 << 2}, V4, {}, 'DSCP 26'),
             'dscp-ipv6': ('dscp', V6, {'tos': 0}, V6, {'tos': 26 << 2 | 2}, 'DSCP 0 '),
             'vlan': ('vlan', V4, {'vlan': 0x6064}, ('10.3.0.1', '10.3.0.9'), {}, 'VLAN 100'),
             'untagged': ('vlan', V4, {}, V4, {'vlan': 7}, 'no VLAN tag'),
             'peer': ('peer', V4, {}, (V4[0], '10.2.0.7'), {}, V4[1]),
             'sport': ('sport', V6, {}, V6, {}, 'ECMP'),
             'nothing': (None, V4, {'sport': 4791}, V4, {'sport': 4791}, 'other QPs')})
def black_hole_differs(trait, dead_hosts, dead, live_hosts, live, words):
    for first in 0, 10:
        network = Network()
        for _ in range(3):
            network.connect(*dead_hosts, **dead).work(first).lose()
            network.connect(*live_hosts, **live).work(20, 30 * MS)
        finding = only_cause(network)
        equal([finding[key] for key in ('cause', 'differs_by', 'count')], ['blackhole', trait, 3])
        equal(finding['culprit'] and finding['culprit']['address'],
              V4[1] if trait == 'peer' else None)
        contains(finding['verdict'], words)


@test(cases={'write': ({'size': 4096}, '192.0.2.1 to'),
             'send': ({'size': 2048, 'opcode': SEND}, ''),
             'read': ({'opcode': READ, 'size': 0, 'length': 65536}, '192.0.2.2 to')})
def large_packets_are_lost(large, direction):
    network = Network()
    network.connect().work(size=1024).lose(**large)
    finding = only_cause(network)
    equal(finding['differs_by'], 'size')
    contains(finding['verdict'], direction, 'those with 1024 bytes')


def repeat_read(qp, responses, count=7, timeout=TIMEOUT):
    for _ in range(count):
        qp.request(0, READ, 0, length=8192 + 100)
        for ahead, opcode, size in responses:
            qp.respond(ahead, opcode, payload=size)
        qp.now += timeout


WHOLE_READ = (0, READ_FIRST, 4096), (1, READ_MIDDLE, 4096), (2, READ_LAST, 100)


@test(cases={'before-the-hop': (WHOLE_READ,), 'beyond-the-hop': (WHOLE_READ[2:],)})
def large_read_responses_are_lost(responses):
    network = Network()
    repeat_read(network.connect().work(size=1024), responses)
    finding = only_cause(network)
    equal(finding['differs_by'], 'size')
    contains(finding['verdict'], 'from 192.0.2.2 to', 'those with 1024 bytes')


@test()
def reads_of_a_size_that_worked_show_a_dead_return_path():
    network = Network()
    qp = network.connect()
    qp.request(0, READ, 0, length=8192 + 100)
    for ahead, opcode, size in WHOLE_READ:
        qp.respond(ahead, opcode, payload=size)
    qp.psn += 3
    repeat_read(qp, WHOLE_READ)
    finding = only_cause(network)
    equal(finding['differs_by'], None)
    contains(finding['verdict'], 'return path')


@test(cases={'at-once': (0, 'size'), 'after-a-timer': (21 * MS, None)})
def a_prompt_repeat_shows_that_the_short_response_arrived(wait, trait):
    """The sniffer is at the responder, and there is no other traffic to compare."""
    network = Network()
    qp = network.connect()
    repeat_read(qp, WHOLE_READ, 1, wait)
    repeat_read(qp, WHOLE_READ)
    equal(only_cause(network)['differs_by'], trait)


@test(cases={'all-large': ([4096], True), 'one-small': ([4096, 64], False)})
def a_dead_traffic_class_has_larger_packets(sizes, doubt):
    network = Network()
    network.connect().work()
    for size in sizes:
        network.connect(tos=26 << 2).lose(size=size)
    finding = only_cause(network)
    equal([finding['differs_by'], 'MTU' in finding['verdict']], ['dscp', doubt])


@test(cases={'small-first': (0, 1000 * MS, [None]), 'large-first': (1000 * MS, 0, ['size', None])})
def size_is_no_cause_once_small_packets_fail(small, large, traits):
    network = Network()
    qp = network.connect().work()
    qp.now += small
    qp.lose()
    network.connect(start=large + 20 * MS).lose(size=4096)
    equal({each['differs_by'] for each in root_causes(network.diagnose())}, set(traits))


@test()
def some_return_paths_are_dead():
    network = Network()
    for _ in range(2):
        network.connect().work()
        network.connect().lose(answered=True)
    finding = only_cause(network)
    equal(finding['differs_by'], 'sport')
    contains(finding['verdict'], 'return path')


@test()
def qps_that_replace_failed_ones_do_not_point_to_ecmp():
    network = Network()
    for _ in range(2):
        network.connect().work().lose()
        network.connect(start=2000 * MS).work()
    finding = only_cause(network)
    equal([finding['cause'], finding['differs_by']], ['blackhole', None])
    contains(finding['verdict'], 'restarted')


@test()
def an_outage_outlasts_the_retries_of_one_qp():
    network = Network()
    network.connect().work().lose()
    network.connect().work().lose(4, 4 * TIMEOUT).work()
    finding = only_cause(network)
    equal([finding['cause'], finding['fatal']], ['outage', True])
    contains(said(finding), 'Raise the timeout')


@test(cases={'at-once': (0, 'outage'), 'one-by-one': (10, 'timeout')})
def each_qp_loses_one_request(messages_apart, cause):
    """The timers differ by more than a round trip, so the first QP is back before the others."""
    network = Network()
    for index in range(4):
        network.connect().work(10 + index * messages_apart).lose(1, TIMEOUT + index * MS).work()
    equal(names_of_causes(network), [cause])


@test()
def a_path_that_dies_differs_by_nothing():
    """What worked before the failure is no witness, and neither is a size that once passed."""
    network = Network()
    network.connect().work(size=4096).work().lose(size=4096)
    network.connect(tos=8).work(5)
    network.connect('192.0.2.1', '192.0.2.3').work(5)
    finding = only_cause(network)
    equal([finding['cause'], finding['differs_by'], finding['culprit']], ['blackhole', None, None])


@test()
def the_host_that_all_failures_share_is_the_culprit():
    network = Network()
    for host in 1, 2, 3:
        network.connect(f'192.0.2.{host}', '192.0.2.9').work().lose(opcode=SEND)
    equal(only_cause(network)['culprit'], {'host': None, 'address': '192.0.2.9', 'device': None})


@test()
def a_capture_at_the_responder_shows_a_dead_return_path():
    network = Network()
    network.connect().work().lose(answered=True)
    finding = only_cause(network)
    contains(finding['verdict'], 'return path')
    equal(finding['reproduce'], ['dir rx drop after 17'])


@test(cases={'recovers': (lambda qp: qp.work(500).lose(2).work(), ['timeout']),
             'capture-ends': (lambda qp: qp.work().lose(3), ['timeout']),
             'one-qp': (lambda qp: qp.work().lose(4).work(), ['outage']),
             'last-try-passes': (lambda qp: qp.work().lose(6).work(1), ['outage'])})
def a_stall_that_is_no_black_hole(steps, causes):
    network = Network()
    steps(network.connect())
    equal(names_of_causes(network), causes)


@test()
def a_stall_beside_working_qps_is_no_outage():
    network = Network()
    network.connect().work().lose(5).work()
    network.connect().work(50, 10 * MS)
    equal(names_of_causes(network), ['timeout'])


@test()
def a_buffer_that_overflows_twice_is_no_outage():
    """Four QPs lose a request and its retransmission, but the path works in between."""
    network = Network()
    for _ in range(4):
        network.connect().work().lose(2).work()
    busy = network.connect().work(5)
    busy.request(1)
    busy.respond(syndrome=SEQUENCE_NAK)
    busy.work(68).work(1, 8 * MS).work(100)
    equal(set(names_of_causes(network)), {'sequence', 'timeout'})


@test(cases={f'{percent}%': (percent,) for percent in (2, 10, 30)})
def random_loss_is_no_outage(percent):
    network, chance = Network(), random.Random(percent)
    qp = network.connect()
    for _ in range(1500):
        while chance.random() < percent / 100:
            qp.lose(1)
        qp.work(1)
    equal(names_of_causes(network), ['timeout'])


@test()
def a_capture_ends_in_the_next_outage_of_a_flapping_link():
    network = Network()
    for _ in range(4):
        network.connect().work().lose(3).work(100).lose(2, TIMEOUT + MS)
    equal(names_of_causes(network), ['outage'])


@test(cases={'one-qp': (1, 'timeout'), 'four-qps': (4, 'outage')})
def a_sniffer_beyond_an_outage_cannot_tell_its_direction(qps, cause):
    """Each QP's last ACK is lost, and so are its first four retransmissions."""
    network = Network()
    for _ in range(qps):
        network.connect().work().lose(1, 5 * TIMEOUT, answered=True).work()
    finding = only_cause(network)
    equal(finding['cause'], cause)
    contains(finding['verdict'], 'both directions')
    if cause == 'outage':
        contains(finding['reproduce'][-1], 'dir rx drop')


@test()
def one_lost_ack_is_no_outage():
    network = Network()
    network.connect().work().lose(1, answered=True).work()
    verdict = only_cause(network)['verdict']
    assert verdict.startswith('Responses from') and 'both directions' not in verdict, verdict


@test()
def outages_of_one_hosts_paths_are_one_finding():
    network = Network()
    for host in 2, 3, 4:
        qp = network.connect('192.0.2.1', f'192.0.2.{host}').work()
        for _ in range(3):
            qp.lose(4).work(100, 10 * MS)
    finding = only_cause(network)
    equal([finding['cause'], finding['count'], finding['culprit']['address'],
           round(finding['duration_ns'] / TIMEOUT)], ['outage', 3, '192.0.2.1', 4])
    contains(finding['reproduce'][-1], 'drop period 127')


@test(cases={'ipv4': (V4,), 'ipv6': (V6,)})
def a_late_request_is_told_from_a_lost_one(hosts):
    """The sniffer is at the responder, and these packets have no IPv4 IDs to go by."""
    for late, cause in (True, 'reordering'), (False, 'sequence'):
        network = Network()
        qp = network.connect(*hosts).work()
        for _ in range(5):
            qp.request(1)
            qp.respond(syndrome=SEQUENCE_NAK)
            if late:
                qp.request(0)
            qp.request(2)
            qp.work(10, gap=0)
        equal(names_of_causes(network), [cause])


def send_in_parts(qp, opcodes, size=1024):
    for ahead, opcode in enumerate(opcodes):
        qp.request(ahead, opcode, size)


@test(cases={'send': ((SEND_FIRST, SEND_LAST),), 'write': ((WRITE_FIRST, WRITE_LAST),)})
def the_first_full_packet_is_refused(opcodes):
    network = Network()
    qp = network.connect().work()
    send_in_parts(qp, opcodes, 4096)
    qp.respond(syndrome=INVALID_NAK)
    finding = only_cause(network)
    equal(finding['cause'], 'mtu_mismatch')
    contains(finding['verdict'], '4096 bytes')


@test()
def requests_and_responses_have_different_mtus():
    network = Network()
    qp = network.connect()
    qp.request(0, READ, 0, length=1024)
    qp.respond(0, READ_FIRST, payload=512)
    qp.respond(1, READ_LAST, payload=512)
    qp.psn += 2
    send_in_parts(qp, (WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST))
    qp.respond(syndrome=INVALID_NAK)
    contains(only_cause(network)['verdict'], 'uses 1024 bytes, and the responder 512')


@test()
def reads_take_too_few_psns_for_their_responses():
    network = Network()
    qp = network.connect()
    for ahead in 0, 2:
        qp.request(ahead, READ, 0, length=8192)
    qp.respond(0, READ_FIRST, payload=1024)
    qp.respond(1, READ_MIDDLE, payload=1024)
    contains(only_cause(network)['verdict'], 'at least 4096 bytes, and the responder 1024')


@test(cases={'one-read': ([0], 8192, False), 'too-many-psns': ([0, 8], 8192, False),
             'psns-fit': ([0, 2], 8192, True), 'just-two-packets': ([0, 2], 4097, True)})
def only_the_next_request_shows_that_a_read_completed(psns, length, completed):
    """A requester with a path MTU of 1024 fails at the first of these responses."""
    network = Network()
    qp = network.connect()
    for ahead in psns:
        qp.request(ahead, READ, 0, length=length)
    qp.respond(0, READ_FIRST, payload=4096)
    qp.respond(1, READ_LAST, payload=length - 4096)
    report = network.diagnose()
    equal(report['findings'], [])
    contains(report['verdict'], 'nothing wrong' if completed else 'path MTU is smaller')


@test(cases={'new-size': (64, 'mtu_mismatch'), 'size-that-worked': (2048, 'invalid')})
def a_long_write_in_one_packet_is_refused(before, cause):
    network = Network()
    qp = network.connect().work(size=before)
    qp.request(size=2048)
    qp.respond(syndrome=INVALID_NAK)
    equal(names_of_causes(network), [cause])


@test(cases={'early': (20_700, 'adaptive'), 'late': (72_000, 'timeout')})
def a_single_wait_on_hardware(wait, cause):
    network = Network()
    network.connect(step=4 * US).work().lose(1, wait * US).work()
    equal(names_of_causes(network), [cause])


@test(cases={'invalid': ('invalid', INVALID_NAK), 'operation': ('operation', OPERATION_NAK)})
def a_short_receive_is_not_blamed_on_keys_or_the_mtu(cause, syndrome):
    network = Network()
    qp = network.connect().work()
    send_in_parts(qp, (SEND_FIRST, SEND_MIDDLE, SEND_LAST))
    qp.respond(2, syndrome=syndrome)
    finding = only_cause(network)
    equal(finding['cause'], cause)
    contains(finding['verdict'], 'a SEND of 3072 bytes', 'too short')
    assert 'key' not in said(finding), finding


@test(cases={'first': ([20_700], ['adaptive']), 'later': ([37_700], ['adaptive']),
             'nominal': ([67_200], ['timeout']), 'ticks': ([68_000, 72_000, 76_000], ['timeout']),
             'growing': ([20_700, 17_000, 33_700, 67_000, 100_700, 201_300], ['outage'])})
def an_adaptive_timer_is_known_by_its_times(waits, causes):
    network = Network()
    qp = network.connect().work()
    for wait in waits * (4 if len(waits) < 6 else 1):
        qp.lose(1, wait * US).work(len(waits) < 6)
    qp.work()
    report = network.diagnose()
    equal([each['cause'] for each in root_causes(report)], causes)
    equal(report['connections'][0]['timeout'] is None, causes != ['timeout'])


@test()
def qps_of_one_responder_share_a_finding():
    network = Network()
    for host, responder in (1, 9), (2, 9), (3, 9), (1, 8):
        qp = network.connect(f'192.0.2.{host}', f'192.0.2.{responder}')
        qp.request(opcode=SEND)
        qp.respond(syndrome=RNR_NAK | 12)
        qp.now += responder * MS
        qp.work(opcode=SEND)
    report = network.diagnose()
    equal([(each['caused_by'], each['culprit']['address']) for each in report['findings']],
          [(None, '192.0.2.9'), (None, '192.0.2.8'), (0, '192.0.2.9'), (0, '192.0.2.9')])
    contains(report['verdict'], '3 connections')


@test()
def nothing_wrong_is_said_only_of_traffic_that_worked():
    network = Network()
    qp = network.connect()
    qp.request()
    report = network.diagnose()
    assert not report['findings'] and 'nothing wrong' not in report['verdict'], report
    qp.respond()
    equal(network.diagnose()['verdict'], 'Found nothing wrong.')
