# SPDX-License-Identifier: GPL-2.0
"""These tests install the packages and a clone. Installation and DKMS run only in guests."""

import functools
import os
import shutil
import tempfile
from pathlib import Path

from lib import vendor
from lib.ktap import contains, equal, test
from lib.lab import scratch
from lib.packages import CACHE, NAME, STEPS, check_the_fault, in_a_guest, warm_ccache
from lib.shell import ROOT, run

# The path has no spaces, because PREFIX and dpkg-buildpackage do not accept them.
KEPT = tempfile.TemporaryDirectory(prefix='rdmafault-test.')
MISMATCH = 'rdmafault was built for another RDMA stack'


@functools.cache
def packages():
    run('make', '-C', ROOT, 'deb', f'DEB_DIR={KEPT.name}')
    return sorted(Path(KEPT.name).glob('*.deb'))


def clone():
    folder = Path(tempfile.mkdtemp(dir=KEPT.name)) / 'rdmafault'
    run('git', 'clone', ROOT, folder)
    return folder


@test(limit=1800)
def packages_satisfy_lintian():
    equal([deb.name.split('_')[0] for deb in packages()], ['rdmafault-dkms', 'rdmafault-tools'])
    run('lintian', '--fail-on', 'error', *packages())


@test(limit=6000)
def packages_install_and_dkms_builds_the_module():
    warm_ccache('6.1', ROOT)
    out = in_a_guest('6.1', '''
        install_the_kernel
        rm -f /var/lib/man-db/auto-update
        dpkg -i "$@"
        dkms status > status
        modinfo -F alias rdmafault > aliases
        systemctl is-enabled rdmafault-export.timer > enabled || true
        rdmafault export > unloaded.prom
        modprobe rdmafault max_qps=1234
        cat /sys/module/rdmafault/parameters/max_qps > parameter
        lose_a_packet
        run_the_timer /lib/systemd/system
        rmmod rdmafault
        dpkg --purge rdmafault-dkms rdmafault-tools
        find /lib/modules/ /var/lib/dkms /usr/src -name 'rdmafault*' > left
        ''', *packages())
    contains((out / 'status').read_text(), 'rdmafault/', ': installed')
    check_the_fault(out)
    equal([(out / name).read_text() for name in ('aliases', 'enabled', 'parameter', 'left')],
          ['', 'disabled\n', '1234\n', ''])
    contains((out / 'unloaded.prom').read_text(), 'rdmafault_module_loaded 0')
    contains((out / 'timer.prom').read_text(), 'rdmafault_faults_injected_total{link="rxe0/1"} 1')


@test(limit=1800)
def lab_runs_from_an_installed_clone_that_is_deleted():
    source, out, cache = clone(), scratch(), Path(KEPT.name) / 'cache'
    prefix = source.with_name('prefix')
    run('make', '-C', source, 'install', f'PREFIX={prefix}')
    shutil.rmtree(source)
    cache.mkdir()
    (cache / 'kernels').symlink_to(CACHE / 'kernels')
    done = run(prefix / 'bin/rdmafault', 'lab', '--cpus', '1', '--timeout', '10m', '--out', out,
               '--', 'bash', '-c', f'{STEPS}command -v rdmafault; lose_a_packet',
               cwd=out, env={**os.environ, 'RDMAFAULT_CACHE': str(cache)})
    assert done.stdout.startswith(f'{prefix}/'), done.stdout
    check_the_fault(out)


@test(limit=7200)
def dkms_builds_an_installed_clone_for_a_vendors_stack():
    """The module was built for the kernel's own stack, and then the vendor's came."""
    source, stack = clone(), vendor.build_stack()
    run('make', '-C', source, 'tools')
    warm_ccache(vendor.KERNEL, source, stack)
    out = in_a_guest(vendor.KERNEL, '''
        install_the_kernel
        make -C "$1" install
        rm -r "$1"
        dkms add "/usr/local/src/${3/\\//-}"
        install -Dt "/var/lib/dkms/$3/$release/x86_64/module" "$RDMAFAULT_KO"
        dkms install "$3"

        switch_to_the_stack "$2"
        modprobe rdmafault 2> modprobe.log && exit 1
        dkms uninstall "$3"
        dkms install "$3" 2> dkms.log && exit 1
        dkms unbuild "$3" -k "$release"

        echo 'MAKE[0]+=" OFA_DIR=/nowhere"' > /etc/dkms/rdmafault.conf
        dkms install "$3" -k "$release" && exit 1
        cp "/var/lib/dkms/$3/build/make.log" .
        rm /etc/dkms/rdmafault.conf

        mkdir -p /usr/src/ofa_kernel/x86_64
        ln -s "$2" "/usr/src/ofa_kernel/x86_64/$release"
        dkms install "$3" -k "$release"
        modprobe rdmafault
        lose_a_packet
        ''', source, stack, NAME)
    for log in 'modprobe.log', 'dkms.log':
        contains((out / log).read_text(), MISMATCH, 'updates/ib_core.ko', 'OFA_DIR=')
    contains((out / 'make.log').read_text(), 'OFA_DIR=/nowhere is not a built RDMA stack')
    check_the_fault(out)
