# SPDX-License-Identifier: GPL-2.0
"""On the live host, diagnose names the QP or the verb that failed first, and why."""

import errno
import subprocess
from pathlib import Path

from lib import machine
from lib.consumer import ERR, SERVER, Consumer
from lib.diagnosis import Diagnosis, effects, run_pair
from lib.ktap import Skip, contains, defer, equal, eventually, test, wait_until, witness
from lib.library import preloaded
from lib.machine import arm, write
from lib.needs import need_lab
from lib.nvme import Fabric
from lib.shell import run, start
from lib.traffic import Traffic, start_rping_server
from lib.wc_status import FLUSHED, LOC_PROT_ERR, RETRY_EXC_ERR, RNR_RETRY_EXC_ERR

CGROUPS = Path('/sys/fs/cgroup')
PINGPONG = 'ibv_rc_pingpong', '-d', 'rxe0', '-g', 1


def unprivileged(kib):
    return ('prlimit', f'--memlock={kib << 10}', 'setpriv', '--bounding-set=-ipc_lock',
            '--inh-caps=-ipc_lock')


def with_library(rule='at verbs delay 1ms start 1h'):
    """The default rule never fires, but it makes the library look at the completions."""
    return 'env', *map('='.join, preloaded(RULES=rule).items())


def rdma_cgroup(limit):
    """Returns a wrapper that runs a command below a cgroup with the limit."""
    need_lab("it changes the root cgroup's controllers")
    if 'rdma' not in (CGROUPS / 'cgroup.controllers').read_text():
        raise Skip('the kernel has no RDMA cgroup')
    outer, inner = CGROUPS / 'job', CGROUPS / 'job/step'
    write(CGROUPS / 'cgroup.subtree_control', '+rdma')
    defer(write, CGROUPS / 'cgroup.subtree_control', '-rdma')
    for group in outer, inner:
        group.mkdir()
        defer(group.rmdir)
    write(outer / 'cgroup.subtree_control', '+rdma')
    write(outer / 'rdma.max', limit)
    return 'sh', '-c', f'echo 0 > {inner}/cgroup.procs; exec "$@"', 'sh'


@test(slow_on_debug=True)
def memlock_is_named_after_the_process_has_gone():
    diagnosis, other = Diagnosis(), Diagnosis('comm', 'other')
    contains(run(*unprivileged(64), *PINGPONG, '-s', 1 << 20, status=1).stderr, 'register MR')
    [finding] = diagnosis.expect('verb_failed', 'reg_mr', 'ENOMEM', 'ibv_rc_pingpong',
                                 'ulimit -l 64', 'asked for 1 MiB')['findings']
    equal(finding['reproduce'], ['fail reg_mr errno ENOMEM'])
    other.expect_nothing()


@test(full=True)
def memlock_of_zero():
    diagnosis = Diagnosis()
    contains(run_pair('ib_write_bw', '-x', 1, wrapper=unprivileged(0)), 'MR')
    diagnosis.expect('verb_failed', 'EPERM', 'ulimit -l 0')


@test(fault=True, full=True, cases={'reg_mr': ('reg_mr', 'ENOMEM', 'is not the cause'),
                                    'create_cq': ('create_cq', 'EINVAL', 'arguments'),
                                    'modify_qp': ('modify_qp', 'EIO', 'refused')})
def injected_failure_is_not_blamed_on_a_limit(verb, name, words):
    diagnosis = Diagnosis()
    arm(f'link rxe0 fail {verb} errno {name}')
    for _ in range(2):
        done = run(*unprivileged(8192), 'timeout', 20, *PINGPONG, status=None)
        with witness():
            equal(done.returncode, 1)
    [finding] = diagnosis.expect('verb_failed', verb, name, words)['findings']
    equal([finding['count'], finding['reproduce']], [2, [f'fail {verb} errno {name}']])


@test(fault=True, full=True, cases={'create_qp': ('create_qp',), 'connect': ('connect',)})
def verb_of_a_kernel_ulp(verb):
    fabric = Fabric()
    diagnosis = Diagnosis('owner', 'nvme_rdma')
    arm(f'owner nvme_rdma fail {verb}')
    with witness():
        try:
            assert not fabric.connect(), 'it connected'
        except OSError as error:
            equal(error.errno, errno.ENOMEM)
    diagnosis.expect('verb_failed', verb, 'the kernel module nvme_rdma')


