# SPDX-License-Identifier: GPL-2.0
"""The time of changes to many rules, under ordinary emulation. cost.py counts the instructions.

The last row, which has no rules, shows how fast the host is.
"""

import sys

from lib.lab import lab
from lib.shell import ROOT


def main():
    print(lab('--timeout', '10m', '--cpus', '1', '--memory', '4G', '--no-module', '--',
              sys.executable, '-Bm', 'cost.control', cwd=ROOT / 'selftests').stdout, end='')
