# SPDX-License-Identifier: GPL-2.0
"""These tests run the Ansible playbook against two guests, over ssh."""

import json
import os
import random
import shlex
import socket
import subprocess
import tempfile
from xml.etree import ElementTree

from lib.ktap import cleanups, contains, equal, test, wait_until
from lib.lab import build_module, scratch
from lib.shell import CONTROLLER, ROOT, run, start

NODES = ('one', 'two')
# HOME is changed, so that a login reads no start-up file of this machine's root user.
SERVE = '''mkdir -p /run/sshd
/usr/sbin/sshd -f /dev/null -h /out/key -o AuthorizedKeysFile=/run/key.pub -o StrictModes=no \\
    -o 'Subsystem sftp internal-sftp' -o LoginGraceTime=0 -o PasswordAuthentication=no \\
    -o 'SetEnv HOME=/run/sshd' -o KexAlgorithms=curve25519-sha256
cp /out/key.pub /run/
touch /out/up$RDMAFAULT_NODE
sleep infinity'''
PINGPONG = 'ibv_rc_pingpong -d rxe0 -g 1 -e -s 64'
SCENARIO = '''scenario 1
param time 10m
param loss 1%
duration $time
add opcode send drop prob $loss   # not ACKs: nobody would be left to repeat the last
expect retransmits >= 1
expect status = 0
'''


def free_ports():
    """Returns the first of two ports. If another program takes them first, the lab fails."""
    while True:
        port = random.randrange(20000, 30000)
        with socket.socket() as first, socket.socket() as second:
            try:
                first.bind(('127.0.0.1', port))
                second.bind(('127.0.0.1', port + 1))
                return port
            except OSError:
                continue


class Cluster:
    """These two guests have no module until the role gives them one."""

    def __init__(self):
        self.folder, self.port = scratch(), free_ports()
        self.reports = self.folder / 'reports'
        # ssh takes no space in their path.
        self.sockets = cleanups.enter_context(tempfile.TemporaryDirectory())
        run('ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', self.folder / 'key')
        (self.folder / 'known').write_text(f'node {(self.folder / "key.pub").read_text()}')
        (self.folder / 'loss.scenario').write_text(SCENARIO)
        self.ssh_options = ['-F', '/dev/null', '-i', 'key', '-o', 'IdentitiesOnly=yes', '-o',
                            'HostKeyAlias=node', '-o', 'UserKnownHostsFile=known']
        lab = start(CONTROLLER, 'lab', '--nodes', 2, '--no-module', '--ssh', self.port, '--memory',
                    '1G', '--timeout', '50m', '--out', self.folder, '--', 'sh', '-ec', SERVE,
                    stdout=None)
        wait_until(lambda: lab.poll() is not None or len(list(self.folder.glob('up?'))) == 2,
                   'the guests', 900)
        equal(lab.poll(), None, 'the lab ended with')

    def on(self, node, command, **options):
        return run('ssh', *self.ssh_options, '-o', 'ServerAliveInterval=10', '-p',
                   self.port + NODES.index(node), 'root@127.0.0.1', command, cwd=self.folder,
                   **options).stdout

    def begin(self, commands, **variables):
        inventory = {'nodes': {
            'hosts': {node: {'ansible_port': self.port + i, 'rdmafault_command': commands[i]}
                      for i, node in enumerate(NODES)},
            'vars': {'ansible_host': '127.0.0.1', 'ansible_user': 'root',
                     'ansible_python_interpreter': '/usr/bin/python3',
                     'ansible_ssh_common_args': shlex.join(self.ssh_options)}}}
        (self.folder / 'inventory.json').write_text(json.dumps(inventory))
        variables = {'rdmafault_hosts': 'nodes', 'rdmafault_scenario': 'loss.scenario',
                     'rdmafault_module': str(build_module('6.12')[0] / 'rdmafault.ko'),
                     'rdmafault_reports': str(self.reports), 'rdmafault_lead': 30, **variables}
        environment = {**os.environ, 'PWD': str(self.folder), 'LC_ALL': 'C.UTF-8',
                       'ANSIBLE_HOME': str(self.folder), 'ANSIBLE_PIPELINING': '1',
                       'ANSIBLE_TIMEOUT': '120', 'ANSIBLE_SSH_CONTROL_PATH_DIR': self.sockets,
                       'ANSIBLE_SSH_ARGS': '-o ControlMaster=auto -o ControlPersist=20s'}
        with open(self.folder / 'playbook.log', 'w') as log:
            return start('ansible-playbook', '-i', 'inventory.json', ROOT / 'ansible/scenario.yml',
                         '-e', json.dumps(variables), cwd=self.folder, env=environment, stdout=log,
                         stderr=subprocess.STDOUT)

    def finish(self, playbook, succeeds):
        """Returns the merged report, and each host's part of it."""
        equal(playbook.wait() == 0, succeeds,
              f'{(self.folder / "playbook.log").read_text()}\nIt succeeded')
        assert (self.reports / 'report.json').exists(), (self.folder / 'playbook.log').read_text()
        merged = json.loads((self.reports / 'report.json').read_text())
        return merged, *sorted(merged['runs'], key=lambda part: part['host'])

    def rules(self, node):
        return json.loads(self.on(node, '/opt/rdmafault/rdmafault -j rule show'))


