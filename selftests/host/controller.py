# SPDX-License-Identifier: GPL-2.0
"""These tests check what the controller prints before it needs the module."""

import re

from lib.ktap import contains, equal, test
from lib.shell import ROOT, rdmafault


@test()
def every_command_has_help():
    commands = re.findall(r'^  (\w+)  +\w', rdmafault('--help').stdout, re.M)
    assert {'rule', 'link', 'stat', 'monitor', 'run', 'lab'} <= set(commands)
    for command in commands:
        contains(rdmafault(command, '--help').stdout, 'Usage: rdmafault', f' {command} ')


@test()
def help_for_rules_has_every_action():
    actions = re.search('add one of: (.*)', rdmafault('rule', 'add', 'all', status=1).stderr)[1]
    described = set(re.findall(r'\w+', rdmafault('rule', '--help').stdout))
    equal({'netdev', 'unsafe', *re.findall(r'\w+', actions)} - described, set())


@test()
def bad_rule_is_underlined():
    equal(rdmafault('rule', 'add', 'link', 'rxe0', 'dorp', 'prob', '1%', status=1).stderr,
          "rdmafault: 'dorp' is not a selector, an action or a trigger; did you mean 'drop'?\n"
          '    link rxe0 dorp prob 1%\n'
          '              ^~~~\n')
    contains(rdmafault('rule', 'add', 'drop', status=1).stderr, 'names no target', "'all'")
    contains(rdmafault('run', '--rule', 'delay 5', '--', 'true', status=125).stderr, 'unit')
    contains(rdmafault('run', '--rule', 'fail alloc_mr', '--', 'true', status=125).stderr,
             "aimed at the command's own processes", 'only kernel ULPs')
    contains(rdmafault('stat', 'show', 'psn', 5, status=1).stderr, 'selects packets')


@test()
def wrong_calls_are_named():
    for call, (status, message) in {
        '': (1, 'Usage'), 'rules': (1, "no command 'rules'"), '--frob': (1, 'no option'),
        'rule list': (1, 'show, add, del, flush'), 'rule del x': (1, 'not a whole number'),
        'rule flush now': (1, 'too many'), 'stat show --interval 5': (1, 'unit'),
        'stat show --interval': (1, 'needs a value'), 'monitor -x': (1, 'no option -x'),
        'run --rule drop': (125, 'no command'), 'lab --cpus many': (125, 'such as 2'),
        'lab --kernel 5.4': (125, 'no .config'), 'lab --module /etc/passwd': (125, 'not a kernel'),
    }.items():
        contains(rdmafault(*call.split(), status=status).stderr, message)


@test()
def bad_profile_is_underlined():
    for words, (wrong, cause) in {
        'rxe0 profile conectx6': ('conectx6', "did you mean 'connectx6'"),
        'rxe0 profile': ('profile', 'one of: connectx6, none'), 'rxe0': ('rxe0', "'profile'"),
        'rxe0 connectx6': ('connectx6', 'not a setting'),
        'rxe0 profile none rate 1mbit': ('rate', 'no parameters'),
        'rxe0 profile connectx6 rp_gd 9': ('9', '10 to 11'),
        'rxe0 profile connectx6 rate 25': ('25', 'unit'),
        'rxe0 profile connectx6\nflush': ('flush', 'rp_ai_rate'),
        'rxe0\rflush profile connectx6': ('flush', 'not a setting'),
    }.items():
        said = rdmafault('link', 'set', *words.split(' '), status=1).stderr
        contains(said, cause, f'\n    {" " * words.index(wrong)}^{"~" * (len(wrong) - 1)}\n')
    for words in (), ('profile', 'connectx6'):
        contains(rdmafault('link', 'set', *words, status=1).stderr, 'a link and a profile')


@test()
def help_and_completion_have_every_profile_and_parameter():
    def offered(*words):
        return rdmafault('--complete', 'link', 'set', 'rxe0', *words, '').stdout.split()

    table = (ROOT / 'module/core/nic/param_table.h').read_text()
    parameters = re.findall(r'^RF_NIC_PARAM\(\w+, "(\w+)"', table, re.M)
    equal([offered(), offered('profile'), offered('profile', 'connectx6', 'scale', '1'),
           offered('profile', 'connectx6', 'scale'), offered('profile', 'none')],
          [['profile'], ['connectx6', 'none'], parameters, [], []])
    contains(rdmafault('link', '--help').stdout, '(250mbit)',
             *(f'\n  {name} ' for name in ('connectx6', 'none', *parameters)))


@test()
def options_may_be_abbreviated():
    for call, message in {
        'top --int 1ms': '--interval must be', 'top -i1ms': '--interval must be',
        'watch --rnr x': '--rnr-rate takes', 'watch --rnr-s x': '--rnr-sent-rate takes',
        'watch --s 1s': 'no option --s', 'watch --once=1': '--once takes no value',
        'scenario check x --dry': "--dry-run is not an option of 'check'",
    }.items():
        contains(rdmafault(*call.split(), status=1).stderr, message)


@test()
def typed_escapes_do_not_reach_the_terminal():
    for call in ('rule', 'add', 'all \x1b[2J drop'), ('\x1b[2J',), ('link', '\x9b2J'):
        assert not re.search('[\x1b\x9b]', rdmafault(*call, status=1).stderr)


@test()
def rules_in_the_manual_parse():
    texts = [path.read_text() for path in (ROOT / 'README.md', *ROOT.glob('Documentation/*.md'))]
    texts += [rdmafault(command, '--help').stdout for command in ('rule', 'run')]
    rules = [rule for text in texts for pattern in ("--rule '([^']*)'", r'rule add ([a-z][^#`\n]*)')
             for rule in re.findall(pattern, text)]
    assert len(rules) > 10
    for rule in rules:
        said = rdmafault('run', '--rule', rule, status=125).stderr
        contains(said, 'there is no command to run')
