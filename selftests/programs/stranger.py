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
import sys

import genetlink

COMMANDS = range(1, 16)
FILES = (*(f'/sys/kernel/debug/rdmafault/{name}'
           for name in ('rules', 'lease', 'qps', 'capture', 'limits')),
         '/sys/kernel/tracing/trace')


def ask(family, command, flags):
    with genetlink.connect() as sock:
        genetlink.send(sock, family, command, flags)
        genetlink.receive(sock)


def succeeds(function, *arguments):
    with contextlib.suppress(OSError):
        function(*arguments)
        return True
    return False


family, group = map(int, sys.argv[1:])
events = genetlink.connect()
succeeds(genetlink.subscribe, events, group)
print(flush=True)
input()
print(json.dumps({
    'events': succeeds(events.recv, 1 << 16, socket.MSG_DONTWAIT),
    'commands': [command for command in COMMANDS for flags in (0, genetlink.DUMP)
                 if succeeds(ask, family, command, flags)],
    'files': [path for path in FILES
              if any(succeeds(os.open, path, mode) for mode in (os.O_RDONLY, os.O_WRONLY))],
    'parameters': succeeds(os.open, '/sys/module/rdmafault/parameters/max_rules', os.O_WRONLY),
    'mount': not os.system('mount -t debugfs none /mnt 2> /dev/null')}))
