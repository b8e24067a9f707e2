# SPDX-License-Identifier: GPL-2.0
"""This module drives the commands that run until they are stopped, and reads what they write."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

from lib.ktap import equal, wait_until
from lib.lab import scratch
from lib.needs import need
from lib.shell import CONTROLLER, PROGRAMS, rdmafault, run, start

# This process name fills the 15 bytes that the kernel keeps. Its last byte is half a character.
HOSTILE_NAME = b'"\\\n\x1b[2J$(:)<b>\xc3'
HOSTILE_TEXT = HOSTILE_NAME.decode(errors='replace')


def hostile_traffic():
    """Returns a link to the traffic program that is named HOSTILE_NAME."""
    path = scratch() / os.fsdecode(HOSTILE_NAME)
    path.symlink_to(PROGRAMS / 'traffic')
    return path


def start_command(*arguments, **options):
    """
    Returns when the command sleeps in ppoll(), which it does only after it has begun to listen.
    """
    need('x86_64')
    process = start(CONTROLLER, *arguments, **options)
    wait_until(lambda: process.poll() is not None or
               Path(f'/proc/{process.pid}/syscall').read_text().startswith('271 '), 'its start')
    return process


def unload_while_in_use():
    """A dump that is under way holds the module for a moment."""
    wait_until(lambda: not run('rmmod', 'rdmafault', status=None).returncode, 'rmmod')


class Watch:
    def __init__(self, *arguments, flags=('-j',)):
        self.folder = scratch()
        self.process = start_command(*flags, 'watch', '--snapshots', self.folder, *arguments,
                                     stderr=subprocess.PIPE)

    def next(self):
        return json.loads(self.process.stdout.readline())

    def stop_for_text(self, status=0):
        """The command judges what has happened up to the signal."""
        self.process.send_signal(signal.SIGINT)
        said, self.warnings = self.process.stdout.read(), self.process.stderr.read()
        equal(self.process.wait(), status, said + self.warnings)
        return said

    def stop(self, status=0):
        return [json.loads(line) for line in self.stop_for_text(status).splitlines()]


def parse_metrics(text):
    """Returns a dict from (name without the prefix, labels) to the value."""
    def unescape(value):
        return re.sub(r'\\(.)', lambda match: '\n' if match[1] == 'n' else match[1], value)
    return {(name, frozenset((key, unescape(value)) for key, value in
                             re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels))): float(number)
            for name, labels, number in re.findall(r'^rdmafault_(\w+)(.*) (\S+)$', text, re.M)}


def metrics(*arguments):
    return parse_metrics(rdmafault('export', *arguments).stdout)


def only(samples, name, **labels):
    """Returns the value of the one series that has these labels."""
    wanted = {(key, str(value)) for key, value in labels.items()}
    found = [value for key, value in samples.items() if key[0] == name and wanted <= key[1]]
    equal(len(found), 1, f'series of {name} with {labels}')
    return found[0]
