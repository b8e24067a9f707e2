# SPDX-License-Identifier: GPL-2.0
"""These tests check how programs see faults in the control path and in connection set-up."""

import subprocess
import time

from guest.fabric import datagrams
from lib import machine
from lib.consumer import addresses
from lib.ktap import contains, equal, eventually, test, wait_until, witness
from lib.machine import RxeCounters, arm, disarmed, status_of_fault
from lib.shell import PROGRAMS, rdmafault, run, start
from lib.traffic import POST_REFUSED, Traffic, start_rping_server
from lib.wc_status import FLUSHED, SUCCESS

RPING = ('rping', '-c', '-a', '192.0.2.2', '-I', '192.0.2.1', '-C', 3, '-V')


@test(fault=True, cases={verb: (verb,) for verb in ('alloc_pd', 'create_cq', 'reg_mr', 'create_qp',
                                                    'modify_qp', 'create_ah')})
def verb_fails(verb):
    done = rdmafault('run', '--rule', disarmed(f'fail {verb} errno ENOSPC'), '--',
                     PROGRAMS / 'traffic', 'type=ud', status=status_of_fault(1))
    with witness():
        contains(done.stderr, f'ibv_{verb}', 'No space left on device')


@test(fault=True)
def create_srq_fails():
    arm('comm ibv_srq_pingpong fail create_srq')
    server = start('ibv_srq_pingpong', '-d', 'rxe0', '-g', 1, stderr=subprocess.STDOUT)
    with witness():
        eventually(lambda: server.poll() is not None, 'it to give up', 20)
    contains(server.stdout.read(), "Couldn't create SRQ")


@test(fault=True)
def reg_mr_fails_by_length_and_spares_other_programs():
    arm('comm traffic len 100000-200000 fail reg_mr', 'comm other fail reg_mr')
    Traffic(size=4096).send()
    done = run(PROGRAMS / 'traffic', 'size=65536', status=status_of_fault(1))
    with witness():
        contains(done.stderr, 'Cannot allocate memory')


@test(fault=True)
def qp_error_flushes_a_running_program():
    traffic = Traffic(qps=2)
    traffic.begin()
    wait_until(lambda: traffic.responder['rcvd_pkts'], 'traffic')
    arm(f'{traffic.client} qp_error')
    with witness():
        eventually(lambda: 'state ERR' in run('rdma', 'resource', 'show', 'qp', 'link', 'rxe0/1',
                                              'pid', traffic.process.pid).stdout,
                   'the device to report the error', 10)
    wait_until(lambda: machine.qps('state', 'err'), 'the QP to fail', 10)
    traffic.finish(status=None)
    # The program learns of the error from a flush, or from a post that is refused. If it has
    # stalled since, with nothing in flight, that takes one more request.
    first, second = traffic.send(status=None)['qps']
    assert first['status'] in (FLUSHED, POST_REFUSED), first
    equal(second['status'], SUCCESS)


@test(fault=True)
def events_reach_a_program():
    traffic, seen = Traffic(), []
    for count, rule in enumerate((f'{traffic.client} event CQ_ERR', 'link rxe0 event PORT_ERR',
                                  f'{traffic.client} event QP_FATAL'), 1):
        arm(rule)
        with witness():
            eventually(lambda: seen.extend(traffic.events()) or len(seen) == count, 'the event', 10)
    equal(seen, [0, 10, 1])
    equal(traffic.stats()[0][0]['state'], 'ERR')
    contains(rdmafault('rule', 'add', traffic.server, 'event SRQ_ERR', status=1).stderr,
             'no shared receive queue')


@test(fault=True, debug_only=True)
def qp_error_ends_a_connection_on_siw():
    address, _ = addresses('siw')
    start('rping', '-s', '-a', address, stderr=subprocess.DEVNULL)
    machine.wait_for_cm_listener(7174)
    client = start('rping', '-c', '-a', address, stderr=subprocess.STDOUT)
    arm(f'pid {client.pid} qp_error')
    with witness():
        eventually(lambda: client.poll() is not None, 'the endless client to end', 30)
    equal(machine.fired(), 1)


def lost_on_the_way():
    """
    Returns a function that counts the packets lost between the devices from now on. UDP counts the
    arrivals, because rxe leaves out those for a QP that has gone.
    """
    ends, before = (RxeCounters('rxe0'), RxeCounters('rxe1')), datagrams()

    def lost():
        # Arrivals are read first, so that a packet which passes meanwhile cannot hide a loss.
        arrived = datagrams() - before
        return sum(end['sent_pkts'] for end in ends) - arrived
    return lost


@test(fault=True, slow_on_debug=True,
      cases={kind: (kind,) for kind in ('cm_req', 'cm_rep', 'cm_rtu', 'cm_dreq')})
def connection_survives_a_lost_cm_message(kind):
    start_rping_server('-C', 3)
    lost = lost_on_the_way()
    arm(f'all opcode {kind} drop times 1')
    run(*RPING)
    with witness():
        eventually(lambda: lost() == 1, 'exactly one packet to be lost', 10)
    equal(machine.fired(), 1)


@test(fault=True, slow_on_debug=True,
      cases={kind: (kind,) for kind in ('cm_req', 'cm_rep', 'cm_rtu', 'cm_dreq')})
def cm_message_is_delayed(kind):
    server = start_rping_server('-C', 3)
    lost = lost_on_the_way()
    arm(f'all opcode {kind} delay 2s times 1')
    began = time.monotonic()
    client = start(*RPING, stderr=subprocess.DEVNULL)
    wait_until(lambda: machine.fired() or client.poll() is not None, 'the message')
    with witness():
        eventually(lambda: lost() > 0, 'it to be missed', 2)
    wait_until(lambda: not machine.limit('held_packet_bytes')['used'] and not lost(),
               'it to arrive')
    with witness():
        assert time.monotonic() - began >= 2
    equal([client.wait(), server.wait(), machine.fired()], [0, 0, 1])
