# SPDX-License-Identifier: GPL-2.0
"""
In the lab, each open() of a host's file and each symbolic link on its path is a 9p request, even
if the contents are cached. Starting a program takes several such requests for each of its shared
libraries. So the programs that the tests start most often are moved into the guest's memory.
"""

import os
import re
import shutil
from pathlib import Path

from lib.shell import CONTROLLER, PROGRAMS, run

# Copying a larger file costs more than it saves, because a program reads only a part of it.
MAX_BYTES = 4 << 20


def _copy_up(path, done):
    """Any change of a file's attributes makes overlayfs copy the file to the tmpfs above 9p."""
    if path in done:
        return
    done.add(path)
    _copy_up(path.parent, done)
    is_link = path.is_symlink()
    if is_link or (path.is_file() and path.stat().st_size <= MAX_BYTES):
        os.lchown(path, -1, -1)
    if is_link:
        _copy_up(path.parent / path.readlink(), done)


def keep_in_memory():
    programs = [CONTROLLER, CONTROLLER.with_name('rdmafault-probe'), PROGRAMS / 'traffic',
                *map(shutil.which, ('fio', 'ip', 'rdma', 'sh'))]
    paths = [*programs, '/etc/ld.so.cache', *Path('/etc/libibverbs.d').iterdir(),
             *Path('/usr/lib').glob('*-linux-gnu/libibverbs/*.so')]
    for program in programs:
        libraries = run(program, env={'LD_TRACE_LOADED_OBJECTS': '1'}).stdout
        paths += re.findall(r'(/\S+) \(0x', libraries)
    done = set()
    for path in paths:
        _copy_up(Path(path), done)
