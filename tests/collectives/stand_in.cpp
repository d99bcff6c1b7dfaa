// An RCCL for ranks that are threads of one process, on emulated GPUs, whose memory is the host's. A transfer is a
// set of messages, which the calling thread moves once its stream is idle.
//
// With HEADER, the types and constants are those of that real header, and each definition must fit its declaration.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <unistd.h>
#include <vector>

using Stream = struct Queue*;
#ifdef HEADER
using hipStream_t = Stream;
using cudaStream_t = Stream;
#include HEADER
// It declares all that is defined below.
using Declared = decltype(std::make_tuple(
    ncclGetErrorString, ncclGetUniqueId, ncclCommInitRank, ncclCommCount, ncclCommUserRank, ncclCommCuDevice,
    ncclCommAbort, ncclCommDestroy, ncclCommGetAsyncError, ncclAllReduce, ncclReduceScatter, ncclAllGather,
    ncclBroadcast, ncclGroupStart, ncclSend, ncclRecv, ncclGroupEnd));
#else
using ncclComm_t = struct ncclComm*;
struct ncclUniqueId { char internal[128]; };
enum ncclResult_t { ncclSuccess, ncclUnhandledCudaError, ncclSystemError, ncclInternalError };
enum ncclRedOp_t { ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg };
enum ncclDataType_t {
    ncclInt8, ncclUint8, ncclInt32, ncclUint32, ncclInt64, ncclUint64,
    ncclFloat16, ncclFloat32, ncclFloat64, ncclBfloat16
};
#endif
static_assert(sizeof(ncclUniqueId) == 128 && alignof(ncclUniqueId) == 1 && sizeof(ncclResult_t) == sizeof(int));
#if defined(HEADER) && NCCL_VERSION_CODE >= 21400
static_assert(ncclInProgress == 7);
#endif

using Bytes = std::vector<char>;

struct ncclComm {
    int id, rank, size, device;
    std::atomic<bool> is_aborted;
};

extern "C" {
int hipGetDevice(int*);
int hipStreamSynchronize(Stream);
int hipMemcpyDtoDAsync(void*, const void*, size_t, Stream);
int hipLaunchHostFunc(Stream, void (*)(void*), void*);

// What a test sets and reads.
std::atomic<int> stalls, next_status, background_status, busy_polls, aborted, destroyed;
}

