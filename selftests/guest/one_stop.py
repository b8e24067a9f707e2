# SPDX-License-Identifier: GPL-2.0
"""'rule show', 'del' and 'flush' reach every rule, and what has an effect is shown as active."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from guest.library import is_held, library_test, rules_of
from guest.top import Top
from lib import live, machine
from lib.consumer import CLIENT, FIRST_RECEIVE, SERVER, Program
from lib.ktap import contains, defer, equal, wait_until, witness
from lib.library import User, installed, preloaded, reports_in
from lib.machine import disarmed
from lib.planes import Library
from lib.scenario import scenario_file
from lib.shell import rdmafault, rdmafault_json
from lib.wc_status import SUCCESS

HOLD = 'at verbs delay 60s'
# The lab's links have their addresses in the first network namespace, so the container stays in it.
CONTAINER = ('unshare', '--mount', '--pid', '--fork', '--kill-child', '--mount-proc', 'sh', '-c',
             'mount -t tmpfs none /dev/shm; unset RDMAFAULT_DIR; exec "$@"', 'sh')


def job(user, *wrapper, status=0, **options):
    consumer = Program(lambda: user.start(*wrapper, installed() / 'consumer',
                                          stderr=subprocess.DEVNULL, **options))
    consumer.status = status
    return consumer


def under_run(user, *wrapper, options=()):
    return job(user, *wrapper, installed() / 'rdmafault', 'run', *options, '--rule',
               disarmed(HOLD), '--')


def under_scenario(user):
    path = shutil.copy(scenario_file('duration 2h', f'add {disarmed(HOLD)}'), user.folder)
    return job(user, installed() / 'rdmafault', 'scenario', 'run', path, '--', status=3)


def with_variable(user, *wrapper):
    return job(user, *wrapper, env=preloaded(RULES=disarmed(HOLD)))


def without_module():
    machine.unload()
    defer(machine.load)


def active_rules():
    return live.only(live.metrics(), 'active_rules')


def expect_release(consumer, *held):
    """The held requests must complete long before the rule's 60 s, and the next one must pass."""
    consumer.post('write')
    equal(consumer.completions(held[-1] + 1)[-len(held) - 1:],
          [(number, SUCCESS) for number in (*held, held[-1] + 1)])


STARTS = {
    'run': (under_run,),
    'scenario': (under_scenario,),
    'variable': (with_variable,),
    'container': (lambda user: with_variable(user, *CONTAINER),),
    'container-run': (lambda user: under_run(user, *CONTAINER),),
    'container-attached': (lambda user: under_run(user, *CONTAINER, options=['--attach']),),
}


def flush_stops(start):
    consumer = start(User(0))
    with witness():
        assert is_held(consumer, 1)
    # A scenario has a second rule, which never starts and only keeps the library counting.
    rule, *others = rdmafault_json('rule', 'show')
    contains(rule['rule'], 'delay')
    equal([rule['fired'], rule['expired'], active_rules()], [1, False, 1 + len(others)])
    rdmafault('rule', 'flush')
    expect_release(consumer, 1)
    equal(rdmafault_json('rule', 'show'), [])


@library_test(fault=True, full=True, cases=STARTS)
def flush_stops_a_job_without_the_module(start):
    without_module()
    flush_stops(start)


library_test(fault=True, cases=STARTS)(flush_stops)


@library_test(fault=True)
def user_stops_their_own_rules_and_an_id_names_one():
    without_module()
    rdmafault('rule', 'flush')
    equal(rdmafault_json('rule', 'show'), [])
    owner, other = User(), User(1234)
    first, second, others = under_run(owner), with_variable(owner), with_variable(other)
    with witness():
        assert all(is_held(consumer, 1) for consumer in (first, second, others))
    equal([len({rule['id'] for rule in rdmafault_json('rule', 'show')}), active_rules()], [3, 3])
    ids = {rule['pid']: rule['id'] for rule in owner.json('rule', 'show')}
    equal(set(ids), {first.process.pid, second.process.pid})
    equal(len(owner.json('stat', 'show')), 4)

    other.rdmafault('rule', 'del', ids[first.process.pid], status=1)
    owner.rdmafault('rule', 'del', ids[first.process.pid])
    expect_release(first, 1)
    assert is_held(second, 2)
    owner.rdmafault('rule', 'flush')
    expect_release(second, 1, 2)
    assert is_held(others, 2)


@library_test(fault=True, full=True, cases={'returned': (False,), 'killed': (True,)})
def flush_reaches_other_namespaces_after_run_has_gone(killed):
    user = User()
    # The job outlives the run whose shared memory it uses. The descriptors keep it on our pipes.
    script = (f'exec 3<&0; {installed()}/consumer <&3 & '
              'until test -e done; do sleep 0.1; done')
    consumer = Program(lambda: user.start_rdmafault(
        'run', '--rule', 'at verbs delay 1ms start 1h', '--', 'sh', '-c', script,
        env={'RDMAFAULT_RULES': disarmed(HOLD)}, stderr=subprocess.DEVNULL))
    if killed:
        consumer.process.kill()
        consumer.status = -signal.SIGKILL
    (user.folder / 'done').touch()
    consumer.process.wait()
    with witness():
        assert is_held(consumer, 1)
    user.start('unshare', '--map-root-user', '--net', *CONTAINER, installed() / 'rdmafault', 'run',
               '--rule', 'at verbs delay 2ms', '--', 'sh', '-c', 'echo; exec cat',
               stderr=subprocess.DEVNULL).stdout.readline()
    equal(len(rules_of(user)), 2)
    user.rdmafault('rule', 'flush')
    expect_release(consumer, 1)
    equal(rdmafault_json('rule', 'show'), [])


