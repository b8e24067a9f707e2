# SPDX-License-Identifier: GPL-2.0
"""These tests inject faults at the wire, and check the retransmit episodes that they cause."""

from pathlib import Path

from lib import machine
from lib.ktap import contains, defer, equal, eventually, test, wait_until, witness
from lib.machine import arm, causes, disarmed, status_of_fault
from lib.shell import rdmafault, run
from lib.traffic import (ACK_TIMEOUT, ACK_TIMEOUT_MS, NEAR_WRAP, Traffic, start_rping_server,
                         start_server)
from lib.wc_status import RNR_RETRY_EXC_ERR

# In the second case, the PSN that is hit is the last before the wrap or the first after it.
PATHS = {'ipv4': (False, 1000), 'ipv6-wrap': (True, NEAR_WRAP)}
SIDES = {f'{path}-{side}': (*arguments, side) for path, arguments in PATHS.items()
         for side in ('tx', 'rx')}
# rxe's timers count jiffies, which lag while a CPU stalls, so they may end a few ticks early.
EARLY_MS = 35


def at_requests(traffic, side):
    """Selects the first connection's requests, as they leave or as they arrive."""
    return f'{traffic.client if side == "tx" else traffic.server} dir {side}'


def expect_one_episode(traffic, cause):
    """
    Expects one episode on the first connection and none on the second. Returns the first's ends.
    """
    (client, server), bystanders = traffic.stats()
    equal(client['retransmits'], causes(**{cause: 1}))
    equal(server['retransmits'], causes())
    equal(client['injected'] + server['injected'], 1, 'faults injected')
    assert client['recovery_ns'] > 0
    for qp in bystanders:
        assert qp['tx_packets'] and qp['rx_packets']
        equal(qp['retransmits'], causes())
        equal([qp[key] for key in ('injected', 'retransmitted_packets', 'duplicates_received',
                                   'recovery_ns')], [0] * 4)
    return client, server


@test()
def clean_traffic_is_counted_exactly():
    traffic = Traffic(ops='write,read,send,atomic,write_imm', size=3000, depth=8, psn=NEAR_WRAP)
    traffic.send(100)
    # rxe counts a packet as sent only after it has been delivered.
    wait_until(lambda: traffic.responder['sent_pkts'] >= traffic.requester['rcvd_pkts'],
               'the last ACK', 30)
    [(client, server)] = traffic.stats()
    equal([client['tx_packets'], client['rx_packets'], server['tx_packets'], server['rx_packets']],
          [traffic.requester['sent_pkts'], traffic.requester['rcvd_pkts'],
           traffic.responder['sent_pkts'], traffic.responder['rcvd_pkts']])
    # Every five messages take 9 packets with 9000 bytes, a READ and an atomic. They carry three
    # RETHs and one immediate.
    equal(client['tx_bytes'], 20 * (11 * 44 + 9000 + 3 * 16 + 28 + 4))
    equal(server['rx_bytes'], client['tx_bytes'])
    equal(client['rx_bytes'], server['tx_bytes'])
    for qp in client, server:
        equal(qp['retransmits'], causes())
        equal(qp['recovery_ns'] + qp['duplicates_received'] + qp['injected'], 0)


@test(fault=True, cases=SIDES)
def lost_request_is_one_timeout(ipv6, psn, side):
    traffic = Traffic(ipv6, psn=psn, qps=2, timeout=ACK_TIMEOUT)
    arm(f'{at_requests(traffic, side)} psn +2 round 1 drop')
    result = traffic.send(5)
    with witness():
        equal(traffic.requester['completer_retry_err'], 1)
        equal(traffic.responder['out_of_seq_request'], 0)
    client, _ = expect_one_episode(traffic, 'timeout')
    equal(client['retransmitted_packets'], 1)
    assert ACK_TIMEOUT_MS - EARLY_MS < client['recovery_ns'] / 1e6 <= result['ms'], client


@test(fault=True, cases=PATHS)
def lost_ack_is_one_timeout_and_one_duplicate(ipv6, psn):
    traffic = Traffic(ipv6, psn=psn, qps=2, ops='send,atomic', timeout=ACK_TIMEOUT)
    arm(f'{traffic.server} opcode atomic_ack drop nth 1')
    traffic.send(4)
    with witness():
        equal(traffic.responder['duplicate_request'], 1)
        equal(traffic.requester['completer_retry_err'], 1)
    _, server = expect_one_episode(traffic, 'timeout')
    equal(server['duplicates_received'], 1)


