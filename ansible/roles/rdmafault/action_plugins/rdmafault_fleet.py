# SPDX-License-Identifier: GPL-2.0
"""
This action takes one host through the whole run, by calling files/guard.sh there.

The run is one task because Ansible can neither interrupt a task on one host when another host
fails, nor keep a heartbeat going between tasks. Each host has its own worker process, so the
workers meet through files on the control node.
"""

import base64
import json
import multiprocessing
import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Callable, Optional

from ansible.constants import DEFAULT_LOCAL_TMP
from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

GUARD_FILES = Path(__file__).resolve().parents[1] / 'files'
# These are the shortest and the longest pause between two heartbeats, in seconds.
BEAT_MIN, BEAT_MAX = 0.25, 2
# A peer's command gets this many seconds to end by itself after the faulted hosts' commands.
PEER_GRACE = 10

Condition = Callable[[], bool]
# This runs a shell command on a host, and returns its "rc", "stdout" and "stderr".
Execute = Callable[..., dict[str, Any]]


class Stopped(Exception):
    """The run must stop on every host; the message says why."""


class Fleet:
    """This is what the workers share: the barriers, and the reason for stopping."""

    def __init__(self, run_id: str, host: str, hosts: list[str]) -> None:
        self.folder = Path(DEFAULT_LOCAL_TMP) / f'rdmafault.{run_id}'
        self.folder.mkdir(exist_ok=True)
        self.hosts, self.index, self.barriers = hosts, hosts.index(host), 0

    def _publish(self, path: Path, value: object) -> None:
        """The file appears whole, and only its first writer succeeds."""
        with tempfile.NamedTemporaryFile('w', dir=self.folder) as file:
            json.dump(value, file)
            file.flush()
            try:
                os.link(file.name, path)
            except FileExistsError:
                pass

    def stop(self, reason: str) -> None:
        self._publish(self.folder / 'stop', reason)

    def reason(self) -> Optional[str]:
        path = self.folder / 'stop'
        return json.loads(path.read_text()) if path.exists() else None

    def meet(self, wait: Callable[[Condition], None], value: object = None) -> dict[str, Any]:
        """Returns every host's value, once wait(condition) has seen them all arrive."""
        self.barriers += 1
        folder = self.folder / str(self.barriers)
        folder.mkdir(exist_ok=True)
        self._publish(folder / str(self.index), value)
        wait(lambda: len(os.listdir(folder)) == len(self.hosts))
        return {host: json.loads((folder / str(index)).read_text())
                for index, host in enumerate(self.hosts)}


class Guard:
    """This is the control node's end of one host's guard."""

    def __init__(self, execute: Execute, host: str, run_id: str, timeout: int) -> None:
        self.execute, self.host, self.timeout = execute, host, timeout
        self.folder = f'/run/rdmafault-role.{run_id}'
        self.claimed, self.requests = False, 0
        self.state: dict[str, str] = {}
        self.pause = self.next_beat = 0.0

    def _shell(self, command: str, data: bytes = b'\n') -> dict[str, str]:
        """With input, ssh uses no terminal, which would alter the output and send SIGHUP."""
        def expire(*_: object) -> None:
            raise Stopped(f'{self.host} did not answer within {self.timeout} s')

        signal.signal(signal.SIGALRM, expire)
        signal.alarm(self.timeout)
        try:
            done = self.execute(command, in_data=data)
        except AnsibleError as error:
            raise Stopped(f'{self.host} cannot be reached: {error}') from error
        finally:
            signal.alarm(0)
        if done['rc']:
            raise Stopped(f'{self.host}: {done["stderr"].strip() or "its guard did not answer"}')
        return dict(field.split('=', 1) for field in done['stdout'].split('\0')[1:])

    def call(self, *words: object) -> dict[str, str]:
        return self._shell(shlex.join(['bash', f'{self.folder}/guard.sh', *map(str, words)]))

    def claim(self, files: dict[str, bytes]) -> None:
        """One command copies the files and starts the guard, so no file is ever without one."""
        copy = ''.join(f'head -c {len(data)} > {shlex.quote(name)} && '
                       for name, data in files.items()) + 'read -r end'
        # The reason for a refusal is printed last, because ssh may be gone by then.
        self._shell(f'mkdir -m 700 {self.folder} && cd {self.folder} && '
                    f'if ! said=$(exec 2>&1; mkdir scenario && '
                    f'timeout {self.timeout} sh -c {shlex.quote(copy)} && '
                    f'bash {self.folder}/guard.sh claim); '
                    f'then rm -r {self.folder}; printf %s "$said" >&2; exit 1; fi',
                    b''.join(files.values()) + b'\n')
        self.claimed = True

    def beat(self, *words: object) -> None:
        """The pause grows after each request, so that a short step is not waited for long."""
        if not self.claimed or (not words and time.monotonic() < self.next_beat):
            return
        self.state = self.call(*words or ['poll'])
        self.pause = BEAT_MIN if words else min(2 * self.pause or BEAT_MIN, BEAT_MAX)
        self.next_beat = time.monotonic() + self.pause

    def ask(self, *step: object) -> Condition:
        """Returns a condition, which is true when the guard has taken the step."""
        self.requests += 1
        self.beat('ask', self.requests, *step)
        return lambda: self.state['step'] == str(self.requests)

    def fetch(self, name: str) -> bytes:
        return base64.b64decode(self.call('fetch', name)['data'])

    def undo(self, reason: str) -> None:
        self.beat('abort', reason)
        while not self.state['finished']:
            time.sleep(0.1)
            self.beat()


