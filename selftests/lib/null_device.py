# SPDX-License-Identifier: GPL-2.0
"""This module runs programs/post_rate, which posts to a device that does nothing."""

import os
from collections import namedtuple

from lib.shell import CONTROLLER, PROGRAMS, run

POST_RATE = PROGRAMS / 'post_rate'
CHAIN = 16  # The verbs 'chain' and 'long_batch' post this many requests.
Result = namedtuple('Result', 'failures mean least')


def with_rules(rules):
    """Returns the environment of a process that has the library. With None, it has no library."""
    library = {'LD_PRELOAD': str(CONTROLLER.with_name('librdmafault.so')), 'RDMAFAULT_RULES': rules}
    return {**os.environ, **(library if rules else {})}


def post(rules, unit, verb, posts, threads=1):
    """Each thread posts that often. The unit of the cost of a post is 'ns' or 'steps'."""
    done = run(POST_RATE, unit, verb, threads, posts, env=with_rules(rules))
    return Result(*map(float, done.stdout.split()))


def never_fires(verb, trigger):
    """Returns a rule that matches each of the verb's requests."""
    return f'{"rnr hold" if "recv" in verb else "delay"} 1ms {trigger} seed 1'
