#!/bin/bash
# Installs into .tools/ what the full tests and a portable tarball need, from conda-forge. It skips what is there.
# Usage: scripts/tools.sh [NAME...]
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A packages=(
  [node]='nodejs=24'
  [cuda]='cuda-version=13.0 cuda-nvrtc cuda-cudart-dev'
  [linux-x64]='gxx_impl_linux-64=14 sysroot_linux-64=2.28'
  [linux-arm64]='gxx_impl_linux-aarch64=14 sysroot_linux-aarch64=2.28'
  [node-arm64]='--platform linux-aarch64 nodejs=20'
)

[ $# -gt 0 ] || set -- node cuda linux-x64 linux-arm64 node-arm64
for name in "$@"; do
  [ -v "packages[$name]" ] || { echo "There is no tool '$name'. Choose from: ${!packages[*]}" >&2; exit 2; }
  prefix="$PWD/.tools/$name"
  [ "$(cat "$prefix/.packages" 2>/dev/null)" != "${packages[$name]}" ] || continue
  command -v micromamba >/dev/null || { echo "Install micromamba, which fetches $name from conda-forge." >&2; exit 1; }
  rm -rf "$prefix"
  # The solver cannot see the glibc of another platform.
  # shellcheck disable=SC2086
  CONDA_OVERRIDE_GLIBC=2.28 micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge ${packages[$name]}
  echo "${packages[$name]}" >"$prefix/.packages"
done
