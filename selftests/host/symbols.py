# SPDX-License-Identifier: GPL-2.0
"""What the built files ask of the system that they run on. long_debian11.py runs them there."""

import os
import re
import shutil
import sys

from lib.ktap import equal, test
from lib.lab import scratch
from lib.shell import CONTROLLER, run

LIBRARY = CONTROLLER.with_name('librdmafault.so')


def newer_than(file, family, *oldest):
    """Returns the symbols of the family that the file needs, and that came after that version."""
    needed = re.findall(rf' [Uw] (\w+@{family}_([\d.]+))$', run('nm', '-D', file).stdout, re.M)
    assert needed, f'{file} needs nothing of {family}'
    return [symbol for symbol, version in needed if tuple(map(int, version.split('.'))) > oldest]


@test()
def controller_needs_nothing_newer_than_rhel_9():
    equal(newer_than(CONTROLLER, 'GLIBC', 2, 34), [])
    equal(newer_than(CONTROLLER, 'JSONC', 0, 14), [])
    equal(newer_than(CONTROLLER, 'ZLIB', 1, 2, 11), [])


@test()
def library_needs_only_the_glibc_of_rhel_8():
    equal(newer_than(LIBRARY, 'GLIBC', 2, 28), [])
    equal(set(re.findall(r'NEEDED +(lib.*)', run('objdump', '-p', LIBRARY).stdout)),
          {'libc.so.6', 'libdl.so.2', 'libpthread.so.0'})


def preloaded_python(script, *arguments):
    return run(sys.executable, '-c', f'import ctypes, sys\n{script}', *arguments,
               env={**os.environ, 'LD_PRELOAD': str(LIBRARY), 'RDMAFAULT_ATTACH': '1'}).stdout


@test()
def plugin_gets_the_libibverbs_that_it_brings():
    """The plug-in finds it by its own RUNPATH, which glibc takes from the caller of dlopen()."""
    folder = scratch()
    shutil.copy(run('cc', '-print-file-name=libibverbs.so.1').stdout.strip(), folder)
    run('cc', '-shared', '-fPIC', '-o', folder / 'plugin.so', '-Wl,-rpath,$ORIGIN', '-xc', '-',
        input='#include <dlfcn.h>\nint start(void) { return !dlopen("libibverbs.so.1", 2); }')
    maps = preloaded_python('assert not ctypes.CDLL(sys.argv[1]).start()\n'
                            'print(open("/proc/self/maps").read())', folder / 'plugin.so')
    equal(set(re.findall(r' (/.*)/libibverbs', maps)), {str(folder)})


@test()
def look_ups_find_wrappers_of_only_the_verbs_that_exist():
    """NCCL and UCX learn in this way what rdma-core can do. Debian 12's has no ibv_reg_mr_ex()."""
    equal(preloaded_python("""
verbs, ours = ctypes.CDLL('libibverbs.so.1'), ctypes.CDLL(sys.argv[1])
address = lambda function: ctypes.cast(function, ctypes.c_void_p).value
print(address(verbs.ibv_open_device) == address(ours.ibv_open_device),
      hasattr(verbs, 'ibv_get_device_list'), hasattr(verbs, 'ibv_reg_mr_ex'))
""", LIBRARY), 'True True False\n')


@test()
def look_ups_start_from_their_caller():
    """If they started from the library, a wrapper that is loaded after it would find itself."""
    wrapper = scratch() / 'wrapper.so'
    run('cc', '-shared', '-fPIC', '-D_GNU_SOURCE', '-o', wrapper, '-xc', '-', input="""
        #include <dlfcn.h>
        int getuid(void) { return dlsym(RTLD_NEXT, "getuid") == getuid ? 1 : 4321; }""")
    equal(run('id', '-ru', cwd=wrapper.parent,
              env={**os.environ, 'LD_PRELOAD': f'{LIBRARY} ./wrapper.so'}).stdout, '4321\n')
