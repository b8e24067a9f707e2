# SPDX-License-Identifier: GPL-2.0
"""These tests check how lib/ktap.py judges a test of a fault, with its faults on and off."""

import re
import sys

from lib.ktap import contains, equal, test
from lib.shell import ROOT, run

SUITE = '''
import sys
from lib import ktap
from lib.ktap import defer, equal, eventually, wait_until, witness
from lib.shell import rdmafault_json, run

def fail():
    equal('seen', 'wanted')

def in_witness(function, *arguments):
    with witness():
        function(*arguments)

@ktap.test(fault=True)
def case():
    {body}

sys.exit(ktap.run(ktap.load('', [], []), {before}, invert={invert}))
'''
ELSEWHERE = 'must fail at its witness'


def expect(passes, body, *words, invert=True, before=None):
    """Runs a suite of one test, and checks its result, its exit status and what it says."""
    done = run(sys.executable, '-Bc', SUITE.format(body=body, invert=invert, before=before),
               cwd=ROOT / 'selftests', status=None)
    results = re.findall(r'^(ok|not ok) 1 \S+ # [\d.]+s$', done.stdout, re.M)
    equal([results, done.returncode], [['ok'], 0] if passes else [['not ok'], 1],
          done.stdout + done.stderr)
    contains(done.stdout, *words)


@test(cases={'assertion': ('in_witness(fail)', "'seen'"),
             'effect that never comes': ('in_witness(eventually, bool, "a NAK", 0)', 'a NAK')})
def inverted_run_passes_when_the_witness_fails(body, words):
    expect(True, body, 'The witness saw no fault', words)


@test(cases={
    'no failure': ('in_witness(equal, 1, 1)', 'passes without its fault'),
    'failure before the witness': ('fail(); in_witness(fail)', ELSEWHERE),
    'failure after the witness': ('in_witness(equal, 1, 1); fail()', ELSEWHERE),
    'failed command': ('run("false"); in_witness(fail)', ELSEWHERE),
    'failed command in the witness': ('in_witness(run, "false")', ELSEWHERE),
    'missing command in the witness': ('in_witness(run, "/no/such/program")', ELSEWHERE),
    'wait in the witness': ('in_witness(wait_until, bool, "a server", 0)', ELSEWHERE),
    'own counts in the witness': ('in_witness(rdmafault_json, "--version")', 'cannot be a witness'),
    'failed cleanup': ('defer(run, "false"); in_witness(fail)', 'ended with 1')})
def inverted_run_fails_on(body, words):
    expect(False, body, words)


@test()
def inverted_run_fails_if_the_suite_cannot_set_up():
    expect(False, 'in_witness(fail)', "'seen'", before='fail')


@test()
def normal_run_needs_a_witness_that_agrees():
    expect(True, 'in_witness(equal, 1, 1)', invert=False)
    expect(False, 'in_witness(fail)', "'seen'", invert=False)
    expect(False, 'equal(1, 1)', 'needs a "with witness():" block', invert=False)
