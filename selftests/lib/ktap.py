# SPDX-License-Identifier: GPL-2.0
"""This module declares tests, runs them, and reports the results in KTAP."""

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
# kselftest takes this exit status for a skip.
SKIPPED = 4
# With faults off, the effect that a witness waits for never comes, so that wait is cut short.
INVERTED_WAIT_LIMIT = 10


class Skip(Exception):
    """The test cannot run here; the message says why."""


class SetupError(AssertionError):
    """A step that the test relies on went wrong. That says nothing about the fault."""


class WitnessError(AssertionError):
    """An assertion inside "with witness():" failed."""


@dataclass
class Test:
    name: str
    body: object
    # The test has a witness, whose assertion must fail when the rules are switched off.
    fault: bool
    # The test is too long for every run. Only Linux 6.12 runs it, unless another is named.
    full: bool
    # The test needs something that only the debug kernel has.
    debug_only: bool
    # The test is slow, so it is never in the sample that the debug kernel runs in "make test".
    slow_on_debug: bool
    limit: int

    def __post_init__(self):
        self.function, _, self.case = self.name.removesuffix(']').partition('[')
        self.module = self.function.partition('.')[0]


_tests = []
_inverted = False
_in_witness = False
_witnesses = 0
cleanups = contextlib.ExitStack()


def test(*, fault=False, full=False, debug_only=False, slow_on_debug=False, limit=TIME_LIMIT,
         cases=None):
    """
    Declares a test, or one test for each of the cases, which map a name to its arguments.
    A case whose name starts with "siw" runs only on the debug kernel, which alone has siw.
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
    """Calls the function when the test ends, however it ends. The last one added runs first."""
    cleanups.callback(function, *arguments, **keywords)


def equal(found, wanted, what=''):
    assert found == wanted, f'{what or "got"}: {found!r}, wanted {wanted!r}'


def contains(text, *parts):
    for part in parts:
        assert part in text, f'{part!r} is not in {text!r}'


def require(condition, message):
    """Checks a step of the set-up. Its failure never counts as the failure of a witness."""
    if not condition:
        raise SetupError(message)


def _poll(condition, what, seconds, error):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() >= deadline:
            raise error(f'waited {seconds}s for {what}')
        time.sleep(0.05)
    return result


def wait_until(condition, what, seconds=120):
    """Waits for a step of the set-up, and returns the value of the condition."""
    return _poll(condition, what, seconds, SetupError)


def time_to_wait(seconds):
    return min(seconds, INVERTED_WAIT_LIMIT) if _inverted and _in_witness else seconds


def eventually(condition, what, seconds=120):
    """Asserts that the condition becomes true in time. A witness uses this, not wait_until()."""
    return _poll(condition, what, time_to_wait(seconds), AssertionError)


@contextlib.contextmanager
def witness():
    """
    Marks the assertions that see the fault from outside rdmafault: in a program's status, data
    or timing, in rxe's counters, or in the output of tcpdump, tshark or fio. With faults off, a
    test passes only if one of these assertions fails. A SetupError in the block does not count.
    """
    global _in_witness, _witnesses
    _witnesses += 1
    outer, _in_witness = _in_witness, True
    try:
        yield
    except (SetupError, WitnessError):
        raise
    except AssertionError as error:
        raise WitnessError(str(error)) from error
    finally:
        _in_witness = outer


def forbid_in_witness(what):
    """Every helper that reads rdmafault's own counts calls this."""
    require(not _in_witness, f'{what} comes from rdmafault, so it cannot be a witness')


def modules_beside(path, but=()):
    return sorted({file.stem for file in Path(path).parent.glob('[a-z]*.py')} - set(but))


def load(package, modules, patterns):
    for module in modules:
        importlib.import_module(f'{package}.{module}')
    return [t for t in _tests if not patterns or any(re.search(p, t.name) for p in patterns)]


def _hang(*_):
    raise TimeoutError('the test hangs')


def _attempt(function, seconds):
    """Returns the exception that the function raised, or None."""
    signal.signal(signal.SIGALRM, _hang)
    signal.alarm(seconds)
    try:
        function()
    except Exception as error:
        return error
    finally:
        signal.alarm(0)
    return None


def _judge(t):
    """Runs the body of a test. Returns the error that fails or skips it, or None."""
    global _witnesses
    _witnesses = 0
    error = _attempt(t.body, t.limit)
    if not _inverted:
        if t.fault and not error and not _witnesses:
            return AssertionError('a test of a fault needs a "with witness():" block')
        return error
    if isinstance(error, WitnessError):
        print('# The witness saw no fault:', str(error).partition('\n')[0][:160] or
              traceback.extract_tb(error.__cause__.__traceback__)[-1].line)
        return None
    if error and not isinstance(error, Skip):
        print('# The test must fail at its witness, but it failed here:')
    return error or AssertionError('the test passes without its fault')


def skip_all(reason):
    print(f'KTAP version 1\n1..0 # SKIP {reason}', flush=True)
    return SKIPPED


def run(tests, before=None, after=None, invert=False, status_if_all_skip=0):
    """With invert, a test passes only if its witness fails. Returns an exit status."""
    global _inverted
    _inverted = invert
    print(f'KTAP version 1\n1..{len(tests)}', flush=True)
    failed, all_skip = False, True
    for number, t in enumerate(tests, 1):
        start = time.monotonic()
        error = (before and _attempt(before, TIME_LIMIT)) or _judge(t)
        skip = f' # SKIP {error}' if isinstance(error, Skip) else ''
        errors = [None if skip else error, _attempt(cleanups.close, TIME_LIMIT),
                  after and _attempt(after, TIME_LIMIT)]
        for error in filter(None, errors):
            report = traceback.format_exception(type(error), error, error.__traceback__)
            for line in ''.join(report).splitlines():
                print('#', line)
        failed |= any(errors)
        all_skip &= bool(skip)
        print(f'{"not ok" if any(errors) else "ok"} {number} {t.name}'
              f'{skip or f" # {time.monotonic() - start:.1f}s"}')
        sys.stdout.flush()
    return 1 if failed else status_if_all_skip if all_skip else 0
