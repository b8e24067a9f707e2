# SPDX-License-Identifier: GPL-2.0
"""The tests that need the module. They run in the lab, never on the machine itself."""

import argparse
import os
import sys

from lib import ktap

MODULES = ('wire', 'selection', 'triggers', 'tracking', 'files', 'controller', 'events', 'limits',
           'verbs', 'programs', 'tracing', 'sweep', 'nvme', 'survival', 'teardown')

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
debug = machine.IS_DEBUG_KERNEL
tests = [t for t in ktap.load('guest', MODULES, options.patterns)
         if (t.full or (t.slow_on_debug and debug)) == options.full and
         (t.fault or not options.without_faults) and (debug or not t.debug_only)]
sys.exit(ktap.run(tests, machine.reset, machine.check_kernel_log, options.without_faults))
