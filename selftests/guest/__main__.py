# SPDX-License-Identifier: GPL-2.0
"""These tests need the module. They run in the lab, or with --area on this machine itself."""

import argparse
import os
import sys

from lib import hot_files, ktap, machine, standalone

# The tests that take things apart come last.
LAST = ('sites', 'cm', 'nvme', 'survival', 'teardown')
APART = ('torture', 'measure', 'record', 'record_healthy')
MODULES = (*ktap.modules_beside(__file__, but=(*LAST, *APART)), *LAST)
OF_THE_PLANES = ('errors', 'fabric', 'held', 'inline', 'links', 'nvme', 'teardown', 'verbs', 'wire')
# Each area is an entry of TEST_PROGS in the Makefile. "controller" has every other module.
AREAS = {
    'counters': ('capture', 'diagnose', 'diagnose_fabric', 'drivers', 'events', 'export', 'health',
                 'mixes', 'pfc_counters', 'queries', 'scopes', 'top', 'tracing', 'tracking',
                 'watch'),
    'library': ('library', 'library_profile', 'one_stop', 'targets', 'unmodified'),
    'rules': ('bystanders', 'ending', 'files', 'limits', 'selection', 'triggers'),
    'scenario': ('catalogue', 'catalogue_clusters', 'catalogue_verbs', 'evidence', 'recovery',
                 'scenario', 'scenario_planes', 'scenario_switches', 'sweep', 'sweep_resume',
                 'replay', 'walkthrough'),
    'ulp': ('cm', 'nvme', 'sites', 'survival', 'teardown'),
    'verbs': ('check', 'check_standins', 'compare', 'errors', 'held', 'links', 'programs',
              'standins', 'uncounted', 'verbs'),
    'wire': ('dcqcn', 'fabric', 'ingress', 'inline', 'integrity', 'many_cores', 'nic', 'pfc',
             'wire'),
}
AREAS['controller'] = set(MODULES).difference(*AREAS.values())

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--full', action='store_true', help='only the long tests')
parser.add_argument('--sampled', action='store_true',
                    help='count all but a sample among the long tests')
parser.add_argument('--without-faults', action='store_true',
                    help='only the tests of faults, which must fail with their rules switched off')
parser.add_argument('--torture', action='store_true', help='end with the torture test')
parser.add_argument('--area', choices=sorted(AREAS),
                    help='run the tests of this area outside the lab, as kselftest does')
parser.add_argument('patterns', nargs='*')
options = parser.parse_args()
if not options.area and not ('RDMAFAULT_KO' in os.environ and os.path.ismount('/run/lab')):
    sys.exit('these tests load and unload modules: run them in the lab with "make test", or on '
             'this machine with "make -C selftests run_tests"')

machine.faults_off = options.without_faults


def sample(tests):
    """Returns one case of each test of the two planes, and one more on siw."""
    return {t.name for t in {
        (t.name.partition('[')[0], t.debug_only): t for t in tests
        if not (t.full or t.slow_on_debug) and t.name.partition('.')[0] in OF_THE_PLANES}.values()}


def is_wanted(t):
    # Outside the lab, allocation failures and leak scans would affect the whole machine.
    if t.debug_only and (options.area or not machine.IS_DEBUG_KERNEL):
        return False
    if options.without_faults:
        return t.fault and t.full == options.full
    if t.name.startswith('torture.') or not options.sampled:
        return t.full == options.full
    if t.full:
        return options.full and (t.debug_only or options.patterns)
    return not options.full if t.name in sampled else options.full


modules = [name for name in MODULES if not options.area or name in AREAS[options.area]]
if options.sampled and not (options.full or options.without_faults):
    # The debug kernel takes seconds to import the other modules, which have nothing in the sample.
    modules = [name for name in modules if name in OF_THE_PLANES]
tests = ktap.load('guest', [*modules, *['torture'] * options.torture], options.patterns)
sampled = sample(tests)
tests = list(filter(is_wanted, tests))
if options.area:
    # A module may import tests of another area along with their helpers.
    tests = [t for t in tests if t.name.partition('.')[0] in AREAS[options.area]]
    sys.exit(standalone.run_tests(tests, options.without_faults))
hot_files.keep_in_memory()
sys.exit(ktap.run(tests, machine.reset, machine.check_kernel_log, options.without_faults))
