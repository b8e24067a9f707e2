# SPDX-License-Identifier: GPL-2.0
"""What commands leave in a folder."""

from lib.ktap import contains, equal
from lib.shell import rdmafault


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def refused(folder, cause, *arguments, status=1, **options):
    """The command, run in the folder, names the cause and changes no file there."""
    before = contents(folder)
    contains(rdmafault(*arguments, cwd=folder, status=status, **options).stderr, cause)
    equal(contents(folder), before, f'the files after {arguments}')
