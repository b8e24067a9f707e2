# SPDX-License-Identifier: GPL-2.0
"""These tests cover how jobs get the library and its rules, and what only a program can do."""

import fcntl
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time

from lib import cost, machine
from lib.consumer import CLIENT, ERR, FIRST_RECEIVE, SERVER, Program
from lib.ktap import contains, defer, equal, eventually, test, wait_until, witness
from lib.lab import scratch
from lib.library import User, installed, preloaded, reports_in
from lib.machine import disarmed
from lib.planes import Library
from lib.scenario import scenario_file
from lib.shell import CONTROLLER, PROGRAMS, ROOT, rdmafault, run
from lib.traffic import Traffic
from lib.wc_status import FLUSHED, SUCCESS

QP_FATAL, COMM_EST = 1, 4
APIS = {'post_send': ('',), 'extended': ('extended',)}


def library_test(**options):
    return test(slow_on_debug=True, limit=240, **options)


def is_held(consumer, number):
    """Posts a WRITE, gives it time to arrive, and returns whether it is still missing."""
    consumer.post('write')
    time.sleep(0.3)
    return number not in consumer.query(SERVER).written


def attached(user, kind='rc', *options):
    return Program(lambda: user.start_rdmafault('run', '--attach', *options, '--',
                                                installed() / 'consumer',
                                                stderr=subprocess.DEVNULL), kind=kind)


@library_test(fault=True)
def running_job_takes_rules_from_its_owner_and_root_alone():
    owner = User()
    other, root = User(1234, beside=owner), User(0, beside=owner)
    consumer = attached(owner)
    pid = owner.json('stat', 'show')[0]['pid']
    rule = disarmed(f'pid {pid} at verbs delay 60s')

    other.rdmafault('rule', 'add', rule, status=2)
    other.hold_attachment()
    contains(other.rdmafault('rule', 'add', rule, status=2).stderr, "another user's")
    other.rdmafault('rule', 'add', 'all at verbs delay 60s')
    equal(other.json('stat', 'show'), [])
    consumer.post('write')
    equal(consumer.completions(1), [(1, SUCCESS)])
    other.rdmafault('rule', 'flush')

    for number, user in enumerate((owner, root), 2):
        added = user.json('rule', 'add', rule)
        with witness():
            assert is_held(consumer, number)
        equal([(shown['id'], shown['fired']) for shown in owner.json('rule', 'show')],
              [(added['id'], 1)])
        user.rdmafault('rule', 'del', added['id'])
        equal(consumer.completions(number)[-1], (number, SUCCESS))
    consumer.post('write')
    consumer.completions(4)
    # Root sees each QP once, with the module's counts and the library's.
    [client] = root.json('stat', 'show', 'pid', pid, 'link', 'rxe0')
    equal([client['injected'], client['source']],
          [2, 'wire' if machine.has_egress_hook() else 'driver'])
    assert client['posts']['write'] >= 2
    owner.rdmafault('stat', 'reset')
    equal({qp['injected'] for qp in owner.json('stat', 'show')}, {0})


@library_test(fault=True)
def killing_the_controller_ends_its_rule_in_a_running_job():
    user = User()
    consumer = attached(user)
    runner = user.start_rdmafault('run', '--rule', disarmed('comm consumer at verbs delay 60s'),
                                  '--', 'sh', '-c', 'echo; exec cat')
    runner.stdout.readline()
    with witness():
        assert is_held(consumer, 1)
    runner.kill()
    consumer.post('write')
    equal(consumer.completions(2), [(1, SUCCESS), (2, SUCCESS)])
    equal(user.json('rule', 'show'), [])


def two_users_and_root():
    """The users have an attached job each."""
    first = User()
    second, root = User(1234, beside=first), User(0, beside=first)
    first.hold_attachment()
    second.hold_attachment()
    return first, second, root


def rules_of(user):
    return [rule['rule'].partition(' seed')[0] for rule in user.json('rule', 'show')]


@library_test()
def two_users_rules_have_ids_of_their_own():
    first, second, root = two_users_and_root()
    added = [user.json('rule', 'add', 'comm job at verbs delay 1ms seed 1')['id']
             for user in (first, second)]
    equal(sorted(rule['id'] for rule in root.json('rule', 'show')), sorted(set(added)))
    root.rdmafault('rule', 'del', added[0])
    equal([len(rules_of(first)), len(rules_of(second))], [0, 1])


@library_test()
def one_users_full_board_does_not_stop_root():
    first, second, root = two_users_and_root()
    first.start_rdmafault('run', *['--rule=comm job at verbs delay 1ms'] * 256, '--',
                          'sh', '-c', 'echo; exec cat').stdout.readline()
    contains(root.rdmafault('rule', 'add', 'comm job at verbs delay 2ms').stderr,
             'user 65534 cannot take', '256 rules')
    equal(len(rules_of(second)), 1)


