# SPDX-License-Identifier: GPL-2.0
"""These tests cover "sweep". host/sweep.py has those that need a guest of their own."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from lib import machine
from lib.ktap import contains, defer, equal, test, wait_until
from lib.nvme import Fabric
from lib.shell import CONTROLLER, PROGRAMS, rdmafault, start

# This program creates two QPs.
TRAFFIC = PROGRAMS / 'traffic'
FAIL = ('--rule', 'fail create_qp')


def folder():
    path = Path(tempfile.mkdtemp())
    defer(shutil.rmtree, path)
    return path


def sweep(*arguments, status=0):
    return json.loads(rdmafault('-j', 'sweep', *arguments, status=status).stdout)


def journals():
    return list(Path(os.environ['RDMAFAULT_OUT']).glob('*.journal'))


def findings(report):
    return {finding['rule']: [problem['kind'] for problem in finding['problems']]
            for finding in report['findings']}


@test(slow_on_debug=True)
def failed_command_is_a_finding_that_replays():
    files = folder()
    done = rdmafault('sweep', *FAIL, '--rule', 'FAIL alloc_pd # why not', '--tap', files / 'tap',
                     '--report', files / 'json', '--', TRAFFIC, status=3)
    contains(done.stdout, 'FINDING  fail create_qp nth 2\n    command: the command exited with '
             'status 1\n    | ', 'ibv_create_qp: Cannot', '4 of 4 positions: 0 runs passed, 4 with')
    contains(done.stderr, '[4/4] finding   fail alloc_pd nth 2')
    contains((files / 'tap').read_text(), '1..4\nnot ok 1 - fail create_qp nth 1\n# command: ')
    rule = json.loads((files / 'json').read_text())['findings'][1]['rule']
    contains(rdmafault('run', '--rule', rule, '--', TRAFFIC, status=1).stderr, 'ibv_create_qp')
    equal(journals(), [])


@test(slow_on_debug=True)
def hooks_run_around_each_position_without_the_fault():
    log = folder() / 'log'
    report = sweep('--rule', 'all fail create_qp', '--allow-fail', '--setup', f'echo s >> {log}',
                   '--check', f'{TRAFFIC} && echo k >> {log}', '--cleanup', f'echo c >> {log}',
                   '--', TRAFFIC)
    equal([report['positions'], report['passed'], report['findings']], [2, 2, []])
    equal(log.read_text().split(), list('skc' * 3))


@test(slow_on_debug=True)
def hang_failed_check_and_unreached_position():
    """The workload makes four QPs the first time and two afterwards."""
    files = folder()
    script = (f'[ -e {files}/ran ] || {TRAFFIC}; touch {files}/ran; {TRAFFIC} && exit\n'
              f'mkdir {files}/hung && sleep 1000; touch {files}/broken')
    report = sweep(*FAIL, '--timeout', '30s' if machine.IS_DEBUG_KERNEL else '10s', '--check',
                   f'! rm {files}/broken', '--', 'sh', '-c', script, status=3)
    equal(findings(report), {'fail create_qp nth 1': ['hang'], 'fail create_qp nth 2': ['check']})
    equal(report['unreached'], ['fail create_qp nth 3', 'fail create_qp nth 4'])


@test(full=True)
def sample_follows_its_seed():
    def sample(seed):
        report = sweep(*FAIL, '--allow-fail', '--max', 3, '--seed', seed, '--', TRAFFIC, 'qps=20')
        equal([report['positions'], report['passed']], [40, 3])
        return [result['rule'] for result in report['results']]
    equal(sample(5), sample(5))
    assert sample(5) != sample(6)


@test(slow_on_debug=True)
def interrupted_sweep_goes_on_from_its_journal():
    files = folder()
    arguments = (*FAIL, '--allow-fail', '--journal', files / 'journal', '--', 'sh', '-c',
                 f'echo >> {files}/runs; [ $(wc -l < {files}/runs) != 3 ] || sleep 1000; {TRAFFIC}')
    first = start(CONTROLLER, 'sweep', *arguments, stderr=subprocess.DEVNULL)
    wait_until(lambda: (files / 'runs').exists() and len((files / 'runs').read_text()) == 3, 'it')
    contains(rdmafault('sweep', *arguments, status=2).stderr, 'another sweep')
    first.send_signal(signal.SIGTERM)
    first.wait()
    equal(machine.rules(), [])

    contains(rdmafault('sweep', '--max', 1, *arguments, status=1).stderr, 'not the journal of this')
    with open(files / 'journal', 'a') as journal:
        journal.write('{"result": {"ru')
    report = sweep(*arguments)
    equal([report['passed'], len((files / 'runs').read_text())], [2, 4])


@test(slow_on_debug=True)
def sweep_that_can_show_nothing_says_so():
    contains(rdmafault('sweep', *FAIL, '--', 'false', status=2).stderr, 'even without a fault')
    contains(rdmafault('sweep', *FAIL, '--', 'true', status=3).stderr, 'matches nothing')
    contains(rdmafault('sweep', '--rule', 'link x drop', '--', 'true', status=1).stderr, 'no link')
    if not machine.FAILSLAB.exists():
        contains(rdmafault('sweep', '--fail-nth', *FAIL, '--', 'true', status=1).stderr,
                 '--fail-nth needs a kernel with CONFIG_FAILSLAB')
    equal(journals(), [])


@test(debug_only=True)
def fail_nth_walks_the_allocations_inside_a_verb():
    report = sweep('--fail-nth', '--rule', 'link rxe0 fail reg_mr', '--allow-fail', '--', TRAFFIC)
    *failed, last = report['results']
    equal([result['rule'] for result in failed[:2]],
          [f'link rxe0 fail reg_mr alloc {n} nth 1' for n in (1, 2)])
    equal([failed[0]['status'], last['status'], last['fired']], [1, 0, False])
    contains(machine.kernel_log(), 'FAULT_INJECTION: forcing a failure', 'rxe_reg_user_mr')
    equal(Path('/sys/kernel/debug/failslab/ignore-gfp-wait').read_text(), 'Y\n')


@test(full=True, debug_only=True, limit=5400)
def nvme_connect_and_io():
    """The sweep fails every control verb of both sides, and the first requests of each."""
    fabric = Fabric()
    rules = [f'owner nvme_rdma,nvmet_rdma at verbs {action}' for action in (
        'fail alloc_pd', 'fail create_qp', 'fail modify_qp', 'fail alloc_mr', 'fail map_mr_sg',
        'fail post_recv', 'fail post_send', 'status REM_OP_ERR', 'corrupt rkey')]
    Path('/run/pattern').write_bytes(bytes(range(256)) * 64)
    workload = (f'echo {fabric.options} > /dev/nvme-fabrics || exit\n'
                'until [ -b /dev/nvme0n1 ]; do [ $((i += 1)) -lt 200 ] || exit; sleep 0.1; done\n'
                'dd if=/run/pattern of=/dev/nvme0n1 bs=16k oflag=direct &&\n'
                'dd if=/dev/nvme0n1 of=/run/back bs=16k count=1 iflag=direct')
    with fabric.timeout('admin', 3), fabric.timeout('io', 3):
        done = rdmafault(
            '-j', 'sweep', *(word for rule in rules for word in ('--rule', rule)), '--allow-fail',
            '--max', 210, '--seed', 1, '--report', '/out/nvme-sweep.json',
            '--check', '[ ! -s /run/back ] || cmp /run/back /run/pattern',
            '--cleanup', ': > /run/back; for c in /sys/class/nvme/*/delete_controller; do '
            '[ ! -e $c ] || echo 1 > $c; done', '--', 'sh', '-c', workload, status=None)
    report = json.loads(done.stdout or done.stderr)
    print(f'# {report["positions"]} positions, {report["sampled"]} tried, '
          f'{report["passed"]} passed, {len(report["unreached"])} not reached')
    # The sweep has judged the log. This one warning is in Documentation/defects.md.
    machine.forget_kernel_log()
    equal([(finding['rule'], problem) for finding in report['findings']
           for problem in finding['problems']
           if 'nvme_rdma_submit_async_event' not in problem['detail']], [])
    assert report['passed'] >= 200
