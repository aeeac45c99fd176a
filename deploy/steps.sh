# shellcheck shell=bash
# What the project needs on Debian 12, and the steps that its scripts share. Sourcing this file
# moves to the project's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

BUILD_PACKAGES=(
    cmake g++ gcc ninja-build pkg-config
    libcjson-dev libcsv-dev libglib2.0-dev libxxhash-dev
    libfarmhash-dev libisal-dev libpcre2-dev libsodium-dev
    libopenmpi-dev openmpi-bin
    libgrpc-dev libprotobuf-c-dev protobuf-c-compiler
    libzstd-dev llvm-19-dev zlib1g-dev
)
# shellcheck disable=SC2034 # the scripts choose among these
{
    PYTHON_PACKAGES=(python3-venv)
    TEST_PACKAGES=(check dataset-fashion-mnist iproute2 openssl time "${PYTHON_PACKAGES[@]}")
    ARCHIVE_PACKAGES=(xz-utils "${TEST_PACKAGES[@]}")
    TEST_PACKAGES+=(dpkg-dev file gfortran git groff-base) # for libshoal's users and packages
    LINT_PACKAGES=(check clang-format-14 clang-tidy-14 shellcheck "${PYTHON_PACKAGES[@]}")
    VENV=${SHOAL_VENV:-$PWD/build/venv}
}
CORES=$(nproc)

announce() {
    printf '\n== %s (%d s)\n' "$1" "$SECONDS"
}

apt_get() {
    local as_root=()
    if ((EUID != 0)); then
        as_root=(sudo)
    fi
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "$@"
}

# install_packages [PACKAGE]...: installs those that are missing, of these and the build's.
install_packages() {
    local package missing=()
    for package in "${BUILD_PACKAGES[@]}" "$@"; do
        if [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
            missing+=("$package")
        fi
    done
    if ((${#missing[@]} > 0)); then
        announce "Installing ${missing[*]}"
        apt_get update
        apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
    fi
}

# install_python FOLDER REQUIREMENTS: makes a virtual environment, or brings it up to date.
install_python() {
    if [[ ! -x $1/bin/pip ]]; then
        /usr/bin/python3 -m venv "$1"
    fi
    "$1/bin/pip" install --quiet --requirement "$2"
}

# build FOLDER TARGET [CMAKE_OPTION]...
build() {
    announce "Building $2 in $1"
    CMAKE_GENERATOR=Ninja cmake -B "$1" --log-level=WARNING "${@:3}"
    cmake --build "$1" --parallel "$CORES" --target "$2"
}

# build_with_python FOLDER REQUIREMENTS BUILD_ARGUMENT...: downloads while the compiler works.
build_with_python() {
    install_python "$1" "$2" &
    local download=$!
    trap wait EXIT
    build "${@:3}"
    wait "$download"
}

# run_suites FOLDER [CTEST_OPTION]...: the Check suites of a build.
run_suites() {
    announce "Running the Check suites in $1"
    ctest --test-dir "$1" --parallel "$CORES" --output-on-failure --no-tests=error --timeout 300 \
        "${@:2}"
}
