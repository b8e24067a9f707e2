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

import suites
from lib.lab import LAB

LINES_REPEATED = 20
RESULT = re.compile(r'(not )?ok \d+ (.*?)( # SKIP)?( .*)?$')

# A guest spends part of its time waiting, so one more guest than cores keeps the cores busy.
CORES = len(os.sched_getaffinity(0))
MAX_GUESTS, MAX_CPUS = CORES + 1, 2 * CORES


def summary(counts):
    return f'{counts["passed"]} passed, {counts["failed"]} failed, {counts["skipped"]} skipped'


def run_suite(suite, command):
    """Returns the counts, and each failure with the lines before it. Breaking off is a failure."""
    counts, failures, planned, start = Counter(), [], None, time.monotonic()
    name, said = suite.name, deque(maxlen=LINES_REPEATED)
    with subprocess.Popen(command, cwd=suites.HERE, stdin=subprocess.DEVNULL, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          errors='replace') as process:
        for line in process.stdout:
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
                if line.startswith("rdmafault lab: the guest's kernel complained") and \
                        not (suite.known_warning and suite.known_warning in line):
                    planned = None
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status = os.waitstatus_to_exitcode(status)
    if counts.total() != planned or (status and not failures):
        counts['failed'] += 1
        failures.append(f'{name}: broke off, or its kernel complained (status {status})'
                        f'\n{"".join(said)}')
    print(f'[{name}] # {time.monotonic() - start:.0f}s, and {usage.ru_utime + usage.ru_stime:.0f}s '
          f'of CPU: {summary(counts)}', flush=True)
    return counts, failures


def run_side_by_side(chosen):
    """Starts the suites in their order, each as soon as the machine has room for it."""
    commands = {suite.name: suite.command() for suite in chosen}
    waiting, running, results = list(chosen), {}, []

    def fits(suite):
        if suite.last_beside is not None and (len(waiting) > 1 or len(running) > suite.last_beside):
            return False
        if suite.uses and any(suite.uses == other.uses for other in running.values()):
            return False
        together = [suite, *running.values()]
        return not running or (sum(each.guests for each in together) <= MAX_GUESTS and
                               sum(each.cpus for each in together) <= MAX_CPUS)

    with ThreadPoolExecutor(MAX_CPUS) as pool:
        while waiting or running:
            while suite := next(filter(fits, waiting), None):
                waiting.remove(suite)
                running[pool.submit(run_suite, suite, commands[suite.name])] = suite
            for ended in wait(running, return_when=FIRST_COMPLETED).done:
                del running[ended]
                results.append(ended.result())
    return results


def prepare(kernels):
    # Building the debug kernel takes longer than any test may, so it is done first.
    for kernel in kernels:
        subprocess.run([LAB / 'kernel.sh', kernel], check=True, stdout=subprocess.DEVNULL)
    # Otherwise every guest would compile the tests on its emulated CPU.
    compileall.compile_dir(suites.HERE, quiet=2)


def print_list(chosen):
    print(f'{"SUITE":24}{"MINUTES":>8}{"GUESTS":>8}{"CPUS":>6}')
    for suite in chosen:
        print(f'{suite.name:24}{suite.minutes or "-":>8}{suite.guests:8}{suite.cpus:6}')


def regex(text):
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(f'{text!r} is no regular expression: {error}')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('target', choices=suites.TARGETS)
    parser.add_argument('--only', type=regex, default='',
                        help='run the tests whose names match this regex')
    parser.add_argument('--suites', type=regex, default='',
                        help='run the suites whose names match this regex')
    parser.add_argument('--kernels', nargs='+', help='boot guests with only these kernels')
    parser.add_argument('--list', action='store_true', help='list the suites, and run nothing')
    options = parser.parse_args()
    kernels = options.kernels or ['6.12', 'debug',
                                  *['5.10', '6.1', 'backports'] * (options.target == 'test-full')]
    chosen = [suite for suite in suites.of_target(options.target, kernels, options.only)
              if re.search(options.suites, suite.name) and not (options.only and suite.is_empty())]
    if not chosen:
        parser.error('no suite matches; "make suites" lists those of "make test-full"')
    if options.list:
        return print_list(chosen)
    if any(suite.guests for suite in chosen):
        prepare(kernels)

    results = run_side_by_side(chosen)
    totals = sum((counts for counts, _ in results), Counter())
    failures = [failure for _, failed in results for failure in failed]
    for failure in failures:
        print('FAILED', failure, end='')
    print(summary(totals))
    return int(bool(totals['failed'] or not totals['passed']))


sys.exit(main())
