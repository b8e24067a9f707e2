# SPDX-License-Identifier: GPL-2.0
"""Runs the suites side by side, passes their KTAP on, and ends with the totals."""

import argparse
import compileall
import os
import re
import subprocess
import sys
import time
from collections import Counter, deque
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from lib.lab import LAB, build_module
from lib.shell import CONTROLLER

HERE = Path(__file__).resolve().parent
PYTHON = (sys.executable, '-B', '-m')
LINES_REPEATED = 20
RESULT = re.compile(r'(not )?ok \d+ (.*?)( # SKIP)?( .*)?$')

# A guest spends part of its time waiting, so one more guest than cores keeps the cores busy.
CORES = len(os.sched_getaffinity(0))
MAX_GUESTS, MAX_CPUS = CORES + 1, 2 * CORES

# A second emulated CPU makes a guest much dearer, so only the tests about races get one.
# The debug kernel finds locking errors on one CPU too, so it needs two for fewer tests.
RACES = {'6.12': r'(errors|held|integrity|nvme|teardown|verbs)\.|library\.thread',
         'debug': r'(held|teardown)\.'}
# Every guest of the debug kernel ends with this test, which speaks for those before it, or with
# the torture test, which includes it.
LEAK_CHECK = r'teardown\.nothing_has_leaked$'
# These long tests compare times and rates with published ones, so their guest's clock counts
# instructions, and does not show the host's load.
TIMED = r'dcqcn\.(senders|shares|changed)|nic\.(status_12_comes|lost_packet|rnr_waits)'


@dataclass
class Suite:
    name: str
    command: tuple
    guests: int = 0
    cpus: int = 1
    # If this is set, the suite starts last, and when at most this many others are still running.
    last_beside: int | None = None


def run_suite(name, command):
    """Returns the counts, and each failure with the lines before it. Breaking off is a failure."""
    counts, failures, planned, start = Counter(), [], None, time.monotonic()
    said = deque(maxlen=LINES_REPEATED)
    with subprocess.Popen(command, cwd=HERE, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors='replace') as suite:
        for line in suite.stdout:
            sys.stdout.write(f'[{name}] {line}')
            sys.stdout.flush()
            if plan := re.fullmatch(r'1\.\.(\d+)\n', line):
                planned = int(plan[1])
            elif result := RESULT.match(line):
                counts['failed' if result[1] else 'skipped' if result[3] else 'passed'] += 1
                failures += [f'{name}: {result[2]}\n{"".join(said)}'] if result[1] else []
                said.clear()
            else:
                said.append(line)
                if line.startswith("rdmafault lab: the guest's kernel complained"):
                    planned = None
    if counts.total() != planned or (suite.returncode and not failures):
        counts['failed'] += 1
        failures.append(f'{name}: broke off, or its kernel complained (status {suite.returncode})'
                        f'\n{"".join(said)}')
    print(f'[{name}] # {time.monotonic() - start:.0f}s', flush=True)
    return counts, failures


def run_side_by_side(suites):
    """Starts the suites in their order, each as soon as the machine has room for it."""
    waiting, running, results = list(suites), {}, []

    def fits(suite):
        if suite.last_beside is not None and (len(waiting) > 1 or len(running) > suite.last_beside):
            return False
        together = [suite, *running.values()]
        return not running or (sum(each.guests for each in together) <= MAX_GUESTS and
                               sum(each.cpus for each in together) <= MAX_CPUS)

    with ThreadPoolExecutor(MAX_CPUS) as pool:
        while waiting or running:
            while suite := next(filter(fits, waiting), None):
                waiting.remove(suite)
                running[pool.submit(run_suite, suite.name, suite.command)] = suite
            for ended in wait(running, return_when=FIRST_COMPLETED).done:
                del running[ended]
                results.append(ended.result())
    return results


def host(name, group, only, **room):
    return Suite(name, (*PYTHON, 'host', group, only), **room)


def guest(name, kernel, *arguments, cpus=2, memory='2G', timeout='45m', last_beside=None,
          icount=False):
    folder, _ = build_module(kernel, HERE / 'modules')
    # With two CPUs, 6.1 reorders packets, so no count is exact: see Documentation/lab.md.
    cpus = 1 if kernel in ('5.10', '6.1') else cpus
    return Suite(name, (CONTROLLER, 'lab', '--kernel', kernel, '--memory', memory,
                        '--timeout', timeout, '--cpus', str(cpus), *['--icount'] * icount,
                        # This finds a use after free where there is no KASAN.
                        *['--append=slub_debug=FZP'] * (kernel == '5.10'),
                        '--module', folder / 'consumer.ko', '--module', folder / 'bindable.ko',
                        '--module', folder / 'standin.ko',
                        '--', *PYTHON, 'guest', *filter(None, arguments),
                        *['--sampled'] * (kernel not in ('5.10', '6.12'))),
                 guests=1, cpus=cpus, last_beside=last_beside)


