# SPDX-License-Identifier: GPL-2.0
"""
Linux 6.12 runs every case of every test in guest/. These functions choose what is worth repeating
on the other kernels.
"""

import re

OF_THE_PLANES = ('errors', 'fabric', 'held', 'inline', 'links', 'nvme', 'teardown', 'verbs', 'wire')
# The tests in these files are about the logic of the controller, the library or the lab. They ask
# nothing of the module that its own tests do not.
OF_USER_SPACE = re.compile('catalogue|check|compare|diagnose|evidence|export|health|library|'
                           'outputs|recovery|scenario|sweep|top|unmodified')


def _one_for_each(key, tests):
    return list({key(t): t for t in tests}.values())


def _of_the_module(tests):
    """Returns the module's short tests, and one from each file about user space."""
    short = [t for t in tests if not t.full]
    return [*(t for t in short if not OF_USER_SPACE.match(t.module) and 'library' not in t.case),
            *_one_for_each(lambda t: t.module, (t for t in short if OF_USER_SPACE.match(t.module)
                                                and not t.debug_only))]


def sample(tests):
    """One case of each test of the two planes, and one more on siw."""
    return _one_for_each(lambda t: (t.function, t.debug_only), (
        t for t in tests if not (t.full or t.slow_on_debug) and t.module in OF_THE_PLANES))


def beyond_sample(tests):
    """Every other case of the module's short tests, and whatever only the debug kernel can run."""
    sampled = {t.name for t in sample(tests)}
    return [t for t in (*_of_the_module(tests), *(t for t in tests if t.debug_only))
            if t.name not in sampled]


def one_case(tests):
    """One case of each of the module's short tests."""
    return _one_for_each(lambda t: t.function, _of_the_module(tests))


def long(tests):
    """The long tests that any kernel can run."""
    return [t for t in tests if t.full and not t.debug_only]


SUBSETS = {subset.__name__: subset for subset in (sample, beyond_sample, one_case, long)}
