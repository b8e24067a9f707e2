# SPDX-License-Identifier: GPL-2.0
"""These tests of the lab each boot guests of their own, so "make test" has no room for them."""

from lib.ktap import contains, equal, test
from lib.lab import lab, scratch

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
            (('--nic', 'connectx6', '--kernel', '5.10'), 'egress hook'),
            (('--fabric', 'leaf-spine', '--kernel', 'debug'), 'no ECMP')):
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
