# SPDX-License-Identifier: GPL-2.0
---
- name: Copy the controller and the preload library
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: "{{ rdmafault_prefix }}/"
    mode: "0755"
  loop:
    - "{{ rdmafault_build }}/userspace/rdmafault"
    - "{{ rdmafault_build }}/userspace/librdmafault.so"

- name: See whether it has its libraries
  ansible.builtin.command:
    argv: ["{{ rdmafault_prefix }}/rdmafault", --help]
  register: rdmafault_probe
  changed_when: false
  failed_when: false

- name: Install them
  ansible.builtin.package:
    name: "{{ rdmafault_packages }}"
  when: rdmafault_probe.rc != 0

- name: Copy the module
  ansible.builtin.copy:
    src: "{{ rdmafault_module }}"
    dest: "{{ rdmafault_prefix }}/rdmafault.ko"
    mode: "0644"
  when: rdmafault_module | length > 0

# One that is loaded stays: it may hold somebody's rules and counts.
- name: Load it
  ansible.builtin.shell:
    cmd: modprobe ib_core && insmod {{ rdmafault_prefix | quote }}/rdmafault.ko
    creates: /sys/module/rdmafault
  when: rdmafault_module | length > 0
