#!/bin/bash
# Installs into .tools/ what the full tests and a portable tarball need. It skips what is there.
# Usage: scripts/tools.sh [NAME...]
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A packages=(
  [node]='nodejs=24'
  [cuda]='cuda-version=13.0 cuda-nvrtc cuda-cudart-dev'
  [python]='python=3.11 pytorch-cpu=2.13 pip'
  [linux-x64]='gxx_impl_linux-64=14 sysroot_linux-64=2.28'
  [linux-arm64]='gxx_impl_linux-aarch64=14 sysroot_linux-aarch64=2.28'
  [bun-arm64]="@oven/bun-linux-aarch64@$(node -p "require('./dev/tests/package.json').devDependencies.bun")"
)

from_conda() {
  command -v micromamba >/dev/null || { echo "Install micromamba, which fetches $2 from conda-forge." >&2; exit 1; }
  # shellcheck disable=SC2086
  micromamba create --yes --quiet --prefix "$1" --override-channels -c conda-forge $2
}

# Unpacked, since npm refuses to install another platform's package.
from_npm() {
  mkdir -p "$1"
  (cd "$1" && tar -xzf "$(npm pack --silent "$2")" --strip-components 1 && rm ./*.tgz)
}

[ $# -gt 0 ] || set -- node cuda linux-x64 linux-arm64 bun-arm64
for name in "$@"; do
  [ -v "packages[$name]" ] || { echo "There is no tool '$name'. Choose from: ${!packages[*]}" >&2; exit 2; }
  prefix="$PWD/.tools/$name"
  [ "$(cat "$prefix/.packages" 2>/dev/null)" != "${packages[$name]}" ] || continue
  rm -rf "$prefix"
  if [ "$name" = bun-arm64 ]; then from_npm "$prefix" "${packages[$name]}"; else from_conda "$prefix" "${packages[$name]}"; fi
  echo "${packages[$name]}" >"$prefix/.packages"
done