@test(full=True)
def probes_are_no_finding():
    diagnosis = Diagnosis()
    run('ucx_info', '-d')
    # The first call of each verb is refused, and the second shows that the program did without.
    run('/usr/bin/python3', '-c', '''if 1:
        import contextlib
        from pyverbs import cq, device, enums, mr, pd, pyverbs_error, qp
        context = device.Context(name='rxe0')
        domain, queue = pd.PD(context), cq.CQ(context, 4)
        for inline in 1 << 20, 0:
            with contextlib.suppress(pyverbs_error.PyverbsRDMAError):
                qp.QP(domain, qp.QPInitAttr(enums.IBV_QPT_RC, scq=queue, rcq=queue,
                                            cap=qp.QPCap(max_inline_data=inline)))
                assert not inline
        with contextlib.suppress(pyverbs_error.PyverbsRDMAError):
            mr.MR(domain, 4096, enums.IBV_ACCESS_ON_DEMAND)''')
    diagnosis.expect_nothing()


@test(full=True)
def orderly_ends_are_no_finding():
    diagnosis = Diagnosis()
    fabric = Fabric().connect()
    fabric.verify()
    fabric.disconnect()
    contains(run_pair('ib_send_bw', '-x', 1, '-n', 10, '-s', 512, '-u', 20), 'MsgRate')
    report = diagnosis.finish()
    # A stall of the machine may add timeouts.
    equal([each for each in report['findings'] if each['fatal']], [])


@test(full=True, cases={'cq': (1,), 'qp': (3,)})
def rdma_cgroup_is_named_after_the_process_has_gone(objects):
    diagnosis = Diagnosis()
    wrapper = rdma_cgroup(f'rxe0 hca_object={objects}')
    contains(run(*wrapper, *PINGPONG, status=1).stderr, "Couldn't")
    diagnosis.expect('verb_failed', 'RDMA cgroup /job ', f'limit of {objects} object',
                     'ibv_rc_pingpong')


@test(full=True)
def job_that_fits_its_cgroup_exactly():
    wrapper = rdma_cgroup('rxe0 hca_handle=1 hca_object=4')
    diagnosis = Diagnosis()
    traffic = Traffic(wrapper=wrapper)
    traffic.send(2)
    contains(diagnosis.expect_nothing(), 'hca_handle=1', 'hca_object=4')


@test(fault=True, slow_on_debug=True)
def kernel_qps_that_fail_alike_share_a_finding():
    consumers = Consumer(), Consumer()
    diagnosis = Diagnosis()
    arm('owner consumer link rxe0 opcode write status LOC_PROT_ERR vendor_err 0x52')
    for consumer in consumers:
        consumer.post('write', 'write')
        with witness():
            equal(consumer.completions(2), [(1, LOC_PROT_ERR), (2, FLUSHED)])
    [finding] = diagnosis.expect('error', 'status 4', 'vendor_err 0x52', '1 other QP')['findings']
    equal([finding['count'], finding['status'], finding['culprit']['device']],
          [2, LOC_PROT_ERR, 'rxe0'])
    contains(' '.join(finding['evidence']), 'only a flush')


@test(fault=True, full=True)
def real_bad_lkey_of_nvme():
    fabric = Fabric(patient=True).connect()
    diagnosis = Diagnosis()
    arm('owner nvme_rdma opcode send corrupt lkey times 1')
    fabric.verify()
    with witness():
        contains(machine.kernel_log(), 'error recovery')
    diagnosis.expect('error', 'nvme_rdma', 'rxe0/1')


@test(full=True, cases={'plain': (False,), 'library': (True,)})
def receive_that_is_too_short(library):
    machine.need_egress_hook()
    diagnosis = Diagnosis()
    server = start(*with_library() * library, 'ibv_rc_pingpong', '-d', 'rxe1', '-g', 1, '-e',
                   '-s', 64, stderr=subprocess.STDOUT)
    machine.wait_for_listener(18515)
    contains(run(*PINGPONG, '-e', '-s', 512, '127.0.0.1', status=1).stderr, 'Failed status remote')
    server.wait()
    report = diagnosis.finish()
    [root] = [each for each in report['findings'] if each['caused_by'] is None]
    if library:
        contains(root['verdict'], 'rxe1/1', 'receive was too short')
    assert 'key' not in root['verdict'], report


@test(full=True)
def local_error_of_a_plain_program():
    machine.need_egress_hook()
    diagnosis = Diagnosis()
    contains(run('/usr/bin/python3', '-c', '''if 1:
        from pyverbs import addr, cq, device, enums as e, mr, pd, qp, wr
        ends = []
        for name in 'rxe0', 'rxe1':
            context = device.Context(name=name)
            domain, queue = pd.PD(context), cq.CQ(context, 4)
            ends.append((context, domain, queue, qp.QP(domain, qp.QPInitAttr(
                e.IBV_QPT_RC, scq=queue, rcq=queue, cap=qp.QPCap()))))
        for ours, theirs in ends, ends[::-1]:
            attr = qp.QPAttr(path_mtu=e.IBV_MTU_1024)
            attr.dest_qp_num = theirs[3].qp_num
            attr.ah_attr = addr.AHAttr(is_global=1, gr=addr.GlobalRoute(
                dgid=theirs[0].query_gid(1, 1), sgid_index=1))
            ours[3].to_rts(attr)
        _, domain, queue, sender = ends[0]
        memory = mr.MR(domain, 64, 0)
        sender.post_send(wr.SendWR(num_sge=1, sg=[wr.SGE(memory.buf, 64, memory.lkey ^ 1)]))
        while not (polled := queue.poll()[1]):
            pass
        print('failed', polled[0].status != 0)''').stdout, 'failed True')
    diagnosis.expect('error', 'rxe0/1', 'failed locally')


