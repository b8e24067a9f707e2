# SPDX-License-Identifier: GPL-2.0
"""A port with "pfc" pauses its senders with real frames, and NICs and other ports obey them."""

import contextlib
import socket
import struct
import time

from lib import fabrics, machine, places
from lib.ktap import Skip, contains, equal, eventually, test, wait_until, witness
from lib.lab import LAB
from lib.machine import causes
from lib.profiles import set_profile, takes_timers_back
from lib.shell import rdmafault, run, start
from lib.sniffer import Sniffer
from lib.traffic import Traffic

PORTS = {'leaving': 'netdev port1 dir tx', 'entering': 'netdev port0', 'at the sender': 'link rxe0',
         'at the receiver': 'link rxe1 dir rx'}
XOFF, XON = 'ether proto 0x8808 and ether[18:2] != 0', 'ether proto 0x8808 and ether[18:2] = 0'
LONGEST_PAUSE_MS = 335
# Even the debug kernel sends faster than this.
SLOW_PORT = 'rate 400kbit buffer 16kb'


def count(path, condition):
    return int(run('tcpdump', '-Z', 'root', '--count', '-r', path, condition).stdout.split()[0])


def pause(port, priority, quanta=0xffff):
    """Sends a PFC frame out of a port of the lab's bridge, or out of a device's netdev."""
    times = [quanta * (n == priority) for n in range(8)]
    frame = bytes.fromhex('0180c2000001 020000000099 8808 0101') + struct.pack(
        '!9H', 1 << priority, *times)
    with places.namespace() if port in places.PORTS else contextlib.nullcontext(), \
            socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
        sender.bind((port, 0))
        if not machine.faults_off:
            sender.send(frame.ljust(60, b'\0'))


def burst(**settings):
    """Returns a connection whose window of 128 packets is larger than the ports' buffers."""
    return Traffic(size=32768, depth=4, **{'timeout': 0, **settings})


@test(fault=True, cases={'leaving': (PORTS['leaving'],)})
@test(fault=True, full=True, cases={name: (port,) for name, port in list(PORTS.items())[1:]})
def port_pauses_its_sender_and_loses_nothing(port):
    set_profile()
    traffic = burst()
    sniffer = Sniffer('veth0')
    places.arm_in_line(f'{port} {SLOW_PORT} pfc 25% 12%')
    if port == PORTS['at the receiver']:
        places.arm_in_line('netdev port1 dir tx rate 100mbit buffer 16kb pfc 25%')
    result = traffic.send(2)
    capture = sniffer.stop()
    with witness():
        assert result['ms'] > 62 * 1024 * 8 / 400, result
        equal(count(capture, 'port 4791 and src 192.0.2.1'), 2 * 32)
        equal(traffic.responder['out_of_seq_request'], 0)
        assert count(capture, XOFF) >= count(capture, XON) > 3
    equal(traffic.stats()[0][0]['retransmits'], causes())


@test(fault=True, full=True, cases={'too little headroom': ('connectx6', '95%'),
                                    'sender with no profile': ('none', '50%')})
def full_buffer_loses_packets(profile, xoff):
    set_profile(settings=profile)
    traffic = burst(timeout=14)
    sniffers = Sniffer('veth0'), Sniffer('veth1')
    places.arm_in_line(f'netdev port1 dir tx {SLOW_PORT} pfc {xoff}')
    traffic.send(1)
    # A flush sends on the packets that the port still has.
    rdmafault('rule', 'flush')
    sent, arrived = (count(sniffer.stop(), 'port 4791 and src 192.0.2.1') for sniffer in sniffers)
    with witness():
        assert arrived < sent, (arrived, sent)


@test(fault=True, full=True,
      cases={'NIC': ('port0', None), 'port': ('veth1', 'netdev port1 dir tx')})
def pause_stops_one_priority_until_its_quanta_expire(at, port):
    set_profile('rxe0')
    paused, other = Traffic(traffic_class=26 << 2, timeout=0), Traffic(timeout=0)
    if port:
        places.command(f'add {port} rate 100mbit buffer 64kb pfc 50%')
    paused.send()
    other.send()
    began = time.monotonic()
    pause(at, 3)
    time.sleep(0.01)
    paused.begin(1)
    other.send()
    other_ms = 1000 * (time.monotonic() - began)
    paused.finish()
    paused_ms = 1000 * (time.monotonic() - began)
    with witness():
        assert other_ms < LONGEST_PAUSE_MS < paused_ms < 3 * LONGEST_PAUSE_MS, (other_ms, paused_ms)


@test(fault=True, full=True)
def watchdog_drops_what_a_stuck_receiver_blocks():
    set_profile()
    traffic = burst(timeout=14, retry_cnt=2)
    sniffer = Sniffer('veth0')
    places.arm_in_line('link rxe1 dir rx rate 1kbit buffer 32kb pfc 25%',
                       'netdev port1 dir tx rate 50mbit buffer 32kb pfc 50% watchdog 200ms')
    result = traffic.send(4, status=None)
    capture = sniffer.stop()
    with witness():
        equal(result['qps'][0]['status'], 12)
        assert count(capture, XOFF) and count(capture, XON)
        # The two buffers hold 64 packets, so the rest can only have been dropped.
        assert count(capture, 'port 4791 and src 192.0.2.1') >= 128


