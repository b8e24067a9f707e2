# SPDX-License-Identifier: GPL-2.0
"""
No rule without "unsafe" gives an application wrong data, although rxe mishandles some responses.
The witness is the traffic program, which checks every byte and the result of every atomic.
"""

import random
import time
from collections import Counter

from guest.capture import Capture
from lib import machine, places
from lib.ktap import contains, defer, equal, eventually, test, wait_until, witness
from lib.needs import need
from lib.shell import rdmafault, run
from lib.sniffer import Sniffer
from lib.traffic import ACK_TIMEOUT, NEAR_WRAP, Traffic
from lib.wc_status import FLUSHED, SUCCESS

SEEDS = 200
QPS = 10
MESSAGES = 24
OPERATIONS = ('write', 'read', 'send', 'atomic', 'write_imm')
FATAL_NAKS = {'nak invalid': 9, 'nak access': 10, 'nak operation': 11}
WIRE_ACTIONS = (
    'drop', 'delay 20ms jitter 20ms', 'rnr timer 1.28ms', 'corrupt psn', 'corrupt icrc',
    'corrupt payload', 'corrupt udp_csum', 'corrupt ip_csum', 'corrupt ethertype', 'corrupt qpn',
    'corrupt pkey', 'ghost 5ms', 'ghost 150ms', 'reorder 1', 'reorder 5 within 20ms', 'duplicate',
    'nak sequence', *FATAL_NAKS, 'ecn', 'cnp', 'pause 20ms', 'pause 5ms discard',
    'rate 2mbit buffer 4kb')


def at_requester(traffic, rules):
    machine.arm(*(f'link rxe0 lqpn {ends["client"]["qpn"]} dir both {rule}'
                  for ends, rule in zip(traffic.ends, rules)))


def at_responder(traffic, rules):
    machine.arm(*(f'link rxe1 lqpn {ends["server"]["qpn"]} dir both {rule}'
                  for ends, rule in zip(traffic.ends, rules)))


def in_line(traffic, rules):
    places.arm_in_line(*(f'netdev {port} rqpn {ends[end]["qpn"]} {rule}'
                         for ends, rule in zip(traffic.ends, rules)
                         for port, end in (('port0', 'server'), ('port1', 'client'))))


def play(traffic, place, rules, messages, statuses=(SUCCESS,)):
    """Gives each connection one of the rules. Returns how often they fired."""
    place(traffic, rules)
    result = traffic.send(messages, status=None)
    fired = machine.fired()
    machine.flush()
    traffic.close()
    what = f'{place.__name__} {rules} {traffic.process.args[1:]}'
    assert result['intact'], f'the data is wrong: {what}'
    for qp in result['qps']:
        assert qp['status'] in statuses, f'{qp}: {what}'
        assert qp['status'] or qp['completed'] == messages, f'{qp}: {what}'
    return fired


def withheld(traffic):
    return sum(client['responses_withheld'] for client, _ in traffic.stats())


def arm_for_responses(traffic, place, *rules):
    if place == 'in line':
        places.arm_in_line(*(f'netdev port1 {rule}' for rule in rules))
    else:
        target = f'{traffic.client} dir rx' if place == 'requester' else traffic.server
        machine.arm(*(f'{target} {rule}' for rule in rules))


def lose_both_responses(traffic, place, unsafe=''):
    """
    Drops the responses to a WRITE and an atomic. Both requests are sent again, and the WRITE is
    then answered by a plain ACK of the atomic. The delay lets the requester finish sending before
    that ACK comes.
    """
    arm_for_responses(traffic, place, f'opcode ack,atomic_ack drop {unsafe} times 2',
                      'opcode ack,atomic_ack delay 200ms')
    return traffic.send(2, status=None)


def lose_both_responses_with_nftables():
    need('nf_tables')
    run('nft', 'table netdev rdmafault_selftests { chain out { '
        'type filter hook egress device veth1 priority 0; '
        'udp dport 4791 numgen inc mod 1000 < 2 drop; }; }')
    defer(run, 'nft', 'delete table netdev rdmafault_selftests')


@test(fault=True, cases={place: (place,) for place in ('responder', 'requester', 'in line')})
def ack_of_an_atomic_is_withheld(place):
    traffic = Traffic(ops='write,atomic', depth=2, timeout=ACK_TIMEOUT)
    capture = Capture('link', 'rxe0')
    result = lose_both_responses(traffic, place)
    equal([result['qps'][0]['status'], result['intact']], [SUCCESS, True])
    retries = traffic.requester['completer_retry_err']
    with witness():
        assert retries
    # Each retry brings one ACK and one response to the atomic, unless the guest stalls.
    wait_until(lambda: withheld(traffic) == retries, 'the ACKs to be counted', 30)
    [(client, server)] = traffic.stats()
    equal([client['retransmits'], server['responses_withheld']],
          [machine.causes(timeout=retries), 0])
    equal(capture.stop()['withheld'], retries)
    contains(run('tcpdump', '-Z', 'root', '-r', capture.path).stdout, '4791')
    assert b'rdmafault: withheld because rxe would mishandle it' in capture.path.read_bytes()

    # The link's sum outlives a reset of the QP's count.
    rdmafault('stat', 'reset')
    equal(withheld(traffic), 0)
    [total] = (line for line in rdmafault('export').stdout.splitlines()
               if line.startswith('rdmafault_responses_withheld_total{link="rxe0'))
    assert int(total.split()[-1]) >= retries, total


