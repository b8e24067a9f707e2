# SPDX-License-Identifier: GPL-2.0
"""These tests run scenarios, and check the timeline, the verdict and what is left behind."""

import json
import os
import signal
import time
from xml.etree import ElementTree

from lib import machine
from lib.ktap import contains, equal, test, wait_until, witness
from lib.lab import scratch
from lib.playing import begin, outcome, play, switch
from lib.scenario import failures, results, scenario_file
from lib.shell import CONTROLLER, PROGRAMS, rdmafault, rdmafault_json
from lib.traffic import Traffic
from lib.wc_status import RETRY_EXC_ERR

# This command prints a line once it runs, and exits at the end of its input.
ANNOUNCED = 'sh', '-c', 'echo; exec cat'


@test(fault=True, slow_on_debug=True)
def timeline_is_played_and_judged():
    machine.need_egress_hook()
    traffic = Traffic(timeout=16)
    traffic.begin()
    path = scenario_file('param end 9s', 'duration 8s', 'at 1s add cut: drop', 'at $end remove cut',
                         'expect retransmits.timeout >= 1', 'expect retransmits.rnr = 0',
                         'expect fired cut >= 1', 'expect failed_qps = 0', 'expect new_qps = 0',
                         'expect recovery within 2m', 'expect status = 0')
    report = play(path, '--set', 'end=7s', traffic.client)
    traffic.finish()
    with witness():
        assert traffic.requester['completer_retry_err'] >= 1 and traffic.missing()
    equal([(event['event'], event['at_ns'] / 1e9) for event in report['timeline']],
          [('start', 0), ('add', 1), ('remove', 7), ('disarm', 8)])
    equal(results(report)['status = 0'], 'skipped')
    equal(report['rules'][0]['fired'],
          traffic.requester['sent_pkts'] - traffic.responder['rcvd_pkts'])
    equal([report['disarmed'], machine.rules()], [True, []])


@test(fault=True, slow_on_debug=True)
def dead_connection_fails_its_expectations():
    machine.need_egress_hook()
    traffic = Traffic(qps=2, timeout=16, retry_cnt=1)
    path = scenario_file('duration 5m', f'add {traffic.client} drop', 'expect recovery within 1s',
                         'expect failed_qps = 0', 'expect status = 0', 'expect posts.send >= 0',
                         'expect retransmits = 0 comm nobody',
                         f'expect retransmits = 0 {traffic.server}')
    junit = scratch() / 'junit.xml'
    controller = begin(path, '--junit', junit, '--', 'sh', '-c', 'read line; exit 7')
    with witness():
        traffic.send(status=RETRY_EXC_ERR)
    controller.stdin.close()
    wanted = ['recovery within 1s', 'failed_qps = 0', 'status = 0', 'posts.send >= 0',
              'retransmits = 0 comm nobody']
    report = outcome(controller, 3)
    equal([failures(report), report['status']], [wanted, 7])
    suite = ElementTree.parse(junit).find('testsuite')
    equal([case.get('name') for case in suite.iterfind('testcase[failure]')], wanted)
    equal(suite.find('properties/property[@name="seed"]').get('value'), str(report['seed']))


@test(fault=True, slow_on_debug=True)
def recovery_is_as_slow_as_the_ack_timeout():
    """One packet is lost with nothing behind it, and the ACK timeout is 4.3 s."""
    machine.need_egress_hook()
    traffic = Traffic(timeout=20)
    controller = begin(scenario_file('duration 5m', f'add {traffic.client} drop times 1',
                                     'expect recovery within 100ms', 'expect recovery within 4m'),
                       '--', 'cat')
    with witness():
        assert traffic.send()['ms'] > 4000
    controller.stdin.close()
    equal(failures(outcome(controller, 3)), ['recovery within 100ms'])


