# SPDX-License-Identifier: GPL-2.0
"""These builds treat warnings as errors. They are incremental, and live in the lab's cache."""

import contextlib
import fcntl
import hashlib
import os
import shutil
from pathlib import Path

from lib.lab import LAB, build_module
from lib.shell import ROOT, run

CACHE = Path(run('bash', '-c', '. "$0"; echo "$cache"', LAB / 'common.sh').stdout.strip()) / 'lint'
STRICT = ('W=1', 'KCFLAGS=-Werror')


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def strict_module():
    """Returns the directory that holds the module's objects."""
    return build_module('6.12', ROOT, *STRICT)[0]


@contextlib.contextmanager
def strict_userspace():
    """Yields a built copy of the tree, which all checkouts share, and the output of its build."""
    tree, stamp = CACHE / 'tree', CACHE / 'tree.recipe'
    makefiles = sorted([*ROOT.glob('userspace/**/Makefile'), *ROOT.glob('userspace/*.mk')])
    recipe = digest(run('cc', '--version').stdout, *map(Path.read_bytes, makefiles))
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / 'tree.lock', 'w') as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # make does not notice a change of flags, and does not repeat the warnings of a build.
        if not stamp.exists() or stamp.read_text() != recipe:
            shutil.rmtree(tree, ignore_errors=True)
        # A file whose text has changed gets the current time, so make rebuilds from it.
        run('rsync', '--recursive', '--checksum', '--delete', '--exclude=.build', '--exclude=*.o',
            '--exclude=*.so', '--exclude=/userspace/rdmafault*',
            *(ROOT / name for name in ('userspace', 'module', 'uapi', 'dkms.conf')), tree)
        # The programs are linked afresh, in case a source file has been removed.
        for product in 'rdmafault', 'rdmafault-io', 'rdmafault-probe', 'librdmafault.so':
            (tree / 'userspace' / product).unlink(missing_ok=True)
        stamp.write_text(recipe)
        done = run('make', '-s', f'-j{os.cpu_count()}', '-C', tree / 'userspace', 'WERROR=-Werror',
                   env={'PATH': os.environ['PATH']})
        said = done.stdout + done.stderr
        if said:
            stamp.unlink()
        yield tree, said
