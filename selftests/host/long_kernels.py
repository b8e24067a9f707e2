# SPDX-License-Identifier: GPL-2.0
"""These tests cover the oldest kernel that the module builds on, and those that it does not."""

import shutil
import sys

from lib.ktap import contains, equal, test
from lib.lab import build_module, lab, scratch
from lib.shell import ROOT, run

OPTIONS = ('INFINIBAND=m', 'NETFILTER_INGRESS=y', 'DEBUG_FS=y', 'CGROUPS=y', 'CRC32=y')
DKMS_SKIPPED = 77
# Each has the kernel's release, its options, and whether DKMS must try to build for it.
KERNELS = {
    'rhel-8': ('4.18.0-553.el8_10.x86_64', OPTIONS, False),
    'ubuntu-20.04': ('5.4.0-216-generic', OPTIONS, False),
    'debian-11': ('5.10.0-32-amd64', OPTIONS, True),
    'rhel-9': ('5.14.0-570.el9_6.x86_64', (*OPTIONS, 'PREEMPTION=y', 'TASKS_RCU=y'), True),
    'future': ('10.1.0', OPTIONS, True),
    'no-rdma': ('6.12.0', OPTIONS[1:], False),
    'no-tasks-rcu': ('6.12.0', (*OPTIONS, 'PREEMPTION=y'), False),
}


@test(cases=KERNELS)
def dkms_skips_a_kernel_that_is_not_supported(release, options, is_supported):
    """The kernel's makefile only records that it was called, so nothing is built or installed."""
    folder = scratch()
    kernel, source = folder / 'kernel', folder / 'src/rdmafault-0'
    for directory in kernel / 'include', source, folder / 'tree', folder / 'modules':
        directory.mkdir(parents=True)
    (kernel / '.config').write_text(''.join(f'CONFIG_{option}\n' for option in options))
    (kernel / 'Makefile').write_text('modules:\n\ttouch called\n')
    for name in 'dkms.conf', 'Kbuild':
        shutil.copy(ROOT / name, source)
    # DKMS does not quote its paths, and would make itself a signing key in /var/lib/dkms.
    done = run('bwrap', '--dev-bind', '/', '/', '--bind', folder, '/mnt', '--tmpfs',
               '/var/lib/dkms', '/usr/sbin/dkms', 'build', 'rdmafault/0', '-k', release,
               '--kernelsourcedir', '/mnt/kernel', '--sourcetree', '/mnt/src',
               '--dkmstree', '/mnt/tree', '--installtree', '/mnt/modules', status=None)
    equal([(kernel / 'called').exists(), done.returncode == DKMS_SKIPPED],
          [is_supported, not is_supported], done.stdout + done.stderr)


@test(limit=1800)
def events_stay_private_where_anybody_can_join_their_group():
    """Debian's 5.10 can guard the group, so the module is built as for a 5.10 that cannot."""
    folder, said = build_module('5.10', ROOT, 'W=1', 'KCFLAGS=-Werror',
                                'CFLAGS_MODULE=-URF_HAVE_GROUP_FLAGS')
    equal(said, '')
    contains(run('nm', folder / 'rdmafault.ko').stdout, 'netlink_broadcast_filtered')
    done = lab('--kernel', '5.10', '--cpus', '1', '--module', folder / 'rdmafault.ko', '--',
               sys.executable, '-Bm', 'guest', r'^privileges\.', cwd=ROOT / 'selftests')
    contains(done.stdout, '\nok 1 privileges.only_root_gets_anything')
