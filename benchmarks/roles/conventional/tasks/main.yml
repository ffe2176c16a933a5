---
# The baseline: a helper, a command, sudoers and a unit, installed the usual way, one task for each.
- name: Install packages
  ansible.builtin.apt:
    name: [sudo, python3]

- name: Add the group
  ansible.builtin.group:
    name: conventional

- name: Add the user to it
  ansible.builtin.user:
    name: alice
    groups: [conventional]
    append: true

- name: Make the code's directory
  ansible.builtin.file:
    path: /usr/lib/conventional
    state: directory
    mode: "0755"

- name: Make the state's directory
  ansible.builtin.file:
    path: /var/lib/conventional
    state: directory
    mode: "0700"

- name: Install the helper
  ansible.builtin.copy:
    dest: /usr/lib/conventional/helper
    content: "#!/bin/sh\n"
    mode: "0755"

- name: Install the command
  ansible.builtin.copy:
    dest: /usr/local/bin/conventional
    content: "#!/bin/sh\n"
    mode: "0755"

- name: Write the configuration
  ansible.builtin.copy:
    dest: /etc/conventional.json
    content: "{{ lease_confine_targets | to_nice_json }}"
    mode: "0644"

- name: Write the sudoers entry
  ansible.builtin.copy:
    dest: /etc/sudoers.d/conventional
    content: "%conventional ALL = (root) NOPASSWD: /usr/lib/conventional/helper\n"
    mode: "0440"
    validate: visudo -cf %s

- name: Write the unit
  ansible.builtin.copy:
    dest: /etc/systemd/system/conventional.service
    content: |
      [Service]
      Type=oneshot
      RemainAfterExit=yes
      ExecStart=/usr/lib/conventional/helper
      [Install]
      WantedBy=multi-user.target
    mode: "0644"

- name: Enable and start it
  ansible.builtin.systemd_service:
    name: conventional
    enabled: true
    state: started

- name: Check the helper
  ansible.builtin.command: /usr/lib/conventional/helper
  changed_when: false
