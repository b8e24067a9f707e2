# SPDX-License-Identifier: GPL-2.0
from lib.fuzz import HARNESSES, fuzz
from lib.ktap import test


@test(cases=HARNESSES)
def survives(name):
    print('#', fuzz(name, '-max_total_time=120'))
