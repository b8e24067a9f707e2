# SPDX-License-Identifier: GPL-2.0
"""This module builds frames by hand, and a bridge or router to send them through."""

import re
import socket
import struct
import time
import zlib

from lib import places
from lib.ktap import defer, time_to_wait, wait_until
from lib.shell import run

SEND, READ, READ_FIRST, READ_MIDDLE, READ_LAST, ACK = 4, 12, 13, 14, 15, 17
UC_SEND, UD_SEND, CNP = 0x24, 0x64, 0x81
SEQUENCE_NAK = 0x60
MACS = (bytes.fromhex('020000000a01'), bytes.fromhex('020000000a02'))
ETH_P_ALL, SO_TIMESTAMPNS, SO_RCVBUFFORCE, SOL_PACKET, PACKET_AUXDATA = 3, 35, 33, 263, 8
PACKET_QDISC_BYPASS, VLAN_VALID = 20, 0x10


def _checksum(data):
    total = sum(struct.unpack(f'!{len(data) // 2}H', data))
    return struct.pack('!H', ~(total % 0xffff) & 0xffff)


def roce(side, opcode, qpn, psn, rest=b'\0' * 8, *, kind='ipv4', port=49152, tags=(), to=None):
    """
    Builds a frame from side 0 or 1 to the other. kind is ipv4, ipv6 or v1. rest follows the BTH.
    """
    def transport(fecn):
        return struct.pack('!BBHII', opcode, 0, 0xffff, fecn << 24 | qpn, 1 << 31 | psn) + rest

    def network(ones):
        length = len(rest) + 16 + (kind != 'v1') * 8
        udp = b'' if kind == 'v1' else struct.pack('!4H', port, 4791, length, ones & 0xffff)
        if kind != 'ipv4':
            return struct.pack('!IHBB', 6 << 28 | (ones >> 4 | 0x6a << 20), length,
                               0x1b if kind == 'v1' else 17, ones & 0xff | 64) + b''.join(
                socket.inet_pton(socket.AF_INET6, f'2001:db8:{n}::{n}')
                for n in (side + 1, 2 - side)) + udp
        start = struct.pack('!BBHHHBB', 0x45, ones & 0xff | 0x6a, 20 + length, 0, 0x4000,
                            ones & 0xff | 64, 17)
        addresses = bytes([10, 0, side + 1, side + 1, 10, 0, 2 - side, 2 - side])
        return start + (b'\xff\xff' if ones else _checksum(start + addresses)) + addresses + udp

    icrc = zlib.crc32(b'\xff' * 8 + network(0xffffffff) + transport(0xff)).to_bytes(4, 'little')
    return (to or MACS[1 - side]) + MACS[side] + b''.join(
        struct.pack('!HH', 0x88a8 if n < len(tags) - 1 else 0x8100, tag)
        for n, tag in enumerate(tags)) + struct.pack(
        '!H', {'ipv4': 0x800, 'ipv6': 0x86dd, 'v1': 0x8915}[kind]) + (
        network(0) + transport(0) + icrc)


def ack(qpn, psn, syndrome=0, opcode=ACK, data=b'', **options):
    return roce(1, opcode, qpn, psn, bytes([syndrome, 0, 0, 0]) + data, **options)


def write_pcap(path, frames):
    with open(path, 'wb') as pcap:
        pcap.write(struct.pack('<IHHiIII', 0xa1b2c3d4, 2, 4, 0, 0, 65535, 1))
        for frame in frames:
            pcap.write(struct.pack('<4I', 0, 0, len(frame), len(frame)) + frame)


class Port:
    """This raw socket records when each frame came, and restores a tag that the kernel took out."""

    def __init__(self, name, bypass_qdisc=False):
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        defer(self._socket.close)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        self._socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        self._socket.setsockopt(SOL_PACKET, PACKET_QDISC_BYPASS, bypass_qdisc)
        self._socket.bind((name, ETH_P_ALL))
        self.times = []

    def send(self, *frames):
        for frame in frames:
            self._socket.send(frame)

    def _next(self):
        """IPv6's own frames come now and then, and must not extend the wait."""
        deadline = time.monotonic() + time_to_wait(20)
        while True:
            self._socket.settimeout(max(deadline - time.monotonic(), 0.001))
            frame, notes, _, address = self._socket.recvmsg(1 << 16, 256)
            notes = {kind: data for _, kind, data in notes}
            status, _, _, _, _, tci, tpid = struct.unpack('IIIHHHH', notes[PACKET_AUXDATA])
            if address[2] != socket.PACKET_OUTGOING and frame[:6] in MACS:
                seconds, nanoseconds = struct.unpack('qq', notes[SO_TIMESTAMPNS])
                self.times.append(seconds + nanoseconds / 1e9)
                return frame[:12] + struct.pack('!HH', tpid, tci) * bool(status & VLAN_VALID) + \
                    frame[12:]

    def receive(self, count=1):
        try:
            return [self._next() for _ in range(count)]
        except socket.timeout:
            raise AssertionError(f'fewer than {count} frames came') from None


class Rig:
    """
    The path is a === in - box - out === b. The box is a bridge or router in the namespace "fabric".
    """

    ROUTER_MACS = (bytes.fromhex('020000000b01'), bytes.fromhex('020000000b02'))

    def __init__(self, router=False):
        defer(run, 'ip', '-n', 'fabric', '-force', '-batch', '-', status=None,
              input='link del in\nlink del out\nlink del box\n')
        pairs = ('a', 'in'), ('b', 'out')
        run('ip', '-batch', '-', input=''.join(
            f'link add name rig_{ours} up mtu 9100 type veth peer name {theirs} netns fabric '
            f'mtu 9100 address {mac.hex(":")}\n'
            for (ours, theirs), mac in zip(pairs, self.ROUTER_MACS)))
        commands = '' if router else 'link add box up type bridge mcast_snooping 0\n'
        for n, (_, port) in enumerate(pairs, 1):
            commands += f'link set dev {port} up\n'
            commands += (f'address add 10.0.{n}.254/24 dev {port}\n'
                         f'neighbour add 10.0.{n}.{n} lladdr {MACS[n - 1].hex(":")} dev {port}\n'
                         if router else f'link set dev {port} master box\n')
        run('ip', '-n', 'fabric', '-batch', '-', input=commands)
        if router:
            with places.namespace(), open('/proc/sys/net/ipv4/ip_forward', 'w') as forwarding:
                forwarding.write('1')
        self.a, self.b = Port('rig_a'), Port('rig_b')
        self._wait_until_it_forwards(router)

    def _wait_until_it_forwards(self, router):
        """A port carries nothing until a work item has seen its carrier."""
        def is_up():
            state = run('ip', '-d', '-n', 'fabric', 'link').stdout
            ours = re.findall(r'^\d+: (?:in|out)@.*\n(?: .*\n)*', state, re.M)
            return all(('state UP' if router else 'state forwarding') in port for port in ours)
        wait_until(is_up, 'the ports')

    def forth(self, *frames):
        """Sends the frames from a to b, and returns them as they arrive."""
        self.a.send(*frames)
        return self.b.receive(len(frames))

    def back(self, *frames):
        self.b.send(*frames)
        return self.a.receive(len(frames))