@test(fault=True)
def killed_controller_leaves_nothing():
    machine.need_egress_hook()
    traffic, path = Traffic(timeout=24, depth=4), scratch() / 'report.json'
    controller = begin(scenario_file('duration 10m', 'add delay 60s', 'at 9m add drop'),
                       '--report', path, traffic.client, '--', *ANNOUNCED)
    controller.stdout.readline()
    traffic.begin(4)
    wait_until(lambda: traffic.requester['sent_pkts'], 'the requests', 20)
    with witness():
        assert traffic.missing()
        equal(traffic.responder['rcvd_pkts'], 0)
    wait_until(lambda: machine.limit('held_packet_bytes')['used'], 'packets to be held', 20)
    controller.kill()
    controller.wait()
    # The controller's command lives on, and must not keep the rules alive.
    equal([machine.rules(), machine.limit('rules')['used']], [[], 0])
    wait_until(lambda: not machine.limit('held_packet_bytes')['used'], 'their release', 40)
    traffic.finish()
    traffic.send(10)
    equal(traffic.requester['completer_retry_err'], 0)
    controller.stdin.close()
    contains(rdmafault('scenario', 'report', path, status=3).stdout, 'unfinished')


@test(fault=True, slow_on_debug=True)
def stopped_controller_keeps_its_deadline():
    machine.need_egress_hook()
    traffic = Traffic(timeout=16)
    traffic.begin()
    controller = begin(scenario_file('duration 6s', 'add drop'), traffic.client)
    controller.send_signal(signal.SIGSTOP)
    wait_until(lambda: machine.faults_off or all(rule['expired'] for rule in machine.rules()),
               'the deadline', 30)
    traffic.finish()
    with witness():
        assert traffic.requester['completer_retry_err'] and traffic.missing()
    controller.send_signal(signal.SIGCONT)
    outcome(controller, 0)


@test(fault=True, slow_on_debug=True)
def removal_and_deadline_release_what_is_held():
    """Each rule has its own traffic program, so that neither depends on when the other ends."""
    machine.need_egress_hook()
    first, second = Traffic(timeout=24), Traffic(timeout=24)
    first.begin()
    second.begin()
    controller = begin(scenario_file('duration 12s', f'add slow: {first.client} delay 60s',
                                     'at 9s remove slow', f'add {second.client} delay 60s'),
                       '--', 'cat')
    wait_until(lambda: not machine.rules(), 'the deadline')
    results = first.finish(), second.finish()
    with witness():
        assert min(result['longest_wait_ms'] for result in results) >= 4000, results
    assert max(result['ms'] for result in results) < 55000
    assert controller.poll() is None
    controller.stdin.close()
    assert all(rule['fired'] for rule in outcome(controller, 0)['rules'])
    equal(machine.limit('held_packet_bytes')['used'], 0)


@test(slow_on_debug=True)
def interrupted_or_idle_run_fails():
    path = scenario_file('duration 5m', 'add set timeout 20', 'add opcode atomic drop')
    controller = begin(path, '--', 'cat')
    controller.terminate()
    report = outcome(controller, 3)
    equal([report['verdict'], report['status'], report['disarmed']], ['interrupted', 143, True])

    report = play(path, '--', PROGRAMS / 'traffic', input='1\n', status=3)
    equal([failures(report), report['rules'][0]['fired']], [['a rule fired'], 2])

    controller = begin(path, '--', *ANNOUNCED)
    controller.stdout.readline()
    machine.flush()
    controller.stdin.close()
    contains(failures(outcome(controller, 3)), 'the rules stayed')


@test(slow_on_debug=True)
def refused_scenario_arms_and_runs_nothing():
    traffic, mark = Traffic(), scratch() / 'ran'
    traffic.begin()
    (old := scratch() / 'report.json').write_text(
        '{"report": 1, "scenario": "test", "verdict": "passed"}')
    rdmafault('scenario', 'run', scenario_file('nonsense'), '--report', old, status=1)
    equal(old.read_text(), '')
    path = scenario_file('duration 1m', 'add link rxe0 drop', 'at 50s add link nowhere drop')
    contains(rdmafault('scenario', 'run', path, '--', 'touch', mark, status=1).stderr,
             "no link 'nowhere'")
    path = scenario_file('duration 1m', 'add link rxe0 drop')
    contains(rdmafault('scenario', 'run', path, '--report', '/none/r', '--', 'touch', mark,
                       status=2).stderr, 'cannot write /none/r')
    traffic.finish()
    equal([mark.exists(), machine.rules(), traffic.stats()[0][0]['injected']], [False, [], 0])