@library_test(full=True)
def one_users_locked_board_does_not_stop_root():
    first, second, root = two_users_and_root()
    root.rdmafault('rule', 'add', 'comm job at verbs delay 1ms')
    with open(first.folder / 'rdmafault-1234', 'r+b') as board:
        fcntl.lockf(board, fcntl.LOCK_EX, 1)
        contains(root.rdmafault('rule', 'flush', status=2).stderr, 'has it locked')
    equal([len(rules_of(first)), len(rules_of(second))], [0, 1])


@library_test(full=True)
def stopped_job_is_waited_for_once():
    plane = Library()
    consumer = plane.consumer()
    consumer.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, consumer.process.pid, os.WSTOPPED)
    said = plane.rdmafault('run', *['--rule=comm consumer at verbs delay 60s'] * 3, '--',
                           'true').stderr
    consumer.process.send_signal(signal.SIGCONT)
    equal(said.count('does not answer'), 1)
    consumer.post('write')
    equal(consumer.completions(1), [(1, SUCCESS)])


@library_test()
def posts_are_null_unless_they_were_counted():
    user = User()
    consumer = attached(user)

    def writes():
        [client] = user.json('stat', 'show', 'link', 'rxe0')
        return client['posts'] and client['posts']['write']
    path = shutil.copy(scenario_file('duration 1m', 'add at verbs delay 1ms'), user.folder)
    [rule] = user.json('scenario', 'run', path, '--dry-run', 'comm', 'consumer')['rules']
    equal([qp['plane'] for qp in rule['hits']], ['verbs'] * 2)
    consumer.post('write')
    equal(writes(), None)

    user.rdmafault('rule', 'add', 'comm consumer at verbs delay 1ms start 1h')
    user.rdmafault('stat', 'reset')
    equal(writes(), 0)
    consumer.post('write')
    user.rdmafault('rule', 'flush')
    equal(writes(), 1)
    user.rdmafault('stat', 'reset')
    equal(writes(), None)


@library_test()
def file_that_others_can_write_is_refused():
    user = User()
    board = user.folder / 'rdmafault-65534'
    board.touch()
    board.chmod(0o666)
    contains(user.rdmafault('run', '--attach', '--', 'true', status=125).stderr, "not the user's")
    contains(user.run(installed() / 'traffic', env=preloaded(ATTACH=1)).stderr, 'no faults')


@library_test(fault=True)
def counts_come_back_from_a_program_that_is_killed():
    user = User()
    consumer = Program(lambda: user.start_rdmafault(
        '-j', 'run', '--rule', disarmed('at verbs delay 1s every 2'), '--', 'sh', '-c',
        f'echo $$ > pid; exec {installed()}/consumer'))
    began = time.monotonic()
    consumer.post('write', 'read', 'write', 'write')
    consumer.completions(4)
    with witness():
        assert time.monotonic() - began >= 1
    os.kill(int((user.folder / 'pid').read_text()), signal.SIGKILL)
    report = json.loads(consumer.process.stdout.readline())
    consumer.status = 128 + signal.SIGKILL
    [rule], client = report['rules'], report['qps'][0]
    equal([rule['matched'], rule['fired'], client['posts']['write'], client['posts']['read'],
           client['completions']['SUCCESS'], client['closed']], [4, 2, 3, 1, 4, True])


@library_test(fault=True)
def library_alone_leaves_a_report_for_each_process():
    user = User()
    rules = f'\ufeff# one a line\r\n\r\nOPCODE read delay 1ms; {disarmed("status 9 nth 2")};\r\n'
    job = preloaded(RULES=rules, REPORT='reports')
    done = user.run('sh', '-c', f'for i in 1 2; do echo 3 | {installed()}/traffic; done', env=job)
    statuses = [json.loads(line)['qps'][0]['status'] for line in done.stdout.splitlines()[1::2]]
    with witness():
        equal(statuses, [9, 9])
    reports = [json.loads(path.read_text()) for path in (user.folder / 'reports').iterdir()]
    equal([(report['host'], [rule['fired'] for rule in report['rules']],
            report['qps'][0]['first_error']['error']) for report in reports],
          [(os.uname().nodename, [0, 1], 'REM_INV_REQ_ERR')] * 2)

    for settings, message in ({'RULES': 'dorp'}, "did you mean 'drop'"), \
            ({'RULES': 'at wire drop'}, 'packets'), ({'REPORT': '/proc/x'}, 'No such file'):
        contains(user.run(installed() / 'traffic', env=preloaded(**settings), status=125).stderr,
                 message)


@test(fault=True, slow_on_debug=True, cases={'completion': ('status 9 nth 2',),
                                             'verb': ('fail create_cq nth 2',)})
