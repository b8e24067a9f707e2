# SPDX-License-Identifier: GPL-2.0
"""These tests run in the box of "lab --nodes 2 --inline", with the arguments of guest/."""

import sys

from lib import ktap, machine
from lib.ktap import defer


def begin():
    machine.reset()
    machine.write(machine.DEBUGFS / 'rules', 'watch eth0\nwatch eth1')
    defer(machine.write, machine.DEBUGFS / 'rules', 'flush\nunwatch eth0\nunwatch eth1')


machine.faults_off = '--without-faults' in sys.argv
patterns = [word for word in sys.argv[1:] if word != '--without-faults']
tests = [t for t in ktap.load('box', ['nodes'], patterns) if t.fault or not machine.faults_off]
sys.exit(ktap.run(tests, begin, machine.check_kernel_log, machine.faults_off))
