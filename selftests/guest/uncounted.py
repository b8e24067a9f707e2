# SPDX-License-Identifier: GPL-2.0
"""These tests load the module with the counting of verbs switched off."""

import time

from lib import machine
from lib.consumer import Consumer
from lib.ktap import defer, equal, test, witness
from lib.machine import arm
from lib.wc_status import FLUSHED, RETRY_EXC_ERR, SUCCESS


def load_without_counting():
    machine.unload()
    machine.load('count_verbs=0')
    defer(machine.unload)


@test(fault=True)
def verbs_rules_work_with_counting_off():
    load_without_counting()
    consumer = Consumer()
    consumer.post('write')
    consumer.completions(1)
    arm(f'{consumer.client} status RETRY_EXC_ERR nth 2')
    consumer.post('write', 'write', 'write')
    with witness():
        equal(consumer.completions(4),
              [(1, SUCCESS), (2, SUCCESS), (3, RETRY_EXC_ERR), (4, FLUSHED)])
    client = machine.qps('owner consumer link rxe0')[0]
    equal([client['injected'], client['completions'], client['post_errors']], [1, None, None])


@test(fault=True)
def nothing_overtakes_what_a_deleted_rule_held():
    load_without_counting()
    consumer = Consumer()
    arm(f'{consumer.client} delay 60s')
    consumer.post(*['write'] * 4)
    time.sleep(0.3)
    with witness():
        equal(consumer.completions(), [])
    equal(machine.fired(), 4)
    machine.flush()
    consumer.post('write')
    equal(consumer.completions(5), [(number, SUCCESS) for number in range(1, 6)])
