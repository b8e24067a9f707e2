# SPDX-License-Identifier: GPL-2.0
"""
These tests give the role small packages, which real apt and dnf install in sandboxes. The host of
the RPM family is this machine with another /etc/os-release. long_playbook.py uses real packages.
"""

import os
import shutil
import tempfile
from pathlib import Path

from lib.fleet import POSE_AS_EL9, SYSTEMS, Sandboxes
from lib.ktap import contains, equal, eventually, test
from lib.shell import CONTROLLER, run

HEADERS = {'deb': f'linux-headers-{os.uname().release}', 'rpm': 'kernel-devel'}
SETUP = {
    'deb': '''rm -rf /etc/apt/sources.list.d/* /var/lib/man-db/auto-update
        for folder in /var/lib/apt/lists /var/cache/apt; do mount -t tmpfs none $folder; done
        echo 'APT::Sandbox::User "root";' > /etc/apt/apt.conf.d/sandbox
        dpkg-scanpackages . > Packages
        echo 'deb [trusted=yes] file:/var/repository ./' > /etc/apt/sources.list
        apt-get update''',
    'rpm': f'createrepo_c .; rpm -i shell-*; {POSE_AS_EL9}'}
LIST = {'deb': 'dpkg-query -W; apt-mark showmanual', 'rpm': 'rpm -qa | sort'}
CASES = {family: (family,) for family in SYSTEMS}


class Hosts(Sandboxes):
    """Each package notes its installation in the file "notes"."""

    def __init__(self, *families):
        super().__init__(len(families))
        self.families = dict(zip(self.hosts, families))
        (self.folder / 'quiet.scenario').write_text(
            'scenario 1\nduration 1m\nadd at verbs delay 1ms\nexpect status = 0\n')
        (self.folder / 'notes').touch()
        self.defaults.update(scenario='quiet.scenario', no_faults=True, package_dir='packages',
                             command=f'touch {self.path("ran")}', canary=0, max_hosts='100%')
        for host, family in self.families.items():
            self.build(family, 'repository', 'shell', provides='/bin/sh')
            self.build(family, 'repository', 'helper', version='2')
            self.build(family, 'repository', HEADERS[family],
                       version=os.uname().release if family == 'rpm' else '1')
            self.on(host, f'set -e; cp -r {self.path("repository")} /var; cd /var/repository\n'
                          f'{SETUP[family]}')
        (self.folder / 'notes').write_text('')

    def build(self, family, folder, name, version='1', needs='', provides='', then='true'):
        tree, out = Path(tempfile.mkdtemp(dir=self.sockets)), self.folder / folder
        out.mkdir(parents=True, exist_ok=True)
        (tree / 'root/usr/bin').mkdir(parents=True)
        if name == 'rdmafault-tools':
            for file in 'rdmafault', 'librdmafault.so':
                shutil.copy(CONTROLLER.with_name(file), tree / 'root/usr/bin')
        # dpkg discards a package that has no file of its own.
        (tree / f'root/usr/bin/{name}.file').touch()
        script = f'echo $(hostname) {name} {out.name} >> {self.path("notes")}; {then}'
        if family == 'deb':
            (tree / 'root/DEBIAN').mkdir()
            (tree / 'root/DEBIAN/control').write_text(
                f'Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: none\n'
                f'Depends: {needs}\nDescription: none\n')
            (tree / 'root/DEBIAN/postinst').write_text(f'#!/bin/sh\n{script}\n')
            (tree / 'root/DEBIAN/postinst').chmod(0o755)
            run('dpkg-deb', '-Znone', '--build', tree / 'root', out)
            return
        version, _, release = version.partition('-')
        (tree / 'spec').write_text('\n'.join([
            f'Name: {name}', f'Version: {version}', f'Release: {release.replace("-", "_") or 1}',
            'Summary: none', 'License: none', 'AutoReqProv: no',
            f'Provides: {provides} {name}-{version}-{release}',
            f'Requires: {needs.replace("(", "").replace(")", "")}' if needs else '',
            '%description', '%post', script, '%files', '/usr/bin/*']))
        run('rpmbuild', '-bb', '--buildroot', tree / 'root', '--define', f'_topdir {tree}',
            '--define', '_build_id_links none', '--define', '_binary_payload w0.ufdio',
            tree / 'spec')
        shutil.copy(next(tree.glob('RPMS/*/*.rpm')), out)

    def offer(self, family, name='rdmafault-tools', **details):
        self.build(family, f'packages/{SYSTEMS[family]}', name, **details)

    def notes(self):
        return sorted((self.folder / 'notes').read_text().splitlines())

    def packages(self):
        return [self.on(host, LIST[family]) for host, family in self.families.items()]

    def refuses(self, message, **variables):
        before = self.packages()
        contains(self.play(**variables).finish(succeeds=False), message)
        equal([(self.folder / 'ran').exists(), self.leftovers()], [False, ''])
        assert self.packages() == before


@test()
def each_host_gets_its_own_packages_and_loses_them():
    fleet = Hosts('deb', 'rpm')
    before = fleet.packages()
    fleet.offer('deb', needs='helper')
    fleet.build('rpm', 'packages/el8-x86_64', 'rdmafault-tools')
    fleet.refuses(f'rdmafault-tools in {fleet.folder}/packages/{SYSTEMS["rpm"]}')
    equal(fleet.notes(), [])

    fleet.offer('rpm', needs='helper')
    fleet.play().finish(succeeds=True)
    equal(fleet.notes(), ['node1 helper repository', f'node1 rdmafault-tools {SYSTEMS["deb"]}',
                          'node2 helper repository', f'node2 rdmafault-tools {SYSTEMS["rpm"]}'])
    assert fleet.packages() == before
    equal(fleet.leftovers(), '')


@test(cases=CASES)
def packages_that_were_there_stay(family):
    fleet = Hosts(family)
    fleet.offer(family, needs='helper')
    fleet.play(keep_installed=True).finish(succeeds=True)
    kept = fleet.packages()
    contains(kept[0], 'rdmafault-tools', 'helper')
    fleet.play().finish(succeeds=True)
    assert fleet.packages() == kept
    equal(len(fleet.notes()), 2)

    (fleet.folder / 'ran').unlink()
    shutil.rmtree(fleet.folder / 'packages')
    fleet.offer(family, version='2')
    fleet.refuses('installing would replace rdmafault-tools')


@test(cases=CASES)
def package_that_does_not_fit_is_refused(family):
    fleet = Hosts(family)
    fleet.offer(family, needs='helper (>= 3)')
    fleet.refuses('helper')


@test(cases=CASES)
def module_comes_with_the_headers_of_the_running_kernel(family):
    """This DKMS package builds nothing, so the run ends before it would load a module."""
    fleet = Hosts(family)
    fleet.offer(family)
    fleet.offer(family, 'rdmafault-dkms')
    fleet.refuses('DKMS built no module', module='yes')
    contains(fleet.notes(), f'node1 {HEADERS[family]} repository',
             f'node1 rdmafault-dkms {SYSTEMS[family]}')


@test(cases=CASES)
def installation_that_outlives_ansible_is_undone(family):
    fleet = Hosts(family)
    before = fleet.packages()
    fleet.offer(family, needs='helper', then=f'sleep 20; touch {fleet.path("complete")}')
    playbook = fleet.play(heartbeat_timeout=10)
    playbook.run_until(lambda: len(fleet.notes()) == 2, 'the installation')
    playbook.kill()
    eventually(lambda: not fleet.leftovers(), 'a clean host')
    assert (fleet.folder / 'complete').exists()
    assert fleet.packages() == before
