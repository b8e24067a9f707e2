# SPDX-License-Identifier: GPL-2.0
"""The parsers, briefly and always on the same inputs. long_fuzz.py tries new ones."""

from lib.fuzz import HARNESSES, fuzz
from lib.ktap import test


@test(cases=HARNESSES)
def survives(name):
    fuzz(name, '-seed=1', '-runs=20000')
