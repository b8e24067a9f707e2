# SPDX-License-Identifier: GPL-2.0
"""A verdict rests on all that happened, and a pass proves something."""

import json
import signal
import sys
import time

from lib import machine, mpi
from lib.ktap import contains, equal, test, wait_until, witness
from lib.library import preloaded
from lib.nvme import Fabric, parameter, start_fio, start_target
from lib.playing import begin, check, outcome, play, switch
from lib.scenario import failures, scenario_file
from lib.shell import CONTROLLER, PROGRAMS, rdmafault, rdmafault_json, run, start
from lib.traffic import Traffic, start_rping_server
from lib.wc_status import RETRY_EXC_ERR

ANNOUNCED = 'sh', '-c', 'echo; exec cat'
CHURN = '''
import sys
from pyverbs import cq, device, enums, pd, qp
context = device.Context(name='rxe1')
domain, queue = pd.PD(context), cq.CQ(context, 1)
for _ in range(int(sys.argv[1])):
    qp.QP(domain, qp.QPInitAttr(enums.IBV_QPT_RC, scq=queue, rcq=queue)).close()
'''


def close_other_qps(count):
    run(sys.executable, '-c', CHURN, count)


def one_retransmission(meanwhile, close=True, stop=False):
    """Causes a retransmit during a scenario. Returns the report and rxe's count of retries."""
    traffic = Traffic(timeout=16)
    controller = begin(scenario_file('duration 9m', f'add {traffic.client} drop times 1',
                                     'expect retransmits = 0', 'expect retransmits >= 1'),
                       '--', *ANNOUNCED)
    controller.stdout.readline()
    if stop:
        controller.send_signal(signal.SIGSTOP)
    traffic.send()
    retransmits = traffic.requester['completer_retry_err']
    with witness():
        assert retransmits and traffic.missing()
    if close:
        traffic.close()
    meanwhile()
    controller.send_signal(signal.SIGCONT)
    controller.stdin.close()
    report = outcome(controller, 3)
    contains(failures(report), 'retransmits = 0')
    return report, retransmits


@test(fault=True, slow_on_debug=True, cases={'live': (False,), 'closed': (True,)})
def reset_takes_nothing_from_a_run(close):
    machine.need_egress_hook()

    def reset():
        rdmafault('stat', 'reset')
        equal(sum(qp['injected'] for qp in machine.qps()), 0)
    report, retransmits = one_retransmission(reset, close, stop=True)
    equal([check(report, 'retransmits = 0')['found'], len(report['qps'])], [retransmits, 1])


@test(fault=True, slow_on_debug=True)
def reset_takes_nothing_from_the_library_or_from_run():
    script = '--', 'sh', '-c', 'echo 5 | "$0"; "$1" stat reset', PROGRAMS / 'traffic', CONTROLLER
    rule = machine.disarmed('status REM_ACCESS_ERR nth 3')
    said = rdmafault('-j', 'run', '--attach', '--rule', rule, *script).stdout
    with witness():
        contains(said, '"status": 10')
    contains(said.splitlines()[-1].replace(' ', ''), '"REM_ACCESS_ERR":1')


@test(fault=True, full=True)
def closed_qp_is_counted_after_4096_others():
    report, retransmits = one_retransmission(lambda: close_other_qps(4200))
    equal(machine.qps('comm', 'traffic'), [])
    equal(check(report, 'retransmits = 0')['found'], retransmits)


@test(fault=True, slow_on_debug=True)
def run_counts_a_qp_that_is_discarded_meanwhile():
    machine.need_egress_hook()
    machine.lower_limits(closed_qps=8)
    counters = machine.RxeCounters('rxe0')
    said = rdmafault('-j', 'run', '--rule', machine.disarmed('drop times 1'), '--', 'sh', '-c',
                     'for i in 1 2 3 4 5 6; do echo 1 | "$0" timeout=16; sleep 0.5; done',
                     PROGRAMS / 'traffic').stdout
    with witness():
        assert counters['completer_retry_err']
    report = json.loads(said.splitlines()[-1])
    equal([report['complete'], len(report['qps']), report['totals']['retransmits']['timeout']],
          [True, 12, counters['completer_retry_err']])


@test(slow_on_debug=True, cases={'unloaded': (False,), 'loaded again': (True,),
                                 'attached': (True, '--attach')})
def run_outlives_the_module(again, *options):
    controller = start(CONTROLLER, '-j', 'run', *options, '--', *ANNOUNCED)
    controller.stdout.readline()
    machine.unload()
    if again:
        machine.load()
    time.sleep(1)
    equal(controller.poll(), None)
    controller.stdin.close()
    report = json.loads(controller.stdout.read())
    equal([controller.wait(), report['status'], report['complete']], [0, 0, False])


@test(fault=True, slow_on_debug=True)
def discarded_qp_is_counted_or_missed_openly():
    machine.need_egress_hook()
    machine.lower_limits(closed_qps=2)
    report, _ = one_retransmission(lambda: close_other_qps(3), stop=True)
    contains(check(report, 'retransmits = 0')['detail'], 'closed_qps')


