# `./dev wheel`. It is sourced by ./dev, whose variables and functions it uses.
# shellcheck shell=bash disable=SC2154

stage=$root/build/wheel
licences=$stage/graphkiln/licenses
manylinux=$root/build/manylinux

# The Debian packages that are compiled into either wheel, and what the portable one takes of them.
compiled_in=(libcli11-dev libflatbuffers-dev libfmt-dev libprotozero-dev libstb-dev libxxhash-dev
  nlohmann-json3-dev opencl-c-headers)
debian_headers=(CL CLI flatbuffers fmt nlohmann protozero stb xxhash.h)
# The other packages whose code is in a wheel: LLVM, and the libraries that auditwheel copies in.
debian_libraries=(llvm-19-dev libbz2-1.0 libexif12 libhwloc15 libisal2 libre2-9 libsnappy1v5
  libssl3 libudev1 libzip4 libzstd1)
conda_libraries=(llvmdev bzip2 isa-l libexif libhwloc libiconv liblzma libxml2-16 libzip openssl re2
  snappy zstd)
# Each has a module in the portable wheel. The last has the stable ABI, and so serves all later ones.
pythons=(3.10 3.11 3.12)

copy_debian_licences() {
  local package
  for package in "$@"; do
    cp "/usr/share/doc/$package/copyright" "$licences/$package.txt"
  done
}

copy_conda_licences() {
  local package
  for package in "$@"; do
    cp -r "$(conda_licences_of "$manylinux/tools" "$package")" "$licences/$package"
  done
}

copy_common_licences() {
  local nanobind
  mkdir -p "$licences"
  copy_debian_licences "${compiled_in[@]}"
  cp /usr/share/common-licenses/Apache-2.0 "$licences/Apache-2.0.txt"  # for LLVM and OpenSSL
  cp /usr/share/common-licenses/LGPL-2.1 "$licences/LGPL-2.1.txt"  # for libexif and libudev
  nanobind=$(dirname "$("$python" -m nanobind --include_dir)")
  cp "$nanobind"-*.dist-info/licenses/LICENSE "$licences/nanobind.txt"
  # nanobind's hash table has its licence only as the first comment of its header.
  sed '\|\*/|q' "$nanobind/ext/robin_map/include/tsl/robin_map.h" >"$licences/robin_map.txt"
}

# Takes a folder, and then what it is to hold. It is made again if that has changed.
need_conda_packages() {
  local folder=$manylinux/$1
  shift
  [[ -f $folder/asked && $(<"$folder/asked") == "$*" ]] && return
  say "installing with micromamba into ${folder#"$root"/}: $*"
  rm -rf "$folder"
  micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >&2
  echo "$*" >"$folder/asked"
}

need_manylinux_tools() {
  local packages family=linux-64 header
  [[ $(uname -m) == x86_64 ]] || family=linux-$(uname -m)
  mapfile -t packages < <(grep -v '^#' "$root/requirements/conda.txt")
  # hwloc links libxml2, whose usual build would bring over 30 MB of ICU into the wheel.
  MAMBA_PINNED_PACKAGES='icu<0.0a0' need_conda_packages tools "${packages[@]}" \
    "sysroot_$family=2.28" "libgcc-devel_$family=14" "libstdcxx-devel_$family=14"
  # Debian's own, so that the wheel has the versions that the tests ran with.
  for header in "${debian_headers[@]}"; do
    ln -sfn "/usr/include/$header" "$manylinux/tools/include/$header"
  done
  ln -sf /usr/lib/*/libstb.a "$manylinux/tools/lib"
}

stage_portable() {
  local version cmake=$manylinux/tools/bin/cmake
  need_manylinux_tools
  need_onnxruntime_headers
  for version in "${pythons[@]}"; do
    need_conda_packages "python$version" "python=$version"
    "$cmake" -S "$root" --preset manylinux -U 'Python_*' -U '_Python_*' -U 'NB_*' \
      -D "Python_EXECUTABLE=$manylinux/python$version/bin/python" \
      -D "ONNXRUNTIME_INCLUDE_DIR=$onnxruntime/include" \
      -D "nanobind_DIR=$("$python" -m nanobind --cmake_dir)" >&2
    "$cmake" --build "$manylinux/build" --parallel "$(nproc)" >&2
    "$cmake" --install "$manylinux/build" --component python --prefix "$stage" --strip >&2
  done
  copy_conda_licences "${conda_libraries[@]}"
  cp -r "$manylinux/tools/share/licenses/libstdc++" "$licences"
  cp "$onnxruntime/LICENSE" "$licences/onnxruntime.txt"
}

# The binaries of build/dev, so that the wheel holds the very code that the tests ran.
stage_for_this_system() {
  compile graphkiln
  compile graphkiln_python
  cmake --install "$build" --component python --prefix "$stage" --strip >&2
  copy_debian_licences "${debian_libraries[@]}"
  [[ ! -f $onnxruntime/LICENSE ]] || cp "$onnxruntime/LICENSE" "$licences/onnxruntime.txt"
}

# Its arguments are further settings of scikit-build-core.
pack() {
  local settings=(wheel.cmake=false wheel.platlib=true
    wheel.force-include.build/wheel/graphkiln=graphkiln "$@")
  "$python" -m pip wheel "$root" --wheel-dir "$stage" --no-deps --no-build-isolation --quiet \
    "${settings[@]/#/--config-settings=}" >&2
}

# Copies in the shared libraries, and checks the tag.
repair() {
  PATH=$root/.venv/bin:$PATH auditwheel repair "$stage"/*.whl --wheel-dir "$stage/repaired" "$@" >&2
}

wheel() {
  (($# <= 1)) || misused "wheel takes only a folder"
  local folder=${1:-$root/dist}
  need_system_packages "${build_packages[@]}"
  need_python_packages build
  need_python_packages wheel
  rm -rf "$stage"
  copy_common_licences
  if command -v micromamba >/dev/null; then
    stage_portable
    pack "wheel.py-api=cp${pythons[0]/./}"
    AUDITWHEEL_LD_LIBRARY_PATH=$manylinux/tools/lib repair --only-plat --plat "manylinux_2_28_$(uname -m)"
  else
    say "micromamba is missing, so this wheel needs this system's glibc or a later one, and its Python"
    stage_for_this_system
    pack
    repair
  fi
  mkdir -p "$folder"
  cp "$stage"/repaired/*.whl "$folder"
  echo "$folder/$(basename "$stage"/repaired/*.whl)"
}
