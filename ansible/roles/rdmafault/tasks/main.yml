# SPDX-License-Identifier: GPL-2.0
---
# This comes first, so that no earlier run's pass outlasts a failure of this one. The
# controller replaces only its own reports.
- name: Report every host as missing, until it has run
  delegate_to: localhost
  become: false
  run_once: true
  block:
    - name: Make the reports' folder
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

- name: Install
  ansible.builtin.import_tasks: install.yml
  when: rdmafault_install | bool

# From here on, hosts get only short shell commands: they start together, and still
# answer while their faults have them struggling.
- name: Prepare
  ansible.builtin.import_tasks: prepare.yml

- name: Run, and leave nothing armed
  block:
    - name: Start
      ansible.builtin.import_tasks: start.yml

    - name: Watch
      ansible.builtin.include_tasks: watch.yml
  always:
    - name: Finish
      ansible.builtin.import_tasks: finish.yml
