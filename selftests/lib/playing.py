# SPDX-License-Identifier: GPL-2.0
"""These helpers play scenarios in the guest."""

import json

from lib import machine
from lib.ktap import require, wait_until
from lib.shell import CONTROLLER, rdmafault, start

PASSED, FAILED = 0, 3


def switch():
    return ['--no-faults'] if machine.faults_off else []


def verdicts(status):
    """The verdict is rdmafault's own, so with faults off it must not end a test early."""
    return (PASSED, FAILED) if machine.faults_off else (status,)


def play(path, *arguments, status=0, **options):
    """Returns the report, with what the command printed under the key 'output'."""
    done = rdmafault('-j', 'scenario', 'run', path, *switch(), *arguments, status=None, **options)
    require(done.returncode in verdicts(status),
            f'the scenario ended with {done.returncode}, not {status}:\n{done.stdout}{done.stderr}')
    output, _, report = done.stdout.rstrip().rpartition('\n')
    return {**json.loads(report), 'output': f'{output}\n{done.stderr}'}


def begin(path, *arguments):
    """Returns the controller, once it has armed the rules."""
    controller = start(CONTROLLER, '-j', 'scenario', 'run', path, *switch(), *arguments)
    wait_until(lambda: machine.rules() or controller.poll() is not None, 'the rules')
    return controller


def outcome(controller, status):
    report = json.loads(controller.stdout.read().splitlines()[-1])
    require(controller.wait() in verdicts(status),
            f'the status is {controller.returncode}, not {status}, with {report["expectations"]}')
    return report


def check(report, start_of_text):
    return next(each for each in report['expectations'] if each['expect'].startswith(start_of_text))


def found_ms(report, measure):
    found = check(report, measure)
    assert found['found'] is not None, found
    return found['found'] / 1e6
