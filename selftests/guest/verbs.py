# SPDX-License-Identifier: GPL-2.0
"""These tests check how a ULP and a program see each verbs action, on rxe and on siw."""

import errno
import time

from lib import machine
from lib.consumer import CLIENT, ERR, FIRST_RECEIVE, RESET, RTS, SERVER, Consumer, addresses
from lib.ktap import Skip, contains, equal, eventually, test, wait_until, witness
from lib.machine import RxeCounters, arm
from lib.planes import Kernel, need_late_posts, on_each_plane
from lib.shell import rdmafault
from lib.wc_status import (FLUSHED, GENERAL_ERR, LOC_PROT_ERR, LOC_QP_OP_ERR, REM_ACCESS_ERR,
                           RETRY_EXC_ERR, SUCCESS)

PROVIDERS = {'rxe': ('rxe',), 'siw': ('siw',)}
EVERY_QP = {**PROVIDERS, 'uc': ('rxe', 'uc'), 'ud': ('rxe', 'ud')}
RECEIVE_QUEUES = {**PROVIDERS, 'srq': ('rxe', 'rc srq'), 'siw-srq': ('siw', 'rc srq')}
EVENTS = {'CQ_ERR': 0, 'QP_FATAL': 1, 'QP_REQ_ERR': 2, 'QP_ACCESS_ERR': 3, 'COMM_EST': 4,
          'SQ_DRAINED': 5, 'PATH_MIG': 6, 'PATH_MIG_ERR': 7, 'DEVICE_FATAL': 8, 'PORT_ACTIVE': 9,
          'PORT_ERR': 10, 'LID_CHANGE': 11, 'PKEY_CHANGE': 12, 'SM_CHANGE': 13, 'SRQ_ERR': 14,
          'SRQ_LIMIT_REACHED': 15, 'QP_LAST_WQE_REACHED': 16, 'CLIENT_REREGISTER': 17,
          'GID_CHANGE': 18}


def succeeded(*numbers):
    return [(number, SUCCESS) for number in numbers]


def expect_error_state(consumer, side=CLIENT):
    eventually(lambda: consumer.query(side).state == ERR, 'the QP to fail', 50)


def expect_held(plane, count):
    """Only the module reports how many requests it holds."""
    if isinstance(plane, Kernel):
        equal(machine.limit('held_requests')['used'], count)


def expect_errno(wanted, what, function, *arguments):
    """Another errno comes from the set-up, so it is raised as it is."""
    found = 0
    try:
        function(*arguments)
    except OSError as error:
        if error.errno != wanted:
            raise
        found = error.errno
    with witness():
        equal(found, wanted, what)


@on_each_plane(extended=True, fault=True, cases=EVERY_QP)
def delay_keeps_order_and_data(plane, *setup):
    consumer = plane.consumer(*setup)
    consumer.receive(4)
    plane.arm(f'{consumer.client} delay 700ms nth 2')
    began = time.monotonic()
    consumer.post('send', 'send-inline', 'send-unsignalled')
    consumer.post('send-inline')
    equal(consumer.received(4), [1, 2, 3, 4])
    with witness():
        assert time.monotonic() - began >= 0.7
    equal(consumer.completions(3), succeeded(1, 2, 4))


@on_each_plane(extended=True, fault=True, cases={'rxe': ('rxe', 'atomic'), 'siw': ('siw', 'write')},
               siw_program=False)
def every_kind_of_request_survives_being_held(plane, provider, last):
    consumer = plane.consumer(provider)
    plane.arm(f'{consumer.client} delay 300ms')
    began = time.monotonic()
    consumer.post('reg_mr', 'write', 'write-inline', last, 'local_inv', 'read')
    equal(consumer.completions(6), succeeded(1, 2, 3, 4, 5, 6))
    with witness():
        assert time.monotonic() - began >= 0.3
    equal(consumer.query(SERVER).written, [2, 3, 4])
    assert 6 not in consumer.query().written, 'the READ did not overwrite its buffer'


@on_each_plane(extended=True, fault=True)
def drop_past_retry_cnt_is_status_12(plane):
    plane.arm(f'{plane.owner} set timeout 16 retry_cnt 2')
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} opcode write drop')
    began = time.monotonic()
    consumer.post('read', 'write-unsignalled', 'read')
    with witness():
        equal(consumer.completions(2)[:2], [(1, SUCCESS), (2, RETRY_EXC_ERR)])
    assert time.monotonic() - began >= 3 * 0.268
    equal([consumer.completions(3)[2], consumer.query(SERVER).written], [(3, FLUSHED), []])
    expect_error_state(consumer)


