# SPDX-License-Identifier: GPL-2.0
"""What the built files ask of the system that they run on. long_debian11.py runs them there."""

import re

from lib.ktap import equal, test
from lib.shell import CONTROLLER, run

LIBRARY = CONTROLLER.with_name('librdmafault.so')


def newer_than(file, family, *oldest):
    """Returns the symbols of the family that the file needs, and that came after that version."""
    needed = re.findall(rf' [Uw] (\w+@{family}_([\d.]+))$', run('nm', '-D', file).stdout, re.M)
    assert needed, f'{file} needs nothing of {family}'
    return [symbol for symbol, version in needed if tuple(map(int, version.split('.'))) > oldest]


@test()
def controller_needs_nothing_newer_than_rhel_9():
    equal(newer_than(CONTROLLER, 'GLIBC', 2, 34), [])
    equal(newer_than(CONTROLLER, 'JSONC', 0, 14), [])
    equal(newer_than(CONTROLLER, 'ZLIB', 1, 2, 11), [])


@test()
def library_needs_nothing_newer_than_rhel_9():
    equal(newer_than(LIBRARY, 'GLIBC', 2, 34), [])
