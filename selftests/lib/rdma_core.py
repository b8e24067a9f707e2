# SPDX-License-Identifier: GPL-2.0
"""This module runs rdma-core's own test suite."""

import functools
import re
import sys

from lib.ktap import equal
from lib.lab import lab, scratch
from lib.shell import run

SUITE = f'{sys.executable} -B tests/run_tests.py -v --dev rxe0 --gid 1 2> /out/suite'
# This test assumes that a send has completed when its post returns, so it can fail on plain rxe.
RACY = 'tests.test_cq.CQTest.test_resize_cq'


def _unpack_suite(folder):
    """The suite is in the package's documentation, which many systems do not install."""
    run('apt-get', 'download', '-o', 'APT::Sandbox::User=root', 'python3-pyverbs', cwd=folder)
    run('dpkg-deb', '-x', *folder.glob('*.deb'), folder)
    run('gunzip', '-r', folder / 'usr/share/doc/rdma-core')
    return folder / 'usr/share/doc/rdma-core'


def _results(path):
    # The library's warning about ATOMIC WRITE comes between a test's name and its result.
    text = re.sub(r'rdmafault: .* bypass the verbs .*\n', '', path.read_text())
    print('#', *text.split('\n')[-4:])
    found = dict(re.findall(r'^\w+ \((tests\.[\w.]+)\)(?:\n.*)?? \.\.\. (ok|FAIL|ERROR|skipped)',
                            text, re.M))
    assert found.pop(RACY) in ('ok', 'FAIL')
    return set(found.items())


def _run(script, *arguments):
    """Runs the script in a guest without the module, and returns that guest's /out."""
    folder = scratch()
    lab('--timeout', '25m', '--no-module', '--cpus', 1, '--out', folder / 'out', '--', 'sh', '-c',
        script, *arguments, cwd=_unpack_suite(folder))
    return folder / 'out'


@functools.cache
def _baseline():
    results = _results(_run(f'{SUITE}; true') / 'suite')
    assert sum(result == 'ok' for _, result in results) > 50
    return results


def compare_with_baseline(script, *arguments):
    """The script runs SUITE, whose results must be those without rdmafault. Returns its /out."""
    out = _run(script, *arguments)
    equal(_results(out / 'suite') ^ _baseline(), set())
    return out
