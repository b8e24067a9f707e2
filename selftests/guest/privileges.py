# SPDX-License-Identifier: GPL-2.0
"""A user who is not root must get nothing from the module."""

import json
import shutil
import sys

from guest.events import read_until, start_monitor
from lib import genetlink, machine
from lib.ktap import defer, equal, test
from lib.needs import need_lab
from lib.shell import PROGRAMS, start
from lib.traffic import Traffic

NOBODY = ('setpriv', '--reuid=65534', '--regid=65534', '--clear-groups')
STRANGERS = {'nobody': NOBODY, 'root of a user namespace': (*NOBODY, 'unshare', '-Urm'),
             'and of a network namespace': (*NOBODY, 'unshare', '-Urmn')}


@test(slow_on_debug=True)
def only_root_gets_anything():
    need_lab('it opens debugfs to every user')
    # Some machines mount debugfs for everyone, so the files must guard themselves.
    machine.DEBUGFS.parent.chmod(0o755)
    defer(machine.DEBUGFS.parent.chmod, 0o700)
    with genetlink.connect() as sock:
        family, group = genetlink.resolve(sock)
    shutil.copy(genetlink.__file__, '/run')
    program = shutil.copy(PROGRAMS.parent / 'stranger.py', '/run')
    users = {name: start(*wrapper, sys.executable, '-BS', program, family, group, cwd='/')
             for name, wrapper in {'root': ('unshare', '-m'), **STRANGERS}.items()}
    for user in users.values():
        equal(user.stdout.readline(), '\n')

    monitor = start_monitor('-j')
    # The first program's events reach every listener before those of the second are sent.
    for _ in range(2):
        last = {'link': 'rxe1/1', 'lqpn': Traffic().ends[0]['server']['qpn'], 'state': 'RTS'}
        read_until(monitor, lambda events: last.items() <= events[-1].items())
    got = {name: json.loads(user.communicate('\n')[0]) for name, user in users.items()}

    root = got.pop('root')
    assert all(root.values()) and len(root['commands']) >= 7 and len(root['files']) == 6, root
    equal({name: {key: value for key, value in each.items() if value}
           for name, each in got.items()}, dict.fromkeys(STRANGERS, {}))
