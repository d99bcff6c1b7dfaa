/* liboparg: GPU operators and graphs with a two-phase API. The manual is docs/c.md.
 *
 * This file is generated. `scripts/renew` writes it again.
 *
 * Errors. A function that fails returns a status other than OPARG_SUCCESS, sets any handle that it would have made to
 * NULL, and leaves a message for opargGetLastError.
 *
 * Ownership. Each handle that you are given, executors included, has one destroy, and nothing else destroys it. No
 * handle needs another to stay alive, so destroy them in any order. Memory and streams stay yours: keep memory valid
 * until the work that uses it is done, and a stream for the call that it is passed to.
 *
 * Streams are a hipStream_t or a cudaStream_t, or NULL for the default stream. A host device ignores them.
 *
 * Threads. Any thread may use any handle. An executor, or a tensor that is being moved, serves one thread at a time.
 */
#ifndef OPARG_H
#define OPARG_H

/* It rises with each release that adds to this header. Nothing is ever changed or removed. */
#define OPARG_ABI_VERSION 3

/* What liboparg and every library of oparg ops have in common.
 *
 * Each of their headers has a copy, perhaps from another release, and only the first that is included counts. So a
 * guarded block never changes. A later constant, type or function goes in a new block after it, with a guard of its
 * own: OPARG_TYPES_V2, and so on. A later library may report a status, dtype, kind or flag from such a block.
 */
#ifndef OPARG_TYPES_V1
#define OPARG_TYPES_V1

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define OPARG_MAX_RANK 8

/* An optional integer or float that is left to the op's default. There is none for a `bool`, which is always given:
 * false is false even where the default is true. Only a call by name can leave one out, with opargNoValue(). */
#define OPARG_DEFAULT_INT INT64_MIN
#define OPARG_DEFAULT_FLOAT (-1.2345e308)

typedef int32_t opargStatus;
enum {
    OPARG_SUCCESS = 0,
    OPARG_ERROR_INVALID_ARGUMENT = 1, /* a null pointer, or a value, shape or layout that is not accepted */
    OPARG_ERROR_WRONG_TYPE = 2,       /* the wrong kind of handle or value, or the wrong dtype */
    OPARG_ERROR_INVALID_LAUNCH = 3,   /* a launch does not fit its kernel or the device */
    OPARG_ERROR_COMPILE = 4,
    OPARG_ERROR_UNAVAILABLE = 5, /* a device, library or compiler is missing, or of the wrong version */
    OPARG_ERROR_OUT_OF_MEMORY = 6,
    OPARG_ERROR_DRIVER = 7,
    OPARG_ERROR_UNSUPPORTED = 8,
    OPARG_ERROR_INTERNAL = 9 /* a bug in oparg or in an op */
};

typedef int32_t opargDataType;
enum {
    OPARG_BOOL = 0,
    OPARG_I8 = 1,
    OPARG_I16 = 2,
    OPARG_I32 = 3,
    OPARG_I64 = 4,
    OPARG_U8 = 5,
    OPARG_U16 = 6,
    OPARG_U32 = 7,
    OPARG_U64 = 8,
    OPARG_F16 = 9,
    OPARG_BF16 = 10,
    OPARG_F32 = 11,
    OPARG_F64 = 12,
    OPARG_F8E4M3 = 13,
    OPARG_F8E5M2 = 14,
    OPARG_F8E4M3FNUZ = 15,
    OPARG_F8E5M2FNUZ = 16,
    OPARG_F8E8M0 = 17,
    OPARG_F6E2M3 = 18,
    OPARG_F6E3M2 = 19,
    OPARG_F4E2M1 = 20,
    OPARG_I4 = 21,
    OPARG_NO_DTYPE = -1
};

/* Which an op prefers, where it can trade precision for speed. */
typedef int32_t opargImplMode;
enum { OPARG_IMPL_MODE_DEFAULT = 0, OPARG_IMPL_MODE_HIGH_PERFORMANCE = 1, OPARG_IMPL_MODE_HIGH_PRECISION = 2 };

/* A planned call. Only the library that made it can run or destroy it. */
typedef struct opargExecutor opargExecutor;

/* A tensor over the caller's memory. In a list, one with OPARG_NO_DTYPE is a hole. */
typedef struct opargTensorInfo {
    void *data; /* the first element, on the device */
    opargDataType dtype;
    size_t rank;
    const int64_t *dims;
    const int64_t *strides; /* in elements; NULL for row-major */
} opargTensorInfo;

/* The contiguous tensor that an output, or one element of an output list, must be. */
typedef struct opargShape {
    int32_t output; /* as in opargParamInfo */
    opargDataType dtype;
    size_t rank;
    int64_t dims[OPARG_MAX_RANK];
} opargShape;

enum {
    OPARG_VALUE_NONE = 0,      /* an optional argument that is absent */
    OPARG_VALUE_NUMBER = 1,    /* the first bytes of `as`, of type `dtype` */
    OPARG_VALUE_TENSOR = 2,    /* an opargTensorInfo at `pointer` */
    OPARG_VALUE_TENSORS = 3,   /* `count` of them */
    OPARG_VALUE_INTS = 4,      /* `count` int64_t at `pointer` */
    OPARG_VALUE_FLOATS = 5,    /* `count` doubles */
    OPARG_VALUE_STRING = 6,    /* `count` bytes of UTF-8 */
    OPARG_VALUE_BYTES = 7,     /* `count` bytes */
    OPARG_VALUE_DTYPE = 8,     /* `dtype` */
    OPARG_VALUE_HANDLE = 9,    /* a tensor, list, scalar or array of liboparg at `pointer` */
    OPARG_VALUE_INFER = 10,    /* for opargInferOutputs: an output whose shape is asked for, with all later ones */
    OPARG_VALUE_IMPL_MODE = 11 /* after the last argument: `integer` is an opargImplMode */
};

/* One argument of a call by name. It is read only during that call. The functions below make them. */
typedef struct opargValue {
    int32_t kind;
    opargDataType dtype;
    size_t count;
    union {
        int64_t integer;
        double real;
        const void *pointer;
    } as;
} opargValue;

static inline opargValue opargValueOf(int32_t kind, opargDataType dtype, int64_t integer) {
    opargValue value = {kind, dtype, 0, {integer}};
    return value;
}
static inline opargValue opargValueAt(int32_t kind, const void *pointer, size_t count) {
    opargValue value = {kind, OPARG_NO_DTYPE, count, {0}};
    value.as.pointer = pointer;
    return value;
}
static inline opargValue opargNoValue(void) { return opargValueOf(OPARG_VALUE_NONE, OPARG_NO_DTYPE, 0); }
static inline opargValue opargInferValue(void) { return opargValueOf(OPARG_VALUE_INFER, OPARG_NO_DTYPE, 0); }
static inline opargValue opargBoolValue(bool truth) { return opargValueOf(OPARG_VALUE_NUMBER, OPARG_BOOL, truth); }
static inline opargValue opargIntValue(int64_t integer) { return opargValueOf(OPARG_VALUE_NUMBER, OPARG_I64, integer); }
static inline opargValue opargFloatValue(double real) {
    opargValue value = opargValueOf(OPARG_VALUE_NUMBER, OPARG_F64, 0);
    value.as.real = real;
    return value;
}
static inline opargValue opargDataTypeValue(opargDataType dtype) {
    return dtype == OPARG_NO_DTYPE ? opargNoValue() : opargValueOf(OPARG_VALUE_DTYPE, dtype, 0);
}
static inline opargValue opargImplModeValue(opargImplMode mode) {
    return opargValueOf(OPARG_VALUE_IMPL_MODE, OPARG_NO_DTYPE, mode);
}
static inline opargValue opargStringValue(const char *text) {
    return text ? opargValueAt(OPARG_VALUE_STRING, text, strlen(text)) : opargNoValue();
}
static inline opargValue opargHandleValue(const void *handle) {
    return handle ? opargValueAt(OPARG_VALUE_HANDLE, handle, 0) : opargNoValue();
}
static inline opargValue opargTensorValue(const opargTensorInfo *tensor) {
    return tensor ? opargValueAt(OPARG_VALUE_TENSOR, tensor, 0) : opargNoValue();
}
static inline opargValue opargTensorsValue(const opargTensorInfo *tensors, size_t count) {
    return opargValueAt(OPARG_VALUE_TENSORS, tensors, count);
}
static inline opargValue opargIntsValue(const int64_t *integers, size_t count) {
    return opargValueAt(OPARG_VALUE_INTS, integers, count);
}
static inline opargValue opargFloatsValue(const double *reals, size_t count) {
    return opargValueAt(OPARG_VALUE_FLOATS, reals, count);
}
static inline opargValue opargBytesValue(const void *bytes, size_t count) {
    return opargValueAt(OPARG_VALUE_BYTES, bytes, count);
}

