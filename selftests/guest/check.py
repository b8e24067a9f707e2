# SPDX-License-Identifier: GPL-2.0
"""These tests run "rdmafault check" on the lab's devices. check_standins.py has other drivers."""

import contextlib
import json
import os
import re
import resource
import signal
import socket
import subprocess
import time
from pathlib import Path

from lib import machine
from lib.check import FAILS, Results, check, listed, only
from lib.consumer import addresses
from lib.ktap import contains, defer, equal, test, wait_until, witness
from lib.lab import scratch
from lib.library import User
from lib.needs import need_lab
from lib.shell import CONTROLLER, rdmafault, rdmafault_json, run, start

PORT = 18530
CONTROLS = 'device no fault', 'library no fault', 'wire no fault'
JUST_THE_CONTROL = only('device no fault')


def fault_flags():
    return ('--without-faults', '--timeout', '2s') if machine.faults_off else ()


def processes_of_check():
    found = []
    for process in Path('/proc').glob('[0-9]*'):
        with contextlib.suppress(OSError):
            if re.match(rb'\S*rdmafault(-probe\0|\0check\0)', (process / 'cmdline').read_bytes()):
                found.append(int(process.name))
    return found


def user_qps():
    """Asks the kernel, and not rdmafault."""
    qps = json.loads(run('rdma', '-j', 'resource', 'show', 'qp').stdout)
    return [qp for qp in qps if qp['type'] == 'RC']


@test(fault=True, slow_on_debug=True)
def one_fault_works_on_each_plane():
    machine.need_of_rxe('access error')
    trials = 'library opcode read corrupt rkey', 'module set rnr_retry 1', 'wire drop'
    rxe = machine.RxeCounters('rxe0')
    results = check('rxe0', *only(*trials), *fault_flags(), status=None)
    with witness():
        equal([rxe['retry_exceeded_err'], rxe['retry_rnr_exceeded_err']], [1, 1])
    results.expect(works=(*CONTROLS, *trials))
    equal(machine.rules(), [])


@test(full=True, limit=900)
def everything_works_on_rxe_and_harms_nobody():
    """
    perftest runs on the same two links all the while, and ibv_asyncwatch awaits events. With
    --events, ib_send_lat can take a receive's event for its send's, and fail by itself.
    """
    perftest = ('ib_read_lat', '-F', '-x', 1, '--events', '--qp-timeout', 20, '-n', 10**6)
    server = start(*perftest, '-d', 'rxe1', stderr=subprocess.STDOUT)
    machine.wait_for_listener(18515)
    client = start(*perftest, '-d', 'rxe0', '192.0.2.2', stderr=subprocess.STDOUT)
    events = start('ibv_asyncwatch', '-d', 'rxe0')
    contains(events.stdout.readline(), 'async event FD')
    wait_until(lambda: [qp['state'] for qp in user_qps()] == ['RTS'] * 2, 'perftest to connect')
    before = [qp['lqpn'] for qp in user_qps()]

    results = check('rxe0')
    results.expect(works=listed())
    status_12 = results.link['status_12']
    assert status_12['measured_ns'] > 0.9 * status_12['nominal_ns'], status_12
    contains(results['module status REM_OP_ERR']['detail'], 'only to kernel ULPs')
    contains(results['wire down']['detail'], 'every user of the link')

    for bystander in server, client:
        assert bystander.poll() is None, bystander.stdout.read()
    equal({qp['lqpn']: qp['state'] for qp in user_qps()}, dict.fromkeys(before, 'RTS'))
    events.kill()
    equal(events.stdout.read(), '')
    for qp in machine.qps('comm', 'ib_read_lat'):
        equal([qp['injected'], sum(qp['naks_received'].values())], [0, 0])
        assert qp['tx_packets'] > 100, qp
    equal(machine.rules(), [])


@test(full=True, limit=900)
def every_trial_of_a_rule_fails_without_its_fault():
    """A trial must fail by what its probe saw, and not only because the rule never fired."""
    results = check('rxe0', '--without-faults', '--timeout', '2s', status=3)
    of_rules = {name for name in listed() if results[name]['action']}
    results.expect(works=listed() - of_rules, fails=dict.fromkeys(of_rules, 'never fired$'))
    for name, detail in results.having(FAILS).items():
        # A busy machine can delay a request as long as a rule would have.
        slowest = max((c['after_ns'] for c in results[name]['completions']), default=0)
        assert 'saw nothing wrong' not in detail or slowest > 0.49e9, (name, detail)


