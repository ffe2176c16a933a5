---
- name: Run the collection's playbook
  ansible.builtin.import_playbook: benchlease.confine.site