enum {
    OPARG_PARAM_TENSOR = 0,
    OPARG_PARAM_TENSORS = 1,
    OPARG_PARAM_SCALAR = 2,
    OPARG_PARAM_TENSOR_OR_SCALAR = 3,
    OPARG_PARAM_TENSORS_OR_SCALAR = 4,
    OPARG_PARAM_INT = 5,
    OPARG_PARAM_FLOAT = 6,
    OPARG_PARAM_BOOL = 7,
    OPARG_PARAM_INTS = 8,
    OPARG_PARAM_FLOATS = 9,
    OPARG_PARAM_STRING = 10,
    OPARG_PARAM_BYTES = 11,
    OPARG_PARAM_DTYPE = 12
};
/* Other bits may be set too. */
enum {
    OPARG_FLAG_OPTIONAL = 1,
    OPARG_FLAG_UPDATED = 2,      /* an input that is also an output */
    OPARG_FLAG_DYNAMIC = 4,      /* an output whose shape depends on the data; give it at its largest size */
    OPARG_FLAG_SHAPE = 8,        /* the i64 tensor of dims [rank] that receives the dims of such an output */
    OPARG_FLAG_KEYWORD_ONLY = 16 /* a language with keyword arguments takes it only as one */
};

typedef struct opargParamInfo {
    const char *name;
    int32_t kind;
    uint32_t flags;
    int32_t output;    /* which output it is, or is the shape of; -1 if the op only reads it */
    uint64_t in_place; /* for an output, a bit for each parameter that may be the same view without a copy */
} opargParamInfo;

/* An op, with a parameter for each argument of a call. It lasts as long as the process. */
typedef struct opargOpInfo {
    const char *name;
    const char *library; /* the name of its crate, or "oparg" */
    size_t param_count;
    const opargParamInfo *params;
} opargOpInfo;

/* The version that is an opargOpTable. Another table would be another type, which libraries would offer beside it. */
#define OPARG_OP_TABLE_VERSION 1

/* All that a library of ops offers. A device is named as for opargCreateDevice, and the functions mean what their
 * namesakes in liboparg do. */
typedef struct opargOpTable {
    uint32_t version;
    const char *name;
    size_t op_count;
    const opargOpInfo *ops;
    opargStatus (*get_workspace_size)(const char *device, const char *op, const opargValue *values, size_t count,
                                      size_t *workspaceSize, opargExecutor **executor);
    opargStatus (*infer_outputs)(const char *device, const char *op, const opargValue *values, size_t count,
                                 size_t *workspaceSize, opargShape *shapes, size_t *shapeCount);
    opargStatus (*execute)(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);
    opargStatus (*destroy_executor)(opargExecutor *executor);
    /* Call it after waiting for a stream: it reports what only a kernel could see, such as an index out of range. */
    opargStatus (*check_faults)(void);
    const char *(*get_last_error)(void);
} opargOpTable;

/* The type of a library's entry point, which it exports as opargGetOpTable and as CRATE_op_table. If it has no table
 * of this version, it returns NULL and says why in `*error`, unless `error` is NULL. */
typedef const opargOpTable *opargOpTableGetter(uint32_t version, const char **error);

#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct opargDevice opargDevice;
typedef struct opargTensor opargTensor;
typedef struct opargTensorList opargTensorList;
typedef struct opargScalar opargScalar;
typedef struct opargIntArray opargIntArray;
typedef struct opargFloatArray opargFloatArray;
typedef struct opargGraph opargGraph;

/* A handle of either of two kinds. */
typedef void opargTensorOrScalar;
typedef void opargTensorListOrScalar;

/* An input or an output of a graph. Only the library makes one, and a later release may add fields at its end. */
typedef struct opargPortInfo {
    const char *key; /* its name, or its uid in decimal where the name is empty or repeated */
    int64_t uid;
    bool is_output;
    bool is_by_value;       /* it takes a scalar */
    bool is_optional;       /* the graph holds a value for it */
    opargTensorInfo tensor; /* with NULL data; a bound tensor may have other strides */
} opargPortInfo;

typedef struct opargBinding {
    const char *key; /* or NULL, to go by uid */
    int64_t uid;
    const opargTensorOrScalar *handle;
} opargBinding;

/* The strides of new outputs: row-major, or with the dims in the order that the inputs have in memory. */
typedef int32_t opargMemoryFormat;
enum { OPARG_MEMORY_FORMAT_CONTIGUOUS = 0, OPARG_MEMORY_FORMAT_PRESERVE = 1 };

typedef struct opargStridedShape {
    opargShape shape;
    int64_t strides[OPARG_MAX_RANK]; /* in elements, with no gaps */
} opargStridedShape;

/* The library's OPARG_ABI_VERSION. It has all that this header declares if opargGetAbiVersion() >= OPARG_ABI_VERSION.
 */
uint32_t opargGetAbiVersion(void);

/* The message of this thread's last failure, or "". It lasts until the next failure. */
const char *opargGetLastError(void);

/* ---- Devices and memory ---- */

/* Opens "hip:N", "cuda:N", "host", or "auto": the first GPU, or else the host. "" is what OPARG_DEVICE names, or auto.
 */
opargStatus opargCreateDevice(const char *name, opargDevice **device);
opargStatus opargDestroyDevice(opargDevice *device);

/* Which device it is, such as "cuda:0". The text lasts as long as the handle. */
opargStatus opargGetDeviceName(const opargDevice *device, const char **name);

/* Waits for a stream, and reports what only a kernel could see, such as an index out of range, on any of the device's.
 */
opargStatus opargSynchronize(const opargDevice *device, void *stream);

/* Device memory that is fit for any tensor or workspace, for programs with no GPU toolkit. 0 bytes give NULL. */
opargStatus opargMalloc(const opargDevice *device, size_t bytes, void **memory);

/* Frees what opargMalloc gave, NULL included. It does not wait: all work that uses the memory must be done. */
opargStatus opargFree(const opargDevice *device, void *memory);

/* Does opargSynchronize, and then copies from the host. The copy is done when it returns. */
opargStatus opargCopyToDevice(const opargDevice *device, void *to, const void *from, size_t bytes, void *stream);

