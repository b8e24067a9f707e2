# SPDX-License-Identifier: GPL-2.0
"""Declaring tests, running them, and reporting in KTAP."""

import contextlib
import functools
import importlib
import re
import signal
import sys
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

TIME_LIMIT = 420


class Skip(Exception):
    """The test cannot run here; the message says why."""


@dataclass
class Test:
    name: str
    body: object
    fault: bool         # must fail if its rules are switched off
    full: bool          # too long for every run; on the debug kernel only if asked for by name
    debug_only: bool    # needs something that only the debug kernel has
    slow_on_debug: bool  # so it is never in the sample that debug and 6.1 run
    limit: int


_tests = []
cleanups = contextlib.ExitStack()


def test(*, fault=False, full=False, debug_only=False, slow_on_debug=False, limit=TIME_LIMIT,
         cases=None):
    """
    Declares a test. With cases, a dict of names and arguments, it declares one for each.
    Those named for siw are for the debug kernel, which alone has it.
    """
    def declare(function):
        name = f'{function.__module__.split(".")[-1]}.{function.__name__}'
        for case, arguments in (cases or {'': ()}).items():
            _tests.append(Test(f'{name}[{case}]' if case else name,
                               functools.partial(function, *arguments),
                               fault, full, debug_only or case.startswith('siw'), slow_on_debug,
                               limit))
        return function
    return declare


def defer(function, *arguments, **keywords):
    """Calls the function when the test ends, however it ends. Last in, first out."""
    cleanups.callback(function, *arguments, **keywords)


def equal(found, wanted, what=''):
    assert found == wanted, f'{what or "got"}: {found!r}, wanted {wanted!r}'


def contains(text, *parts):
    for part in parts:
        assert part in text, f'{part!r} is not in {text!r}'


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f'waited {seconds}s for {what}'
        time.sleep(0.05)
    return result


def modules_beside(path, but=()):
    return sorted({file.stem for file in Path(path).parent.glob('[a-z]*.py')} - set(but))


def load(package, modules, patterns):
    for module in modules:
        importlib.import_module(f'{package}.{module}')
    return [t for t in _tests if not patterns or any(re.search(p, t.name) for p in patterns)]


def _hang(*_):
    raise TimeoutError('the test hangs')


def _attempt(function, seconds):
    """Returns what it raised, if anything."""
    signal.signal(signal.SIGALRM, _hang)
    signal.alarm(seconds)
    try:
        function()
    except Exception as error:
        return error
    finally:
        signal.alarm(0)
    return None


def run(tests, before=None, after=None, invert=False):
    """With invert, a test passes if one of its own assertions fails. Returns an exit status."""
    print(f'KTAP version 1\n1..{len(tests)}', flush=True)
    failed = False
    for number, t in enumerate(tests, 1):
        start = time.monotonic()
        error = before and _attempt(before, TIME_LIMIT)
        if not error:
            error = _attempt(t.body, t.limit)
            if invert and isinstance(error, AssertionError):
                error = None
            elif invert and not error:
                error = AssertionError('it passes without its fault')
        skip = f' # SKIP {error}' if isinstance(error, Skip) else ''
        errors = [None if skip else error, _attempt(cleanups.close, TIME_LIMIT),
                  after and _attempt(after, TIME_LIMIT)]
        for error in filter(None, errors):
            for line in ''.join(traceback.format_exception(error)).splitlines():
                print('#', line)
        failed |= any(errors)
        print(f'{"not ok" if any(errors) else "ok"} {number} {t.name}'
              f'{skip or f" # {time.monotonic() - start:.1f}s"}')
        sys.stdout.flush()
    return int(failed)
