# SPDX-License-Identifier: GPL-2.0
"""
On hardware each query of a QP is a firmware command. A listing must make few of them, and still
show the QPs that have failed. A kprobe counts the queries that reach rxe.
"""

import json

from guest.drivers import lay_out
from guest.top import Top
from lib import machine
from lib.kprobe import Calls
from lib.ktap import equal, test, witness
from lib.lab import scratch
from lib.playing import FAILED, play
from lib.shell import rdmafault, run
from lib.standins import KernelOn
from lib.traffic import Traffic
from lib.wc_status import REM_ACCESS_ERR, RNR_RETRY_EXC_ERR

IN_TURN = 32


def on(driver):
    """The listing here tells the module of the errors that earlier tests left in rxe's counters."""
    if driver != 'rxe':
        KernelOn(driver)
    machine.qps()


def failed_in_kernel(traffic):
    """RDMA netlink queries every QP."""
    found = json.loads(run('rdma', '-j', 'resource', 'show', 'qp', 'pid',
                           traffic.process.pid).stdout)
    return {(f'{qp["ifname"]}/1', qp['lqpn']) for qp in found if qp['state'] == 'ERR'}


def failed_in_listing(*selectors):
    return {(qp['link'], qp['lqpn']) for qp in machine.qps(*selectors)
            if qp['failed'] and qp['state'] == 'ERR' and not qp['closed']}


def fail_all_clients(connections, counted=True):
    traffic = Traffic(qps=connections, ops='send', recv_delay_ms=10**6, rnr_retry=0, size=64)
    if not counted:
        lay_out('lifespan', '')
    machine.qps()
    equal({qp['status'] for qp in traffic.send(1, status=None)['qps']}, {RNR_RETRY_EXC_ERR})
    failed = failed_in_kernel(traffic)
    equal(len(failed), connections)
    return failed


@test(slow_on_debug=True)
def listing_queries_few_qps():
    machine.need_egress_hook()
    on('rxe')
    Traffic(qps=IN_TURN, size=64)
    equal(Calls('rxe_query_qp').during(rdmafault, 'stat', 'show'), IN_TURN)


@test(full=True, cases={'rxe': ('rxe',), 'mlx5': ('mlx5',)})
def no_command_queries_each_of_600_qps(driver):
    on(driver)
    traffic = Traffic(qps=300, size=64)
    traffic.send()
    queries, listings = Calls('rxe_query_qp'), Calls('rf_dump_qps_start')
    assert queries.during(run, 'rdma', 'resource', 'show', 'qp') >= 600
    # The scenario is reported as failed, because its rule never fires.
    path = scratch() / 'idle.scenario'
    path.write_text('scenario 1\nduration 1s\nadd comm traffic fail modify_qp\n'
                    'expect failed_qps = 0\n')

    def top():
        screen = Top('', columns=100)
        screen.shows(r'rows 1-\d+ of 60\d')
        screen.tmux('send-keys', 'q')
        screen.shows('status 0')
    commands = {
        'stat': lambda: rdmafault('stat', 'show', '--interval', '100ms', '--count', 3),
        'export': lambda: rdmafault('export', '--per-qp'),
        'watch': lambda: rdmafault('watch', '--once', '-i', '100ms', '--max-snapshots', 0),
        'diagnose': lambda: rdmafault('diagnose', '--interval', '100ms'),
        'run': lambda: rdmafault('run', '--', 'true'),
        'scenario': lambda: play(path, status=FAILED),
        'top': top,
    }
    costs = {}
    for name, command in commands.items():
        counted = []
        dumps = listings.during(lambda: counted.append(queries.during(command)))
        costs[name] = counted[0], dumps
    costs['debugfs'] = queries.during((machine.DEBUGFS / 'qps').read_text), 1
    print(f'# queries and listings: {costs}')
    equal({name: cost for name, cost in costs.items() if not 0 < cost[0] <= IN_TURN * cost[1]}, {})


@test(full=True)
def error_in_the_counters_of_the_driver_has_every_qp_queried_once():
    on('mlx5')
    failed = fail_all_clients(100)
    equal(failed_in_listing(), failed)
    equal(Calls('rxe_query_qp').during(machine.qps), IN_TURN)


@test(full=True)
def failure_that_nothing_counts_is_found_in_turn():
    on('mlx5')
    failed = fail_all_clients(100, counted=False)
    link, lqpn = max(failed)
    equal(failed_in_listing(f'link {link} lqpn {lqpn}'), {(link, lqpn)})
    # The other 199 QPs, and the two QP1s, take seven listings.
    found = [failed_in_listing() for _ in range(7)]
    assert len(found[0]) <= 1 + IN_TURN
    equal(found[-1], failed)


@test(full=True)
def driver_without_firmware_commands_has_every_qp_queried():
    on('irdma')
    failed = fail_all_clients(100, counted=False)
    equal(failed_in_listing(), failed)


@test(full=True, fault=True)
def qp_that_got_a_nak_is_queried():
    on('rxe')
    traffic = Traffic(qps=100, size=64)
    machine.arm('link rxe1 comm traffic nak access')
    statuses = {qp['status'] for qp in traffic.send(1, status=None)['qps']}
    with witness():
        equal(statuses, {REM_ACCESS_ERR})
    equal(failed_in_listing(), failed_in_kernel(traffic))
