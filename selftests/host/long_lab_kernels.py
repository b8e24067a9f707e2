# SPDX-License-Identifier: GPL-2.0
"""These tests give the lab other kernels: a fragment, a source tree, and the host's kernel."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from lib.ktap import contains, defer, equal, test
from lib.lab import LAB, build_module, kernel_folder, lab, scratch
from lib.shell import CONTROLLER, rdmafault, run, start

# This stands in for Kbuild. Its "build" takes the stock kernel's image, headers and modules.
MAKEFILE = '''
allnoconfig:
\tcat {stock}/build/.config $(KCONFIG_ALLCONFIG) | grep -v DYNAMIC_FTRACE= > $(O)/.config
bzImage:
\ttest ! -e broken
\tmkdir -p $(O)/arch/x86/boot; cp -u {stock}/vmlinuz $(O)/arch/x86/boot/bzImage
\tcp installer $(O)/Makefile; echo built >> $(O)/builds
modules:
'''
INSTALLER = 'modules_install:\n\tln -s {stock}/lib $(INSTALL_MOD_PATH)\n'


def fragment(text):
    (path := scratch() / 'my.config').write_bytes(text)
    return path


def ours():
    """The lab would otherwise build the module for each of these kernels."""
    return build_module('6.12')[0] / 'rdmafault.ko'


def build(*arguments):
    """Returns the kernel's directory, which is removed when the test ends."""
    folder = Path(run(LAB / 'build.sh', *arguments).stdout.strip())
    defer(shutil.rmtree, folder, ignore_errors=True)
    return folder


@test()
def fragment_adds_a_module_to_a_copy_of_the_debug_kernel_and_gdb_attaches():
    """The debug kernel is slow to boot, so one boot serves both."""
    plain = kernel_folder('debug')
    clean = fragment(b'CONFIG_DUMMY=m\n# CONFIG_TUN is not set\n')
    saved = fragment(b'\xef\xbb\xbf# mine\r\n\r\nCONFIG_TUN=n\r\nCONFIG_DUMMY=y\r\n'
                     b'\tCONFIG_DUMMY = M  # a module')
    folder = build('debug', clean)
    equal(build('debug', saved), folder)
    equal(*((tree / 'build/kernel/fork.o').stat().st_mtime for tree in (plain, folder)))
    assert not list(plain.glob('lib/**/dummy.ko'))
    guest = start(CONTROLLER, 'lab', '--config', saved, '--gdb', '--cpus', 1, '--timeout', '10m',
                  '--module', ours(), '--no-module', '--', 'sh', '-c',
                  'modprobe -a dummy rds; lsmod; find /sys/kernel/debug/gcov; echo up\n'
                  'while :; do sync; sleep 1; done', stderr=subprocess.STDOUT)
    said = ''.join(iter(lambda: guest.stdout.readline() or 'up\n', 'up\n'))
    contains(said, '\ndummy ', f'{folder}/build/net/rds/send.gcda', 'run: gdb ')
    stack = run(*shlex.split(said.partition('run: ')[2].splitlines()[0]), '-batch', '-ex',
                'break ksys_sync', '-ex', 'continue', '-ex', 'backtrace', '-ex', 'kill',
                status=None).stdout
    contains(stack, 'Breakpoint 1, ksys_sync', 'fs/sync.c:', 'do_syscall_64')
    equal(guest.wait(), 125)


@test()
def bad_fragment_is_refused_and_leaves_nothing():
    kernels = kernel_folder('source').parent
    before = set(kernels.glob('debug-*'))
    for text, *causes in (
            (b'CONFIG_DUMMY=m\nCONFIG_DUMY=m\nCONFIG_MLX5_INFINIBAND=m\nCONFIG_BUG=n\n',
             'take CONFIG_BUG=n (it is y), CONFIG_DUMY=m (it is n), CONFIG_MLX5_INFINIBAND=m'),
            (b'# CONFIG_9P_FS is not set\n', 'the lab needs: CONFIG_9P_FS=m'),
            (b'\nDUMMY=m\n', 'my.config:2:', "not 'DUMMY=m'"),
            (b'CONFIG_DUMMY=\x1b[2J\n', "not 'CONFIG_DUMMY=?[2J'"),
            (b'# old Mac\rCONFIG_DUMMY=m\r', 'my.config:1:'),
            ('CONFIG_DUMMY=m\n'.encode('utf-16'), 'UTF-8'), (b'#' * 2**21, '1 MiB')):
        contains(rdmafault('lab', '--config', fragment(text), status=125).stderr, *causes)
    contains(rdmafault('lab', '--config', '/missing', status=125).stderr, 'cannot read')
    contains(rdmafault('lab', '--kernel', '6.12', '--config', fragment(b''), status=125).stderr,
             'a kernel that the lab builds')
    equal(set(kernels.glob('debug-*')), before)


