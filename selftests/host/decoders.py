# SPDX-License-Identifier: GPL-2.0
"""Other people's decoders, on the packets that we forge and alter."""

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
    """guest/record.py says what is in them."""
    lab('--out', _folder.name, '--', sys.executable, '-B', '-m', 'guest.record',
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
