# SPDX-License-Identifier: GPL-2.0
"""
These tests remove things while packets and work requests are held. The kernel must not complain.
"""

import time

from lib import machine, syscalls
from lib.ktap import Skip, defer, equal, test, wait_until
from lib.machine import arm, limit
from lib.nvme import Fabric, finish_fio, start_fio
from lib.shell import run, start
from lib.traffic import Traffic


def hold_everything(*more_rules):
    """Returns user traffic, a fabric and its fio, all stuck behind something held."""
    fabric = Fabric().connect()
    traffic = Traffic(ops='write,read,send', size=4096, depth=8, qps=2, timeout=22)
    # The first small write stops the queue, before withheld receives can run out: rxe does not
    # survive resending past a registration.
    arm('owner nvme_rdma at verbs len 4160 delay 60s times 1', *more_rules)
    fio = start_fio(fabric.disk)
    # Without this flush, fio could not be killed after a failure.
    defer(lambda: machine.is_loaded() and machine.flush())
    wait_until(lambda: machine.rules()[-1 - len(more_rules)]['fired'], 'a held send')
    traffic.begin()
    qpns = ','.join(str(ends['server']['qpn']) for ends in traffic.ends)
    arm('comm traffic dir both delay 60s' if machine.has_egress_hook() else
        f'netdev veth1 rqpn {qpns} delay 60s')
    wait_until(lambda: limit('held_packet_bytes')['used'], 'a held packet')
    assert limit('held_requests')['used']
    return traffic, fabric, fio


def nothing_is_held():
    return not limit('held_packet_bytes')['used'] and not limit('held_requests')['used']


def restore_link(n):
    run('rdma', 'link', 'add', f'rxe{n}', 'type', 'rxe', 'netdev', f'veth{n}')
    machine.gid_index(f'rxe{n}', f'0000:0000:000{n + 1}')


@test()
def rmmod_lets_the_traffic_go_on():
    # A stall must cause no timeout: rxe does not survive resending past a registration.
    arm('owner nvme_rdma set timeout 22')
    traffic, fabric, fio = hold_everything()
    machine.unload()
    assert finish_fio(fio) < 50000
    traffic.finish()
    traffic.send(30)
    assert 'error recovery' not in machine.kernel_log()


@test()
def reloading_under_traffic():
    fabric = Fabric().connect()
    traffic = Traffic(ops='write,read,send', size=4096, depth=4, timeout=20)
    counters = machine.RxeCounters('rxe0')
    fio = start_fio(fabric.disk, '--loops=1000')
    wait_until(lambda: counters['sent_pkts'] > 100, 'fio')
    traffic.begin()
    for _ in range(3):
        arm(f'{"all" if machine.has_egress_hook() else "netdev veth1"} delay 2ms every 5',
            'all at verbs delay 2ms every 5')
        wait_until(lambda: all(rule['fired'] for rule in machine.rules()), 'faults on both planes')
        machine.unload()
        machine.load()
    traffic.finish()
    equal(fio.poll(), None, 'the status of fio')
    fio.terminate()
    fio.wait()
    fabric.verify()


@test()
def disconnect_drains_what_is_held():
    fabric = Fabric().connect()
    arm('owner nvme_rdma,nvmet_rdma rnr hold 60s')
    run('dd', f'if={fabric.disk}', 'of=/dev/null', 'bs=4k', 'count=2', 'iflag=direct')
    assert limit('held_requests')['used']
    began = time.monotonic()
    fabric.disconnect()
    wait_until(nothing_is_held, 'the release', 30)
    assert time.monotonic() - began < 45


@test(cases={'rxe0': (0,), 'rxe1': (1,)})
def link_delete(n):
    if n and machine.KERNEL_VERSION < (5, 16):
        raise Skip("this kernel's nvme-rdma uses freed memory if it is disconnected in a reconnect")
    defer(restore_link, n)
    traffic, fabric, fio = hold_everything('owner nvmet_rdma rnr hold 60s')
    # A reconnect to a device that is gone would delay the disconnect until the CM gives up.
    machine.write(fabric.controller / 'reconnect_delay', 600)
    # The host's shutdown command to the target is held as well, and must time out.
    with fabric.timeout('admin', 3):
        # rxe cannot be removed while a program uses it, so the delete waits for the program to
        # exit.
        delete = start('rdma', 'link', 'delete', f'rxe{n}')
        wait_until(lambda: all(qp['closed'] for qp in machine.qps('link', f'rxe{n}')), 'the QPs')
        traffic.process.kill()
        equal(delete.wait(), 0)
    machine.flush()
    fabric.disconnect()
    fio.wait()
    wait_until(nothing_is_held, 'the release')


@test(cases={'deleted': ('del', 'spare0'), 'moved': ('set', 'spare0', 'netns', 'fabric')})
def netdev_goes_with_packets_held(*command):
    machine.need_egress_hook()
    machine.add_spare_netdev()
    defer(run, 'ip', '-n', 'fabric', 'link', 'del', 'port2', status=None)
    run('rdma', 'link', 'add', 'rxe2', 'type', 'rxe', 'netdev', 'spare0')
    machine.gid_index('rxe2', netdev='spare0')
    traffic = Traffic(client='rxe2', gid=0, size=4096, depth=4)
    traffic.send()
    arm('link rxe2 delay 60s')
    traffic.begin()
    wait_until(lambda: limit('held_packet_bytes')['used'], 'a held packet')
    traffic.process.kill()
    traffic.process.wait()
    run('ip', 'link', *command)
    equal(limit('held_packet_bytes')['used'], 0)
    machine.wait_for_spare_to_go()


@test(debug_only=True)
def nothing_has_leaked():
    """This test runs last, so that it covers all the tests before it."""
    machine.unload_and_check_for_leaks()


@test(debug_only=True, full=True)
def nothing_has_leaked_in_the_long_tests():
    machine.unload_and_check_for_leaks()


@test(debug_only=True, full=True, limit=3600)
def loading_survives_each_failed_allocation():
    """
    Fails the allocations from the last one backwards, until they are no longer the module's own,
    because the kernel's loader does not survive every failure. Documentation/defects.md describes
    that, and the leak that is allowed here.
    """
    machine.set_failslab(verbose=2)
    for _ in range(2):
        syscalls.unload()
        with machine.failing_allocation(1 << 30) as made:
            syscalls.load()
            count = made()
    syscalls.unload()
    ours = refused = 0
    for nth in range(count, 0, -1):
        try:
            with machine.failing_allocation(nth):
                syscalls.load()
            syscalls.unload()
        except OSError:
            refused += 1
        log = machine.kernel_log()
        machine.check_kernel_log()
        if 'rdmafault_init' in log:
            ours += 1
        elif ours > 10 and 'FAULT_INJECTION' in log:
            break
    print(f'# {ours} allocations failed, and {refused} loads')
    assert refused > 10
    equal([leak for leak in machine.leaks() if 'sysfs_slab_add' not in leak], [])
    machine.load()
    Traffic().send()
