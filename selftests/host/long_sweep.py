# SPDX-License-Identifier: GPL-2.0
"""A sweep of a workload finds each kind of bug by itself, and calls nothing else a bug."""

import json

from lib.ktap import contains, equal, test
from lib.lab import scratch
from lib.planted import PLANTED, environment, sweep_planted
from lib.shell import rdmafault, run


def only_finding(*arguments, **options):
    report, _, _ = sweep_planted(*arguments, **options)
    equal([[finding['confirmed'] for finding in report['findings']], report['unconfirmed']],
          [[True], []])
    return report['findings'][0]


@test(limit=1300, cases={
    'warning': ('warns', 'WARNING in warns', 'warns+0x'),
    'hang': ('hangs', 'hang in hangs', 'hangs+0x'),
    'data': ('corrupts', 'wrong data: planted: io: wrong data: after corrupts', ''),
})
def finds(function, title, evidence):
    finding = only_finding(function, '--max', 1)
    equal(finding['title'], title)
    contains('\n'.join(finding['evidence']), evidence)


@test(limit=1300)
def finds_what_restrack_does_not_show():
    problem, = only_finding('leaks_the_rest', '--max', 1)['problems']
    equal(sorted(problem['detail'].split(', ')),
          ['1 ah of planted', '1 references to planted', '7 pooled_cqe of ib_core'])


@test(limit=300)
def leak_that_needs_no_fault_is_not_blamed_on_a_rule():
    """Each run leaves a process behind, which holds a reference to ib_uverbs."""
    out = scratch()
    (out / 'leaky').write_text(f'. {PLANTED}/workload\nmodules=(ib_uverbs)\n'
                               'io() { { sleep 999 & } 9< /dev/infiniband/uverbs0; }\n')
    done = rdmafault('lab', '--cpus', 1, '--out', out, '--', 'rdmafault', 'workload', 'run',
                     '/out/leaky', '--rule', 'fail create_cq', status=125, timeout=280)
    contains(done.stdout + done.stderr, 'even without a fault', 'references to ib_uverbs')


@test(limit=1300)
def lost_memory_is_blamed_on_the_run_that_allocated_it():
    finding = only_finding('handles_it leaks_memory retries', '--max', 3, kernel='debug')
    equal([finding['title'], finding['rule'], finding['also']],
          ['memory leak in leaks_memory', 'owner planted caller leaks_memory fail alloc_pd nth 1',
           []])
    contains(finding['evidence'][0], 'unreferenced object', '(size 256)')


@test(limit=1300)
def failure_to_recover_is_a_finding():
    finding = only_finding('handles_it', '--max', 1, on_error=': > /run/broken')
    equal(finding['title'], 'no recovery: planted: recovered: it is still broken')


@test(limit=1300)
def one_cause_is_one_finding_and_its_replay_fits_a_bisection():
    finding = only_finding('panics panics_too', '--max', 2)
    equal(finding['also'], ['owner planted caller panics_too fail alloc_pd nth 1'])
    run('bash', '-c', finding['replay'], env=environment('panics'), status=1)
    # Here the rule never fires, so the revision cannot be judged.
    run('bash', '-c', finding['replay'], env=environment('handles_it'), status=125)
    run('bash', '-c', finding['replay'].replace('caller panics', 'caller handles_it'),
        env=environment('handles_it'), status=0)


@test(limit=1300)
def second_fault_finds_the_bug_in_a_recovery():
    report, _, _ = sweep_planted('retries', status=0)
    equal([report['findings'], report['sampled']], [[], report['planned']])
    equal(only_finding('retries', '--depth', 2, '--max', 2)['rules'],
          [f'owner planted caller {name} fail alloc_pd nth 1'
           for name in ('retries', 'recovers_badly')])


@test(limit=1300)
def problem_that_does_not_come_again_is_not_a_finding():
    report, printed, _ = sweep_planted(
        'handles_it', '--max', 2, status=0,
        on_error='[ -e /out/once ] || { : > /out/once; : > /run/broken; }')
    equal([report['findings'], [finding['confirmed'] for finding in report['unconfirmed']]],
          [[], [False]])
    assert 'FINDING' not in printed, printed


@test(limit=1300)
def frozen_guest_is_a_finding():
    """The sweep is stopped, so it falls silent, as it would in a kernel that has locked up."""
    report, _, _ = sweep_planted('handles_it', '--max', 1, '--budget', '30s',
                                 on_error='pkill -STOP -x rdmafault')
    finding, = report['findings'] + report['unconfirmed']
    contains(finding['title'], 'no sign of life')


@test(limit=1300)
def coverage_shows_which_error_paths_of_a_real_ulp_ran():
    out = scratch()
    rdmafault('lab', '--kernel', 'debug', '--cpus', 1, '--memory', '1G', '--timeout', '15m',
              '--out', out, '--', 'rdmafault', 'sweep', '--workload', 'nvme', '--max', 1,
              '--rule', 'owner nvme_rdma fail alloc_pd', '--coverage', '/out/gcov',
              '--report', '/out/report', timeout=960)
    coverage = json.loads((out / 'report').read_text())['coverage']
    assert coverage['error_paths_without_faults'] < coverage['error_paths_reached'], coverage
    states = {}
    for line in (out / 'gcov/error-paths.txt').read_text().splitlines():
        state, _, function, statement = line.split(None, 3)
        states[function, statement] = state
    equal([states['nvme_rdma_find_get_device:', 'goto out_free_dev;'],
           states['nvme_rdma_find_get_device:', 'goto out_free_pd;']], ['reached', 'missed'])
