# SPDX-License-Identifier: GPL-2.0
"""These tests cover the controller's commands, and what it says when it cannot work."""

import json
import os
import shutil
import signal
import subprocess

from lib import machine
from lib.ktap import contains, defer, equal, test, wait_until, witness
from lib.machine import causes, disarmed
from lib.shell import CONTROLLER, PROGRAMS, rdmafault, rdmafault_json, run, start
from lib.traffic import Traffic

TRAFFIC = PROGRAMS / 'traffic'


@test(slow_on_debug=True)
def rule_add_show_del_flush():
    machine.need_egress_hook()
    added = rdmafault_json('rule', 'add', 'link', 'rxe0/1', 'drop', 'times', 1, 'seed', 9)
    equal(added, {'id': added['id'], 'rule': 'link rxe0/1 drop times 1 seed 9', 'plane': 'wire',
                  'matched': 0, 'fired': 0, 'expired': False, 'leased': False})
    contains(rdmafault('rule', 'add', 'all set timeout 3').stdout, 'verbs', 'all set timeout 3')
    equal(rdmafault_json('rule', 'show')[0], added)
    rdmafault('rule', 'del', added['id'])
    contains(rdmafault('rule', 'del', added['id'], status=1).stderr, 'there is no rule')
    equal(len(rdmafault_json('rule')), 1)
    rdmafault('rule', 'flush')
    equal(rdmafault_json('rule', 'show'), [])


@test()
def missing_link_is_pointed_at():
    equal(rdmafault('rule', 'add', 'drop link rxe0,rxe7', status=1).stderr,
          "rdmafault: there is no link 'rxe7'; the links are: rxe0/1, rxe1/1\n"
          '    drop link rxe0,rxe7\n'
          '                   ^~~~\n')
    contains(rdmafault('stat', 'show', 'link', 'rxe7', status=1).stderr, 'no such link', 'rxe1/1')
    contains(rdmafault('run', '--rule', 'all drop', '--rule', 'link rxe7 drop', '--',
                       'touch', '/run/ran', status=125).stderr, 'link rxe7 drop')
    assert not os.path.exists('/run/ran') and not machine.rules()


@test(fault=True, slow_on_debug=True)
def run_aims_at_its_own_processes_and_reports():
    machine.need_egress_hook()
    outsider = Traffic(size=4096)
    outsider.begin()
    done = rdmafault('-j', 'run', '--require-fired', '--rule',
                     disarmed('opcode write psn +1 round 1 drop'), '--',
                     'sh', '-c', f'echo 1 | {TRAFFIC} size=4096; exit 9', status=9)
    outsider.finish()
    with witness():
        equal(outsider.responder['out_of_seq_request'], 1)
    equal(outsider.stats()[0][0]['retransmits'], causes())
    report = json.loads(done.stdout.splitlines()[-1])
    equal([report['status'], report['host'], report['rules'][0]['fired'], len(report['qps'])],
          [9, os.uname().nodename, 1, 2])
    equal(report['totals']['retransmits'], causes(sequence=1))
    equal(machine.rules(), [])


@test(slow_on_debug=True)
def run_prints_the_cost_and_warns_of_idle_rules():
    machine.need_egress_hook()
    done = rdmafault('run', '--rule', 'drop nth 2', '--rule', 'opcode atomic drop', '--rule',
                     'drop nth 999', '--require-fired', '--', TRAFFIC, 'size=4096', input='1\n',
                     status=3)
    contains(done.stderr, 'timeout 0, sequence 1, rnr 0', 'time lost', 'matched nothing',
             'but never fired')
    assert 'rdmafault' not in done.stdout
    contains(rdmafault('run', '--rule', 'drop', '--', 'true').stderr, 'made no QP')
    contains(rdmafault('run', '--rule', 'drop', '--', TRAFFIC, 'server=rxe0', input='1\n').stderr,
             'matched nothing', 'loops')
    contains(rdmafault('run', '--', '/no/such/program', status=127).stderr, 'cannot run')