@test(fault=True, full=True)
def job_with_the_library_that_exits_at_once():
    machine.unload()
    diagnosis = Diagnosis()
    rule = machine.disarmed('status REM_OP_ERR vendor_err 0x89 nth 200')
    said = run_pair('ib_write_lat', '-x', 1, '-n', 400, wrapper=with_library(rule))
    with witness():
        contains(said, 'status 11')
    diagnosis.expect('error', 'ib_write_lat', 'status 11', 'vendor_err 0x89')


@test(fault=True, full=True)
def qp_that_is_destroyed_after_status_12():
    diagnosis = Diagnosis()
    arm('link rxe0 set retry_cnt 2', 'link rxe0 drop after 20')
    with witness():
        contains(run_pair('ib_write_bw', '-x', 1, '-s', 512, '-u', 16, '-n', 100), 'status 12')
    report = diagnosis.expect('blackhole')
    [qp] = [each for each in report['connections'] if each['link'] == 'rxe0/1']
    equal([qp['closed'], qp['failed'], qp['retransmits']['timeout'] >= 2], [True] * 3)
    equal(effects(report), {'timeout'})


@test(fault=True, full=True)
def retries_that_began_before_the_interval():
    traffic = Traffic(timeout=21, retry_cnt=1)
    arm(f'{traffic.client} drop')
    traffic.begin(1)
    with witness():
        eventually(lambda: traffic.requester['completer_retry_err'], 'the only retry', 60)
    diagnosis = Diagnosis()
    traffic.finish(RETRY_EXC_ERR)
    diagnosis.expect('error', 'status 12')


@test(fault=True, full=True)
def peer_of_a_failed_qp_is_an_effect():
    arm('owner consumer set retry_cnt 2', 'owner consumer set timeout 16')
    consumer = Consumer()
    diagnosis = Diagnosis()
    arm(f'{consumer.server} dir rx status LOC_PROT_ERR')
    consumer.receive(1)
    consumer.post('send')
    with witness():
        equal(consumer.completions(1, side=SERVER)[0][1], LOC_PROT_ERR)
    eventually(lambda: consumer.query(SERVER).state == ERR, "the server's failure")
    consumer.post('write', 'write')
    assert RETRY_EXC_ERR in dict(consumer.completions(3)).values()
    equal(effects(diagnosis.expect('error', 'rxe1/1', 'status 4')), {'error', 'timeout'})


@test(full=True)
def failure_with_no_retry():
    machine.need_egress_hook()
    traffic = Traffic(ops='send', rnr_retry=0, recv_delay_ms=10**6)
    diagnosis = Diagnosis()
    traffic.send(status=RNR_RETRY_EXC_ERR)
    contains(diagnosis.finish()['verdict'], 'receive')
    contains(Diagnosis().expect_nothing(), '1 QP had failed before')


@test(full=True)
def connects_that_fail():
    diagnosis = Diagnosis()
    run('rping', '-c', '-a', '192.0.2.2', '-I', '192.0.2.1', '-C', 1, status=None)
    diagnosis.expect('rejected', '1 connection request from rxe0/1')

    diagnosis = Diagnosis()
    start_rping_server('-C', 1)
    run('rping', '-c', '-a', '192.0.2.2', '-I', '192.0.2.1', '-C', 1)
    diagnosis.expect_nothing()


@test(fault=True, full=True)
def connect_that_is_never_answered():
    start_rping_server('-C', 1)
    retries = Path('/sys/class/infiniband/rxe0/ports/1/cm_tx_retries/req')
    diagnosis, counters, before = Diagnosis(), machine.RxeCounters('rxe0'), retries.read_text()
    arm('link rxe1 dir rx opcode cm_req drop')
    client = start('rping', '-c', '-a', '192.0.2.2', '-I', '192.0.2.1', '-C', 1)
    wait_until(lambda: counters['sent_pkts'] >= 2, 'a second REQ')
    client.kill()
    with witness():
        eventually(lambda: retries.read_text() != before, 'the count', 20)
    diagnosis.expect('unreachable', 'rxe0/1')
