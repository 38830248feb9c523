#!/usr/bin/env bash
# Unpacks Debian's Slurm into .venv/slurm for the tests. Installing it would start its daemons on this machine.
set -euo pipefail
target=$(realpath -m "$(dirname "$0")/../../.venv/slurm")
packages=(slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge libpmix-dev)
downloads=$(mktemp -d)
trap 'rm -rf "$downloads"' EXIT
mkdir "$downloads/partial"
apt-get update --quiet
apt-get install --quiet --yes --no-install-recommends --reinstall --download-only \
  -o "Dir::Cache::Archives=$downloads" -o APT::Sandbox::User=root "${packages[@]}"
mkdir -p "$target"
for package in "$downloads"/*.deb; do
  dpkg --extract "$package" "$target"
done
# The packages make these links as they are installed.
for daemon in slurmctld slurmd slurmstepd; do
  [ ! -e "$target/usr/sbin/$daemon-wlm" ] || ln -sf "$daemon-wlm" "$target/usr/sbin/$daemon"
done
