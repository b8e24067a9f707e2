# SPDX-License-Identifier: GPL-2.0
"""
These tests run on stand-ins that are as strict as other drivers' sources. The devices are still
rxe, so a result here is not a result on hardware.
"""

import contextlib
import errno
import functools
import subprocess
import time

from guest import errors, held, verbs
from guest.errors import flushed
from guest.verbs import expect_errno, expect_error_state, succeeded
from lib import machine, planes
from lib.consumer import CLIENT, ERR, FIRST_RECEIVE, RTS, SERVER, SQE, Program
from lib.ktap import contains, equal, eventually, test, wait_until, witness
from lib.shell import PROGRAMS, start
from lib.standins import PROVIDERS, WITH_BATCHES, KernelOn, LibraryOn, state_in_kernel
from lib.wc_status import FLUSHED, GENERAL_ERR, RETRY_EXC_ERR, SUCCESS

DEVICE_FATAL = 8
MLX5_VENDOR_ERRORS = {12: 0x81, 13: 0x87, 10: 0x88, 9: 0x8a}

# Each plane is named as in a test's case, and made by its function.
PLANES = {
    **{driver: functools.partial(LibraryOn, driver) for driver in PROVIDERS},
    **{f'{driver}-extended': functools.partial(LibraryOn, driver, 'extended')
       for driver in WITH_BATCHES},
    'mlx5-direct': functools.partial(LibraryOn, 'mlx5', 'direct extended'),
    'mlx5-by_handle': functools.partial(LibraryOn, 'mlx5', 'direct by_handle'),
    **{f'{driver}-kernel': functools.partial(KernelOn, driver)
       for driver in ('bnxt_re', 'efa', 'erdma', 'irdma', 'mlx4', 'mlx5', 'qedr')},
}
LIBRARIES = [name for name in PLANES if not name.endswith('kernel')]
BATCHING = [f'{driver}-extended' for driver in WITH_BATCHES] + ['mlx5-direct']
EVERYWHERE = [*LIBRARIES, 'mlx5-kernel']


def on_standins(names, *, short=(), fault=True, cases=None):
    """Declares a test for each of those planes. Only a short plane's first case is in every run."""
    def declare(function):
        @functools.wraps(function)
        def body(name, *arguments):
            function(PLANES[name](), *arguments)
        body.__module__ = __name__
        for name in names:
            for index, (case, arguments) in enumerate((cases or {'': ()}).items()):
                test(fault=fault, full=index > 0 or name not in short, slow_on_debug=True,
                     cases={','.join(filter(None, (case, name))): (name, *arguments)})(body)
        return function
    return declare


def plain_program():
    return Program(lambda: start(PROGRAMS / 'consumer'))


def after_a_while(consumer):
    """Returns the client's completions, once any further ones have had time to come."""
    time.sleep(0.2)
    return consumer.completions()


def wait_for_write(consumer, number):
    wait_until(lambda: number in consumer.query(SERVER).written, 'the WRITE', 30)
    time.sleep(0.1)


# The first tests have no rdmafault. They show that each stand-in is strict.

def fail_from_outside(consumer):
    """The module fails the client's QP behind the back of user space, as a device would."""
    qpn = consumer.query().qpn
    machine.arm(f'{consumer.client} qp_error')
    wait_until(lambda: state_in_kernel('rxe0', qpn) == ERR, 'the error', 30)


@on_standins(['efa', 'erdma', 'mana'], short=['erdma'], fault=False)
def standin_refuses_posts_in_error(plane):
    consumer = plane.consumer(library=False)
    consumer.modify(ERR)
    refusal = errno.EIO if plane.driver == 'erdma' else errno.EINVAL, 0
    equal([consumer.post('write'), consumer.post('recv')], [refusal] * 2)