@test(fault=True)
def killing_run_ends_its_rules_and_releases_what_they_hold():
    machine.need_egress_hook()
    traffic = Traffic(timeout=24)
    runner = start(CONTROLLER, 'run', '--rule', disarmed('link rxe0 delay 60s'), '--', 'cat')
    wait_until(machine.rules, 'the rule')
    traffic.begin(1)
    wait_until(lambda: traffic.requester['sent_pkts'], 'the request')
    with witness():
        equal(traffic.responder['rcvd_pkts'], 0)
    runner.kill()
    assert traffic.finish()['ms'] < 30000
    equal([machine.rules(), machine.limit('held_packet_bytes')['used']], [[], 0])


@test()
def run_passes_a_signal_on_and_still_reports():
    runner = start(CONTROLLER, 'run', '--rule', 'drop', '--', 'sh', '-c', 'echo; exec cat',
                   stderr=subprocess.PIPE)
    runner.stdout.readline()
    runner.send_signal(signal.SIGTERM)
    equal(runner.wait(), 128 + signal.SIGTERM)
    contains(runner.stderr.read(), 'ended with status 143')


@test(fault=True)
def run_works_inside_a_pid_namespace():
    machine.need_egress_hook()
    counters = machine.RxeCounters('rxe1')
    done = run('unshare', '--pid', '--fork', CONTROLLER, 'run', '--rule', disarmed('drop nth 2'),
               '--', TRAFFIC, 'size=4096', input='1\n')
    with witness():
        equal(counters['out_of_seq_request'], 1)
    contains(done.stderr, 'sequence 1')


@test()
def stat_filters_and_repeats():
    machine.need_egress_hook()
    traffic = Traffic()
    traffic.send(3)
    equal([qp['link'] for qp in machine.qps('type rc', 'not peer', '192.0.2.1')], ['rxe0/1'])
    equal(machine.qps('state', 'err'), [])
    row = rdmafault('stat', 'show', traffic.client).stdout.splitlines()[1].split()
    equal(row[:4] + row[5:7], ['rxe0/1', traffic.client.split()[-1], 'RC', 'RTS', '3', '3'])

    stat = start(CONTROLLER, '-j', 'stat', 'show', traffic.client, '--interval', '200ms')
    samples = [json.loads(stat.stdout.readline())]
    traffic.send(2)
    while samples[-1]['tx_packets'] < 5:
        samples.append(json.loads(stat.stdout.readline()))
    equal(sum(sample['delta']['tx_packets'] for sample in samples[1:]), 2)
    assert samples[-1]['time'] > samples[0]['time']
    equal(rdmafault('stat', 'show', '-i', '1ms', '-c', 3).stdout.count('LINK'), 3)


@test(slow_on_debug=True)
def only_root_may_look():
    program = shutil.copy(CONTROLLER, '/run')
    for command in 'rule show', 'rule add all drop', 'rule flush', 'stat', 'link', 'monitor':
        contains(run(program, *command.split(), user=65534, group=65534, cwd='/', status=2).stderr,
                 'only root')
    # The root of a user namespace is refused too, in our network namespace and in its own.
    for flags in '-Ur', '-Urn':
        for command in 'stat', 'monitor', 'rule flush':
            run('unshare', flags, program, *command.split(), user=65534, group=65534, cwd='/',
                status=2)


@test(slow_on_debug=True)
def missing_debugfs_and_missing_module_are_named():
    machine.arm('all drop start 1h')
    contains(run('unshare', '-m', 'sh', '-c', 'umount /sys/kernel/debug; '
                 f'setpriv --bounding-set -sys_admin {CONTROLLER} rule flush', status=2).stderr,
             'debugfs is not mounted')
    machine.unload()
    defer(machine.load)
    for command in 'rule add all drop', 'stat show', 'link show', 'monitor':
        contains(rdmafault(*command.split(), status=2).stderr, 'not loaded', 'insmod')
    contains(rdmafault('run', '--', 'true', status=125).stderr, 'not loaded')