@test(fault=True, cases={f'{name}-{action.split()[0]}': (*arguments, action)
                         for name, arguments in SIDES.items()
                         for action in ('drop', 'corrupt psn')})
def packet_out_of_sequence_is_one_sequence_nak(ipv6, psn, side, action):
    traffic = Traffic(ipv6, psn=psn, qps=2, size=6000)
    arm(f'{at_requests(traffic, side)} psn +1 round 1 {action}')
    traffic.send(2)
    with witness():
        equal(traffic.responder['out_of_seq_request'], 1)
        equal(traffic.requester['completer_retry_err'], 1)
    client, server = expect_one_episode(traffic, 'sequence')
    equal([server['naks_sent']['sequence'], client['naks_received']['sequence']], [1, 1])
    equal(client['retransmitted_packets'], client['tx_packets'] - 12)


@test(fault=True, cases=SIDES)
def rnr_is_one_episode(ipv6, psn, side):
    traffic = Traffic(ipv6, psn=psn, qps=2, ops='send', depth=4)
    arm(f'{at_requests(traffic, side)} rnr timer 163.84ms nth 3')
    result = traffic.send(8)
    with witness():
        equal(traffic.requester['rcvd_rnr_err'], 1)
        equal(traffic.responder['out_of_seq_request'], 0)
    assert result['ms'] > 164 - EARLY_MS, result
    client, _ = expect_one_episode(traffic, 'rnr')
    equal(client['naks_received']['rnr'], 1)


@test(fault=True)
def rnr_takes_only_what_needs_a_receive():
    traffic = Traffic(ops='write,read,write_imm,atomic', size=3000, depth=4)
    arm(f'{traffic.server} round 1 rnr')
    traffic.send(4)
    with witness():
        equal(traffic.requester['rcvd_rnr_err'], 1)
    equal(machine.rules()[0]['matched'], 1)


@test(fault=True)
def forged_nak_does_not_acknowledge_what_never_ran():
    """The WRITE is lost beyond the requester's hook. A prompt NAK of the SEND would complete it."""
    traffic = Traffic(ops='write,send', depth=2, timeout=ACK_TIMEOUT)
    arm(f'{traffic.server} dir rx opcode write drop times 1',
        f'{traffic.client} dir tx rnr times 2')
    traffic.send(2)
    with witness():
        equal(traffic.requester['rcvd_rnr_err'], 1)
    equal(traffic.stats()[0][0]['retransmits'], causes(timeout=1, rnr=1))


@test()
def real_rnr_agrees_with_rxe():
    """
    There are two waits of 655 ms, so that a stall neither hides a NAK nor moves it to the next
    wait.
    """
    machine.need_egress_hook()
    traffic = Traffic(ops='send', depth=4, recv_delay_ms=1200, min_rnr_timer=0)
    traffic.send(4)
    [(client, server)] = traffic.stats()
    assert traffic.requester['rcvd_rnr_err'] > 0
    equal(client['retransmits']['rnr'], traffic.requester['rcvd_rnr_err'])
    equal(server['naks_sent']['rnr'], traffic.responder['send_rnr_err'])


@test(fault=True, cases=PATHS)
def lost_read_response_is_one_implied_nak(ipv6, psn):
    traffic = Traffic(ipv6, psn=psn, qps=2, ops='write,read,write', depth=3)
    arm(f'{traffic.server} opcode read_resp drop times 1')
    result = traffic.send(3)
    with witness():
        equal(traffic.requester['completer_retry_err'], 1)
        equal(traffic.responder['out_of_seq_request'], 0)
    assert result['ms'] < 17000, 'it took an ACK timeout'
    expect_one_episode(traffic, 'implied')


@test(fault=True)
def skipped_response_that_the_requester_ignores_is_a_timeout():
    traffic = Traffic(qps=2, ops='read', size=4096, timeout=ACK_TIMEOUT)
    arm(f'{traffic.client} dir rx opcode read_resp psn +1 round 1 drop')
    result = traffic.send()
    with witness():
        assert result['ms'] > ACK_TIMEOUT_MS - EARLY_MS, result
    expect_one_episode(traffic, 'timeout')


@test(fault=True, cases={'tx': ('tx',), 'rx': ('rx',)})
def delay_slows_each_round_trip(side):
    traffic = Traffic()
    arm(f'{at_requests(traffic, side)} delay 100ms')
    with witness():
        assert traffic.send(5)['ms'] >= 500
    [(client, server)] = traffic.stats()
    equal([client['tx_packets'], server['rx_packets'], machine.fired()], [5, 5, 5])
    equal(client['retransmits'], causes())


