# SPDX-License-Identifier: GPL-2.0
"""These tests fuzz the parsers briefly, with fixed inputs. long_fuzz.py tries new inputs."""

from lib.fuzz import HARNESSES, fuzz
from lib.ktap import test


@test(cases=HARNESSES)
def survives(name):
    fuzz(name, '-seed=1', '-runs=20000')