def box(name, *arguments):
    return Suite(name, (CONTROLLER, 'lab', '--nodes', '2', '--inline', '--timeout', '30m', '--',
                        *PYTHON, 'box', *arguments), guests=3, cpus=2)


def suites_of_check(only):
    return [host('lint', 'lint', only), host('host', 'native', only),
            Suite('unit', (HERE / 'unit/.build/unit', only))]


def suites_of_test(kernels, only):
    """The box needs three guests at once, so it comes first. The longest suites follow."""
    def part(name, kernel, names, cpus, *flags, **options):
        pattern = f'^(?={names}).*(?:{only})'
        if kernel not in kernels:
            return []
        return [guest(name, kernel, *flags, pattern, cpus=cpus, **options)]

    # The torture test's actors starve without two cores. The tests before it in its guest take
    # about as long as the last two suites still have to run.
    torture = part('debug races', 'debug', f'(?!{LEAK_CHECK}){RACES["debug"]}|torture', 2,
                   '--torture', last_beside=2)
    return [box('box', only),
            # A scan for leaks takes five seconds for each gigabyte.
            *part('debug', 'debug', f'(?!{RACES["debug"]})|{LEAK_CHECK}', 1, memory='1G'),
            *part('6.12 races', '6.12', RACES['6.12'], 2),
            *part('6.12 m-z', '6.12', f'(?!{RACES["6.12"]})[^a-l]', 1),
            *part('6.12 a-l', '6.12', f'(?!{RACES["6.12"]})[a-l]', 1),
            host('lab', 'booting', only, guests=1),
            *(guest(kernel, kernel, only) for kernel in kernels if kernel not in RACES),
            *suites_of_check(only), *torture]


def suites_of_test_full(kernels, only):
    return [*(guest(f'{kernel} full', kernel, '--full',
                    f'^(?!{TIMED}).*(?:{only})' if kernel == '6.12' else only,
                    memory='8G', timeout='3h')
              for kernel in reversed(kernels) if kernel != '5.10'),
            *(guest('timed', kernel, '--full', f'^(?={TIMED}).*(?:{only})', cpus=1, icount=True)
              for kernel in kernels if kernel == '6.12'),
            # "make test" runs these tests on the other kernels.
            *(guest(kernel, kernel, only) for kernel in kernels if kernel not in RACES),
            guest('without faults', '6.12', '--without-faults', only),
            box('box without faults', '--without-faults', only),
            host('host full', 'full', only, guests=3, cpus=2),
            *(guest('torture', kernel, '--torture', '--full', rf'^(?=torture\.).*(?:{only})',
                    memory='4G', timeout='4h', last_beside=0)
              for kernel in kernels if kernel == 'debug')]


def suites_of(target, kernels, only):
    if target in ('lint', 'check'):
        return suites_of_check(only) if target == 'check' else [host('lint', 'lint', only)]

    # Building the debug kernel takes longer than any test may, so it is done first.
    for kernel in kernels:
        subprocess.run([LAB / 'kernel.sh', kernel], check=True, stdout=subprocess.DEVNULL)
    # Otherwise every guest would compile the tests on its emulated CPU.
    compileall.compile_dir(HERE, quiet=2)
    return (suites_of_test_full if target == 'test-full' else suites_of_test)(kernels, only)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('target', choices=('check', 'lint', 'test', 'test-full'))
    parser.add_argument('--only', default='', help='run the tests whose names match this regex')
    parser.add_argument('--kernels', nargs='+', help='boot guests with only these kernels')
    options = parser.parse_args()
    kernels = options.kernels or ['6.12', 'debug',
                                  *['5.10', '6.1', 'backports'] * (options.target == 'test-full')]

    results = run_side_by_side(suites_of(options.target, kernels, options.only))
    totals = sum((counts for counts, _ in results), Counter())
    failures = [failure for _, failed in results for failure in failed]
    for failure in failures:
        print('FAILED', failure, end='')
    print(f'{totals["passed"]} passed, {totals["failed"]} failed, {totals["skipped"]} skipped')
    return int(bool(totals['failed'] or not totals['passed']))


sys.exit(main())