@test(fault=True, cases={'tx': ('tx',), 'rx': ('rx',)})
def delay_keeps_order(side):
    """More packets are held than the 64 that would stall a QP if they stayed its own."""
    traffic = Traffic(ops='write,send', size=8192, depth=15, timeout=20)
    arm(f'{at_requests(traffic, side)} delay 600ms jitter 300ms every 7')
    with witness():
        assert traffic.send(30)['ms'] >= 600
    equal([traffic.responder['out_of_seq_request'], traffic.responder['duplicate_request']], [0, 0])


@test(fault=True)
def held_packet_outlives_its_qp():
    """The last ACK of a server that exits must still arrive."""
    traffic = Traffic(type='ud', ops='send')
    arm(f'{traffic.client} delay 60s')
    traffic.send()
    traffic.close()
    with witness():
        equal(traffic.responder['rcvd_pkts'], 0)
    arrived = Path('/sys/class/net/veth1/statistics/rx_bytes')
    before = int(arrived.read_text())
    assert machine.limit('held_packet_bytes')['used']
    machine.flush()
    wait_until(lambda: not machine.limit('held_packet_bytes')['used'], 'its release')
    wait_until(lambda: int(arrived.read_text()) >= before + 64, 'its arrival', 30)


@test(fault=True, cases={'uc': ('uc',), 'ud': ('ud',)})
def unreliable_qps_just_lose_the_message(kind):
    traffic = Traffic(type=kind, ops='send', depth=16)
    arm(f'{traffic.client} drop every 4')
    with witness():
        equal(traffic.send(12)['qps'][0]['received'], 9)
    [(client, server)] = traffic.stats()
    equal([client['tx_packets'], server['rx_packets'], client['type']], [12, 9, kind.upper()])
    equal(client['retransmits'], causes())


@test(fault=True)
def vlan_is_selected_and_kept_in_a_forged_nak():
    machine.modprobe('8021q')
    for n in 0, 1:
        run('ip', 'link', 'add', f'vlan{n}', 'up', 'link', f'veth{n}', 'type', 'vlan', 'id', 7,
            'egress-qos-map', '0:3')
        defer(run, 'ip', 'link', 'del', f'vlan{n}')
    gid = machine.gid_index('rxe0', netdev='vlan0')
    equal(machine.gid_index('rxe1', netdev='vlan1'), gid)
    tagged, untagged = Traffic(ops='send', gid=gid), Traffic(ops='send')
    arm('all vlan 7 pcp 3 rnr nth 1', 'all vlan 7 dir tx rnr nth 3', 'all vlan 8 drop',
        'all pcp 0-2 drop')
    untagged.send(3)
    tagged.send(3)
    with witness():
        equal(tagged.requester['rcvd_rnr_err'], 2)
    equal(tagged.stats()[0][0]['retransmits'], causes(rnr=2))


@test(fault=True, cases={'writes': ('write,read,send,write_imm',), 'atomics': ('read,atomic',)})
def random_faults_leave_the_data_intact(ops):
    traffic = Traffic(ops=ops, qps=2, size=3000, depth=8, timeout=15, psn=0xffff00,
                      min_rnr_timer=12)
    arm('all drop prob 1% seed 1', 'all corrupt psn prob 1% seed 2', 'all rnr prob 2% seed 3',
        'all delay 2ms jitter 2ms prob 5% seed 4')
    traffic.send(200)
    retries = traffic.requester['completer_retry_err']
    with witness():
        assert retries
    clients = [client for client, _ in traffic.stats()]
    naks = sum(client['naks_received']['rnr'] for client in clients)
    episodes = sum(client['retransmits']['rnr'] for client in clients)
    # Only another resend, under way at the same time, can make an RNR NAK go unheeded.
    for heeded in episodes, traffic.requester['rcvd_rnr_err']:
        assert 0 <= naks - heeded <= retries, (naks, heeded, retries)
    equal(sum(client['retransmits']['unknown'] for client in clients), 0)


@test(fault=True)
def random_rnrs_without_loss_are_counted_exactly():
    traffic = Traffic(ops='write,read,send,write_imm', qps=2, size=3000, depth=8, psn=0xffffc0,
                      min_rnr_timer=12)
    arm('all rnr prob 20% seed 3', 'all delay 2ms jitter 2ms prob 5% seed 4')
    traffic.send(40)
    with witness():
        assert traffic.requester['rcvd_rnr_err']
    equal(sum(client['retransmits']['rnr'] for client, _ in traffic.stats()),
          traffic.requester['rcvd_rnr_err'])


