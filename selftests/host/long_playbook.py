# SPDX-License-Identifier: GPL-2.0
"""These tests run the Ansible playbook against guests, over ssh."""

import json
import re
import shutil
import tempfile
from xml.etree import ElementTree

from host import long_install, long_rpm
from lib.fleet import POSE_AS_EL9, SYSTEMS, Guests
from lib.ktap import contains, equal, eventually, test
from lib.lab import build_module, scratch
from lib.packages import STEPS, WITH_CCACHE, warm_ccache
from lib.shell import CONTROLLER, ROOT, run

SCENARIO = '''scenario 1
param loss 1%
duration 10m
add opcode send drop prob $loss   # not ACKs: nobody would be left to repeat the last
expect retransmits >= 1
expect status = 0
'''
PINGPONG = 'ibv_rc_pingpong -d rxe0 -g 1 -e -s 64'
TIMEOUTS = 'cat /sys/class/infiniband/rxe0/ports/1/hw_counters/completer_retry_err'
# This notes the times at which the module comes and goes.
SPY = '''(while :; do
    until [ -d /sys/module/rdmafault ]; do sleep 0.5; done
    date +%s.%N >> /out/loaded.node$RDMAFAULT_NODE
    while [ -d /sys/module/rdmafault ]; do sleep 0.5; done
    date +%s.%N >> /out/loaded.node$RDMAFAULT_NODE
done) &'''
THEIR_RULE = 'comm theirs drop'


class Cluster(Guests):
    def __init__(self, count, *options, **keywords):
        super().__init__(count, *options, **keywords)
        (self.folder / 'loss.scenario').write_text(SCENARIO)
        self.defaults.update(scenario='loss.scenario')

    def ring(self, count):
        """Each host serves the one before it, so no command can end without the others."""
        return {host: {'rdmafault_command': (
            f'{PINGPONG} -n {count} & until {PINGPONG} -n {count} '
            f'192.0.2.{number % len(self.hosts) + 1}; do sleep 1; done; wait $!')}
            for number, host in enumerate(self.hosts, 1)}

    def timeouts(self, host):
        return int(self.on(host, TIMEOUTS))

    def start_faults(self, *hosts, **variables):
        """Returns when rxe itself has seen the faults on each of the hosts."""
        before = {host: self.timeouts(host) for host in hosts}
        playbook = self.play(hosts=self.ring(10 ** 9), parameters={'loss': '20%'}, **variables)
        for host in hosts:
            playbook.run_until(lambda: self.on(
                host, f'sleep 2; [ $({TIMEOUTS}) -lt {before[host] + 10} ] || '
                      'lsmod | grep ^rdmafault; true'), f'faults on {host}')
        return playbook

    def leftovers(self, *hosts):
        return super().leftovers(*hosts) + ''.join(
            self.on(host, 'pgrep -af "[i]bv_rc_pingpong"; true') for host in hosts or self.hosts)


def batches_keep_to_the_cap(cluster):
    """The workload spans the hosts, and each guest's clock starts from this machine's."""
    before = {host: cluster.timeouts(host) for host in cluster.hosts}
    playbook = cluster.play(hosts=cluster.ring(200), parameters={'loss': '3%'}, max_hosts=2,
                            health_command='rdma link | grep ACTIVE', pause=3)
    playbook.finish(succeeds=True)
    one, two, three = ([float(time) for time in (cluster.folder / f'loaded.{host}').open()][-2:]
                       for host in cluster.hosts)
    assert one[1] < min(two[0], three[0]) and max(two[0], three[0]) < min(two[1], three[1])
    runs = playbook.runs().values()
    equal([(part['disarmed'], part['parameters']['loss']) for part in runs], [(True, '3%')] * 3)
    equal([len({part['seed'] for part in runs}), len({part['rules'][0]['seed'] for part in runs})],
          [1, 3], 'the seeds of the runs, and of their rules')
    for host in cluster.hosts:
        for log in 'log', 'peer.log':
            contains((playbook.reports / f'per-host/{host}.{log}').read_text(), '200 iters in')
        assert cluster.timeouts(host) > before[host]
    equal(cluster.leftovers(), '')


def health_check_aborts(cluster):
    """The host that falls ill is not the one that has the faults."""
    playbook = cluster.start_faults('node1', health_command='! cat /run/sick')
    cluster.on('node3', 'echo too slow > /run/sick')
    contains(playbook.finish(succeeds=False), 'node3: the health check exited', 'too slow')
    equal(playbook.verdicts(), ['interrupted', 'missing', 'missing'])
    equal(cluster.leftovers(), '')


def killing_ansible_aborts(cluster):
    """On node3, the module was there before, with a rule of somebody else's."""
    cluster.on('node3', f'insmod {cluster.module} && {CONTROLLER} rule add {THEIR_RULE}')
    rules = f'{CONTROLLER} rule show'
    before = cluster.on('node3', rules)
    playbook = cluster.start_faults(*cluster.hosts, canary=0, max_hosts=3, heartbeat_timeout=60)
    playbook.kill()
    contains(cluster.on('node3', rules), 'opcode send drop')
    eventually(lambda: cluster.on('node3', 'sleep 3') or
               cluster.leftovers() == '/sys/module/rdmafault\n', 'clean hosts', 180)
    equal(cluster.on('node3', rules), before)
    equal(playbook.verdicts(), ['missing'] * 3)
    cluster.on('node3', 'rmmod rdmafault')


