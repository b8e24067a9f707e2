# SPDX-License-Identifier: GPL-2.0
"""The torture's random rules keep up with the module's tables."""

import random

from lib.ktap import equal, test
from lib.shell import PROGRAMS, run
from torture import rules
from torture.tables import ACTIONS, OPTIONS, SELECTORS, fault_of


def unnamed(wanted, texts, names_in):
    """Returns the names that no rule has. A rule counts only if the module's parser accepts it."""
    left = set(wanted)
    for text in texts:
        if left & (names := set(names_in(text))) and \
                not run(PROGRAMS / 'decisions', 0, text, status=None).returncode:
            left -= names
    return left


@test()
def random_rules_name_every_action_option_and_selector():
    assert {'drop at wire', 'drop at verbs', 'set at verbs'} < set(ACTIONS), ACTIONS
    chance = random.Random(1)
    texts = [rules.random_rule(chance, chance.choice(((), (), ('port0',)))) for _ in range(2000)]
    equal(unnamed(ACTIONS, texts, fault_of), set(), 'actions that are left out')
    equal(unnamed(OPTIONS + SELECTORS, texts, str.split), set(rules.LEFT_OUT), 'words left out')


@test()
def every_action_has_a_rule_that_is_sure_to_fire():
    chance = random.Random(1)
    texts = [text for _ in range(20) for text in rules.sure_rules(chance)]
    equal(unnamed(ACTIONS, texts, fault_of), set())


@test()
def option_or_opcode_is_not_taken_for_the_action():
    equal([fault_of(text) for text in (
        'netdev port0 opcode nak,cnp rate 1mbit buffer 16384 ecn 50%', 'all opcode cnp ecn',
        'link rxe0 at verbs down for 1s', 'link rxe0 fatal', 'all stall connect 1s')],
        [('rate at wire', ''), ('ecn at wire', ''), ('down at verbs', ''), ('fatal at verbs', ''),
         ('stall at verbs', 'connect')])