def program_that_aborts_at_its_error_leaves_its_report(rule):
    reports = scratch() / 'reports'
    die = 'import builtins, os, runpy, sys; ' \
          'builtins.print = sys.excepthook = lambda *_: os.abort(); runpy.run_path(sys.argv[1])'
    done = run(sys.executable, '-c', die, ROOT / 'selftests/lib/statuses.py',
               status=machine.status_of_fault(None),
               env=preloaded(RULES=disarmed(rule), REPORT=reports))
    with witness():
        equal(done.returncode, -signal.SIGABRT, done.stderr)
    equal([json.loads(path.read_text())['rules'][0]['fired'] for path in reports_in(reports)], [1])


@library_test()
def comment_runs_from_a_word_to_the_end_of_its_line():
    user = User()
    rules = 'comm a#b status 9 # not; this\nstatus 10 nth 5;# nor; this'
    user.run(installed() / 'traffic', env=preloaded(RULES=rules, REPORT='reports'))
    [report] = (user.folder / 'reports').iterdir()
    first, second = (rule['rule'] for rule in json.loads(report.read_text())['rules'])
    contains(first, 'b status REM_INV_REQ_ERR')
    contains(second, 'REM_ACCESS_ERR nth 5')


@library_test(cases=APIS)
def thread_that_is_cancelled_in_a_post_leaves_the_qp_usable(api):
    plane = Library(api)
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} delay 1ms start 1h')
    consumer.command('cancel', CLIENT)
    consumer.post('write')
    equal(consumer.completions(2), [(0, SUCCESS), (1, SUCCESS)])


@library_test()
def exit_from_a_signal_handler_does_not_hang_on_the_report():
    user, job = User(), preloaded(RULES=cost.NEVER_FIRES, REPORT='reports')
    consumer = Program(lambda: user.start(installed() / 'consumer', env=job))
    consumer.status = 7
    consumer.begin('crash', CLIENT, consumer.status)
    equal(consumer.process.wait(), consumer.status)


@library_test()
def run_says_where_a_rule_acts_and_why_it_could_not():
    user, traffic = User(), installed() / 'traffic'
    contains(user.rdmafault('run', '--rule', 'delay 1ms', '--', traffic, input='1\n').stderr,
             'acts at verbs, through the library')
    contains(user.rdmafault('run', '--rule', 'drop prob 1%', '--', 'true', status=125).stderr,
             "add 'at verbs'")
    contains(user.rdmafault('run', '--rule', 'link rxe7 delay 1ms', '--', 'true',
                            status=125).stderr, 'there is no link', 'rxe0/1')
    contains(user.rdmafault('run', '--rule', 'status 9', '--', 'busybox', 'true').stderr, 'static')
    contains(user.rdmafault('run', '--rule', 'status 9', '--', traffic).stderr, 'DEVX', 'UCX_TLS')


@library_test(fault=True)
def beside_the_module_each_rule_fires_once():
    machine.need_egress_hook()
    rules = ('delay 1ms', 'at verbs delay 1ms', 'link rxe0 status 10 nth 3', 'set timeout 21')
    done = rdmafault('-j', 'run', *(f'--rule={disarmed(rule)}' for rule in rules[::-1]), '--',
                     PROGRAMS / 'traffic', 'depth=1', input='3\n')
    ends, result, report = map(json.loads, done.stdout.splitlines())
    with witness():
        equal([ends[0]['client']['timeout'], result['qps'][0]['status']], [21, 10])
    equal([(rule['plane'], rule['fired']) for rule in report['rules'][:3]],
          [('verbs', 2), ('verbs', 1), ('verbs', 2)])
    equal([report['rules'][3]['plane'], len(report['qps']), machine.rules()], ['wire', 2, []])


@library_test(fault=True)
def connect_time_faults_need_no_module():
    rules = ('set timeout 20 retry_cnt 3 min_rnr_timer 5', 'corrupt psn by 7')
    job = preloaded(RULES=';'.join(map(disarmed, rules)))
    [ends] = json.loads(User().run(installed() / 'traffic', env=job).stdout)
    with witness():
        equal([ends['client'][key] for key in ('timeout', 'retry_cnt', 'min_rnr_timer', 'sq_psn')],
              [20, 3, 5, 1007])


@library_test(fault=True)
def sweep_works_through_the_library():
    user = User()
    script = (f'echo 3 | {installed()}/traffic depth=1 | tee -a said | '
              'grep -v \'"status": 9, "completed": 1\'')
    report = user.json('sweep', '--journal', 'journal', '--rule', disarmed('status 9'), '--',
                       'sh', '-c', f'test $({script} | wc -l) = 2', status=3)
    said = (user.folder / 'said').read_text()
    with witness():
        contains(said, *(f'"status": 9, "completed": {count}' for count in range(3)))
    equal([report['positions'], report['passed'], [f['rule'] for f in report['findings']]],
          [3, 2, ['status REM_INV_REQ_ERR nth 2']])


