# SPDX-License-Identifier: GPL-2.0
"""
These tests check how the playbook schedules and stops a run, on hosts that have no RDMA device.
Each run is therefore a control run. long_playbook.py injects real faults.
"""

import json
import time

from lib.fleet import Sandboxes
from lib.ktap import contains, equal, eventually, test
from lib.shell import run

SCENARIO = '''scenario 1
param delay 1ms
duration 10m
add at verbs delay $delay
expect status = 0
'''
# The second process leaves the session, and the third drops its environment and ignores SIGTERM.
STUBBORN = '''setsid sleep 4242 & env -i sh -c 'trap "" TERM; sleep 4242' & sleep 4242'''


class Hosts(Sandboxes):
    def __init__(self, count):
        super().__init__(count)
        (self.folder / 'quiet.scenario').write_text(SCENARIO)
        self.defaults.update(scenario='quiet.scenario', no_faults=True, command=self.noting('true'))

    def noting(self, work):
        """Only a command under the scenario has the library in its environment."""
        note = f'echo $(hostname) ${{LD_PRELOAD:+faulted}} %s >> {self.path("notes")}'
        return f'{note % "begins"}; {work}; status=$?; {note % "ends"}; exit $status'

    def notes(self):
        path = self.folder / 'notes'
        return path.read_text().splitlines() if path.exists() else []

    def batches(self):
        """Returns the groups of hosts whose faulted commands overlapped in time."""
        groups, running = [], 0
        for note in self.notes():
            if note.endswith('faulted begins'):
                groups += [] if running else [[]]
                groups[-1].append(note.split()[0])
                running += 1
            running -= note.endswith('faulted ends')
        return [sorted(group) for group in groups]

    def start_stubborn(self, **variables):
        playbook = self.play(command=self.noting(STUBBORN), **variables)
        playbook.run_until(lambda: len(self.notes()) == len(self.hosts), 'the commands')
        return playbook

    def leftovers(self, *hosts):
        return super().leftovers(*hosts) + ''.join(
            self.on(host, 'pgrep -af "sleep [4]242"; true') for host in hosts or self.hosts)


@test(cases={'defaults': ({}, [[1], [2], [3], [4]]),
             'number': ({'max_hosts': 2}, [[1], [2, 3], [4]]),
             'share': ({'max_hosts': '74%', 'canary': '3'}, [[1, 2], [3, 4]]),
             'all': ({'max_hosts': '100%', 'canary': 0}, [[1, 2, 3, 4]])})
def canary_goes_first_and_the_cap_holds(variables, batches):
    fleet = Hosts(4)
    playbook = fleet.play(command=fleet.noting('sleep 3'), **variables)
    playbook.finish(succeeds=True)
    equal(fleet.batches(), [[f'node{number}' for number in batch] for batch in batches])
    equal(sum(note.endswith('begins') for note in fleet.notes()), 4 * len(batches))
    equal(len({part['seed'] for part in playbook.runs().values()}), 1, 'seeds')
    equal(fleet.leftovers(), '')


@test()
def only_a_peer_runs_outside_its_batch_if_asked():
    fleet = Hosts(3)
    playbook = fleet.play(command_everywhere=False, seed=7,
                          hosts={'node1': {'rdmafault_peer_only': True}})
    playbook.finish(succeeds=True)
    equal(sorted(note for note in fleet.notes() if note.endswith('begins')),
          ['node1 begins', 'node1 begins', 'node2 faulted begins', 'node3 faulted begins'])
    equal({host: part['seed'] for host, part in playbook.runs().items()}, {'node2': 7, 'node3': 7})


@test()
def failed_canary_is_the_only_victim():
    fleet = Hosts(2)
    playbook = fleet.play(command=fleet.noting('false'))
    contains(playbook.finish(succeeds=False), 'the scenario did not pass on node1')
    equal([fleet.batches(), playbook.verdicts()], [[['node1']], ['failed', 'missing']])
    equal(fleet.leftovers(), '')