@on_standins(['hns', 'irdma', 'mlx5'], short=['irdma'], fault=False)
def standin_flushes_a_late_post_only_as_its_driver_does(plane):
    consumer = plane.consumer(library=False)
    fail_from_outside(consumer)
    consumer.post('write')
    equal(after_a_while(consumer), flushed(1) if plane.driver == 'mlx5' else [])
    equal([consumer.own_state(), consumer.query().state, consumer.own_state()], [RTS, ERR, ERR])
    consumer.post('recv')
    wanted = flushed(FIRST_RECEIVE) if plane.driver == 'irdma' else flushed(1, FIRST_RECEIVE)
    consumer.completions(len(wanted))
    equal(sorted(after_a_while(consumer)), wanted)


@on_standins(['bnxt_re', 'irdma', 'mlx5'], short=['bnxt_re'], fault=False)
def standin_flushes_finished_sends_only_as_its_driver_does(plane):
    consumer = plane.consumer(library=False)
    consumer.post('write-unsignalled', 'write', 'write-unsignalled')
    wait_for_write(consumer, 3)
    consumer.modify(ERR)
    equal(after_a_while(consumer), succeeded(2) + flushed(3) * (plane.driver != 'mlx5'))


@on_standins(['bnxt_re-extended', 'mlx5-extended'], fault=False)
def standin_breaks_at_an_abort_only_as_its_driver_does(plane):
    consumer = plane.consumer(library=False, stderr=subprocess.DEVNULL)
    consumer.build('write')
    consumer.abort()
    consumer.post('write')
    equal(consumer.completions(1), flushed(2) if plane.driver == 'bnxt_re' else succeeded(2))


@on_standins(['mlx5-extended'], fault=False)
def standin_holds_its_spinlock_for_a_batch(plane):
    consumer = plane.consumer(library=False, stderr=subprocess.PIPE)
    consumer.build('write')
    consumer.begin('post', CLIENT, 'write')
    consumer.status = 1
    contains(consumer.process.stderr.read(), 'spinlock that it holds')


@on_standins(['mlx5'], fault=False)
def standin_frees_a_slot_only_at_the_poll(plane):
    consumer = plane.consumer(library=False)
    room = held.fill(lambda: consumer.post('write'))
    time.sleep(0.2)
    equal(consumer.post('write'), (errno.ENOMEM, 0))
    consumer.completions(room)
    equal(consumer.post('write'), None)


# These tests are about the error that a fault gives.

@on_standins(EVERYWHERE, short=['bnxt_re', 'erdma', 'hns', 'irdma', 'mlx5-direct', 'mlx5-kernel'],
             cases={'': ('rc',), 'split': ('rc split_cqs',)})
def failed_request_is_first_and_the_rest_are_flushed_in_order(plane, kind):
    """The first receive has the wr_id of the request that fails."""
    consumer = plane.consumer('rxe', kind)
    plane.arm(f'{consumer.client} opcode read status RETRY_EXC_ERR')
    consumer.post('recv-id3', 'recv')
    consumer.post('write-unsignalled', 'write-unsignalled')
    wait_for_write(consumer, 2)
    consumer.post('read', 'write-unsignalled', 'write')
    with witness():
        equal(consumer.completions(1)[0], (3, RETRY_EXC_ERR))
    consumer.completions(5)
    rest = after_a_while(consumer)[1:]
    equal([each for each in rest if each[0] in (4, 5)], flushed(4, 5))
    equal([each for each in rest if each[0] not in (4, 5)], flushed(3, FIRST_RECEIVE + 1))
    equal(consumer.vendor_errors()[3], 0x81 if plane.driver == 'mlx5' else 0)


@on_standins(['bnxt_re', 'bnxt_re-extended', 'irdma'], short=['bnxt_re'])
def finished_send_with_the_same_wr_id_does_not_take_the_status(plane):
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} opcode read status RETRY_EXC_ERR')
    consumer.post('write-unsignalled-id7', 'write-unsignalled-id8')
    wait_for_write(consumer, 2)
    consumer.post('read-id7', 'write')
    with witness():
        equal(consumer.completions(1)[0], (7, RETRY_EXC_ERR))
    consumer.completions(2)
    equal(after_a_while(consumer)[1:], flushed(4))


