# SPDX-License-Identifier: GPL-2.0
"""The workloads change the whole machine for good, so their tests have a guest of their own."""

from lib.ktap import test
from lib.shell import ROOT, rdmafault


@test(limit=2500)
def workloads_pass_on_the_debug_kernel():
    """The guest's tests judge the kernel's log, because one of them expects a warning."""
    rdmafault('lab', '--kernel', 'debug', '--cpus', 1, '--timeout', '40m', '--',
              '/usr/bin/python3', '-B', '-m', 'workloads', cwd=ROOT / 'selftests')
