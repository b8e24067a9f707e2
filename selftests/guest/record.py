# SPDX-License-Identifier: GPL-2.0
"""Captures a forged RNR NAK and an altered PSN on the bridge, for host/decoders.py."""

import subprocess

from lib import machine
from lib.shell import start
from lib.traffic import Traffic

for family in 'ipv4', 'ipv6':
    traffic = Traffic(family == 'ipv6', ops='send', size=40, traffic_class=0x68)
    tcpdump = start('ip', 'netns', 'exec', 'fabric', 'tcpdump', '-Z', 'root', '-i', 'port0',
                    '-c', 8, '--immediate-mode', '-w', f'/out/{family}.pcap', 'udp port 4791',
                    stderr=subprocess.PIPE)
    while 'listening' not in (line := tcpdump.stderr.readline()):
        assert line, 'tcpdump did not start'
    machine.arm(f'{traffic.server} rnr timer 1.28ms times 1',
                f'{traffic.client} psn +1 corrupt psn by 7')
    traffic.send(2)
    assert tcpdump.wait(60) == 0
