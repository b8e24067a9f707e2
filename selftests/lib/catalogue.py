# SPDX-License-Identifier: GPL-2.0
"""These helpers run an entry of the catalogue on a host that has no wire plane."""

import json
import subprocess

from lib import machine
from lib.ktap import defer, require
from lib.library import User, installed
from lib.playing import FAILED, PASSED, switch
from lib.scenario import failures
from lib.shell import run, start

# guest/catalogue_clusters.py tests these.
CLUSTER_ENTRIES = 'rank-nic-dies', 'port-flap', 'straggler', 'registration-fails', 'target-reboots'
# guest/incidents.py tests these.
INCIDENTS = ('incast-collapse', 'pause-storm', 'buffer-cycle', 'shared-priority', 'late-marking',
             'microburst', 'rail-dies')


def add_hidden_link():
    """Adds an rxe device whose packets the module cannot see, as it cannot see a NIC's."""
    run('rdma', 'link', 'add', 'hidden', 'type', 'rxe', 'netdev', 'lo')
    defer(run, 'rdma', 'link', 'del', 'hidden')


class Host:
    """A subclass says how the host is set up, and which devices the two ends use."""

    client, server, address = 'rxe0', 'rxe1', '192.0.2.2'
    selectors = ()

    def rdmafault(self, *arguments, **options):
        return run(installed() / 'rdmafault', *arguments, **options)

    def play(self, name, *command, effect, aim=(), plane='verbs', **settings):
        """
        Returns what the command printed. The entry must pass. With faults off it must fail, and
        the expectation that starts with effect must be among the failures.
        """
        settings = [f'--set={key}={value}' for key, value in {'time': '6m', **settings}.items()]
        done = self.rdmafault('-j', 'scenario', 'run', name, *settings, *switch(), *self.selectors,
                              *aim, '--', *command,
                              status=FAILED if machine.faults_off else PASSED)
        output, _, report = done.stdout.rstrip().rpartition('\n')
        self.report = json.loads(report)
        require(self.report['plane'] == plane, f'the plane is {self.report["plane"]}')
        require(not machine.faults_off or
                any(text.startswith(effect) for text in failures(self.report)),
                f'{effect} holds without the fault: {self.report["expectations"]}')
        return f'{output}\n{done.stderr}'

    def serve(self, program, *options):
        """Starts perftest's server. Returns the command of its client."""
        start(program, '-d', self.server, '-F', *options, stderr=subprocess.STDOUT)
        machine.wait_for_listener(18515)
        return program, '-d', self.client, '-F', *options, self.address

    def perftest(self, name, *command, **arguments):
        return self.play(name, 'timeout', '1m', *self.serve(*command), **arguments)


class NoModule(Host):
    """The module is not loaded, and the user is not root."""

    def __init__(self):
        machine.unload()
        self.rdmafault = User().rdmafault


class HiddenLink(Host):
    """The module is loaded, and the user is root."""

    client = server = 'hidden'
    address = '127.0.0.1'
    selectors = 'link', 'hidden'

    def __init__(self):
        add_hidden_link()
        machine.gid_index('hidden', 'ffff:7f00:0001')