@on_standins(EVERYWHERE, short=['efa'])
def exhausted_drop_is_first_too(plane):
    plane.arm(f'{plane.owner} set timeout 14 retry_cnt 2')
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} drop')
    consumer.post('recv')
    began = time.monotonic()
    consumer.post('write', 'write')
    with witness():
        equal(consumer.completions(1)[0], (1, RETRY_EXC_ERR))
    assert time.monotonic() - began >= 3 * 0.067
    equal(sorted(consumer.completions(3)[1:]), flushed(2, FIRST_RECEIVE))
    equal(consumer.vendor_errors()[1], 0x81 if plane.driver == 'mlx5' else 0)


@on_standins(['mlx5', 'mlx5-direct', 'mlx5-kernel', 'bnxt_re', 'irdma-kernel'],
             short=['mlx5-kernel'])
def vendor_err_is_the_rules_or_the_drivers(plane):
    known = MLX5_VENDOR_ERRORS if plane.driver == 'mlx5' else {}
    for status, option in (12, ''), (13, ''), (10, ''), (9, ''), (21, ''), (12, 'vendor_err 77'):
        plane.flush()
        consumer = plane.consumer()
        plane.arm(f'{consumer.client} status {status} {option}')
        consumer.post('write')
        with witness():
            equal(consumer.completions(1), [(1, status)])
        equal(consumer.vendor_errors()[1], 77 if option else known.get(status, 0))
        consumer.close()


@on_standins(LIBRARIES, short=['hns', 'irdma', 'mlx5'])
def own_state_changes_only_where_the_provider_changes_it(plane):
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} status RETRY_EXC_ERR')
    consumer.post('recv')
    consumer.post('write', 'write')
    with witness():
        equal(consumer.completions(1)[0], (1, RETRY_EXC_ERR))
    consumer.completions(3)
    time.sleep(0.2)
    # efa's modify writes the state too, though a failure of the device itself would not.
    wanted = {'hns': [ERR], 'efa': [RTS, ERR]}.get(plane.driver, [RTS])
    assert consumer.own_state() in wanted, consumer.own_state()
    equal(consumer.query().state, ERR)


@on_standins(LIBRARIES, short=['erdma', 'irdma'])
def post_after_the_fault_fares_as_on_the_driver(plane):
    """The program has made no query, so only hns and efa know that the QP has failed."""
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} status RETRY_EXC_ERR')
    consumer.post('write')
    with witness():
        equal(consumer.completions(1), [(1, RETRY_EXC_ERR)])
    refusal = consumer.post('write')
    if plane.driver != 'efa':
        equal(refusal, None)
    # irdma itself would never flush this request, so either outcome will do there.
    if not refusal and plane.driver != 'irdma' and plane.late_posts:
        equal(consumer.completions(2)[1:], flushed(2))


# In these tests the device does not take, or does not flush, what rdmafault has accepted.

@on_standins(EVERYWHERE, short=['efa-extended', 'erdma', 'irdma'], fault=False)
def held_requests_complete_after_a_move_to_error(plane):
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} delay 60s', f'{consumer.client} rnr hold 60s')
    consumer.post('write', 'write-unsignalled', 'write')
    consumer.post('recv', 'recv')
    consumer.modify(ERR)
    consumer.completions(5)
    equal(sorted(after_a_while(consumer), key=lambda each: each[0] >= FIRST_RECEIVE),
          flushed(1, 2, 3, FIRST_RECEIVE, FIRST_RECEIVE + 1))


@on_standins(LIBRARIES, short=['hns', 'irdma'], fault=False,
             cases={'': (False,), 'queried': (True,)})
