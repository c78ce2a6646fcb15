#!/usr/bin/env bash
# Builds and runs applications against an installed copy of cgc that has been moved.
# usage: tests/package/run.sh BUILD_FOLDER | INSTALL_FOLDER
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
given=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export CGC_CACHE_DIR=$work/cache
unset MAKEFLAGS

fail() { echo "FAILED: $*" >&2; exit 1; }
quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log"; fail "$*"; }; }
# expect TEXT COMMAND...
expect() {
    local output
    output=$("${@:2}" 2>&1) || true
    [[ $output == *"$1"* ]] || fail "${*:2} printed '$output', not '$1'"
    echo "ok: $1"
}
have() { command -v "$1" >/dev/null || { echo "skipped, no $1: $2"; return 1; }; }
# build SOURCE FOLDER OPTION...
build() {
    quietly cmake -S "$1" -B "$2" -DCMAKE_PREFIX_PATH="$prefix" "${@:3}"
    quietly cmake --build "$2"
}

if [[ -f $given/cmake_install.cmake ]]; then
    quietly cmake --install "$given" --prefix installed
    # Building it again would take minutes.
    quietly cmake -S "$checkout/tests/package" -B fetched -DCGC_CHECKOUT="$checkout"
    echo "ok: configures under FetchContent"
else
    cp -a "$given" installed
fi
prefix="$work/moved cgc"
mv installed "$prefix"

build "$checkout/examples/jit_app" jit
expect "168 primes up to 1000" jit/jit_app
entries=$(ls -i cache/graphs)
expect "168 primes up to 1000" jit/jit_app
[[ $entries && $entries == "$(ls -i cache/graphs)" ]] || fail "the embedded source was compiled twice"
build "$checkout/examples/embedded_app" embedded -DCMAKE_CXX_STANDARD=17 -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
! grep -q '++20' embedded/compile_commands.json || fail "C++17 was asked for"
printf '#include "%s"\n' "$prefix"/include/cgc/*.hpp embedded/cgc/*/*.hpp >headers.cpp
quietly c++ -std=c++17 -Wall -Wextra -Wpedantic -Wno-overlength-strings -Werror -fsyntax-only -I"$prefix/include" headers.cpp
if [[ $(jit/jit_app) == *"on CPU" ]]; then
    echo "skipped, no GPU: the results of embedded_app"
    [[ $(embedded/embedded_app 2>&1 || true) =~ "no CUDA driver"|"no GPU"|"too old" ]] || fail "no word on the driver"
else
    expect $'12 peaks above 0.25\n4 peaks above 0.75' embedded/embedded_app
fi
[[ ! $(ldd embedded/embedded_app) =~ libcgc|libcuda|libnvrtc ]] || fail "embedded_app needs more than the driver"
strip embedded/embedded_app
echo "embedded_app, stripped: $(stat -c %s embedded/embedded_app) bytes"

echo 'import "cgc/cub.cg"; graph g(inout int keys[4]) { cub_sort_i32(4, keys, false); }' >sorted.cg
# A copy of the tree shares the cache, and has files of the same sizes and times.
cp -a "$prefix" copied
for tree in "$work/copied" "$prefix"; do
    quietly "$tree/bin/cgc" sorted.cg -MF sorted.d
    expect "${tree// /\\ }/lib/cgc/imports/cgc/cub.cg" cat sorted.d
done
rm -r copied

if have mpirun "the halo exchange"; then
    build "$checkout/examples/halo_exchange" halo
    ranks() { timeout 300 mpirun -n "$1" halo/halo_exchange 13 37 6; }
    # Open MPI needs these as root, and for more ranks than cores.
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    alone=$(ranks 1)
    [[ $alone == hottest* ]] || fail "one rank printed '$alone'"
    expect "$alone" ranks 2
    expect "$alone" ranks 3
fi

