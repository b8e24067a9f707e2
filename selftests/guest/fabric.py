# SPDX-License-Identifier: GPL-2.0
"""These tests inject a fabric's faults, at the endpoint and in line on the lab's bridge."""

import re
import time
from pathlib import Path

from lib import machine
from lib.ktap import contains, equal, eventually, test, wait_until, witness
from lib.machine import causes
from lib.needs import need_lab
from lib.places import PLACES
from lib.shell import rdmafault, run
from lib.traffic import ACK_TIMEOUT, ACK_TIMEOUT_MS, Traffic


def at(*names, **cases):
    """Returns each case at each of the named places, or at every place if none is named."""
    return {'-'.join(filter(None, (case, name))): (PLACES[name], *arguments)
            for case, arguments in (cases or {'': ()}).items() for name in names or PLACES}


def snmp(protocol, name):
    names, values = re.findall(rf'^{protocol}: (.*)', Path('/proc/net/snmp').read_text(), re.M)
    return int(dict(zip(names.split(), values.split()))[name])


def datagrams():
    need_lab('it counts the UDP datagrams of the whole machine')
    return snmp('Udp', 'InDatagrams') + int(
        re.search(r'Udp6InDatagrams\s+(\d+)', Path('/proc/net/snmp6').read_text())[1])


def bad_pkeys():
    port = run('ibv_devinfo', '-v', '-d', 'rxe1').stdout
    return int(re.search(r'bad_pkey_cntr:\s+(\w+)', port)[1], 16)


# Each kind of damage costs a sequence NAK. Some kinds also have a counter in the receiver.
DAMAGE = {'icrc': None, 'payload': None, 'ethertype': None, 'qpn': None, 'pkey': bad_pkeys,
          'udp_csum': lambda: snmp('Udp', 'InCsumErrors'),
          'ip_csum': lambda: snmp('Ip', 'InHdrErrors')}


@test(fault=True, cases=at('tx', 'rx', 'enter'))
def receiver_discards_each_kind_of_damage(place):
    link = place(Traffic(size=4096))
    for n, (field, counter) in enumerate(DAMAGE.items()):
        before = counter and counter()
        link.arm(f'psn +{4 * n + 1} round 1 corrupt {field}')
        link.traffic.send()
        with witness():
            equal(link.traffic.responder['out_of_seq_request'], n + 1, field)
            equal(counter and counter() - before, counter and 1, field)
    client, server = link.ends()
    equal(client['retransmits'], causes(sequence=len(DAMAGE)))
    equal(client['tx_packets'] - server['rx_packets'], len(DAMAGE))


@test(fault=True)
def payload_with_a_valid_icrc_is_delivered_wrong():
    traffic = Traffic()
    contains(rdmafault('rule', 'add', 'all corrupt payload keep_icrc', status=1).stderr, 'unsafe')
    machine.arm(f'{traffic.client} corrupt payload keep_icrc unsafe')
    result = traffic.send(status=None)
    with witness():
        equal([result['qps'][0]['status'], result['intact']], [0, False])


@test(fault=True, cases=at('tx', 'enter', write=('write',)) | at('rx', 'leave', atomic=('atomic',)))
def lone_ghost_is_one_timeout_and_one_duplicate(place, op):
    link = place(Traffic(ops=op, timeout=ACK_TIMEOUT))
    traffic = link.traffic
    link.arm('ghost 60s times 1')
    # rxe's timer may end a few ticks early.
    with witness():
        assert traffic.send()['ms'] > ACK_TIMEOUT_MS - 35
    equal(traffic.responder['duplicate_request'], 0)
    machine.flush()
    wait_until(lambda: traffic.responder['duplicate_request'], 'the ghost', 30)
    equal([traffic.requester['completer_retry_err'], traffic.responder['duplicate_request']],
          [1, 1])
    client, server = link.ends()
    equal([client['retransmits'], server['duplicates_received']], [causes(timeout=1), 1])
    # Each atomic must return the number of those before it.
    traffic.send(2)


@test(fault=True, cases=at())
def duplicates_are_executed_once(place):
    link = place(Traffic(ops='atomic,send'))
    link.arm('duplicate')
    link.traffic.send(6)
    with witness():
        eventually(lambda: link.traffic.responder['duplicate_request'] == 6, 'the copies', 30)
    client, server = link.ends()
    equal([client['retransmits'], server['duplicates_received']], [causes(), 6])