@on_each_plane(fault=True, cases={'rq': ('rc',), 'srq': ('rc srq',)})
def withheld_receives_cause_real_rnr_naks(plane, kind):
    consumer, counters = plane.consumer('rxe', kind), RxeCounters('rxe1')
    plane.arm(f'{plane.owner} link rxe1 rnr hold 60s nth 2')
    consumer.receive(3)
    consumer.post('send', 'send', 'send')
    with witness():
        eventually(lambda: counters['send_rnr_err'] > 0, 'an RNR NAK', 50)
    plane.flush()
    equal(consumer.received(3), [1, 2, 3])
    equal(consumer.completions(3, SERVER), succeeded(*range(FIRST_RECEIVE, FIRST_RECEIVE + 3)))


@on_each_plane(extended=True, fault=True, cases=EVERY_QP)
def post_send_fails_in_the_middle_of_a_chain(plane, *setup):
    consumer = plane.consumer(*setup)
    consumer.receive(4)
    plane.arm(f'{consumer.client} fail post_send errno EAGAIN nth 3',
              f'{consumer.client} fail post_send after 2 times 1')
    # A batch of ibv_wr_*() fails whole.
    posted = [1, 2] if plane.chains else []
    with witness():
        equal(consumer.post('send', 'send', 'send', 'send'), (errno.EAGAIN, len(posted)))
    equal(consumer.post('send'), (errno.ENOMEM, 0))
    equal(consumer.post('send'), None)
    equal(consumer.received(len(posted) + 1), [*posted, 6])
    equal([consumer.completions(len(posted) + 1), consumer.query().state],
          [succeeded(*posted, 6), RTS])


@on_each_plane(fault=True, cases=RECEIVE_QUEUES)
def post_recv_fails_in_the_middle_of_a_chain(plane, provider, kind='rc'):
    consumer = plane.consumer(provider, kind)
    plane.arm(f'{plane.owner} fail post{"_srq" * ("srq" in kind)}_recv errno EIO nth 2')
    with witness():
        equal(consumer.receive(3), (errno.EIO, 1))
    equal(consumer.receive(1), None)
    plane.settle()
    consumer.post('send', 'send')
    equal(consumer.completions(2, SERVER), succeeded(FIRST_RECEIVE, FIRST_RECEIVE + 3))


@on_each_plane(fault=True, cases={'rxe': ('rxe', 'ud srq', 'create_ah'), 'siw': ('siw', 'rc srq')},
               long=True)
def control_verbs_fail(plane, provider, kind, *more):
    addresses(provider)
    registrations = ('alloc_mr', 'map_mr_sg') if isinstance(plane, Kernel) else ('reg_mr',)
    for verb in ('alloc_pd', 'create_cq', 'create_srq', 'create_qp', *registrations, 'modify_qp',
                 *more):
        plane.arm(f'{plane.owner} fail {verb} errno ENXIO times 1',
                  f'{plane.owner}2 fail {verb}')
        expect_errno(errno.ENXIO, verb, plane.consumer, provider, kind)
    plane.consumer(provider, kind)


@on_each_plane(fault=True)
def modify_qp_fails_by_state_but_never_on_the_way_out(plane):
    need_late_posts(plane)
    plane.arm(f'{plane.owner} fail modify_qp state rtr errno EPERM times 1')
    expect_errno(errno.EPERM, 'modify_qp', plane.consumer, 'rxe', 'uc')
    equal(sorted(qp['state'] for qp in plane.qps(plane.owner)), ['INIT', 'RESET'])
    consumer = plane.consumer('rxe', 'uc')
    plane.arm(f'{plane.owner} fail modify_qp', f'{plane.owner} fail post_send')
    consumer.modify(ERR)
    equal([consumer.post('send'), consumer.completions(1)], [None, [(1, FLUSHED)]])
    consumer.modify(RESET)


@on_each_plane(extended=True, fault=True, cases={'write': ('rxe', 'write'), 'read': ('rxe', 'read'),
               'atomic': ('rxe', 'atomic'), 'siw': ('siw', 'write')})
