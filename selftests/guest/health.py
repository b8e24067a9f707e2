# SPDX-License-Identifier: GPL-2.0
"""watch, export and stat must show the QPs that are stalled or have failed."""

import json
import time

from lib import machine
from lib.ktap import defer, equal, eventually, test, wait_until, witness
from lib.live import Watch, metrics, only
from lib.machine import arm
from lib.nvme import Fabric
from lib.shell import rdmafault, run
from lib.traffic import Traffic, start_rping_server
from lib.wc_status import RETRY_EXC_ERR


def breaches(status=3):
    said = rdmafault('-j', 'watch', '--once', '--max-snapshots', 0, status=status).stdout
    return [(each['threshold'], each['link']) for each in map(json.loads, said.splitlines())]


@test(fault=True, slow_on_debug=True)
def blackout_with_a_long_timeout_is_a_stall():
    traffic = Traffic(timeout=24)
    traffic.send()
    equal(breaches(status=0), [])
    arm(f'{traffic.client} dir both drop')
    traffic.begin(1)
    wait_until(lambda: traffic.requester['sent_pkts'] == 2, 'the request')
    with witness():
        equal(traffic.missing(), 1)
    equal(breaches(), [('stalled', 'rxe0/1')])
    found = metrics()
    equal([only(found, 'stalled_qps', link=link) for link in ('rxe0/1', 'rxe1/1')], [1, 0])
    assert only(found, 'stall_seconds', link='rxe0/1') >= 1
    equal(traffic.responder['rcvd_pkts'], 1)


@test(fault=True, slow_on_debug=True)
def stall_is_seen_with_no_packet_outstanding():
    """As on hardware, only the posts and completions show the stall."""
    fabric = Fabric().connect()
    fio = fabric.start_load()
    arm('owner nvme_rdma at verbs delay 60s')
    defer(machine.flush)

    def is_stalled():
        writes = fabric.writes()
        time.sleep(2)
        return fabric.writes() == writes
    with witness():
        eventually(is_stalled, "the disk's writes to stop", 30)
    wait_until(machine.fired, 'a request to be held', 30)
    equal(set(breaches()), {('stalled', 'rxe0/1')})
    machine.flush()
    assert fabric.stop_load(fio) > 1000
    equal(only(metrics(), 'stalled_qps', link='rxe0/1'), 0)


@test(fault=True, slow_on_debug=True)
def failed_qp_is_a_breach_and_a_disconnect_is_none():
    watch = Watch('--qp-error', '--once', '--interval', '1h')
    start_rping_server('-C', 1)
    run('rping', '-c', '-a', '192.0.2.2', '-I', '192.0.2.1', '-C', 1)
    traffic = Traffic(timeout=14, retry_cnt=0)
    arm(f'{traffic.client} drop')
    with witness():
        traffic.send(status=RETRY_EXC_ERR)
    equal(breaches(), [('qp_error', 'rxe0/1')])
    equal(only(metrics(), 'failed_qps', link='rxe0/1'), 1)
    traffic.close()
    equal([breach['comm'] for breach in watch.stop(status=3)], ['traffic'])
    equal([breaches(status=0), only(metrics(), 'failed_qps', link='rxe0/1')], [[], 0])
