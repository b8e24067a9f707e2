# SPDX-License-Identifier: GPL-2.0
"""
Each classic incident must show, and each cure must cure, on ten seeds. The witnesses are rxe's and
the netdevs' counters, tcpdump, fio, perftest and Open MPI.

With faults off, an incident runs without its cause, and a cure's test runs without the cure.
"""

import re
import signal
import subprocess
import time
from pathlib import Path

from lib import fabrics, machine
from lib.ktap import WitnessError, cleanups, contains, equal, require, test, witness
from lib.lab import LAB, scratch
from lib.machine import RxeCounters
from lib.needs import need_lab
from lib.playing import FAILED, PASSED
from lib.shell import run, start
from lib.sniffer import wait_for_tcpdump

SEEDS = range(1, 11)
SENDERS = 'h1', 'h2', 'h3', 'h4'
WITH_AND_WITHOUT_CURE = {'shows': (False,), 'cured': (True,)}
PAUSE_FRAME = 'ether proto 0x8808'
LAST_PACKET_OF_A_WRITE = 'udp dst port 4791 and udp[8] = 8'


def ring_without_routes():
    need_lab('the selftests are installed without the fabrics')
    return re.sub('(?m)^route .*', '', (LAB / 'fabrics/ring.fabric').read_text())


def play(name, cured, seed, *options):
    """Returns the finished command, whose verdict the caller returns after its witness."""
    if cured != machine.faults_off:
        options += ('--cure',) if cured else ('--no-faults',)
    done = run(LAB / 'bin/incident', name, '--seed', seed, *options, status=None)
    require(done.returncode in (PASSED, FAILED), f'{done.stdout}{done.stderr}')
    print(f'# seed {seed}:', '; '.join(
        f'{text}: {found}' for text, found in
        re.findall(r'(?m)^(?:passed|failed)  (?!a rule)(.*?)  +(.*)', done.stderr)))
    return done


def on_every_seed(attempt):
    """Tries all the seeds even after a failure, so that the count is known."""
    failures = []
    for seed in SEEDS:
        try:
            done = attempt(seed)
            equal(done.returncode, PASSED, f'{done.stdout}{done.stderr}')
        except AssertionError as error:
            if machine.faults_off and isinstance(error, WitnessError):
                raise
            failures.append(f'seed {seed}: {error}')
    assert not failures, f'{len(failures)} of {len(SEEDS)} seeds failed:\n' + '\n'.join(failures)


def seen(**figures):
    print('#   witness:', *(f'{name}={value}' for name, value in figures.items()), flush=True)


class NetdevCounter:
    """Calling it gives the rise of a statistic, summed over the hosts' netdevs."""

    def __init__(self, name, *hosts):
        self._paths = [Path(f'/sys/class/net/{host}-s1/statistics/{name}') for host in hosts]
        self._start = 0
        self._start = self()

    def __call__(self):
        return sum(int(path.read_text()) for path in self._paths) - self._start


class Tcpdump:
    def __init__(self, *arguments, prefix=()):
        self._path = scratch() / 'frames'
        self._process = start(*prefix, 'tcpdump', '-Z', 'root', '-n', '-q', '-tt', '-s', 96, '-B',
                              16384, '--immediate-mode', *arguments, stderr=subprocess.PIPE,
                              stdout=cleanups.enter_context(self._path.open('w')))
        wait_for_tcpdump(self._process.stderr)

    def stop(self):
        """Returns the times of the pause frames, and the time and source of each RoCE packet."""
        self._process.send_signal(signal.SIGINT)
        self._process.communicate()
        lines = [line for line in self._path.read_text().splitlines() if line[:1].isdigit()]
        packets = [re.match(r'(\S+) .*IP (\S+)\.\d+ >', line) for line in lines]
        return ([float(line.split()[0]) for line, packet in zip(lines, packets) if not packet],
                [(float(packet[1]), packet[2]) for packet in packets if packet])