@test(fault=True, cases=at())
def reordered_packet_costs_a_sequence_nak(place):
    link = place(Traffic(size=8192))
    link.arm('psn +1 round 1 reorder 6 within 10s')
    link.traffic.send()
    with witness():
        assert link.traffic.responder['out_of_seq_request']
    wait_until(lambda: link.traffic.responder['rcvd_pkts'] == link.traffic.requester['sent_pkts'],
               'every packet', 30)
    equal(link.ends()[0]['retransmits'],
          causes(sequence=link.traffic.requester['completer_retry_err']))


@test(fault=True)
def packet_that_nothing_overtakes_is_only_late():
    traffic = Traffic()
    machine.arm(f'{traffic.client} reorder 5 within 300ms')
    with witness():
        assert traffic.send(2)['ms'] >= 600
    equal([traffic.responder['out_of_seq_request'], traffic.requester['completer_retry_err']],
          [0, 0])


@test(fault=True, slow_on_debug=True, cases=at('rx', 'leave'))
def forged_naks_have_their_effect(place):
    for kind, status in {'sequence': 0, 'invalid': 9, 'access': 10, 'operation': 11}.items():
        link = place(Traffic(ops='write,read', size=3000, depth=2))
        link.traffic.send()
        link.arm(f'opcode write nak {kind} times 1')
        result = link.traffic.send(4, status)
        with witness():
            equal(result['qps'][0]['completed'], 2 if status else 5, kind)
            equal(link.traffic.requester['completer_retry_err'], int(not status), kind)
        equal(link.ends()[0]['naks_received'][kind], 1)
        machine.flush()


@test(fault=True)
def rest_of_a_read_is_never_refused():
    """A NAK in the middle of a READ makes rxe of 6.1 complete the READ without its data."""
    traffic = Traffic(ops='read', size=4096, timeout=ACK_TIMEOUT)
    machine.arm(f'{traffic.server} opcode read_resp psn +2-3 round 1 drop',
                f'{traffic.client} dir tx psn +2 nak sequence')
    traffic.send()
    with witness():
        equal(traffic.requester['completer_retry_err'], 1)
    equal(machine.rules()[1]['matched'], 0)


@test(fault=True)
def renumbered_packet_is_not_made_late():
    """The packet would arrive when its new PSN is expected, and the atomic would run twice."""
    traffic = Traffic(ops='atomic')
    machine.arm(f'{traffic.client} corrupt psn times 1', f'{traffic.server} dir rx psn +1 ghost 1s')
    traffic.send()
    with witness():
        equal(traffic.responder['out_of_seq_request'], 1)
    equal(machine.rules()[1]['matched'], 0)


@test(fault=True)
def acks_are_made_late_only_when_unsafe():
    contains(rdmafault('rule', 'add', 'all opcode ack ghost 1s', status=1).stderr, 'unsafe')
    traffic = Traffic(ops='write,read')
    machine.arm(f'{traffic.server} ghost 300ms')
    with witness():
        assert traffic.send(2)['ms'] >= 300
    equal(machine.rules()[0]['matched'], 1)


@test(fault=True, cases=at(ipv4=(False,)) | at('tx', 'enter', ipv6=(True,)))
def marks_and_cnps_are_counted_and_ignored(place, ipv6):
    """host/decoders.py checks the packets themselves with tshark."""
    link = place(Traffic(ipv6, traffic_class=0x6a))
    before = datagrams()
    link.traffic.send()
    link.arm('ecn every 2', 'cnp')
    link.traffic.send(10)
    equal([link.traffic.requester['completer_retry_err'], link.traffic.responder['rcvd_pkts']],
          [0, 11])
    with witness():
        eventually(lambda: datagrams() - before == 27, 'requests, ACKs and CNPs', 30)
    wait_until(lambda: link.ends()[0]['cnps_received'] == 5, 'the CNPs', 30)
    equal(link.ends()[1]['ce_received'], 5)


@test()
def rule_says_that_rxe_ignores_congestion():
    machine.need_egress_hook()
    for action in 'ecn', 'cnp', 'rate 1mbit buffer 8kb ecn 10%':
        contains(rdmafault('rule', 'add', 'link rxe0', action).stderr, 'rxe', 'ignores CE marks')
    equal(rdmafault('rule', 'add', 'link rxe0 rate 1mbit buffer 8kb').stderr, '')


