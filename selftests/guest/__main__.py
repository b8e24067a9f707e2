# SPDX-License-Identifier: GPL-2.0
"""The tests that need the module. They run in the lab, never on the machine itself."""

import argparse
import os
import sys

from lib import ktap

# The tests that take things apart come last.
LAST = ('nvme', 'survival', 'teardown')
APART = ('torture', 'measure', 'measure_cost', 'record')
MODULES = (*ktap.modules_beside(__file__, but=(*LAST, *APART)), *LAST)
OF_THE_PLANES = ('fabric', 'inline', 'nvme', 'teardown', 'verbs', 'wire')

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--full', action='store_true', help='only the long tests')
parser.add_argument('--sampled', action='store_true',
                    help='count all but a sample among the long tests')
parser.add_argument('--without-faults', action='store_true',
                    help='only the tests of faults, which must fail with their rules switched off')
parser.add_argument('--torture', action='store_true', help='only the torture test')
parser.add_argument('patterns', nargs='*')
options = parser.parse_args()
if 'RDMAFAULT_KO' not in os.environ:
    sys.exit('these tests load and unload modules: run them with selftests/run.py')

from lib import machine  # noqa: E402

machine.faults_off = options.without_faults


def sample(tests):
    """One case of each test of the two planes, and one more on siw."""
    return {t.name for t in {
        (t.name.partition('[')[0], t.debug_only): t for t in tests
        if not (t.full or t.slow_on_debug) and t.name.partition('.')[0] in OF_THE_PLANES}.values()}


def is_wanted(t):
    if t.debug_only and not machine.IS_DEBUG_KERNEL:
        return False
    if options.without_faults:
        return t.fault and t.full == options.full
    if options.torture or not options.sampled:
        return t.full == options.full
    if t.full:
        return options.full and (t.debug_only or options.patterns)
    return not options.full if t.name in sampled else options.full


tests = ktap.load('guest', ['torture'] if options.torture else MODULES, options.patterns)
sampled = sample(tests)
sys.exit(ktap.run(list(filter(is_wanted, tests)), machine.reset, machine.check_kernel_log,
                  options.without_faults))
