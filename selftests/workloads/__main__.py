# SPDX-License-Identifier: GPL-2.0
"""These tests run in the guest that host/long_workloads.py boots."""

import os
import sys

from lib import ktap, machine

if not os.path.ismount('/run/lab'):
    sys.exit('these tests change the whole machine: run them with "make test-full"')
sys.exit(ktap.run(ktap.load('workloads', ('phases', 'shipped'), sys.argv[1:]),
                  after=machine.check_kernel_log))
