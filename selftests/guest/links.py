# SPDX-License-Identifier: GPL-2.0
"""These tests take a port down, fail a device, and select by rank."""

import errno
import re
import time
from pathlib import Path

from guest.errors import flushed
from guest.verbs import EVENTS, expect_errno, expect_error_state, succeeded
from lib import machine
from lib.consumer import (CLIENT, ERR, FIRST_RECEIVE, PORT_ACTIVE, PORT_DOWN, RESET, RTS, SERVER,
                          Consumer)
from lib.ktap import contains, equal, eventually, test, witness
from lib.library import User, installed, preloaded
from lib.machine import RxeCounters, arm
from lib.planes import Kernel, on_each_plane
from lib.shell import rdmafault, run
from lib.traffic import Traffic
from lib.wc_status import RETRY_EXC_ERR

INIT = 1
DOWN_AND_UP = [EVENTS['PORT_ERR'], EVENTS['PORT_ACTIVE']]


def sysfs_state(device='rxe0'):
    return Path(f'/sys/class/infiniband/{device}/ports/1/state').read_text().split()[1]


@on_each_plane(fault=True, batches=False)
def short_down_is_survived_and_announced(plane):
    consumer, arrived = plane.consumer(), RxeCounters('rxe1')
    plane.arm('link rxe0 at verbs down')
    consumer.post('write')
    with witness():
        equal([consumer.port_state(), consumer.events(1)], [PORT_DOWN, DOWN_AND_UP[:1]])
    time.sleep(0.2)
    equal([arrived['rcvd_pkts'], consumer.completions()], [0, []])
    plane.flush()
    equal([consumer.completions(1), consumer.events(2), consumer.port_state()],
          [succeeded(1), DOWN_AND_UP, PORT_ACTIVE])
    equal([consumer.events(side=SERVER), consumer.port_state(SERVER)], [[], PORT_ACTIVE])


@on_each_plane(fault=True, batches=False)
def long_down_exhausts_the_retries(plane):
    plane.arm(f'{plane.owner} set timeout 14 retry_cnt 2')
    consumer = plane.consumer()
    plane.arm('link rxe0 at verbs down')
    consumer.post('write', 'write')
    with witness():
        equal(consumer.completions(2), [(1, RETRY_EXC_ERR), *flushed(2)])


@on_each_plane(extended=True, fault=True)
def datagrams_vanish_while_the_port_is_down(plane):
    consumer = plane.consumer('rxe', 'ud')
    consumer.receive(4)
    plane.arm('link rxe0 at verbs down')
    consumer.post('send', 'send-unsignalled', 'send')
    equal(consumer.completions(2), succeeded(1, 3))
    plane.flush()
    consumer.post('send')
    with witness():
        equal([consumer.completions(3), consumer.received(1)], [succeeded(1, 3, 4), [4]])


@on_each_plane(fault=True, batches=False)
def overlapping_downs_are_one_outage_and_periods_are_many(plane):
    consumer = plane.consumer()
    plane.arm('link rxe0 at verbs down', 'link rxe0 at verbs down for 100ms')
    time.sleep(0.3)
    with witness():
        equal([consumer.events(1), consumer.port_state()], [DOWN_AND_UP[:1], PORT_DOWN])
    plane.flush()
    equal(consumer.events(2), DOWN_AND_UP)
    plane.arm('link rxe0 at verbs down period 600ms')
    equal(consumer.events(6)[:6], DOWN_AND_UP * 3)


@test(fault=True)
def down_on_the_wire_stops_both_directions():
    consumer = Consumer('rxe', 'uc')
    consumer.post('recv')
    consumer.receive(1)
    counters = RxeCounters('rxe0'), RxeCounters('rxe1')
    arm('link rxe0 down')
    consumer.post('send')
    consumer.post('send', side=SERVER)
    equal([consumer.completions(1)[0], consumer.completions(1, SERVER)[0][1]], [(1, 0), 0])
    time.sleep(0.2)
    with witness():
        equal([each['rcvd_pkts'] for each in counters], [0, 0])
        equal([sysfs_state(), sysfs_state('rxe1')], ['DOWN', 'ACTIVE'])
        contains(run('ibv_devinfo', '-d', 'rxe0').stdout, 'PORT_DOWN')
    machine.unload()
    equal([consumer.events(2), sysfs_state()], [DOWN_AND_UP, 'ACTIVE'])


