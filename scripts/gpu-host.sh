#!/usr/bin/env bash
# Builds on one machine, and tests on another that has a GPU but need have no compiler or network.
#
#   pack [--no-tests]      here: put a relocatable build in dist/, to be copied with the source tree
#   test [CTEST_ARG...]    there: the tests; by default those that may use an NVIDIA GPU
#   bench [ARG...]         there: bench/run.py
#   launch [ARG...]        there: what a launch costs the host, from C and Python; ARGs go to bench/launch.py
#   sanitize [ARG...]      there: compute-sanitizer's memcheck on the product examples; ARGs go to tilec
#
# Each of the last four is stopped after TILEC_TIME_LIMIT seconds (480).
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

dist=$root/dist
limited=(timeout --kill-after=5 "${TILEC_TIME_LIMIT:-480}")

# The tests that may use a GPU. The others' programs would only double what has to be copied.
SELECTION=(-E 'sim|cpu|hip|metal|install|wheel|llama_(step|mpi)|public_names|^(test|fuzz|threads)_')

# Lists the programs and libraries under tests/ that none of those tests names, as options for find.
unused_programs() {
    local commands file
    commands=$(ctest --test-dir "$build" --show-only=json-v1 "${SELECTION[@]}")
    while IFS= read -r -d '' file; do
        [[ $commands == *"$file"* ]] || printf '%s\0' -path "$file" -prune -o
    done < <(find "$build/tests" -xtype f -executable -size +512k -print0)
}

# A program finds cJSON, and the library that Check needs, beside itself, through a run path of $ORIGIN.
pack_programs() { # FIND_OPTION...
    local file library
    while IFS= read -r -d '' file; do
        [[ $(head -c 4 "$build/$file" | tail -c 3) == ELF ]] || continue
        install -D --strip "$build/$file" "$dist/$file"
        while IFS= read -r library; do
            install "$library" "$(dirname "$dist/$file")"
        done < <(ldd "$build/$file" | sed -En 's/.*lib(cjson|subunit).* => (.*) \(0x.*/\2/p')
    done < <(find "$build" "$@" -name CMakeFiles -prune -o -xtype f -executable -printf '%P\0')
}

# CTest's lists of tests, with this machine's paths turned into variables.
# shellcheck disable=SC2016
pack_test_lists() {
    local file text
    while IFS= read -r -d '' file; do
        text=$(<"$build/$file")
        text=${text//"\"$python\""/python3}
        text=${text//"$build"/'$ENV{TILEC_DIST}'}
        mkdir -p "$(dirname "$dist/$file")"
        printf '%s\n' "${text//"$root"/'$ENV{TILEC_ROOT}'}" >"$dist/$file"
    done < <(find "$build" \( -name CTestTestfile.cmake -o -name own_cache.cmake \) -printf '%P\0')
}

pack() {
    local unused
    install_build_tools
    rm -rf "$dist"
    if [[ ${1-} == --no-tests ]]; then
        configure_and_build "$build" "tilec tilec_shared"
        pack_programs -maxdepth 1
    else
        install_python_packages numpy safetensors
        configure_and_build "$build" all -DTILEC_TESTS=ON -DPython3_EXECUTABLE="$python"
        mapfile -d '' unused < <(unused_programs)
        pack_programs "${unused[@]}"
        pack_test_lists
        [[ ! -d $dist/python/tilec ]] || cp python/tilec/*.py "$dist/python/tilec"
    fi
    say "Packed $(du -sh "$dist" | cut -f 1) into dist/"
}

run_tests() {
    (($#)) || set -- "${SELECTION[@]}"
    TILEC_ROOT=$root TILEC_DIST=$dist TILEC_BOUNDED_WAITS=1 TILEC_REQUIRE_GPU=1 \
        "${limited[@]}" ctest --test-dir "$dist" -j "$jobs" --output-on-failure --no-tests=error "$@"
}

memcheck() { # EXAMPLE ARG...
    local output
    if output=$("${limited[@]}" compute-sanitizer --tool memcheck --error-exitcode 9 --print-limit 3 \
        --report-api-errors no "$dist/tilec" check "examples/$1.tile" -t cuda "${@:2}" 2>&1); then
        echo "clean and right: $*"
    else
        printf 'FAILED with status %s: %s\n%s\n' "$?" "$*" "$(head -n 40 <<<"$output")"
        return 1
    fi
}

# Whole tiles; ragged edges with aligned rows; and rows that are not aligned.
sanitize() {
    local example sizes process processes=() status=0
    PATH=$PATH:/usr/local/cuda/bin
    has compute-sanitizer || die "compute-sanitizer is not on the PATH; it comes with the CUDA toolkit"
    for example in gemm gemm_bias_relu gated_mlp; do
        for sizes in "M=512 N=512 K=512" "M=200 N=328 K=136" "M=130 N=259 K=33"; do
            # shellcheck disable=SC2086
            memcheck $example $sizes "$@" &
            processes+=($!)
        done
    done
    for process in "${processes[@]}"; do
        wait "$process" || status=1
    done
    return $status
}

command=${1-}
shift || true
if [[ $command =~ ^(test|bench|launch|sanitize)$ ]]; then
    [[ -e $dist/tilec ]] || die "there is no dist/: run '$0 pack' where tilec builds, and bring it along"
    export LD_LIBRARY_PATH=$dist${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi
case $command in
pack) pack "$@" ;;
test) run_tests "$@" ;;
bench) "${limited[@]}" python3 -B bench/run.py --library "$dist/libtilec.so" "$@" ;;
launch)
    "${limited[@]}" "$dist/bench/bench_launch" examples/gemm.tile
    PYTHONPATH=$dist/python "${limited[@]}" python3 -B bench/launch.py "$@"
    ;;
sanitize) sanitize "$@" ;;
*)
    sed -n '2,/^set /s/^# \?//p' scripts/gpu-host.sh >&2
    exit 2
    ;;
esac
