# SPDX-License-Identifier: GPL-2.0
"""These tests of the lab each boot guests of their own, so "make test" has no room for them."""

import shlex

from lib.ktap import contains, equal, test
from lib.lab import lab, scratch
from lib.shell import rdmafault

PINGPONG = 'ibv_rc_pingpong -d rxe0 -g 1 -e -s 64 -n 20'
SCRIPT = f'''
meet() {{ on $1 {PINGPONG} > /dev/null &
    until {PINGPONG} 192.0.2.$1 > /out/$RDMAFAULT_NODE-$1 2>&1; do sleep 1; done; wait; }}
case $RDMAFAULT_NODE in
1) meet 2; meet 3; touch /out/met; echo o > /proc/sysrq-trigger; sleep 100;;
2) until [ -e /out/met ]; do sleep 1; done
   while busybox ping -c 1 -W 3 192.0.2.1 > /dev/null; do sleep 1; done
   meet 3; on 3 hostname; touch /out/done;;
3) until [ -e /out/done ]; do sleep 1; done;;
esac'''


@test()
def three_nodes_reach_each_other_and_outlive_the_first():
    out = scratch()
    done = lab('--nodes', 3, '--memory', '1G', '--out', out, '--', 'sh', '-c', SCRIPT, status=125)
    equal(done.stdout, 'node3\n')
    contains(done.stderr, 'node1 stopped before the command ended')
    for client, server in (1, 2), (1, 3), (2, 3):
        contains((out / f'{client}-{server}').read_text(), '20 iters in',
                 f'GID ::ffff:192.0.2.{server}')


@test()
def network_that_cannot_work_is_refused_before_the_boot():
    (bad := scratch() / 'bad').write_text('fabric 1\nswich s1\n')
    for options, cause in (
            (('--fabric', bad), "bad:2: 'swich'"), (('--nic', 'cx7'), 'such as connectx6'),
            (('--rails', 3), 'such as 2'), (('--rails', 2, '--nodes', 2), 'one cable'),
            (('--fabric', 'ring', '--nodes', 2), 'in one guest'),
            (('--fabric', 'ring', '--no-module'), '--fabric needs the module'),
            (('--nic', 'connectx6', '--no-module'), '--nic needs the module'),
            (('--nic', 'connectx6', '--nodes', 2, '--inline'), 'only the box'),
            (('--nic', 'connectx6', '--kernel', '5.10'), 'egress hook')):
        out = scratch()
        contains(lab(*options, '--out', out, '--', 'true', status=125).stderr, cause)
        equal(list(out.iterdir()), [])


@test(cases={'6.12': ('6.12',), '6.1': ('6.1',)})
def nic_rails_and_fabric_work_together(kernel):
    """Without the profile, rxe would retry for ever, and give no vendor_err."""
    done = lab('--kernel', kernel, '--cpus', 1, '--nic', 'connectx6', '--rails', 2, '--fabric',
               'leaf-spine', '--', 'sh', '-ec', '''
        ping() { rping -s -a $2 -C 1 & until rping -c -I $1 -a $2 -C 1 -v; do sleep 1; done; wait; }
        ping 198.51.100.1 198.51.100.2
        ping h2b h3b
        cut -d " " -f 1 /sys/module/rdmafault/parameters/profiles | sort | xargs
        rdmafault rule add link rxe2 drop
        ib_write_bw -d rxe3 -F > /dev/null 2>&1 &
        until ss -ltn | grep -q 18515; do sleep 1; done
        ib_write_bw -d rxe2 -F 198.51.100.2 2>&1''', status=None)
    equal(done.stdout.count('ping data'), 2)
    contains(done.stdout, 'h1 h1b h2 h2b h3 h3b h4 h4b rxe0 rxe1 rxe2 rxe3\n',
             'Failed status 12: wr_id 0 syndrom 0x81')


