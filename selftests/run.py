# SPDX-License-Identifier: GPL-2.0
"""Runs the suites, passes their KTAP on, and ends with the totals."""

import argparse
import re
import subprocess
import sys
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lib.lab import build_module
from lib.shell import CONTROLLER

HERE = Path(__file__).resolve().parent
PYTHON = (sys.executable, '-B', '-m')
SUITES_AT_ONCE = 2
LINES_REPEATED = 20
RESULT = re.compile(r'(not )?ok \d+ (.*?)( # SKIP)?( .*)?$')


def run_suite(name, command):
    """Returns the counts, and the failures with their last words. To break off is one too."""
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


def guest(kernel, *arguments, memory='2G', timeout='45m'):
    folder, _ = build_module(kernel, HERE / 'modules')
    # With two, 6.1 reorders packets by itself, and no count is exact: see Documentation/lab.md.
    cpus = '1' if kernel == '6.1' else '2'
    return (CONTROLLER, 'lab', '--kernel', kernel, '--memory', memory, '--timeout', timeout,
            '--cpus', cpus, '--module', folder / 'consumer.ko',
            '--module', folder / 'bindable.ko', '--', *PYTHON, 'guest', *arguments,
            *['--sampled'] * (kernel != '6.12'))


def box(*arguments):
    return (CONTROLLER, 'lab', '--nodes', '2', '--inline', '--timeout', '30m', '--', *PYTHON, 'box',
            *arguments)


def suites_for(target, kernels, only):
    """Names and commands, the longest first."""
    def host(group):
        return (*PYTHON, 'host', group, *only)
    if target == 'lint':
        return [('lint', host('lint'))]
    if target == 'test':
        return [*((kernel, guest(kernel, *only)) for kernel in reversed(kernels)),
                ('host', host('tools')), ('lint', host('lint')), ('box', box(*only))]
    return [*((f'{kernel} full', guest(kernel, '--full', *only, memory='8G', timeout='2h'))
              for kernel in reversed(kernels)),
            # The sample, which "make test" runs on the others.
            *((kernel, guest(kernel, *only)) for kernel in kernels if kernel == 'backports'),
            ('without faults', guest('6.12', '--without-faults', *only)),
            ('box without faults', box('--without-faults', *only)),
            ('host full', host('full'))]


def torture_for(target, kernels, only):
    """Its guest needs both cores, or the actors starve: it runs when the others have ended."""
    if target == 'lint' or 'debug' not in kernels:
        return []
    length = ['--full'] * (target == 'test-full')
    return [('torture', guest('debug', '--torture', *length, *only, memory='4G', timeout='4h'))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('target', choices=('test', 'test-full', 'lint'))
    parser.add_argument('--only', help='a regular expression for the names of the tests')
    parser.add_argument('--kernels', nargs='+')
    options = parser.parse_args()
    options.kernels = options.kernels or ['6.1', '6.12', 'debug',
                                          *['backports'] * (options.target == 'test-full')]

    # First, with every core: building the debug kernel takes longer than any test may.
    for kernel in options.kernels:
        subprocess.run([HERE.parent / 'userspace/lab/kernel.sh', kernel], check=True,
                       stdout=subprocess.DEVNULL)
    selection = options.target, options.kernels, [options.only] if options.only else []
    with ThreadPoolExecutor(SUITES_AT_ONCE) as pool:
        results = list(pool.map(lambda suite: run_suite(*suite), suites_for(*selection)))
    results += [run_suite(*suite) for suite in torture_for(*selection)]
    totals = sum((counts for counts, _ in results), Counter())
    failures = [failure for _, failed in results for failure in failed]
    for failure in failures:
        print('FAILED', failure, end='')
    print(f'{totals["passed"]} passed, {totals["failed"]} failed, {totals["skipped"]} skipped')
    return int(bool(totals['failed'] or not totals['passed']))


sys.exit(main())
