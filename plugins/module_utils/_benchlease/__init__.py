"""The logic behind the modules, the command, the root helper and the supervisor. Nothing here imports Ansible."""
