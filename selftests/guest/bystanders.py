# SPDX-License-Identifier: GPL-2.0
"""A rule of the module that selects by process hits those processes, and nobody else."""

import errno
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

from lib import machine
from lib.consumer import ERR, RTS, Consumer
from lib.ktap import contains, defer, equal, eventually, test, wait_until, witness
from lib.machine import arm
from lib.pids import with_pid
from lib.shell import CONTROLLER, rdmafault, run, start
from lib.traffic import Traffic

DATAGRAMS = {'type': 'ud', 'ops': 'send', 'depth': 4}
PORT_ERR = 10
# This wrapper starts the program in the background, and lives until it is killed.
PARENT = ('sh', '-c', 'exec 3<&0; "$@" <&3 & wait', 'sh')
# This program creates a QP in a thread that then exits. It prints the QP's state for each line of
# input.
THREADED = '''
import sys, threading
from pyverbs import cq, device, pd, qp, enums
made = []
def make():
    context = device.Context(name='rxe0')
    queue = cq.CQ(context, 1)
    made.append(qp.QP(pd.PD(context), qp.QPInitAttr(scq=queue, rcq=queue), qp.QPAttr()))
thread = threading.Thread(target=make)
thread.start()
thread.join()
for line in sys.stdin:
    print(made[0].query(enums.IBV_QP_STATE)[0].qp_state, flush=True)
'''


def end(process):
    process.kill()
    process.wait()


def arrivals(traffic):
    """Sends one more datagram, and returns how many arrived."""
    before = traffic.responder['rcvd_pkts']
    traffic.send(1)
    return traffic.responder['rcvd_pkts'] - before


def expired():
    return [rule['expired'] for rule in machine.rules()]


def orphan(traffic):
    """Kills the parent of a program that was started under PARENT."""
    pid = traffic.process.pid
    child = os.pidfd_open(int(run('pgrep', '-P', pid).stdout))
    defer(os.close, child)
    end(traffic.process)
    # The child exits at the end of its input, and its pidfd then becomes readable.
    defer(select.select, [child], [], [])
    defer(traffic.process.stdin.close)
    return child


@test(fault=True)
def rule_ends_with_its_process_and_spares_the_next_with_that_pid():
    first = Traffic(**DATAGRAMS)
    pid = first.process.pid
    arm(f'pid {pid} drop', f'tree {pid} drop', f'pid {pid}-{pid + 1} drop',
        f'pid {pid} fail create_qp')
    with witness():
        equal(arrivals(first), 0)
    equal(expired(), [False] * 4)
    end(first.process)
    ended = expired()
    second = with_pid(pid, lambda: Traffic(**DATAGRAMS), lambda traffic: traffic.process)
    equal([arrivals(second), ended, machine.limit('bindings')['used']], [1, [True] * 4, 0])


@test(fault=True)
def list_outlives_one_process_and_not_spares_only_the_one_named():
    gone, stays = start('cat'), Traffic(**DATAGRAMS)
    arm(f'pid {gone.pid},{stays.process.pid} drop nth 1',
        f'comm traffic not pid {gone.pid} dir rx drop')
    end(gone)
    second = with_pid(gone.pid, lambda: Traffic(**DATAGRAMS), lambda traffic: traffic.process)
    with witness():
        equal(arrivals(second), 0)
    equal([[rule['fired'] for rule in machine.rules()], expired()], [[0, 1], [False, False]])
    equal([arrivals(stays), machine.rules()[0]['fired']], [0, 1])


