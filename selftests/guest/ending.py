# SPDX-License-Identifier: GPL-2.0
"""A rule of the module releases what it holds when it ends, and only then is shown as expired."""

import itertools
import time

from lib import machine
from lib.consumer import Consumer
from lib.ktap import equal, test, wait_until, witness
from lib.machine import arm
from lib.shell import rdmafault_json
from lib.traffic import Traffic
from lib.wc_status import SUCCESS

# The ACK timeout is 137 s, so that no retransmit can replace what is held.
NO_RESEND = 25
# Each of these actions would hold a message of 6 KiB for 50 s or more.
AT_THE_WIRE = ('delay 60s', 'ghost 60s', 'reorder 8 within 60s', 'pause 60s',
               'rate 1kbit buffer 7kb')
AT_VERBS = {'delay': ('link rxe0 delay 60s', 'rc'), 'drop': ('link rxe0 drop', 'rc'),
            'rnr': ('link rxe1 rnr hold 60s', 'rc'), 'srq': ('link rxe1 rnr hold 60s', 'rc srq')}


def expired():
    return [rule['expired'] for rule in machine.rules()]


def wait_for_expiry():
    wait_until(lambda: all(expired()), 'the rules to expire', 20)


def for_each_qp(traffic, actions):
    return [f'link rxe0 lqpn {ends["client"]["qpn"]} {action}'
            for ends, action in zip(traffic.ends, actions)]


def patient_consumer(kind):
    arm(f'{Consumer.OWNER} set timeout {NO_RESEND}')
    consumer = Consumer('rxe', kind)
    machine.flush()
    return consumer


def expect_release_at_the_end(rules, exchange):
    """A slow guest may miss a short rule altogether, and then gets a longer one."""
    for seconds in 1, 4, 16:
        machine.flush()
        began = time.monotonic()
        arm(*(f'{rule} for {seconds}s' for rule in rules))
        exchange()
        took = time.monotonic() - began
        if all(rule['fired'] for rule in machine.rules()):
            break
    with witness():
        assert seconds <= took < seconds + 25, f'rules of {seconds} s held for {took:.1f} s'
    wait_for_expiry()


@test(fault=True)
def packets_leave_when_the_time_is_over():
    traffic = Traffic(qps=len(AT_THE_WIRE), size=6144, timeout=NO_RESEND)
    expect_release_at_the_end(for_each_qp(traffic, AT_THE_WIRE), traffic.send)


@test(fault=True, cases=AT_VERBS)
def requests_are_posted_when_the_time_is_over(rule, kind):
    consumer, numbers = patient_consumer(kind), itertools.count(1)

    def exchange():
        number = next(numbers)
        consumer.receive(1)
        consumer.post('send')
        equal(consumer.completions(number)[-1], (number, SUCCESS))
    expect_release_at_the_end([f'{Consumer.OWNER} at verbs {rule}'], exchange)


@test(fault=True)
def spent_rule_is_active_while_it_holds_a_packet():
    """The fifth QP has no rule."""
    traffic = Traffic(qps=5, size=1024, timeout=NO_RESEND)
    arm(*(f'{rule} times 1' for rule in for_each_qp(traffic, AT_THE_WIRE[:4])))
    traffic.begin(1)
    wait_until(lambda: traffic.requester['sent_pkts'] >= 5 and traffic.responder['rcvd_pkts'],
               'the requests', 20)
    with witness():
        equal(traffic.missing(), 4)
    wait_until(lambda: machine.fired() == 4, 'the faults', 20)
    equal([expired(), traffic.responder['rcvd_pkts']], [[False] * 4, 1])
    equal([rule['expired'] for rule in rdmafault_json('rule', 'show')], [False] * 4)
    machine.flush()
    traffic.finish()


@test(fault=True, cases=AT_VERBS)
def spent_rule_is_active_while_it_holds_a_request(rule, kind):
    consumer = patient_consumer(kind)
    arm(f'{Consumer.OWNER} at verbs {rule} times 1')
    consumer.receive(1)
    consumer.post('send')
    time.sleep(0.3)
    with witness():
        equal(consumer.completions(), [])
    equal([machine.fired(), expired(), consumer.completions()], [1, [False], []])
    consumer.close()
    equal(expired(), [True])


@test(fault=True)
def spent_rule_holds_for_its_whole_time():
    traffic = Traffic(timeout=NO_RESEND)
    arm(f'{traffic.client} delay 1s times 1')
    with witness():
        assert traffic.send()['ms'] >= 1000
    wait_for_expiry()


@test(fault=True)
def spent_rule_is_active_while_it_discards():
    traffic = Traffic(type='ud', ops='send', depth=4, qps=2)
    arm(*for_each_qp(traffic, ('drop burst 100 times 1', 'pause 60s discard')))
    with witness():
        equal([qp['received'] for qp in traffic.send(2)['qps']], [0, 0])
    equal(expired(), [False, False])
    traffic.close()
    equal(expired()[0], True)