@library_test(full=True)
def job_whose_first_thread_has_ended_is_found():
    user = User()
    process = user.start(sys.executable, '-c', 'import ctypes, pyverbs.device\n'
                         'context = pyverbs.device.Context(name="rxe0")\n'
                         'ctypes.CDLL(None).pthread_exit(None)', env=preloaded(RULES=HOLD))
    wait_until(lambda: 'zombie' in Path(f'/proc/{process.pid}/status').read_text(), 'the thread')
    equal(len(rules_of(user)), 1)
    user.rdmafault('rule', 'flush')
    equal(rdmafault_json('rule', 'show'), [])


@library_test(full=True)
def top_shows_a_run_without_the_module():
    without_module()
    under_run(User())
    contains(Top('', 150).shows('at verbs delay'), 'consumer')


@library_test(full=True)
def flush_ends_a_sweep():
    user = User()
    sweep = user.start_rdmafault('sweep', '--journal', 'journal', '--rule', 'status 9', '--', 'sh',
                                 '-c', 'until test -e done; do sleep 0.1; done',
                                 stderr=subprocess.PIPE)
    wait_until(lambda: rdmafault_json('rule', 'show'), "the sweep's rule", 60)
    rdmafault('rule', 'flush')
    (user.folder / 'done').touch()
    contains(sweep.communicate()[1], 'another process deleted')


@library_test(fault=True)
def flushed_rule_does_not_come_back_with_a_fork():
    user = User()
    consumer = with_variable(user)
    with witness():
        assert is_held(consumer, 1)
    user.rdmafault('rule', 'flush')
    consumer.command('fork')
    consumer.command('open', '192.0.2.1', '192.0.2.2', 'uc')
    consumer.post('write')
    polled = wait_until(lambda: consumer.command('poll', CLIENT), 'the WRITE', 30)
    consumer.command('exit')
    contains(polled, 'completion 0 1 0')


@library_test(full=True)
def rule_that_outlives_the_module_keeps_an_id_of_its_own():
    root = User(0)
    root.hold_attachment()
    machine.unload()
    machine.load()
    first = root.json('rule', 'add', 'link rxe0 at verbs delay 1ms')
    machine.unload()
    machine.load()
    second = root.json('rule', 'add', 'link rxe0 at verbs delay 2ms')
    equal(first['id'], second['id'])
    equal(len({rule['id'] for rule in root.json('rule', 'show')}), 2)
    root.rdmafault('rule', 'del', second['id'])
    equal([rules_of(root), machine.rules()], [['link rxe0 at verbs delay 1ms'], []])


@library_test()
def flush_fails_if_another_version_has_rules():
    user = User()
    user.hold_attachment()
    with open(user.folder / 'rdmafault-65534', 'r+b') as board:
        board.write(b'\xff')
    # This gives the job's 'run' time to find that it can read nothing. It must go on waiting.
    time.sleep(1)
    contains(rdmafault('rule', 'flush', status=2).stderr, 'another version')


@library_test(fault=True, cases={'qp': ('rc', 'delay 60s'),
                                 'srq': ('rc srq', 'link rxe1 rnr hold 60s')})
def end_of_a_rule_releases_what_it_holds(kind, rule):
    plane = Library()
    consumer = plane.consumer('rxe', kind)
    began = time.monotonic()
    plane.arm(f'comm consumer at verbs {rule} for 5s')
    consumer.receive(1)
    consumer.post('send')
    equal(consumer.completions(1, SERVER), [(FIRST_RECEIVE, SUCCESS)])
    with witness():
        assert time.monotonic() - began >= 5


@library_test(fault=True)
def spent_rule_is_active_while_it_holds_a_request():
    user = User()
    rules = f'{disarmed(HOLD + " times 1")}; at verbs delay 1ms times 1'
    consumer = job(user, env=preloaded(RULES=rules, REPORT='reports'))
    with witness():
        assert is_held(consumer, 1) and is_held(consumer, 2)

    def reported():
        return [rule['expired'] for path in reports_in(user.folder / 'reports')
                for rule in json.loads(path.read_text())['rules'] if rule['fired']]
    equal([rule['expired'] for rule in user.json('rule', 'show')], [False, False])
    equal(active_rules(), 2)
    wait_until(lambda: reported() == [False, False], 'the report', 30)
    user.rdmafault('rule', 'del', user.json('rule', 'show')[0]['id'])
    expect_release(consumer, 1, 2)
    equal([rule['expired'] for rule in user.json('rule', 'show')], [True])
    wait_until(lambda: reported() == [True], 'the report', 30)


@library_test(fault=True, full=True)
def spent_rule_is_active_until_the_job_that_withholds_a_receive_dies():
    plane = Library()
    consumer = plane.consumer('rxe', 'rc srq')
    plane.arm('comm consumer link rxe1 rnr hold 60s nth 1')
    consumer.receive(1)
    consumer.post('send')
    time.sleep(0.3)
    with witness():
        equal(consumer.received(), [])
    equal([(rule['fired'], rule['expired']) for rule in plane.user.json('rule', 'show')],
          [(1, False)])
    consumer.process.kill()
    consumer.status = consumer.process.wait()
    equal([rule['expired'] for rule in plane.user.json('rule', 'show')], [True])
