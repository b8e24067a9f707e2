# SPDX-License-Identifier: GPL-2.0
"""The tests that need the module. They run in the lab, never on the machine itself."""

import argparse
import os
import sys

from lib import ktap

# The tests that take things apart come last, and two modules hold none.
LAST = ('nvme', 'survival', 'teardown')
MODULES = (*ktap.modules_beside(__file__, but=(*LAST, 'measure', 'record')), *LAST)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--full', action='store_true', help='only the long tests')
parser.add_argument('--without-faults', action='store_true',
                    help='only the tests of faults, which must fail with their rules switched off')
parser.add_argument('patterns', nargs='*')
options = parser.parse_args()
if 'RDMAFAULT_KO' not in os.environ:
    sys.exit('these tests load and unload modules: run them with selftests/run.py')

from lib import machine  # noqa: E402

machine.faults_off = options.without_faults


def is_wanted(t):
    if options.without_faults:
        return t.fault and not (t.full or t.debug_only)
    if not machine.IS_DEBUG_KERNEL:
        return t.full == options.full and not t.debug_only
    if t.full:
        return options.full and (t.debug_only or options.patterns)
    return t.slow_on_debug == options.full


tests = list(filter(is_wanted, ktap.load('guest', MODULES, options.patterns)))
sys.exit(ktap.run(tests, machine.reset, machine.check_kernel_log, options.without_faults))
