# SPDX-License-Identifier: GPL-2.0
"""These tests run Debian 11's kernel, DKMS, Python, libraries and programs in a guest."""

import json
import re
import shutil

from lib import debian11
from lib.debian11 import KERNEL
from lib.ktap import contains, equal, test
from lib.lab import build_module, kernel_folder, lab, scratch
from lib.packages import NAME, STEPS, WITH_CCACHE
from lib.shell import ROOT, run

LIBRARY = ROOT / 'userspace/librdmafault.so'
AREAS = sorted(path.stem for path in ROOT.glob('selftests/*.sh') if path.is_symlink())
PLUGIN = '''
#include <errno.h>
#include <infiniband/verbs.h>

struct ibv_device *first_device(void)
{
    return ibv_get_device_list(NULL)[0];
}

int try_to_register(void)
{
    static char memory[64];
    struct ibv_context *context = ibv_open_device(first_device());
    struct ibv_pd *pd = ibv_alloc_pd(context);
    struct ibv_mr *mr = ibv_reg_mr(pd, memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE);

    return mr ? ibv_dereg_mr(mr) ?: ibv_dealloc_pd(pd) ?: ibv_close_device(context) : errno;
}
'''


def packages():
    return sorted(debian11.tree().glob('dist/*.deb'))


def in_a_guest(script, *arguments, options=()):
    """The script starts in Debian 12, and "in_debian_11 COMMAND..." changes the root."""
    out = scratch()
    lab('--kernel', KERNEL, '--no-module', '--cpus', '1', '--memory', '3G', '--timeout', '50m',
        *options, '--out', out, '--', 'env', f'debian_11={debian11.root()}', *WITH_CCACHE,
        'bash', '-c', f'{STEPS}{script}', 'bash', *arguments, cwd=out)
    return out


@test(limit=3600)
def either_build_of_the_library_injects_into_either_systems_perftest():
    out = in_a_guest('''
        dpkg-deb -x "$1" /run/package
        cp /run/package/usr/lib/rdmafault/userspace/librdmafault.so /run/11.so
        cp "$2" /run/12.so
        for build in 11 12; do
            in_debian_11 "fail_a_write /run/$build.so" > "$build-in-11"
            fail_a_write "/run/$build.so" > "$build-in-12"
        done
        in_debian_11 "fail_a_write /run/12.so 500" > no-fault
        in_debian_11 "rm /usr/lib/*/libibverbs.so*; LD_PRELOAD=/run/12.so python3 -c 'print(7)'" \\
            > no-libibverbs
        ''', packages()[-1], LIBRARY)
    for name in '11-in-11', '11-in-12', '12-in-11', '12-in-12':
        contains((out / name).read_text(), 'Failed status 12', 'exit status 1')
    contains((out / 'no-fault').read_text(), 'exit status 0')
    equal((out / 'no-libibverbs').read_text(), '7\n')


def bundle_rdma_core(folder):
    """Renames Debian 11's libibverbs and links a plug-in with it, as a Python wheel would."""
    libraries = debian11.root() / 'usr/lib/x86_64-linux-gnu'
    for source, name in {'libibverbs.so.1': 'libibverbs-1.so',
                         'libibverbs/librxe-rdmav33.so': 'librxe-rdmav33.so'}.items():
        (folder / name).write_bytes((libraries / source).read_bytes().replace(
            b'libibverbs.so.1\0', b'libibverbs-1.so\0'))
    for name, links in {'own': ('-libverbs-1', '-lrxe-rdmav33'), 'system': ('-libverbs',)}.items():
        run('cc', '-shared', '-fPIC', '-o', f'{name}.so', '-xc', '-', '-L.', '-Wl,-rpath,$ORIGIN',
            '-Wl,--no-as-needed,-Bsymbolic', *links, input=PLUGIN, cwd=folder)


@test(limit=3600)
def one_process_has_faults_in_two_versions_of_libibverbs():
    folder = scratch()
    bundle_rdma_core(folder)
    program = ('import ctypes; plugins = ctypes.CDLL("./own.so"), ctypes.CDLL("./system.so"); '
               'print(len({plugin.first_device() for plugin in plugins}), "copies", '
               '[plugin.try_to_register() for plugin in plugins for _ in range(3)])')
    out = in_a_guest('''
        cp "$1" /run/library.so
        cd "$2"
        python3 -c "$3" > /out/without
        LD_PRELOAD=/run/library.so RDMAFAULT_RULES='fail reg_mr errno ENXIO every 3' \\
            python3 -c "$3" > /out/with
        ''', LIBRARY, folder, program)
    equal([(out / name).read_text() for name in ('without', 'with')],
          ['2 copies [0, 0, 0, 0, 0, 0]\n', '2 copies [0, 0, 6, 0, 0, 6]\n'])


@test(limit=5400)
def packages_install_and_dkms_builds_the_module():
    build, copy = f'/var/lib/dkms/{NAME}/build', scratch() / 'source'
    shutil.copytree(debian11.tree(), copy, symlinks=True, ignore=shutil.ignore_patterns('.*'))
    # As long_install.py does, this compiles the module ahead of the emulated CPU.
    debian11.inside(*WITH_CCACHE, 'make', '-j2', '-C', kernel_folder(KERNEL) / 'build',
                    f'M={build}', 'modules',
                    mounts=('--tmpfs', '/var/lib/dkms', '--bind', copy, build))
    out = in_a_guest('''
        in_debian_11 "
            install_the_kernel
            rm -f /var/lib/man-db/auto-update
            dpkg -i ${*@Q}
            dkms status > status
            modprobe rdmafault
            lose_a_packet netdev veth1
            rmmod rdmafault
            dpkg --purge rdmafault-dkms rdmafault-tools
            find /lib/modules/ /var/lib/dkms /usr/src -name 'rdmafault*' > left"
        ''', *packages())
    contains((out / 'status').read_text(), 'rdmafault, ', ' 5.10.', ': installed')
    # Without an egress hook, the packet is lost where it arrives.
    equal((out / 'witness').read_text(), '1\n', "rxe's count of requests out of sequence")
    equal(sum(qp['injected'] for qp in json.loads((out / 'stat.json').read_text())), 1)
    equal((out / 'left').read_text(), '')


@test(limit=5400, cases={area: (area,) for area in AREAS})
def selftests_pass(area):
    """They run as kselftest does, with the packaged tools and the lab's module for that kernel."""
    helpers, _ = build_module(KERNEL, ROOT / 'selftests/modules')
    out = in_a_guest('''
        cp "$3"/*.ko "$1/selftests/modules"
        cp "$4" /run/module.ko
        ip link set lo up
        in_debian_11 "
            dpkg-deb -x ${5@Q} /
            RDMAFAULT_KO=/run/module.ko ${1@Q}/selftests/$2.sh 2>&1 | cat > ktap"
        ''', debian11.tree(), area, helpers, build_module(KERNEL)[0] / 'rdmafault.ko',
                     packages()[-1], options=('--append', 'topology=none'))
    ktap = (out / 'ktap').read_text(errors='replace')
    results = re.findall(r'^(?:not )?ok \d+ .*', ktap, re.M)
    passed = [line for line in results if line.startswith('ok') and '# SKIP' not in line]
    for line in results:
        print('#', area, line)
    assert passed and f'\n1..{len(results)}\n' in ktap and '\nnot ok' not in ktap, ktap
