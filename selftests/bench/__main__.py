# SPDX-License-Identifier: GPL-2.0
"""Runs the benchmarks. Each module here has a main() that prints figures beside a baseline."""

import importlib
import re
import sys

from lib import ktap

for name in ktap.modules_beside(__file__):
    if not sys.argv[1:] or re.search(sys.argv[1], name):
        print(f'== {name}', flush=True)
        with ktap.cleanups:
            importlib.import_module(f'bench.{name}').main()
        print()