/* Does opargSynchronize, and then copies to the host. The copy is done when it returns. */
opargStatus opargCopyFromDevice(const opargDevice *device, void *to, const void *from, size_t bytes, void *stream);

/* ---- Tensors, lists, scalars and arrays ---- */

/* A view of your memory, whose first element is at `data`. `strides` count elements, and are NULL for row-major. */
opargStatus opargCreateTensor(const opargDevice *device, void *data, opargDataType dtype, size_t rank,
    const int64_t *dims, const int64_t *strides, opargTensor **tensor);

/* Moves a tensor to other memory. Lists and executors keep the address that it had when they were given it. */
opargStatus opargSetTensorAddress(opargTensor *tensor, void *data);
opargStatus opargDestroyTensor(opargTensor *tensor);

/* A list of the views that these tensors are now. It and they can be destroyed in any order. */
opargStatus opargCreateTensorList(opargTensor *const *tensors, size_t count, opargTensorList **list);
opargStatus opargDestroyTensorList(opargTensorList *list);

/* Copies one number from the host, of a dtype from OPARG_BOOL to OPARG_F64. */
opargStatus opargCreateScalar(const void *value, opargDataType dtype, opargScalar **scalar);
opargStatus opargDestroyScalar(opargScalar *scalar);

/* Copies `count` integers. */
opargStatus opargCreateIntArray(const int64_t *values, size_t count, opargIntArray **array);
opargStatus opargDestroyIntArray(opargIntArray *array);

/* Copies `count` doubles. */
opargStatus opargCreateFloatArray(const double *values, size_t count, opargFloatArray **array);
opargStatus opargDestroyFloatArray(opargFloatArray *array);

/* ---- Executors ---- */

/* Phase two of any op or graph: queues the work, and only that, so it may run under a stream capture. The executor
 * stays, and can be run again. The workspace is aligned to 16 bytes, and may be NULL if none is needed. */
