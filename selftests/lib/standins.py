# SPDX-License-Identifier: GPL-2.0
"""
These are the planes of lib/planes.py over a stand-in, which makes rxe as strict as another driver.
programs/standin_drivers.c and modules/standin_main.c say what each driver does.
"""

import functools
import json
import shutil
from pathlib import Path

from lib import machine
from lib.consumer import CLIENT, ERR, RESET, RTS, UNKNOWN, Program
from lib.ktap import defer
from lib.library import installed, preloaded
from lib.needs import need
from lib.planes import Kernel, Library
from lib.shell import PROGRAMS, run

PARAMETERS = Path('/sys/module/standin/parameters')
PROVIDERS = ('bnxt_re', 'efa', 'erdma', 'hns', 'irdma', 'mana', 'mlx5')
WITH_BATCHES = ('bnxt_re', 'efa', 'hns', 'mlx5')


@functools.cache
def provider_file(driver):
    """The stand-in and the library both tell the driver by the name of this file."""
    if driver == 'mlx5':
        return shutil.copy(PROGRAMS / 'libmlx5.so.1', installed())
    return shutil.copy(PROGRAMS / 'standin.so', installed() / f'lib{driver}-standin.so')


def state_in_kernel(link, qpn):
    """Asks RDMA netlink, which passes neither through a provider nor through the library."""
    found = run('rdma', '-j', 'resource', 'show', 'qp', 'link', f'{link}/1', 'lqpn', qpn).stdout
    [qp] = json.loads(found)
    return {'RESET': RESET, 'RTS': RTS, 'ERR': ERR}.get(qp['state'], qp['state'])


class ProgramOnStandIn(Program):
    """If the provider has no query, the test still learns the state."""

    client = server = None

    def query(self, side=CLIENT):
        found = super().query(side)
        selectors = (self.client, self.server)[side]
        if found.state != UNKNOWN or not selectors:
            return found
        link = selectors.partition('link ')[2].split()[0]
        return found._replace(state=state_in_kernel(link, found.qpn))


class LibraryOn(Library):
    """api has any of the consumer's words 'extended', 'direct' and 'by_handle'."""

    def __init__(self, driver, api=''):
        super().__init__(api)
        self.driver = driver
        self.chains = 'extended' not in api

    def consumer(self, provider='rxe', kind='rc', *, library=True, **options):
        """Without the library, the consumer shows what the stand-in does by itself."""
        job = preloaded(ATTACH=1) if library else {'LD_PRELOAD': ''}
        job['LD_PRELOAD'] += f' {provider_file(self.driver)}'
        start = functools.partial(self.user.start, installed() / 'consumer', env=job, **options)
        return ProgramOnStandIn(start, provider, f'{kind} {self._api} ends_polls')


class KernelOn(Kernel):
    """With loaded=False the test calls load() itself, once it has QPs for the module to adopt."""

    def __init__(self, driver, loaded=True):
        need('standin')
        self.driver = driver
        machine.unload()
        self.set(driver=driver)
        defer(self._restore)
        if loaded:
            self.load()

    @staticmethod
    def set(**parameters):
        for name, value in parameters.items():
            machine.write(PARAMETERS / name, value)

    @staticmethod
    def refusals_left():
        return int((PARAMETERS / 'qp1_refusals').read_text())

    def load(self):
        self.set(disguise='Y')
        try:
            machine.load()
        finally:
            self.set(disguise='N')

    def _restore(self):
        """The next test loads the module again."""
        if machine.is_loaded():
            machine.unload()
        self.set(driver='rxe')