@test(cases={'host': ('health_command', 'node2: '),
             'control': ('control_health_command', 'the control node: ')})
def health_check_stops_the_run(variable, culprit):
    fleet = Hosts(2)
    check = {variable: f'[ $(hostname) = node1 ] || ! cat {fleet.path("sick")}'}
    playbook = fleet.start_stubborn(**check)
    (fleet.folder / 'sick').write_text('the queue is full')
    said = f'{culprit}the health check exited with status 1\\nthe queue is full'
    contains(playbook.finish(succeeds=False), said)
    equal([playbook.verdicts(), fleet.leftovers()], [['interrupted', 'missing'], ''])

    (fleet.folder / 'notes').unlink()
    contains(fleet.play(**check).finish(succeeds=False), said)
    equal([fleet.notes(), fleet.leftovers()], [[], ''])


@test(cases={'between': (2, ['failed', 'missing']), 'after': (1, ['failed'])})
def harm_that_shows_after_a_batch_fails_it(count, verdicts):
    """The check hangs once the batch is over, when the scenario has already passed."""
    fleet = Hosts(count)
    playbook = fleet.play(health_timeout=5, health_command=(
        f'! ls {fleet.path("")}/*/reports/per-host/node1.json || sleep 4242'))
    contains(playbook.finish(succeeds=False), 'the health check did not end within 5 s')
    equal([fleet.batches(), playbook.verdicts(), fleet.leftovers()], [[['node1']], verdicts, ''])


PHASES = {'install': ({'health_command': '! test -e /opt/rdmafault || sleep 5'},
                      lambda fleet, _: fleet.on('node1', 'ls /opt/rdmafault; true')),
          'lead': ({'lead': 300},
                   lambda fleet, _: fleet.on('node1', 'pgrep -f "[-]-start-at"; true')),
          'faults': ({}, lambda fleet, _: len(fleet.notes()) == 2),
          'pause': ({'pause': 300, 'command': 'true'},
                    lambda _, playbook: (playbook.reports / 'per-host/node1.json').exists())}


@test(cases=PHASES)
def hosts_restore_themselves_when_ansible_is_killed(variables, has_begun):
    fleet = Hosts(2)
    playbook = fleet.play(**{'command': fleet.noting(STUBBORN), 'heartbeat_timeout': 10,
                             **variables})
    playbook.run_until(lambda: has_begun(fleet, playbook), 'the phase')
    playbook.kill()
    contains(fleet.leftovers(), '/opt/rdmafault')
    eventually(lambda: not fleet.leftovers(), 'clean hosts', 50)
    equal(playbook.verdicts(), ['missing', 'missing'])


@test()
def workers_do_not_carry_on_without_ansible():
    fleet = Hosts(2)
    playbook = fleet.start_stubborn(heartbeat_timeout=600)
    playbook.process.kill()
    eventually(lambda: not fleet.leftovers(), 'clean hosts', 60)
    eventually(lambda: not run('pgrep', '-s', playbook.process.pid, '-r', 'R,S',
                               status=None).stdout, 'the end of the workers', 60)


@test()
def dead_network_stops_both_sides():
    fleet = Hosts(2)
    playbook = fleet.start_stubborn(heartbeat_timeout=10, max_hosts=2, canary=0)
    outage = fleet.cut('node2')
    contains(playbook.finish(succeeds=False), 'node2 did not answer within 10 s', 'not confirmed')
    equal([playbook.verdicts(), fleet.leftovers('node1')], [['interrupted', 'missing'], ''])
    playbook.kill()
    time.sleep(10)
    outage.unlink()
    eventually(lambda: not fleet.leftovers(), 'a clean host', 20)


@test()
def second_run_is_refused_and_harms_nothing():
    fleet = Hosts(1)
    first = fleet.play(command=fleet.noting(f'until [ -e {fleet.path("go")} ]; do sleep 1; done'))
    first.run_until(fleet.notes, 'the command')
    contains(fleet.play().finish(succeeds=False), 'another run of the role is using this host')
    (fleet.folder / 'go').touch()
    first.finish(succeeds=True)
    equal([len(fleet.notes()), fleet.leftovers()], [2, ''])


