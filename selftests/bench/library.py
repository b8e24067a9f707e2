# SPDX-License-Identifier: GPL-2.0
"""What the library adds to a post or a poll, in instructions, counted by single steps."""

import sys

from lib.lab import lab
from lib.shell import ROOT

SCRIPT = '''
from lib import cost, ktap
with ktap.cleanups:
    cost.print_table()
'''


def main():
    print(lab('--no-module', '--cpus', 1, '--', sys.executable, '-Bc', SCRIPT,
              cwd=ROOT / 'selftests').stdout, end='')
