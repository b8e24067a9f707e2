# SPDX-License-Identifier: GPL-2.0
"""The suites of each target of the Makefile. run.py runs them."""

import sys
from dataclasses import dataclass
from pathlib import Path

from lib.lab import build_module
from lib.shell import CONTROLLER, run

HERE = Path(__file__).resolve().parent
PYTHON = (sys.executable, '-B', '-m')

# A second emulated CPU makes a guest much dearer, so only the tests about races get one.
# The debug kernel finds locking errors on one CPU too, so it needs two for fewer tests.
RACES = {'6.12': r'(errors|held|integrity|nvme|teardown|verbs)\.|library\.thread',
         'debug': r'(held|teardown)\.'}
# Every guest of the debug kernel ends with one of these tests, which speaks for those before it, or
# with the torture test, which includes it.
LEAK_CHECK = r'teardown\.nothing_has_leaked$'
LONG_LEAK_CHECK = r'teardown\.nothing_has_leaked_in'

# The tables below divide the long tests. A row has a name, the estimated minutes while three suites
# share two cores, a pattern for the start of the tests' names, and options. A test belongs to the
# first row that it matches, and the last row takes all that are left.
LONG = (
    # The first two compare times and rates with fixed figures, so their guests' clocks count
    # instructions, and do not show the host's load.
    ('timed', 6, r'dcqcn\.(senders|shares|changed)|nic\.(status_12_comes|lost_packet|rnr_waits)|'
     r'library_profile\.fault_at_verbs', {'icount': True}),
    ('incidents 1', 20, r'incidents\.(shared|late|micro)', {'icount': True}),
    ('races', 6, r'cm\.|pfc\.(unloading|paused_datagram)|standins\.(threads|open_batch)|'
     r'many_cores\.(each_cpu|port)', {'cpus': 2}),
    ('incidents 2', 21, r'incidents\.', {}),
    ('survival', 5, r'survival\.', {}),
    ('check', 6, 'check', {}),
    ('replay', 19, r'(connects|replay)\.', {}),
    ('seeds', 18, r'(integrity|mixes)\.', {}),
    ('scenarios', 14, 'catalogue|evidence|one_stop|recovery|scenario|sweep|walkthrough', {}),
    ('programs', 19, 'compare|diagnose|logs', {}),
    ('standins', 14, r'(limits|standins)\.', {'memory': '8G'}),
    ('others', 15, '', {}))
ON_DEBUG = (
    # Documentation/defects.md describes this warning. The test itself fails on any other.
    ('sweep', 13, r'sweep\.nvme', {'known_warning': 'nvme_rdma_submit_async_event'}),
    ('races', 12, RACES['debug'], {'cpus': 2}),
    ('a-l', 18, '[a-l]', {}),
    ('m-z', 18, '', {}))
WITHOUT_FAULTS = (('a-l', 10, '[a-l]', {}), ('m-z', 15, '', {}))
# Tests that need the same packages or the same baseline share a suite, which makes them once.
ON_THE_HOST = (
    ('nodes', 18, r'long_check\.|long_lab\.(three_nodes|nic_reaches)|long_playbook\.three_hosts',
     {'guests': 3, 'cpus': 3}),
    ('debian11 packages', 12, r'long_debian11\.(?!selftests)', {'uses': 'debian11-tree'}),
    ('debian11 1', 9, r'long_debian11\..*\[[a-r]', {'uses': 'debian11-tree'}),
    ('debian11 2', 16, r'long_debian11\.', {'uses': 'debian11-tree'}),
    ('vendor', 18, r'long_install\.(dkms|lab)|long_playbook\.module', {}),
    ('deb', 20, r'long_install\.|long_playbook\..*\[deb', {}),
    ('rpm', 20, r'long_rpm\.|long_playbook\..*\[rpm', {}),
    ('playbook', 11, 'long_playbook', {}),
    ('rdma-core', 5, r'long(_library)?\.rdma_core', {}),
    ('sanitizers', 8, r'long_library\.', {'cpus': 2}),
    ('planted 1', 14, r'long_sweep\.(finds|failure|one_cause|frozen)', {}),
    ('planted 2', 9, r'long_sweep\.', {}),
    ('workloads', 10, r'long_workloads\.', {}),
    ('fuzz', 17, r'long_(fuzz|logs)\.', {}),
    ('defects', 19, r'long_defects\.', {}),
    ('lab kernels', 11, r'long_(kernels|kselftest|lab_kernels)\.', {}),
    ('others', 14, '', {'cpus': 2}))


@dataclass
class Suite:
    name: str
    arguments: tuple
    guests: int = 0
    cpus: int = 1
    minutes: int | None = None
    # If this is set, the suite starts last, and when at most this many others are still running.
    last_beside: int | None = None
    # Two suites that rewrite the same files give the same name here, and do not run together.
    uses: str | None = None
    known_warning: str | None = None

    def command(self):
        return self.arguments

    def is_empty(self):
        return False


