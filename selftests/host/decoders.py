# SPDX-License-Identifier: GPL-2.0
"""tshark and scapy check the packets that the module forges and alters."""

import functools
import sys
import tempfile
import zlib

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import rdpcap

from lib.ktap import equal, test
from lib.lab import lab
from lib.shell import ROOT, run

FAMILIES = {'ipv4': ('ipv4',), 'ipv6': ('ipv6',)}
_folder = tempfile.TemporaryDirectory()


@functools.cache
def captures():
    """scripts/record_forged.py says what is in them."""
    lab('--out', _folder.name, '--', sys.executable, '-B', '-m', 'scripts.record_forged',
        cwd=ROOT / 'selftests')
    return _folder.name


@test(cases=FAMILIES)
def tshark_reads_what_was_asked_for(family):
    fields = ('bth.opcode', 'bth.psn', 'aeth.syndrome.opcode', 'aeth.syndrome.timer')
    rows = run('tshark', '-r', f'{captures()}/{family}.pcap', '-o', 'ip.check_checksum:TRUE',
               '-Y', 'infiniband && !_ws.malformed && !(ip.checksum.status == 0)', '-T', 'fields',
               *(f'-einfiniband.{field}' for field in fields)).stdout
    equal([row.split() for row in rows.splitlines()], [
        ['4', '1000'], ['17', '1000', '1', '14'], ['4', '1000'], ['17', '1000', '0'],
        ['4', '1008'], ['17', '1001', '3'], ['4', '1001'], ['17', '1001', '0'],
    ])


def ipv6_icrc(packet):
    """scapy computes the ICRC over IPv4 only. It dissects this one, and we apply the masks."""
    ip = packet.payload.copy()
    ip.tc, ip.fl, ip.hlim, ip[UDP].chksum = 0xff, 0xfffff, 0xff, 0xffff
    ip[BTH].fecn, ip[BTH].becn, ip[BTH].resv6 = 1, 1, 0x3f
    return zlib.crc32(b'\xff' * 8 + bytes(ip)[:-4]).to_bytes(4, 'little')


@test(cases=FAMILIES)
def scapy_agrees_with_the_icrc(family):
    packets = rdpcap(f'{captures()}/{family}.pcap')
    equal(len(packets), 8)
    for packet in packets:
        sent = packet.original
        if IP in packet:
            rebuilt = Ether(sent)
            del rebuilt[BTH].icrc
            equal(bytes(rebuilt), sent)
        else:
            equal(ipv6_icrc(packet), sent[-4:])


@test(cases={kind: (kind,) for kind in ('ipv4', 'ipv6', 'v1')})
def tshark_sees_each_action_in_line(kind):
    def psns(condition):
        return [int(psn or -1) for psn in run(
            'tshark', '-r', f'{captures()}/inline-{kind}.pcap', '-o', 'ip.check_checksum:TRUE',
            '-o', 'udp.check_checksum:TRUE', '-Y', condition, '-T', 'fields',
            '-e', 'infiniband.bth.psn').stdout.splitlines()]
    udp = kind != 'v1'
    # The requests follow a NAK and a CNP. 8 is no longer RoCE, 12 is reordered, 15 is a ghost.
    equal(psns('eth'), [1, *[0] * udp, 1, 2, 3, 4, 5, 6, 7, -1, 9, 10, 11, 11, 13, 14, 12, 16, 15])
    equal(psns(' || '.join((
        'infiniband.aeth.syndrome == 0x63 && infiniband.bth.psn == 1',
        'infiniband.bth.opcode == 0x81 && infiniband.bth.destqp >= 30',
        'ip.dsfield.ecn == 3 || ipv6.tclass.ecn == 3',
        'udp.checksum == 0xdead && udp.checksum.status == 0', 'ip.checksum.status == 0',
        'eth.type == 0x88b5', 'infiniband.bth.destqp == 0', 'infiniband.bth.p_key == 0x8000'))),
        [1, *[0, 2, 6] * udp, *[7] * (kind == 'ipv4'), -1, 9, 10])


@test()
def scapy_finds_a_bad_icrc_only_where_one_was_asked_for():
    bad = []
    for packet in rdpcap(f'{captures()}/inline-ipv4.pcap'):
        rebuilt = Ether(packet.original)
        if BTH in rebuilt:
            del rebuilt[BTH].icrc
            bad += [packet[BTH].psn] * (bytes(rebuilt) != packet.original)
    equal(bad, [4, 5])