@test(slow_on_debug=True)
def qp_that_was_never_listed_is_missed_openly():
    machine.need_egress_hook()
    machine.lower_limits(closed_qps=0)
    idle = Traffic()
    controller = begin(scenario_file('duration 5m', 'add comm traffic drop times 1',
                                     'expect retransmits = 0'), '--', *ANNOUNCED)
    controller.stdout.readline()
    controller.send_signal(signal.SIGSTOP)
    run(PROGRAMS / 'traffic', 'timeout=16', input='1\n')
    controller.send_signal(signal.SIGCONT)
    controller.stdin.close()
    equal(failures(outcome(controller, 3)), ['retransmits = 0'])
    assert idle.requester['completer_retry_err']


@test(fault=True, slow_on_debug=True)
def attached_job_that_dies_leaves_its_counts():
    machine.unload()
    job = start(PROGRAMS / 'traffic', env=preloaded(ATTACH=1))
    job.stdout.readline()
    controller = start(CONTROLLER, '-j', 'scenario', 'run', scenario_file(
        'duration 5m', 'add comm traffic status RETRY_EXC_ERR nth 3',
        'expect completions.RETRY_EXC_ERR = 1', 'expect failed_qps = 0'),
        *switch(), '--', *ANNOUNCED)
    controller.stdout.readline()
    print(5, file=job.stdin, flush=True)
    result = json.loads(job.stdout.readline())
    with witness():
        equal(result['qps'][0]['status'], RETRY_EXC_ERR)
    job.kill()
    job.wait()
    controller.stdin.close()
    report = outcome(controller, 3)
    equal([failures(report), check(report, 'failed_qps')['found']], [['failed_qps = 0'], 1])


@test(slow_on_debug=True)
def library_counts_after_its_rule_has_ended():
    machine.unload()
    report = play(scenario_file('duration 5m', 'add delay 1ms for 1us', 'expect posts.write = 5'),
                  '--', 'sh', '-c', 'sleep 1; echo 5 | "$0"', PROGRAMS / 'traffic', status=3)
    equal(failures(report), ['a rule fired'])


@test(slow_on_debug=True)
def orderly_teardown_fails_no_qp():
    machine.need_egress_hook()
    start_rping_server('-C', 3)
    report = play(scenario_file('duration 5m', 'add comm rping drop prob 1%',
                                'expect failed_qps = 0'), '--no-faults',
                  '--', 'rping', '-c', '-a', '192.0.2.2', '-I', '192.0.2.1', '-C', 3)
    equal([report['status'], [qp['state'] for qp in machine.qps('comm', 'rping')]],
          [0, ['ERR', 'ERR']])


@test(fault=True, slow_on_debug=True)
def qp_that_is_looped_back_hides_no_count():
    machine.need_egress_hook()
    looped, seen = Traffic(server='rxe0'), Traffic(timeout=16)
    path = scenario_file('duration 5m', 'add comm traffic at wire drop times 1',
                         'expect retransmits.timeout < 100', 'expect retransmits.timeout >= 1')
    for senders in [seen], [seen, looped]:
        controller = begin(path, '--', *ANNOUNCED)
        controller.stdout.readline()
        for traffic in senders:
            traffic.send()
        with witness():
            assert seen.requester['completer_retry_err'] >= len(senders)
        controller.stdin.close()
        report = outcome(controller, 0)
        assert (check(report, 'retransmits')['found'] is None) == (looped in senders)
    assert seen.requester['completer_retry_err'] >= 2


@test(full=True)
def mpi_job_is_judged():
    path = scenario_file('duration 9m', 'add type rc drop prob 1%', 'expect failed_qps = 0',
                         'expect retransmits.timeout < 100', 'expect status = 0')
    report = play(path, '--no-faults', '--', *mpi.ring_test(50))
    contains(report['output'], 'time for 50 loops')
    counters = machine.RxeCounters('rxe0'), machine.RxeCounters('rxe1')
    report = play(path, '--', *mpi.ring_test(50))
    assert 0 < check(report, 'retransmits.timeout')['found'] <= \
        sum(each['completer_retry_err'] for each in counters)


@test(fault=True, slow_on_debug=True)
def run_that_ends_before_a_step_fails():
    report = play(scenario_file('duration 5m', 'add delay 1s', 'at 4m add drop'),
                  '--', PROGRAMS / 'traffic', input='1\n', status=3)
    with witness():
        assert json.loads(report['output'].splitlines()[1])['ms'] >= 1000
    equal(failures(report), ['the timeline was played'])
    contains(check(report, 'the timeline')['detail'], 'line 4')


@test(fault=True, slow_on_debug=True)
def workload_that_dies_unseen_is_no_pass():
    start_target()
    machine.override(parameter('max_retries'), 0)
    fabric = Fabric().connect()
    writes = fabric.writes()
    fio = start_fio(fabric.disk, '--time_based', '--runtime=20')
    wait_until(lambda: fabric.writes() > writes, 'fio to begin')
    report = play('nvme-reconnect', '--set', 'after=5', '--set', 'time=3s', status=3)
    with witness():
        contains(fio.stdout.read(), 'Input/output error')
    equal(failures(report), ['status = 0'])


@test(slow_on_debug=True)
def dry_run_that_would_hit_nothing_fails():
    machine.need_egress_hook()
    Traffic()
    done = rdmafault('scenario', 'run', 'flapping-link', '--dry-run', 'comm', 'trafic', status=3)
    contains(done.stderr, 'would hit nothing')
    rdmafault_json('scenario', 'run', 'dead-mid-run', '--dry-run', 'comm', 'traffic')
