# SPDX-License-Identifier: GPL-2.0
---
- name: Make a folder for the run
  ansible.builtin.tempfile:
    prefix: rdmafault.
    state: directory
  register: rdmafault_folder

- name: Copy the scenario
  ansible.builtin.copy:
    src: "{{ rdmafault_scenario if rdmafault_scenario is abs else
             lookup('env', 'PWD') ~ '/' ~ rdmafault_scenario }}"
    dest: "{{ rdmafault_folder.path }}/scenario/"
    mode: "0600"
  register: rdmafault_copy
  when: rdmafault_scenario is search('[./]')

- name: Put its command line together
  ansible.builtin.set_fact:
    rdmafault_run: >-
      {{ [rdmafault_prefix ~ '/rdmafault', 'scenario', 'run',
          rdmafault_copy.dest | default(rdmafault_scenario), '--host', inventory_hostname]
         + (['--set='] | product(rdmafault_parameters.items() | map('join', '=')) | map('join') | list)
         + (['--no-faults'] if rdmafault_no_faults | bool else [])
         + ([rdmafault_selectors] if rdmafault_selectors else []) }}
    rdmafault_tail: "{{ ['--', 'sh', '-c', rdmafault_command] if rdmafault_command else [] }}"

- name: Have it checked by the host that is to run it
  ansible.builtin.shell:
    cmd: "{{ (rdmafault_run + ['--dry-run', '--json'] + rdmafault_tail) | map('quote') | join(' ') }}"
  register: rdmafault_dry_run
  changed_when: false
