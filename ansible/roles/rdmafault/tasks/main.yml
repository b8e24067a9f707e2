# SPDX-License-Identifier: GPL-2.0
---
# This comes first, so that an earlier passing report cannot survive a failure of this run.
# The controller overwrites a file only if it is one of its own reports.
- name: Report every host as missing, until it has run
  delegate_to: localhost
  become: false
  run_once: true
  block:
    - name: Create the report directory
      ansible.builtin.command:
        argv: [mkdir, -p, --, "{{ rdmafault_reports }}"]
        creates: "{{ rdmafault_reports }}"

    - name: Remove the hosts' earlier reports
      ansible.builtin.file:
        path: "{{ rdmafault_reports }}/per-host"
        state: absent

    - name: Replace the merged reports
      ansible.builtin.command:
        argv: "{{ rdmafault_merge }}"
      register: rdmafault_missing
      changed_when: true
      failed_when: rdmafault_missing.rc != 3

- name: Require a scenario
  ansible.builtin.assert:
    that: rdmafault_scenario | length > 0
    fail_msg: Set rdmafault_scenario to a name from the catalogue, or to a file.
    quiet: true

- name: Install rdmafault
  ansible.builtin.import_tasks: install.yml
  when: rdmafault_install | bool

# From here on, hosts get only short shell commands, so that they start together and
# can still answer while the faults slow them down.
- name: Prepare the hosts
  ansible.builtin.import_tasks: prepare.yml

- name: Run the scenario, and always remove its rules
  block:
    - name: Start the run
      ansible.builtin.import_tasks: start.yml

    - name: Wait for the run
      ansible.builtin.include_tasks: wait.yml
  always:
    - name: Finish the run
      ansible.builtin.import_tasks: finish.yml
