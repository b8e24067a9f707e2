# SPDX-License-Identifier: GPL-2.0
"""These tests use the debugfs files as echo and cat do."""

import contextlib
import errno
import os
import re

from lib import machine
from lib.ktap import contains, equal, test, witness
from lib.machine import DEBUGFS, write
from lib.shell import run
from lib.traffic import Traffic

RULES = DEBUGFS / 'rules'


def texts():
    return [rule['rule'] for rule in machine.rules()]


def refusal(text):
    """Returns the errno and the reply."""
    fd = os.open(RULES, os.O_RDWR)
    try:
        os.write(fd, text)
    except OSError as error:
        return error.errno, os.pread(fd, 4096, 0).decode()
    finally:
        os.close(fd)
    assert False, f'{text} was accepted'


@test(fault=True)
def echo_and_cat_are_enough():
    machine.need_egress_hook()
    traffic = Traffic(size=4096)
    run('sh', '-c', f'echo add {machine.disarmed("link rxe0 drop nth 2 seed 9")} > {RULES}')
    traffic.send()
    with witness():
        equal(traffic.responder['out_of_seq_request'], 1)
    listed = re.fullmatch(r'id (\d+) plane wire matched \d+ fired 1 expired rule (.*)\n',
                          run('cat', RULES).stdout)
    equal(listed[2], 'link rxe0 drop nth 2 seed 9')
    contains(run('cat', DEBUGFS / 'qps').stdout, 'peer 192.0.2.2 pid', 'retransmits.sequence 1 ')
    run('sh', '-c', f'echo -n del {listed[1]} > {RULES}')
    equal(texts(), [])


@test()
def file_as_people_save_it():
    machine.need_egress_hook()
    write(RULES, b'\xef\xbb\xbf# Tuesday\r\n\r\n  ADD\tLink rxe0  DROP Prob 0.5% SEED 0x10 \r\n'
          b'add all delay 1500US seed 1 # slow\r\t\radd all rnr seed 2')
    equal(texts(), ['link rxe0 drop prob 0.5% seed 16', 'all delay 1.5ms seed 1', 'all rnr seed 2'])


@test()
def buffered_writer_never_arms_half_a_rule():
    wanted = [f'link rxe0 lqpn {n} drop times 1 seed {n}' for n in range(1000, 1300)]
    text = '\n'.join(f'add {rule}' for rule in wanted).encode()
    with open(RULES, 'wb', buffering=0) as file:
        for start in range(0, len(text), 4096):
            file.write(text[start:start + 4096])
    equal(texts(), wanted)


@test()
def half_a_rule_is_forgotten_if_its_writer_fails_or_is_killed():
    half = b'add all drop'.rjust(1024)
    with open(RULES, 'wb', buffering=0) as file, contextlib.suppress(OSError):
        file.write(half)
        file.write(b' times 1'.ljust(2 << 20, b'\n'))
    equal(texts(), [])
    run('sh', '-c', f'exec > {RULES}; printf %s "$0"; kill -KILL $$', half.decode(), status=-9)
    equal(texts(), [])


@test()
def one_write_deletes_a_rule_that_it_has_added():
    machine.need_egress_hook()
    Traffic()
    write(RULES, 'add link rxe0 drop seed 1')
    [old] = machine.rules()
    write(RULES, f'add link rxe0 drop seed 2\nadd link rxe0 drop seed 3\ndel {old["id"] + 1}')
    equal(texts(), ['link rxe0 drop seed 1', 'link rxe0 drop seed 3'])
    equal(machine.limit('bindings')['used'], 2)


@test()
def bad_line_changes_nothing():
    write(RULES, 'add all drop seed 1')
    [kept] = machine.rules()
    for text, (number, message) in {
        b'flush\nadd all rnr\nadd all dorp\n':
            (errno.EINVAL, "line 3, column 9, length 4: 'dorp' is not"),
        b'all drop': (errno.EINVAL, "write 'add RULE'"),
        b'add drop': (errno.EINVAL, 'names no target'),
        b'add link mlx5_0 drop': (errno.ENODEV, 'the links are: rxe0/1, rxe1/1'),
        b'add link rxe0/2 drop': (errno.ENODEV, "no link 'rxe0/2'"),
        b'add link rxe0 set max_rd_atomic 200': (errno.EOPNOTSUPP, 'max_rd_atomic'),
        f'del {kept["id"]}\ndel 4000000'.encode(): (errno.ENOENT, 'no rule 4000000'),
        f'del {kept["id"]} 7'.encode(): (errno.EINVAL, 'too many'),
        'add all drop'.encode('utf-16'): (errno.EINVAL, 'UTF-16'),
        b'add all drop ' + b'x' * 3000: (errno.EINVAL, 'too long'),
    }.items():
        found, reply = refusal(text)
        equal(errno.errorcode[found], errno.errorcode[number], text)
        contains(reply, message)
        contains(machine.kernel_log(), message)
        equal(machine.rules(), [kept])
    equal(refusal(b'\n' * (2 << 20))[0], errno.E2BIG)
    equal(machine.limit('rules')['used'], 1)


@test()
def lease_ends_with_its_descriptor():
    write(RULES, 'add all drop seed 1')
    first, second = (os.open(DEBUGFS / 'lease', os.O_RDWR) for _ in range(2))
    os.write(first, b'add all drop seed 2\n')
    os.write(second, b'add all drop seed 3\n')
    contains(os.read(first, 4096).decode(), '# added: ', 'leased rule all drop seed 3')
    highest = machine.rules()[-1]['id']
    os.close(first)
    equal(texts(), ['all drop seed 1', 'all drop seed 3'])
    os.close(second)
    write(RULES, 'add all drop')
    equal([rule['id'] for rule in machine.rules()], [highest - 2, highest + 1])
    assert re.fullmatch(r'all drop seed \d+', texts()[-1])
