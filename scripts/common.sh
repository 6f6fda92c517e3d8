# shellcheck shell=bash
# What the scripts share: strict mode, the project's root as the working folder, and installing what is missing.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
venv=$target/venv

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

update_package_lists() {
    [[ -n ${has_package_lists:-} ]] || as_root apt-get update -qq
    has_package_lists=1
}

install_packages() {
    command -v dpkg-query >/dev/null || fail "this needs Debian or Ubuntu; elsewhere, install the likes of: $*"
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    update_package_lists
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Enough to compile the workloads and run them on PoCL.
install_opencl() {
    install_packages gcc libc6-dev ocl-icd-libopencl1 ocl-icd-opencl-dev pocl-opencl-icd
}

install_python_packages() {
    cmp -s scripts/requirements.txt "$venv/requirements.txt" && return
    install_packages python3 python3-venv
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --only-binary :all: --requirement scripts/requirements.txt
    cp scripts/requirements.txt "$venv/requirements.txt"
}

# A Node.js that is there already is kept, since Debian's packages conflict with those of others.
install_node_packages() {
    command -v node >/dev/null || install_packages nodejs
    cmp -s package-lock.json node_modules/installed-lock.json && return
    command -v npm >/dev/null || install_packages npm
    npm ci --silent --ignore-scripts --no-audit --no-fund
    cp package-lock.json node_modules/installed-lock.json
}

install_chromium() {
    [[ -n ${KERNELSCOPE_TEST_CHROMIUM:-} ]] || command -v chromium chromium-browser google-chrome >/dev/null ||
        install_packages chromium fonts-dejavu-core
}

install_firefox() {
    [[ -n ${KERNELSCOPE_TEST_FIREFOX:-} ]] || command -v firefox-esr firefox >/dev/null ||
        install_packages firefox-esr fonts-dejavu-core
}

# Installing the package would start a server, so its programs are only unpacked, and put on the path.
install_prometheus() {
    local folder=$target/prometheus package
    PATH=$PATH:$folder/usr/bin
    command -v prometheus >/dev/null && command -v promtool >/dev/null && return
    update_package_lists
    mkdir -p "$folder"
    # Later releases have promtool in a package of its own.
    for package in prometheus promtool; do
        [[ ! -x $folder/usr/bin/$package ]] || continue
        (cd "$folder" && apt-get download -qq -o APT::Sandbox::User=root "$package")
        dpkg-deb --extract "$folder/$package"_*.deb "$folder"
    done
}

# create_conda_prefix NAME=VERSION [ARGUMENT...]: installs that package in target/conda/NAME-VERSION.
create_conda_prefix() {
    local prefix=$target/conda/${1/=/-}
    [[ ! -e $prefix/installed ]] || return 0
    command -v micromamba >/dev/null || fail "${1%%=*} is missing: install it, or micromamba to have it fetched"
    echo "Installing $1" >&2
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
    touch "$prefix/installed"
}

# install_from_conda_forge NAME=VERSION...: puts these on the path, without their dependencies.
install_from_conda_forge() {
    create_conda_prefix "$@" --no-deps
    PATH=$target/conda/${1/=/-}/bin:$PATH
}

# Debian 12's PoCL has no unified shared memory.
install_pocl_7() {
    [[ -n ${KERNELSCOPE_TEST_POCL_7:-} ]] || create_conda_prefix pocl-cpu=7.1
}

# Each CPython whose frames the agent reads. The system's libraries do for what the tests import.
install_pythons() {
    install_packages libffi8 libpython3-dev python3 zlib1g-dev
    [[ -z ${KERNELSCOPE_TEST_PYTHONS:-} ]] || return 0
    local version
    for version in 3.9 3.10 3.11 3.12 3.13 3.14; do
        create_conda_prefix "python=$version" --no-deps
    done
    for version in 3.13 3.14; do
        create_conda_prefix "python-freethreading=$version" "python=$version.*=*t" --no-deps
    done
}

# The CPU build, with OpenBLAS. PyPI's wheel needs 3 GB of CUDA libraries.
install_pytorch() {
    [[ -n ${KERNELSCOPE_TEST_PYTORCH:-} ]] || create_conda_prefix pytorch=2.13 'pytorch=*=cpu_generic*' python=3.12
}

# Later releases of Go have no pprof ready, and take a minute to build it.
install_pprof() {
    [[ -n ${KERNELSCOPE_TEST_GO:-} ]] || create_conda_prefix go=1.24.13 --no-deps
}

# The glibc that the wheel is for, with a libgcc_s that runs on it.
install_old_glibc() {
    old_glibc=2.28
    create_conda_prefix "sysroot_linux-64=$old_glibc" libgcc
    sysroot=$target/conda/sysroot_linux-64-$old_glibc/x86_64-conda-linux-gnu/sysroot
}

# Builds the project in the working folder. Arguments go to maturin.
build_wheel() {
    KERNELSCOPE_SYSROOT=$sysroot "$venv/bin/maturin" build --compatibility "manylinux_${old_glibc/./_}" "$@"
}

# What each script needs. They are here so that .ci/run can fetch it all while the tests compile.

install_for_tests() {
    install_opencl
    install_pocl_7
    install_pythons
    install_pytorch
    install_packages clinfo clpeak fish g++ man-db mount openmpi-bin openssl tmux util-linux valgrind zsh
    install_pprof
    install_prometheus
    install_python_packages
    install_node_packages
    install_chromium
    install_firefox
}

install_for_metal() {
    install_packages gcc gobjc jq libc6-dev libgnustep-base-dev
}

install_for_generate_cupti() {
    install_packages bindgen gcc libc6-dev
    install_python_packages
    local wheels=(nvidia-cuda-cupti==13.5.76 nvidia-cuda-runtime==13.5.76 nvidia-cuda-crt==13.5.79)
    cupti_headers=$target/cupti-${wheels[0]##*=}
    [[ -e $cupti_headers/installed ]] && return
    rm -rf "$cupti_headers"
    "$venv/bin/pip" install --quiet --no-deps --only-binary :all: --target "$cupti_headers" "${wheels[@]}"
    touch "$cupti_headers/installed"
}

install_for_lint() {
    install_opencl
    install_for_generate_cupti
    install_packages cppcheck shellcheck
    install_node_packages
    command -v actionlint >/dev/null || install_from_conda_forge actionlint=1.7.12
}

install_for_check_install() {
    install_opencl
    install_packages binutils git jq patchelf
    install_old_glibc
    install_python_packages
}

has_rust_target() { compgen -G "$(rustc --print target-libdir --target "$1")/libstd-*" >/dev/null; }

install_rust_target() {
    has_rust_target "$1" && return
    command -v rustup >/dev/null && rustup target add "$1" && has_rust_target "$1" && return
    command -v micromamba >/dev/null ||
        fail "Rust's library for $1 is missing: make \`rustup target add $1\` work, or install micromamba"
    # A library suits only the compiler that built it, so conda-forge's comes with its own.
    local version=1.96.0
    install_from_conda_forge "rust=$version" "rust-std-$(rustc --print host-tuple)=$version" "rust-std-$1=$version"
}

# The workspace's dev profile as a file for Cargo's --config, less what the environment sets, which it would override.
dev_profile() {
    awk '/^\[/ { is_dev = /^\[profile\.dev[].]/ }
        { variable = "CARGO_PROFILE_DEV_" toupper($1); gsub("-", "_", variable) }
        is_dev && !(variable in ENVIRON)' Cargo.toml
}
