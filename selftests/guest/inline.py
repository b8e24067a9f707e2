# SPDX-License-Identifier: GPL-2.0
"""
These tests cover in-line mode with frames that rxe cannot make. box/nodes.py tests it between
separate guests.
"""

import contextlib
import os
import random
import struct
import time

from lib import machine, places
from lib.frames import (ACK, CNP, READ, READ_FIRST, READ_LAST, READ_MIDDLE, SEND, SEQUENCE_NAK,
                        UC_SEND, UD_SEND, Port, Rig, ack, roce)
from lib.ktap import contains, defer, equal, eventually, test, wait_until, witness
from lib.machine import causes, disarmed, limit
from lib.places import arm_in_line, watch
from lib.shell import CONTROLLER, rdmafault, rdmafault_json, run
from lib.traffic import Traffic, start_rping_server

KINDS = {'ipv4': ({},), 'ipv6-tagged': ({'kind': 'ipv6', 'tags': (0x6007,)},),
         'v1-tagged-twice': ({'kind': 'v1', 'tags': (5, 9)},)}
IDLE = '/sys/module/rdmafault/parameters/connection_idle_s'


def watched_rig(*ports, router=False):
    rig = Rig(router)
    watch(*(ports or ('in', 'out')))
    # For the first 100 ms, the module assumes that a response may answer a request that it missed.
    time.sleep(0.11)
    return rig


def stay_on_cpu(cpu=None):
    """A frame reaches the box on the CPU that sent it, as if a NIC's queue had chosen that CPU."""
    allowed = os.sched_getaffinity(0)
    defer(os.sched_setaffinity, 0, allowed)
    os.sched_setaffinity(0, {min(allowed) if cpu is None else cpu})


def ends(*selectors):
    """Returns the connection ends that are open, keyed by the QP that they send to."""
    return {qp['rqpn']: qp for qp in machine.qps('netdev', 'in,out', *selectors)
            if not qp['closed']}


def in_fabric(*arguments, **options):
    return run('ip', 'netns', 'exec', 'fabric', CONTROLLER, *arguments, **options)


@test(fault=True, cases=KINDS)
def forged_nak_is_framed_as_its_request(framing):
    rig = watched_rig()
    rig.forth(roce(0, SEND, 20, 7, **framing))
    rig.back(ack(10, 7, **framing))
    arm_in_line('netdev in nak sequence times 1')
    rig.a.send(roce(0, SEND, 20, 8, **framing))
    with witness():
        [nak] = rig.a.receive()
    wanted = ack(10, 8, SEQUENCE_NAK, **framing)
    # The comparison leaves out the ECN bits, the checksum, the AckReq bit and the ICRC.
    ethernet = 14 + 4 * len(framing.get('tags', ()))
    equal(*([len(frame), frame[:ethernet], frame[-20:-12], frame[-11:-4]]
            for frame in (nak, wanted)))
    equal(rig.forth(roce(0, SEND, 20, 8, **framing)), [roce(0, SEND, 20, 8, **framing)])
    equal([ends()[20]['lqpn'], ends()[20]['retransmits']], [10, causes(sequence=1)])


@test(fault=True, cases=KINDS)
def jumbo_frame_in_pages_is_changed_and_repeated(framing):
    rig = watched_rig()
    frames = [roce(0, SEND, 20, psn, random.randbytes(8192), **framing) for psn in range(3)]
    arm_in_line('netdev in psn 0 round 1-2 corrupt psn by 9 unsafe', 'netdev in psn 1 duplicate',
                'netdev out dir tx psn 2 delay 1ms')
    rig.a.send(*frames)
    with witness():
        equal(rig.b.receive(4), [roce(0, SEND, 20, 9, frames[0][-8196:-4], **framing), frames[1],
                                 frames[1], frames[2]])


