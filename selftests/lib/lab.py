# SPDX-License-Identifier: GPL-2.0
"""These helpers use the lab from the host."""

import shutil
import tempfile
from pathlib import Path

from lib.ktap import defer
from lib.shell import ROOT, rdmafault, run

LAB = ROOT / 'userspace/lab'


def scratch():
    """Returns a directory that is removed when the test ends."""
    folder = Path(tempfile.mkdtemp(prefix='rdmafault test, '))
    defer(shutil.rmtree, folder)
    return folder


def kernel_folder(name):
    return Path(run(LAB / 'kernel.sh', name).stdout.strip())


def build_module(kernel, source=ROOT, *arguments):
    """Returns the directory that holds the module, and what the build printed."""
    done = run(LAB / 'module.sh', kernel_folder(kernel) / 'build', source, *arguments)
    return Path(done.stdout.strip()), done.stderr


def lab(*arguments, **options):
    """Every guest has a time limit, and its kernel must not complain."""
    done = rdmafault('lab', '--timeout', '6m', *arguments, **options)
    assert done.returncode == 125 or 'kernel complained' not in done.stderr, done.stderr
    return done