def held_requests_complete_after_the_device_has_failed_the_qp(plane, queried):
    """After a query, ibv_qp.state says ERR."""
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} delay 60s', f'{consumer.client} rnr hold 60s')
    consumer.post('write', 'write')
    consumer.post('recv')
    fail_from_outside(consumer)
    if queried:
        consumer.query()
    plane.flush()
    consumer.completions(3)
    equal(sorted(after_a_while(consumer)), flushed(1, 2, FIRST_RECEIVE))


@on_standins(EVERYWHERE, short=['efa', 'irdma'])
def sleeper_is_woken_for_the_failed_request(plane):
    plane.arm(f'{plane.owner} set timeout 14 retry_cnt 2')
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} drop')
    consumer.arm_cq()
    consumer.post('write-unsignalled')
    with witness():
        eventually(consumer.notified, 'the notification', 20)
    equal(consumer.completions(1), [(1, RETRY_EXC_ERR)])


@on_standins(EVERYWHERE, short=['erdma'], fault=False,
             cases={'send': ('write', 1), 'receive': ('recv', FIRST_RECEIVE)})
def sleeper_is_woken_for_a_flush_of_what_was_held(plane, op, number):
    consumer = plane.consumer('rxe', 'rc split_cqs')
    plane.arm(f'{consumer.client} delay 60s', f'{consumer.client} rnr hold 60s')
    consumer.post(op)
    consumer.arm_cq()
    consumer.modify(ERR)
    eventually(consumer.notified, 'the notification', 20)
    equal(consumer.completions(1), flushed(number))


def hold_behind_a_posted_receive(plane, kind):
    consumer = plane.consumer('rxe', kind)
    consumer.post('recv')
    plane.arm(f'{consumer.client} delay 60s', f'{consumer.client} rnr hold 60s')
    consumer.post('write', 'write-unsignalled')
    consumer.post('recv')
    return consumer, flushed(1, 2, FIRST_RECEIVE, FIRST_RECEIVE + 1)


@on_standins(['mlx5-kernel'], short=['mlx5-kernel'], fault=False,
             cases={'callbacks': ('rc callbacks',), 'polled': ('rc',),
                    'split': ('rc callbacks split_cqs',)})
def held_requests_complete_in_a_fatal_state(plane, kind):
    consumer, wanted = hold_behind_a_posted_receive(plane, kind)
    plane.set(fatal='rxe0')
    equal(consumer.events(1), [DEVICE_FATAL])
    plane.flush()
    found = consumer.completions(4)
    equal(sorted(found, key=lambda each: each[0] >= FIRST_RECEIVE), wanted)
    plane.settle()
    equal(consumer.post('write'), (errno.EIO, 0))


@on_standins(['mlx5-kernel'], short=['mlx5-kernel'], fault=False,
             cases={'fatal': ('rc callbacks', True), 'working': ('rc callbacks', False),
                    'split': ('rc callbacks split_cqs', True)})
def drain_does_not_overtake_held_requests(plane, kind, fatal):
    """A ULP frees its requests as soon as ib_drain_qp() has returned."""
    consumer, wanted = hold_behind_a_posted_receive(plane, kind)
    if fatal:
        plane.set(fatal='rxe0')
    equal(sorted(consumer.drain(), key=lambda each: each[0] >= FIRST_RECEIVE), wanted)


@on_standins(['mlx5-kernel'])
def drain_after_an_injected_error_ends(plane):
    """The drain's own request passes through the CQ, but through none of rdmafault's posts."""
    consumer = plane.consumer('rxe', 'rc callbacks')
    plane.arm(f'{consumer.client} status RETRY_EXC_ERR')
    consumer.post('recv')
    consumer.post('write', 'write')
    with witness():
        equal(consumer.completions(1)[0], (1, RETRY_EXC_ERR))
    equal(sorted(consumer.drain()[1:]), flushed(2, FIRST_RECEIVE))


