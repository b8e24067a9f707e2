# SPDX-License-Identifier: GPL-2.0
"""The kselftest collection runs in a guest that has neither the lab's topology nor its settings."""

import re
import shutil
import tempfile
from pathlib import Path

from lib.ktap import contains, defer, equal, test
from lib.lab import build_module, kernel_folder, lab
from lib.shell import ROOT, run

KERNEL = '6.12'


def results(output):
    return re.findall(r'^(?:# )?((?:not )?ok \d+ .*?)(?: # [\d.]+s)?$', output, re.M)


@test(limit=900)
def runs_outside_the_lab_and_leaves_the_machine_as_it_was():
    # Kbuild cannot work below a path with spaces, such as scratch() gives.
    top = Path(tempfile.mkdtemp())
    defer(shutil.rmtree, top)
    top.chmod(0o755)
    tree, installed, out = top / 'tree', top / 'installed', top / 'out'
    source, module = kernel_folder('source'), build_module(KERNEL)[0] / 'rdmafault.ko'
    run('rsync', '-a', '--exclude=.git', '--exclude=*.ko', f'{ROOT}/', tree)
    run('make', '-s', '-C', tree / 'selftests', 'install', f'INSTALL_PATH={installed}',
        f'KSRC={source}', f'KDIR={kernel_folder(KERNEL)}/build', f'RDMAFAULT_KO={module}',
        'CONFIG_DEBUG_INFO_BTF_MODULES=')
    lab('--kernel', KERNEL, '--timeout', '12m', '--cpus', 1, '--no-module', '--append',
        'topology=none', '--out', out, '--', 'env', '-i', 'PATH=/usr/sbin:/usr/bin',
        tree / 'selftests/host/kselftest_guest.sh', tree, installed, source, module, cwd='/')
    said = {path.name: path.read_text(errors='replace') for path in out.iterdir()}

    for step, reason in {'no-module': 'there is no rdmafault module for Linux',
                         'not-root': 'the tests must run as root',
                         'has-rules': 'the rdmafault module is loaded and has rules',
                         'other-device': 'the tests would inject faults into'}.items():
        contains(said[step], f'KTAP version 1\n1..0 # SKIP {reason}', 'status 4')
    contains(said['rules'], 'rule all drop')

    contains(said['run_tests'], 'timeout to 3600')
    equal(results(said['run_tests']),
          ['ok 1 wire.lost_request_is_one_timeout[ipv6-wrap-tx]',
           'ok 2 wire.vlan_is_selected_and_kept_in_a_forged_nak',
           f'ok 1 selftests: {tree}/selftests: wire.sh'], said['run_tests'])
    kernel, library, verbs, skipped, counters = results(said['installed'])
    equal([kernel, library, verbs, counters],
          ['ok 1 verbs.qp_error_at_a_request[rxe]', 'ok 2 verbs.qp_error_at_a_request[rxe,library]',
           'ok 1 selftests: rdmafault: verbs.sh', 'ok 2 selftests: rdmafault: counters.sh # SKIP'],
          said['installed'])
    contains(skipped, '# SKIP the helper module bindable.ko is not built')

    equal(said['parameter'], '77\nstatus 0\n')
    equal(set(said['after'].splitlines()) ^ set(said['before'].splitlines()), set(),
          'what has changed')
