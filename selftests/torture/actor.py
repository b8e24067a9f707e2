# SPDX-License-Identifier: GPL-2.0
"""The threads of a torture run."""

import contextlib
import errno
import os
import random
import sys
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

from lib.ktap import defer, wait_until
from lib.machine import set_failslab
from torture.tables import fault_of

STEP_LIMIT_S = 600


class Run:
    def __init__(self, seed):
        self.seed, self.done, self.errors = seed, Counter(), []
        self.over, self.unloading = threading.Event(), threading.Event()
        # While the module's load is plain, no link gets a profile and no capture is opened.
        # Either would keep the module from predicting packets.
        self.plain, self.loaded_at = False, time.monotonic()
        self._actors, self._fired = [], {}
        set_failslab(verbose=0, task_filter='Y', times=-1, probability=3)
        defer(self.stop)

    def start(self, step):
        """Calls step(actor) again and again."""
        self._actors.append(Actor(self, step))
        self._actors[-1].start()

    def record(self, rules):
        """A rule's count goes with the rule, so every listing is recorded."""
        self._fired.update({(rule['id'], rule['rule']): (fault_of(rule['rule']), rule['fired'])
                            for rule in rules if rule['fired']})
        return rules

    def faults(self):
        """Maps each result of fault_of() to the number of such faults that were seen."""
        counts = Counter()
        for fault, fired in list(self._fired.values()):
            counts[fault] += fired
        return counts

    def check(self):
        assert not self.errors, '\n'.join(self.errors)
        if any(actor.is_stuck() for actor in self._actors):
            raise AssertionError('a hang:\n' + ''.join(actor.where() for actor in self._actors))

    def stop(self):
        self.over.set()
        wait_until(lambda: not any(actor.is_alive() for actor in self._actors), 'the actors', 300)


class Actor(threading.Thread):
    """Its choices follow from the seed. How the actors interleave does not."""

    def __init__(self, run, step):
        super().__init__(name=step.__name__, daemon=True)
        self.chance = random.Random(f'{run.seed} {self.name}')
        self.shared, self._step, self._stepped_at = run, step, time.monotonic()

    def run(self):
        try:
            with open('/proc/thread-self/make-it-fail', 'wb', buffering=0) as self._switch:
                while not self.shared.over.is_set():
                    self._stepped_at = time.monotonic()
                    self._step(self)
        except Exception:
            self.shared.errors.append(f'{self.name}: {traceback.format_exc()}')

    def is_stuck(self):
        return self.is_alive() and time.monotonic() - self._stepped_at > STEP_LIMIT_S

    def where(self):
        if not self.is_alive():
            return ''
        return (f'{self.name}, for {time.monotonic() - self._stepped_at:.0f}s:\n' +
                ''.join(traceback.format_stack(sys._current_frames()[self.ident], 4)) +
                Path(f'/proc/self/task/{self.native_id}/stack').read_text())

    def did(self, what, count=1):
        self.shared.done[what] += count

    def rest(self, longest):
        """Returns early at the end of the run."""
        self.shared.over.wait(self.chance.uniform(0, longest))

    @contextlib.contextmanager
    def trying(self, failing=0.3):
        """Swallows refusals. With that chance, some of this thread's allocations fail."""
        os.pwrite(self._switch.fileno(), b'%d' % (self.chance.random() < failing), 0)
        try:
            yield
        except OSError as error:
            self.did('ENOMEM' if error.errno == errno.ENOMEM else 'refusals')
        finally:
            os.pwrite(self._switch.fileno(), b'0', 0)