def corrupt_rkey_is_refused_by_the_peer(plane, provider, op):
    machine.need_of_rxe('access error')
    consumer = plane.consumer(provider)
    consumer.receive(1)
    plane.arm(f'{consumer.client} corrupt rkey')
    consumer.post('send', op)
    with witness():
        expect_error_state(consumer, SERVER)
        expect_error_state(consumer)
    equal([consumer.received(1), consumer.query(SERVER).written], [[1], []])
    # An iWARP WRITE completes once TCP has it, so there the error is the peer's event.
    if provider == 'rxe':
        equal(consumer.completions(2), [(1, SUCCESS), (2, REM_ACCESS_ERR)])


@on_each_plane(fault=True, cases={'rxe': ('rxe',), 'siw': ('siw',)})
def corrupt_lkey_is_refused_by_the_device(plane, provider):
    consumer = plane.consumer(provider)
    plane.arm(f'{consumer.client} corrupt lkey')
    consumer.post('write-inline')
    equal(consumer.completions(1), succeeded(1))
    consumer.post('write')
    # rxe of 6.12 may flush the request that failed along with the rest.
    statuses = (LOC_QP_OP_ERR, *((LOC_PROT_ERR, FLUSHED) if provider == 'rxe' else ()))
    with witness():
        assert consumer.completions(2)[1][1] in statuses, consumer.completions()
    if provider == 'rxe':
        expect_error_state(consumer)
    else:
        equal(consumer.events(1)[0], EVENTS['QP_FATAL'])
    equal(consumer.query(SERVER).written, [1])


@on_each_plane(fault=True, cases=PROVIDERS)
def corrupt_lkey_of_a_receive(plane, provider):
    consumer = plane.consumer(provider)
    plane.arm(f'{consumer.server} dir rx corrupt lkey')
    consumer.receive(1)
    plane.settle()
    consumer.post('send')
    with witness():
        equal(consumer.completions(1, SERVER),
              [(FIRST_RECEIVE, LOC_QP_OP_ERR if provider == 'rxe' else GENERAL_ERR)])
    expect_error_state(consumer, SERVER)


@on_each_plane(fault=True, cases=PROVIDERS, long=True)
def every_status(plane, provider):
    for status in range(1, 22):
        plane.flush()
        consumer = plane.consumer(provider)
        plane.arm(f'{consumer.client} status {status} nth 2')
        consumer.post('write', 'write-unsignalled' if status % 2 else 'write', 'write')
        with witness():
            equal(consumer.completions(2)[:2], [(1, SUCCESS), (2, status)])
        equal(consumer.completions(3)[2:], [(3, FLUSHED)])
        equal(consumer.query().state, ERR)
        assert set(consumer.query(SERVER).written) <= {1}
        consumer.close()


@on_each_plane(extended=True, fault=True)
def status_on_a_shared_cq_hits_its_own_qp(plane):
    """
    Each QP has a request 1 that ends on the shared CQ. That of the QP without the rule is first.
    """
    need_late_posts(plane)
    consumer = plane.consumer('looped', 'uc')
    plane.arm(f'{consumer.client} status GENERAL_ERR')
    consumer.modify(ERR, SERVER)
    consumer.post('send', side=SERVER)
    consumer.post('send')
    with witness():
        equal(consumer.completions(1), [(1, GENERAL_ERR)])
    equal(consumer.completions(1, SERVER), [(1, FLUSHED)])


@on_each_plane(extended=True, fault=True, cases=RECEIVE_QUEUES)
def status_of_a_receive(plane, *setup):
    consumer = plane.consumer(*setup)
    consumer.receive(3)
    plane.arm(f'{consumer.server} dir rx status LOC_ACCESS_ERR nth 2')
    consumer.post('send', 'send', 'send')
    # The CQ is not polled until the last send has arrived, because an SRQ would keep its receive.
    consumer.post('write')
    wait_until(lambda: consumer.query(SERVER).written, 'the sends')
    with witness():
        equal(consumer.completions(3, SERVER),
              [(FIRST_RECEIVE, SUCCESS), (FIRST_RECEIVE + 1, 8), (FIRST_RECEIVE + 2, FLUSHED)])
    expect_error_state(consumer, SERVER)