@on_standins(['mlx5-kernel'], fault=False)
def held_requests_complete_when_the_module_is_unloaded_in_a_fatal_state(plane):
    consumer, wanted = hold_behind_a_posted_receive(plane, 'rc callbacks')
    plane.set(fatal='rxe0')
    machine.unload()
    equal(sorted(consumer.completions(4)), wanted)


@on_standins(['bnxt_re', 'hns', 'irdma', 'mlx5', 'mlx5-direct', 'mlx5-kernel'],
             short=['mlx5', 'mlx5-kernel'], cases={'ud': ('ud',), 'uc': ('uc',)})
def send_error_on_an_unreliable_qp_gives_sqe(plane, kind):
    consumer = plane.consumer('rxe', kind)
    consumer.receive(2)
    consumer.post('recv')
    plane.arm(f'{consumer.client} status GENERAL_ERR nth 1')
    consumer.post('send', 'send')
    with witness():
        equal(consumer.completions(2), [(1, GENERAL_ERR), (2, FLUSHED)])
    equal(consumer.query().state, SQE)
    consumer.post('send')
    equal(consumer.completions(3)[2:], flushed(3))
    # The consumer has an address handle only for the client's sends.
    if kind == 'uc':
        consumer.post('send', side=SERVER)
        equal(consumer.completions(4)[3:], succeeded(FIRST_RECEIVE))
    done = len(consumer.completions())
    consumer.modify(RTS, cur_state=SQE)
    consumer.post('send')
    equal([consumer.completions(done + 1)[done:], consumer.query().state], [succeeded(4), RTS])
    equal(consumer.completions(1 + (kind == 'uc'), SERVER)[-1], (FIRST_RECEIVE, SUCCESS))


# These tests are about QP1.

@on_standins(['bnxt_re-kernel', 'mlx4-kernel', 'qedr-kernel'], short=['qedr-kernel'], fault=False)
def qp1_survives_a_refusal_at_release(plane):
    """
    After the error completion, Linux 6.12 gives up the connection and 7.3 sends the request again.
    Without a completion, the first program would wait for ever.
    """
    machine.need_of_rxe('port of QP1')
    plane.arm('link rxe0 type gsi at verbs delay 100ms times 1')
    plane.set(qp1_refusals=1)
    with contextlib.suppress(ConnectionRefusedError):
        plain_program()
    equal([plane.refusals_left(), machine.fired(), state_in_kernel('rxe0', 1)], [0, 1, RTS])
    consumer = plane.consumer()
    consumer.post('write')
    equal(consumer.completions(1), succeeded(1))


@on_standins(['mlx5-kernel'], short=['mlx5-kernel'])
def drivers_own_qp1_sender_is_spared(plane):
    plane.arm('link rxe0 fail create_qp errno ENXIO', 'link rxe0 fail modify_qp errno ENXIO')
    plane.set(pkey_change='rxe0')
    expect_errno(errno.ENXIO, "a ULP's QP", plane.consumer)
    plane.flush()
    # The CM's messages now pass through that QP, and through rdmafault twice.
    plane.arm('link rxe0 type ud status GENERAL_ERR', 'link rxe0 type gsi at verbs delay 1ms')
    consumer = plane.consumer()
    consumer.post('write')
    equal(consumer.completions(1), succeeded(1))


@test(fault=True, slow_on_debug=True, cases={'mana': ('mana',)})
@test(fault=True, slow_on_debug=True, full=True,
      cases={driver: (driver,) for driver in ('efa', 'erdma', 'irdma')})
def adopted_qp_gets_the_stated_defaults(driver):
    """With timeout 14 and retry_cnt 7, the retries take eight times 67 ms."""
    plane = KernelOn(driver, loaded=False)
    consumer = plane.consumer()
    plane.load()
    [client] = plane.qps(consumer.client.removesuffix(' at verbs'))
    equal(client['state'], 'RTS')
    plane.arm(f'{consumer.client} drop')
    began = time.monotonic()
    equal([consumer.post(*['write-inline'] * 6), consumer.post(*['write'] * 6)], [None, None])
    with witness():
        equal(consumer.completions(1)[0], (1, RETRY_EXC_ERR))
    assert 8 * 0.067 <= time.monotonic() - began < 5, time.monotonic() - began
    equal(consumer.completions(12)[1:], flushed(*range(2, 13)))


