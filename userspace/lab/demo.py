# SPDX-License-Identifier: GPL-2.0
"""This is "make demo". It runs unmodified programs under each fault, and prints a table."""

import json
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Callable

CAUSES = ('timeout', 'sequence', 'rnr', 'implied')
SERVER = '192.0.2.2'
# With an ACK timeout of 268 ms, a stall of the emulated CPU is not mistaken for a loss.
LONG_TIMEOUT = 'all set timeout 16'


@dataclass
class Workload:
    server: list[str]
    client: list[str]
    list_listeners: list[str]   # This command prints the next field once the server is ready.
    listener: str
    measure: Callable[[str], str]


@dataclass
class Scene:
    fault: str
    workload: Workload
    rules: list[str]
    cause: str = ''         # The run must count retransmits of this cause.
    fails: bool = False


def figures(output: str) -> list[float]:
    """Returns the row of results that perftest prints."""
    return [float(word) for word in re.findall(r'^ +\d+ +\d+ +[\d.]+ .*', output, re.M)[-1].split()]


def bandwidth(output: str) -> str:
    return f'{figures(output)[3]:.1f} MB/s'


def latency(output: str) -> str:
    """Uses the samples that -U prints, because perftest's own maximum omits the worst two."""
    worst = max(map(float, re.findall(r'^\d+, ([\d.e+]+)$', output, re.M)))
    return f'typical {figures(output)[4] / 1000:.1f} ms, worst {worst / 1000:.1f} ms'


def pings(output: str) -> str:
    return f'{output.count("ping data")} pings, data verified'


def perftest(program: str, measure: Callable[[str], str], *options: str) -> Workload:
    common = [program, '-F', *options]
    return Workload([*common, '-d', 'rxe1'], [*common, '-d', 'rxe0', SERVER],
                    ['ss', '-ltn'], ':18515', measure)


WRITE = perftest('ib_write_bw', bandwidth, '-s', '65536', '-n', '100')
READ = perftest('ib_read_bw', bandwidth, '-s', '1024', '-n', '2000', '-o', '16')
PING = perftest('ib_read_lat', latency, '-s', '64', '-n', '50', '-U')
RPING = Workload(['rping', '-s', '-a', SERVER, '-C', '20', '-V'],
                 ['rping', '-c', '-a', SERVER, '-I', '192.0.2.1', '-C', '20', '-V', '-v'],
                 ['rdma', 'resource', 'show', 'cm_id'], 'LISTEN', pings)

SCENES = [
    Scene('none', WRITE, []),
    Scene('drop 0.5%', WRITE, ['link rxe0 drop prob 0.5% seed 1'], 'sequence'),
    Scene('corrupt 5 PSNs', WRITE, ['link rxe0 corrupt psn every 1000 times 5'], 'sequence'),
    Scene('drop everything', WRITE, ['link rxe0 set retry_cnt 3', 'link rxe0 drop after 100'],
          'timeout', fails=True),
    Scene('none', PING, []),
    Scene('delay 20 ms', PING, ['link rxe0 delay 20ms']),
    Scene('drop 1 request', PING, ['link rxe0 drop nth 25'], 'timeout'),
    Scene('none', RPING, []),
    Scene('3 RNR NAKs', RPING, ['link rxe1 rnr every 10 times 3'], 'rnr'),
    Scene('none', READ, []),
    Scene('lose 1 READ response', READ, ['link rxe1 opcode read_resp drop nth 500'], 'implied'),
]


def play(scene: Scene) -> tuple[list[str], bool]:
    """Returns the scene's row, and whether the result was the expected one."""
    workload = scene.workload
    rules = [word for rule in (*scene.rules, LONG_TIMEOUT) for word in ('--rule', rule)]
    subprocess.run(['rdmafault', 'stat', 'reset'], check=True)
    with subprocess.Popen(workload.server, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as server:
        while workload.listener not in subprocess.check_output(workload.list_listeners, text=True):
            if server.poll() is not None:
                sys.exit(f'{workload.server[0]} did not start')
            time.sleep(0.05)
        client = subprocess.run(['rdmafault', '-j', 'run', *rules, '--', *workload.client],
                                capture_output=True, text=True)
        server.kill()
    if client.returncode in (125, 126, 127):
        sys.exit(client.stderr)

    totals = json.loads(client.stdout.splitlines()[-1])['totals']
    status = re.search(r'Failed status (\d+)', client.stderr)
    if status:
        effect = f'fails with status {status[1]}'
    else:
        effect = 'FAILS' if client.returncode else workload.measure(client.stdout)
    row = [scene.fault, workload.client[0], effect,
           *(str(totals['retransmits'][cause]) for cause in CAUSES),
           f'{totals["recovery_ns"] / 1e6:.0f} ms']
    return row, (bool(client.returncode) == scene.fails and
                 (not scene.cause or totals['retransmits'][scene.cause] > 0))


def print_row(row: list[str]) -> None:
    print('{:<22}{:<13}{:<34}{:>7}{:>10}{:>5}{:>9}{:>11}'.format(*row), flush=True)


def main() -> int:
    print(f'{"":69}{"retransmissions by cause":^31}'.rstrip())
    print_row(['FAULT', 'PROGRAM', 'EFFECT ON THE PROGRAM', *map(str.upper, CAUSES), 'TIME LOST'])
    surprises = []
    for scene in SCENES:
        row, as_expected = play(scene)
        if not scene.rules and scene is not SCENES[0]:
            print()
        print_row(row)
        if not as_expected:
            surprises.append(scene.fault)

    print('\nThese ran on software devices and an emulated CPU. The rules were:\n')
    for scene in SCENES:
        if scene.rules:
            print(f'{scene.fault:<22}{"; ".join(scene.rules)}')
    print("\nTo try your own: 'make lab', then 'rdmafault rule --help'.")
    if surprises:
        print(f'\nNot as expected: {", ".join(surprises)}', file=sys.stderr)
    return int(bool(surprises))


if __name__ == '__main__':
    sys.exit(main())