@test(fault=True)
def rxe_completes_an_atomic_without_its_result():
    """The manual describes this defect of rxe. If the test fails, rxe has been fixed."""
    traffic = Traffic(ops='write,atomic', depth=2, timeout=ACK_TIMEOUT)
    arm(f'{traffic.server} drop unsafe times 2', f'{traffic.server} delay 200ms')
    result = traffic.send(2, status=None)
    with witness():
        equal([result['qps'][0]['status'], result['intact']], [0, False])


@test(fault=True)
def blackhole_ends_in_status_12():
    machine.need_egress_hook()
    start_server('ib_write_bw', '-n', 1000, '-s', 64, '-t', 1)
    done = rdmafault('run', '--rule', disarmed('set retry_cnt 6 timeout 17'), '--rule',
                     disarmed('drop after 10'), '--',
                     'ib_write_bw', '-d', 'rxe0', '-n', 1000, '-s', 64, '-t', 1, '192.0.2.2',
                     status=status_of_fault(None))
    with witness():
        contains(done.stderr, 'Failed status 12')
    [client] = machine.qps('link', 'rxe0', 'comm', 'ib_write_bw')
    equal([client['state'], client['retransmits']], ['ERR', causes(timeout=6)])


@test(fault=True)
def endless_rnr_ends_in_status_13():
    machine.need_egress_hook()
    start_server('ibv_rc_pingpong', '-g', 1, '-n', 5)
    counters = machine.RxeCounters('rxe0')
    done = rdmafault('run', '--rule', disarmed('set rnr_retry 3 timeout 18'), '--rule',
                     disarmed('link rxe1 rnr'), '--',
                     'ibv_rc_pingpong', '-d', 'rxe0', '-g', 1, '-n', 5, '192.0.2.2',
                     status=status_of_fault(None))
    with witness():
        contains(done.stderr, f'RNR retry counter exceeded ({RNR_RETRY_EXC_ERR})')
        equal(counters['rcvd_rnr_err'], 4)
    equal(machine.qps('link', 'rxe0', 'type', 'rc')[0]['retransmits'], causes(rnr=3))


@test(fault=True)
def set_overrides_attributes_at_connect():
    wanted = {'timeout': 9, 'retry_cnt': 2, 'rnr_retry': 3, 'min_rnr_timer': 5, 'max_rd_atomic': 4}
    arm('peer 192.0.2.2 set ' + ' '.join(f'{k} {v}' for k, v in wanted.items()) + ' nth 2',
        'link rxe0 set timeout 20')
    first, second = Traffic(qps=2).ends
    with witness():
        equal({key: second['client'][key] for key in wanted}, wanted)
        equal([first['client']['timeout'], first['client']['min_rnr_timer']], [20, 20])
        equal(second['server']['timeout'], 22)


@test(fault=True)
def psn_skewed_at_connect_is_fatal():
    arm('link rxe0 at verbs corrupt psn by 5')
    traffic = Traffic(psn=NEAR_WRAP, timeout=14, retry_cnt=2)
    with witness():
        equal(traffic.ends[0]['client']['sq_psn'], 3)
        traffic.send(status=12)


@test(fault=True)
def psn_moved_back_is_taken_for_a_duplicate():
    traffic = Traffic(timeout=ACK_TIMEOUT)
    traffic.send(3)
    arm(f'{traffic.client} corrupt psn by -1 unsafe times 1')
    traffic.send()
    with witness():
        equal(traffic.responder['duplicate_request'], 1)


@test(fault=True)
def qp1_is_left_alone_unless_asked_for():
    arm('link rxe0 opcode cm_req drop times 1', 'all len 256 drop')
    start_rping_server('-C', 1)
    counters = machine.RxeCounters('rxe0'), machine.RxeCounters('rxe1')
    run('rping', '-c', '-a', '192.0.2.2', '-I', '192.0.2.1', '-C', 1, '-V')
    # The disconnect may still be under way.
    with witness():
        eventually(lambda: counters[0]['sent_pkts'] - counters[1]['rcvd_pkts'] == 1,
                   'exactly one packet to be lost', 10)
    equal([(rule['matched'], rule['fired']) for rule in machine.rules()], [(2, 1), (0, 0)])
