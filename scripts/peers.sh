#!/bin/bash
# Installs into .tools/ the other people's programs and data that tests compare pinring with. It skips what is there.
# It needs Debian's package lists and micromamba. Afterwards `. .tools/peers.env` tells the tests where they are.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
mkdir -p "$tools"

# Unpacked and not installed, since Prometheus and the dictionary would each start a service.
if [ ! -d "$tools/debian" ]; then
  folder=$(mktemp -d -p "$tools")
  promtool=prometheus
  if apt-cache show promtool 2>/dev/null | grep -q '^Filename'; then promtool=promtool; fi
  (cd "$folder" && apt-get -qq download $promtool dict-gcide fortunes-{de,ru,zh} 2>/dev/null)
  for package in "$folder"/*.deb; do dpkg -x "$package" "$folder/all"; done
  mv "$folder/all" "$tools/debian"
  rm -r "$folder"
fi

# conda-forge has a build of PyTorch without CUDA, which is a fifth of the size.
scripts/tools.sh python
pip=("$tools/python/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore)
if [ ! -d "$tools/python/silero" ]; then
  "${pip[@]}" sentence-transformers==6.0.1 transformers==5.24.1 onnx==1.24.0 'tritonclient[http]==2.76.0'
  "${pip[@]}" --no-deps --target "$tools/python/silero" silero-vad==6.3
fi

cat >"$tools/peers.env" <<END
export PINRING_TEST_PYTHON='$tools/python/bin/python' PINRING_TEXT_CORPUS='$tools/debian/usr/share'
export PINRING_SILERO_VAD='$tools/python/silero/silero_vad/data/silero_vad.onnx'
END