def pingpong(count):
    """The client waits for its server."""
    return (f'{PINGPONG} -n {count}',
            f'until {PINGPONG} -n {count} 192.0.2.1 2>&1 | grep iters; do sleep 1; done')


def both_hosts_play_one_scenario(cluster):
    playbook = cluster.begin(pingpong(300), rdmafault_parameters={'loss': '3%'})
    merged, one, two = cluster.finish(playbook, succeeds=True)
    equal([merged['verdict'], one['disarmed'], two['disarmed']], ['passed', True, True])
    equal([one['seed'], one['parameters']['loss']], [two['seed'], '3%'])
    assert one['rules'][0]['seed'] != two['rules'][0]['seed']
    print(f'# the starts differ by {abs(one["time"] - two["time"]):.3f}s, by their own clocks')
    for node in NODES:
        contains((cluster.reports / f'per-host/{node}.log').read_text(), '300 iters in')
        assert int(cluster.on(node, 'cat /sys/class/infiniband/rxe0/ports/1/hw_counters/'
                                    'completer_retry_err'))
        equal(cluster.rules(node), [])


def survivor_is_disarmed(cluster):
    playbook = cluster.begin(pingpong(10 ** 9), rdmafault_parameters={'time': '12m'},
                             rdmafault_install=False)
    wait_until(lambda: playbook.poll() is not None or
               any(rule['fired'] for rule in cluster.rules('two')), 'faults', 900)
    assert cluster.rules('one')
    cluster.on('two', 'echo o > /proc/sysrq-trigger', status=None)
    merged, one, two = cluster.finish(playbook, succeeds=False)
    equal([merged['verdict'], one['verdict'], one['disarmed'], two['verdict']],
          ['failed', 'interrupted', True, 'missing'])
    equal(cluster.rules('one'), [])
    equal([suite.get('hostname') for suite in ElementTree.parse(cluster.reports / 'junit.xml')
           .getroot() if int(suite.get('failures'))], list(NODES))


@test(limit=3000)
def playbook_runs_on_two_hosts_and_outlives_one():
    cluster = Cluster()
    both_hosts_play_one_scenario(cluster)
    survivor_is_disarmed(cluster)


@test()
def playbook_leaves_no_pass_and_keeps_other_files():
    """With no scenario it fails on the control node, before it contacts a host."""
    folder = scratch()
    report, junit = folder / 'report.json', folder / 'junit.xml'
    variables = {'rdmafault_hosts': 'all', 'rdmafault_reports': str(folder)}
    playbook = ('ansible-playbook', '-i', 'localhost,', '-c', 'local', '-e', json.dumps(variables),
                ROOT / 'ansible/scenario.yml')
    report.write_text('{"verdict":"passed","passed":1,"runs":[],"timeline":[]}\n')
    junit.write_text('mine')
    said = run(*playbook, status=2).stdout
    equal([report.read_text(), junit.read_text()], ['', 'mine'])
    contains(said, 'junit.xml is not a JUnit file')
    junit.unlink()
    contains(run(*playbook, status=2).stdout, 'Set rdmafault_scenario')
    equal(json.loads(report.read_text())['verdict'], 'failed')