@test(full=True, debug_only=True, limit=900)
def works_on_siw():
    addresses('siw')
    results = check('siw0')
    of_ib = listed(r'^wire |silent peer| (drop|rnr|corrupt psn|set|down for)\b')
    results.expect(works=listed() - of_ib)
    for name in of_ib:
        contains(results[name]['detail'], 'iWARP runs over TCP')
    equal([results.link[key] for key in ('transport', 'driver', 'status_12')],
          ['iwarp', 'siw', None])


@test(full=True)
def needs_neither_root_nor_the_module():
    trials = only('library drop', 'library fail reg_mr errno EBUSY', 'module qp_error', 'wire drop')
    for reason in 'only from root', 'not loaded':
        results = check('rxe0', *trials, run=User().rdmafault)
        results.expect(works=listed(trials[1]) - listed('^(module|wire)') | set(CONTROLS[:2]))
        for name in 'module qp_error', 'wire drop':
            contains(results[name]['detail'], reason)
        if machine.is_loaded():
            machine.unload()


@test(full=True)
def library_trials_do_not_use_the_module():
    machine.forget_kernel_log()
    check('rxe0', *only('library fail reg_mr errno EBUSY', 'library qp_error'))
    equal(re.findall('rdmafault: .*', machine.kernel_log()), [])
    check('rxe0', *only('module qp_error'))
    contains(machine.kernel_log(), 'qp_error')


@test(full=True)
def prints_what_works_and_what_was_not_tried():
    text = rdmafault('check', *only('module (qp_error|drop|rnr)')).stdout
    for link in 'rxe0', 'rxe1':
        assert re.search(rf'^{link}/1: roce, driver rdma_rxe.*, GID 1, RoCEv2 over IPv4\n'
                         r'  device +works +no fault +data intact after .*\n'
                         r'  module +works +qp_error +receive: status 5 .*\n'
                         r'  module +not tried +drop, rnr:\n +the module does this only',
                         text, re.M), text
    equal(text.splitlines()[-1], '4 worked, 0 failed, 4 not tried')
    contains(rdmafault('check', 'rxe0/2', status=1).stderr, 'the links are: rxe0/1 rxe1/1')
    contains(rdmafault('check', 'rxe0', '--gid-index', 9, status=1).stderr, 'no GID with index 9')


@test(full=True)
def works_over_ipv6():
    index = machine.gid_index('rxe0', '2001:0db8:0000:0000:0000:0000:0000:0001')
    results = check('rxe0', '--gid-index', index, *only('wire corrupt (icrc|ip_csum)'))
    results.expect(works=(CONTROLS[0], CONTROLS[2], 'wire corrupt icrc'))
    equal(results.link['gid_kind'], 'RoCEv2 over IPv6')


@test(full=True)
def another_rule_is_named_as_a_possible_cause():
    machine.arm('link rxe0 fail create_qp errno EIO')
    done = rdmafault('check', 'rxe0', status=2)
    contains(done.stderr, 'other rules are armed')
    contains(done.stdout, 'ibv_create_qp failed with EIO')
    equal(len(machine.rules()), 1)


@test(full=True)
def refused_rule_fails_only_its_trial():
    machine.lower_limits(bindings=0)
    results = check('rxe0', *only('module qp_error', 'wire no fault'), status=3)
    results.expect(works=(CONTROLS[0], CONTROLS[2]), fails={'module qp_error': 'could not carry'})
    contains(results['module qp_error']['output'], 'bindings')


def hiding(path):
    """Returns a function that runs the controller with an empty directory in this one's place."""
    return lambda *arguments, **options: run(
        'unshare', '-m', 'sh', '-c', f'mount -t tmpfs none {path} && exec "$@"', '-', CONTROLLER,
        *arguments, **options)


@test(full=True)
def says_what_the_machine_lacks():
    def reason(**options):
        results = check('rxe0', status=2, **options)
        results.expect(works=())
        return results.link['reason']
    contains(reason(run=User().rdmafault,
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (1024, 1024))),
             'ibv_reg_mr failed with ENOMEM', '(ulimit -l) is 1 KiB')
    contains(reason(run=hiding('/etc/libibverbs.d')), "install the device's provider")
    for device in Path('/dev/infiniband').glob('uverbs*'):
        defer(device.chmod, device.stat().st_mode)
        device.chmod(0o600)
    contains(reason(run=User().rdmafault), 'may not open it')


def add_spare_link(name='rxe2'):
    machine.add_spare_netdev()
    defer(machine.wait_for_spare_to_go)
    defer(run, 'ip', 'link', 'del', 'spare0')
    run('rdma', 'link', 'add', name, 'type', 'rxe', 'netdev', 'spare0')