@dataclass
class GuestSuite(Suite):
    """Its arguments are those of guest/__main__.py."""

    guests: int = 1
    kernel: str = '6.12'
    memory: str = '2G'
    timeout: str = '45m'
    icount: bool = False

    def command(self):
        folder, _ = build_module(self.kernel, HERE / 'modules')
        return (CONTROLLER, 'lab', '--kernel', self.kernel, '--memory', self.memory,
                '--timeout', self.timeout, '--cpus', str(self.cpus), *['--icount'] * self.icount,
                # This finds a use after free where there is no KASAN.
                *['--append=slub_debug=FZP'] * (self.kernel == '5.10'),
                '--module', folder / 'consumer.ko', '--module', folder / 'bindable.ko',
                '--module', folder / 'standin.ko', '--', *PYTHON, 'guest', *self.arguments)

    def is_empty(self):
        return not run(*PYTHON, 'guest', '--list', self.kernel, *self.arguments, cwd=HERE).stdout


def host(name, group, only, **options):
    return Suite(name, (*PYTHON, 'host', group, only), **options)


def guest(name, kernel, *arguments, **options):
    return GuestSuite(name, arguments, kernel=kernel, **options)


def box(name, *arguments, **options):
    return Suite(name, (CONTROLLER, 'lab', '--nodes', '2', '--inline', '--timeout', '30m', '--',
                        *PYTHON, 'box', *arguments), guests=3, cpus=2, **options)


def both(start, only):
    """Returns a pattern for the names that start with the first, and contain the second."""
    return f'^(?={start}).*(?:{only})'


def divide(table, only, always='(?!)'):
    """Yields each row's name, pattern and options. What matches 'always' is in every row."""
    taken = '(?!)'
    for name, minutes, start, options in table:
        yield name, both(f'(?!{taken})(?:{start})|{always}', only), {'minutes': minutes, **options}
        taken += f'|{start}'


def of_lint(_, only):
    return [host('lint', 'lint', only)]


def of_check(kernels, only):
    return [*of_lint(kernels, only), host('host', 'native', only),
            Suite('unit', (HERE / 'unit/.build/unit', only))]


def of_test(kernels, only):
    """The box needs three guests at once, so it comes first. The longest suites follow."""
    sample, races = ('--subset', 'sample'), RACES['6.12']
    return [box('box', only),
            # A scan for leaks takes five seconds for each gigabyte.
            guest('debug', 'debug', *sample, both(f'(?!{RACES["debug"]})|{LEAK_CHECK}', only),
                  memory='1G'),
            guest('6.12 races', '6.12', both(races, only), cpus=2),
            guest('6.12 m-z', '6.12', both(f'(?!{races})[^a-l]', only)),
            guest('6.12 a-l', '6.12', both(f'(?!{races})[a-l]', only)),
            host('lab', 'booting', only, guests=1),
            *(guest(kernel, kernel, only) for kernel in kernels if kernel not in RACES),
            *of_check(kernels, only),
            # The torture test's actors starve without two cores. The tests before it in its guest
            # take about as long as the last two suites still have to run.
            guest('debug races', 'debug', *sample, '--torture',
                  both(f'(?!{LEAK_CHECK}){RACES["debug"]}|torture', only), cpus=2, last_beside=2)]


def of_test_full(kernels, only):
    # Another kernel runs a long test only if both are named.
    long_kernels = ['6.12'] if '6.12' in kernels or not only else kernels
    suites = [
        box('box without faults', '--without-faults', only, minutes=2),
        # A suite that boots no guest keeps a core as busy as one that does.
        *(host(f'host {name}', 'full', pattern, **{'guests': 1, **options})
          for name, pattern, options in divide(ON_THE_HOST, only)),
        *(guest(f'{kernel} {name}', kernel, '--subset', 'long', pattern,
                **{'memory': '4G', 'timeout': '90m', **options})
          for kernel in long_kernels for name, pattern, options in divide(LONG, only)),
        *(guest(f'debug {name}', 'debug', '--subset', 'beyond_sample', pattern, timeout='2h',
                **options) for name, pattern, options in divide(ON_DEBUG, only, LONG_LEAK_CHECK)),
        *(guest(f'without faults {name}', '6.12', '--without-faults', pattern, **options)
          for name, pattern, options in divide(WITHOUT_FAULTS, only)),
        *(guest(kernel, kernel, '--subset', 'one_case', only, minutes=9)
          for kernel in kernels if kernel not in RACES),
        guest('torture', 'debug', '--torture', '--full', both(r'torture\.', only), cpus=2,
              memory='4G', timeout='4h', minutes=70, last_beside=0)]
    # Those that are hard to fit in come first. The short ones then fill the gaps at the end.
    return sorted(suites, key=lambda suite: (suite.last_beside is not None, -suite.guests,
                                             not suite.uses, -suite.minutes))


TARGETS = {'lint': of_lint, 'check': of_check, 'test': of_test, 'test-full': of_test_full}


def of_target(target, kernels, only):
    return [suite for suite in TARGETS[target](kernels, only)
            if not isinstance(suite, GuestSuite) or suite.kernel in kernels]
