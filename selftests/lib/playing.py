# SPDX-License-Identifier: GPL-2.0
"""Playing scenarios in the guest."""

import json

from lib import machine
from lib.ktap import equal, wait_until
from lib.shell import CONTROLLER, rdmafault, start


def switch():
    return ['--no-faults'] if machine.faults_off else []


def play(path, *arguments, status=0, **options):
    """Returns the report. What the command printed is its 'output'."""
    done = rdmafault('-j', 'scenario', 'run', path, *switch(), *arguments, status=status, **options)
    output, _, report = done.stdout.rstrip().rpartition('\n')
    return {**json.loads(report), 'output': output + done.stderr}


def begin(path, *arguments):
    """Returns the controller, once it has armed the rules."""
    controller = start(CONTROLLER, '-j', 'scenario', 'run', path, *switch(), *arguments)
    wait_until(lambda: machine.rules() or controller.poll() is not None, 'the rules')
    return controller


def outcome(controller, status):
    report = json.loads(controller.stdout.read().splitlines()[-1])
    equal(controller.wait(), status, f'with {report["expectations"]}, the status is')
    return report


def check(report, start_of_text):
    return next(each for each in report['expectations'] if each['expect'].startswith(start_of_text))


def found_ms(report, measure):
    found = check(report, measure)
    assert found['found'] is not None, found
    return found['found'] / 1e6
