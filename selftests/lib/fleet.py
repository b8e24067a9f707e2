# SPDX-License-Identifier: GPL-2.0
"""These helpers run the Ansible playbook against hosts that a test creates."""

import contextlib
import json
import os
import random
import shlex
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from lib.ktap import Skip, cleanups, defer, equal, wait_until
from lib.lab import build_module, scratch
from lib.shell import CONTROLLER, ROOT, run, start

# This prints whatever the role may have left on a host. The brackets hide it from itself.
LEFTOVERS = ('ls -d /run/rdmafault* /var/lib/rdmafault* /opt/rdmafault* /dev/shm/rdmafault* '
             '${TMPDIR:-/tmp}/rdmafault-role* /sys/module/rdmafault 2> /dev/null; '
             'grep -ls "RDMAFAULT_[R]OLE" /proc/[0-9]*/environ; pgrep -af "guard[.]sh"; true')
SYSTEMS = {'deb': 'debian-12-x86_64', 'rpm': 'el9-x86_64'}
# This makes a host look like a rebuild of RHEL 9, whose dnf installs from /var/repository.
POSE_AS_EL9 = '''rm /etc/os-release
printf '%s\\n' ID=rocky 'ID_LIKE="rhel centos fedora"' VERSION_ID=9.4 PLATFORM_ID=platform:el9 \\
    > /etc/os-release
mkdir -p /etc/yum.repos.d /etc/dnf/vars
echo 9 > /etc/dnf/vars/releasever
printf '%s\\n' [test] baseurl=file:///var/repository gpgcheck=0 > /etc/yum.repos.d/test.repo'''


class Playbook:
    """This is one run of ansible-playbook, which shares a process group with its workers."""

    def __init__(self, fleet, hosts, options, variables):
        self.folder = Path(tempfile.mkdtemp(dir=fleet.folder))
        self.reports = self.folder / 'reports'
        inventory = {'all': {'hosts': {host: {**fleet.connection(host), **hosts.get(host, {})}
                                       for host in fleet.hosts}}}
        (self.folder / 'inventory.yml').write_text(json.dumps(inventory))
        variables = {'hosts': 'all', 'reports': f'{self.folder.name}/reports', **fleet.defaults,
                     **variables}
        variables = {f'rdmafault_{name}': value for name, value in variables.items()}
        environment = {**os.environ, 'PWD': str(fleet.folder), 'LC_ALL': 'C.UTF-8',
                       'ANSIBLE_HOME': str(self.folder), 'ANSIBLE_PIPELINING': '1',
                       'ANSIBLE_TIMEOUT': '120', 'ANSIBLE_SSH_CONTROL_PATH_DIR': fleet.sockets,
                       'ANSIBLE_SSH_ARGS': '-o ControlMaster=auto -o ControlPersist=20s'}
        with open(self.folder / 'log', 'w') as log:
            self.process = start('ansible-playbook', '-i', self.folder / 'inventory.yml', *options,
                                 ROOT / 'ansible/scenario.yml', '-e', json.dumps(variables),
                                 cwd=fleet.folder, env=environment, stdout=log,
                                 stderr=subprocess.STDOUT, start_new_session=True)
        defer(self.kill)

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def log(self):
        return (self.folder / 'log').read_text()

    def all_logs(self):
        return self.log() + ''.join(f'\n{path.name}:\n{path.read_text()[-2000:]}'
                                    for path in self.reports.glob('per-host/*.log'))

    def run_until(self, condition, what):
        wait_until(lambda: self.process.poll() is not None or condition(), what, 900)
        equal(self.process.poll(), None, f'{self.all_logs()}\nBefore {what}, it ended with')

    def finish(self, succeeds):
        """Returns the playbook's output."""
        equal(self.process.wait() == 0, succeeds, f'{self.all_logs()}\nIt succeeded')
        equal(self.merged()['verdict'], 'passed' if succeeds else 'failed', self.log())
        return self.log()

    def merged(self):
        return json.loads((self.reports / 'report.json').read_text())

    def runs(self):
        return {part['host']: part for part in self.merged()['runs']}

    def verdicts(self):
        return [part['verdict'] for _, part in sorted(self.runs().items())]


class Fleet:
    """Every host can write to "folder", under the same path."""

    def __init__(self, count):
        self.folder = scratch()
        self.hosts = [f'node{number + 1}' for number in range(count)]
        # ssh takes no space in their path.
        self.sockets = cleanups.enter_context(tempfile.TemporaryDirectory())

    def path(self, name):
        return shlex.quote(str(self.folder / name))

    def play(self, *options, hosts=None, **variables):
        """The variables lack the prefix "rdmafault_", except those that "hosts" gives to a host."""
        return Playbook(self, hosts or {}, options, variables)

    def leftovers(self, *hosts):
        return ''.join(self.on(host, LEFTOVERS) for host in hosts or self.hosts)


