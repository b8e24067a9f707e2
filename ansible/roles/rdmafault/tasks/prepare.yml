# SPDX-License-Identifier: GPL-2.0
---
- name: Create a temporary directory for the run
  ansible.builtin.raw: mktemp -d -t rdmafault.XXXXXXXX
  register: rdmafault_mktemp

- name: Record the paths of the directory and the scenario
  ansible.builtin.set_fact:
    rdmafault_enter: cd {{ rdmafault_mktemp.stdout_lines | last | quote }}
    rdmafault_file: "{{ 'scenario/' ~ rdmafault_scenario | basename if rdmafault_scenario is search('[./]') else '' }}"

- name: Copy the scenario
  ansible.builtin.raw: >-
    {{ rdmafault_enter }} && mkdir scenario &&
    echo {{ lookup('file', [lookup('env', 'PWD'), rdmafault_scenario] | path_join, lstrip=false)
            | b64encode }} | base64 -d > {{ rdmafault_file | quote }}
  when: rdmafault_file | length > 0

- name: Build the scenario's command line
  ansible.builtin.set_fact:
    rdmafault_run: >-
      {{ [rdmafault_prefix ~ '/rdmafault', 'scenario', 'run',
          rdmafault_file or rdmafault_scenario, '--host', inventory_hostname]
         + (['--set='] | product(rdmafault_parameters.items() | map('join', '=')) | map('join') | list)
         + (['--no-faults'] if rdmafault_no_faults | bool else [])
         + ([rdmafault_selectors] if rdmafault_selectors else []) }}
    rdmafault_tail: "{{ ['--', 'sh', '-c', rdmafault_command] if rdmafault_command else [] }}"

- name: Check the scenario with a dry run on each host
  ansible.builtin.raw: >-
    {{ rdmafault_enter }} &&
    {{ (rdmafault_run + ['--dry-run', '--json'] + rdmafault_tail) | map('quote') | join(' ') }}
  register: rdmafault_dry_run
  changed_when: false
  failed_when: rdmafault_dry_run.rc not in ([0] if rdmafault_require_qps | bool else [0, 3])