@test()
def killed_guard_is_replaced():
    """If Ansible is gone too, the next run finds the journal."""
    fleet = Hosts(1)
    kill_guard = 'kill -KILL $(cat /run/rdmafault-role.*/guard)'
    playbook = fleet.start_stubborn()
    fleet.on('node1', kill_guard)
    contains(playbook.finish(succeeds=False), 'its guard was killed')
    equal(fleet.leftovers(), '')

    (fleet.folder / 'notes').unlink()
    fleet.start_stubborn().kill()
    time.sleep(2)
    fleet.on('node1', kill_guard)
    fleet.play().finish(succeeds=True)
    equal(fleet.leftovers(), '')


@test()
def files_in_the_prefix_are_put_back_or_kept():
    fleet = Hosts(1)
    fleet.on('node1', 'mkdir /opt/rdmafault && echo mine > /opt/rdmafault/rdmafault')
    fleet.play().finish(succeeds=True)
    equal(fleet.on('node1', 'cd /opt/rdmafault && ls -A && cat *'), 'rdmafault\nmine\n')
    fleet.play(keep_installed=True).finish(succeeds=True)
    fleet.play(install=False).finish(succeeds=True)
    equal(fleet.on('node1', 'ls -A /opt/rdmafault'), 'librdmafault.so\nrdmafault\n')


@test()
def text_stays_text():
    fleet = Hosts(1)
    nasty = '''a b'c"d $(touch $TMPDIR) `x`;*é'''
    (fleet.folder / f'{nasty}.scenario').write_bytes(SCENARIO.replace('\n', '\r\n').replace(
        'param', 'param note none\r\nparam').encode())
    command = f"cat <<'END'\n{nasty}\nEND\ntrap"
    playbook = fleet.play(scenario=f'{nasty}.scenario', parameters={'note': nasty, 'delay': '2ms'},
                          command=command, prefix='/opt/$x;y\'"/rdmafault', health_command=command,
                          control_health_command=command)
    playbook.finish(succeeds=True)
    part = playbook.runs()['node1']
    equal([part['scenario'], part['parameters']['note'], part['command']],
          [nasty, nasty, ['sh', '-c', command]])
    contains((playbook.reports / 'per-host/node1.log').read_text(), f'{nasty}\n')
    equal(fleet.on('node1', 'ls -d /opt/*y* 2> /dev/null | grep ";"; true'), '')


@test(cases={
    'cap': ((), {'max_hosts': '0%'}, "rdmafault_max_hosts must be a number of hosts from 1"),
    'time': ((), {'heartbeat_timeout': '1m'}, "seconds from 10 to 9999, not '1m'"),
    'forks': (('--forks', '1'), {}, 'Give --forks 2'),
    'file': ((), {'scenario': 'absent.scenario'}, 'absent.scenario'),
    'late': ((), {'lead': -5, 'max_hosts': 2, 'canary': 0}, 'did not start: rdmafault: --start-at'),
    'peers': ((), {'peer_only': True}, 'every host has rdmafault_peer_only'),
    'parameter': ((), {'hosts': {'node2': {'rdmafault_parameters': {'delay': 'soon'}}}}, 'soon'),
    'template': ((), {'hosts': {'node2': {'rdmafault_selectors': '{{ nowhere }}'}},
                      'heartbeat_timeout': 10}, "'nowhere' is undefined")})
def mistake_starts_no_host(options, variables, message):
    fleet = Hosts(2)
    contains(fleet.play(*options, **variables).finish(succeeds=False), message)
    equal([fleet.notes(), fleet.leftovers()], [[], ''])


@test()
def check_mode_only_shows_the_batches():
    fleet = Hosts(3)
    playbook = fleet.play('--check', max_hosts=2)
    equal(playbook.process.wait(), 0, playbook.log())
    contains(playbook.log(), json.dumps('node2, node3'))
    equal([fleet.notes(), playbook.reports.exists()], [[], False])
