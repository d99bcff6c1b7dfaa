#!/usr/bin/env bash
# Runs a bundle on a GPU host. Usage: run.sh [quickstart] [test] [memcheck] [racecheck] [bench]; all by default.
set -uo pipefail
cd "$(dirname "$0")" || exit 1

if [[ -z ${OPARG_DEVICE:-} ]]; then
    if [[ -e /dev/kfd ]]; then OPARG_DEVICE=hip:0; else OPARG_DEVICE=cuda:0; fi
fi
export OPARG_DEVICE OPARG_TEST_DEVICES=${OPARG_TEST_DEVICES:-$OPARG_DEVICE}

failed=()
step() {
    echo "== $*"
    "$@" || failed+=("$*")
}

sanitize() {
    if [[ $OPARG_DEVICE != cuda:* ]] || ! command -v compute-sanitizer >/dev/null; then
        echo "SKIPPED $1: it needs compute-sanitizer and an NVIDIA GPU"
        return
    fi
    # Some tests provoke driver errors on purpose, and check how they are reported.
    local tool=(compute-sanitizer --tool "$1" --error-exitcode 1 --report-api-errors no)
    step "${tool[@]}" example/quickstart
    for program in test/*; do step "${tool[@]}" "$program" --quiet --skip compiles_for_gpus; done
}

stages=("$@")
((${#stages[@]})) || stages=(quickstart test memcheck racecheck bench)
for stage in "${stages[@]}"; do
    case $stage in
    quickstart) step example/quickstart ;;
    test) for program in test/*; do step "$program" --quiet --skip compiles_for_gpus; done ;;
    memcheck | racecheck) sanitize "$stage" ;;
    bench) step bench/launch --bench 'interleaved tables only'; step bench/kernels ;;
    *) failed+=("unknown stage $stage") ;;
    esac
done

((${#failed[@]})) || { echo "all passed"; exit 0; }
printf 'FAILED: %s\n' "${failed[@]}"
exit 1