@test(slow_on_debug=True)
def dry_run_lists_qps_and_hits_none():
    machine.need_egress_hook()
    seen, looped = Traffic(), Traffic(server='rxe0')
    seen.begin()
    path = scenario_file('duration 1m', 'add at wire drop', 'add set timeout 9')
    drop, setting = rdmafault_json('scenario', 'run', path, '--dry-run', 'link', 'rxe0')['rules']
    equal([(qp['lqpn'], qp['plane']) for qp in drop['hits']],
          [(seen.ends[0]['client']['qpn'], 'wire')])
    equal([qp['pid'] for qp in drop['unreachable']], [looped.process.pid] * 2)
    equal([len(setting['hits']), len(setting['unreachable'])], [0, 3])
    contains(rdmafault('scenario', 'run', '--dry-run', path, 'link rxe0').stdout, 'yes, at wire',
             f'no: {drop["unreachable"][0]["why_not"]}', 'already connected')
    seen.finish()
    equal([seen.requester['sent_pkts'], machine.rules()], [seen.responder['rcvd_pkts'], []])


@test(fault=True, slow_on_debug=True)
def report_replays_its_losses_and_hosts_differ():
    """The witness is which of 64 datagrams arrived."""
    machine.need_egress_hook()
    path = scenario_file('duration 5m', 'add drop prob 50%')

    def arrivals(*options):
        done = rdmafault('-j', 'scenario', 'run', path, *switch(), *options, '--',
                         PROGRAMS / 'traffic', 'type=ud', 'ops=send', 'depth=64',
                         input='64\n')
        _, result, report = map(json.loads, done.stdout.splitlines())
        return result['qps'][0]['arrivals'], report

    first, report = arrivals()
    equal(report['host'], os.uname().nodename)
    equal(arrivals('--seed', report['seed'], '--host', report['host'])[0], first)
    elsewhere = arrivals('--seed', report['seed'], '--host', 'other')[0]
    with witness():
        assert elsewhere != first


@test(fault=True, slow_on_debug=True)
def start_at_holds_the_faults_and_the_command_back():
    machine.need_egress_hook()
    traffic = Traffic(timeout=16)
    traffic.begin()
    instant = int(time.time()) + 15
    controller = begin(scenario_file('duration 5m', 'add drop times 1'), traffic.client,
                       '--start-at', time.strftime('%FT%T+02:00', time.gmtime(instant + 7200)),
                       '--', 'sh', '-c', 'date +%s.%N; cat')
    wait_until(lambda: machine.fired() or time.time() > instant + 10, 'the fault', 40)
    fired, began = time.time(), float(controller.stdout.readline())
    controller.stdin.close()
    assert min(fired, began, outcome(controller, 0)['time']) >= instant - 0.001
    traffic.finish()
    with witness():
        assert traffic.requester['completer_retry_err'] and traffic.missing()


@test(fault=True, slow_on_debug=True)
def scenario_needs_no_module_for_a_command():
    machine.unload()
    path = scenario_file('duration 5m', 'add status REM_ACCESS_ERR nth 3',
                         'add opcode read delay 1ms', 'expect completions.REM_ACCESS_ERR = 1')
    report = play(path, '--', PROGRAMS / 'traffic', input='5\n')
    result = json.loads(report['output'].splitlines()[1])
    with witness():
        equal([result['qps'][0]['status'], result['qps'][0]['completed']], [10, 2])
    equal([[rule['fired'] for rule in report['rules']], report['disarmed']], [[1, 0], True])


@test(fault=True, slow_on_debug=True)
def attached_job_is_hit_and_seen_to_recover():
    machine.unload()
    traffic = Traffic(wrapper=(CONTROLLER, 'run', '--attach', '--'))
    traffic.begin()
    report = play(scenario_file('duration 8s', 'add at verbs delay 60s',
                                'expect recovery within 60s'), 'comm', 'traffic')
    result = traffic.finish()
    traffic.close()
    with witness():
        assert result['ms'] >= result['longest_wait_ms'] >= 4000, result
    equal([report['verdict'], report['disarmed']], ['passed', True])
