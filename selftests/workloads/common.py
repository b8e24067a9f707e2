# SPDX-License-Identifier: GPL-2.0
"""These helpers run a workload's phases."""

import tempfile
from pathlib import Path

from lib.shell import ROOT, run

WORKLOADS = ROOT / 'userspace/workloads'


def phase(path, name, **options):
    return run(WORKLOADS / 'run.sh', path, name, **options)


def own(text):
    """Returns a prepared workload, which has a name and so a state of its own."""
    (path := Path(tempfile.mkdtemp(prefix='my workload ')) / 'workload').write_text(text)
    phase(path, 'prepare')
    return path