@test(fault=True)
def stale_ack_in_the_middle_of_a_read_is_withheld():
    """The ghost is a duplicate when it arrives, and the READ then waits for its third packet."""
    traffic = Traffic(ops='write,read', size=4096, depth=2, timeout=ACK_TIMEOUT + 1)
    machine.arm(f'{traffic.client} psn +3 round 1 ghost 700ms',
                f'{traffic.server} opcode read_resp psn +6-7 round 1 drop')
    traffic.send(2)
    with witness():
        assert traffic.responder['duplicate_request'] >= 2
    assert withheld(traffic)


@test(fault=True, slow_on_debug=True)
def repeated_ack_is_hidden_from_tcpdump():
    """The ACK was never on the wire. Compared with the far end's capture, it would hide a loss."""
    traffic = Traffic(qps=8, size=32768, depth=4, timeout=14)
    sniffer, capture = Sniffer('veth0', '-p'), Capture('link', 'rxe0')
    machine.arm('link rxe0 opcode write drop prob 5% seed 1',
                'link rxe1 opcode ack delay 60ms jitter 60ms seed 1')
    traffic.begin()
    with witness():
        eventually(lambda: traffic.responder['out_of_seq_request'], 'a lost request')
    # An ACK is repeated only if it happens to arrive in the middle of a retransmission.
    wait_until(lambda: b'forged' in capture.path.read_bytes(), 'a repeated ACK')
    machine.flush()
    traffic.finish()
    traffic.close()
    assert capture.stop()['forged']
    seen = run('tcpdump', '-Z', 'root', '--count', '-r', sniffer.stop(), 'src 192.0.2.2').stdout
    assert 0 < int(seen.split()[0]) <= traffic.responder['sent_pkts']


@test(fault=True, slow_on_debug=True)
def repeated_ack_comes_before_the_timeout():
    """On 6.1, these connections keep a packet in the backlog for longer than their ACK timeout."""
    # An overflow would start a storm of resends: see Documentation/defects.md.
    machine.override('/proc/sys/net/core/netdev_max_backlog', 10000)
    machine.arm('link rxe0 set timeout 14')
    traffic = Traffic(qps=16, size=32768, depth=4, timeout=ACK_TIMEOUT)
    machine.arm('link rxe0 opcode write drop prob 5% seed 1',
                'link rxe1 opcode ack delay 60ms jitter 60ms seed 1')
    traffic.send(48)
    with witness():
        assert traffic.responder['out_of_seq_request'] and traffic.responder['duplicate_request']
    assert machine.rules()[-1]['fired']


@test(fault=True)
def unsafe_rule_switches_the_guard_off_until_it_is_deleted():
    """rxe's defect is the witness. If it does not show, rxe has been fixed."""
    traffic = Traffic(ops='write,atomic', depth=2, timeout=ACK_TIMEOUT)
    result = lose_both_responses(traffic, 'responder', 'unsafe')
    with witness():
        equal([result['qps'][0]['status'], result['intact']], [SUCCESS, False])
    equal(withheld(traffic), 0)
    machine.flush()
    lose_both_responses(traffic, 'responder')
    assert withheld(traffic)


def unload_with_responses_lost(place, **settings):
    """Unloads the module while a WRITE and an atomic wait for their ACK timeout."""
    traffic = Traffic(ops='write,atomic', depth=2, **settings)
    traffic.send(4)
    arm_for_responses(traffic, place, 'opcode ack,atomic_ack drop times 2')
    traffic.begin(2)
    with witness():
        eventually(lambda: traffic.responder['rcvd_pkts'] == 6, 'both requests')
        time.sleep(0.1)
        equal(traffic.requester['rcvd_pkts'], 4)
    wait_until(lambda: machine.fired() == 2, 'both responses to be lost')
    machine.unload()
    result = traffic.finish(status=None)
    return result['qps'][0]['status'], result['intact']


@test(fault=True, cases={place: (place,) for place in ('responder', 'in line')})
def unloading_waits_until_a_guarded_qp_has_recovered(place):
    equal(unload_with_responses_lost(place, timeout=20), (SUCCESS, True))


@test(fault=True)
def unloading_fails_a_qp_that_would_retransmit_unguarded():
    """This ACK timeout is over a minute."""
    equal(unload_with_responses_lost('responder', timeout=24), (FLUSHED, True))


