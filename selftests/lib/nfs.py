# SPDX-License-Identifier: GPL-2.0
"""This module runs the kernel's NFS server and client over RDMA, on one machine."""

import errno
import functools
from pathlib import Path

from lib.ktap import defer
from lib.machine import modprobe, write
from lib.needs import undo
from lib.shell import run

NFSD = Path('/proc/fs/nfsd')
EXPORT, MOUNT = Path('/run/export'), Path('/run/nfs')
FOR_EVER = 2**31 - 1
# The flags are insecure, async, no_subtree_check and fsid.
EXPORT_FLAGS = 0x2 | 0x10 | 0x400 | 0x2000


@functools.cache
def _start_server():
    """Fills the kernel's export caches itself, so that it needs no daemons."""
    modprobe('nfsd', 'nfsv4', 'rpcrdma')
    EXPORT.mkdir()
    MOUNT.mkdir()
    run('mount', '-t', 'nfsd', 'nfsd', NFSD)
    undo.callback(run, 'umount', NFSD)
    run('mount', '-t', 'tmpfs', 'tmpfs', EXPORT)
    write(NFSD / 'versions', '-2 -3 +4\n')
    write(NFSD / 'nfsv4gracetime', '10\n')
    write(NFSD / 'portlist', 'rdma 20049\n')
    write(NFSD / 'threads', '4\n')
    undo.callback(write, NFSD / 'threads', '0\n')
    try:
        write(NFSD / 'v4_end_grace', 'Y\n')
    except OSError as error:
        # The grace period is over already, or the server tracks no clients and they must wait for
        # 10 s.
        assert error.errno == errno.EBUSY, error
    for cache, entry in (('auth.unix.ip', f'nfsd 192.0.2.1 {FOR_EVER} lab'),
                         ('nfsd.export', f'lab {EXPORT} {FOR_EVER} {EXPORT_FLAGS} 0 0 0'),
                         ('nfsd.fh', f'lab 1 \\x00000000 {FOR_EVER} {EXPORT}')):
        write(f'/proc/net/rpc/{cache}/channel', entry + '\n')


def mount():
    """Mounts from rxe0 to rxe1 until the test ends. Returns the path of a new file there."""
    _start_server()
    run('mount', '-i', '-t', 'nfs4', '-o', 'vers=4.2,proto=rdma,port=20049,addr=192.0.2.2,'
        'clientaddr=192.0.2.1,timeo=100', '192.0.2.2:/', MOUNT)
    defer((EXPORT / 'file').unlink, missing_ok=True)
    defer(run, 'umount', '-i', MOUNT)
    return MOUNT / 'file'
