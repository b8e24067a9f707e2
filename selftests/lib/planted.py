# SPDX-License-Identifier: GPL-2.0
"""These helpers sweep the ULP in planted/, each time in a lab of its own."""

import json
import os

from lib.lab import build_module, scratch
from lib.shell import ROOT, rdmafault

PLANTED = ROOT / 'selftests/planted'


def environment(functions, on_error=''):
    return {**os.environ, 'PLANTED': functions, 'ON_ERROR': on_error,
            'PATH': f'{ROOT}/userspace:{os.environ["PATH"]}'}


def sweep_planted(functions, *options, kernel='6.12', on_error='', status=3):
    """Returns the report, what the sweep printed, and the lab's output directory."""
    out = scratch()
    folder, _ = build_module(kernel, PLANTED)
    done = rdmafault('lab', '--kernel', kernel, '--cpus', 1, '--memory', '1G', '--timeout', '20m',
                     '--out', out, '--module', folder / 'planted.ko', '--', 'rdmafault', 'sweep',
                     '--workload', PLANTED, '--report', '/out/report', *options,
                     env=environment(functions, on_error), status=status, timeout=1260)
    return json.loads((out / 'report').read_text()), done.stdout, out