@test(fault=True, full=True, cases=WITH_AND_WITHOUT_CURE)
def incast_collapse(cured):
    """The receiver acknowledges each message of 16 KiB. The port can carry 140 in a run."""
    def attempt(seed):
        receiver = RxeCounters('h5')
        done = play('incast-collapse', cured, seed)
        naks = receiver['out_of_seq_request']
        messages = receiver['sent_pkts'] - naks - receiver['duplicate_request']
        seen(naks=naks, messages=messages)
        with witness():
            assert naks == 0 and messages >= 90 if cured else naks >= 4 and messages < 70
        return done
    fabrics.up('incast')
    on_every_seed(attempt)


@test(fault=True, full=True)
def perftest_collapses_under_incast_unless_the_port_has_pfc():
    def total_mbit(port):
        options = '-e', '-F', '-s', 16384, '-n', 40
        machine.arm(f'netdev s1-h5 dir tx rate 5mbit buffer 128kb {port}')
        for n in range(4):
            start('ib_send_bw', '-d', 'h5', '-p', 18515 + n, *options, stderr=subprocess.STDOUT)
            machine.wait_for_listener(18515 + n)
        clients = [start('ib_send_bw', '-d', host, '-p', 18515 + n, *options, 'h5',
                         stderr=subprocess.STDOUT) for n, host in enumerate(SENDERS)]
        # A client that has used up its retries prints no result. The slowest sets the total.
        results = [re.search(r'(?m)^ 16384 +40 +\S+ +(\S+)', client.communicate()[0])
                   for client in clients]
        machine.flush()
        fabrics.fabric('restore')
        return len(clients) * min(float(result[1]) * 8.39 if result else 0 for result in results)
    fabrics.up('incast')
    lossless, lossy = total_mbit('pfc 50%'), total_mbit('')
    seen(lossless=round(lossless, 2), lossy=round(lossy, 2))
    with witness():
        assert lossless > 3 and lossy < lossless / 2


@test(fault=True, full=True, cases=WITH_AND_WITHOUT_CURE)
def pause_storm(cured):
    """The innocent flow's links can carry 1,300 packets in a run."""
    def attempt(seed):
        innocent = RxeCounters('h4')
        done = play('pause-storm', cured, seed)
        packets = innocent['rcvd_pkts']
        seen(packets=packets)
        with witness():
            assert packets > 500 if cured else packets < 250
            equal(innocent['out_of_seq_request'], 0)
        return done
    fabrics.up('leaf-spine')
    on_every_seed(attempt)


@test(fault=True, full=True, cases=WITH_AND_WITHOUT_CURE)
def buffer_cycle(cured):
    """The QPs fail after 3.7 s, so a longer silence shows that the deadlock needs no load."""
    def attempt(seed):
        hosts = [RxeCounters(host) for host in ('h1', 'h2', 'h3')]
        sniffer = Tcpdump('-i', 's1-s2', f'{PAUSE_FRAME} or ({LAST_PACKET_OF_A_WRITE})',
                          prefix=('ip', 'netns', 'exec', 's1'))
        done = play('buffer-cycle', cured, seed)
        pauses, packets = sniffer.stop()
        times = [when for when, _ in packets] + pauses[-1:]
        silence, began = max(((later - when, when) for when, later in zip(times, times[1:])),
                             default=(0, 0))
        renewals = sum(began < when < began + silence for when in pauses)
        failed = sum(host['retry_exceeded_err'] > 0 for host in hosts)
        seen(silence=round(silence, 2), renewals=renewals, failed=failed)
        with witness():
            assert (silence < 1.5 and not failed if cured else
                    silence > 4 and renewals >= 12 and failed == 3)
        return done
    fabrics.up(ring_without_routes() if machine.faults_off and not cured else 'ring')
    on_every_seed(attempt)


@test(fault=True, full=True)
def deadlock_stays_after_the_programs_have_exited():
    fabrics.up(ring_without_routes() if machine.faults_off else 'ring')
    run(LAB / 'bin/flows', '--seconds', 1.5, 'h1:h3', 'h2:h1', 'h3:h2')
    time.sleep(2)
    sniffer = Tcpdump('-i', 's1-s2', f'{PAUSE_FRAME} or udp', prefix=('ip', 'netns', 'exec', 's1'))
    time.sleep(2)
    pauses, packets = sniffer.stop()
    with witness():
        assert len(pauses) >= 4 and not packets, (pauses, packets)


