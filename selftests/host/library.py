# SPDX-License-Identifier: GPL-2.0
"""These tests cover how the library counts the posts of many threads, over a null device."""

import json
import signal

from lib.ktap import equal, test
from lib.needs import need
from lib.null_device import CHAIN, POST_RATE, never_fires, post
from lib.shell import rdmafault

CALLS = {'send': 'post_send', 'batch': 'post_send', 'recv': 'post_recv',
         'srq_recv': 'post_srq_recv'}
PROCESSES, THREADS, POSTS = 2, 3, 5000
ALL = PROCESSES * THREADS * POSTS


def job(verb, *rules):
    """Returns each rule's matches and faults, and how many posts failed. The job is killed."""
    each = f'{POST_RATE} kill {verb} {THREADS} {POSTS}'
    *lines, last = rdmafault('-j', 'run', *(word for rule in rules for word in ('--rule', rule)),
                             '--', 'sh', '-c', f'{each} & {each}; status=$?; wait; exit $status',
                             status=128 + signal.SIGKILL).stdout.splitlines()
    return ([(rule['matched'], rule['fired']) for rule in json.loads(last)['rules']],
            sum(int(line.split()[0]) for line in lines))


@test(cases={**{verb: (verb, CALLS[verb], 1) for verb in CALLS},
             **{verb: (verb, 'post_send', CHAIN) for verb in ('chain', 'long_batch')}})
def nth_is_exact_over_threads_and_processes(verb, call, size):
    """The rule fires on the job's last request if N is their number, and on none if N is more."""
    requests = ALL * size
    equal(job(verb, f'fail {call} nth {requests}'), ([(requests, 1)], 1))
    equal(job(verb, f'fail {call} nth {requests + 1}'), ([(requests, 0)], 0))


@test(cases={verb: (verb,) for verb in CALLS})
def counts_are_exact_after_a_kill(verb):
    fail, queues = f'fail {CALLS[verb]}', PROCESSES * THREADS
    equal(job(verb, f'{fail} every 1000'), ([(ALL, 5 * queues)], 5 * queues))
    equal(job(verb, f'{fail} after 10 times 7', f'{fail} nth 20000', f'{fail} every 5001'),
          ([(ALL, 7), (ALL - 7, 1), (ALL - 8, 0)], 8))


@test()
def seed_fails_as_many_posts_with_and_without_the_shortcut():
    """A rule with "len" takes no shortcut."""
    rule = 'fail post_send prob 2% seed 5'
    for verbs in ('send', 'batch'), ('chain', 'long_batch'):
        failures = {post(each, 'ns', verb, POSTS).failures
                    for each in (rule, f'len 8 {rule}') for verb in verbs}
        equal(len(failures), 1, failures)
        assert 0 < failures.pop() < POSTS / 2


@test(cases={verb: (verb,) for verb in ('send', 'recv', 'srq_recv')})
def post_that_no_rule_fires_on_costs_at_most_150_instructions(verb):
    need('x86_64')
    ours, plain = (post(rules, 'steps', verb, 25).least
                   for rules in (never_fires(verb, 'nth 1000000'), None))
    assert 0 < ours - plain <= 150, (ours, plain)
