# SPDX-License-Identifier: GPL-2.0
"""An injected error must reach its consumer as a device's own error would."""

from pathlib import Path

from guest.verbs import PROVIDERS, expect_error_state, succeeded
from lib import machine
from lib.consumer import CLIENT, ERR, FIRST_RECEIVE, RTS, SERVER, SQE, Consumer
from lib.ktap import contains, equal, eventually, test, witness
from lib.machine import arm
from lib.planes import Library, on_each_plane
from lib.shell import run
from lib.traffic import start_rping_server
from lib.wc_status import FLUSHED, LOC_PROT_ERR, RETRY_EXC_ERR, SUCCESS

FAILURES = {'status': ('status RETRY_EXC_ERR',), 'drop': ('drop',)}


def flushed(*numbers):
    return [(number, FLUSHED) for number in numbers]


@on_each_plane(extended=True, fault=True, cases=FAILURES)
def failed_request_comes_before_every_flush(plane, action):
    """The CQ is polled only when all are in it, and the first receive has the send's ID."""
    plane.arm(f'{plane.owner} set timeout 10 retry_cnt 1')
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} opcode write {action}')
    consumer.post('recv-id1', *['recv'] * 7)
    consumer.post('write', 'read')
    with witness():
        expect_error_state(consumer)
    first, *rest = consumer.completions(10)
    equal(first, (1, RETRY_EXC_ERR))
    equal([each for each in rest if each[0] != 2],
          flushed(1, *range(FIRST_RECEIVE + 1, FIRST_RECEIVE + 8)))
    equal(rest.count((2, FLUSHED)), 1)


@on_each_plane(extended=True, fault=True)
def unsignalled_send_before_the_failed_one_has_arrived(plane):
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} status REM_OP_ERR nth 2')
    consumer.post('write-unsignalled', 'write', 'write')
    with witness():
        equal(consumer.completions(2), [(2, 11), (3, FLUSHED)])
    equal(consumer.query(SERVER).written, [1])


@on_each_plane(extended=True, fault=True, cases={'send': ('',), 'receive': ('dir rx',)})
def vendor_err_comes_from_the_rule(plane, direction):
    consumer = plane.consumer()
    consumer.post('recv')
    plane.arm(f'{consumer.client} {direction} status GENERAL_ERR vendor_err 0x1234')
    consumer.post('send', side=SERVER if direction else CLIENT)
    failed = FIRST_RECEIVE if direction else 1
    with witness():
        equal(consumer.completions(1)[0], (failed, 21))
        equal(consumer.vendor_errors()[failed], 0x1234)


@test(fault=True, slow_on_debug=True,
      cases={action.split()[0]: (action,) for action in
             ('status RETRY_EXC_ERR', 'qp_error opcode write', 'corrupt rkey')})
def programs_own_state_is_left_alone(action):
    """The library moves the QP to ERR, or queries it after the device has done so."""
    if 'rkey' in action:
        machine.need_of_rxe('access error')
    plane = Library()
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} {action}')
    consumer.post('write')
    with witness():
        assert consumer.completions(1)[0][1] != SUCCESS
    eventually(lambda: 'ERR' in [qp['state'] for qp in plane.qps(plane.owner)], 'the state', 30)
    equal([consumer.own_state(), consumer.query().state, consumer.own_state()], [RTS, ERR, ERR])


@on_each_plane(extended=True, fault=True, cases={'ud': ('ud',), 'uc': ('uc',)})
def send_error_leaves_an_unreliable_qp_in_sqe(plane, kind):
    consumer = plane.consumer('rxe', kind)
    consumer.receive(4)
    consumer.post('recv')
    plane.arm(f'{consumer.client} status LOC_PROT_ERR nth 2')
    consumer.post('send', 'send', 'send-unsignalled')
    with witness():
        equal(consumer.completions(3), [(1, SUCCESS), (2, LOC_PROT_ERR), (3, FLUSHED)])
    plane.flush()
    consumer.post('send')
    equal([consumer.completions(4)[3:], consumer.query().state], [flushed(4), SQE])
    consumer.modify(RTS, cur_state=SQE)
    consumer.post('send')
    # The receive is still posted, because only the send queue has failed.
    equal([consumer.completions(5)[4:], consumer.received(2), consumer.query().state],
          [succeeded(5), [1, 5], RTS])


@on_each_plane(extended=True, fault=True, cases={'rc': ('rc',), 'ud': ('ud split_cqs',)})
def failed_request_wakes_whoever_waits_for_the_cq(plane, kind):
    """The device has nothing to flush, so it raises no event of its own."""
    consumer = plane.consumer('rxe', kind)
    plane.arm(f'{consumer.client} status GENERAL_ERR')
    before = consumer.notified()
    consumer.arm_cq()
    consumer.post('send')
    with witness():
        eventually(lambda: consumer.notified() > before, 'the notification', 30)
        equal(consumer.completions(1), [(1, 21)])


@test(fault=True, slow_on_debug=True)
def arming_after_the_failure_wakes_the_program_at_once():
    plane = Library()
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} status GENERAL_ERR')
    consumer.post('write')
    with witness():
        expect_error_state(consumer)
    before = consumer.notified()
    consumer.arm_cq()
    equal([consumer.notified() - before, consumer.completions(1)], [1, [(1, 21)]])


@on_each_plane(fault=True, cases=PROVIDERS)
def held_requests_complete_when_the_qp_fails_unasked(plane, provider):
    consumer = plane.consumer(provider)
    plane.arm(f'{consumer.client} delay 60s')
    consumer.post('write', 'write-unsignalled')
    plane.arm(f'{consumer.client} qp_error')
    with witness():
        equal(consumer.completions(2), flushed(1, 2))


@test(fault=True)
def module_stays_until_the_failed_request_is_polled():
    consumer = Consumer()
    arm(f'{consumer.client} status GENERAL_ERR')
    consumer.post('write')
    with witness():
        expect_error_state(consumer)
    contains(run('rmmod', 'rdmafault', status=1).stderr, 'in use')
    equal(consumer.completions(1), [(1, 21)])
    machine.unload()


def resent_requests():
    return int(Path('/sys/class/infiniband/rxe0/ports/1/cm_tx_retries/req').read_text())


@test(fault=True, slow_on_debug=True)
def mad_layer_recovers_qp1_from_a_failed_send():
    """
    The failed send is the first connection request. Linux 6.12 then gives the connection up, and
    7.3 sends the request again after some seconds. Either way, ib_mad asks to leave SQE.
    """
    start_rping_server('-P')
    connect = ('rping', '-c', '-I', '192.0.2.1', '-a', '192.0.2.2', '-C', 1)
    arm('link rxe0 type gsi status LOC_PROT_ERR nth 1')
    resent = resent_requests()
    first = run(*connect, status=None)
    with witness():
        assert 'EVENT_UNREACHABLE' in first.stderr or resent_requests() > resent, first.stderr
    run(*connect)


@test(fault=True, slow_on_debug=True)
def library_retries_as_the_module_has_set_the_qp():
    """With the program's own retry_cnt of 7, the third try would succeed."""
    plane = Library()
    arm(f'{plane.owner} set timeout 8 retry_cnt 1')
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} drop times 2')
    consumer.post('write')
    with witness():
        equal(consumer.completions(1), [(1, RETRY_EXC_ERR)])
