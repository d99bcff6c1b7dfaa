#!/usr/bin/env bash
# Runs a bundle on a GPU host. Usage: run.sh [STAGE...]. With none named, it runs them all:
#   quickstart test gpt2 llama graphs memcheck racecheck soak bench collectives peer
# OPARG_GRAPH_FILES lists folders of graphs for `graphs`, separated by colons. OPARG_GRAPH_CASES names a folder of
# cases for the tests. OPARG_SOAK_SECONDS is 300 by default.
set -uo pipefail

# These are relative to the caller's folder.
IFS=: read -ra graph_folders <<<"${OPARG_GRAPH_FILES:-}"
for index in "${!graph_folders[@]}"; do graph_folders[index]=$(realpath -m "${graph_folders[index]}"); done
[[ -n ${OPARG_GRAPH_CASES:-} ]] && OPARG_GRAPH_CASES=$(realpath -m "$OPARG_GRAPH_CASES")
cd "$(dirname "$0")" || exit 1
if [[ -f programs.tar.xz ]]; then tar -xJf programs.tar.xz && rm programs.tar.xz || exit 1; fi

if [[ -z ${OPARG_DEVICE:-} ]]; then
    if [[ -e /dev/kfd ]]; then OPARG_DEVICE=hip:0; else OPARG_DEVICE=cuda:0; fi
fi
export OPARG_DEVICE OPARG_TEST_DEVICES=${OPARG_TEST_DEVICES:-$OPARG_DEVICE}

failed=()
step() {
    echo "== $*"
    "$@" || failed+=("$*")
}

# A sanitizer lets one process do one thing at a time, so the tests are dealt out to many.
in_shards() {
    local program=$1 tests log status passed
    # One test makes a kernel trap on purpose, and one runs others' kernels, which need not be clean. The last uses no
    # GPU, and aborts in malloc under this sanitizer alone.
    local left_out=(--skip={compiles_for,traps_or_strays,real_kernels::,thread_local_destructor})
    # Racecheck takes minutes for each of the largest tests, whose kernels others run too. It also loses track of the
    # launches of threads that share a batching stream.
    local too_much=(attention_is_within products_are_within four_billion large_tiles stay_wide slices_add_up libraries_
        threads_get_right)
    [[ $* == *racecheck* ]] && left_out+=("${too_much[@]/#/--skip=}")
    tests=$("$program" --list --format terse "${left_out[@]}" | sed -n 's/: test$//p')
    log=$(mktemp)
    xargs -P "$(nproc)" -n 5 "${@:2}" "$program" --exact --test-threads 1 <<<"$tests" 2>&1 | tee "$log"
    status=$?
    # The sanitizer can exit with 0 after its program died, so the tests are counted too.
    passed=$(grep -o 'test result: ok. [0-9]*' "$log" | awk '{ sum += $4 } END { print sum + 0 }')
    rm "$log"
    echo "$program: $passed of $(wc -l <<<"$tests") tests passed"
    ((status == 0 && passed == $(wc -l <<<"$tests")))
}

sanitize() {
    if [[ $OPARG_DEVICE != cuda:* ]] || ! command -v compute-sanitizer >/dev/null; then
        echo "SKIPPED $1: it needs compute-sanitizer and an NVIDIA GPU"
        return
    fi
    # Some tests provoke driver errors on purpose, and some never touch the GPU.
    local tool=(compute-sanitizer --tool "$1" --error-exitcode 1 --report-api-errors no --require-cuda-init no)
    # Racecheck reports hazards within cuBLASLt's own kernels, and fails if told to pass over them. So ours do the
    # products. An empty value would not survive the sanitizer.
    [[ $1 == racecheck ]] && tool=(env OPARG_CUBLASLT_LIBRARY=none "${tool[@]}")
    step "${tool[@]}" example/quickstart
    # The other test programs use only the host and stand-in libraries.
    for program in test/{allocations,graphs,runtime,ops}; do
        OPARG_TEST_SEQUENCES=4 step in_shards "$program" "${tool[@]}"
    done
}

# Every valid graph must run, or be refused by the name of a feature.
graphs() {
    local file log ran=0 refused=0 invalid=0
    if ((${#graph_folders[@]} == 0)); then
        echo "SKIPPED graphs: OPARG_GRAPH_FILES names no folders"
        return
    fi
    for file in "${graph_folders[@]}"; do [[ -d $file ]] || failed+=("there is no folder $file"); done
    while IFS= read -r -d '' file; do
        if ! log=$(bin/oparg check "$file" 2>&1); then
            echo "invalid: $log" && ((++invalid))
        elif log=$(bin/oparg run "$file" 2>&1); then
            echo "ran: $file" && ((++ran))
        elif [[ $log == *"oparg does not run "* ]]; then
            echo "refused: $log" && ((++refused))
        else
            echo "FAILED: $log" && failed+=("oparg run $file")
        fi
    done < <(find "${graph_folders[@]}" -type f -name '*.json' ! -name index.json -print0 | sort -z)
    echo "graphs: $ran ran, $refused refused, $invalid invalid"
    ((ran > 0)) || failed+=("no graph ran")
}

peer() {
    if python3 -c 'import torch' 2>/dev/null; then
        step python3 peer
    else
        echo "SKIPPED peer: it needs PyTorch"
    fi
}

stages=("$@")
((${#stages[@]})) || stages=(quickstart test gpt2 llama graphs memcheck racecheck soak bench collectives peer)
for stage in "${stages[@]}"; do
    case $stage in
    unpack) ;;
    quickstart) step example/quickstart ;;
    test) for program in test/*; do step "$program" --quiet --skip compiles_for --skip over_nccl; done ;;
    gpt2 | llama) for dtype in f32 bf16; do step "example/$stage" --self-test --dtype $dtype; done ;;
    graphs) graphs ;;
    soak) step example/soak --seconds "${OPARG_SOAK_SECONDS:-300}" ;;
    memcheck | racecheck) sanitize "$stage" ;;
    # A filter that matches nothing leaves only the interleaved tables.
    bench) step bench/launch --bench none; step bench/kernels; step bench/fusion chains ;;
    collectives) step test/collectives --test-threads 1 over_nccl; step bench/collectives ;;
    peer) peer ;;
    *) failed+=("unknown stage $stage") ;;
    esac
done

((${#failed[@]})) || { echo "all passed"; exit 0; }
printf 'FAILED: %s\n' "${failed[@]}"
exit 1
