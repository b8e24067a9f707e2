# SPDX-License-Identifier: GPL-2.0
"""
These tests inject seeded mixes of faults on 8 QPs, and compare three counts: the module's,
diagnose's from a tcpdump at the requester, and rxe's. Documentation/capture-analysis.md explains
the differences that are allowed here.
"""

import random
from collections import Counter

from lib import machine
from lib.ktap import equal, test, witness
from lib.shell import rdmafault_json
from lib.sniffer import Sniffer
from lib.traffic import NEAR_WRAP, Traffic

QPS = 8
TIMEOUT = 15
BATCH = 25
# All faults are on rxe1, beyond the sniffer. rxe1 receives the requests and sends the responses.
FAULTS = ('dir rx drop', 'dir rx drop burst 2', 'dir rx corrupt psn', 'dir rx delay 5ms',
          'dir rx duplicate', 'dir rx reorder 2 within 20ms', 'dir rx corrupt icrc',
          'drop', 'opcode read_resp drop', 'opcode ack,nak drop', 'delay 5ms',
          'rnr timer 1.28ms', 'rnr timer 10.24ms')


def play(seed, operations):
    """Returns the QPs' numbers, and rxe's counts."""
    dice = random.Random(seed)
    ops = dice.choices(operations, k=dice.randint(1, 4))
    traffic = Traffic(dice.random() < 0.25, qps=QPS, ops=','.join(ops), timeout=TIMEOUT,
                      size=dice.choice((64, 1024, 3000)), depth=dice.choice((1, 4, 8)),
                      psn=dice.choice((0, NEAR_WRAP, dice.getrandbits(24))), idle_qps=seed % 2)
    machine.arm(*(f'link rxe1 {fault} prob {dice.choice((3, 6, 12))}% times 6 '
                  f'seed {dice.getrandbits(31)}'
                  for fault in dice.sample(FAULTS, dice.randint(1, 4))))
    traffic.send(12)
    machine.flush()
    traffic.close()
    rxe = {name: traffic.requester[name] for name in ('completer_retry_err', 'rcvd_rnr_err')}
    rxe['out_of_seq_request'] = traffic.responder['out_of_seq_request']
    return [(ends['client']['qpn'], ends['server']['qpn']) for ends in traffic.ends], rxe


def compare_with_capture(live, captured, what):
    """Returns the number of the module's timeouts that diagnose calls unknown."""
    equal([captured[key] for key in ('requests', 'retransmitted_packets', 'missed_packets')],
          [live['tx_packets'], live['retransmitted_packets'], 0], what)
    causes = dict(captured['retransmits'])
    early = max(causes['unknown'] - live['retransmits']['unknown'], 0)
    causes['unknown'] -= early
    causes['timeout'] += early
    equal(causes, live['retransmits'], what)
    return early


def compare_with_rxe(clients, servers, rxe, what):
    """Returns the differences."""
    causes = sum((Counter(qp['retransmits']) for qp in clients), Counter())
    retries = rxe['completer_retry_err']
    rnr_naks = sum(qp['naks_received']['rnr'] for qp in clients)
    what = f'{what}: {causes}, {rnr_naks} RNR NAKs, {rxe}'
    equal(sum(qp['naks_sent']['sequence'] for qp in servers), rxe['out_of_seq_request'], what)
    assert causes['sequence'] <= rxe['out_of_seq_request'], what
    assert sum(causes.values()) <= retries + rxe['rcvd_rnr_err'], what
    # Only another resend, under way at the same time, can make an RNR NAK go unheeded.
    for heeded in causes['rnr'], rxe['rcvd_rnr_err']:
        assert 0 <= rnr_naks - heeded <= retries, what
    if rnr_naks:
        return {'mixes with RNRs': 1, 'rnr differs': causes['rnr'] != rxe['rcvd_rnr_err']}
    return {'retries unseen': retries - sum(causes.values()),
            'sequence differs': causes['sequence'] != rxe['out_of_seq_request']}


def connections_in(*arguments):
    return {(connection['lqpn'], connection['rqpn']): connection
            for connection in rdmafault_json('diagnose', *arguments)['connections']}


def run_mixes(seeds, operations):
    sniffer = Sniffer('veth0')
    played = {seed: play(seed, operations) for seed in seeds}
    with witness():
        assert any(rxe['out_of_seq_request'] or rxe['rcvd_rnr_err'] for _, rxe in played.values())
    path = sniffer.stop()
    live = {(qp['link'], qp['lqpn']): qp for qp in machine.qps()}
    captured, unaided = connections_in(path, '--timeout', TIMEOUT), connections_in(path)
    equal(set(captured), {pair for pairs, _ in played.values() for pair in pairs}, 'pairs')

    episodes, differences = Counter(), Counter()
    for seed, (pairs, rxe) in played.items():
        clients = [live['rxe0/1', client] for client, _ in pairs]
        for pair, client in zip(pairs, clients):
            episodes.update(client['retransmits'])
            differences['timeouts called unknown'] += compare_with_capture(
                client, captured[pair], f'seed {seed}, QPs {pair}')
            differences['QPs that differ without --timeout'] += \
                captured[pair]['retransmits'] != unaided[pair]['retransmits']
        servers = [live['rxe1/1', server] for _, server in pairs]
        differences.update(compare_with_rxe(clients, servers, rxe, f'seed {seed}'))
    print('#', dict(episodes), dict(differences))
    assert sum(episodes.values()) >= len(seeds), 'too few episodes'
    assert differences['retries unseen'] <= 2 + sum(episodes.values()) // 50


@test(fault=True, full=True,
      cases={f'{first}-{first + BATCH - 1}': (first,) for first in range(0, 200, BATCH)})
def three_counts_agree_for_seeds(first):
    run_mixes(range(first, first + BATCH), ('write', 'read', 'send', 'write_imm'))