def lost_host_aborts(cluster):
    playbook = cluster.start_faults(*cluster.hosts, canary=0, max_hosts=3)
    cluster.on('node2', 'echo o > /proc/sysrq-trigger', status=None)
    playbook.finish(succeeds=False)
    equal([playbook.verdicts(), playbook.runs()['node1']['disarmed']],
          [['interrupted', 'missing', 'interrupted'], True])
    equal(cluster.leftovers('node1'), '')
    equal([suite.get('hostname') for suite in ElementTree.parse(playbook.reports / 'junit.xml')
           .getroot() if int(suite.get('failures'))], ['node1', 'node3', 'node2'])


@test(limit=3000)
def three_hosts_are_restored_after_an_abort_or_a_pass():
    cluster = Cluster(3, setup=SPY)
    for part in (health_check_aborts, killing_ansible_aborts, batches_keep_to_the_cap,
                 lost_host_aborts):
        part(cluster)
        print(f'# {part.__name__}: passed', flush=True)


LOOPBACK = (f'{PINGPONG.replace("rxe0", "rxe1")} -n 200 & '
            f'until {PINGPONG} -n 200 192.0.2.2; do sleep 1; done; wait $!')


@test(limit=1800)
def module_is_optional_and_must_fit_and_unload():
    cluster = Cluster(1)
    (cluster.folder / 'slow.scenario').write_text(
        'scenario 1\nduration 5m\nadd at verbs delay 50ms\nexpect status = 0\n')
    playbook = cluster.play(module='', scenario='slow.scenario', command=LOOPBACK)
    playbook.finish(succeeds=True)
    log = (playbook.reports / 'per-host/node1.log').read_text()
    assert float(re.search(r'200 iters in ([\d.]+)', log)[1]) > 200 * 0.05, log
    equal(cluster.on('node1', 'dmesg | grep rdmafault; true') + cluster.leftovers(), '')

    playbook = cluster.play(module=str(build_module('6.1')[0] / 'rdmafault.ko'), command=LOOPBACK)
    contains(playbook.finish(succeeds=False), 'was built for Linux 6.1.0')

    # Somebody else's command has a lease, which keeps the module loaded.
    playbook = cluster.play(parameters={'loss': '3%'}, command=f'{LOOPBACK}; touch /out/ran; '
                            'until [ -e /out/leased ]; do sleep 1; done')
    playbook.run_until((cluster.folder / 'ran').exists, 'the command')
    cluster.on('node1', f"setsid --fork {CONTROLLER} run --rule '{THEIR_RULE}' -- sh -c 'touch "
                        "/out/leased; until [ -e /out/go ]; do sleep 1; done' > /dev/null 2>&1")
    contains(playbook.finish(succeeds=False), 'rdmafault is in use')
    (cluster.folder / 'go').touch()
    cluster.play(parameters={'loss': '3%'}, command=LOOPBACK).finish(succeeds=True)
    equal(cluster.leftovers(), '')


def repository_for(rpms, folder):
    """rpm knows no package of Debian's, so one empty package provides what the RPMs require."""
    needs = {line.split()[0] for line in run('rpm', '-qpR', *rpms).stdout.splitlines()
             if not line.startswith(('rpmlib', 'rdmafault'))}
    (folder / 'spec').write_text('Name: system\nVersion: 1\nRelease: 1\nSummary: none\n'
                                 f'License: none\nProvides: {" ".join(needs)}\n'
                                 '%description\n%files\n')
    with tempfile.TemporaryDirectory() as top:
        run('rpmbuild', '-bb', '--define', f'_topdir {top}', folder / 'spec')
        shutil.copytree(f'{top}/RPMS', folder / 'repository')
    run('createrepo_c', folder / 'repository')


@test(limit=6000, cases={family: (family,) for family in SYSTEMS})
def role_installs_the_packages_and_dkms_builds_the_module(family):
    built = (long_install if family == 'deb' else long_rpm).packages()
    warm_ccache('6.1', ROOT)
    cluster = Cluster(1, '--kernel', '6.1', '--memory', '4G', '--timeout', '80m', setup=f'''
        ({STEPS}install_the_kernel) 2> /dev/null
        rm -rf /var/lib/man-db/auto-update /var/lib/apt/lists/*
        # apt and rpm give their scripts a PATH of their own, which has no ccache.
        install -Dt /usr/local/libexec /usr/sbin/dkms
        printf '#!/bin/sh\\nexec %s /usr/local/libexec/dkms "$@"\\n' '{" ".join(WITH_CCACHE)}' \\
            > /usr/sbin/dkms''')
    (folder := cluster.folder / 'packages' / SYSTEMS[family]).mkdir(parents=True)
    for package in built:
        shutil.copy(package, folder)
    if family == 'rpm':
        repository_for(built, cluster.folder)
        cluster.on('node1', f'cp -r /out/repository /var\n{POSE_AS_EL9}')
    state = ('dpkg-query -W; rpm -qa; '
             'find /lib/modules/ /var/lib/dkms /usr/src -maxdepth 4 -name "rdmafault*"')
    before = cluster.on('node1', state)
    playbook = cluster.play(package_dir='packages', parameters={'loss': '3%'},
                            command=f'modinfo -n rdmafault; {LOOPBACK}')
    playbook.finish(succeeds=True)
    contains((playbook.reports / 'per-host/node1.log').read_text(),
             {'deb': 'updates/dkms/rdmafault.ko', 'rpm': 'extra/rdmafault.ko'}[family])
    assert cluster.timeouts('node1')
    equal(set(cluster.on('node1', state).split('\n')) ^ set(before.split('\n')), set())
    equal(cluster.leftovers(), '')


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
