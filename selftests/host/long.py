# SPDX-License-Identifier: GPL-2.0
"""These long tests each need a guest of their own."""

import sys

from lib.ktap import contains, test
from lib.rdma_core import SUITE, compare_with_baseline
from lib.shell import ROOT, rdmafault


@test(limit=3600)
def rdma_core_suite_does_not_notice_the_module():
    compare_with_baseline(f'insmod $RDMAFAULT_KO || exit; {SUITE}; rdmafault stat')


@test()
def nvmet_rdma_upsets_lockdep_when_the_rtu_is_late():
    """The manual describes this defect. If the test fails, the defect has been fixed."""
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
    """The manual describes this defect, which is the reason why late ACKs are unsafe."""
    script = ('from lib import machine, traffic\n'
              'qp = traffic.Traffic(ops="write,read", size=4096, depth=2)\n'
              'machine.arm("link rxe1 opcode ack ghost 500ms unsafe",\n'
              '            "link rxe1 opcode read_resp part middle delay 3s")\n'
              'print(qp.send(2, status=None), machine.kernel_log())')
    done = rdmafault('lab', '--timeout', '6m', '--', sys.executable, '-Bc', script,
                     cwd=ROOT / 'selftests')
    contains(done.stdout, "'intact': False", "'status': 0, 'completed': 2", 'rxe_completer')