# These tests are about direct verbs and batches.

@on_standins(['mlx5-direct', 'mlx5-by_handle'], short=['mlx5-direct', 'mlx5-by_handle'])
def direct_verbs_fail_to_create(plane):
    for verb in 'create_cq', 'create_qp':
        plane.arm(f'{plane.owner} fail {verb} errno ENXIO times 1')
        expect_errno(errno.ENXIO, verb, plane.consumer)
    plane.consumer()


@on_standins(BATCHING, short=['bnxt_re-extended'])
def qp_works_after_a_batch_was_held_or_refused(plane):
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} opcode read delay 300ms',
              f'{consumer.client} opcode atomic fail post_send errno EAGAIN')
    began = time.monotonic()
    consumer.post('write', 'read', 'write-inline')
    equal(consumer.completions(3), succeeded(1, 2, 3))
    with witness():
        assert time.monotonic() - began >= 0.3
    equal(consumer.post('write', 'atomic'), (errno.EAGAIN, 0))
    consumer.post('write')
    equal([consumer.completions(4)[3:], consumer.query(SERVER).written], [succeeded(6), [1, 3, 6]])


@on_standins(BATCHING, short=['mlx5-direct'])
def open_batch_does_not_stop_held_requests(plane):
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} delay 300ms nth 1')
    began = time.monotonic()
    consumer.post('write')
    consumer.build('write-inline')
    equal(consumer.completions(1), succeeded(1))
    with witness():
        assert time.monotonic() - began >= 0.3
    consumer.post('recv')
    plane.flush()
    plane.arm(f'{consumer.client} delay 1ms')
    consumer.build('write')
    equal(consumer.query(SERVER).written, [1])
    consumer.complete()
    equal(consumer.completions(3), succeeded(1, 2, 3))
    equal(consumer.query(SERVER).written, [1, 2, 3])


@on_standins(['mlx5-direct', 'bnxt_re-extended'], short=['mlx5-direct'], fault=False)
def qp_with_an_open_batch_can_fail_and_be_destroyed(plane):
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} delay 60s')
    consumer.post('write')
    consumer.build('write')
    consumer.modify(ERR)
    equal(consumer.completions(1), flushed(1))
    consumer.close()


@on_standins(['mlx5-direct', 'bnxt_re-extended', 'hns-extended'], short=['mlx5-direct'],
             cases={'qp_error': ('qp_error', FLUSHED), 'status': ('status 21', GENERAL_ERR)})
def rule_reaches_a_qp_whose_batch_is_already_open(plane, action, status):
    """The provider has this batch and its own lock. The next batch is the first that we see."""
    consumer = plane.consumer()
    consumer.post('recv')
    consumer.build('write')
    plane.arm(f'{consumer.client} {action}')
    consumer.post('recv')
    consumer.complete()
    consumer.post('write')
    with witness():
        expect_error_state(consumer)
    assert (2, status) in consumer.completions(4) or (1, status) in consumer.completions()


@on_standins(BATCHING, fault=False)
def threads_share_a_qp_while_its_requests_are_held(plane):
    consumer = plane.consumer()
    consumer.begin('race', CLIENT, 200)
    for _ in range(2):
        plane.arm(f'{consumer.client} delay 1ms jitter 1ms prob 20%')
        plane.flush()
    plane.arm(f'{consumer.client} delay 100us every 3')
    equal(consumer.finish(), '0 200 200 200')


@on_standins(BATCHING, fault=False)
def aborted_batch_of_a_watched_qp_is_forgotten(plane):
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} delay 1ms')
    consumer.build('write', 'write')
    consumer.abort()
    consumer.post('write')
    equal([consumer.completions(1), consumer.query(SERVER).written], [succeeded(3), [3]])


