# SPDX-License-Identifier: GPL-2.0
"""These tests build the lab's fabrics, and send other people's programs across them."""

import collections
import os
import re
import subprocess
import sys

from lib import fabrics, machine
from lib.fabrics import fabric, packets_out
from lib.ktap import contains, defer, equal, test, witness
from lib.lab import LAB
from lib.needs import need_lab
from lib.shell import run, start
from lib.sniffer import wait_for_tcpdump
from lib.traffic import Traffic

LINE = '''fabric 1
ports rate 100mbit buffer 1mb
switch s1 s2
host h1 s1
host h2 s2 rate 2mbit buffer 1mb
link s1 s2
'''


def network():
    return [run(*command.split()).stdout for command in (
        'ip -brief link', 'ip rule', 'ip -6 rule', 'ip route show table all', 'ls /run/netns',
        'rdma link', 'cat /etc/hosts')]


def rping(server, *options):
    process = start('rping', '-s', '-a', server, '-C', 3, stderr=subprocess.STDOUT)
    machine.wait_for_cm_listener(7174)
    done = run('timeout', 60, 'rping', '-c', '-a', server, '-C', 3, '-V', '-v', *options)
    contains(done.stdout, 'rdma-ping-2')
    process.wait()


def perftest_mbit(client, server, *options):
    process = start('ib_send_bw', '-d', server, '-e', '-F', *options, stderr=subprocess.STDOUT)
    if '-R' in options:
        machine.wait_for_cm_listener(18515)
    else:
        machine.wait_for_listener(18515)
    output = run('ib_send_bw', '-d', client, '-e', '-F', '--report_gbits', *options, server).stdout
    process.wait()
    size, _, _, _, million_per_second = output.splitlines()[-2].split()
    return int(size) * 8 * float(million_per_second)


@test(slow_on_debug=True)
def traffic_crosses_each_switch():
    fabrics.up(LINE)
    Traffic(client='h1', server='h2', size=1024, ops='write').send(20)
    assert packets_out('s1-s2') >= 20 and packets_out('s2-h2') >= 20


@test(full=True)
def port_has_the_rate_in_the_file_until_a_flush_and_after_restore():
    fabrics.up(LINE)
    transfer = 'h1', 'h2', '-s', 4096, '-n', 100, '-u', 20
    assert 1.4 < perftest_mbit(*transfer) <= 2
    machine.flush()
    assert perftest_mbit(*transfer) > 4
    for _ in range(2):
        fabric('restore')
        equal(len(machine.rules()), 4)
    assert 1.4 < perftest_mbit(*transfer) <= 2


@test(full=True)
def restore_follows_a_reload_of_the_module():
    fabrics.up('ring')
    before = [rule['rule'].partition(' seed')[0] for rule in machine.rules()]
    machine.unload()
    contains(fabric('restore', status=1).stderr, 'not loaded')
    machine.load()
    fabric('restore')
    equal([rule['rule'].partition(' seed')[0] for rule in machine.rules()], before)
    with open('/sys/module/rdmafault/parameters/profiles') as profiles:
        equal(sorted(profiles), [f'h{n} connectx6\n' for n in (1, 2, 3)])


@test(full=True, cases={'IPv4': ('10.1.0.',), 'IPv6': ('2001:db8:1::',)})
def cm_connects_every_pair_of_hosts(prefix):
    fabrics.up('leaf-spine')
    for client in range(1, 5):
        for server in set(range(1, 5)) - {client}:
            ports = [f'leaf{(n + 1) // 2}-h{n}' for n in (client, server)]
            before = list(map(packets_out, ports))
            rping(f'{prefix}{server}', '-I', f'{prefix}{client}')
            assert all(packets_out(port) >= count + 15 for port, count in zip(ports, before))


@test(full=True)
def cm_connects_the_labs_pair_over_ipv6():
    rping('2001:db8::2', '-I', '2001:db8::1')


@test(full=True)
def client_that_names_no_source_is_the_first_other_host():
    fabrics.up('incast')
    rping('h1')
    assert packets_out('s1-h2') >= 15
    before = packets_out('s1-h5')
    assert perftest_mbit('h1', 'h5', '-R', '-s', 4096, '-n', 50) <= 5
    assert packets_out('s1-h5') >= before + 200


@test(full=True)
def mpi_runs_with_a_rank_on_each_host():
    fabrics.up('leaf-spine')
    done = run('timeout', '5m', LAB / 'bin/mpi-load', 'h1,h2,h3,h4', sys.executable, '-m',
               'mpi4py.bench', 'ringtest', '-n', 4096, '-l', 20)
    contains(done.stdout, '20 loops', '4 processes')
    for port in 'leaf1-h1', 'leaf1-h2', 'leaf2-h3', 'leaf2-h4':
        assert packets_out(port) >= 80


