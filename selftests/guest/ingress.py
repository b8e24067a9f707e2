# SPDX-License-Identifier: GPL-2.0
"""These tests cover a kernel with no netfilter egress hook. Only such a kernel declares them."""

from lib import machine
from lib.ktap import contains, defer, equal, test, witness
from lib.machine import causes, disarmed
from lib.shell import rdmafault, rdmafault_json
from lib.traffic import ACK_TIMEOUT, Traffic

without_egress_hook = test if machine.KERNEL_VERSION < (5, 14) else lambda **_: lambda _: None


def watch(netdev):
    rdmafault('link', 'add', 'netdev', netdev)
    defer(rdmafault, 'link', 'del', 'netdev', netdev)


@without_egress_hook()
def what_needs_the_hook_is_refused_and_not_listed():
    watch('veth0')
    *links, netdev = rdmafault_json('link', 'show')
    for link in links:
        contains(link['reason'], 'no netfilter egress hook')
        equal(link['actions']['wire'], [])
    contains(netdev['ingress_only'], 'no netfilter egress hook')
    equal({'drop', 'cnp', 'rnr', 'nak'} & set(netdev['actions']['wire']), {'drop', 'cnp'})
    for rule in ('link rxe0 at wire drop', 'netdev veth1 dir tx drop', 'netdev veth1 dir both drop',
                 'netdev veth1 rnr', 'netdev veth1 nak sequence'):
        contains(rdmafault('rule', 'add', rule, status=1).stderr, 'no netfilter egress hook')
    equal(machine.rules(), [])


@without_egress_hook(fault=True)
def packet_for_rxe_is_lost_where_it_arrives():
    watch('veth0')
    watch('veth1')
    traffic = Traffic(size=3000, timeout=ACK_TIMEOUT)
    traffic.send(5)
    rdmafault('rule', 'add', disarmed('netdev veth1 opcode write part middle drop times 1'))
    traffic.send(5)
    with witness():
        equal(traffic.responder['out_of_seq_request'], 1)
    [client] = machine.qps('netdev', 'veth1', 'type', 'rc')
    equal([client['retransmits'], client['tx_packets'], client['rx_packets']],
          [causes(sequence=1), traffic.requester['sent_pkts'], traffic.requester['rcvd_pkts']])
