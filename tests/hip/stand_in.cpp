// A libamdhip64 whose calls a test can make fail, with two devices that run nothing. It logs each call, and aborts at
// any that breaks HIP's rules, so that a test sees what a failure leaves behind.
// Queued work stays unfinished until something waits for it or the test calls stand_in_finish.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

using std::string;
using std::to_string;
using Handle = uintptr_t;

struct Dim3 { unsigned x, y, z; };
struct KernelNode { Dim3 block; void** extra; Handle function; Dim3 grid; void** parameters; unsigned shared; };

namespace {

enum Status { success = 0, out_of_memory = 2, not_ready = 600 };
// The matrix library needs more.
const size_t capacity = size_t(getenv("OPARG_HIPBLASLT_LIBRARY") ? 256 : 64) << 20;

// A place in a stream's queue.
struct Point { Handle stream = 0; size_t position = 0; };

struct Object {
    string kind;
    int device;
    string text;                  // A function's name, or a node's launch.
    size_t queued = 0, done = 0;  // Of a stream.
    Handle graph = 0;             // What a stream is capturing into, or an executable was made from.
    std::vector<Handle> nodes;    // Of a graph.
    Point last;                   // Where an event was recorded, or an executable was launched.
    bool timed = false;           // Of an event.
    const char* image = nullptr;  // Of a module.
};

struct Block { size_t bytes; int device; Point last; };

std::map<Handle, Object> objects;
std::map<uintptr_t, Block> blocks;
size_t used[2];
string calls, failing, failed;
size_t countdown;
int failure = 719;
bool started;
thread_local int current, last_error, capture_mode;

#define REQUIRE(rule) \
    ((rule) ? void() : (fprintf(stderr, "%sbroken rule, line %d: %s\n", calls.c_str(), __LINE__, #rule), abort()))

// Logs the call, and says whether the test asked for it to fail.
bool doomed(const char* call, const string& detail = "") {
    calls += string(call) + " " + detail + "\n";
    if (failing != call && (countdown == 0 || --countdown != 0)) return false;
    failing.clear();
    failed = call;
    return true;
}

int fail(int status) { return last_error = status; }

#define ENTER(detail)  \
    REQUIRE(started);  \
    if (doomed(__func__, detail)) return fail(failure)

// A call that gives something back does so even when it fails, as when it reports an earlier kernel's fault.
#define RELEASED() (doomed(__func__) ? fail(failure) : success)

int create(Handle* out, const char* kind, const string& text = "") {
    static Handle next = 0x1000;
    objects[*out = next++] = Object{kind, current, text};
    return success;
}

Object& live(Handle handle, const char* kind) {
    auto found = objects.find(handle);
    REQUIRE(found != objects.end() && found->second.kind == kind);
    REQUIRE(found->second.device == current);
    return found->second;
}

int destroy(Handle handle, const char* kind) {
    for (Handle node : live(handle, kind).nodes) objects.erase(node);
    objects.erase(handle);
    return success;
}

bool passed(Point point) { return !objects.count(point.stream) || objects[point.stream].done >= point.position; }

Point enqueue(Handle stream) {
    REQUIRE(!live(stream, "stream").graph);
    return {stream, ++objects[stream].queued};
}

Block* block_at(uintptr_t address, size_t bytes) {
    auto found = blocks.upper_bound(address);
    if (found == blocks.begin()) return nullptr;
    --found;
    return address + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

// No test orders two streams that share memory, so a use while another stream is busy with it is a race.
void use(const void* address, size_t bytes, Point point) {
    Block* block = block_at(uintptr_t(address), bytes);
    REQUIRE(block && block->device == current);
    REQUIRE(block->last.stream == point.stream || passed(block->last));
    block->last = point;
}

string dims(Dim3 size) { return to_string(size.x) + "," + to_string(size.y) + "," + to_string(size.z); }

string describe(const KernelNode& launch) {
    void** extra = launch.extra;
    REQUIRE(!launch.parameters && extra);
    REQUIRE(extra[0] == (void*)1 && extra[2] == (void*)2 && extra[4] == (void*)3);
    string text = live(launch.function, "function").text + " grid " + dims(launch.grid) + " block " +
                  dims(launch.block) + " shared " + to_string(launch.shared) + " bytes ";
    for (size_t at = 0; at < *(size_t*)extra[3]; ++at) {
        unsigned char byte = ((unsigned char*)extra[1])[at];
        text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    }
    return text;
}

int properties(char* out, size_t bytes, size_t name_offset, int device) {
    memset(out, '?', bytes);
    strcpy(out + name_offset, device ? "gfx1100" : "gfx942:sramecc+:xnack-");
    return success;
}

}  // namespace

extern "C" {

const char* stand_in_take_calls() {
    static string taken;
    taken = calls;
    calls.clear();
    return taken.c_str();
}
size_t stand_in_count(const char* kind) {
    size_t count = string(kind) == "block" ? blocks.size() : 0;
    for (auto& entry : objects) count += entry.second.kind == kind;
    return count;
}
void stand_in_finish(Handle stream) { objects.at(stream).done = objects.at(stream).queued; }
void stand_in_fail_next(const char* call) { failing = call; }
// Counts from 1, and 0 fails none. Returns the call that has failed since the last time.
const char* stand_in_fail_nth(size_t nth, int status) {
    static string taken;
    taken = failed;
    failed.clear();
    countdown = nth;
    failure = status;
    return taken.c_str();
}
int* stand_in_current_device() { return &current; }
int stand_in_last_error() { return last_error; }

int hipInit(unsigned flags) { REQUIRE(flags == 0); started = true; ENTER(""); return success; }
int hipGetLastError() { int status = last_error; last_error = success; return status; }
const char* hipGetErrorName(int status) {
    return status == out_of_memory ? "hipErrorOutOfMemory" : "hipErrorLaunchFailure";
}
int hipGetDeviceCount(int* count) { ENTER(""); *count = 2; return success; }
int hipDeviceGet(int* device, int ordinal) { ENTER(""); REQUIRE(ordinal < 2); *device = ordinal; return success; }
int hipGetDevice(int* device) { ENTER(""); *device = current; return success; }
int hipSetDevice(int device) { ENTER(to_string(device)); REQUIRE(device < 2); current = device; return success; }
int hipDeviceTotalMem(size_t* bytes, int) { ENTER(""); *bytes = capacity; return success; }
int hipGetDevicePropertiesR0600(char* out, int device) { ENTER(""); return properties(out, 1472, 1160, device); }
int hipGetDeviceProperties(char* out, int device) { ENTER(""); return properties(out, 792, 396, device); }

int hipDeviceGetName(char* name, int len, int device) {
    ENTER("");
    snprintf(name, len, "Stand-in %d", device);
    return success;
}

int hipDeviceGetAttribute(int* value, int which, int device) {
    ENTER("");
    // Some releases give the unsigned maximum for the grid.
    const std::map<int, int> values = {{10, 1}, {26, 1024}, {27, 512},  {28, 256}, {29, -1},    {30, 65535},
                                       {31, 4095}, {56, 1024}, {63, 304}, {74, 65536}, {87, device ? 32 : 64}};
    REQUIRE(values.count(which));
    *value = values.at(which);
    return success;
}

int hipMalloc(void** out, size_t bytes) {
    ENTER(to_string(bytes));
    REQUIRE(bytes > 0);
    if (used[current] + bytes > capacity) return fail(out_of_memory);
    used[current] += bytes;
    *out = memset(aligned_alloc(256, (bytes + 255) / 256 * 256), 0xCD, bytes < 256 ? bytes : 256);
    blocks[uintptr_t(*out)] = Block{bytes, current};
    return success;
}

int hipFree(void* address) {
    auto found = blocks.find(uintptr_t(address));
    REQUIRE(found != blocks.end() && found->second.device == current && passed(found->second.last));
    used[current] -= found->second.bytes;
    blocks.erase(found);
    free(address);
    return RELEASED();
}

int hipThreadExchangeStreamCaptureMode(int* mode) {
    std::swap(*mode, capture_mode);
    return success;
}

int hipHostMalloc(void** out, size_t bytes, unsigned flags) {
    ENTER("");
    REQUIRE(flags == 2 && capture_mode == 2);
    *out = memset(malloc(bytes), 0xCD, bytes);
    Handle ignored;
    return create(&ignored, "mapped");
}

int hipMemcpyHtoDAsync(void* to, void* from, size_t bytes, Handle stream) {
    ENTER(to_string(bytes));
    REQUIRE(!block_at(uintptr_t(from), 1));
    use(to, bytes, enqueue(stream));
    memcpy(to, from, bytes);
    return success;
}

int hipMemcpyDtoHAsync(void* to, void* from, size_t bytes, Handle stream) {
    ENTER(to_string(bytes));
    REQUIRE(!block_at(uintptr_t(to), 1));
    use(from, bytes, enqueue(stream));
    memcpy(to, from, bytes);
    return success;
}

int hipMemcpyDtoDAsync(void* to, void* from, size_t bytes, Handle stream) {
    ENTER(to_string(bytes));
    use(to, bytes, enqueue(stream));
    use(from, bytes, enqueue(stream));
    memcpy(to, from, bytes);
    return success;
}

int hipMemset() { ENTER(""); return success; }

int hipMemsetD8Async(void* to, unsigned char value, size_t bytes, Handle stream) {
    ENTER(to_string(bytes));
    use(to, bytes, enqueue(stream));
    memset(to, value, bytes);
    return success;
}

int hipStreamCreateWithFlags(Handle* out, unsigned flags) {
    ENTER("");
    REQUIRE(flags == 1);
    return create(out, "stream");
}

int hipStreamDestroy(Handle stream) {
    REQUIRE(!live(stream, "stream").graph && objects[stream].done == objects[stream].queued);
    destroy(stream, "stream");
    return RELEASED();
}

int hipStreamSynchronize(Handle stream) {
    ENTER("");
    if (!stream) return success;
    enqueue(stream);
    stand_in_finish(stream);
    return success;
}

int hipStreamWaitEvent(Handle stream, Handle event, unsigned flags) {
    ENTER(to_string(stream));
    REQUIRE(flags == 0 && live(event, "event").last.stream);
    enqueue(stream);
    return success;
}

int hipStreamIsCapturing(Handle stream, int* status) {
    ENTER("");
    *status = stream && live(stream, "stream").graph;
    return success;
}

int hipEventCreateWithFlags(Handle* out, unsigned flags) {
    ENTER(flags ? "untimed" : "timed");
    REQUIRE(flags == 0 || flags == 2);
    create(out, "event");
    objects[*out].timed = flags == 0;
    return success;
}

int hipEventDestroy(Handle event) { destroy(event, "event"); return RELEASED(); }
int hipEventQuery(Handle event) { ENTER(""); return passed(live(event, "event").last) ? success : fail(not_ready); }

int hipEventRecord(Handle event, Handle stream) {
    ENTER(to_string(stream));
    REQUIRE(!live(stream, "stream").graph);
    live(event, "event").last = {stream, objects[stream].queued};
    return success;
}

int hipEventSynchronize(Handle event) {
    ENTER("");
    Point point = live(event, "event").last;
    if (!passed(point)) objects[point.stream].done = point.position;
    return success;
}

// Each piece of work takes a millisecond.
int hipEventElapsedTime(float* milliseconds, Handle start, Handle end) {
    ENTER("");
    for (Handle event : {start, end}) REQUIRE(live(event, "event").timed && passed(objects[event].last));
    *milliseconds = float(objects[end].last.position) - float(objects[start].last.position);
    return success;
}

int hipModuleLoadData(Handle* out, const char* image) {
    // The low byte of the ELF flags names the processor.
    ENTER(image[48] == 0x4c ? "gfx942" : image[48] == 0x41 ? "gfx1100" : "other");
    REQUIRE(memcmp(image, "\177ELF", 4) == 0 && (unsigned char)image[18] == 224);
    create(out, "module");
    objects[*out].image = image;
    return success;
}

int hipModuleUnload(Handle module) { destroy(module, "module"); return RELEASED(); }

int hipModuleGetFunction(Handle* out, Handle module, const char* name) {
    ENTER(name);
    const char* image = live(module, "module").image;
    create(out, "function", name);
    objects[*out].image = image;
    return success;
}

int hipFuncGetAttribute(int* value, int which, Handle function) {
    ENTER("");
    live(function, "function");
    REQUIRE(which == 0 || which == 1);
    *value = which == 0 ? 256 : 0;
    return success;
}

int hipModuleLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned shared, Handle stream, void** parameters,
                          void** extra) {
    string launch =
        describe({{block_x, block_y, block_z}, extra, function, {grid_x, grid_y, grid_z}, parameters, shared});
    ENTER(to_string(stream) + " " + launch);
    // HIP may read the image as late as this.
    REQUIRE(memcmp(objects[function].image, "\177ELF", 4) == 0);
    if (Handle graph = live(stream, "stream").graph) {
        return create(&objects[graph].nodes.emplace_back(), "node", launch);
    }
    Point point = enqueue(stream);
    for (size_t word = 0; word < *(size_t*)extra[3] / 8; ++word) {
        void* address = ((void**)extra[1])[word];
        if (block_at(uintptr_t(address), 1)) use(address, 1, point);
    }
    return success;
}

// No test here gets as far as these, but they must be there.
int hipModuleOccupancyMaxActiveBlocksPerMultiprocessor() { abort(); }
int hipModuleLaunchCooperativeKernel() { abort(); }
int hipModuleGetGlobal() { abort(); }

int hipStreamBeginCapture(Handle stream, int mode) {
    ENTER("");
    REQUIRE(mode == 2 && !live(stream, "stream").graph);
    return create(&objects[stream].graph, "graph");
}

int hipStreamEndCapture(Handle stream, Handle* graph) {
    REQUIRE(*graph = live(stream, "stream").graph);
    objects[stream].graph = 0;
    int status = RELEASED();
    if (status != success) destroy(*graph, "graph"), *graph = 0;
    return status;
}

int hipStreamGetCaptureInfo_v2(Handle stream, int* status, uint64_t* id, Handle* graph, const Handle** last,
                               size_t* count) {
    ENTER("");
    *id = *graph = live(stream, "stream").graph;
    *status = 1;
    auto& nodes = live(*graph, "graph").nodes;
    *count = !nodes.empty();
    *last = nodes.data() + nodes.size() - *count;
    return success;
}

int hipGraphInstantiateWithFlags(Handle* out, Handle graph, uint64_t flags) {
    ENTER("");
    REQUIRE(flags == 0 && !live(graph, "graph").nodes.empty());
    create(out, "executable");
    objects[*out].graph = graph;
    return success;
}

int hipGraphExecKernelNodeSetParams(Handle executable, Handle node, const KernelNode* launch) {
    ENTER("");
    REQUIRE(passed(live(executable, "executable").last));
    live(node, "node").text = describe(*launch);
    return success;
}

int hipGraphLaunch(Handle executable, Handle stream) {
    string launches;
    for (Handle node : live(live(executable, "executable").graph, "graph").nodes) launches += " " + objects[node].text;
    ENTER(to_string(stream) + launches);
    objects[executable].last = enqueue(stream);
    return success;
}

int hipGraphDestroy(Handle graph) { destroy(graph, "graph"); return RELEASED(); }

int hipGraphExecDestroy(Handle executable) {
    REQUIRE(passed(live(executable, "executable").last));
    destroy(executable, "executable");
    return RELEASED();
}
}

#include "stand_in_libraries.h"