@test(slow_on_debug=True)
def anything_else_passes_untouched():
    rig = watched_rig()
    arm_in_line('netdev in,out dir both drop', 'netdev in,out dir both type gsi drop')
    good, v1 = roce(0, SEND, 20, 1), roce(0, SEND, 20, 1, kind='v1')
    frames = [good[:cut] for cut in range(15, len(good), 5)] + [v1[:-1], v1[:40]] + [
        good[:at] + bytes([value]) + good[at + 1:] for at, value in
        ((13, 1), (14, 0x55), (14, 0x44), (17, 20), (20, 0x20), (23, 6), (37, 0), (39, 9),
         (42, 0x1f), (42, 0xa4), (42, 0x13))] + [roce(0, SEND, 20, 1, tags=(1, 2, 3, 4))]
    equal(rig.forth(*frames), frames)
    equal([machine.fired(), ends()], [0, {}])


@test(slow_on_debug=True, fault=True)
def router_is_watched_at_either_port_or_both():
    rig = Rig(router=True)
    for qpn, ports in enumerate((('in',), ('out',), ('in', 'out')), 20):
        places.command(*(f'watch {port}' for port in ports))
        time.sleep(0.11)
        arm_in_line(f'netdev {ports[0]} dir both opcode send psn 2 round 1 drop')
        first, second = (roce(0, SEND, qpn, psn, to=rig.ROUTER_MACS[0]) for psn in (1, 2))
        rig.forth(first)
        rig.back(ack(qpn + 10, 1, to=rig.ROUTER_MACS[1]))
        rig.a.send(second, second, first)
        with witness():
            equal([frame[51:54] for frame in rig.b.receive(2)], [b'\0\0\2', b'\0\0\1'])
        client, server = ends()[qpn], ends()[qpn + 10]
        equal([client['tx_packets'], client['rx_packets'], server['tx_packets'],
               server['rx_packets'], server['duplicates_received']], [4, 1, 1, 3, 1], ports)
        equal([client['netdev'], server['netdev'], client['state']], [ports[0], ports[-1], None])
        places.command('flush', *(f'unwatch {port}' for port in ports))
        equal(ends(), {})


@test(slow_on_debug=True)
def colliding_windows_are_paired_only_beyond_doubt():
    """All connections use one UDP source port, as they do on some NICs."""
    rig = watched_rig()
    rig.forth(*(roce(0, SEND, qpn, 100) for qpn in (20, 21)))
    rig.back(ack(11, 100, SEQUENCE_NAK))
    rig.forth(roce(0, SEND, 21, 100))
    equal([ends()[21]['lqpn'], ends()[21]['retransmits']], [None, causes(unknown=1)])
    rig.forth(roce(0, SEND, 21, 101))
    rig.back(ack(11, 101), ack(10, 100))
    equal({qpn: (end['lqpn'], end['rx_packets']) for qpn, end in ends().items()},
          {20: (10, 1), 21: (11, 2), 10: (20, 1), 11: (21, 3)})


def linux_port(own, peer):
    """This is the port for QPNs whose product is below 2^14."""
    return 0xc000 | own * peer


def old_rxe_port(own, peer):
    return 0xc000 | own * 0x61c88647 % 2**32 >> 18


@test(slow_on_debug=True)
def a_response_to_a_missed_request_is_not_given_to_a_qp_in_step():
    """
    Watching began after the request that the first ACK answers, and only the other QP's PSNs fit
    that ACK. Its own requester has since sent nothing if the QPNs are near, or a later PSN.
    """
    rig = watched_rig()
    for port, *pairs in ((linux_port, (10, 20), (11, 21)), (old_rxe_port, (30, 40), (31, 41)),
                         (linux_port, (12, 1000), (500, 22))):
        def send(pair, psn):
            return roce(0, SEND, pair[1], psn, port=port(*pair))

        def answer(pair, psn):
            return ack(pair[0], psn, port=port(*reversed(pair)))
        missed, other = pairs
        rig.forth(send(other, 100), *[send(missed, 101)] * (missed[1] > 100))
        rig.back(answer(missed, 100))
        rig.forth(send(missed, 101), send(other, 101))
        rig.back(answer(other, 101), answer(missed, 101))
        found = ends()
        equal([(found[peer]['lqpn'], peer) for _, peer in pairs], pairs)