@test(fault=True, slow_on_debug=True)
def down_needs_no_module():
    machine.unload()
    rule = machine.disarmed('link rxe0 down')
    query = User().rdmafault('run', '--rule', rule, '--', 'sh', '-c',
                             'ibv_devinfo -d rxe0 && ibv_devinfo -d rxe1')
    with witness():
        equal(re.findall(r'state:\s+(\w+)', query.stdout), ['PORT_DOWN', 'PORT_ACTIVE'])
    equal(sysfs_state(), 'ACTIVE')


@test(fault=True, slow_on_debug=True)
def program_gets_each_event_once_from_module_and_library():
    traffic = Traffic(wrapper=(installed() / 'rdmafault', 'run', '--attach', '--'))
    rdmafault('rule', 'add', machine.disarmed('link rxe0 at verbs down for 300ms'))
    time.sleep(1)
    with witness():
        equal(traffic.events(), DOWN_AND_UP)


@on_each_plane(fault=True, batches=False)
def fatal_device_fails_its_qps_and_verbs(plane):
    consumer, in_kernel = plane.consumer(), isinstance(plane, Kernel)
    consumer.post('recv')
    plane.arm('link rxe0 fatal')
    with witness():
        equal(consumer.events(1), [EVENTS['DEVICE_FATAL']])
        expect_error_state(consumer)
    equal(consumer.completions(1), flushed(FIRST_RECEIVE))
    # mlx5_ib refuses a post, but libmlx5 does not.
    equal(consumer.post('write'), (errno.EIO, 0) if in_kernel else None)
    # librdmacm allocates a PD to resolve an address, and the consumer calls that failure a refusal.
    expect_errno(errno.ENOLINK if in_kernel else errno.ECONNREFUSED, 'a connection', plane.consumer)
    consumer.modify(ERR)
    equal([consumer.post('write'), consumer.query(SERVER).state], [None, RTS])
    if plane.late_posts:
        eventually(lambda: (2, 5) in consumer.completions(), 'the drain', 30)
    consumer.modify(RESET)
    expect_errno(errno.ENOLINK, 'modify_qp', consumer.modify, INIT)
    plane.flush()
    after = plane.consumer()
    after.post('write')
    equal([after.completions(1), consumer.events()], [succeeded(1), [EVENTS['DEVICE_FATAL']]])


@on_each_plane(fault=True, batches=False, cases={'rc': ('rc',), 'uc': ('uc',)})
def path_mtu_is_set_at_connect(plane, kind):
    plane.arm(f'{plane.owner} link rxe0 set path_mtu 256')
    consumer = plane.consumer('rxe', kind)
    with witness():
        equal([consumer.path_mtu(CLIENT), consumer.path_mtu(SERVER)], [256, 1024])


# A launcher's own variable comes before Slurm's, and text that is no number is no rank.
RANKS = [({'OMPI_COMM_WORLD_RANK': '3', 'SLURM_PROCID': '0'}, True), ({'SLURM_PROCID': '3'}, True),
         ({'PMI_RANK': '1', 'SLURM_PROCID': '3'}, False), ({'RANK': '3x'}, False), ({}, False)]


@test(fault=True, slow_on_debug=True, cases={'module': (False,), 'library': (True,)})
def rank_comes_from_the_launchers_variables(in_library):
    rule = machine.disarmed('rank 2-3 fail create_qp')
    if not in_library:
        arm('comm traffic rank 2-3 fail create_qp')
    for variables, selected in RANKS:
        settings = {**variables, **(preloaded(RULES=rule) if in_library else {})}
        result = User().run(installed() / 'traffic', env=settings, input='', status=None)
        with witness():
            equal(bool(result.returncode), selected, f'{variables}: {result.stderr}')


@test(slow_on_debug=True)
def rank_filters_the_listings_of_module_and_library():
    for rank in 0, 1:
        Traffic(wrapper=('env', f'PMIX_RANK={rank}', installed() / 'rdmafault', 'run', '--attach',
                         '--'))
    pids = [{qp['pid'] for qp in machine.qps('rank', rank)} for rank in (0, 1, 2)]
    equal([list(map(len, pids)), len(pids[0] | pids[1])], [[1, 1, 0], 2])
    machine.unload()
    equal({qp['pid'] for qp in machine.qps('rank', 1)}, pids[1])


@test(slow_on_debug=True)
def link_states_refuse_what_they_cannot_mean():
    for rule, reason in (('link rxe0 type rc down', 'whole link'), ('owner x fatal', 'whole link'),
                         ('netdev veth0 down', 'whole link'), ('link rxe0 down nth 3', "'for'"),
                         ('link rxe0 at wire fatal', "'at'"), ('comm x down', 'rdmafault run'),
                         ('link rxe0 set path_mtu 1000', '256, 512')):
        contains(rdmafault('rule', 'add', rule, status=None).stderr, reason)
    equal(machine.rules(), [])
