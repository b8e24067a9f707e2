# SPDX-License-Identifier: GPL-2.0
"""A held request was accepted, so it must fare as it would have on the device itself."""

import errno
import time

from guest.verbs import PROVIDERS, RECEIVE_QUEUES, expect_error_state, succeeded
from lib import machine
from lib.consumer import CLIENT, ERR, FIRST_RECEIVE, RTS, SERVER
from lib.ktap import equal, wait_until, witness
from lib.machine import RxeCounters
from lib.planes import Kernel, on_each_plane
from lib.wc_status import FLUSHED, LOC_ACCESS_ERR, SUCCESS


def fill(post):
    """Posts until the device's queue is full, and returns how many requests it took."""
    return next(count for count in range(100) if post())


@on_each_plane(cases=PROVIDERS)
def send_with_too_many_sges_is_refused_at_once(plane, provider):
    consumer = plane.consumer(provider)
    plane.arm(f'{consumer.client} delay 60s')
    if plane.chains:
        equal(consumer.post('write', 'write-sges'), (errno.EINVAL, 1))
    else:
        equal([consumer.post('write'), consumer.post('write-sges')], [None, (errno.EINVAL, 0)])
    equal(consumer.post('write'), None)
    plane.flush()
    equal([consumer.completions(2), consumer.query().state], [succeeded(1, 3), RTS])


@on_each_plane(cases={'srq': ('rxe', 'rc srq'), **RECEIVE_QUEUES})
def receive_with_too_many_sges_is_refused_at_once(plane, provider, kind='rc'):
    consumer = plane.consumer(provider, kind)
    plane.arm(f'{plane.owner} dir rx corrupt lkey' if kind == 'rc' else
              f'{plane.owner} fail post_srq_recv nth 9',
              *[f'{plane.owner} rnr hold 60s'] * (provider == 'rxe'))
    equal(consumer.post('recv', 'recv-sges', side=SERVER), (errno.EINVAL, 1))
    equal(consumer.query(SERVER).state, RTS)


@on_each_plane()
def request_that_the_device_refuses_later_still_completes(plane):
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} delay 60s')
    equal(consumer.post('atomic-misaligned', 'write'), None)
    plane.flush()
    equal(consumer.completions(2), [(1, FLUSHED), (2, FLUSHED)])


@on_each_plane()
def receive_waits_for_room_in_a_full_srq(plane):
    consumer = plane.consumer('rxe', 'rc srq')
    room = fill(lambda: consumer.receive(1))
    plane.arm(f'{plane.owner} rnr hold 60s')
    equal(consumer.receive(1), None)
    plane.flush()
    time.sleep(0.3)
    for sent in range(1, room + 2):
        consumer.post('send')
        consumer.completions(sent)
    # The receive that found the SRQ full has used up a number.
    equal(consumer.completions(room + 1, SERVER)[-1], (FIRST_RECEIVE + room + 1, SUCCESS))


def release_into_a_full_queue(plane):
    """Returns the consumer, and how many sends the device had taken before the held one."""
    consumer = plane.consumer()
    # The server has no receive for it, so this send keeps all that follow in the queue.
    consumer.post('send')
    room = 1 + fill(lambda: consumer.post('read'))
    plane.arm(f'{consumer.client} delay 60s')
    equal(consumer.post('read'), None)
    plane.flush()
    return consumer, room


@on_each_plane()
def send_waits_for_room_in_a_full_queue(plane):
    consumer, room = release_into_a_full_queue(plane)
    time.sleep(0.3)
    equal(consumer.query().state, RTS)
    consumer.receive(1)
    equal(consumer.completions(room + 1), succeeded(*range(1, room + 1), room + 2))


@on_each_plane()
def move_to_error_flushes_a_send_that_waits_for_room(plane):
    consumer, room = release_into_a_full_queue(plane)
    consumer.modify(ERR)
    equal(consumer.completions(room + 1)[-1], (room + 2, FLUSHED))


@on_each_plane(fault=True, cases={'status': ('status GENERAL_ERR',), 'qp_error': ('qp_error',)})
def fault_waits_for_earlier_sends_when_all_are_signalled(plane, action):
    """The send finds no receive and never completes, so the fault waits its full second."""
    consumer = plane.consumer('rxe', 'rc signal_all')
    plane.arm(f'{consumer.client} opcode write {action}')
    began = time.monotonic()
    consumer.post('send-unsignalled', 'write-unsignalled')
    with witness():
        expect_error_state(consumer)
        assert time.monotonic() - began >= 1


@on_each_plane(fault=True)
def no_send_is_executed_after_a_receive_error(plane):
    """
    The kernel consumer polls in its event handler, which the release itself calls. The library
    calls no handler, so there the application polls while the sends are held.
    """
    consumer, counters = plane.consumer('rxe', 'rc poll_on_event'), RxeCounters('rxe1')
    consumer.post('recv')
    consumer.post('send', side=SERVER)
    wait_until(lambda: counters['rcvd_pkts'], 'the ACK')
    in_kernel = isinstance(plane, Kernel)
    plane.arm(f'{consumer.client} dir rx status LOC_ACCESS_ERR',
              f'{consumer.client} opcode write {"event COMM_EST" if in_kernel else "delay 60s"}')
    consumer.post(*['write-unsignalled'] * 3)
    if in_kernel:
        plane.settle()
    with witness():
        equal(sorted(consumer.completions(4)),
              [(1, FLUSHED), (2, FLUSHED), (3, FLUSHED), (FIRST_RECEIVE, LOC_ACCESS_ERR)])
    # The server's memory holds its own message 1, but none of the client's.
    equal(consumer.query(SERVER).written, [1])


@on_each_plane(cases={'atomic_write': ('atomic_write',), 'flush': ('flush',)}, batches=False)
def newer_opcode_is_accepted_behind_a_held_request(plane, op):
    """
    What rxe makes of it differs between kernels, so a QP without rules gives the answer. The
    library leaves alone a QP that was created to post these through ibv_wr_*().
    """
    plain, faulted = plane.consumer(), plane.consumer()
    plane.arm(f'{faulted.client} delay 60s')
    plain.post('write')
    faulted.post('write')
    refusal = plain.post(op)
    equal(faulted.post(op), refusal)
    plane.flush()
    count = 1 if refusal else 2
    equal(faulted.completions(count), plain.completions(count))


@on_each_plane()
def failed_destroy_keeps_what_is_held(plane):
    machine.need_of_rxe('busy QP')
    consumer = plane.consumer('rxe', 'ud')
    consumer.receive(2)
    plane.arm(f'{consumer.client} delay 60s')
    consumer.post('send')
    equal(consumer.destroy_in_vain(), errno.EBUSY)
    consumer.post('send')
    equal(consumer.received(), [])
    plane.flush()
    equal([consumer.completions(2, CLIENT), consumer.received(2)], [succeeded(1, 2), [1, 2]])


@on_each_plane()
def destroying_the_ah_posts_the_sends_that_use_it(plane):
    """rxe looks the AH up only when it runs a send, so the status depends on who is first."""
    consumer = plane.consumer('rxe', 'ud')
    plane.arm(f'{consumer.client} delay 60s')
    consumer.post('send', 'send')
    consumer.destroy_ah()
    equal(sorted(number for number, _ in consumer.completions(2)), [1, 2])
