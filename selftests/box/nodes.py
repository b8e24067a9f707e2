# SPDX-License-Identifier: GPL-2.0
"""These tests put the module in line between two guests that lack it, as hardware would."""

import json

from lib import machine
from lib.ktap import defer, equal, eventually, require, test, wait_until, witness
from lib.machine import arm, causes
from lib.shell import PROGRAMS, run, start

COUNTERS = '/sys/class/infiniband/rxe0/ports/1/hw_counters'
# A QP cannot connect if its neighbour takes over a second to answer, so a ping comes first.
AFTER_PING = 'until busybox ping -c 1 "$0" > /dev/null; do :; done; exec "$@"'


def counters(node):
    script = f'cd {COUNTERS}; echo 0 > lifespan; busybox grep . *'
    lines = run('on', node, 'sh', '-c', script).stdout
    return {name: int(value) for name, value in (line.split(':') for line in lines.split())}


class Peers:
    """The connections go from node 1 to node 2, and all begin with the same PSN."""

    def __init__(self, network='192.0.2.', **settings):
        words = [f'{name}={value}' for name, value in settings.items()]
        self._peers = [start('on', node, 'sh', '-c', AFTER_PING, f'{network}{3 - node}',
                             PROGRAMS / 'peer', *words) for node in (1, 2)]
        for peer in self._peers:
            defer(peer.stdin.close)
        lines = [peer.stdout.readline() for peer in self._peers]
        self.qpns = [[int(word) for word in line.split()[16::3]] for line in lines]
        for peer, line in zip(self._peers, reversed(lines)):
            peer.stdin.write(line)
            self._ask(peer, 0)
        self._before = counters(1), counters(2)

    def _ask(self, peer, count):
        print(count, file=peer.stdin, flush=True)
        result = json.loads(peer.stdout.readline())
        require(result['intact'], 'the data is wrong')
        return result

    def send(self, count):
        """Returns the first error's status, and how many SENDs have arrived in all."""
        return self._ask(self._peers[0], count)['status'], self._ask(self._peers[1], 0)['received']

    def rxe(self, node):
        return {name: value - self._before[node - 1][name]
                for name, value in counters(node).items()}

    def ends(self, node):
        found = {qp['rqpn']: qp for qp in machine.qps('netdev', f'eth{node - 1}', 'type', 'rc')}
        return [found[qpn] for qpn in self.qpns[2 - node]]


def total(ends, key, cause=None):
    return sum(end[key][cause] if cause else end[key] for end in ends)


@test()
def only_the_box_has_the_module():
    equal([run('on', node, 'test', '-e', '/sys/module/rdmafault', status=None).returncode
           for node in (1, 2)], [1, 1])
    equal(machine.qps(), [])


@test(fault=True)
def counts_agree_with_rxe_for_64_colliding_connections():
    peers = Peers(qps=64, ops='send,read', size=3000, psn=0xfffffc, timeout=26)
    assert len(set(peers.qpns[0]) & set(peers.qpns[1])) > 60
    some = ','.join(map(str, peers.qpns[1][::2]))
    others = ','.join(map(str, peers.qpns[1][1::4]))
    arm(f'netdev eth0 rqpn {some} psn +1 round 1 drop',
        f'netdev eth1 dir tx rqpn {others} psn +7 round 1 corrupt icrc')
    equal(peers.send(4), (0, 128))

    clients, servers, one, two = peers.ends(1), peers.ends(2), peers.rxe(1), peers.rxe(2)
    with witness():
        equal([one['completer_retry_err'], two['out_of_seq_request']], [48, 48])
    equal([end['lqpn'] for end in clients], peers.qpns[0])
    equal([end['retransmits'] for end in clients], [causes(sequence=int(n % 4 != 3))
                                                    for n in range(64)])
    equal([total(clients, 'tx_packets'), total(clients, 'rx_packets'), total(servers, 'tx_packets'),
           total(servers, 'rx_packets'), total(servers, 'duplicates_received')],
          [one['sent_pkts'], one['rcvd_pkts'], two['sent_pkts'], two['rcvd_pkts'],
           two['duplicate_request']])


@test(fault=True)
def each_kind_of_rule_reaches_the_endpoints():
    peers = Peers('2001:db8::', ops='send', size=3000, timeout=19, gid=2)
    sent = 1
    equal(peers.send(1), (0, sent))
    for rule, node, counter in (
            ('part first round 1 corrupt psn', 2, 'out_of_seq_request'),
            ('part first reorder 2 within 10s', 2, 'out_of_seq_request'),
            ('part last ghost 60s', 2, 'duplicate_request'),
            ('duplicate', 2, 'duplicate_request'),
            ('rnr', 1, 'rcvd_rnr_err'),
            ('part first nak sequence', 1, 'completer_retry_err'),
            ('pause 500ms discard', 1, 'completer_retry_err')):
        before = peers.rxe(node)[counter]
        arm(f'netdev eth0 {rule} times 1')
        sent += 1
        equal(peers.send(1), (0, sent), rule)
        # The flush releases the packet that "ghost" holds.
        machine.flush()
        with witness():
            eventually(lambda: peers.rxe(node)[counter] > before, f'{counter} after {rule}', 20)
    arm('netdev eth0 nak access')
    equal(peers.send(1), (10, sent))


@test(fault=True)
def jumbo_frames_on_a_vlan_and_atomics():
    for node in 1, 2:
        run('on', node, 'ip', '-batch', '-', input='link set eth0 mtu 9000\n'
            'link add vlan7 up link eth0 type vlan id 7\n'
            f'address add 198.51.100.{node}/24 dev vlan7\n')
    find = ('cd /sys/class/infiniband/rxe0/ports/1/gids; '
            'until busybox grep -l ffff:c633 * 2> /dev/null; do :; done')
    [gid] = {int(run('on', node, 'sh', '-c', find).stdout) for node in (1, 2)}
    peers = Peers('198.51.100.', ops='send,atomic', size=12000, mtu=4096, gid=gid)
    arm('netdev eth0 vlan 7 len 4096 psn +1 round 1 corrupt payload',
        'netdev eth0 vlan 7 opcode atomic duplicate')
    equal(peers.send(8), (0, 4))
    with witness():
        equal(peers.rxe(2)['out_of_seq_request'], 1)
    wait_until(lambda: peers.rxe(2)['duplicate_request'] >= 4, 'the copies', 20)
    equal(peers.ends(1)[0]['retransmits'], causes(sequence=1))
