// A hipBLASLt that computes nothing and logs what it is given. It starts as the real one does: it allocates and clears
// memory through HIP, and ends the process if that fails.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <unistd.h>

using Handle = uintptr_t;

namespace {

std::string calls;
Handle handles;
uint64_t max_workspace;
bool is_tuned;

template <class... Numbers> int log(const char* name, Numbers... numbers) {
    calls += name + ((" " + std::to_string(numbers)) + ... + "\n");
    return 0;
}

int log_attribute(const char* name, int attribute, const void* value, size_t bytes) {
    uint64_t number = 0;
    memcpy(&number, value, bytes);
    return log(name, attribute, bytes, number);
}

}  // namespace

extern "C" {

int hipMalloc(void**, size_t);
int hipMemset(void*, int, size_t);

const char* take_calls() {
    static std::string taken;
    taken = calls;
    calls.clear();
    return taken.c_str();
}

int hipblasLtCreate(Handle* handle) {
    void* counters;
    if (hipMalloc(&counters, 25 << 20) || hipMemset(counters, 0, 256)) exit(1);
    return log("Create", *handle = ++handles);
}
int hipblasLtDestroy() { return 0; }
int hipblasLtGetVersion(Handle, int* version) { *version = 100202; return 0; }

int hipblasLtMatrixLayoutCreate(Handle*, int type, uint64_t rows, uint64_t columns, int64_t leading) {
    return log("Layout", type, rows, columns, leading);
}
int hipblasLtMatrixLayoutSetAttribute(Handle, int attribute, const void* value, size_t bytes) {
    return log_attribute("LayoutSet", attribute, value, bytes);
}
int hipblasLtMatrixLayoutDestroy() { return 0; }

int hipblasLtMatmulDescCreate(Handle*, int compute, int scale) { return log("Operation", compute, scale); }
int hipblasLtMatmulDescSetAttribute(Handle, int attribute, const void* value, size_t bytes) {
    return log_attribute("OperationSet", attribute, value, bytes);
}
int hipblasLtMatmulDescDestroy() { return 0; }

int hipblasLtMatmulPreferenceCreate() { return 0; }
int hipblasLtMatmulPreferenceSetAttribute(Handle, int attribute, const void* value, size_t bytes) {
    memcpy(&max_workspace, value, sizeof max_workspace);
    return log_attribute("PreferenceSet", attribute, value, bytes);
}
int hipblasLtMatmulPreferenceDestroy() { return 0; }

// An algorithm's first word says whether it splits k, and the second is its number. Of four, 0 is slow, 1 fails, 2 is
// unusable, and 3 is fast and takes more workspace. A test checks the offsets against the real header.
int hipblasLtMatmulAlgoGetHeuristic(Handle, Handle, Handle, Handle, Handle, Handle, Handle, int wanted,
                                    uint64_t (*results)[7], int* count) {
    *count = wanted < 4 ? wanted : 4;
    for (int number = 0; number < *count; ++number) {
        results[number][0] = max_workspace > 0;
        results[number][1] = number;
        results[number][3] = max_workspace > 0 ? 4096 << number : 0;
        results[number][4] = number == 2;
    }
    is_tuned |= wanted > 1;
    return wanted > 1 ? log("Several", wanted) : 0;
}

int hipblasLtMatmul(Handle handle, Handle, void*, void*, Handle, void*, Handle, void*, void*, Handle, void*, Handle,
                    const uint64_t* algorithm, void*, size_t workspace_bytes) {
    if (algorithm[0] && workspace_bytes < 4096u << algorithm[1]) abort();
    if (algorithm[1] == 0 && is_tuned) usleep(30000);
    if (algorithm[1] == 1) return 7;
    if (algorithm[1] > 1) log("Number", algorithm[1]);
    return log("Matmul", handle, algorithm[0]);
}
}