@test(full=True)
def second_link_that_cannot_be_reached_is_no_failure():
    defer(run, 'ip', '-n', 'fabric', 'link', 'set', 'br0', 'up')
    run('ip', '-n', 'fabric', 'link', 'set', 'br0', 'down')
    results = check('rxe0', *only('wire drop'))
    results.expect(works=CONTROLS[:1])
    contains(results['wire drop']['detail'], 'cannot be reached')


@test(full=True)
def port_that_is_down_is_no_failure():
    add_spare_link()
    run('ip', 'link', 'set', 'spare0', 'down')
    report = rdmafault_json('check', *JUST_THE_CONTROL)
    equal([link['reason'] for link in report['links']], [None, None, 'the port is down'])
    contains(rdmafault('check', 'rxe2', status=2).stderr, 'no link could be checked')


def make_port(folder, state, layer, gids):
    """Each GID is its text, its type and its netdev."""
    files = {'state': state, 'link_layer': layer, '../../node_type': '1: CA'}
    for index, gid in enumerate(gids):
        files.update({f'{name}/{index}': text for name, text in
                      zip(('gids', 'gid_attrs/types', 'gid_attrs/ndevs'), gid)})
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + '\n')


@test(full=True)
def chooses_the_gid_on_ports_like_those_of_hardware():
    """The files imitate sysfs for mlx5, which has each address as RoCEv1 and as RoCEv2."""
    sysfs, empty = scratch(), ('0000:' * 7 + '0000',)
    local, ipv4 = 'fe80:0000:0000:0000:0a00:27ff:fe00:0001', '0000:' * 5 + 'ffff:c000:0209'

    def both(gid, netdev):
        return (gid, 'IB/RoCE v1', netdev), (gid, 'RoCE v2', netdev)
    make_port(sysfs / 'a/ports/1', '4: ACTIVE', 'Ethernet',
              [*both(local, 'veth0'), *both(ipv4, 'in_a_pod'), empty, *both(ipv4, 'veth0'), empty])
    make_port(sysfs / 'a/ports/2', '4: ACTIVE', 'Ethernet', [*both(local, 'veth1'), empty])
    make_port(sysfs / 'b/ports/1', '4: ACTIVE', 'InfiniBand', [(local,)])
    make_port(sysfs / 'b/ports/2', '2: INIT', 'InfiniBand', [(local,)])
    make_port(sysfs / 'c/ports/1', '4: ACTIVE', 'Ethernet', [empty])
    links = json.loads(run('unshare', '-m', 'sh', '-c', 'mount --bind "$1" /sys/class/infiniband '
                           '&& exec "$0" -j check', CONTROLLER, sysfs, status=2).stdout)['links']
    equal([(link['link'], link['transport'], link['gid_index']) for link in links],
          [('a/1', 'roce', 6), ('a/2', 'roce', 1), ('b/1', 'infiniband', None),
           ('b/2', 'infiniband', None), ('c/1', 'roce', None)])
    contains(links[3]['reason'], 'no subnet manager')
    contains(links[4]['reason'], 'no GID')


