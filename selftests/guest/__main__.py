# SPDX-License-Identifier: GPL-2.0
"""These tests need the module. They run in the lab, or with --area on this machine itself."""

import argparse
import os
import sys

from lib import hot_files, ktap, machine, standalone
from lib.subsets import OF_THE_PLANES, SUBSETS

# The tests that take things apart come last.
LAST = ('sites', 'cm', 'nvme', 'survival', 'teardown')
MODULES = (*ktap.modules_beside(__file__, but=(*LAST, 'torture')), *LAST)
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
             'predict', 'wire'),
}
AREAS['controller'] = set(MODULES).difference(*AREAS.values())

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--full', action='store_true', help='only the long tests')
parser.add_argument('--subset', choices=SUBSETS, help='only these tests: see lib/subsets.py')
parser.add_argument('--without-faults', action='store_true',
                    help='only the tests of faults, which must fail with their rules switched off')
parser.add_argument('--torture', action='store_true', help='end with the torture test')
parser.add_argument('--area', choices=sorted(AREAS),
                    help='run the tests of this area outside the lab, as kselftest does')
parser.add_argument('--list', metavar='KERNEL',
                    help='name the tests that this kernel of the lab would run, and run none')
parser.add_argument('patterns', nargs='*')
options = parser.parse_args()
is_in_lab = 'RDMAFAULT_KO' in os.environ and os.path.ismount('/run/lab')
if not (is_in_lab or options.area or options.list):
    sys.exit('these tests load and unload modules: run them in the lab with "make test", or on '
             'this machine with "make -C selftests run_tests"')

machine.faults_off = options.without_faults
modules = [name for name in MODULES if not options.area or name in AREAS[options.area]]
if options.subset == 'sample':
    # The debug kernel takes seconds to import the other modules, which have nothing in the sample.
    modules = [name for name in modules if name in OF_THE_PLANES]
tests = ktap.load('guest', [*modules, *['torture'] * options.torture], options.patterns)
# Outside the lab, allocation failures and leak scans would affect the whole machine.
is_debug = options.list == 'debug' if options.list else machine.IS_DEBUG_KERNEL and not options.area
tests = [t for t in tests if (is_debug or not t.debug_only) and
         (t.fault or not options.without_faults)]
subset = {t.name for t in SUBSETS[options.subset](tests)} if options.subset else None
tests = [t for t in tests if (t.full == options.full if subset is None or t.module == 'torture'
                              else t.name in subset)]
if options.list:
    sys.stdout.writelines(f'{t.name}\n' for t in tests)
    sys.exit()
if options.area:
    # A module may import tests of another area along with their helpers.
    tests = [t for t in tests if t.module in AREAS[options.area]]
    sys.exit(standalone.run_tests(tests, options.without_faults))
hot_files.keep_in_memory()
sys.exit(ktap.run(tests, machine.reset, machine.check_kernel_log, options.without_faults))
