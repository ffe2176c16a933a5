"""The collection's version. scripts/set-version.sh writes it, since Ansible sends no galaxy.yml to a bench."""

VERSION = "0.7.0"