def free_ports(count):
    """Returns the first of the ports. If another program takes them first, the lab fails."""
    while True:
        port = random.randrange(20000, 30000)
        with contextlib.ExitStack() as sockets, contextlib.suppress(OSError):
            for offset in range(count):
                sockets.enter_context(socket.socket()).bind(('127.0.0.1', port + offset))
            return port


class Guests(Fleet):
    """These guests of the lab have no module until the role gives them one."""

    # HOME is changed, so that a login reads no start-up file of this machine's root user.
    SERVE = '''mkdir -p /run/sshd
    /usr/sbin/sshd -f /dev/null -h /out/key -o AuthorizedKeysFile=/run/key.pub -o StrictModes=no \\
        -o LoginGraceTime=0 -o PasswordAuthentication=no -o 'SetEnv HOME=/run/sshd' \\
        -o KexAlgorithms=curve25519-sha256
    cp /out/key.pub /run/
    touch /out/up$RDMAFAULT_NODE
    sleep infinity'''

    def __init__(self, count, *options, setup=''):
        super().__init__(count)
        self.port = free_ports(count)
        self.module = build_module('6.12')[0] / 'rdmafault.ko'
        # An emulated host on a busy machine can take many seconds for each call.
        self.defaults = {'module': str(self.module), 'pause': 0, 'lead': 40, 'health_timeout': 120,
                         'heartbeat_timeout': 120}
        run('ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', self.folder / 'key')
        (self.folder / 'known').write_text(f'node {(self.folder / "key.pub").read_text()}')
        self.ssh_options = ['-F', '/dev/null', '-i', 'key', '-o', 'IdentitiesOnly=yes', '-o',
                            'HostKeyAlias=node', '-o', 'UserKnownHostsFile=known']
        lab = start(CONTROLLER, 'lab', '--nodes', count, '--no-module', '--ssh', self.port,
                    '--cpus', 1, '--memory', '1G', '--timeout', '30m', '--out', self.folder,
                    *options, '--', 'bash', '-ec', f'{setup}\n{self.SERVE}', stdout=None)
        wait_until(lambda: lab.poll() is not None or len(list(self.folder.glob('up*'))) == count,
                   'the guests', 900)
        equal(lab.poll(), None, 'the lab ended with')

    def connection(self, host):
        return {'ansible_host': '127.0.0.1', 'ansible_port': self.port + self.hosts.index(host),
                'ansible_user': 'root', 'ansible_ssh_common_args': shlex.join(self.ssh_options)}

    def on(self, host, command, **options):
        return run('ssh', *self.ssh_options, '-o', 'ServerAliveInterval=10', '-o',
                   'ControlMaster=auto', '-o', 'ControlPersist=20s', '-o',
                   f'ControlPath={self.sockets}/test-{host}', '-p',
                   self.connection(host)['ansible_port'], 'root@127.0.0.1', command,
                   cwd=self.folder, **options).stdout


class Sandboxes(Fleet):
    """
    These hosts are namespaces of this machine, which are much faster than guests. Their changes
    to the system go to a tmpfs. They have no network, and cannot load a module.
    """

    INIT = '''mount -t tmpfs none /run; mount -t tmpfs none /dev/shm
    for folder in usr etc var opt root; do
        mkdir -p /run/.$folder/upper /run/.$folder/work
        mount -t overlay none /$folder \\
            -o userxattr,lowerdir=/$folder,upperdir=/run/.$folder/upper,workdir=/run/.$folder/work
    done
    hostname $0; echo up
    while sleep 1000; do :; done'''
    # This stands in for ssh. While the file HOST.cut exists, it hangs as if the network were dead.
    SSH = '''#!/bin/bash
    host=${*: -2:1}
    while [ -e "${0%/*}/$host.cut" ]; do sleep 0.2; done
    TMPDIR=/var/tmp exec setsid --wait nsenter --all --preserve-credentials \\
        --target "$(< "${0%/*}/$host.pid")" sh -c "${*: -1}"'''

    def __init__(self, count):
        if os.getuid():
            raise Skip("only root can change an overlay of root's files")
        super().__init__(count)
        self.defaults = {'module': '', 'pause': 0, 'lead': 3, 'health_interval': 1}
        self.ssh = Path(self.sockets) / 'ssh'
        self.ssh.write_text(self.SSH)
        self.ssh.chmod(0o755)
        for host in self.hosts:
            outer = start('unshare', '--map-root-user', '--mount-proc', '--pid', '--net', '--uts',
                          '--kill-child', 'bash', '-ec', self.INIT, host)
            equal(outer.stdout.readline(), 'up\n')
            self.ssh.with_name(f'{host}.pid').write_text(run('pgrep', '-P', outer.pid).stdout)

    def connection(self, host):
        return {'ansible_ssh_executable': str(self.ssh), 'ansible_user': 'root'}

    def on(self, host, command, **options):
        return run(self.ssh, host, command, **options).stdout

    def cut(self, host):
        """Returns the file to remove, to end the outage."""
        (path := self.ssh.with_name(f'{host}.cut')).touch()
        return path
