# SPDX-License-Identifier: GPL-2.0
"""These helpers check the files that commands leave in a directory."""

from lib.ktap import contains, equal
from lib.shell import rdmafault


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def refused(folder, cause, *arguments, status=1, **options):
    """Runs the command in the directory. It must name the cause and change no file there."""
    before = contents(folder)
    contains(rdmafault(*arguments, cwd=folder, status=status, **options).stderr, cause)
    equal(contents(folder), before, f'the files after {arguments}')