@test(fault=True, full=True, cases={how: (how,) for how in ('deleted', 'expired', 'unloaded')})
def port_releases_its_packets_in_order(how):
    """The receiver has all but stopped, so the port and the NIC are full and paused."""
    if how == 'unloaded' and not takes_timers_back():
        how = 'deleted'
    set_profile()
    traffic = burst(timeout=18)
    end = 'for 1s' * (how == 'expired')
    places.arm_in_line(f'link rxe1 dir rx rate 1kbit buffer 32kb pfc 25% {end}',
                       f'netdev port1 dir tx rate 50mbit buffer 32kb pfc 50% {end}')
    traffic.begin(16)
    time.sleep(0.6)
    arrived = traffic.responder['rcvd_pkts']
    {'deleted': machine.flush, 'unloaded': machine.unload}.get(how, lambda: None)()
    result = traffic.finish()
    with witness():
        assert arrived < 4
    # The receiver's next packet was due after 8 s.
    assert result['ms'] < 7000
    if how != 'unloaded':
        equal(traffic.responder['out_of_seq_request'], 0)
        wait_until(lambda: not machine.limit('held_packet_bytes')['used'], 'the packets to go', 10)


@test(full=True)
def unloading_in_mid_deadlock_releases_everything():
    """With no ACK timeout, the flows can finish only if every held packet is delivered."""
    if not takes_timers_back():
        raise Skip("this kernel's rxe keeps the module loaded while a QP has a profile")
    ring = 's1-s2', 's2-s3', 's3-s1'
    fabrics.up('ring')
    flows = start(LAB / 'bin/flows', *(f'{pair},timeout=0' for pair in ('h1:h3', 'h2:h1', 'h3:h2')),
                  '--', 'head', '-n', 1)

    def is_stuck():
        before = [fabrics.packets_out(port) for port in ring]
        time.sleep(1)
        return min(before) > 20 and before == [fabrics.packets_out(port) for port in ring]
    wait_until(is_stuck, 'the deadlock', 60)
    assert machine.limit('held_packet_bytes')['used']
    counters = [machine.RxeCounters(host) for host in ('h1', 'h2', 'h3')]
    machine.unload()
    eventually(lambda: all(host['rcvd_pkts'] > 1000 for host in counters), 'the flows to go on')
    flows.communicate('\n')
    equal([flows.returncode, *(host['out_of_seq_request'] for host in counters)], [0] * 4)
    machine.load()


@test(fault=True, full=True)
def packets_that_a_port_does_not_select_keep_their_place():
    set_profile()
    traffic = Traffic(ops='write,send,read', size=5000, depth=8, timeout=0)
    places.arm_in_line('netdev port1 dir tx delay 3ms prob 10%',
                       'netdev port1 dir tx opcode write rate 4mbit buffer 64kb pfc 25% prob 70%')
    result = traffic.send(120)
    with witness():
        assert result['ms'] > 200
    equal(traffic.responder['out_of_seq_request'], 0)


@test(fault=True, full=True)
def default_rule_yields_to_a_younger_one():
    traffic = Traffic(timeout=14, retry_cnt=1)
    places.command('add netdev port1 dir tx rate 100mbit buffer 64kb default')
    traffic.send()
    # A watched netdev can be named from the initial namespace.
    places.watch('port1')
    machine.arm('netdev port1 dir tx drop')
    with witness():
        traffic.send(status=12)


@test(full=True)
def request_that_a_pause_keeps_in_the_nic_is_a_stall():
    set_profile()
    traffic = Traffic(timeout=0)
    machine.override('/sys/module/rdmafault/parameters/pfc_quantum_ns', 65535)
    pause('port0', 0)
    time.sleep(0.01)
    traffic.begin(1)
    time.sleep(0.5)
    [(client, _)] = traffic.stats()
    assert client['stalled_ns'] > 4e8 and not client['tx_packets'], client
    pause('port0', 0, quanta=0)
    traffic.finish()
    equal(traffic.stats()[0][0]['stalled_ns'], 0)


@test(full=True)
def paused_datagram_qp_can_be_destroyed():
    """The packets that wait in the NIC pin their QP, and rxe's destroy_qp waits for them."""
    set_profile()
    traffic = Traffic(type='ud', ops='send', size=1000, depth=200)
    places.command('add netdev port0 rate 1kbit buffer 32kb pfc 25%')
    traffic.begin()
    wait_until(lambda: traffic.requester['sent_pkts'] > 64, 'the NIC to fill')
    time.sleep(0.3)
    assert traffic.requester['sent_pkts'] < 100
    began = time.monotonic()
    traffic.process.kill()
    traffic.process.wait()
    assert time.monotonic() - began < 20


@test(full=True)
def rule_says_if_its_sender_ignores_pauses():
    rule = 'rule', 'add', 'link', 'rxe0', 'rate', '1mbit', 'buffer', '8kb', 'pfc', '50%'
    contains(rdmafault(*rule).stderr, 'rxe ignores pause frames')
    set_profile()
    equal(rdmafault(*rule).stderr, '')
