# SPDX-License-Identifier: GPL-2.0
"""
This module compares a million of the module's random decisions with what their model predicts.
"""

from math import sqrt

from lib.shell import PROGRAMS, run

COUNT = 1000000
# Each trigger maps to its Gilbert-Elliott model: p, r, and the loss in the bad and the good state.
MODELS = {f'prob {100 * loss:g}%': (0.5, 0.5, loss, loss) for loss in (0.0001, 0.001, 0.01, 0.05)}
MODELS |= {'gemodel 1% 25%': (0.01, 0.25, 1, 0), 'gemodel 2% 10% 50% 0.1%': (0.02, 0.1, 0.5, 0.001)}


def measure(trigger, seed=1):
    """Returns how many fired, how many should have, that figure's deviation, and the mean run."""
    p, r, bad, good = MODELS[trigger]
    share = p / (p + r)
    loss = share * bad + (1 - share) * good
    # Neighbouring decisions share a state, which widens the spread.
    memory = 2 * share * (1 - share) * (bad - good) ** 2 * (1 - p - r) / (p + r)
    fired, runs = map(int, run(PROGRAMS / 'decisions', COUNT,
                               f'drop {trigger} seed {seed}').stdout.split())
    return fired, COUNT * loss, sqrt(COUNT * (loss * (1 - loss) + memory)), fired / runs