@test(slow_on_debug=True)
def read_is_followed_without_knowing_the_mtu():
    rig = watched_rig()
    rig.forth(roce(0, READ, 20, 0, struct.pack('!QII', 0, 0, 3000)), roce(0, SEND, 20, 3))
    rig.back(ack(10, 0, opcode=READ_FIRST, data=bytes(1024)),
             roce(1, READ_MIDDLE, 10, 1, bytes(1024)), ack(10, 3))
    rig.forth(roce(0, READ, 20, 2, struct.pack('!QII', 0, 0, 952)), roce(0, SEND, 20, 3))
    rig.back(ack(10, 2, opcode=READ_LAST, data=bytes(952)), ack(10, 3, opcode=ACK))
    equal([ends()[20][key] for key in ('retransmits', 'retransmitted_packets')],
          [causes(implied=1), 2])


@test(slow_on_debug=True)
def unreliable_qps_and_their_cnps_are_counted():
    rig = watched_rig()
    deth = struct.pack('!II', 0, 30)
    rig.forth(roce(0, UC_SEND, 20, 0), roce(0, UC_SEND, 20, 1), roce(0, UD_SEND, 40, 0, deth))
    rig.back(roce(1, CNP, 30, 0, bytes(16)))
    equal({(qp['type'], qp['lqpn'], qp['rqpn']):
           (qp['tx_packets'], qp['rx_packets'], qp['cnps_received'], qp['cnps_sent'])
           for qp in machine.qps('netdev', 'in,out')},
          {('UC', None, 20): (2, 0, 0, 0), ('UC', 20, None): (0, 2, 0, 0),
           ('UD', 30, None): (1, 1, 1, 0), ('UD', 40, None): (0, 1, 0, 0),
           ('UD', None, None): (1, 0, 0, 1)})


@test()
def connections_are_renewed_bounded_and_aged():
    rig = watched_rig()
    rig.forth(roce(0, SEND, 20, 5000000))
    rig.back(ack(10, 5000000))
    old = ends()[20]['id']
    rig.forth(roce(0, SEND, 20, 7), roce(0, SEND, 21, 7))
    assert ends()[20]['id'] > old and ends()[20]['retransmits'] == causes()
    machine.lower_limits(connection_ends=2)
    arm_in_line('netdev in drop')
    rig.forth(roce(0, SEND, 22, 7))
    contains(rdmafault('stat', 'show').stderr, 'limit on connection_ends')
    machine.write(IDLE, 1)
    wait_until(lambda: not limit('connection_ends')['used'], 'their closing', 30)
    equal([qp['closed'] for qp in machine.qps('netdev', 'in,out')], [True] * 4)


@test(fault=True)
def cm_names_a_connection_before_its_first_packet():
    watch(*places.PORTS)
    arm_in_line('netdev port0 rnr timer 1 nth 1')
    machine.arm('all set min_rnr_timer 1')
    start_rping_server('-C', 2)
    counters = machine.RxeCounters('rxe0')
    run('rping', '-c', '-a', '192.0.2.2', '-I', '192.0.2.1', '-C', 2, '-V')
    with witness():
        assert counters['rcvd_rnr_err']
    [own] = machine.qps('link', 'rxe0', 'type', 'rc')
    wait_until(lambda: limit('connection_ends')['used'] == 2, 'only QP1 to be left', 30)
    [seen] = machine.qps('netdev', 'port0', 'type', 'rc')
    equal(seen['injected'], 1)
    for key in 'lqpn', 'rqpn', 'tx_packets', 'retransmits', 'closed':
        equal(seen[key], own[key], key)


@test(fault=True)
def running_connections_are_picked_up_in_mid_stream():
    traffic = Traffic(qps=4, ops='write,read,send', size=3000, depth=4)
    traffic.begin()
    wait_until(lambda: traffic.responder['rcvd_pkts'] > 50, 'traffic')
    watch(*places.PORTS)
    wait_until(lambda: all(client and client['lqpn'] and server and server['tx_packets'] > 20
                           for client, server in places.learned(traffic)), 'the pairing')
    arm_in_line('netdev port0 opcode write part middle round 1 drop times 1 per qp')
    with witness():
        eventually(lambda: traffic.responder['out_of_seq_request'] >= 4, 'the gaps', 30)
    wait_until(lambda: machine.fired() == 4, 'the drops', 30)
    traffic.finish()
    equal(traffic.responder['out_of_seq_request'], 4)
    equal([(client['lqpn'], client['retransmits']) for client, _ in places.learned(traffic)],
          [(ends['client']['qpn'], causes(sequence=1)) for ends in traffic.ends])