@test(full=True, cases={number.name: (number,) for number in (signal.SIGKILL, signal.SIGINT)})
def nothing_is_left_after(number):
    """Only the controller gets the signal, at a different point of a trial each time."""
    def armed():
        return [rule for rule in rdmafault_json('rule', 'show') if 'start 1h' not in rule['rule']]

    def after(seconds):
        return lambda: time.sleep(seconds) or True
    # A trial has four processes: the controller, its worker, and two probes.
    moments = [('module set timeout 17', machine.rules), ('wire pause 500ms', machine.rules),
               ('library set timeout 17', armed), ('wire drop', user_qps),
               ('(library|module) set timeout 17', lambda: len(processes_of_check()) == 4),
               *[('.*', after(seconds)) for seconds in (0.1, 0.3, 1)]]
    for trial, has_come in moments:
        controller = start(CONTROLLER, 'check', *only(trial),
                           preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        wait_until(has_come, f'the moment in {trial}')
        controller.send_signal(number)
        equal(controller.wait(), -number)
        wait_until(lambda: not processes_of_check() and not user_qps(), 'the probes to end', 20)
        equal([machine.rules(), rdmafault_json('rule', 'show')], [[], []])
    machine.unload()


def listen(*arguments):
    listener = start(CONTROLLER, 'check', '--listen', *arguments, stderr=subprocess.PIPE)
    contains(listener.stderr.readline(), 'listening on port')
    return listener


@test(full=True)
def works_with_a_peer():
    trials = 'device silent peer', 'library rnr hold 500ms', 'module qp_error', 'wire drop'
    listener, far = listen('rxe1'), machine.RxeCounters('rxe1')
    # A stranger's bytes, and a caller that says nothing, do not end the listener.
    for text in b'GET / HTTP/1.0\r\n\r\n' * 20, b'':
        with socket.create_connection(('192.0.2.2', PORT)) as stranger:
            stranger.sendall(text)
    check('rxe0', '--peer', '192.0.2.2', *only(*trials)).expect(works=(*CONTROLS, *trials))
    assert far['rcvd_pkts'] > 7
    equal([listener.wait(), listener.stdout.read().split()[:2]], [0, ['Served', '7']])
    contains(rdmafault('check', '--peer', '192.0.2.2', status=2).stderr, 'Connection refused',
             'check --listen')


@test(full=True)
def listener_serves_one_host_for_a_limited_time():
    contains(rdmafault('check', '--listen', '--timeout', '1s', status=2).stderr,
             'no host connected')
    listener = listen('rxe1')
    contains(rdmafault('check', '--listen', status=2).stderr, 'Address already in use')
    first = start(CONTROLLER, '-j', 'check', 'rxe0', '--peer', '192.0.2.2', '--only', 'timeout')
    wait_until(user_qps, 'the first trial')
    contains(rdmafault('check', '--peer', '127.0.0.1', status=2).stderr, 'serving another host')

    listener.kill()
    results = Results(first.stdout.read())
    equal(first.wait(), 3)
    assert any(re.search('hung up|no longer answers|before any fault', detail)
               for detail in results.having(FAILS).values()), results.trials


@test(full=True)
def peer_without_a_fitting_link_is_explained():
    listen('rxe1', '--gid-index', machine.gid_index('rxe1', '0000:0000:0000:0002'))
    check('rxe0', '--peer', '192.0.2.2', status=3).expect(
        works=(), fails={'device no fault': 'the peer has no active link'})


@test(full=True)
def report_names_no_address_and_no_host():
    need_lab("it changes the machine's name")
    # udev can name a device after its GUID, and the kernel's release has this "host's" name.
    host, device = os.uname().release.split('-')[-1], 'rocex0200fffe0017'
    defer(socket.sethostname, socket.gethostname())
    socket.sethostname(f'{host}.example.org')
    add_spare_link(device)
    run('ip', 'address', 'add', '203.0.113.1/24', 'dev', 'spare0')
    machine.gid_index(device, 'ffff:cb00:7101')
    listen()
    # A provider may print anything. The loader stands in for one, and quotes these words.
    noisy = {**os.environ, 'LD_PRELOAD': f'/{host}/{device}/192.0.2.1/02-00-00-00-00-01'}
    report = scratch() / 'report.json'
    printed = rdmafault('-j', 'check', '--peer', '192.0.2.2', '--report', report, '--only',
                        'silent|wire drop$', env=noisy, status=None).stdout
    text = report.read_text()

    secrets = [host, 'example', device, 'rxe0', 'veth', 'spare0', 'fffe', '02-00-00',
               r'(?<![.\d])\d+\.\d+\.\d+\.\d+', r'[0-9a-f]{2,4}:[0-9a-f:]{2,}']
    equal([secret for secret in secrets if re.search(secret, text, re.I)], [])
    contains(printed, host, device, '192.0.2.1', '02-00-00-00-00-01')
    kept = json.loads(text)
    equal([[trial['verdict'] for trial in link['trials']] for link in kept['links']],
          [[trial['verdict'] for trial in link['trials']] for link in json.loads(printed)['links']])
    contains(kept['kernel'], '.'.join(map(str, machine.KERNEL_VERSION)))
    contains(kept['libibverbs'], 'libibverbs.so.1.')
    equal({link['driver'] for link in kept['links']}, {'rdma_rxe'})
    contains(kept['links'][-1]['provider'], 'librxe')


@test(full=True)
def report_replaces_only_a_report():
    (other := scratch() / 'notes').write_text('mine\n')
    rdmafault('check', '--report', other, status=1)
    equal(other.read_text(), 'mine\n')
    for link in 'rxe0', 'rxe1':
        rdmafault('check', link, *JUST_THE_CONTROL, '--report', other.with_name('report'))
        equal(json.loads(other.with_name('report').read_text())['works'], 1)
