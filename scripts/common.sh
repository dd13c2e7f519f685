# Sourced by the other scripts. They all work from the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs those of the Debian packages that are missing.
install_packages() {
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "Without apt-get, install the equivalents of ${missing[*]} and use CMake directly." >&2
    return 1
  fi
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

build_folder=build

configure() {
  cmake -S . -B "$build_folder" --log-level=WARNING ${CI:+-DQFUSE_WARNINGS_AS_ERRORS=ON} "$@"
}

# Takes CMake's options for building, such as --target.
build() {
  cmake --build "$build_folder" --parallel "$(nproc)" "$@"
}
