# SPDX-License-Identifier: GPL-2.0
"""These helpers install rdmafault in a guest, where DKMS builds the module."""

import json
import os
import shutil

from lib.ktap import equal
from lib.lab import kernel_folder, lab, scratch
from lib.shell import ROOT, rdmafault, run

STEPS = (ROOT / 'selftests/host/install_guest.sh').read_text()
CACHE = kernel_folder('6.12').parents[1]
NAME = '/'.join(rdmafault('--version').stdout.split())
# Debug information and BTF are off, because they would be most of the emulated CPU's work.
WITH_CCACHE = ('env', 'PATH=/usr/lib/ccache:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
               # rpm and DKMS 2 set a PATH of their own, but Debian's headers also know ccache.
               'DEBIAN_KERNEL_USE_CCACHE=1',
               'KCFLAGS=-g0', 'MAKEFLAGS=CONFIG_DEBUG_INFO_BTF_MODULES=',
               f'CCACHE_DIR={CACHE}/ccache', 'CCACHE_NOHASHDIR=1',
               'CCACHE_SLOPPINESS=file_stat_matches,include_file_ctime,include_file_mtime,locale')


def warm_ccache(kernel, source, stack=None):
    """
    Compiles the module here, under the paths that DKMS will use in the guest, where each file
    would take many times as long. The guest compiles whatever differs, and links.
    """
    folder, build = kernel_folder(kernel), f'/var/lib/dkms/{NAME}/build'
    [release] = os.listdir(folder / 'lib/modules')
    copy = shutil.copytree(source, scratch() / 'source', ignore=shutil.ignore_patterns('.*'))
    run('bwrap', '--dev-bind', '/', '/', '--tmpfs', '/var/lib/dkms', '--bind', copy, build,
        '--tmpfs', '/usr/src',
        *(('--symlink', stack, f'/usr/src/ofa_kernel/x86_64/{release}') if stack else ()),
        *WITH_CCACHE, 'make', f'-j{os.cpu_count()}', '-C', folder / 'build', f'M={build}',
        'modules')


def in_a_guest(kernel, script, *arguments):
    """Returns the output directory."""
    out = scratch()
    lab('--kernel', kernel, '--no-module', '--cpus', '1', '--memory', '4G', '--timeout', '80m',
        '--out', out, '--', *WITH_CCACHE, 'bash', '-c',
        f'{STEPS}forget_the_checkout "$0"\n{script}', ROOT, *arguments, cwd=out)
    return out


def check_the_fault(out):
    equal((out / 'witness').read_text(), '1\n', "rxe's count of requests out of sequence")
    [qp] = json.loads((out / 'stat.json').read_text())
    equal([qp['injected'], qp['retransmits']['sequence']], [1, 1])