for generator in ninja:Ninja "make:Unix Makefiles"; do
    have "${generator%:*}" "rebuilding after an edit" || continue
    project="$work/${generator%:*} project, a=b"
    cp -r "$checkout/tests/package" "$project"
    cd "$project"
    mkdir "more, odd: headers"
    echo "#define OFFSET 0" >"more, odd: headers/offset.h"
    CGC_CACHE_BYTES=0 build . "a build" -G "${generator#*:}"
    cp "a build/cgc/moving/moving.cg.hpp" "$work/${generator%:*}.hpp"
    expect "50 50 5 0; 80 50 3 0; 80 50 3 3; graph 'other' differs at parameter 'n'" "a build/typed"
    touch "more, odd: headers/unrelated.h"
    [[ $(cmake --build "a build") != *"Compiling graph"* ]] || fail "the graph was compiled again for nothing"
    echo "#define OFFSET 1" >"more, odd: headers/offset.h"
    quietly cmake --build "a build"
    expect "51 51 5 0; 82 51 3 0; 83 51 3 3;" "a build/typed"
    [[ -s "a build/cgc/here/here.cg.hpp" ]] || fail "no graph was compiled for the native architecture"
    # The schedule is missing at first, then tuned, then damaged.
    tuned="a build/cgc/tuned/tuned.cg.hpp"
    quietly "$prefix/bin/cgc" tune typed.cg k=2 --graph other -I "more, odd: headers" --device cpu --seconds 0.001 \
        -o "other [1].schedule"
    output=$(cmake --build "a build" 2>&1)
    [[ -s $tuned && $output == *"Compiling graph tuned"* && $output != *"isn't used"* ]] || fail "new schedule: $output"
    echo "choose threads 128" >>"other [1].schedule"
    expect "this schedule isn't used: it is damaged" cmake --build "a build"
    cd "$work"
done
expect "no component 'kettle'" cmake -S "$checkout/tests/package" -B unknown -DCMAKE_PREFIX_PATH="$prefix" \
    -DMORE_COMPONENTS=kettle
[[ ! -f ninja.hpp || ! -f make.hpp ]] || cmp ninja.hpp make.hpp || fail "one input gave different bytes"

if have pkg-config "the C program"; then
    # pkg-config's output is split at spaces.
    mv "$prefix" plain
    read -ra flags < <(PKG_CONFIG_PATH=$work/plain/lib/pkgconfig pkg-config --cflags --libs cgc-jit)
    quietly cc -std=c99 -Wall -Wextra -Wpedantic -Werror "$checkout/tests/package/cached.c" "${flags[@]}" -o cached
    graph=$checkout/examples/embedded_app/peaks.cg
    expect "can't read 'missing.cg'" ./cached missing.cg
    started=()
    for _ in 1 2 3; do
        expect "n=77" ./cached "$graph" &
        started+=($!)
    done
    for process in "${started[@]}"; do wait "$process"; done
    expect "n=77 cached" ./cached "$graph"
    if llvm=$(/sbin/ldconfig -p | awk '/libLLVM/ { found = $NF } END { print found; exit !found }'); then
        expect "n=77 compiled" env LD_PRELOAD="$llvm" CGC_CACHE_BYTES=0 ./cached "$graph"
    else
        echo "skipped, no libLLVM: compiling beside another LLVM"
    fi
    read -ra flags < <(PKG_CONFIG_PATH=$work/plain/lib/pkgconfig pkg-config --cflags --libs cgc-cpu cgc-jit)
    quietly c++ -std=c++20 "$checkout/examples/jit_app/main.cpp" "${flags[@]}" -o primes
    expect "25 primes up to 100," ./primes 100
    for linked in "cgc-libraries:-1 2 3 7" "cgc:link cgc::libraries"; do
        read -ra flags < <(PKG_CONFIG_PATH=$work/plain/lib/pkgconfig pkg-config --cflags --libs "${linked%%:*}" cgc-cpu)
        quietly cc -std=c99 -Wall -Wextra -Wpedantic -Werror "$checkout/tests/package/sorted.c" "${flags[@]}" -o sorted
        expect "${linked#*:}" ./sorted sorted.cgb
    done
fi
