# SPDX-License-Identifier: GPL-2.0
"""On the live host, diagnose names what happened to a port, and what is set up wrongly."""

import json
import os
import subprocess
import time
from pathlib import Path

from guest.diagnose_failures import PINGPONG, unprivileged
from lib import machine
from lib.diagnosis import Diagnosis, effects, run_pair
from lib.ktap import contains, defer, equal, test, wait_until, witness
from lib.lab import scratch
from lib.library import User, installed
from lib.machine import arm, gid_index, override
from lib.needs import need_lab
from lib.shell import run, start
from lib.traffic import Traffic
from lib.wc_status import RETRY_EXC_ERR


def port(device):
    return Path(f'/sys/class/infiniband/{device}/ports/1')


def wait_for_state(device, state):
    wait_until(lambda: state in (port(device) / 'state').read_text(), f'{device} to be {state}')


def set_cable(state):
    run('ip', '-n', 'fabric', 'link', 'set', 'port1', state)
    wait_for_state('rxe1', 'ACTIVE' if state == 'up' else 'DOWN')


def add_spare_device():
    machine.add_spare_netdev()
    defer(machine.wait_for_spare_to_go)
    defer(run, 'ip', 'link', 'delete', 'spare0')
    run('rdma', 'link', 'add', 'rxe2', 'type', 'rxe', 'netdev', 'spare0')
    wait_for_state('rxe2', 'ACTIVE')


def wait_for_delivery():
    """Nothing shows when the kernel's work items have passed an event on."""
    time.sleep(2)


@test(slow_on_debug=True)
def pulled_cable_explains_the_timeouts():
    machine.need_egress_hook()
    traffic = Traffic(timeout=14, retry_cnt=7)
    diagnosis = Diagnosis()
    defer(set_cable, 'up')
    set_cable('down')
    traffic.begin(1)
    wait_until(lambda: traffic.requester['completer_retry_err'] >= 2, 'two timeouts')
    set_cable('up')
    traffic.finish()
    report = diagnosis.expect('link_down', 'rxe1/1', 'veth1 had no carrier', 'stalled 1 QP')
    assert 'timeout' in effects(report), report
    assert report['findings'][0]['duration_ns'] > 67e6, report


@test(full=True, cases={'module': (True,), 'no_module': (False,)})
def interface_that_is_set_down(module):
    add_spare_device()
    if not module:
        machine.unload()
    diagnosis = Diagnosis()
    run('ip', 'link', 'set', 'spare0', 'down')
    diagnosis.expect('link_down', 'rxe2/1', 'spare0 was set down', 'still down')
    contains(Diagnosis().expect_nothing(), 'rxe2/1 was down for the whole interval')


@test(fault=True, full=True)
def port_that_stays_down_explains_the_error():
    traffic = Traffic(timeout=14, retry_cnt=2)
    diagnosis = Diagnosis()
    arm('link rxe0 down')
    with witness():
        traffic.send(status=RETRY_EXC_ERR)
    diagnosis.expect('link_down', 'rxe0/1', 'broke 1 QP')


@test(fault=True, full=True)
def flaps_that_are_shorter_than_a_sample():
    diagnosis, other = Diagnosis(), Diagnosis('link', 'rxe1')
    for _ in range(3):
        arm('link rxe0 down')
        with witness():
            contains((port('rxe0') / 'state').read_text(), 'DOWN')
        machine.flush()
        wait_for_delivery()
    equal(diagnosis.expect('link_down', '3 times')['findings'][0]['count'], 3)
    other.expect_nothing()


@test(full=True, cases={name: (name,) for name in (
    'GID_CHANGE', 'PORT_ERR', 'DEVICE_FATAL', 'CLIENT_REREGISTER', 'DEVICE_REMOVAL')})
def event(name):
    add_spare_device()
    gid_index('rxe2', netdev='spare0')
    diagnosis = Diagnosis()
    arm(f'link rxe2 event {name} unsafe')
    wait_for_delivery()
    diagnosis.expect('event', 'rxe2', name)


def restore_address():
    wait_until(lambda: 'RC' not in run('rdma', 'resource', 'show', 'qp').stdout, 'the QPs to go')
    run('ip', '-batch', '-', input='address replace 192.0.2.2/24 dev veth1\n'
        'neighbour replace 192.0.2.1 lladdr 02:00:00:00:00:01 dev veth1\n'
        'route replace 192.0.2.1 dev veth1 src 192.0.2.2 table 102\n')
    equal(gid_index('rxe1', 'c000:0202'), 1)


@test(full=True)
def address_that_is_removed_under_a_qp():
    machine.need_egress_hook()
    need_lab('it removes an address')
    defer(restore_address)
    traffic = Traffic(timeout=14, retry_cnt=2)
    diagnosis = Diagnosis()
    run('ip', 'address', 'delete', '192.0.2.2/24', 'dev', 'veth1')
    traffic.send(status=RETRY_EXC_ERR)
    diagnosis.expect('event', 'rxe1/1', 'GID_CHANGE', '192.0.2.2 was removed', 'cut off 1 QP')


