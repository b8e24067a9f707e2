# SPDX-License-Identifier: GPL-2.0
"""rdma-core's own test suite."""

import re
import sys

from lib.lab import lab
from lib.shell import run

SUITE = f'{sys.executable} -B tests/run_tests.py -v --dev rxe0 --gid 1'


def _unpack_suite(folder):
    """It is in the package's documentation, which many systems do not install."""
    run('apt-get', 'download', '-o', 'APT::Sandbox::User=root', 'python3-pyverbs', cwd=folder)
    run('dpkg-deb', '-x', *folder.glob('*.deb'), folder)
    run('gunzip', '-r', folder / 'usr/share/doc/rdma-core')
    return folder / 'usr/share/doc/rdma-core'


def run_script(folder, script, *arguments):
    """
    In a guest without the module, whose /out is folder/out. test_resize_cq takes it that a send
    has completed when its post returns, so rxe's worker must always preempt the suite.
    """
    lab('--timeout', '50m', '--no-module', '--cpus', 1, '--out', folder / 'out', '--', 'chrt',
        '--idle', 0, 'sh', '-c', script, *arguments, cwd=_unpack_suite(folder))


def results(path):
    text = path.read_text()
    print(f'# {path.name}:', *text.split('\n')[-4:])
    return dict(re.findall(r'^\w+ \((tests\.[\w.]+)\)(?:\n.*)?? \.\.\. (ok|FAIL|ERROR|skipped)',
                           text, re.M))