class ControlCheck(threading.Thread):
    """This runs the control node's health check, and repeats it until it is told to end."""

    def __init__(self, fleet: Fleet, settings: dict[str, Any], repeat: bool) -> None:
        super().__init__(daemon=True)
        self.fleet, self.settings, self.ending = fleet, settings, threading.Event()
        if not repeat:
            self.ending.set()
        self.start()

    def passes(self) -> bool:
        timeout = self.settings['timeout']
        with tempfile.TemporaryFile() as output:
            status = subprocess.call(
                ['timeout', '--kill-after=5', str(timeout), 'sh', '-c', self.settings['command']],
                stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                cwd=self.settings['directory'])
            output.seek(0)
            said = output.read()[-1000:].decode(errors='replace')
        if status:
            how = f'did not end within {timeout} s' if status == 124 else \
                f'exited with status {status}'
            self.fleet.stop(f'the control node: the health check {how}\n{said}'.strip())
        return not status

    def run(self) -> None:
        try:
            while self.passes() and not self.ending.wait(int(self.settings['interval'])):
                pass
        except OSError as error:
            self.fleet.stop(f'the control node: the health check cannot start: {error}')


def is_orphan() -> bool:
    """The workers outlive an ansible-playbook that is killed, and must not carry on without it."""
    parent = multiprocessing.parent_process()
    return parent is not None and os.getppid() != parent.pid


def as_bash(name: str, value: object) -> str:
    if isinstance(value, list):
        return f'{name}=({shlex.join(map(str, value))})\n'
    text = ('yes' if value else '') if isinstance(value, bool) else str(value)
    return f'{name}={shlex.quote(text)}\n'


