# SPDX-License-Identifier: GPL-2.0
"""These tests run the KUnit cases of module/tests/ on the debug kernel, one test for each case."""

import functools
import re

from lib.ktap import contains, equal, test
from lib.lab import build_module, kernel_folder, lab
from lib.shell import ROOT

CASES = {f'{path.stem.removesuffix("_test")}.{case}': (case,)
         for path in sorted(ROOT.glob('module/tests/*_test.c'))
         for case in re.findall(r'KUNIT_CASE\((\w+)\)', path.read_text())}


def tree():
    return kernel_folder('debug') / 'build'


@functools.cache
def boot():
    """The debug kernel is named by its build tree, so that the same boot tests that as well."""
    folder, _ = build_module('debug', ROOT, 'RDMAFAULT_KUNIT=1')
    return lab('--kernel', tree(), '--cpus', 1, '--module', folder / 'rdmafault_kunit.ko', '--',
               'sh', '-c', 'cat /sys/kernel/debug/kunit/rdmafault_*/results\n'
               'uname -r; rdmafault link show', status=None)


@test(cases=CASES)
def case(name):
    """Two suites may have a case of the same name. Then both must pass."""
    said = boot().stdout + boot().stderr
    equal(set(re.findall(rf'^ *(ok|not ok) \d+ {name}$', said, re.M)), {'ok'}, said)


@test()
def lab_boots_a_developers_tree():
    equal(boot().returncode, 0, boot().stderr)
    contains(boot().stdout, (tree() / 'include/config/kernel.release').read_text(), 'rxe1/1')
