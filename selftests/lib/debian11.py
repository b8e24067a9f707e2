# SPDX-License-Identifier: GPL-2.0
"""These helpers keep a Debian 11 system in the cache, and build the checkout in it."""

import functools
import hashlib
import os
import shutil

from lib.lab import kernel_folder
from lib.shell import ROOT, run

KERNEL = '5.10'
TO_BUILD = ('build-essential debhelper dkms libdeflate-dev libibverbs-dev libjson-c-dev libmnl-dev '
            'libncurses-dev libpcap-dev librdmacm-dev pkgconf rsync zlib1g-dev ccache')
TO_TEST = ('busybox-static ethtool fio ibverbs-providers ibverbs-utils iproute2 mount nftables '
           'perftest procps python3 python3-pyverbs python3-scapy qperf rdmacm-utils tcpdump time '
           'tmux')
PACKAGES = ','.join(f'{TO_BUILD} {TO_TEST}'.split())


def cache():
    return kernel_folder(KERNEL).parents[1]


@functools.cache
def root():
    """Returns the system's root directory, and downloads it the first time."""
    folder = cache() / f'debian11-{hashlib.sha256(PACKAGES.encode()).hexdigest()[:12]}'
    if not folder.exists():
        mirror = run('apt-get', 'indextargets', '--format', '$(REPO_URI)', 'Label: Debian')
        partial = folder.with_suffix('.partial')
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        # Through tar, the files come to belong to the user, who need not be root.
        run('bash', '-o', 'pipefail', '-c', 'mmdebstrap "$@" | tar -x --exclude="./dev/*" -C "$0"',
            partial, '--variant=apt', f'--include={PACKAGES}', 'bullseye', '-',
            f'deb {mirror.stdout.split()[0]} bullseye main')
        partial.rename(folder)
    return folder


def inside(*command, mounts=(), cwd='/'):
    """Runs the command in Debian 11, on this machine. The cache is where it is outside."""
    top = [word for path in root().iterdir() if path.name not in ('root', 'home', 'tmp')
           for word in ('--ro-bind', path, f'/{path.name}')]
    return run('bwrap', *top, '--dev', '/dev', '--proc', '/proc', '--tmpfs', '/tmp',
               '--bind', cache(), cache(), *mounts, '--chdir', cwd, *command,
               env={'PATH': '/usr/lib/ccache:/usr/sbin:/usr/bin:/sbin:/bin',
                    'CCACHE_DIR': f'{cache()}/ccache', 'CCACHE_NOHASHDIR': '1', 'HOME': '/tmp'})


@functools.cache
def tree():
    """Returns a copy of the checkout, with the tests' programs and dist/*.deb."""
    copy = cache() / 'debian11-tree'
    run('rsync', '-a', '--delete', '--exclude=.git', f'--exclude-from={ROOT}/.gitignore',
        f'{ROOT}/', copy)
    for target in ('deb',), (f'-j{os.cpu_count()}', '-C', 'selftests/programs'):
        inside('env', 'WERROR=-Werror', 'make', *target, cwd=copy)
    inside('python3', '-m', 'compileall', 'selftests/lib', 'selftests/guest', cwd=copy)
    return copy