@test(full=True)
def addresses_come_and_go_without_the_module():
    add_spare_device()
    machine.unload()
    diagnosis = Diagnosis()
    run('ip', 'address', 'add', '203.0.113.9/24', 'dev', 'spare0')
    index = gid_index('rxe2', 'cb00:7109')
    contains(diagnosis.expect_nothing(), '203.0.113.9', 'module is not loaded')
    diagnosis = Diagnosis()
    run('ip', 'address', 'flush', 'dev', 'spare0', 'to', '203.0.113.9')
    wait_until(lambda: 'cb00' not in (port('rxe2') / f'gids/{index}').read_text(), 'the GID to go')
    diagnosis.expect('event', '203.0.113.9 was removed')


@test(full=True)
def path_mtus_that_differ():
    machine.need_egress_hook()
    diagnosis = Diagnosis()
    run_pair('ibv_rc_pingpong', '-g', 1, '-e', server=('-m', 512), client=('-m', 1024))
    assert 'invalid' in effects(diagnosis.expect('mtu_mismatch', '1024 on rxe0/1', '512 on rxe1/1'))


@test(full=True, cases={'sender': ('veth0',), 'receiver': ('veth1',)})
def interface_that_is_too_small(netdev):
    """An MTU below 1280 would take the interface's IPv6 addresses away."""
    machine.need_egress_hook()
    for each in 'veth0', 'veth1':
        override(f'/sys/class/net/{each}/mtu', 1500 if each == netdev else 4200)
    for each in 'port0', 'port1':
        defer(run, 'ip', '-n', 'fabric', 'link', 'set', each, 'mtu', 1500)
        run('ip', '-n', 'fabric', 'link', 'set', each, 'mtu', 4200)
    short, long = Traffic(mtu=2048, size=64), Traffic(mtu=2048, size=4096, timeout=14, retry_cnt=2)
    diagnosis = Diagnosis()
    short.send(2)
    contains(diagnosis.expect_nothing(), 'will fail on a long message')
    diagnosis = Diagnosis()
    long.send(status=None)
    diagnosis.expect('mtu_mismatch', 'path MTU of 2048', f'{netdev} has an MTU of only 1500')


@test(full=True)
def link_local_gid_against_an_ipv4_peer():
    """The kernel refuses the move to RTR before the module can see it."""
    diagnosis = Diagnosis()
    run_pair('ibv_rc_pingpong', client=('-g', 1), server=('-g', 0))
    contains(diagnosis.expect_nothing(), 'never been connected', 'GID index 1 is RoCEv2')

    user = User(0)
    user.hold_attachment()
    diagnosis = Diagnosis(env={**os.environ, 'RDMAFAULT_DIR': str(user.folder)})
    server = user.start_rdmafault('run', '--attach', '--', 'ibv_rc_pingpong', '-d', 'rxe1', '-g', 0,
                                  stderr=subprocess.STDOUT)
    machine.wait_for_listener(18515)
    run(*PINGPONG, '127.0.0.1', status=1)
    contains(server.stdout.read(), 'Failed to modify QP to RTR')
    report = diagnosis.expect('gid_mismatch', 'GID index 0 (RoCEv2, link-local', 'IPv4 address')
    contains(report['findings'][0]['advice'][0], 'Use GID index 1')


@test(full=True)
def link_local_gid_that_works():
    diagnosis = Diagnosis()
    contains(run_pair('ibv_rc_pingpong', '-e', '-n', 5, client=('-g', 0),
                      server=('-g', gid_index('rxe1', '0000:0000:0002'))), '5 iters')
    diagnosis.expect_nothing()


@test(fault=True, full=True)
def roce_v1_that_is_never_answered():
    """rxe has only RoCEv2. So a file stands in for the GID's type, and a rule for its effect."""
    kind = scratch() / 'type'
    kind.write_text('IB/RoCE v1\n')
    run('mount', '--bind', kind, port('rxe0') / 'gid_attrs/types/1')
    defer(run, 'umount', port('rxe0') / 'gid_attrs/types/1')
    traffic = Traffic(timeout=14, retry_cnt=2)
    both, alone = Diagnosis(), Diagnosis('link', 'rxe0')
    arm(f'{traffic.client} drop')
    with witness():
        traffic.send(status=RETRY_EXC_ERR)
    both.expect('gid_mismatch', 'GID index 1 (RoCEv1', '192.0.2.2 uses RoCEv2')
    alone.expect('gid_mismatch', 'never answered')


@test(full=True)
def process_near_its_memlock_limit():
    machine.unload()
    start(*unprivileged(1100), *PINGPONG, '-s', 1 << 20)
    machine.wait_for_listener(18515)
    Diagnosis().expect('memlock', 'ibv_rc_pingpong', 'ulimit -l 1100')


@test(slow_on_debug=True)
def two_nics_in_one_subnet_seen_by_any_user():
    need_lab('it changes how the machine answers ARP')
    user = User()
    equal(user.json('diagnose', '--interval', '10ms')['findings'], [])
    for name in 'all', 'veth1':
        override(f'/proc/sys/net/ipv4/conf/{name}/arp_ignore', 0)
    report = json.loads(user.run('prlimit', '--memlock=65536', installed() / 'rdmafault', '-j',
                                 'diagnose', 'link', 'rxe0', '--interval', '10ms').stdout)
    equal([(each['cause'], each['count']) for each in report['findings']], [('arp_flux', 1)])
    contains(report['verdict'], 'veth0 and veth1', '192.0.2.1')
    contains(' '.join(report['notes']), 'Only root', 'ulimit -l 64')
