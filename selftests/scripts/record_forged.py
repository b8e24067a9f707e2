# SPDX-License-Identifier: GPL-2.0
"""
This script records captures for host/decoders.py. They show a forged RNR NAK and an altered PSN on
the bridge, and what each other action does to frames in line.
"""

import subprocess
import time

from lib import machine, places
from lib.frames import SEND, Rig, ack, roce, write_pcap
from lib.shell import start
from lib.sniffer import wait_for_tcpdump
from lib.traffic import Traffic

for family in 'ipv4', 'ipv6':
    traffic = Traffic(family == 'ipv6', ops='send', size=40, traffic_class=0x68)
    tcpdump = start('ip', 'netns', 'exec', 'fabric', 'tcpdump', '-Z', 'root', '-i', 'port0',
                    '-c', 8, '--immediate-mode', '-w', f'/out/{family}.pcap', 'udp port 4791',
                    stderr=subprocess.PIPE)
    wait_for_tcpdump(tcpdump.stderr)
    machine.arm(f'{traffic.server} rnr timer 1.28ms times 1',
                f'{traffic.client} psn +1 corrupt psn by 7')
    traffic.send(2)
    assert tcpdump.wait(60) == 0

rig = Rig()
places.watch('in', 'out')
time.sleep(0.11)
for qpn, kind in enumerate(('ipv4', 'ipv6', 'v1'), 20):
    rig.forth(roce(0, SEND, qpn, 0, kind=kind))
    rig.back(ack(qpn + 10, 0, kind=kind))
    # Each PSN from 1 gets one action. An action leaves alone a kind of frame to which it does not
    # apply.
    actions = ('nak operation times 1', 'ecn', 'cnp', 'corrupt icrc', 'corrupt payload',
               'corrupt udp_csum', 'corrupt ip_csum', 'corrupt ethertype', 'corrupt qpn',
               'corrupt pkey', 'duplicate', 'reorder 2 within 60s', 'delay 1ms', 'delay 0ms',
               'ghost 3s')
    places.arm_in_line(*(f'netdev in rqpn {qpn} psn {psn} {action}'
                         for psn, action in enumerate(actions, 1)))
    rig.a.send(roce(0, SEND, qpn, 1, kind=kind))
    frames = rig.a.receive()
    rig.a.send(*(roce(0, SEND, qpn, psn, kind=kind) for psn in range(1, 17)))
    write_pcap(f'/out/inline-{kind}.pcap', frames + rig.a.receive(kind != 'v1') + rig.b.receive(17))