@on_standins(['mlx5'], short=['mlx5'], cases={'': ('rc',), 'by_handle': ('rc by_handle',)})
def fail_reg_mr_reaches_every_way_but_not_the_probe(plane, kind):
    consumer = plane.consumer('rxe', kind)
    for way in 'dmabuf', 'mlx5dv', 'ex_fd', 'ex_address':
        plane.flush()
        plane.arm(f'{plane.owner} fail reg_mr errno ENXIO nth 2')
        if way != 'ex_address':
            equal([consumer.register(way, probe=True) for _ in range(2)], [errno.EBADF] * 2, way)
        with witness():
            equal([consumer.register(way) for _ in range(3)], [0, errno.ENXIO, 0], way)


@on_standins(['mlx5-kernel'], short=['mlx5-kernel'])
def fail_reg_mr_reaches_a_dmabuf_in_the_kernel(plane):
    """The file is not a dma-buf, so the driver's own answer is EINVAL."""
    machine.need_of_rxe('dmabuf')
    consumer = plain_program()
    plane.arm('comm consumer fail reg_mr errno ENXIO nth 2')
    equal([consumer.register('kernel', probe=True) for _ in range(2)], [errno.EBADF] * 2)
    with witness():
        equal([consumer.register('kernel') for _ in range(3)],
              [errno.EINVAL, errno.ENXIO, errno.EINVAL])


def warnings_after(plane, *uses):
    consumer = plane.consumer(stderr=subprocess.PIPE)
    for use in uses:
        consumer.command('use', CLIENT, use)
    consumer.close()
    return consumer.process.stderr.read().splitlines()


@on_standins(['mlx5', 'mlx5-by_handle'], short=['mlx5'], fault=False,
             cases={use: (use,) for use in ('devx_qp', 'devx_dct', 'qp_rings', 'dc', 'send_ops')})
def process_whose_qps_bypass_the_verbs_is_told_once(plane, use):
    plane.arm(f'{plane.owner} at verbs delay 1ms')
    lines = warnings_after(plane, use, use)
    equal([line.partition(' ')[0] for line in lines], ['rdmafault:'])
    contains(lines[0], 'bypass', 'UCX_TLS=')


@on_standins(['mlx5-direct'], short=['mlx5-direct'], fault=False)
def other_direct_verbs_bring_no_warning(plane):
    plane.arm(f'{plane.owner} at verbs delay 1ms')
    equal(warnings_after(plane, 'devx_mkey', 'cq_rings'), [])


# The engine's other tests run again as long tests, once on each provider and in the kernel.
AGAIN = ('bnxt_re-extended', 'efa-extended', 'erdma', 'hns', 'irdma', 'mana', 'mlx5-direct',
         'mlx5-kernel')
REFUSING = ('efa', 'erdma', 'mana')
# These tests expect something that the named drivers do not do, with or without rdmafault.
NOT_ON = {
    # They post after their own move to ERR.
    verbs.modify_qp_fails_by_state_but_never_on_the_way_out: REFUSING,
    verbs.move_to_error_flushes_what_is_held: REFUSING,
    verbs.status_on_a_shared_cq_hits_its_own_qp: REFUSING,
    # Only a query could show SQE.
    errors.send_error_leaves_an_unreliable_qp_in_sqe: ('mana',),
}


def declare_again(declared):
    cases = {case: arguments for case, arguments in declared.cases.items()
             if not case.startswith('siw')}
    names = [name for name in AGAIN
             if name.partition('-')[0] not in NOT_ON.get(declared.function, ()) and
             (declared.batches or name not in BATCHING)]
    if cases:
        on_standins(names, fault=declared.fault, cases=cases)(declared.function)


for each in planes.declared:
    if each.function.__module__ in (errors.__name__, held.__name__, verbs.__name__):
        declare_again(each)