@test()
def source_tree_is_built_at_each_run_and_skipped_if_it_is_broken():
    stock, source = kernel_folder('6.12'), scratch()
    (source / 'arch/x86').mkdir(parents=True)
    (source / 'Kconfig').touch()
    (source / 'Makefile').write_text(MAKEFILE.format(stock=stock))
    (source / 'installer').write_text(INSTALLER.format(stock=stock))
    files = set(source.rglob('*'))
    folder = build(source)
    options = '--kernel', '.', '--strict', '--cpus', 1, '--module', ours(), '--'
    done = lab(*options, 'sh', '-c', 'echo $RDMAFAULT_LAB', cwd=source)
    contains(done.stdout, '--kernel /')
    contains(done.stderr, 'options of the debug kernel: CONFIG_DYNAMIC_FTRACE=y (it is n)\n')
    equal((folder / 'build/builds').read_text(), 'built\n' * 2)
    equal(set(source.rglob('*')), files)
    other = build(source, fragment(b'CONFIG_MINE=m'))
    equal(['CONFIG_MINE=m' in (tree / 'build/.config').read_text() for tree in (folder, other)],
          [False, True])
    (source / 'broken').touch()
    contains(lab(*options, 'true', cwd=source, status=125).stderr, 'does not build')


@test()
def host_kernel_is_booted_and_what_it_lacks_is_named():
    """A mount namespace and a false uname make the stock kernel look like the running one."""
    stock, mock = kernel_folder('6.12'), scratch()
    release = next((stock / 'lib/modules').iterdir()).name
    defer(shutil.rmtree, stock.parent / f'host-{release}', ignore_errors=True)
    for name in 'boot', 'modules', 'bin':
        (mock / name).mkdir()
    (mock / 'bin/uname').write_text(
        f'#!/bin/sh\n[ "$1" = -r ] && echo {release} || exec /bin/uname "$@"\n')
    (mock / 'bin/uname').chmod(0o755)
    modules = mock / 'modules' / release

    def host_lab(status):
        # The machine may have no /boot or /lib/modules to mount on, so their parents are rebuilt.
        return run('bwrap', *(word for path in (*Path('/').iterdir(), *Path('/usr').iterdir(),
                                                *Path('/usr/lib').iterdir())
                              if str(path) not in ('/boot', '/usr', '/usr/lib', '/usr/lib/modules')
                              for word in (('--symlink', os.readlink(path), path)
                                           if path.is_symlink() else ('--dev-bind', path, path))),
                   '--bind', mock / 'boot', '/boot', '--bind', mock / 'modules', '/usr/lib/modules',
                   CONTROLLER, 'lab', '--kernel', 'host', '--cpus', 1, '--timeout', '6m', '--',
                   'sh', '-c', '/bin/uname -r; rdmafault link show', status=status,
                   env={**os.environ, 'PATH': f'{mock}/bin:{os.environ["PATH"]}'})

    contains(host_lab(125).stderr, f'no /boot/vmlinuz-{release}', f'install linux-image-{release}')
    shutil.copy(stock / 'vmlinuz', mock / f'boot/vmlinuz-{release}')
    contains(host_lab(125).stderr, "kernel's modules")
    run('cp', '-as', (stock / 'lib/modules' / release).resolve(), modules)
    (modules / 'build').unlink(missing_ok=True)
    run('xz', '-0f', *modules.glob('**/9p*.ko'), *modules.glob('**/rdma_rxe.ko'))
    contains(host_lab(125).stderr, f'install linux-headers-{release}')
    (modules / 'build').symlink_to(stock / 'build')
    contains(host_lab(0).stdout, release, 'rxe1/1')