@test(fault=True, full=True)
def unloading_does_not_wait_for_a_peer_that_stays_silent():
    """The QP outlasts the module, and recovers when its link is back."""
    traffic = Traffic(timeout=ACK_TIMEOUT + 1)
    machine.arm(f'{traffic.client} drop nth 1')
    traffic.send()
    with witness():
        assert traffic.requester['completer_retry_err']
    run('tc', 'qdisc', 'add', 'dev', 'veth1', 'root', 'netem', 'loss', '100%')
    defer(run, 'tc', 'qdisc', 'del', 'dev', 'veth1', 'root', status=None)
    traffic.begin(1)
    eventually(lambda: traffic.responder['sent_pkts'] >= 2, 'the response to be lost')
    machine.unload()
    run('tc', 'qdisc', 'del', 'dev', 'veth1', 'root')
    traffic.finish()


@test()
def connection_that_no_rule_has_hit_is_left_alone():
    """nftables loses the two responses, while a rule hits another connection of the same link."""
    hit, spared = Traffic(), Traffic(ops='write,atomic', depth=2, timeout=ACK_TIMEOUT)
    machine.arm(f'{hit.server} delay 1ms', f'{spared.server} opcode read_resp drop')
    hit.send()
    lose_both_responses_with_nftables()
    spared.send(2, status=None)
    wait_until(lambda: spared.stats()[0][0]['rx_packets'] >= 2, 'the ACK and the response', 30)
    equal(withheld(spared), 0)


@test(fault=True)
def nothing_overtakes_a_renumbered_packet():
    """The retransmit would overtake it, and it would then run again as the next atomic."""
    traffic = Traffic(ops='atomic', timeout=ACK_TIMEOUT - 2)
    machine.arm(f'{traffic.client} corrupt psn times 1',
                f'{traffic.server} dir rx delay 1500ms times 1',
                f'{traffic.server} dir rx ghost 1ms')
    traffic.send()
    wait_until(lambda: not machine.limit('held_packet_bytes')['used'], 'the packet to arrive')
    with witness():
        equal(traffic.responder['out_of_seq_request'], 1)
    traffic.send(2)


# There are so many connections and messages that rxe almost surely goes wrong without the guard.
@test(fault=True, cases={
    f'{ops.partition(",")[2]}-{rule.partition(" prob")[0]}': (ops, rule) for ops, rules in {
        'write,read': ('drop prob 10%', 'reorder 1 prob 20%', 'ghost 5ms prob 10%'),
        'write,atomic': ('drop prob 10%', 'reorder 1 prob 20%', 'corrupt icrc prob 10%',
                         'pause 5ms discard prob 10%')}.items() for rule in rules})
def mixed_traffic_is_intact(ops, rule):
    """
    On a slow machine, timeouts alone can set the defects off before a connection's first fault.
    The rule that sets the timeout has each connection guarded from its first packet.
    """
    machine.arm('link rxe0 set timeout 14')
    traffic = Traffic(qps=16, ops=ops, size=3000, depth=8, timeout=ACK_TIMEOUT)
    machine.arm(f'link rxe1 {rule} seed 1')
    traffic.send(48)
    with witness():
        assert traffic.responder['duplicate_request']
    assert machine.rules()[-1]['fired']


@test(fault=True)
def fault_at_verbs_starts_the_guard_too():
    """A timeout that a rule has set decides when the requester resends."""
    machine.arm(f'link rxe0 set timeout {ACK_TIMEOUT}')
    traffic = Traffic(ops='write,atomic', depth=2, timeout=ACK_TIMEOUT + 1)
    with witness():
        equal(traffic.ends[0]['client']['timeout'], ACK_TIMEOUT)
    lose_both_responses_with_nftables()
    traffic.send(2)
    assert withheld(traffic)


@test(full=True, limit=1800, cases={action: (action,) for action in WIRE_ACTIONS})
def every_seed_is_intact_under(action):
    """Each seed has a connection and a rule of its own. rxe retries without limit."""
    seen = Counter()
    # One pause loses a whole window. If a fifth of the packets began one, nearly all would be lost.
    burst = 5 if 'discard' in action else 1
    for batch, first in enumerate(range(0, SEEDS, QPS)):
        dice = random.Random(f'{action} {batch}')
        ops = [*OPERATIONS, *dice.choices(OPERATIONS[:4], k=dice.randint(0, 6))]
        dice.shuffle(ops)
        traffic = Traffic(qps=QPS, ops=','.join(ops), depth=8, timeout=14, min_rnr_timer=12,
                          size=dice.choice((2000, 3000, 3000, 4096)),
                          psn=dice.choice((0, NEAR_WRAP - 20, dice.getrandbits(24))))
        rules = [f'{action} prob {dice.choice((2, 5, 10, 20)) / burst}% seed {seed}'
                 for seed in range(first, first + QPS)]
        seen['faults'] += play(traffic, (at_requester, at_responder, in_line)[batch % 3], rules,
                               MESSAGES, (SUCCESS, FATAL_NAKS.get(action)))
    seen['withheld'] = sum(qp.get('responses_withheld', 0) for qp in machine.qps('link', 'rxe0'))
    print('#', dict(seen))
    assert seen['faults'] >= SEEDS // 2, 'too few faults'
