# `./dev gpu-archive`. It is sourced by ./dev, whose variables and functions it uses.
# shellcheck shell=bash disable=SC2154

# Takes a program and a folder. glibc and libstdc++ must be the machine's own, as its drivers use them.
copy_libraries_of() {
  ldd "$1" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|stdc\+\+|gcc_s)\./ { print $3 }' |
    xargs cp --dereference --target-directory "$2"
}

# Takes nothing, or a program that checks recorded cases and then sets of them.
gpu_archive() {
  (($# != 1)) || misused "gpu-archive takes a checker and sets of cases, or nothing"
  local name=graphkiln-gpu-check limit=50000000 made
  local folder=$root/build/$name archive=$root/dist/$name.tar.xz
  local programs=$folder/build/dev
  made=$("$root/dev" wheel)
  compile gpu_test
  rm -rf "$folder"
  # Laid out as the repository is, so that bench/ finds what it needs.
  mkdir -p "$programs/tests/lib"
  "$python" -m zipfile --extract "$made" "$folder"
  chmod +x "$folder"/graphkiln/bin/* "$folder"/graphkiln/lib*/graphkiln-self-test
  ln -s ../../graphkiln/bin/graphkiln "$programs"
  strip -o "$programs/tests/gpu_test" "$build/tests/gpu_test"
  copy_libraries_of "$build/tests/gpu_test" "$programs/tests/lib"
  (cd "$root" && find bench tests -name '*.py' -exec cp --parents -t "$folder" pytest.ini {} +)
  cp "$root/docs/gpu-check.md" "$folder/README.md"
  if (($#)); then
    mkdir "$folder/cases"
    cp "$1" "$folder/cases/check.py"
    cp -r "${@:2}" "$folder/cases"
  fi
  XZ_OPT=-T0 tar --create --xz --file "$archive" --directory "$root/build" "$name"
  if (($(stat --format %s "$archive") > limit)); then
    say "$archive is over $((limit / 1000000)) MB; name fewer sets of cases"
    exit 1
  fi
  echo "$archive"
}