@test(fault=True, cases={'pause': ('pause 300ms',), 'delay': ('delay 300ms',)})
def held_frames_keep_their_order_across_qps_and_are_never_early(action):
    rig = watched_rig('in')
    arm_in_line(f'netdev in {action}')
    # Only a port keeps the order of QPs whose frames come on different CPUs.
    if 'delay' in action:
        stay_on_cpu()
    frames = [roce(0, SEND, 20 + n % 5, n // 5) for n in range(40)]
    sent = []
    for frame in frames:
        sent.append(time.time())
        rig.a.send(frame)
    # What is sent after a pause has ended passes the other QPs' backlog.
    in_time = frames if 'delay' in action else frames[:sum(t < sent[0] + 0.3 for t in sent) - 1]
    equal([frame for frame in rig.b.receive(40) if frame in in_time], in_time)
    with witness():
        for began, arrived in zip(sent if 'delay' in action else sent[:1] * 40, rig.b.times):
            assert arrived - began >= 0.3, arrived - began


@test(slow_on_debug=True)
def controller_works_in_the_bridges_namespace():
    in_fabric('link', 'add', 'netdev', 'port0')
    defer(in_fabric, 'link', 'del', 'netdev', 'port0', status=None)
    contains(in_fabric('rule', 'add', disarmed('netdev port1 drop nth 99')).stdout, 'wire')
    equal([(link['netdev'], link['added']) for link in rdmafault_json('link') if link['in_line']],
          [('port0', True), ('port1', False)])
    Traffic().send()
    contains(in_fabric('stat', 'show', 'netdev', 'port0').stdout, 'port0', '192.0.2.1')
    for words, message in {'link add netdev prot0': 'there are: port0, port1',
                           'link add netdev br0': 'name its ports',
                           'link add netdev lo': 'Ethernet',
                           'link del netdev port1': 'a rule names it', 'link add port0': 'netdev',
                           'rule add netdev port0,x drop': '^', 'rule add netdev port0 pid 1 drop':
                           "cannot be used with 'netdev'"}.items():
        contains(in_fabric(*words.split(), status=1).stderr, message)
    # From the initial namespace, only a netdev that "link add" has named can be reached.
    contains(rdmafault('rule', 'add', 'netdev br0 drop', status=1).stderr, 'in this namespace')
    if machine.has_egress_hook():
        contains(rdmafault('rule', 'add', 'netdev veth0 drop', status=1).stderr, "with 'link'")
    in_fabric('link', 'del', 'netdev', 'port0')
    machine.flush()
    assert not any(link['in_line'] for link in rdmafault_json('link'))


@test(cases={'deleted': ('ip -n fabric link del in',), 'unloaded': ('rmmod rdmafault',),
             'moved': ('ip -n fabric link set dev in netns 1',)})
def things_go_away_with_frames_held(command):
    defer(run, 'ip', 'link', 'del', 'rig_a', status=None)
    rig = watched_rig()
    rig.forth(roce(0, SEND, 20, 0))
    rig.back(ack(10, 0))
    arm_in_line('netdev in psn 1 ghost 60s', 'netdev in psn 2 reorder 9 within 60s',
                'netdev in psn 3 delay 60s')
    frames = [roce(0, SEND, 20, psn) for psn in range(1, 6)]
    rig.a.send(*frames)
    assert limit('held_packet_bytes')['used']
    run(*command.split())
    if machine.is_loaded():
        equal(limit('held_packet_bytes')['used'], 0)
    else:
        equal(rig.b.receive(5), frames)


@test(fault=True)
def frames_that_bypass_the_qdisc():
    """
    Such frames reach the hook with bottom halves enabled, which lockdep checks on the debug kernel.
    """
    rig = watched_rig()
    with places.namespace():
        port = Port('out', bypass_qdisc=True)
    arm_in_line('netdev out dir tx psn 2 drop')
    frames = [roce(0, SEND, 20, psn) for psn in range(1, 4)]
    rig.forth(frames[0])
    # Such a socket gets an error for a frame that a hook has taken.
    with contextlib.suppress(OSError):
        port.send(frames[1])
    port.send(frames[2])
    with witness():
        equal(rig.b.receive(), frames[2:])
