# SPDX-License-Identifier: GPL-2.0
"""This module runs tcpdump in the guest."""

import os
import signal
import socket
import subprocess

from lib.ktap import require, wait_until
from lib.lab import scratch
from lib.shell import start

DISCARD_PORT = 9


def wait_for_tcpdump(messages):
    """Reads tcpdump's standard error until it has begun to capture."""
    while 'listening' not in (line := messages.readline()):
        require(line, 'tcpdump did not start')


class Sniffer:
    def __init__(self, interface, *options):
        self.path = scratch() / f'{interface}.pcap'
        self._tcpdump = start('tcpdump', '-Z', 'root', '-i', interface, '-s', 160, '-B', 32768,
                              '-U', *options, '-w', self.path, 'udp or ether proto 0x8808',
                              stderr=subprocess.PIPE)
        wait_for_tcpdump(self._tcpdump.stderr)

    def stop(self):
        """Returns the file, once a datagram sent after all the traffic is in it."""
        mark = os.urandom(16)
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(mark, ('192.0.2.2', DISCARD_PORT))
        wait_until(lambda: mark in self.path.read_bytes(), 'tcpdump to catch up')
        self._tcpdump.send_signal(signal.SIGINT)
        said = self._tcpdump.communicate()[1]
        require('\n0 packets dropped by kernel' in said, f'tcpdump dropped packets: {said}')
        return self.path
