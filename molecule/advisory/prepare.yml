---
- name: Take away what the guard is pinned in
  hosts: benches
  gather_facts: false
  tasks:
    - name: Unmount the bpffs
      ansible.builtin.command: umount /sys/fs/bpf
      changed_when: true
