# SPDX-License-Identifier: GPL-2.0
"""A rule hits whom it names and nobody else, and one that is not added hits nobody."""

import json
import os
import subprocess

from guest.library import is_held, library_test, rules_of
from guest.one_stop import job
from lib import machine
from lib.consumer import RTS, SERVER, Consumer
from lib.ktap import contains, defer, equal, wait_until, witness
from lib.library import User, preloaded
from lib.machine import disarmed
from lib.pids import with_pid
from lib.planes import Library
from lib.playing import switch
from lib.scenario import scenario_file
from lib.shell import CONTROLLER, rdmafault
from lib.traffic import Traffic
from lib.wc_status import SUCCESS

DEVICE_FATAL = 8


@library_test(fault=True, cases={'run': (False,), 'scenario': (True,)})
def link_event_stays_with_the_command(scenario):
    root, rule = User(0), 'event DEVICE_FATAL'
    others = Consumer(), job(root), job(root, env=preloaded(ATTACH=1))
    how = (('scenario', 'run', scenario_file('duration 2h', f'add {rule}'), *switch()) if scenario
           else ('run', '--rule', disarmed(rule)))
    consumer = job(root, CONTROLLER, *how, '--')
    with witness():
        equal(consumer.events(1), [DEVICE_FATAL])
    for other in others:
        equal(other.events() + other.events(side=SERVER), [])


ACTIONS = ('drop', 'delay 60s', 'at verbs delay 60s', 'dir both pause 60s', 'rate 1kbit buffer 1',
           'rnr', 'at verbs rnr hold 60s', 'nak access', 'corrupt icrc', 'corrupt psn', 'ghost 60s',
           'corrupt rkey', 'status 9', 'qp_error', 'event QP_FATAL', 'event PORT_ERR nth 1',
           'event CQ_ERR', 'fail post_send', 'fail create_qp', 'fail create_cq', 'fail alloc_pd',
           'fail reg_mr', 'fail modify_qp', 'set timeout 1')


@library_test(full=True, cases={'': (), 'attached': ('--attach',)})
def no_action_without_a_target_leaves_the_command(*options):
    root = User(0)
    root.start_rdmafault('run', *options, *(f'--rule={rule}' for rule in ACTIONS), '--', 'sh', '-c',
                         'echo; exec cat', stderr=subprocess.DEVNULL).stdout.readline()
    for other in Consumer(), job(root), job(root, env=preloaded(ATTACH=1)):
        other.receive(1)
        other.post('send', 'write')
        equal(other.completions(2), [(1, SUCCESS), (2, SUCCESS)])
        equal([other.events(), other.query().state], [[], RTS])
    equal([rule['matched'] for rule in root.json('rule', 'show')], [0] * len(ACTIONS))


@library_test()
def run_says_whom_else_a_target_hits():
    machine.need_egress_hook()
    early, rule = Traffic(), 'peer 192.0.2.2 delay 1ms'
    said = rdmafault('scenario', 'run', scenario_file('duration 1m', f'add {rule}'), '--', 'true',
                     status=None).stderr
    contains(said, 'also hits', f'traffic:{early.process.pid}')

    own = Traffic(wrapper=(CONTROLLER, 'run', '--rule', rule, '--rule', 'delay 1ms', '--'),
                  stderr=subprocess.PIPE)
    late = Traffic()
    late.send(1)
    notes = [line.rpartition(': ')[2] for line in own.process.communicate()[1].splitlines()
             if 'also hits' in line]
    equal(notes, [f'traffic:{other.process.pid}' for other in (early, late)])


@library_test(fault=True, cases={'pid': ('pid',), 'tree': ('tree',)})
def pid_rule_ends_with_its_process(selector):
    plane = Library()
    first = plane.consumer()
    pid = first.process.pid
    plane.arm(f'{selector} {pid} at verbs delay 60s')
    with witness():
        assert is_held(first, 1)
    first.close()
    second = with_pid(pid, plane.consumer, lambda consumer: consumer.process)
    second.post('write')
    equal(second.completions(1), [(1, SUCCESS)])
    equal([(rule['fired'], rule['expired']) for rule in plane.user.json('rule', 'show')],
          [(1, True)])
    second.close()
    contains(plane.rdmafault('rule', 'add', f'{selector} {pid} at verbs delay 1ms',
                             status=1).stderr, 'no such process')


@library_test(full=True)
def orphan_of_a_run_does_not_join_the_next_run_with_that_pid():
    root = User(0)

    def start_run():
        runner = root.start_rdmafault('run', '--rule', 'status 9', '--', 'sh', '-c',
                                      'echo $RDMAFAULT_BOARD; exec cat', stderr=subprocess.DEVNULL)
        return runner, runner.stdout.readline().strip()
    first, board = start_run()
    first.communicate()
    with_pid(first.pid, lambda: start_run()[0])
    orphan = job(root, env=preloaded(BOARD=board))
    orphan.post('write')
    equal(orphan.completions(1), [(1, SUCCESS)])


@library_test()
def rule_add_that_fails_leaves_nothing_armed():
    root, rule = User(0), 'link rxe0 at verbs delay 1ms'
    root.hold_attachment()

    def expect_nothing():
        equal([machine.rules(), rules_of(root)], [[], []])
    for redirection in '>/dev/full', '>&-', '>&- 2>&-':
        root.run('sh', '-c', f'{CONTROLLER} rule add {rule} {redirection}', status=2)
        expect_nothing()

    reader, writer = os.pipe()
    defer(os.close, writer)
    os.set_blocking(writer, False)
    os.write(writer, bytes(1 << 20))
    os.set_blocking(writer, True)
    for end in subprocess.Popen.terminate, lambda _: os.close(reader):
        adding = root.start_rdmafault('rule', 'add', rule, stdout=writer, stderr=subprocess.DEVNULL)
        wait_until(lambda: rules_of(root) and machine.rules(), 'the rule')
        end(adding)
        equal(adding.wait(), 2)
        expect_nothing()

    job(root, env=preloaded(ATTACH=1, RULES='comm job delay 1ms;' * 256))
    contains(root.rdmafault('rule', 'add', rule, status=2).stderr, '256 rules')
    equal(machine.rules(), [])


@library_test(fault=True)
def attached_job_that_dies_leaves_its_counts_to_run():
    user = User()
    consumer = job(user, env=preloaded(ATTACH=1))
    runner = user.start_rdmafault('-j', 'run', '--rule',
                                  disarmed(f'pid {consumer.process.pid} status 12'), '--', 'sh',
                                  '-c', 'echo; exec cat', stderr=subprocess.DEVNULL)
    runner.stdout.readline()
    consumer.post('write')
    with witness():
        equal(consumer.completions(1), [(1, 12)])
    consumer.process.kill()
    consumer.status = consumer.process.wait()
    report = json.loads(runner.communicate()[0])
    equal([report['rules'][0]['fired'], report['qps'][0]['first_error']['error']],
          [1, 'RETRY_EXC_ERR'])
