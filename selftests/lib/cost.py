# SPDX-License-Identifier: GPL-2.0
"""This module counts the instructions of single verbs in programs/consumer, in the guest."""

from collections import namedtuple

from lib.consumer import CLIENT, Program
from lib.library import User, installed, preloaded
from lib.needs import need

Cost = namedtuple('Cost', 'instructions locks_and_system_calls')

NO_RULE = 'link rxe0 lqpn 1 at verbs delay 1ms'
NEVER_FIRES = 'at verbs delay 1ms nth 1000000'


def polls_of(costs):
    return {verb: cost for verb, cost in costs.items() if 'poll' in verb}


def measure(rules, neighbour=False):
    """
    Returns the cost of each verb. With no rules, the program runs without the library. With
    neighbour, a rule selects the server's QP, which shares the client's CQ, and only the polls are
    measured.
    """
    need('x86_64')
    user, costs = User(), {}
    names = {'rc': ('ibv_post_send', 'ibv_poll_cq', 'ibv_post_recv'),
             'rc srq extended': ('ibv_wr_* batch', 'ibv_start_poll', 'ibv_post_srq_recv')}
    for kind, (send, poll, receive) in names.items():
        job = rules and preloaded(RULES=rules, ATTACH=int(neighbour))
        consumer = Program(lambda: user.start(installed() / 'consumer', env=job),
                           'looped' if neighbour else 'rxe', kind)
        if neighbour:
            user.rdmafault('rule', 'add', f'{consumer.server} delay 1ms start 1h')

        def spin(verb):
            return Cost(*map(int, consumer.command('spin', CLIENT, verb).split()))
        costs[f'{poll}, empty'] = spin('idle')
        costs[send], costs[receive] = spin('send'), spin('recv')
        costs[f'{poll}, a completion'] = spin('poll')
    return polls_of(costs) if neighbour else costs


def print_table():
    plain = measure(None)
    columns = {'added: no rule': measure(NO_RULE), "a CQ's other QP": measure(NO_RULE, True),
               'the QP itself': polls_of(measure(NEVER_FIRES))}

    def print_row(name, *cells):
        print(f'{name:38}', *(f'{cell:>16}' for cell in cells))
    print_row('instructions (locks and system calls)', 'no library', *columns)
    for verb, base in plain.items():
        print_row(verb, '{} ({})'.format(*base), *(
            '{:+} ({:+})'.format(*(ours - theirs for ours, theirs in zip(costs[verb], base)))
            if verb in costs else '' for costs in columns.values()))