@test()
def nic_reaches_every_node():
    done = lab('--nodes', 2, '--memory', '1G', '--nic', 'connectx6', '--', 'sh', '-c',
               'cat /sys/module/rdmafault/parameters/profiles\n'
               'grep -m1 -o librdmafault /proc/$$/maps')
    equal(sorted(done.stdout.splitlines()), ['librdmafault'] * 2 + ['rxe0 connectx6'] * 2)


COUNT_BOOTS = '''count=$(dirname $RDMAFAULT_REBOOT)/boots; echo >> $count; boots=$(wc -l < $count)
'''


def reboots(script, *options, **expected):
    """Returns the finished lab and its console. Its kernel may complain."""
    out = scratch()
    done = rdmafault('lab', '--cpus', 1, '--timeout', '10m', '--out', out, *options, '--', 'sh',
                     '-c', COUNT_BOOTS + script, **expected)
    return done, (out / 'console.log').read_text(errors='replace')


@test()
def watchdog_panics_a_frozen_guest_and_spares_a_live_one():
    done, console = reboots('''
        case $boots in
        1) for i in $(seq 12); do echo 6 > $RDMAFAULT_REBOOT; sleep 1; done
           echo alive; echo w > /proc/sysrq-trigger; sleep 1000;;
        2) grep -c 'Kernel panic.*NMI' $RDMAFAULT_CONSOLE
           echo 0 > /proc/sys/kernel/unknown_nmi_panic; echo 1 > $RDMAFAULT_REBOOT; sleep 1000;;
        3) echo '<6>at the level of stacks' > /dev/kmsg; grep -c 'of stacks' $RDMAFAULT_CONSOLE
           echo "$RDMAFAULT_LAB";;
        esac''', '--append', 'a=$b c', '--no-module')
    *counts, same_lab = done.stdout.splitlines()
    equal(counts, ['alive', '1', '1'])
    equal(shlex.split(same_lab),
          ['rdmafault', 'lab', '--cpus', '1', '--append', 'a=$b c', '--no-module'])
    contains(console, 'no sign of life for 6 s', 'Call Trace', 'no sign of life for 1 s')
    equal(len(done.stderr.splitlines()), 1, done.stderr)


@test(cases={'6.1': ('--kernel', '6.1', '--fabric', 'pair'), 'debug': ('--kernel', 'debug')})
def reboots_start_from_a_clean_snapshot(*options):
    """Each boot leaves a file and a rule, which the next must not find."""
    done, console = reboots('''
        set -e; test ! -e /left; rdmafault rule show | grep rxe0 && exit 9
        test $boots = 1 || test $(date +%s) -ge $(cat $count.left)
        cat /proc/sys/kernel/random/boot_id
        rping -s -a 192.0.2.2 -C 1 >&2 &
        until rping -c -I 192.0.2.1 -a 192.0.2.2 -C 1; do sleep 1; done
        test $boots -lt 3 || exec modprobe nvme_rdma
        touch /left $RDMAFAULT_REBOOT; rdmafault rule add link rxe0 drop >&2
        date +%s > $count.left; busybox reboot -f''', '--strict', *options)
    equal(len(set(done.stdout.split())), 3, done.stdout)
    equal(console.count('rdmafault: loading'), 2)


@test()
def time_limit_bounds_all_boots_together():
    done, _ = reboots(': > $RDMAFAULT_REBOOT; busybox reboot -f', '--timeout', '45s', status=124)
    contains(done.stderr, 'time limit of 45s')


@test(cases={'clean': ('exit 7', 7), 'crash': ('echo c > /proc/sysrq-trigger', 1),
             'silent_reset': ('echo b > /proc/sysrq-trigger', 1),
             'warning': ('echo "<4>WARNING: CPU: 0 PID: 1 at net/x.c:1" > /dev/kmsg', 1)})
def strict_gives_the_verdict_of_a_bisection(script, status):
    reboots(script, '--strict', '--no-module', status=status)


@test()
def strict_skips_a_kernel_that_does_not_boot():
    _, console = reboots('true', '--strict', '--append', 'rdinit=/missing', status=125)
    contains(console, 'Kernel panic')
    reboots('true', '--strict', '--timeout', '1s', status=125)