namespace {

std::mutex mutex;
// By id, sender and receiver.
std::map<std::tuple<int, int, int>, std::deque<Bytes>> mail;
std::map<int, int> arrived;

struct Receive { void* to; size_t bytes; int peer; ncclComm_t comm; };
thread_local std::vector<Receive> grouped;
thread_local bool is_in_group;

template <class Test> void wait_until(Test test) {
    for (;; usleep(200)) {
        std::lock_guard<std::mutex> held(mutex);
        if (test()) return;
    }
}

void post(ncclComm_t comm, int peer, const void* from, size_t bytes) {
    std::lock_guard<std::mutex> held(mutex);
    mail[{comm->id, comm->rank, peer}].emplace_back((const char*)from, (const char*)from + bytes);
}

ncclResult_t take(ncclComm_t comm, int peer, void* to, size_t bytes) {
    const std::tuple box{comm->id, peer, comm->rank};
    wait_until([&] { return comm->is_aborted || !mail[box].empty(); });
    std::lock_guard<std::mutex> held(mutex);
    if (comm->is_aborted || mail[box].front().size() != bytes) return ncclInternalError;
    memcpy(to, mail[box].front().data(), bytes);
    mail[box].pop_front();
    return ncclSuccess;
}

void begin(ncclComm_t comm, Stream stream) {
    int device;
    if (hipGetDevice(&device) || device != comm->device || hipStreamSynchronize(stream)) abort();
}

size_t size_of(ncclDataType_t type) {
    if (type == ncclInt8 || type == ncclUint8) return 1;
    if (type == ncclFloat16 || type == ncclBfloat16) return 2;
    return type == ncclInt64 || type == ncclUint64 || type == ncclFloat64 ? 8 : 4;
}

struct Brain {
    uint16_t bits;
    Brain(double value) { float wide = value; memcpy(&bits, (char*)&wide + 2, 2); }
    operator double() const { float wide = 0; memcpy((char*)&wide + 2, &bits, 2); return wide; }
};

template <class T> void fold(const std::vector<Bytes>& parts, ncclRedOp_t op, T* out, size_t count) {
    for (size_t at = 0; at < count; ++at) {
        double total = double(((const T*)parts[0].data())[at]);
        for (size_t rank = 1; rank < parts.size(); ++rank) {
            const double own = double(((const T*)parts[rank].data())[at]);
            if (op == ncclSum || op == ncclAvg) total += own;
            else if (op == ncclProd) total *= own;
            else total = op == ncclMax ? std::max(total, own) : op == ncclMin ? std::min(total, own) : NAN;
        }
        out[at] = T(op == ncclAvg ? total / parts.size() : total);
    }
}

// Each rank's part starts `step` elements after the one before.
ncclResult_t reduce(const void* from, size_t step, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                    ncclComm_t comm, Stream stream) {
    begin(comm, stream);
    const size_t size = size_of(type);
    std::vector<Bytes> parts(comm->size, Bytes(count * size));
    for (int peer = 0; peer < comm->size; ++peer) {
        post(comm, peer, (const char*)from + peer * step * size, count * size);
    }
    for (int peer = 0; peer < comm->size; ++peer) {
        if (auto status = take(comm, peer, parts[peer].data(), count * size)) return status;
    }
    switch (type) {
    case ncclInt8: fold(parts, op, (int8_t*)to, count); break;
    case ncclUint8: fold(parts, op, (uint8_t*)to, count); break;
    case ncclInt32: fold(parts, op, (int32_t*)to, count); break;
    case ncclInt64: fold(parts, op, (int64_t*)to, count); break;
    case ncclFloat16: fold(parts, op, (_Float16*)to, count); break;
    case ncclBfloat16: fold(parts, op, (Brain*)to, count); break;
    case ncclFloat32: fold(parts, op, (float*)to, count); break;
    case ncclFloat64: fold(parts, op, (double*)to, count); break;
    default: abort();
    }
    return ncclSuccess;
}

// As a kernel that waits for a dead rank.
void stall(void* comm) {
    wait_until([&] { return ((ncclComm_t)comm)->is_aborted.load(); });
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(ncclResult_t status) { return status == ncclSystemError ? "system error" : "other"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
    static std::atomic<int> count;
    if (int status = next_status.exchange(0)) return ncclResult_t(status);
    memset(id, ++count, sizeof *id);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
    if (int status = next_status.exchange(0)) return ncclResult_t(status);
    if (id.internal[0] != id.internal[127]) abort();
    *comm = new ncclComm{id.internal[0], rank, size};
    hipGetDevice(&(*comm)->device);
    wait_until([&] { return ++arrived[(*comm)->id]; });
    wait_until([&] { return arrived[(*comm)->id] == size; });
    return ncclSuccess;
}

ncclResult_t ncclCommCount(const ncclComm_t comm, int* size) { *size = comm->size; return ncclSuccess; }
ncclResult_t ncclCommUserRank(const ncclComm_t comm, int* rank) { *rank = comm->rank; return ncclSuccess; }
ncclResult_t ncclCommCuDevice(const ncclComm_t comm, int* device) { *device = comm->device; return ncclSuccess; }
ncclResult_t ncclCommAbort(ncclComm_t comm) { ++aborted; comm->is_aborted = true; return ncclSuccess; }
ncclResult_t ncclCommDestroy(ncclComm_t comm) { if (comm->is_aborted) abort(); ++destroyed; return ncclSuccess; }

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* status) {
    if (comm->is_aborted) abort();
    *status = ncclResult_t(busy_polls > 0 && busy_polls-- > 0 ? 7 : background_status.load());
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, Stream stream) {
    if (comm->is_aborted) abort();
    if (int status = next_status.exchange(0)) return ncclResult_t(status);
    if (stalls) return ncclResult_t(hipLaunchHostFunc(stream, stall, comm));
    // This can be captured.
    if (comm->size == 1) return ncclResult_t(hipMemcpyDtoDAsync(to, from, count * size_of(type), stream));
    return reduce(from, 0, to, count, type, op, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, Stream stream) {
    return reduce(from, count, to, count, type, op, comm, stream);
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           Stream stream) {
    begin(comm, stream);
    const size_t bytes = count * size_of(type);
    for (int peer = 0; peer < comm->size; ++peer) post(comm, peer, from, bytes);
    for (int peer = 0; peer < comm->size; ++peer) {
        if (auto status = take(comm, peer, (char*)to + peer * bytes, bytes)) return status;
    }
    return ncclSuccess;
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           Stream stream) {
    begin(comm, stream);
    for (int peer = 0; comm->rank == root && peer < comm->size; ++peer) post(comm, peer, from, count * size_of(type));
    return take(comm, root, to, count * size_of(type));
}

ncclResult_t ncclGroupStart() { if (is_in_group) abort(); is_in_group = true; return ncclSuccess; }

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, Stream stream) {
    if (!is_in_group) abort();
    if (int status = next_status.exchange(0)) return ncclResult_t(status);
    begin(comm, stream);
    post(comm, peer, from, count * size_of(type));
    return ncclSuccess;
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, Stream stream) {
    if (!is_in_group) abort();
    begin(comm, stream);
    grouped.push_back({to, count * size_of(type), peer, comm});
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
    is_in_group = false;
    for (Receive receive : std::vector<Receive>(std::move(grouped))) {
        if (auto status = take(receive.comm, receive.peer, receive.to, receive.bytes)) return status;
    }
    return ncclSuccess;
}
}