@test(fault=True, full=True, cases={'IPv4': (1, ()), 'IPv6': (2, ('-6',))})
def source_port_chooses_the_spine(gid, family):
    """The kernel's counters confirm what "fabric path" says, and "sport" then hits one path."""
    fabrics.up('leaf-spine')
    sniffer = start('tcpdump', '-i', 'h1-leaf1', '-Q', 'out', '-n', '-l', '--immediate-mode',
                    'udp dst port 4791', stderr=subprocess.PIPE)
    wait_for_tcpdump(sniffer.stderr)
    traffic = Traffic(client='h1', server='h3', qps=24, size=64, ops='write', gid=gid, timeout=16,
                      retry_cnt=1)
    traffic.send(10)
    sports = []
    while len(sports) < 24:
        if (sport := re.search(r'\.(\d+) >', sniffer.stdout.readline())[1]) not in sports:
            sports.append(sport)
    by_spine = collections.defaultdict(list)
    for line in fabric('path', *family, 'h1', 'h3', *sports).stdout.splitlines():
        by_spine[line.split()[1]].append(line.split()[0])
    equal(sorted(by_spine), ['leaf1-spine1', 'leaf1-spine2'])
    for port, taken in by_spine.items():
        assert packets_out(port) >= 10 * len(taken)
    bad = by_spine['leaf1-spine1']
    machine.arm(f'netdev leaf1-spine1 dir tx sport {bad[0]},{by_spine["leaf1-spine2"][0]} drop')
    traffic.begin(1)
    statuses = [qp['status'] for qp in traffic.finish(None)['qps']]
    with witness():
        equal(sorted(statuses), [0] * 23 + [12])


@test(full=True)
def rails_share_nothing():
    fabrics.up(LINE, '--rails', 2)
    rping('h2b', '-I', 'h1b')
    assert packets_out('s1b-s2b') >= 15 > packets_out('s1-s2')
    run('ip', '-n', 's1b', 'link', 'set', 's1b-s2b', 'down')
    rping('h2', '-I', 'h1')


@test(full=True)
def down_leaves_nothing_behind():
    before = network()
    fabrics.up('ring', '--rails', 2)
    fabrics.up('incast')
    machine.arm('link rxe0 drop start 1h')
    user = Traffic(client='h1', server='h2')
    contains(fabric('down', status=1).stderr, f'process {user.process.pid} still uses h')
    user.send(1)
    user.close()
    fabric('down')
    equal(network(), before)
    equal(len(machine.rules()), 1)
    contains(fabric('show', status=1).stderr, 'no fabric is up')


@test(full=True)
def name_that_is_taken_is_refused():
    fabrics.up('pair')
    run('ip', 'netns', 'add', 's2')
    defer(run, 'ip', 'netns', 'del', 's2')
    before = network()
    contains(fabric('up', 'ring', status=1).stderr, 'already a network namespace named s2')
    equal(network(), before)


@test(full=True)
def ecmp_is_refused_on_a_kernel_without_it():
    """Each of the lab's kernels has ECMP, so its sysctl is hidden."""
    need_lab('only the lab builds fabrics')
    contains(run('unshare', '--mount', 'sh', '-c', 'mount -t tmpfs none /proc/sys/net/ipv4 && "$@"',
                 '-', LAB / 'bin/fabric', 'up', 'leaf-spine', status=1).stderr,
             'CONFIG_IP_ROUTE_MULTIPATH')
    assert not os.path.exists('/run/netns/leaf1')


@test(full=True)
def largest_fabric_works_from_end_to_end():
    """Each switch has links to the next three, and then to a fourth until the limit is reached."""
    pairs = [(n, n + step) for step in range(1, 5) for n in range(16 - step)][:48]
    if machine.IS_DEBUG_KERNEL:
        pairs = pairs[:15]
    fabrics.up('fabric 1\nports rate 100mbit buffer 1mb\n' +
               ''.join(f'switch swtc{n}\nhost host{n} swtc{n}\n' for n in range(16)) +
               ''.join(f'link swtc{one} swtc{other}\n' for one, other in pairs), '--rails', 2)
    rping('host15b', '-I', 'host10b')
    rping('2001:db8:1::1', '-I', '2001:db8:1::16')
    assert packets_out('swtc15b-host15b') >= 15 and packets_out('swtc0-host0') >= 15


@test(full=True)
def flows_refuses_bad_input():
    need_lab('the selftests are installed without it')
    for flow, cause in {'rxe0': 'FROM:TO', 'rxe0:h9': "no device 'h9'",
                        'rxe0:rxe1,x=1': "'x' is not", 'rxe0:rxe1,dscp=64': '0 to 63',
                        '--seconds=nan': 'limits'}.items():
        contains(run(LAB / 'bin/flows', flow, 'rxe0:rxe1', status=2).stderr, cause)
