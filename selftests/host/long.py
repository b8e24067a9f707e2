# SPDX-License-Identifier: GPL-2.0
"""Long tests that need a guest of their own."""

import re
import sys

from lib.ktap import contains, equal, test
from lib.lab import lab, scratch
from lib.shell import ROOT, rdmafault, run


@test(limit=3600)
def rdma_core_suite_does_not_notice_the_module():
    folder = scratch()
    # The suite is in the package's documentation, which many systems do not install.
    run('apt-get', 'download', '-o', 'APT::Sandbox::User=root', 'python3-pyverbs', cwd=folder)
    run('dpkg-deb', '-x', *folder.glob('*.deb'), folder)
    run('gunzip', '-r', folder / 'usr/share/doc/rdma-core')
    suite = f'{sys.executable} -B tests/run_tests.py -v --dev rxe0 --gid 1'
    lab('--timeout', '50m', '--no-module', '--out', folder / 'out', '--', 'sh', '-c',
        f'{suite} 2> /out/without; insmod $RDMAFAULT_KO; {suite} 2> /out/with; rdmafault stat',
        cwd=folder / 'usr/share/doc/rdma-core')

    def results(name):
        text = (folder / 'out' / name).read_text()
        print(f'# {name} the module:', *text.split('\n')[-4:])
        return dict(re.findall(r'^\w+ \((tests\.[\w.]+)\)(?:\n.*)?? \.\.\. (ok|FAIL|ERROR|skipped)',
                               text, re.M))
    without, with_module = results('without'), results('with')
    assert list(without.values()).count('ok') > 50
    equal(set(with_module.items()) ^ set(without.items()), set())


@test()
def nvmet_rdma_upsets_lockdep_when_the_rtu_is_late():
    """A defect that the manual describes. If this fails, it has been mended."""
    script = ('from lib import machine, nvme\n'
              'machine.arm("link rxe0 opcode cm_rtu delay 500ms")\n'
              'nvme.Fabric().connect().disconnect()\n'
              'nvme.start_target().unlink()\n'
              'print(machine.kernel_log())')
    done = rdmafault('lab', '--timeout', '6m', '--kernel', 'debug', '--', sys.executable, '-Bc',
                     script, cwd=ROOT / 'selftests')
    contains(done.stdout, 'circular locking', 'nvmet_config_sem', 'handler_mutex')


@test()
def rxe_completes_a_read_without_its_data():
    """A defect that the manual describes, and the reason why late ACKs are unsafe."""
    script = ('from lib import machine, traffic\n'
              'qp = traffic.Traffic(ops="write,read", size=4096, depth=2)\n'
              'machine.arm("link rxe1 opcode ack ghost 500ms unsafe",\n'
              '            "link rxe1 opcode read_resp part middle delay 3s")\n'
              'print(qp.send(2, status=None), machine.kernel_log())')
    done = rdmafault('lab', '--timeout', '6m', '--', sys.executable, '-Bc', script,
                     cwd=ROOT / 'selftests')
    contains(done.stdout, "'intact': False", "'status': 0, 'completed': 2", 'rxe_completer')