class Run:
    """Every host takes the same steps in the same order, so all meet at the same barriers."""

    def __init__(self, execute: Execute, args: dict[str, Any]) -> None:
        self.args, self.host, self.settings = args, args['host'], args['settings']
        self.fleet = Fleet(args['id'], self.host, args['hosts'])
        self.guard = Guard(execute, self.host, args['id'], int(self.settings['heartbeat_timeout']))
        self.reports = Path(args['reports']) / 'per-host'
        self.seed = args['seed']
        self.lead, self.grace, self.pause = (int(args[name]) for name in ('lead', 'grace', 'pause'))
        # These describe the host's part in the current batch.
        self.part, self.fetched = 'idle', True

    def wait(self, condition: Condition) -> None:
        while True:
            if self.guard.state.get('stop'):
                raise Stopped(f'{self.host}: {self.guard.state["stop"]}')
            if reason := 'ansible-playbook was killed' if is_orphan() else self.fleet.reason():
                raise Stopped(reason)
            if condition():
                return
            time.sleep(0.1)
            self.guard.beat()

    def wait_at_most(self, seconds: float, condition: Condition = lambda: False) -> bool:
        deadline = time.monotonic() + seconds
        self.wait(lambda: condition() or time.monotonic() > deadline)
        return condition()

    def meet(self, value: object = None) -> dict[str, Any]:
        return self.fleet.meet(self.wait, value)

    def step(self, *words: object) -> None:
        self.wait(self.guard.ask(*words))

    def announce(self, text: str) -> None:
        if self.fleet.index == 0:
            Display().display(f'{time.strftime("%T")} {text}')

    def start_control_check(self, repeat: bool) -> Optional[ControlCheck]:
        if self.fleet.index == 0 and self.args['control_health']['command']:
            return ControlCheck(self.fleet, self.args['control_health'], repeat)
        return None

    def end_control_check(self, check: Optional[ControlCheck]) -> None:
        if check:
            check.ending.set()
            is_alive = check.is_alive
            self.wait(lambda: not is_alive())

    def check_health(self) -> None:
        check = self.start_control_check(repeat=False)
        if self.settings['health_command']:
            self.step('check')
        self.end_control_check(check)
        self.meet()

    def claim(self) -> None:
        def wait_for_the_workers(condition: Condition) -> None:
            if not self.wait_at_most(self.guard.timeout, condition):
                raise Stopped('Ansible did not start this task on every host at once')

        files = {path.name: path.read_bytes() for path in GUARD_FILES.glob('*.sh')}
        files['settings'] = os.fsencode(''.join(as_bash(*item) for item in self.settings.items()))
        for name, path in self.args['files'].items():
            files[name] = Path(path).read_bytes()
        self.fleet.meet(wait_for_the_workers)
        self.guard.claim(files)
        self.meet()

    def install(self) -> None:
        """If installing breaks a host, only the first batch is affected."""
        first = self.args['batches'][0]
        for hosts in first, [host for host in self.fleet.hosts if host not in first]:
            if hosts:
                self.announce(f'Installing on {", ".join(hosts)}')
                if self.host in hosts:
                    self.step('install')
                self.meet()
                self.check_health()

    def has_ended(self) -> bool:
        return self.guard.state['ended'] != ''

    def play(self, batch: list[str]) -> list[str]:
        """Returns the hosts of the batch on which the scenario did not pass."""
        faulted = self.host in batch
        if faulted:
            self.step('prepare')
        ready = self.meet({'time': time.time(), 'seed': self.guard.state['seed']})
        instant = int(max(host['time'] for host in ready.values())) + 1 + self.lead
        self.seed = self.seed or ready[batch[0]]['seed']

        self.part = 'faulted' if faulted else 'peer' if self.args['is_peer'] else 'idle'
        self.fetched = self.part == 'idle'
        check = self.start_control_check(repeat=True)
        self.step('start', self.part, instant, self.seed)
        if faulted:
            duration = int(self.guard.state['duration']) / 1e9
            self.wait_at_most(instant - time.time() + duration + self.grace, self.has_ended)
            passed = self.guard.state['ended'] == '0'
        self.meet()
        if self.part == 'peer':
            self.wait_at_most(PEER_GRACE, self.has_ended)
        self.end_control_check(check)
        self.step('end')
        self.fetch()
        if faulted and not (self.reports / f'{self.host}.json').exists():
            log = (self.reports / f'{self.host}.log').read_text(errors='replace')
            raise Stopped(f'{self.host}: the scenario did not start: {log[-1000:].strip()}')
        return [host for host, failed in self.meet(faulted and not passed).items() if failed]

    def fetch(self) -> None:
        if self.fetched:
            return
        self.reports.mkdir(parents=True, exist_ok=True)
        suffix = 'log' if self.part == 'faulted' else 'peer.log'
        log = self.guard.fetch('log')
        if self.part == 'faulted' and (report := self.guard.fetch('report.json')):
            (self.reports / f'{self.host}.json').write_bytes(report)
        with open(self.reports / f'{self.host}.{suffix}', 'ab') as file:
            file.write(log)
        self.fetched = True

    def play_all(self) -> None:
        batches = self.args['batches']
        self.claim()
        self.check_health()
        self.install()
        for number, batch in enumerate(batches, 1):
            self.announce(f'Batch {number} of {len(batches)}: {", ".join(batch)}')
            failed = self.play(batch)
            if number < len(batches):
                if failed:
                    raise Stopped(f'the scenario did not pass on {", ".join(failed)}')
                self.wait_at_most(self.pause)
            self.check_health()
            self.part = 'idle'

    def add_failure(self, expect: str, detail: str) -> None:
        """Otherwise the merged verdict could be "passed" although the run did harm."""
        path = self.reports / f'{self.host}.json'
        if not path.exists():
            return
        report = json.loads(path.read_text(errors='replace'))
        report['expectations'].append({'expect': expect, 'result': 'failed', 'detail': detail})
        if report['verdict'] == 'passed':
            report['verdict'] = 'failed'
        path.write_text(json.dumps(report) + '\n')

    def release(self, reason: Optional[str]) -> str:
        """Returns what could not be undone."""
        try:
            self.guard.undo(reason or 'the run is complete')
            self.fetch()
            self.guard.call('release')
        except Stopped as error:
            return f'The undoing is not confirmed, and is left to the host: {error}'
        return self.guard.state['left']

    def execute(self) -> list[str]:
        """Returns what went wrong."""
        reason: Optional[str] = None
        left = ''
        try:
            self.play_all()
        except Stopped as error:
            self.fleet.stop(str(error))
            reason = self.fleet.reason()
        except Exception as error:
            self.fleet.stop(f'{self.host}: {type(error).__name__}: {error}')
            reason = self.fleet.reason()
        if self.guard.claimed:
            left = self.release(reason)
        if reason and self.part == 'faulted':
            self.add_failure('the playbook was not stopped', reason)
        if left:
            self.add_failure('the host was restored', left)
        return list(filter(None, [reason and f'The run was stopped: {reason}', left]))


class ActionModule(ActionBase):  # type: ignore[misc]  # Ansible has no annotations.
    def run(self, tmp: None = None, task_vars: Optional[dict[str, Any]] = None) -> dict[str, Any]:
        result = super().run(tmp, task_vars)
        problems = Run(self._low_level_execute_command, self._task.args).execute()
        if is_orphan():
            # Sending the result would block, because nobody reads it.
            os._exit(1)
        return {**result, 'changed': True, 'failed': bool(problems), 'msg': '\n'.join(problems)}
