# SPDX-License-Identifier: GPL-2.0
"""These helpers run programs, the controller among them."""

import contextlib
import json
import shutil
import subprocess
from pathlib import Path

from lib.ktap import defer, forbid_in_witness, require
from lib.needs import need_programs

ROOT = Path(__file__).resolve().parents[2]
CONTROLLER = ROOT / 'userspace/rdmafault'
if not CONTROLLER.exists() and (_installed := shutil.which('rdmafault')):
    CONTROLLER = Path(_installed).resolve()
PROGRAMS = ROOT / 'selftests/programs/bin'


def run(*command, status=0, **options):
    """Returns the finished process. It must exit with the status, unless that is None."""
    need_programs(command)
    if 'input' not in options:
        options.setdefault('stdin', subprocess.DEVNULL)
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          errors='replace', **options)
    require(status in (None, done.returncode),
            f'{command} ended with {done.returncode}, not {status}:\n{done.stdout}{done.stderr}')
    return done


def _end(process):
    """A child of the process may outlive it, and exits only when its input ends."""
    process.kill()
    process.wait()
    if process.stdin:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()


def start(*command, **options):
    """Starts a process that is killed when the test ends."""
    need_programs(command)
    options = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE, **options}
    process = subprocess.Popen([str(word) for word in command], text=True, **options)
    defer(_end, process)
    return process


def rdmafault(*arguments, **options):
    return run(CONTROLLER, *arguments, **options)


def rdmafault_json(*arguments, **options):
    forbid_in_witness('The JSON report')
    return json.loads(rdmafault('-j', *arguments, **options).stdout)
