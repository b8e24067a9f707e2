# SPDX-License-Identifier: GPL-2.0
"""
A test states here what it needs of the machine. The lab has everything, so nothing skips there.
On any other machine, lib/standalone.py records what is lacking before the first test.
"""

import contextlib
import re

from lib.ktap import Skip

in_lab = True
# Each maps the name of something that the machine lacks to the reason for the skip.
lacking = {}
lacking_programs = {}
# These undo what several tests share. They never run in the lab, whose guest is thrown away.
undo = contextlib.ExitStack()


def need(*names):
    for name in names:
        if name in lacking:
            raise Skip(lacking[name])


def need_programs(command):
    """Looks at every word, because a command may start a program through a shell or a wrapper."""
    if lacking_programs:
        for word in re.findall(r'[\w-]+', ' '.join(map(str, command))):
            if word in lacking_programs:
                raise Skip(lacking_programs[word])


def need_lab(reason):
    """Skips a test that would disturb the rest of a machine, or that the rest would disturb."""
    if not in_lab:
        raise Skip(f'this test runs only in the lab, because {reason}')