@on_each_plane(fault=True, cases=EVERY_QP)
def qp_error_at_a_request(plane, *setup):
    consumer = plane.consumer(*setup)
    consumer.receive(3)
    plane.arm(f'{consumer.client} qp_error nth 2')
    consumer.post('send', 'send', 'send')
    with witness():
        equal(consumer.completions(3), [(1, SUCCESS), (2, FLUSHED), (3, FLUSHED)])
    equal(consumer.query().state, ERR)


@on_each_plane(fault=True, cases=PROVIDERS)
def qp_error_at_a_time(plane, provider):
    consumer = plane.consumer(provider)
    consumer.receive(2)
    began = time.monotonic()
    plane.arm(f'{consumer.server} qp_error start 500ms')
    with witness():
        expect_error_state(consumer, SERVER)
    assert time.monotonic() - began >= 0.5
    equal({status for _, status in consumer.completions(2, SERVER)}, {FLUSHED})


@on_each_plane(fault=True, cases=PROVIDERS, long=True)
def events_that_leave_the_qp_working(plane, provider):
    consumer = plane.consumer(provider, 'rc srq')
    link = 'link ' + ('siw0' if provider == 'siw' else 'rxe1')
    wanted = []
    for name, number in EVENTS.items():
        if name.startswith('QP_') or (name == 'CQ_ERR' and provider == 'siw'):
            continue
        on_link = 8 <= number <= 13 or number >= 17
        plane.arm(f'{link if on_link else consumer.server} event {name}')
        wanted.append(number)
        with witness():
            equal(consumer.events(len(wanted), SERVER), wanted)
    plane.arm(f'{consumer.client} event CQ_ERR nth 1')
    consumer.post('write')
    equal([consumer.completions(1), consumer.events()[-1]], [succeeded(1), EVENTS['CQ_ERR']])


@on_each_plane(fault=True, cases=PROVIDERS, long=True)
def events_that_fail_the_qp(plane, provider):
    for name in 'QP_FATAL', 'QP_REQ_ERR', 'QP_ACCESS_ERR', 'QP_LAST_WQE_REACHED':
        plane.flush()
        consumer = plane.consumer(provider)
        plane.arm(f'{consumer.client} event {name} unsafe')
        with witness():
            equal([consumer.events(1), consumer.query().state], [[EVENTS[name]], ERR])
        consumer.close()


@on_each_plane(fault=True)
def event_recurs_each_period_and_once_for_a_link(plane):
    first, _ = plane.consumer(), plane.consumer()
    plane.arm(f'{plane.owner} link rxe0 event PORT_ERR', f'{plane.owner} link rxe0 event SM_CHANGE',
              f'{first.client} event COMM_EST start 500ms period 300ms times 3')
    with witness():
        equal(sorted(first.events(5)),
              [EVENTS[name] for name in ['COMM_EST'] * 3 + ['PORT_ERR', 'SM_CHANGE']])


@on_each_plane(cases=PROVIDERS, siw_program=False)
def move_to_error_flushes_what_is_held(plane, provider):
    consumer = plane.consumer(provider)
    plane.arm(f'{consumer.client} delay 60s')
    consumer.post('write', 'write')
    consumer.modify(ERR)
    expect_held(plane, 0)
    if plane.late_posts:
        consumer.post('write')
    count = 2 + plane.late_posts
    equal(consumer.completions(count), [(number + 1, FLUSHED) for number in range(count)])


@on_each_plane()
def reset_and_destroy_discard_what_is_held(plane):
    reset, destroyed = plane.consumer('rxe', 'uc'), plane.consumer('rxe', 'rc srq')
    plane.arm(f'{plane.owner} at verbs delay 60s', f'{plane.owner} rnr hold 60s')
    reset.post('send')
    destroyed.post('write')
    destroyed.receive(2)
    expect_held(plane, 4)
    reset.modify(RESET)
    destroyed.close()
    expect_held(plane, 0)
    plane.flush()
    equal(reset.completions(), [])


@on_each_plane()
def held_queue_is_no_deeper_than_the_qp(plane):
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} delay 60s')
    # The QP asked for 16, which rxe of 6.12 rounds up to 31.
    accepted = [consumer.post('read') for _ in range(40)].index((errno.ENOMEM, 0))
    assert accepted in (16, 31), accepted
    plane.flush()
    equal(consumer.completions(accepted), succeeded(*range(1, accepted + 1)))


