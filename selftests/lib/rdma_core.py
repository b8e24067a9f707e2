# SPDX-License-Identifier: GPL-2.0
"""This module runs rdma-core's own test suite."""

import re
import sys

from lib.lab import lab
from lib.shell import run

SUITE = f'{sys.executable} -B tests/run_tests.py -v --dev rxe0 --gid 1'
# This test assumes that a send has completed when its post returns, so it can fail on plain rxe.
RACY = 'tests.test_cq.CQTest.test_resize_cq'


def _unpack_suite(folder):
    """The suite is in the package's documentation, which many systems do not install."""
    run('apt-get', 'download', '-o', 'APT::Sandbox::User=root', 'python3-pyverbs', cwd=folder)
    run('dpkg-deb', '-x', *folder.glob('*.deb'), folder)
    run('gunzip', '-r', folder / 'usr/share/doc/rdma-core')
    return folder / 'usr/share/doc/rdma-core'


def run_script(folder, script, *arguments):
    """Runs the script in a guest without the module, whose /out is folder/out."""
    lab('--timeout', '50m', '--no-module', '--cpus', 1, '--out', folder / 'out', '--', 'sh', '-c',
        script, *arguments, cwd=_unpack_suite(folder))


def results(path):
    text = path.read_text()
    print(f'# {path.name}:', *text.split('\n')[-4:])
    found = dict(re.findall(r'^\w+ \((tests\.[\w.]+)\)(?:\n.*)?? \.\.\. (ok|FAIL|ERROR|skipped)',
                            text, re.M))
    assert found.pop(RACY) in ('ok', 'FAIL')
    return found