@test(fault=True, full=True)
def routes_with_no_cycle_prevent_the_deadlock():
    def attempt(seed):
        hosts = [RxeCounters(host) for host in ('h1', 'h2', 'h3')]
        done = run(LAB / 'bin/flows', '--seconds', 2, '--seed', seed, 'h1:h3', 'h2:h1', 'h3:h2')
        packets = [host['rcvd_pkts'] for host in hosts]
        seen(packets=packets)
        with witness():
            assert min(packets) > 300
            equal([host['out_of_seq_request'] for host in hosts], [0, 0, 0])
        return done
    fabrics.up('ring' if machine.faults_off else ring_without_routes())
    on_every_seed(attempt)


@test(fault=True, full=True, cases=WITH_AND_WITHOUT_CURE)
def shared_priority(cured):
    def attempt(seed):
        receiver = RxeCounters('h5')
        done = play('shared-priority', cured, seed)
        tail = int(re.search(r';99\.0+%=(\d+)', Path('/run/nvme-load.fio').read_text())[1]) // 1000
        seen(tail_ms=tail, packets=receiver['rcvd_pkts'])
        with witness():
            assert tail <= 150 if cured else tail > 150
            assert receiver['rcvd_pkts'] > 1000 and not receiver['out_of_seq_request']
        return done
    fabrics.up('incast')
    on_every_seed(attempt)


@test(fault=True, full=True, cases={**WITH_AND_WITHOUT_CURE, 'CNPs lost': (
    False, '--set=ecn=6%', '--set=cnp_loss=100%')})
def late_marking(cured, *options):
    """The share is that of h2, which has one of the three flows."""
    def attempt(seed):
        senders = RxeCounters('h1'), RxeCounters('h2')
        sniffer = Tcpdump('-i', 'h2-s1', PAUSE_FRAME)
        done = play('late-marking', cured, seed, *options)
        pauses, _ = sniffer.stop()
        share = senders[1]['sent_pkts'] / sum(sender['sent_pkts'] for sender in senders)
        seen(pauses=len(pauses), share=round(share, 2))
        with witness():
            assert (len(pauses) < 35 and abs(share * 3 - 1) <= 0.2 if cured else
                    len(pauses) >= 50 and share > 0.4)
        return done
    fabrics.up('incast')
    on_every_seed(attempt)


@test(fault=True, full=True, cases=WITH_AND_WITHOUT_CURE)
def microburst(cured):
    """The port can carry 2.5 MB in a run."""
    def attempt(seed):
        receiver = RxeCounters('h5')
        sent, arrived = NetdevCounter('tx_bytes', *SENDERS), NetdevCounter('rx_bytes', 'h5')
        done = play('microburst', cured, seed)
        lost, load = sent() - arrived(), arrived() / 2.5e6
        seen(lost_bytes=lost, load=round(load, 2))
        with witness():
            # The kernel's own IPv6 multicasts are in these counts too.
            assert lost < 5000 and not receiver['out_of_seq_request'] if cured else lost > 20000
            assert 0.05 < load < 0.25
        return done
    fabrics.up('incast')
    on_every_seed(attempt)


@test(fault=True, full=True, limit=1200)
def rail_dies():
    def attempt(seed):
        rails = RxeCounters('h2'), RxeCounters('h2b')
        done = play('rail-dies', False, seed)
        packets = [rail['rcvd_pkts'] for rail in rails]
        seen(packets=packets)
        with witness():
            contains(done.stdout + done.stderr, 'transport retry counter exceeded',
                     'dgid=::ffff:10.2.0.', 'the job has been aborted')
            assert min(packets) >= 32 and 'time for' not in done.stdout
        return done
    fabrics.up('pair', '--rails', 2)
    on_every_seed(attempt)