@test(fault=True, cases=at())
def pause_stops_every_qp_once_and_loses_nothing(place):
    link = place(Traffic(qps=3, size=4096, depth=4))
    traffic = link.traffic
    link.arm('pause 1s', qp='')
    began = time.monotonic()
    traffic.begin(8)
    wait_until(lambda: traffic.requester['sent_pkts'] >= 48, 'the requests')
    with witness():
        # A machine that stalled for the whole pause has nothing to show here.
        assert traffic.responder['rcvd_pkts'] == 0 or time.monotonic() - began > 1
        assert traffic.finish()['ms'] >= 1000
    equal([traffic.responder['rcvd_pkts'], traffic.responder['out_of_seq_request']], [96, 0])
    fired = machine.fired()
    traffic.send(4)
    equal([machine.fired(), machine.rules()[0]['expired']], [fired, True])


@test(fault=True)
def pause_recurs_once_a_period():
    traffic = Traffic()
    began = time.monotonic()
    machine.arm(f'{traffic.client} pause 400ms period 1s')
    traffic.begin()
    stopped_at = set()

    def has_stopped_three_times():
        sent = traffic.requester['sent_pkts']
        if traffic.missing():
            stopped_at.add(sent)
        return len(stopped_at) >= 3
    with witness():
        eventually(has_stopped_three_times, 'three pauses in the traffic', 20)
    wait_until(lambda: machine.fired() >= 3, 'three pauses', 20)
    result = traffic.finish()
    # One request is in flight, so each pause takes one packet.
    assert 3 <= machine.fired() <= time.monotonic() - began + 1
    assert result['ms'] >= 1200 and traffic.responder['out_of_seq_request'] == 0


@test(fault=True, cases=at('tx', 'enter'))
def watchdog_discards_what_a_pause_stopped(place):
    link = place(Traffic(depth=4, timeout=ACK_TIMEOUT))
    link.arm('pause 400ms discard')
    link.traffic.send(4)
    with witness():
        assert link.traffic.requester['completer_retry_err']
    equal(link.traffic.requester['sent_pkts'] - link.traffic.responder['rcvd_pkts'],
          machine.fired())


@test(fault=True, cases=at('tx', 'leave'))
def rate_paces_and_marks(place):
    """The port is so slow that its queue grows even when the guest gets little of the CPU."""
    link = place(Traffic(size=8192, depth=4, timeout=21))
    link.arm('rate 100kbit buffer 64kb ecn 2%')
    with witness():
        # The messages take 32 frames of 1082 bytes or more.
        assert link.traffic.send(4)['ms'] >= 32 * 1082 * 8 / 100
    equal([link.traffic.responder['rcvd_pkts'], link.traffic.responder['out_of_seq_request']],
          [32, 0])
    marked = link.ends()[1]['ce_received']
    assert 0 < marked < 32, marked


@test(fault=True, slow_on_debug=True, cases=at('rx', 'enter'))
def incast_overflows_a_buffer_that_one_qp_does_not(place):
    for qps, timeout in (1, 22), (8, ACK_TIMEOUT):
        link = place(Traffic(qps=qps, size=4096, timeout=timeout))
        traffic = link.traffic
        link.arm('rate 200kbit buffer 12kb', qp='')
        traffic.send()
        lost = traffic.requester['sent_pkts'] - traffic.responder['rcvd_pkts']
        with witness():
            equal([lost > 0, traffic.requester['completer_retry_err'] > 0], [qps > 1] * 2)
        machine.flush()


@test(fault=True, cases=at('tx', 'enter'))
def datagrams_are_reordered_and_repeated(place):
    link = place(Traffic(type='ud', ops='send', depth=8))
    link.arm('reorder 1 within 10s nth 1', 'duplicate nth 2')
    result = link.traffic.send(4, status=None)
    # The program waits for only four datagrams.
    with witness():
        eventually(lambda: link.traffic.responder['rcvd_pkts'] >= 5, 'the fifth datagram', 10)
        equal([result['intact'], link.traffic.responder['rcvd_pkts']], [False, 5])


@test(fault=True)
def uc_is_made_late_only_when_unsafe():
    machine.need_egress_hook()
    traffic = Traffic(type='uc', ops='send', depth=4)
    contains(rdmafault('rule', 'add', 'all type uc duplicate', status=1).stderr, 'unsafe')
    contains(rdmafault('rule', 'add', 'all duplicate').stderr, 'cannot reach', 'UC receiver')
    traffic.send(2)
    machine.arm(f'{traffic.client} type uc duplicate unsafe')
    traffic.send(2, status=None)
    with witness():
        eventually(lambda: traffic.responder['rcvd_pkts'] == 6, 'the copies', 10)
