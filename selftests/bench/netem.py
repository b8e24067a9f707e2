# SPDX-License-Identifier: GPL-2.0
"""Goodput under loss, and how late held packets leave, beside netem. See scripts/measure.py."""

import json
import statistics
import sys

from lib.lab import lab
from lib.shell import ROOT

BAR = 40


def measured(what):
    """By instruction count, so that the host's load does not show."""
    return json.loads(lab('--timeout', '40m', '--icount', '--', sys.executable, '-B', '-m',
                          'scripts.measure', what, cwd=ROOT / 'selftests').stdout)


def draw_goodput():
    rates = measured('goodput')
    best = max(statistics.mean(runs) for tools in rates.values() for runs in tools.values())
    print('Goodput of 64 KiB WRITEs, in MB/s of guest time: mean and standard error')
    for loss, tools in rates.items():
        means = {tool: (statistics.mean(runs), statistics.stdev(runs) / len(runs) ** 0.5)
                 for tool, runs in tools.items()}
        for tool, (mean, error) in means.items():
            print(f'{loss + "%" if tool == "netem" else "":>6} {tool:10}'
                  f'{"#" * round(BAR * mean / best):{BAR}} {mean:6.1f} +- {error:.1f}')


def print_lateness():
    print(f'\nRelease after the time asked for, in us\n{"":18}{"LEAST":>8}{"MEDIAN":>8}{"P99":>8}'
          f'{"IN ORDER":>10}')
    for name, (late, ordered) in measured('lateness').items():
        late = sorted(1e6 * seconds for seconds in late)
        print(f'{name:18}{late[0]:8.0f}{statistics.median(late):8.0f}'
              f'{late[len(late) * 99 // 100]:8.0f}{"yes" if ordered else "NO":>10}')


def main():
    draw_goodput()
    print_lateness()
