# SPDX-License-Identifier: GPL-2.0
"""These helpers run the library and its controller as a user who is not root."""

import functools
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from lib.ktap import defer, forbid_in_witness
from lib.shell import CONTROLLER, PROGRAMS, run, start

NOBODY = 65534
# The tests of sanitizers set these to the directory of their builds and the runtime to preload.
SANITIZED, RUNTIME = os.environ.get('RDMAFAULT_SANITIZED'), os.environ.get('RDMAFAULT_RUNTIME')


@functools.cache
def installed():
    """
    Returns a directory with copies of the programs, because the checkout may be closed to other
    users.
    """
    folder = Path(tempfile.mkdtemp(dir='/run'))
    folder.chmod(0o755)
    for file in (CONTROLLER, CONTROLLER.with_name('librdmafault.so'), PROGRAMS / 'consumer',
                 CONTROLLER.with_name('rdmafault-probe'), PROGRAMS / 'traffic'):
        shutil.copy(file, folder)
    if SANITIZED:
        shutil.copy(f'{SANITIZED}/consumer', folder)
        shutil.copy(f'{SANITIZED}/librdmafault.so', folder / 'sanitized.so')
    return folder


class User:
    """
    The user's attached jobs are in a directory of the test's own, which other users can share.
    """

    def __init__(self, uid=NOBODY, beside=None):
        self.folder = beside.folder if beside else Path(tempfile.mkdtemp(dir='/run'))
        if not beside:
            self.folder.chmod(0o1777)
            defer(shutil.rmtree, self.folder)
        self._uid = uid

    def _options(self, env=None, **options):
        return {'user': self._uid, 'group': self._uid, 'cwd': self.folder, **options,
                'env': {**os.environ, 'RDMAFAULT_DIR': str(self.folder), **(env or {})}}

    def run(self, *command, **options):
        return run(*command, **self._options(**options))

    def start(self, *command, **options):
        return start(*command, **self._options(**options))

    def rdmafault(self, *arguments, **options):
        return self.run(installed() / 'rdmafault', *arguments, **options)

    def json(self, *arguments, **options):
        """Returns the controller's JSON output. For "run", that is the last line."""
        forbid_in_witness('The JSON report')
        output = self.rdmafault('-j', *arguments, **options).stdout
        return json.loads(output.splitlines()[-1] if arguments[0] == 'run' else output)

    def start_rdmafault(self, *arguments, **options):
        return self.start(installed() / 'rdmafault', *arguments, **options)

    def hold_attachment(self):
        """Starts an attached job that does nothing, so that rules can come before their QPs."""
        self.start_rdmafault('run', '--attach', '--', 'sh', '-c', 'echo; exec cat',
                             stderr=subprocess.DEVNULL).stdout.readline()


def reports_in(directory):
    """Leaves out the temporary file of a report that is still being written."""
    return directory.glob(f'{os.uname().nodename}-*')


def preloaded(**settings):
    """Returns the environment of a job that has only the library, from RULES=... or ATTACH=1."""
    folder = installed()
    library = f'{RUNTIME} {folder}/sanitized.so' if SANITIZED else f'{folder}/librdmafault.so'
    return {'LD_PRELOAD': library,
            **{f'RDMAFAULT_{name}': str(value) for name, value in settings.items()}}
