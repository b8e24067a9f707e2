# SPDX-License-Identifier: GPL-2.0
"""The workloads change the whole machine for good, so their tests have a guest of their own."""

from lib.ktap import test
from lib.lab import lab
from lib.shell import ROOT


@test(limit=2500)
def workloads_pass_on_the_debug_kernel():
    lab('--kernel', 'debug', '--cpus', 1, '--timeout', '40m', '--', '/usr/bin/python3', '-B', '-m',
        'workloads', cwd=ROOT / 'selftests')