@test()
def freeing_the_mr_of_a_held_registration_flushes_it():
    consumer = Consumer()
    arm(f'{consumer.client} delay 60s')
    consumer.post('reg_mr')
    consumer.deregister()
    equal([consumer.completions(1), consumer.query().state], [[(1, FLUSHED)], ERR])


@test()
def unloading_posts_withheld_srq_receives():
    consumer = Consumer('rxe', 'rc srq')
    arm('owner consumer rnr hold 60s')
    consumer.receive(2)
    consumer.post('send', 'send')
    machine.unload()
    equal(consumer.received(2), [1, 2])


@on_each_plane(cases=PROVIDERS, siw_program=False)
def posts_and_completions_are_counted(plane, provider):
    consumer = plane.consumer(provider)
    began = time.time()
    # The library counts only for the QPs that a rule selects.
    plane.arm(f'{consumer.client} fail post_send errno EBUSY nth 7',
              f'{consumer.client} status 9 nth 8', f'{consumer.server} delay 1ms')
    consumer.receive(2)
    consumer.post('send', 'write-unsignalled', 'write', 'read', 'reg_mr', 'local_inv')
    equal(consumer.post('send', 'send'), (errno.EBUSY, 0))
    consumer.completions(5)
    consumer.post('write', 'write', 'write')
    consumer.completions(8)
    consumer.received(1)

    [client], [server] = (plane.qps(selectors.removesuffix(' at verbs'))
                          for selectors in (consumer.client, consumer.server))
    equal(client['posts'], {'send': 1, 'write': 5, 'read': 1, 'atomic': 0, 'reg_mr': 1,
                            'local_inv': 1, 'recv': 0})
    equal({status: count for status, count in client['completions'].items() if count},
          {'SUCCESS': 6, 'REM_INV_REQ_ERR': 1, 'WR_FLUSH_ERR': 1})
    equal([client['post_errors'], client['first_error']['in'], client['first_error']['error']],
          [1, 'post', 'EBUSY'])
    assert began < client['first_error']['time'] < time.time()
    equal(server['posts']['recv'], 2)
    contains(plane.rdmafault('stat', 'show', '--verbs').stdout, 'EBUSY at ')


@test(fault=True)
def rxe_cannot_resend_past_a_registration():
    """The manual describes this defect of rxe. If the test fails, rxe has been fixed."""
    if (6, 1) < machine.KERNEL_VERSION < (6, 12):
        raise Skip('the outcome is known only for Linux 6.1, and from 6.12 on')
    consumer, requester = Consumer(), RxeCounters('rxe0')
    arm(f'{consumer.client.removesuffix(" at verbs")} drop nth 1')
    consumer.post('write', 'reg_mr', 'write')
    with witness():
        eventually(lambda: requester['completer_retry_err'], 'the retransmit', 30)
        if machine.KERNEL_VERSION <= (6, 1):
            time.sleep(5)
            equal([consumer.completions(), consumer.query().state], [[], RTS])
        else:
            first, *rest = consumer.completions(3)
            equal(rest, [(2, FLUSHED), (3, FLUSHED)])
            # The ACK of the first WRITE races with the failure of the QP.
            assert first in [(1, SUCCESS), (1, FLUSHED)], first
            expect_error_state(consumer)
    # The first WRITE is sent again and arrives. The one behind the registration never does.
    eventually(lambda: consumer.query(SERVER).written, 'the first WRITE', 30)
    equal([consumer.query(SERVER).written, consumer.query(SERVER).state], [[1], RTS])


@test(debug_only=True)
def iwarp_refuses_what_it_has_no_notion_of():
    addresses('siw')
    for action in 'drop', 'rnr', 'corrupt psn', 'set timeout 3', 'fail create_ah':
        contains(rdmafault('rule', 'add', 'link siw0', action, status=1).stderr, 'iWARP')


@test(slow_on_debug=True)
def qp1_is_never_put_in_error():
    for action in 'qp_error', 'event QP_FATAL', 'corrupt lkey':
        contains(rdmafault('rule', 'add', 'link rxe0 type gsi', action, status=1).stderr, 'type')
    for action in 'dir rx status GENERAL_ERR', 'status WR_FLUSH_ERR':
        contains(rdmafault('rule', 'add', 'link rxe0 type gsi', action, status=1).stderr, 'QP1')
