# SPDX-License-Identifier: GPL-2.0
"""These tests cover the selector "caller", and the debugfs files "sites" and "objects"."""

import os
import re
from pathlib import Path

from lib import machine, nvme
from lib.consumer import Consumer
from lib.ktap import contains, defer, equal, test, wait_until, witness
from lib.machine import DEBUGFS, arm
from lib.nvme import Fabric
from lib.shell import run


def _fields(line):
    words = line.split()
    return {key: int(value) if value.isdigit() else value
            for key, value in zip(words[::2], words[1::2])}


def open_sites():
    """Returns a function that reads the sites. The file stays open until the test ends."""
    fd = os.open(DEBUGFS / 'sites', os.O_RDONLY)
    defer(os.close, fd)
    return lambda **wanted: [
        site for site in map(_fields, os.pread(fd, 1 << 20, 0).decode().splitlines())
        if wanted.items() <= site.items()]


def objects():
    return {(each['kind'], each['owner']): each['count']
            for each in map(_fields, (DEBUGFS / 'objects').read_text().splitlines())}


def function_of(site):
    return re.split(r'[.+]', site['caller'])[0]


def use(fabric):
    fabric.connect()
    # The disk's node appears a moment before the disk can be opened.
    wait_until(lambda: not run('head', '-c', 1, fabric.disk, status=None).returncode, 'the disk')
    with open(fabric.disk, 'r+b', buffering=0) as disk:
        disk.write(bytes(65536))
        os.fsync(disk.fileno())
    fabric.disconnect()
    wait_until(lambda: all(qp['closed'] for qp in machine.qps('type', 'rc')), 'the QPs to go')


@test()
def sites_are_the_ulps_own_functions():
    """The core's helpers lie between the ULP and most of these verbs."""
    fabric, sites = Fabric(), open_sites()
    use(fabric)
    kallsyms = Path('/proc/kallsyms').read_text()
    for owner, verbs in {
            'nvme_rdma': 'create_id resolve_addr resolve_route connect create_qp modify_qp '
                         'alloc_mr map_mr_sg post_send post_recv',
            'nvmet_rdma': 'accept create_qp modify_qp post_send post_recv'}.items():
        own = sites(owner=owner, module=owner)
        assert {site['verb'] for site in own} >= set(verbs.split()), sites()
        for site in own:
            contains(kallsyms, f' {site["caller"].partition("+")[0]}\t[{owner}]')
    # The host has two queues. The CM's own work item moves each one's QP to RTR and to RTS.
    equal([site['calls'] for site in sites(verb='connect')], [2])
    by_cm = [site for site in sites(owner='nvme_rdma') if site['module'] != 'nvme_rdma']
    equal({(site['verb'], function_of(site)[:4]) for site in by_cm}, {('modify_qp', 'cma_')})
    # A drain moves the QP to ERR and posts to it, and neither call can get a fault.
    equal([site for site in sites(owner='nvme_rdma') if 'stop_queue' in site['caller']], [])


@test(full=True, cases={'counted': (), 'uncounted': ('count_verbs=0',)})
def calls_are_what_a_rule_matches(*parameters):
    machine.unload()
    machine.load(*parameters)
    defer(machine.unload)
    fabric, earlier = Fabric(), open_sites()
    use(fabric)
    wanted = earlier()
    arm(*(f'owner {site["owner"]} caller {site["caller"]} fail {site["verb"]} nth 1000000'
          for site in wanted))
    sites = open_sites()
    use(fabric)
    for site, rule in zip(wanted, machine.rules()):
        again = sites(**{key: site[key] for key in ('verb', 'owner', 'caller')})
        # ib_core's own work may be running at any time.
        if site['module'].startswith('nvme') and site['verb'] != 'req_notify_cq':
            equal(sum(each['calls'] for each in again), rule['matched'], rule['rule'])
    assert sum(bool(rule['matched']) for rule in machine.rules()) > 15


@test(fault=True, full=True, cases={
    'status': ('status RETRY_EXC_ERR',), 'qp_error': ('qp_error',), 'event': ('event QP_FATAL',)})
def a_fault_meets_only_its_caller(action):
    fabric, sites = Fabric(patient=True).connect(), open_sites()
    fabric.verify()
    site = max(sites(owner='nvme_rdma', verb='post_send'), key=lambda each: each['calls'])
    arm(f'caller {function_of(site)[:-1]} {action}', f'caller {function_of(site)}+0x1 {action}',
        f'caller {function_of(site)} {action} nth 7')
    before = sites(caller=site['caller'])[0]['calls']
    fabric.verify()
    with witness():
        contains(machine.kernel_log(), 'starting error recovery')
    equal([rule['fired'] for rule in machine.rules()], [0, 0, 1])
    [after] = sites(caller=site['caller'])
    assert after['faults'] == 1 and after['before_fault'] == before + 7 < after['calls'], after


@test(full=True)
def sites_say_where_a_chain_goes_on():
    """nvme-rdma posts its receives one by one, but chains a send to a memory registration."""
    fabric, sites = Fabric().connect(), open_sites()
    fabric.verify()
    equal({site['chained'] for site in sites(owner='nvme_rdma', verb='post_recv')}, {0})
    assert any(1 < site['chained'] <= site['calls']
               for site in sites(owner='nvme_rdma', verb='post_send'))


@test(full=True)
def sites_follow_a_module_that_is_loaded_again():
    sites = open_sites()
    for _ in range(2):
        use(Fabric())
        run('rmmod', 'nvme_rdma')
        machine.modprobe('nvme_rdma')
    equal([site['calls'] for site in sites(verb='connect')], [4])


@test(full=True)
def objects_come_and_go():
    """Each of NVMe-oF's queues takes its CQ from the pool."""
    nvme.start_target()
    wait_until(lambda: not objects(), 'earlier connections to go')
    fabric, consumer = Fabric().connect(), Consumer(kind='ud')
    assert objects()['pooled_cqe', 'ib_core'] > 100
    held = objects()['ah', 'consumer']
    consumer.destroy_ah()
    equal(objects().get(('ah', 'consumer'), 0), held - 1)
    consumer.close()
    fabric.disconnect()
    wait_until(lambda: not objects(), 'the objects to go', 30)