@library_test(fault=True)
def program_asleep_on_its_channel_gets_its_request_posted():
    plane = Library()
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} delay 500ms')
    consumer.command('notify', CLIENT)
    began = time.monotonic()
    consumer.post('write')
    consumer.command('sleep', CLIENT, 'channel')
    with witness():
        assert time.monotonic() - began >= 0.5
    equal(consumer.completions(), [(1, SUCCESS)])


@library_test()
def event_wakes_a_program_however_it_waits():
    plane = Library()
    consumer = plane.consumer()
    consumer.begin('sleep', CLIENT, 'descriptor')
    plane.arm(f'{consumer.client} event COMM_EST')
    consumer.finish()
    equal(consumer.events(), [COMM_EST])
    consumer.begin('sleep', CLIENT, 'call')
    plane.arm(f'{consumer.client} event QP_FATAL')
    equal(consumer.finish(), f'event {CLIENT} {QP_FATAL}')

    # The device's own events still arrive. The module raises this one in the kernel.
    consumer.begin('sleep', SERVER, 'call')
    machine.arm(f'{consumer.server} event COMM_EST')
    equal(consumer.finish(), f'event {SERVER} {COMM_EST}')


@library_test(fault=True, cases=APIS)
def threads_share_a_qp_while_rules_come_and_go(api):
    plane = Library(api)
    consumer = plane.consumer()
    plane.arm(f'{consumer.client} delay 1ms jitter 1ms prob 20%')
    plane.arm(f'{consumer.client} delay 60s nth 50')
    consumer.begin('race', CLIENT, 100)

    def has_finished(seconds=0):
        return select.select([consumer.process.stdout], [], [], seconds)[0]
    wait_until(lambda: plane.user.json('rule', 'show')[1]['fired'] or has_finished(),
               'the long delay', 60)
    with witness():
        assert not has_finished(0.3), 'the threads did not wait for the request that is held'
    plane.flush()
    plane.arm('comm consumer at verbs delay 100us every 3')
    equal(consumer.finish(), '0 100 100 100')


@library_test(fault=True)
def child_of_a_fork_has_its_own_faults_and_not_its_parents_requests():
    plane = Library()
    consumer = plane.consumer('rxe', 'uc')
    plane.arm(f'{consumer.client} delay 60s', 'comm consumer status 9')
    consumer.post('write')
    consumer.command('fork')
    consumer.command('open', '192.0.2.1', '192.0.2.2', 'uc')
    consumer.post('write')
    with witness():
        eventually(lambda: 'completion 0 1 9' in consumer.command('poll', CLIENT), 'the fault', 60)
    consumer.command('exit')
    equal(consumer.query(SERVER).written, [])
    plane.flush()
    equal(consumer.completions(1), [(1, SUCCESS)])


@library_test()
def freeing_the_address_handle_of_a_held_send_posts_it():
    plane = Library()
    consumer = plane.consumer('rxe', 'ud')
    plane.arm(f'{consumer.client} delay 60s')
    consumer.post('send')
    consumer.command('destroy_ah', CLIENT)
    # rxe looks the handle up when it sends, so that may fail; nothing may crash or be lost.
    equal(consumer.completions(1)[0][0], 1)


@library_test()
def withheld_receives_are_flushed_with_their_qp():
    plane = Library()
    consumer = plane.consumer()
    plane.arm(f'{consumer.server} rnr hold 60s')
    consumer.receive(2)
    consumer.modify(ERR, SERVER)
    equal(consumer.completions(2, SERVER), [(FIRST_RECEIVE, FLUSHED), (FIRST_RECEIVE + 1, FLUSHED)])


@library_test(fault=True)
def controller_finds_its_library_in_a_folder_with_spaces():
    folder = User().folder / 'a b'
    folder.mkdir()
    for file in CONTROLLER, CONTROLLER.with_name('librdmafault.so'):
        shutil.copy(file, folder)
    traffic = Traffic(wrapper=(folder / 'rdmafault', 'run', '--rule', disarmed('status 9'), '--'))
    defer(traffic.close)
    with witness():
        traffic.send(1, status=9)


@library_test()
def unselected_qp_costs_at_most_40_instructions_and_no_lock():
    plain = cost.measure(None)
    for neighbour in False, True:
        for verb, loaded in cost.measure(cost.NO_RULE, neighbour).items():
            base = plain[verb]
            assert 0 < loaded.instructions - base.instructions <= 40, (verb, base, loaded)
            equal(loaded.locks_and_system_calls, base.locks_and_system_calls, verb)
