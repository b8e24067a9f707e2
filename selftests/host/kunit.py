# SPDX-License-Identifier: GPL-2.0
"""The KUnit suites of module/tests/, on the debug kernel: a test here for each case there."""

import functools
import re

from lib.ktap import test
from lib.lab import build_module, lab
from lib.shell import ROOT

CASES = {f'{path.stem.removesuffix("_test")}.{case}': (case,)
         for path in sorted(ROOT.glob('module/tests/*_test.c'))
         for case in re.findall(r'KUNIT_CASE\((\w+)\)', path.read_text())}


@functools.cache
def results():
    folder, _ = build_module('debug', ROOT, 'RDMAFAULT_KUNIT=1')
    done = lab('--kernel', 'debug', '--no-module', '--module', folder / 'rdmafault_kunit.ko', '--',
               'sh', '-c', 'cat /sys/kernel/debug/kunit/rdmafault_*/results', status=None)
    return done.stdout + done.stderr


@test(cases=CASES)
def case(name):
    assert re.search(rf'^ *ok \d+ {name}$', results(), re.M), results()
