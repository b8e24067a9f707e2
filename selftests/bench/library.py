# SPDX-License-Identifier: GPL-2.0
"""
What the library adds to a post or a poll. The first two tables are measured on this machine, over
a device that does nothing. The third is counted in the lab, on rxe.
"""

import platform
import sys

from lib.cost import NO_RULE
from lib.lab import lab
from lib.null_device import CHAIN, never_fires, post
from lib.shell import ROOT

# Each verb of programs/post_rate has a name here, and makes this many requests.
VERBS = {'send': ('ibv_post_send', 1), 'recv': ('ibv_post_recv', 1),
         'srq_recv': ('ibv_post_srq_recv', 1), 'batch': ('ibv_wr_* batch of 1', 1),
         'inline_batch': ('ibv_wr_* batch of 1, inline', 1),
         'chain': (f'ibv_post_send, chain of {CHAIN}', CHAIN),
         'long_batch': (f'ibv_wr_* batch of {CHAIN}', CHAIN)}
TRIGGERS = {'after': 'after 1000000000', 'every': 'every 1000000000', 'prob': 'prob 0%',
            'nth': 'nth 1000000000'}
# "prob" draws its random numbers for 256 matches at a time, so the mean includes one such draw.
STEPPED_REQUESTS = 272
TIMED_REQUESTS = 2_000_000
RUNS = 5

SCRIPT = '''
from lib import cost, ktap
with ktap.cleanups:
    cost.print_table()
'''


def print_row(name, *cells):
    print(f'{name:38}', *(f'{cell:>12}' for cell in cells), flush=True)


def print_instructions():
    def added(rules, verb, size=1):
        posts = STEPPED_REQUESTS // size + 2
        ours, plain = (post(each, 'steps', verb, posts).mean for each in (rules, None))
        return round((ours - plain) / size)

    print_row('instructions added to a request', *TRIGGERS)
    for verb, (name, size) in VERBS.items():
        print_row(name, *(added(never_fires(verb, trigger), verb, size)
                          for trigger in TRIGGERS.values()))
    rule = never_fires('send', TRIGGERS['after'])
    print_row('ibv_post_send, two rules', added(f'{rule}; {rule}', 'send'))
    print_row('ibv_post_send, a rule with "len"', added(f'len 8 {rule}', 'send'))


def print_times():
    def least(rules, verb, size, threads):
        return min(post(rules, 'ns', verb, TIMED_REQUESTS // size, threads).mean
                   for _ in range(RUNS)) / size

    print_row('ns a request, with 1 / 2 threads', 'no library', 'no rule', 'prob', 'nth')
    for verb, (name, size) in {**VERBS, 'send_and_poll': ('ibv_post_send and its poll', 1)}.items():
        columns = None, NO_RULE, *(never_fires(verb, TRIGGERS[each]) for each in ('prob', 'nth'))
        print_row(name, *(' / '.join(f'{least(rules, verb, size, threads):.0f}'
                                     for threads in (1, 2)) for rules in columns))


def main():
    print_times()
    if platform.machine() != 'x86_64':
        return
    print()
    print_instructions()
    print()
    print(lab('--no-module', '--cpus', 1, '--', sys.executable, '-Bc', SCRIPT,
              cwd=ROOT / 'selftests').stdout, end='')