opargStatus opargExecute(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* It does not wait, and work that the executor queued goes on. */
opargStatus opargDestroyExecutor(opargExecutor *executor);

/* Lets an executor be rebound. On NVIDIA it then keeps a driver graph. If this fails, it can only be destroyed. */
opargStatus opargMakeRepeatable(opargExecutor *executor);

/* Gives a repeatable executor another opargTensor or opargScalar for the parameter `name`. All but its address or
 * value must stay as it was, its alignment to 16 bytes included. The next phase two checks that overlaps do too. */
opargStatus opargRebind(opargExecutor *executor, const char *name, const void *handle);

/* As opargRebind, for one tensor of a list. */
opargStatus opargRebindElement(opargExecutor *executor, const char *name, size_t element, const opargTensor *tensor);

/* ---- Ops by name: the built-in ones, and those of loaded libraries ---- */

/* Registers the ops of a library made with `export_ops!`, for calls by name and for the custom-op nodes of graphs
 * that are created later. It stays loaded. Each op is named both "OP" and "LIBRARY.OP". It takes the short name from
 * any built-in op, which keeps "oparg.OP". If another loaded library has one of the names, none is registered. */
opargStatus opargLoadLibrary(const char *path);

/* How many ops are registered. */
opargStatus opargGetOpCount(size_t *count);

/* The op at `index`, with its parameters. */
opargStatus opargGetOp(size_t index, const opargOpInfo **info);

/* The op of this name, such as "layer_norm", "oparg.layer_norm" or "my_ops.axpy". */
opargStatus opargFindOp(const char *op, const opargOpInfo **info);

/* Phase one of any registered op, with a value for each of its parameters. Phase two is opargExecute. */
opargStatus opargGetWorkspaceSize(const opargDevice *device, const char *op, const opargValue *values, size_t count,
    size_t *workspaceSize, opargExecutor **executor);

/* The shapes of the outputs that are given as opargInferValue(), with lists flattened, and the workspace size. An
 * opargTensorInfo may have NULL data here. `*shapeCount` goes in as the room in `shapes`, and comes out as how many
 * there are, which may be more. */
opargStatus opargInferOutputs(const opargDevice *device, const char *op, const opargValue *values, size_t count,
    size_t *workspaceSize, opargShape *shapes, size_t *shapeCount);

/* As opargInferOutputs, with the strides that `format` gives each output. The workspace size is for those strides. */
opargStatus opargInferStridedOutputs(const opargDevice *device, const char *op, const opargValue *values, size_t count,
    opargMemoryFormat format, size_t *workspaceSize, opargStridedShape *shapes, size_t *shapeCount);

/* ---- Graphs ---- */

/* Reads and validates a hipDNN graph from JSON or FlatBuffers. A custom-op node runs the registered op that its id
 * names, as "axpy" or "my_ops.axpy". */
opargStatus opargCreateGraph(const void *bytes, size_t size, opargGraph **graph);
opargStatus opargDestroyGraph(opargGraph *graph);

/* How many inputs and outputs it has. */
opargStatus opargGetGraphPortCount(const opargGraph *graph, size_t *count);

/* One of them; the inputs come first. `*info` belongs to the graph, and lasts as long as it. */
opargStatus opargGetGraphPort(const opargGraph *graph, size_t index, const opargPortInfo **info);

/* Phase one of a graph, with every input and output bound. Phase two is opargExecute. */
opargStatus opargGraphGetWorkspaceSize(const opargGraph *graph, const opargBinding *bindings, size_t count,
    size_t *workspaceSize, opargExecutor **executor);

/* Gives a repeatable executor of this graph all its bindings anew, by the rules of opargRebind. */
opargStatus opargRebindGraph(opargExecutor *executor, const opargGraph *graph, const opargBinding *bindings,
    size_t count);

/* ---- Batching ---- */

/* From now on, calls on this stream are checked at once but held back, and go to the driver many at a time.
 * Call opargFlush before anything but this library uses the stream or the calls' memory. The stream must live until
 * opargStopBatching. */
opargStatus opargStartBatching(const opargDevice *device, void *stream);

/* Submits a stream's held calls, and reports the first that the driver has refused. It does not wait for them. */
opargStatus opargFlush(const opargDevice *device, void *stream);

/* Waits for a batching stream, and makes it a plain one again, even if it reports a failure. */
opargStatus opargStopBatching(const opargDevice *device, void *stream);

/* ---- Tuning ---- */

/* Has phase one on this thread time the candidates of each choice that has no winner, on copies of its tensors, whose
 * memory must then be valid. All threads use the winners. Those in the file at `path` are loaded, and new ones are
 * added to it. NULL means the file in OPARG_TUNING_FILE, if any. See docs/tuning.md. */
opargStatus opargStartTuning(const char *path);

/* Ends this thread's tuning. Unless `report` is NULL it gets a table of each choice, which lasts until the next call.
 */
opargStatus opargFinishTuning(const char **report);

/* Has every thread plan by the winners in a tuning file. It measures nothing, and never writes the file. */
opargStatus opargLoadTuning(const char *path);

/* ---- Warming up ---- */

/* Has this thread's calls only planned, while the kernels that they need compile on all cores. Until
 * opargFinishWarmUp, phase two of those calls does nothing, and their workspace sizes mean nothing. After it, their
 * executors can only be destroyed. See docs/running.md. */
opargStatus opargStartWarmUp(void);

/* Ends this thread's warm-up, and waits until every kernel is loaded. It fails as the first kernel that failed did. */
opargStatus opargFinishWarmUp(void);

/* ---- Built-in ops ----
 *
 * Phase one checks the arguments and plans the call, on the device of its tensors. Phase two is as opargExecute.
 * An argument marked `?` may be NULL, OPARG_DEFAULT_INT, OPARG_DEFAULT_FLOAT or OPARG_NO_DTYPE, but a `Bool?` is always
 * given. A tensor that is named both before and after `=>` is updated in place. A `dynamic` output is given at its
 * largest size, with an i64 tensor of dims [rank] that receives its true dims. A `*` matters only to Python.
 *
 * These functions always run the built-in op, whatever libraries are loaded.
 */

/* add(input: TensorOrScalar, other: TensorOrScalar, alpha: Scalar? => out: Tensor) */
/* `input + alpha * other`, with broadcasting. Integers wrap.
 *
 * Defaults: alpha = 1. */
opargStatus opargAddGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargScalar *alpha, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargAdd(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* sub(input: TensorOrScalar, other: TensorOrScalar, alpha: Scalar? => out: Tensor) */
/* `input - alpha * other`, as `add` but not for bool.
 *
 * Defaults: alpha = 1. */
opargStatus opargSubGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargScalar *alpha, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargSub(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* mul(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `input * other`. Integers wrap. */
opargStatus opargMulGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargMul(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* div(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `input / other`, by true division: integers give f32. */
opargStatus opargDivGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargDiv(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* maximum(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* The larger of the two, or NaN if either is. */
opargStatus opargMaximumGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargMaximum(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* minimum(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* The smaller of the two, or NaN if either is. */
opargStatus opargMinimumGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargMinimum(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* pow(input: TensorOrScalar, exponent: TensorOrScalar => out: Tensor) */
/* `input` to the power of `exponent`. Integers wrap. A negative integer power is refused if the
 * exponent is a scalar, and truncated if it is a tensor. */
opargStatus opargPowGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *exponent,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargPow(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* clamp(input: Tensor, min: TensorOrScalar?, max: TensorOrScalar? => out: Tensor) */
/* `minimum(maximum(input, min), max)`. Each bound is a tensor or a scalar, and one may be absent. */
opargStatus opargClampGetWorkspaceSize(const opargTensor *input, const opargTensorOrScalar *min,
    const opargTensorOrScalar *max, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargClamp(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* eq(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `input == other`, as bool. */
opargStatus opargEqGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargEq(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* ne(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `input != other`, as bool. It is the one comparison that is true of NaN. */
opargStatus opargNeGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargNe(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* lt(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `input < other`, as bool. */
opargStatus opargLtGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargLt(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* le(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `input <= other`, as bool. */
opargStatus opargLeGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargLe(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* gt(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `input > other`, as bool. */
opargStatus opargGtGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargGt(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* ge(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `input >= other`, as bool. */
opargStatus opargGeGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargGe(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* logical_and(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* Whether both are nonzero. */
opargStatus opargLogicalAndGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargLogicalAnd(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* logical_or(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* Whether either is nonzero. */
opargStatus opargLogicalOrGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargLogicalOr(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* logical_xor(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* Whether exactly one is nonzero. */
opargStatus opargLogicalXorGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargLogicalXor(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* logical_not(input: Tensor => out: Tensor) */
/* Whether `input` is zero. */
opargStatus opargLogicalNotGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargLogicalNot(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* where(condition: Tensor, input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `input` where the bool tensor `condition` is true, and `other` elsewhere. Either or both may be a scalar. */
opargStatus opargWhereGetWorkspaceSize(const opargTensor *condition, const opargTensorOrScalar *input,
    const opargTensorOrScalar *other, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargWhere(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* neg(input: Tensor => out: Tensor) */
/* `-input`. Integers wrap. */
opargStatus opargNegGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargNeg(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* abs(input: Tensor => out: Tensor) */
/* `|input|`. The lowest value of a signed integer stays as it is. */
opargStatus opargAbsGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargAbs(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* exp(input: Tensor => out: Tensor) */
/* `e` to the power of `input`. Integers give f32. */
opargStatus opargExpGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargExp(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* log(input: Tensor => out: Tensor) */
/* The natural logarithm. Integers give f32. */
opargStatus opargLogGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargLog(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* sqrt(input: Tensor => out: Tensor) */
/* The square root. Integers give f32. */
opargStatus opargSqrtGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargSqrt(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* rsqrt(input: Tensor => out: Tensor) */
/* `1 / sqrt(input)`. Integers give f32. */
opargStatus opargRsqrtGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargRsqrt(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* erf(input: Tensor => out: Tensor) */
/* The error function. Integers give f32. */
opargStatus opargErfGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargErf(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* tanh(input: Tensor => out: Tensor) */
/* The hyperbolic tangent. Integers give f32. */
opargStatus opargTanhGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargTanh(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* sigmoid(input: Tensor => out: Tensor) */
/* `1 / (1 + exp(-input))`. Integers give f32. */
opargStatus opargSigmoidGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargSigmoid(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* relu(input: Tensor => out: Tensor) */
/* `max(input, 0)`. NaN stays NaN. */
opargStatus opargReluGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargRelu(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* gelu(input: Tensor, approximate: Str? => out: Tensor) */
/* `input * Φ(input)`, where Φ is the normal distribution function. `approximate` is `"none"` or `"tanh"`.
 *
 * Defaults: approximate = "none". */
opargStatus opargGeluGetWorkspaceSize(const opargTensor *input, const char *approximate, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargGelu(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* silu(input: Tensor => out: Tensor) */
/* `input * sigmoid(input)`. */
opargStatus opargSiluGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargSilu(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* copy(input: Tensor, dtype: DataType? => out: Tensor) */
/* Copies `input` to `out`, broadcasting it and casting it to the dtype of `out`.
 *
 * Floats round to nearest even. A float becomes an integer by truncating and saturating, with NaN as 0.
 * The dtypes under a byte always saturate. */
opargStatus opargCopyGetWorkspaceSize(const opargTensor *input, opargDataType dtype, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargCopy(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* fill(value: Scalar, size: Ints?, dtype: DataType? => out: Tensor) */
/* Sets each element of `out` to the scalar `value`. A float is truncated for an integer dtype, which it must then fit.
 *
 * A call that leaves `out` to be allocated gives its `size`, and may give its `dtype`, as for `torch.full`. */
opargStatus opargFillGetWorkspaceSize(const opargScalar *value, const opargIntArray *size, opargDataType dtype,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargFill(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* foreach_add(input: Tensors, other: TensorsOrScalar, alpha: Scalar? => out: Tensors) */
/* `add` for each tensor of the list `input`, in few launches. `other` is a list of the
 * same length, or a scalar. The list `out` may be `input` or `other`.
 *
 * Defaults: alpha = 1. */
opargStatus opargForeachAddGetWorkspaceSize(const opargTensorList *input, const opargTensorListOrScalar *other,
    const opargScalar *alpha, const opargTensorList *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargForeachAdd(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* sum(input: Tensor, dim: Ints?, keepdim: Bool? => out: Tensor) */
/* The sum over the dims in `dim`, or over all if it is empty. With `keepdim` they stay, with size 1.
 *
 * Halves add up in f32, and integers and bool give i64. As for every reduction, each run gives the same bits,
 * and a float result may go to an `out` of any float dtype, which rounds it once.
 *
 * Defaults: dim = [], keepdim = false. */
opargStatus opargSumGetWorkspaceSize(const opargTensor *input, const opargIntArray *dim, bool keepdim,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargSum(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* mean(input: Tensor, dim: Ints?, keepdim: Bool? => out: Tensor) */
/* The mean of floats, with arguments as for `sum`. That of no elements is NaN.
 *
 * Defaults: dim = [], keepdim = false. */
opargStatus opargMeanGetWorkspaceSize(const opargTensor *input, const opargIntArray *dim, bool keepdim,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargMean(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* prod(input: Tensor, dim: Ints?, keepdim: Bool? => out: Tensor) */
/* The product, with arguments and types as for `sum`.
 *
 * Defaults: dim = [], keepdim = false. */
opargStatus opargProdGetWorkspaceSize(const opargTensor *input, const opargIntArray *dim, bool keepdim,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargProd(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* amax(input: Tensor, dim: Ints?, keepdim: Bool? => out: Tensor) */
/* The largest element, or NaN if there is one, with arguments as for `sum`. No reduced dim may be empty.
 *
 * Defaults: dim = [], keepdim = false. */
opargStatus opargAmaxGetWorkspaceSize(const opargTensor *input, const opargIntArray *dim, bool keepdim,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargAmax(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* amin(input: Tensor, dim: Ints?, keepdim: Bool? => out: Tensor) */
/* As `amax`, for the smallest element.
 *
 * Defaults: dim = [], keepdim = false. */
opargStatus opargAminGetWorkspaceSize(const opargTensor *input, const opargIntArray *dim, bool keepdim,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargAmin(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* argmax(input: Tensor, dim: Int?, keepdim: Bool? => out: Tensor) */
/* The i64 index of the first maximum along `dim`, or in the flattened input if that is absent. NaN is the largest.
 *
 * Defaults: keepdim = false. */
opargStatus opargArgmaxGetWorkspaceSize(const opargTensor *input, int64_t dim, bool keepdim, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargArgmax(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* vector_norm(input: Tensor, ord: Float?, dim: Ints?, keepdim: Bool? => out: Tensor) */
/* The `ord`-norm of floats, as `torch.linalg.vector_norm`, with the other arguments as for `sum`.
 *
 * An `ord` of infinity gives the largest magnitude, minus infinity the smallest, and 0 the count of nonzeros.
 *
 * Defaults: ord = 2.0, dim = [], keepdim = false. */
opargStatus opargVectorNormGetWorkspaceSize(const opargTensor *input, double ord, const opargIntArray *dim,
    bool keepdim, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargVectorNorm(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* softmax(input: Tensor, dim: Int => out: Tensor) */
/* `exp(input) / sum(exp(input))` along `dim`. A row that has a NaN, +inf, or only -inf gives NaNs.
 * Halves may go to an f32 `out`. */
opargStatus opargSoftmaxGetWorkspaceSize(const opargTensor *input, int64_t dim, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargSoftmax(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* log_softmax(input: Tensor, dim: Int => out: Tensor) */
/* The logarithm of `softmax`, which stays finite where that rounds to 0. */
opargStatus opargLogSoftmaxGetWorkspaceSize(const opargTensor *input, int64_t dim, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargLogSoftmax(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* layer_norm(input: Tensor, normalized_shape: Ints, weight: Tensor?, bias: Tensor?, eps: Float? => out: Tensor) */
/* `(input - mean) / sqrt(variance + eps) * weight + bias` over the last dims, which `normalized_shape` gives.
 *
 * `weight` and `bias` are optional, have that shape, and share one dtype: that of `input`, or f32. Halves may go to
 * an f32 `out`.
 *
 * Defaults: eps = 0.00001. */
opargStatus opargLayerNormGetWorkspaceSize(const opargTensor *input, const opargIntArray *normalized_shape,
    const opargTensor *weight, const opargTensor *bias, double eps, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargLayerNorm(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* rms_norm(input: Tensor, normalized_shape: Ints, weight: Tensor?, eps: Float? => out: Tensor) */
/* `input / sqrt(mean(input²) + eps) * weight`, with arguments as for `layer_norm`.
 *
 * `eps` defaults to the machine epsilon of f32, or of f64 for an f64 `input`. */
opargStatus opargRmsNormGetWorkspaceSize(const opargTensor *input, const opargIntArray *normalized_shape,
    const opargTensor *weight, double eps, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargRmsNorm(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* add_layer_norm(input: Tensor, residual: Tensor, normalized_shape: Ints, weight: Tensor?, bias: Tensor?,
 * eps: Float? => out: Tensor, sum: Tensor?) */
/* `layer_norm` of `input + residual`, in one pass. The optional output `sum` receives that sum.
 *
 * Defaults: eps = 0.00001. */
opargStatus opargAddLayerNormGetWorkspaceSize(const opargTensor *input, const opargTensor *residual,
    const opargIntArray *normalized_shape, const opargTensor *weight, const opargTensor *bias, double eps,
    const opargTensor *out, const opargTensor *sum, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargAddLayerNorm(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* add_rms_norm(input: Tensor, residual: Tensor, normalized_shape: Ints, weight: Tensor?, eps: Float? => out: Tensor,
 * sum: Tensor?) */
/* `rms_norm` of `input + residual`, in one pass. The optional output `sum` receives that sum. */
opargStatus opargAddRmsNormGetWorkspaceSize(const opargTensor *input, const opargTensor *residual,
    const opargIntArray *normalized_shape, const opargTensor *weight, double eps, const opargTensor *out,
    const opargTensor *sum, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargAddRmsNorm(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* native_layer_norm(input: Tensor, normalized_shape: Ints, weight: Tensor?, bias: Tensor?, eps: TensorOrScalar?, *,
 * residual: Tensor?, sum_dtype: DataType? => out: Tensor, mean: Tensor?, rstd: Tensor?, sum: Tensor?) */
/* `layer_norm` that can also give `mean` and `rstd`, which is `1 / sqrt(variance + eps)`.
 *
 * Those have the dims of `input` with the normalized ones set to 1. They are f32, or f64 if `input`, `residual` or
 * their sum is. The other tensors may each be any float, and `eps` may be a tensor of one element.
 *
 * With a `residual` it normalizes `input + residual`, rounded to `sum_dtype`, and `sum` can receive that. The default
 * is the dtype of `sum` if it is given, and else the common dtype of the two. The Rust functions take no residual.
 *
 * Defaults: eps = 0.00001. */
opargStatus opargNativeLayerNormGetWorkspaceSize(const opargTensor *input, const opargIntArray *normalized_shape,
    const opargTensor *weight, const opargTensor *bias, const opargTensorOrScalar *eps, const opargTensor *residual,
    opargDataType sum_dtype, const opargTensor *out, const opargTensor *mean, const opargTensor *rstd,
    const opargTensor *sum, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargNativeLayerNorm(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* native_rms_norm(input: Tensor, normalized_shape: Ints, weight: Tensor?, *, bias: Tensor?, eps: TensorOrScalar?,
 * residual: Tensor?, sum_dtype: DataType? => out: Tensor, rstd: Tensor?, sum: Tensor?) */
/* As `native_layer_norm`, for RMS norm: there is no mean, and `rstd` is `1 / sqrt(mean(input²) + eps)`.
 *
 * `eps` defaults as for `rms_norm`. */
opargStatus opargNativeRmsNormGetWorkspaceSize(const opargTensor *input, const opargIntArray *normalized_shape,
    const opargTensor *weight, const opargTensor *bias, const opargTensorOrScalar *eps, const opargTensor *residual,
    opargDataType sum_dtype, const opargTensor *out, const opargTensor *rstd, const opargTensor *sum,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargNativeRmsNorm(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* layer_norm_backward(grad_out: Tensor, input: Tensor, normalized_shape: Ints, mean: Tensor?, rstd: Tensor?,
 * weight: Tensor?, *, eps: TensorOrScalar? => grad_input: Tensor, grad_weight: Tensor?, grad_bias: Tensor?) */
/* The gradients of `native_layer_norm`, whose `mean` and `rstd` it takes. Without them, it
 * works them out again with `eps`, which may be a tensor of one element.
 *
 * Each tensor may be any float. The gradients default to the dtypes of `input` and `weight`.
 *
 * Defaults: eps = 0.00001. */
opargStatus opargLayerNormBackwardGetWorkspaceSize(const opargTensor *grad_out, const opargTensor *input,
    const opargIntArray *normalized_shape, const opargTensor *mean, const opargTensor *rstd, const opargTensor *weight,
    const opargTensorOrScalar *eps, const opargTensor *grad_input, const opargTensor *grad_weight,
    const opargTensor *grad_bias, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargLayerNormBackward(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* rms_norm_backward(grad_out: Tensor, input: Tensor, normalized_shape: Ints, rstd: Tensor?, weight: Tensor?, *,
 * eps: TensorOrScalar? => grad_input: Tensor, grad_weight: Tensor?, grad_bias: Tensor?) */
/* As `layer_norm_backward`, for `native_rms_norm`. */
opargStatus opargRmsNormBackwardGetWorkspaceSize(const opargTensor *grad_out, const opargTensor *input,
    const opargIntArray *normalized_shape, const opargTensor *rstd, const opargTensor *weight,
    const opargTensorOrScalar *eps, const opargTensor *grad_input, const opargTensor *grad_weight,
    const opargTensor *grad_bias, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargRmsNormBackward(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* batch_norm(input: Tensor, running_mean: Tensor?, running_var: Tensor?, weight: Tensor?, bias: Tensor?,
 * training: Bool?, momentum: TensorOrScalar?, eps: TensorOrScalar?, *, is_rstd: Bool? => out: Tensor, mean: Tensor?,
 * rstd: Tensor?, next_mean: Tensor?, next_var: Tensor?) */
/* `(input - mean) / sqrt(variance + eps) * weight + bias` for each channel of an `input` of dims `[N, C, …]`.
 *
 * The other tensors have dims `[C]`, and each may be any float. `momentum` and `eps` may be tensors of one element.
 *
 * Unless `training`, it uses `running_mean` and `running_var`, and has only `out`. With `is_rstd`, `running_var` holds
 * `1 / sqrt(variance + eps)` instead.
 *
 * In `training` it uses the batch's mean and biased variance, and can give `mean` and `rstd` for
 * `batch_norm_backward`. With running statistics it can also give `next_mean` and `next_var`, which are
 * `(1 - momentum) * running + momentum * own` with the unbiased variance. They may be the running tensors themselves.
 *
 * Defaults: training = false, momentum = 0.1, eps = 0.00001, is_rstd = false. */
opargStatus opargBatchNormGetWorkspaceSize(const opargTensor *input, const opargTensor *running_mean,
    const opargTensor *running_var, const opargTensor *weight, const opargTensor *bias, bool training,
    const opargTensorOrScalar *momentum, const opargTensorOrScalar *eps, bool is_rstd, const opargTensor *out,
    const opargTensor *mean, const opargTensor *rstd, const opargTensor *next_mean, const opargTensor *next_var,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargBatchNorm(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* batch_norm_backward(grad_out: Tensor, input: Tensor, weight: Tensor?, *, mean: Tensor?, rstd: Tensor?,
 * eps: TensorOrScalar? => grad_input: Tensor, grad_weight: Tensor?, grad_bias: Tensor?) */
/* The gradients of `batch_norm` in training. Without `mean` and `rstd`, it works them out again with `eps`.
 *
 * Each tensor may be any float. The gradients default to the dtypes of `input` and `weight`.
 *
 * Defaults: eps = 0.00001. */
opargStatus opargBatchNormBackwardGetWorkspaceSize(const opargTensor *grad_out, const opargTensor *input,
    const opargTensor *weight, const opargTensor *mean, const opargTensor *rstd, const opargTensorOrScalar *eps,
    const opargTensor *grad_input, const opargTensor *grad_weight, const opargTensor *grad_bias, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargBatchNormBackward(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* cat(tensors: Tensors, dim: Int? => out: Tensor) */
/* Joins `tensors` along `dim`, in the dtype that holds them all. Their other dims must be equal.
 *
 * As in PyTorch, a tensor of dims `[0]` may be among any others.
 *
 * Defaults: dim = 0. */
opargStatus opargCatGetWorkspaceSize(const opargTensorList *tensors, int64_t dim, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargCat(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* index_select(input: Tensor, dim: Int, index: Tensor => out: Tensor) */
/* The entries of `input` along `dim` that `index` names. `index` is i32 or i64, of rank 0 or 1.
 *
 * An index that is negative or too large gives zeros, and the next wait for the stream fails. */
opargStatus opargIndexSelectGetWorkspaceSize(const opargTensor *input, int64_t dim, const opargTensor *index,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargIndexSelect(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* embedding(input: Tensor, weight: Tensor => out: Tensor) */
/* The row of the matrix `weight` for each index in `input`, which is i32 or i64 and has any dims.
 *
 * A bad index is treated as in `index_select`. */
opargStatus opargEmbeddingGetWorkspaceSize(const opargTensor *input, const opargTensor *weight, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargEmbedding(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* nonzero(input: Tensor => out: Tensor dynamic) */
/* The position of each element of `input` that is not zero, as the rows of an i64 matrix, in row-major order.
 *
 * Its largest size has a row for every element of `input`. */
opargStatus opargNonzeroGetWorkspaceSize(const opargTensor *input, const opargTensor *out, const opargTensor *out_shape,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargNonzero(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* masked_select(input: Tensor, mask: Tensor => out: Tensor dynamic) */
/* The elements of `input` where the bool `mask` is true, in row-major order. The two broadcast together.
 *
 * Its largest size is a vector with room for every element. */
opargStatus opargMaskedSelectGetWorkspaceSize(const opargTensor *input, const opargTensor *mask, const opargTensor *out,
    const opargTensor *out_shape, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargMaskedSelect(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* block_dequantize(input: Tensor, scale: Tensor, block_size: Ints, *, is_negative_scale: Bool?,
 * dtype: DataType? => out: Tensor) */
/* `input * scale`, or `input * 2^-scale` if `is_negative_scale`, with one scale for each block.
 *
 * `block_size` gives a block's size along the last dims, and is 1 along the others. `scale` has the dims of `input`
 * divided by those sizes, rounded up. Both may be any float or integer, packed ones included. The result is a float:
 * `dtype`, or that of `out`, or f32.
 *
 * Defaults: is_negative_scale = false. */
opargStatus opargBlockDequantizeGetWorkspaceSize(const opargTensor *input, const opargTensor *scale,
    const opargIntArray *block_size, bool is_negative_scale, opargDataType dtype, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargBlockDequantize(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* block_quantize(input: Tensor, block_size: Int, dim: Int?, dtype: DataType?, scale_dtype: DataType? => out: Tensor,
 * scale: Tensor) */
/* Divides each `block_size` elements along `dim` by a scale that makes them fit `dtype`.
 *
 * `scale` is the block's largest magnitude over the largest value of `dtype`, rounded up in `scale_dtype` and at most
 * its largest value. `out` is rounded to nearest even and clamped, or 0 where the scale is 0. Each dtype defaults to
 * that of its output, and the scale's to f32. A NaN or an infinity counts as 0, and fails the next wait for the
 * stream.
 *
 * Defaults: dim = -1. */
opargStatus opargBlockQuantizeGetWorkspaceSize(const opargTensor *input, int64_t block_size, int64_t dim,
    opargDataType dtype, opargDataType scale_dtype, const opargTensor *out, const opargTensor *scale,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargBlockQuantize(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* adamw(params: Tensors, grads: Tensors, exp_avgs: Tensors, exp_avg_sqs: Tensors, lr: TensorOrScalar,
 * step: TensorOrScalar, betas: Floats?, eps: Float?, weight_decay: Float? => params: Tensors, exp_avgs: Tensors,
 * exp_avg_sqs: Tensors) */
/* One step of AdamW, as in `torch.optim.AdamW(fused=True)`. It updates `params`, `exp_avgs` and `exp_avg_sqs` in
 * place. The four lists match in dims, tensor by tensor. Each tensor has its parameter's dtype, or f32 for halves.
 *
 * `lr` and `step`, which counts from 1, are numbers or tensors of one element, and may change on each call without a
 * new plan. A bad value in a tensor leaves `params` as they were, and fails the next wait for the stream.
 *
 * Defaults: betas = [0.9,0.999], eps = 1e-8, weight_decay = 0.01. */
opargStatus opargAdamwGetWorkspaceSize(const opargTensorList *params, const opargTensorList *grads,
    const opargTensorList *exp_avgs, const opargTensorList *exp_avg_sqs, const opargTensorOrScalar *lr,
    const opargTensorOrScalar *step, const opargFloatArray *betas, double eps, double weight_decay,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargAdamw(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* convolution(input: Tensor, weight: Tensor, bias: Tensor?, stride: Ints?, padding: Ints?, dilation: Ints?,
 * groups: Int?, *, flip: Bool? => out: Tensor) */
/* Slides `weight` `[filters, channels / groups, taps…]` over `input` `[batch, channels, space…]`, and adds the
 * optional `bias` `[filters]`, as PyTorch's `conv1d`, `conv2d` and `conv3d` do.
 *
 * A list has an entry for each spatial dim, one for all, or none for the default. `padding` may also give what goes
 * before each dim and then what goes after each. With `flip` the taps are reversed, as in a mathematical convolution.
 *
 * Halves add up in f32, and may go to an f32 `out`. Impl modes are as for `matmul`.
 *
 * Defaults: stride = [1], padding = [0], dilation = [1], groups = 1, flip = false. */
opargStatus opargConvolutionGetWorkspaceSize(const opargTensor *input, const opargTensor *weight,
    const opargTensor *bias, const opargIntArray *stride, const opargIntArray *padding, const opargIntArray *dilation,
    int64_t groups, bool flip, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargConvolution(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* convolution_grad_input(input_size: Ints, weight: Tensor, grad_output: Tensor, stride: Ints?, padding: Ints?,
 * dilation: Ints?, groups: Int?, *, flip: Bool? => out: Tensor) */
/* The gradient of `convolution` for an input of dims `input_size`, as `torch.nn.grad.conv2d_input`. It is also the
 * transposed convolution of `grad_output`.
 *
 * Defaults: stride = [1], padding = [0], dilation = [1], groups = 1, flip = false. */
opargStatus opargConvolutionGradInputGetWorkspaceSize(const opargIntArray *input_size, const opargTensor *weight,
    const opargTensor *grad_output, const opargIntArray *stride, const opargIntArray *padding,
    const opargIntArray *dilation, int64_t groups, bool flip, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargConvolutionGradInput(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* convolution_grad_weight(input: Tensor, weight_size: Ints, grad_output: Tensor, stride: Ints?, padding: Ints?,
 * dilation: Ints?, groups: Int?, *, flip: Bool? => out: Tensor) */
/* The gradient of `convolution` for a weight of dims `weight_size`, as `torch.nn.grad.conv2d_weight`.
 *
 * Defaults: stride = [1], padding = [0], dilation = [1], groups = 1, flip = false. */
opargStatus opargConvolutionGradWeightGetWorkspaceSize(const opargTensor *input, const opargIntArray *weight_size,
    const opargTensor *grad_output, const opargIntArray *stride, const opargIntArray *padding,
    const opargIntArray *dilation, int64_t groups, bool flip, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargConvolutionGradWeight(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* max_pool(input: Tensor, kernel_size: Ints, stride: Ints?, padding: Ints?, dilation: Ints?, ceil_mode: Bool?, *,
 * zero_padding: Bool? => out: Tensor, indices: Tensor?) */
/* The maximum of each window over `input` `[batch, channels, space…]`, or NaN if it holds one.
 *
 * Lists are as for `convolution`, but an empty `stride` is `kernel_size`. Padding never wins,
 * unless `zero_padding` makes it compete as 0. The optional `indices`, i64 or i32, get the row-major offset in space
 * of each first maximum, or -1 for padding. A window of nothing else gives -inf, or the lowest i64.
 *
 * Defaults: stride = [], padding = [0], dilation = [1], ceil_mode = false, zero_padding = false. */
opargStatus opargMaxPoolGetWorkspaceSize(const opargTensor *input, const opargIntArray *kernel_size,
    const opargIntArray *stride, const opargIntArray *padding, const opargIntArray *dilation, bool ceil_mode,
    bool zero_padding, const opargTensor *out, const opargTensor *indices, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargMaxPool(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* avg_pool(input: Tensor, kernel_size: Ints, stride: Ints?, padding: Ints?, ceil_mode: Bool?, count_include_pad: Bool?,
 * divisor_override: Int? => out: Tensor) */
/* The mean of each window, with lists as for `max_pool`. That of integers is truncated, and that of halves may go
 * to an f32 `out`.
 *
 * Padding counts as zeros, unless `count_include_pad` is false; a window of nothing else then gives 0. A positive
 * `divisor_override` takes the place of the count.
 *
 * Defaults: stride = [], padding = [0], ceil_mode = false, count_include_pad = true. */
opargStatus opargAvgPoolGetWorkspaceSize(const opargTensor *input, const opargIntArray *kernel_size,
    const opargIntArray *stride, const opargIntArray *padding, bool ceil_mode, bool count_include_pad,
    int64_t divisor_override, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargAvgPool(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* matmul(input: Tensor, other: Tensor => out: Tensor) */
/* The product of the matrices in the last two dims; the other dims broadcast. A 1-D `input` is a row and a 1-D
 * `other` is a column, and the result lacks that dim. For f16 or bf16 operands, a given `out` may also be f32.
 *
 * Sums are kept in f32 or f64. The impl mode for high performance lets a GPU round f32 operands to TF32, and that for
 * high precision forbids its library to round partial sums to f16 or bf16. */
opargStatus opargMatmulGetWorkspaceSize(const opargTensor *input, const opargTensor *other, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargMatmul(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* linear(input: Tensor, weight: Tensor, bias: Tensor?, *, activation: Str? => out: Tensor) */
/* `activation(input × weightᵀ + bias)`, for `input` `[.., in]`, `weight` `[out, in]` and an optional `bias` `[out]`.
 *
 * The optional `activation` is `relu`, `gelu`, `gelu_tanh` or `silu`. Impl modes are as for `matmul`.
 * In the mode for high performance, a GPU's library may apply `relu` itself and turn NaN into 0. */
opargStatus opargLinearGetWorkspaceSize(const opargTensor *input, const opargTensor *weight, const opargTensor *bias,
    const char *activation, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargLinear(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* scaled_dot_product_attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor?, dropout_p: Float?,
 * is_causal: Bool?, scale: Float?, enable_gqa: Bool? => out: Tensor) */
/* `softmax(query · keyᵀ * scale + attn_mask) · value`. `attention` has more options.
 *
 * `query` is `[.., Sq, D]`, `key` is `[.., Skv, D]`, `value` is `[.., Skv, Dv]` and `out` is `[.., Sq, Dv]`.
 * Leading dims broadcast. The last of them counts heads, and with `enable_gqa` neighbouring heads may share a key or
 * value head. `scale` defaults to `1 / sqrt(D)`, and `dropout_p` must be 0. The Rust functions set `enable_gqa`.
 *
 * The optional `attn_mask` broadcasts to `[.., Sq, Skv]`. It is added if it is f32 or of the dtype of `query`, and
 * says which keys take part if it is bool. With `is_causal`, query `i` also sees no key after `i`. A query that sees
 * no key gives zeros.
 *
 * Defaults: dropout_p = 0.0, is_causal = false, enable_gqa = false. */
opargStatus opargScaledDotProductAttentionGetWorkspaceSize(const opargTensor *query, const opargTensor *key,
    const opargTensor *value, const opargTensor *attn_mask, double dropout_p, bool is_causal, double scale,
    bool enable_gqa, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargScaledDotProductAttention(void *workspace, size_t workspaceSize, opargExecutor *executor,
    void *stream);

/* attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor?, *, query_lengths: Tensor?,
 * key_lengths: Tensor?, scale: TensorOrScalar?, window_left: Int?, window_right: Int?, bottom_right: Bool?,
 * diagonal: Int? => out: Tensor, logsumexp: Tensor?, max_score: Tensor?) */
/* `softmax(query · keyᵀ * scale + attn_mask) · value`, over the keys in a band about each query's diagonal.
 *
 * `query` is `[B, H, Sq, D]`, `key` is `[B, Hk, Skv, D]`, `value` is `[B, Hv, Skv, Dv]` and `out` is `[B, H, Sq, Dv]`.
 * `H / Hk` neighbouring heads share a key head, and `H / Hv` a value head.
 *
 * The optional `logsumexp` and `max_score` are `[B, H, Sq]`, in f32, or in f64 for f64 inputs. A query that sees no
 * key gives zeros, and -inf in both. Matrix cores round softmax weights to the inputs' dtype; the impl mode for high
 * precision keeps them in f32.
 *
 * - `attn_mask`: It broadcasts to `[B, H, Sq, Skv]`. Bools say which keys take part. Floats are added to the scores,
 *   and are f32 or of the dtype of `query`.
 * - `query_lengths`: `[B]`, i32 or i64: the live queries of each batch entry, clamped to `0..=Sq`. The others see no key.
 * - `key_lengths`: Likewise the live keys. What the others and their values hold has no effect.
 * - `scale`: A number, or a float tensor of one element. The default is `1 / sqrt(D)`.
 * - `window_left`: How many keys before its diagonal a query sees, if not all.
 * - `window_right`: How many keys after its diagonal a query sees, if not all. 0 is a causal mask.
 * - `bottom_right`: Whether the diagonal ends at the last live query and key, and does not start at the first.
 * - `diagonal`: How many keys to the right the diagonal is moved from there, as in `torch.tril`.
 *
 * Defaults: bottom_right = false, diagonal = 0. */
opargStatus opargAttentionGetWorkspaceSize(const opargTensor *query, const opargTensor *key, const opargTensor *value,
    const opargTensor *attn_mask, const opargTensor *query_lengths, const opargTensor *key_lengths,
    const opargTensorOrScalar *scale, int64_t window_left, int64_t window_right, bool bottom_right, int64_t diagonal,
    const opargTensor *out, const opargTensor *logsumexp, const opargTensor *max_score, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargAttention(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* attention_backward(grad_out: Tensor, query: Tensor, key: Tensor, value: Tensor, out: Tensor, logsumexp: Tensor,
 * attn_mask: Tensor?, *, query_lengths: Tensor?, key_lengths: Tensor?, scale: TensorOrScalar?, window_left: Int?,
 * window_right: Int?, bottom_right: Bool?, diagonal: Int? => grad_query: Tensor, grad_key: Tensor, grad_value: Tensor,
 * grad_mask: Tensor?) */
/* The gradients of `attention`, from its arguments, its `out` and `logsumexp`, and the gradient of
 * `out`. Those of shared heads are summed.
 *
 * The optional `grad_mask` is the scores' gradient, summed along the dims that it broadcasts. It may have any float
 * dtype. If a call leaves it out, it is like a float `attn_mask`, and else there is none.
 *
 * Defaults: bottom_right = false, diagonal = 0. */
opargStatus opargAttentionBackwardGetWorkspaceSize(const opargTensor *grad_out, const opargTensor *query,
    const opargTensor *key, const opargTensor *value, const opargTensor *out, const opargTensor *logsumexp,
    const opargTensor *attn_mask, const opargTensor *query_lengths, const opargTensor *key_lengths,
    const opargTensorOrScalar *scale, int64_t window_left, int64_t window_right, bool bottom_right, int64_t diagonal,
    const opargTensor *grad_query, const opargTensor *grad_key, const opargTensor *grad_value,
    const opargTensor *grad_mask, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargAttentionBackward(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* decode_attention(query: Tensor, key_cache: Tensor, value_cache: Tensor, lengths: Tensor, key: Tensor?,
 * value: Tensor?, scale: Float? => key_cache: Tensor?, value_cache: Tensor?, out: Tensor) */
/* Causal attention for the last `Sq` positions of sequences, against their caches. It is made for a few positions.
 *
 * `query` is `[B, H, Sq, D]`, `key_cache` is `[B, Hk, capacity, D]` and `value_cache` is `[B, Hk, capacity, Dv]`, with
 * heads and `scale` as for `attention`, and head sizes of up to 512. `lengths` is `[B]`,
 * i32 or i64, and says how many positions are cached already. It is read on the device, so one recording serves
 * every token, and it is left unchanged.
 *
 * The optional `key` and `value` hold the queries' own `Sq` positions, which are attended to and written after the
 * cached ones. Without `key` and `value` the caches are only read, and `lengths` counts those positions.
 *
 * A length that is negative or leaves no room is reported at the next wait. That sequence gives zeros, and its
 * caches stay as they were. */
opargStatus opargDecodeAttentionGetWorkspaceSize(const opargTensor *query, const opargTensor *key_cache,
    const opargTensor *value_cache, const opargTensor *lengths, const opargTensor *key, const opargTensor *value,
    double scale, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargDecodeAttention(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* rotary_embedding(input: Tensor, cos: Tensor, sin: Tensor, *, interleaved: Bool? => out: Tensor) */
/* Turns each pair `(a, b)` in the last dim of `input` into `(a * cos - b * sin, b * cos + a * sin)`.
 *
 * `cos` and `sin` are alike, have the dtype of `input` or f32, and broadcast to its other dims. If their last dim
 * is `n`, the first `2 * n` elements of each row are rotated and the rest copied. Pair `i` is elements `i` and
 * `i + n` or, with `interleaved`, `2 * i` and `2 * i + 1`.
 *
 * Defaults: interleaved = false. */
opargStatus opargRotaryEmbeddingGetWorkspaceSize(const opargTensor *input, const opargTensor *cos,
    const opargTensor *sin, bool interleaved, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargRotaryEmbedding(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

#ifdef __cplusplus
}
#endif

#endif
