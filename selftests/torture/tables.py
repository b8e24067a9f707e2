# SPDX-License-Identifier: GPL-2.0
"""What the module offers, read from its own tables, so that the torture cannot forget an entry."""

import re

from lib.shell import ROOT


def _rows(name):
    """Returns the name of each row, with the text between its ID and that name."""
    table = (ROOT / f'module/core/rule/{name}_table.h').read_text()
    return {word: before for before, word in
            re.findall(rf'^RF_{name.upper()}\(\w+,([^"]*)"([^"]+)"', table, re.M)}


OPTIONS, SELECTORS = list(_rows('option')), list(_rows('selector'))
# Each is an action on one plane, such as "drop at wire".
ACTIONS = [f'{action} at {plane}' for action, functions in _rows('action').items()
           for plane, function in zip(('wire', 'verbs'), functions.split(','))
           if function.strip() != 'NULL']
_COMMANDS = re.findall(r'^\tRDMAFAULT_CMD_(\w+),', (ROOT / 'uapi/rdmafault.h').read_text(), re.M)
NETLINK_REQUESTS = [number for number, name in enumerate(_COMMANDS) if '_GET' in name]

# An option or an opcode may have the name of an action. The action stands before its options.
_ACTION = re.compile(rf'(?<!opcode) ({"|".join(_rows("action"))})(?= |$) ?(\S*)')


def fault_of(rule):
    """Returns the rule's entry of ACTIONS, and the verb or event that it names, or ''."""
    action, argument = _ACTION.search(f' {rule}').groups()
    is_verbs = 'at verbs' in rule or f'{action} at wire' not in ACTIONS
    return (f'{action} at {"verbs" if is_verbs else "wire"}',
            argument if action in ('fail', 'stall', 'event') else '')
