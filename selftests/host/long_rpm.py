# SPDX-License-Identifier: GPL-2.0
"""These tests build the RPMs on Debian 12 and install them in a guest. No RHEL takes part."""

import functools
import platform
import tempfile
from pathlib import Path

from lib.ktap import contains, equal, test
from lib.packages import NAME, check_the_fault, in_a_guest, warm_ccache
from lib.shell import ROOT, run

KEPT = tempfile.TemporaryDirectory(prefix='rdmafault-test.')
VERSION = NAME.partition('/')[2]


@functools.cache
def packages():
    run('make', '-C', ROOT, 'rpm', f'RPM_DIR={KEPT.name}')
    return sorted(Path(KEPT.name).glob('*.rpm'))


@test(limit=1800)
def packages_satisfy_rpmlint():
    equal([rpm.name for rpm in packages()],
          [f'rdmafault-dkms-{VERSION}-1.noarch.rpm',
           f'rdmafault-tools-{VERSION}-1.{platform.machine()}.rpm'])
    contains(run('rpmlint', '--config', ROOT / 'packaging/rpmlint.toml', *packages(),
                 ROOT / 'packaging/rdmafault.spec').stdout, ' 0 errors, 0 warnings')


@test(limit=6000)
def packages_install_upgrade_and_go_with_their_module():
    """A reinstallation runs the scriptlets of an upgrade. rpm knows no package of Debian's."""
    warm_ccache('6.12', ROOT)
    out = in_a_guest('6.12', '''
        install_the_kernel
        rpm --install --nodeps "$@"
        dkms status > installed
        rpm --reinstall --nodeps "$@"
        dkms status > upgraded
        modprobe rdmafault
        lose_a_packet
        rmmod rdmafault
        fail_a_write /usr/lib/rdmafault/userspace/librdmafault.so > perftest
        rdmafault lab 2> lab && exit 1
        rpm --erase --nodeps rdmafault-dkms rdmafault-tools
        find /lib/modules/ /var/lib/dkms /usr/{bin,lib,src} /usr/share/doc -maxdepth 1 \\
            -name 'rdmafault*' > left
        find /lib/modules/ -name 'rdmafault*' >> left
        ''', *packages())
    for step in 'installed', 'upgraded':
        contains((out / step).read_text(), NAME, ': installed')
    check_the_fault(out)
    contains((out / 'perftest').read_text(), 'Failed status 12')
    contains((out / 'lab').read_text(), 'the lab is not installed')
    equal((out / 'left').read_text(), '')