@test(fault=True)
def end_of_the_process_releases_its_packets():
    sender = Traffic(size=1024, timeout=25)
    arm(f'pid {sender.process.pid} link rxe0 delay 60s')
    sender.begin(1)
    wait_until(lambda: sender.requester['sent_pkts'], 'the request')
    with witness():
        equal(sender.missing(), 1)
    wait_until(machine.fired, 'the fault', 20)
    assert machine.limit('held_packet_bytes')['used']
    arrived = Path('/sys/class/net', Path('/sys/class/infiniband/rxe1/parent').read_text().strip(),
                   'statistics/rx_bytes')
    before = int(arrived.read_text())
    # The process is not reaped, and nothing reads the rules meanwhile.
    sender.process.kill()
    wait_until(lambda: int(arrived.read_text()) - before >= 1024, 'the packet', 25)
    wait_until(lambda: expired() == [True], 'the rule to expire', 20)


@test(fault=True)
def tree_lasts_as_long_as_the_qps_of_its_orphans():
    traffic = Traffic(wrapper=PARENT, **DATAGRAMS)
    arm(f'tree {traffic.process.pid} drop')
    child = orphan(traffic)
    equal(expired(), [False])
    with witness():
        equal(arrivals(traffic), 0)
    signal.pidfd_send_signal(child, signal.SIGKILL)
    wait_until(lambda: expired() == [True], 'the rule to expire', 20)


@test()
def tree_spares_the_orphans_of_an_earlier_process_with_its_pid():
    traffic = Traffic(wrapper=PARENT, **DATAGRAMS)
    orphan(traffic)
    stranger = with_pid(traffic.process.pid, lambda: start('cat'))
    arm(f'tree {stranger.pid} drop')
    equal(arrivals(traffic), 1)


@test(fault=True)
def older_qp_belongs_to_its_process_after_its_thread_has_exited():
    program = start(sys.executable, '-c', THREADED)

    def state():
        print(file=program.stdin, flush=True)
        return int(program.stdout.readline())
    machine.unload()
    equal(state(), RTS)
    wait_until(lambda: len(os.listdir(f'/proc/{program.pid}/task')) == 1, 'the thread to exit')
    machine.load()
    arm(f'pid {program.pid} tree {os.getpid()} state init,rts qp_error')
    with witness():
        eventually(lambda: state() == ERR, 'the QP to fail', 20)


@test()
def process_that_does_not_exist_is_refused():
    zombie = start('true')
    os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
    for selector, reason in {f'pid {zombie.pid}': f'the PID {zombie.pid}',
                             'tree 1,4000000': 'the PID 4000000',
                             'all not pid 4000000': 'the PID 4000000',
                             'pid 4000000-4000009': 'a PID from 4000000 to 4000009'}.items():
        failure = run('tee', machine.DEBUGFS / 'rules', input=f'add {selector} drop\n', status=1)
        contains(failure.stderr, os.strerror(errno.ESRCH))
        contains(machine.kernel_log(), f'no running process has {reason}')
    equal(machine.rules(), [])


@test(fault=True)
def run_in_a_pid_namespace_hits_its_own_command():
    """In the namespace rdmafault is PID 1. The bystander descends from the PID 1 outside it."""
    machine.need_egress_hook()
    bystander = Traffic(**DATAGRAMS)
    inside = Traffic(stderr=subprocess.DEVNULL, **DATAGRAMS,
                     wrapper=('unshare', '--pid', '--kill-child', '--mount-proc', CONTROLLER, 'run',
                              '--rule', machine.disarmed('at wire drop'), '--'))
    with witness():
        equal([arrivals(inside), arrivals(bystander)], [0, 1])
    inside.close()


@test(fault=True)
def links_event_is_refused_for_a_process_and_raised_for_a_link():
    bystander, target = Consumer(), Traffic()
    pid = target.process.pid
    for selector in (f'pid {pid}', f'tree {pid}', 'comm traffic', 'cgroup /',
                     f'link rxe0 not pid {pid}'):
        run('tee', machine.DEBUGFS / 'rules', input=f'add {selector} event DEVICE_FATAL\n',
            status=1)
        contains(machine.kernel_log().splitlines()[-1], 'the rule selects by process')
    rdmafault('rule', 'add', machine.disarmed('link rxe0 event PORT_ERR'))
    with witness():
        equal(bystander.events(1), [PORT_ERR])
