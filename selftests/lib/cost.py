# SPDX-License-Identifier: GPL-2.0
"""Counts the instructions of single verbs in programs/consumer, in the guest."""

from collections import namedtuple

from lib.consumer import CLIENT, Program
from lib.library import User, installed, preloaded

Cost = namedtuple('Cost', 'instructions locks_and_system_calls')

NO_RULE = 'link rxe0 lqpn 1 at verbs delay 1ms'
NEVER_FIRES = 'at verbs delay 1ms nth 1000000'


def measure(rules):
    """By verb. With no rules, without the library."""
    user, costs = User(), {}
    names = {'rc': ('ibv_post_send', 'ibv_poll_cq', 'ibv_post_recv'),
             'rc srq extended': ('ibv_wr_* batch', 'ibv_start_poll', 'ibv_post_srq_recv')}
    for kind, (send, poll, receive) in names.items():
        consumer = Program(lambda: user.start(installed() / 'consumer',
                                              env=rules and preloaded(RULES=rules)), kind=kind)

        def spin(verb):
            return Cost(*map(int, consumer.command('spin', CLIENT, verb).split()))
        costs[f'{poll}, empty'] = spin('idle')
        costs[send], costs[receive] = spin('send'), spin('recv')
        costs[f'{poll}, a completion'] = spin('poll')
    return costs


def print_table():
    plain, unselected, selected = measure(None), measure(NO_RULE), measure(NEVER_FIRES)
    print(f'{"instructions (locks and system calls)":38}{"no library":>12}'
          f'{"added: no rule selects the QP":>32}{"a rule does":>14}')
    for verb, base in plain.items():
        added = ['{:+} ({:+})'.format(*(ours - theirs for ours, theirs in zip(costs[verb], base)))
                 for costs in (unselected, selected)]
        print(f'{verb:38}{"{} ({})".format(*base):>12}{added[0]:>32}{added[1]:>14}')
