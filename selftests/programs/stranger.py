# SPDX-License-Identifier: GPL-2.0
"""
stranger.py FAMILY-ID GROUP-ID

Tries each of the module's interfaces without the controller. It prints a line once it has tried to
subscribe, waits for a line, and then prints what it got, as JSON.
"""

import contextlib
import json
import os
import socket
import struct
import sys

NETLINK_GENERIC, SOL_NETLINK, ADD_MEMBERSHIP = 16, 270, 1
REQUEST, DUMP, ERROR = 0x1, 0x300, 2
COMMANDS = range(1, 16)
FILES = (*(f'/sys/kernel/debug/rdmafault/{name}'
           for name in ('rules', 'lease', 'qps', 'capture', 'limits')),
         '/sys/kernel/tracing/trace')


def netlink():
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC)


def is_answered(family, command, flags):
    with netlink() as sock:
        sock.send(struct.pack('IHHIIBBH', 20, family, REQUEST | flags, 1, 0, command, 1, 0))
        return struct.unpack_from('IH', sock.recv(1 << 16))[1] != ERROR


def succeeds(function, *arguments):
    with contextlib.suppress(OSError):
        function(*arguments)
        return True
    return False


family, group = map(int, sys.argv[1:])
events = netlink()
events.bind((0, 0))
succeeds(events.setsockopt, SOL_NETLINK, ADD_MEMBERSHIP, group)
print(flush=True)
input()
print(json.dumps({
    'events': succeeds(events.recv, 1 << 16, socket.MSG_DONTWAIT),
    'commands': [command for command in COMMANDS for flags in (0, DUMP)
                 if is_answered(family, command, flags)],
    'files': [path for path in FILES
              if any(succeeds(os.open, path, mode) for mode in (os.O_RDONLY, os.O_WRONLY))],
    'parameters': succeeds(os.open, '/sys/module/rdmafault/parameters/max_rules', os.O_WRONLY),
    'mount': not os.system('mount -t debugfs none /mnt 2> /dev/null')}))
