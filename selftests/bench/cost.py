# SPDX-License-Identifier: GPL-2.0
"""What the module costs, in instructions, beside netem and nftables. The guest runs cost/."""

import sys

from lib.lab import build_module, lab
from lib.shell import ROOT


def main():
    modules, _ = build_module('6.12', ROOT / 'selftests/modules')
    print(lab('--timeout', '40m', '--icount', '--memory', '4G', '--no-module', '--module',
              modules / 'consumer.ko', '--', sys.executable, '-Bm', 'cost',
              modules / 'stopwatch.ko', cwd=ROOT / 'selftests').stdout, end='')
