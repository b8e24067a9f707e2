# SPDX-License-Identifier: GPL-2.0
"""This module runs one test against the module's verbs plane and against the library."""

import functools
from collections import namedtuple

from lib import machine
from lib.consumer import Consumer, Program
from lib.ktap import test, wait_until
from lib.library import User, installed, preloaded
from lib.shell import rdmafault

# on_each_plane() lists its tests here, so that the stand-ins for drivers can run them too.
Declared = namedtuple('Declared', 'function fault cases batches')
declared = []


class Kernel:
    owner = Consumer.OWNER
    consumer = Consumer
    arm, flush, qps = map(staticmethod, (machine.arm, machine.flush, machine.qps))
    rdmafault = staticmethod(rdmafault)
    # A chain may fail in its middle.
    chains = True
    # The device flushes a send that is posted in the error state.
    late_posts = True

    @staticmethod
    def settle():
        """Waits for the requests that only pass through the queue."""
        wait_until(lambda: not machine.limit('held_requests')['used'], 'the held requests')


class Library:
    """The library's user is not root, so the module, though loaded, gets none of its rules."""

    owner = Program.OWNER
    late_posts = machine.rxe_has('late post')

    def __init__(self, api=''):
        self._api = api
        self.chains = not api
        self.user = User()
        self.rdmafault = self.user.rdmafault
        self.user.hold_attachment()

    def consumer(self, provider='rxe', kind='rc'):
        start = functools.partial(self.user.start, installed() / 'consumer',
                                  env=preloaded(ATTACH=1))
        return Program(start, provider, f'{kind} {self._api}')

    def arm(self, *rules):
        for rule in rules:
            self.user.rdmafault('rule', 'add', machine.disarmed(rule))

    def flush(self):
        self.user.rdmafault('rule', 'flush')

    def qps(self, *selectors):
        return self.user.json('stat', 'show', *selectors)

    def settle(self):
        """The library has passed such requests on by the time that the post returns."""


def need_late_posts(plane):
    if not plane.late_posts:
        machine.need_of_rxe('late post')


def on_each_plane(*, fault=False, cases=None, extended=False, long=False, siw_program=True,
                  batches=True):
    """
    Declares a test whose first argument is a plane. The library runs each case with
    ibv_post_send(), and also with ibv_wr_*() except on siw, which lacks it. Every run includes the
    library's first case unless long is set, and with extended it includes both APIs. The other
    cases are long tests. siw gives a program no memory windows, and does not flush what it posts
    after an error, so a test that needs either says siw_program=False. One that cannot use
    ibv_wr_*() says batches=False.
    """
    def declare(function):
        declared.append(Declared(function, fault, cases or {'': ()}, batches))
        for index, (case, arguments) in enumerate((cases or {'': ()}).items()):
            planes = [('', Kernel, {})]
            if siw_program or not case.startswith('siw'):
                planes += [('library', Library, {'full': index > 0 or long})]
            if batches and not case.startswith('siw'):
                planes += [('library-extended', functools.partial(Library, 'extended'),
                            {'full': index > 0 or not extended})]
            for name, plane, options in planes:
                @functools.wraps(function)
                def body(plane, *arguments):
                    function(plane(), *arguments)
                test(fault=fault, slow_on_debug=bool(name), **options,
                     cases={','.join(filter(None, (case, name))): (plane, *arguments)})(body)
        return function
    return declare
