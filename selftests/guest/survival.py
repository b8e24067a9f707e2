# SPDX-License-Identifier: GPL-2.0
"""NVMe-oF and NFS must retry or reconnect under each verbs action, while fio verifies the data."""

import time

from lib import machine, nfs
from lib.ktap import contains, equal, test, wait_until
from lib.machine import arm
from lib.nvme import Fabric, finish_fio, start_fio

# The client is on rxe0 and the server on rxe1. A case's second rule forces a reconnect.
RECONNECT = 'link rxe0 at verbs qp_error nth 20'
BOTH = {
    'delay': ('delay 200ms nth 20',),
    'drop': ('drop nth 20',),
    'rnr': ('rnr hold 1s nth 5',),
    'post_send': ('fail post_send nth 20',),
    'post_recv': ('fail post_recv nth 10',),
    'lkey': ('corrupt lkey nth 20',),
    'lkey-rx': ('dir rx corrupt lkey nth 1',),
    'status': ('status RETRY_EXC_ERR nth 20',),
    'status-rx': ('dir rx status LOC_LEN_ERR nth 10',),
    'qp_error': ('qp_error nth 20',),
    'qp_fatal': ('event QP_FATAL nth 20',),
    'port_err': ('event PORT_ERR nth 20',),
    'device_fatal': ('event DEVICE_FATAL nth 20',),
    'gid_change': ('event GID_CHANGE nth 20',),
    'create_qp': ('fail create_qp times 1', RECONNECT),
    'modify_qp': ('fail modify_qp state rtr times 1', RECONNECT),
    'psn': ('corrupt psn times 1', RECONNECT),
}
CLIENT = {'alloc_mr': ('fail alloc_mr times 1', RECONNECT), 'map_mr_sg': ('fail map_mr_sg nth 5',)}
SERVER = {'rkey': ('corrupt rkey nth 5',)}
NFS_ONLY = {'alloc_pd': ('fail alloc_pd times 1', RECONNECT),
            'create_cq': ('fail create_cq times 1', RECONNECT)}


def cases(more=None):
    return {f'{side}-{name}': (f'link {link} at verbs {rule}', *others)
            for side, link, own in (('client', 'rxe0', CLIENT), ('server', 'rxe1', SERVER))
            for name, (rule, *others) in {**BOTH, **own, **(more or {})}.items()}


def survive(path, rules):
    arm(*rules)
    finish_fio(start_fio(path))
    equal(machine.rules()[1]['fired'], 1, 'faults')


def nvme_survives(*rules):
    arm('all set timeout 17 retry_cnt 3')
    fabric = Fabric()
    with fabric.timeout('admin', 8), fabric.timeout('io', 8):
        survive(fabric.connect().disk, rules)
    equal(fabric.state(), 'live')


def nfs_survives(*rules):
    arm('all set timeout 17 retry_cnt 3')
    survive(nfs.mount(), rules)


def nfs_gives_the_program_an_error(error, *rules):
    """Documentation/defects.md describes these errors. The mount works again afterwards."""
    path = nfs.mount()
    arm(*rules)
    # The depth is 1, because an RPC that fails to send another's request tells nobody and is sent
    # again.
    contains(start_fio(path, '--iodepth=1').stdout.read(), f'io_u error on file {path}: {error}')
    finish_fio(start_fio(path))


NFS_CASES = cases(NFS_ONLY)
NFS_ERRORS = {f'client-{verb}': (error, *NFS_CASES.pop(f'client-{verb}')) for verb, error in {
    'alloc_pd': 'Cannot allocate memory', 'create_cq': 'Cannot allocate memory',
    'create_qp': 'Cannot allocate memory', 'map_mr_sg': 'Input/output error'}.items()}

test(full=True, cases=cases())(nvme_survives)
test(full=True, cases=NFS_CASES)(nfs_survives)
test(full=True, cases=NFS_ERRORS)(nfs_gives_the_program_an_error)


@test(slow_on_debug=True)
def nfs_reconnects():
    nfs_survives('owner rpcrdma link rxe0 status REM_ACCESS_ERR nth 20')
    assert len(machine.qps('owner', 'rpcrdma', 'link', 'rxe0')) > 1


# With these attributes, a QP survives an outage of 2.1 s.
OUTAGES = {f'{ulp}-{side}-{name}': (ulp, f'link {link} {rule}', seconds)
           for ulp in ('nvme', 'nfs') for side, link in (('client', 'rxe0'), ('server', 'rxe1'))
           for name, rule, seconds in (('short_down', 'at verbs down', 0.3),
                                       ('long_down', 'at verbs down', 5), ('fatal', 'fatal', 1))}


@test(full=True, cases=OUTAGES)
def ulp_outlives_its_link(ulp, rule, seconds):
    arm('all set timeout 17 retry_cnt 3')
    fabric = Fabric() if ulp == 'nvme' else None
    path = fabric.connect().disk if fabric else nfs.mount()
    arm(rule)
    fio = start_fio(path)
    # The rule's first fault is on the link itself.
    wait_until(lambda: machine.rules()[1]['fired'] > 1, 'a fault on a QP')
    if (ulp, rule) == ('nfs', 'link rxe0 fatal'):
        # Documentation/defects.md describes this error.
        contains(fio.stdout.read(), 'error=')
        machine.flush()
        fio = start_fio(path)
    time.sleep(seconds)
    machine.flush()
    finish_fio(fio)
