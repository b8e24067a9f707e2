# SPDX-License-Identifier: GPL-2.0
"""These helpers load and unload the module from the calling thread, without starting a program."""

import ctypes
import functools
import os

SYS_DELETE_MODULE, SYS_FINIT_MODULE = 176, 313
_libc = ctypes.CDLL(None, use_errno=True)


def _syscall(*arguments):
    if _libc.syscall(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@functools.cache
def _module():
    return os.open(os.environ['RDMAFAULT_KO'], os.O_RDONLY)


def load(parameters=''):
    _syscall(SYS_FINIT_MODULE, _module(), parameters.encode(), 0)


def unload():
    """Raises BlockingIOError while the module is in use."""
    _syscall(SYS_DELETE_MODULE, b'rdmafault', os.O_NONBLOCK)
