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
#define OPARG_ABI_VERSION 2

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

/* A number that is never 0 and never used again. An op takes it as its integer `communicator`. */
typedef int64_t opargCommunicator;
#define OPARG_COMMUNICATOR_ID_BYTES 128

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
 * opargFinishBatching. */
opargStatus opargStartBatching(const opargDevice *device, void *stream);

/* Submits a stream's held calls, and reports the first that the driver has refused. It does not wait for them. */
opargStatus opargFlush(const opargDevice *device, void *stream);

/* Waits for a batching stream, and makes it a plain one again, even if it reports a failure. */
opargStatus opargFinishBatching(const opargDevice *device, void *stream);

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

/* ---- Communicators ---- */

/* Writes a new id of OPARG_COMMUNICATOR_ID_BYTES, which one rank makes and gives to the others. It is for GPUs. */
opargStatus opargNewCommunicatorId(const opargDevice *device, void *id);

/* Joins the `size` GPUs that are given this id, over RCCL or NCCL. `timeout` is in seconds, and bounds this and all
 * later waits for other ranks; 0 means OPARG_COLLECTIVE_TIMEOUT, or else ten minutes. See docs/collectives.md. */
opargStatus opargCreateCommunicator(const opargDevice *device, const void *id, size_t rank, size_t size, double timeout,
    opargCommunicator *communicator);

/* Joins all the processes of an MPI launch, on any device. It starts MPI unless the program has, and then ends it when
 * the process exits. */
opargStatus opargCreateMpiCommunicator(const opargDevice *device, double timeout, opargCommunicator *communicator);

/* Joins the ranks of an MPI_Comm, given as `(size_t)comm`. It works on a duplicate. */
opargStatus opargWrapMpiCommunicator(const opargDevice *device, size_t comm, double timeout,
    opargCommunicator *communicator);

/* Uses an ncclComm_t, which must outlive the result. If opargCheckCommunicator reports a failure, it has been aborted:
 * neither use nor destroy it. */
opargStatus opargWrapNcclCommunicator(const opargDevice *device, void *comm, double timeout,
    opargCommunicator *communicator);

/* Waits for its queued work. After this, the executors that use it are refused. */
opargStatus opargDestroyCommunicator(opargCommunicator communicator);

/* Which of the ranks this is, and how many there are. */
opargStatus opargGetCommunicatorRank(opargCommunicator communicator, size_t *rank, size_t *size);
opargStatus opargSetCommunicatorTimeout(opargCommunicator communicator, double timeout);

/* Reports its failure, if it has had one. Ask after a wait that was not opargSynchronize: work that times out is
 * aborted, and then seems to be finished. */
opargStatus opargCheckCommunicator(opargCommunicator communicator);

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

/* fmax(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* The larger of the two, or the other if one is NaN. */
opargStatus opargFmaxGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargFmax(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* fmin(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* The smaller of the two, or the other if one is NaN. */
opargStatus opargFminGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargFmin(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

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

/* isnan(input: Tensor => out: Tensor) */
/* Whether `input` is NaN. */
opargStatus opargIsnanGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargIsnan(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* isinf(input: Tensor => out: Tensor) */
/* Whether `input` is infinite. */
opargStatus opargIsinfGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargIsinf(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* isfinite(input: Tensor => out: Tensor) */
/* Whether `input` is neither infinite nor NaN. */
opargStatus opargIsfiniteGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargIsfinite(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* signbit(input: Tensor => out: Tensor) */
/* Whether the sign of `input` is set, as that of -0.0 is. */
opargStatus opargSignbitGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargSignbit(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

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

/* sign(input: Tensor => out: Tensor) */
/* 1, 0 or -1, as `input` is above, at or below zero. NaN gives 0. */
opargStatus opargSignGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargSign(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* square(input: Tensor => out: Tensor) */
/* `input * input`. Integers wrap. */
opargStatus opargSquareGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargSquare(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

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

/* sin(input: Tensor => out: Tensor) */
/* The sine of an angle in radians. Integers give f32. */
opargStatus opargSinGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargSin(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* cos(input: Tensor => out: Tensor) */
/* The cosine of an angle in radians. Integers give f32. */
opargStatus opargCosGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargCos(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* tan(input: Tensor => out: Tensor) */
/* The tangent of an angle in radians. Integers give f32. */
opargStatus opargTanGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargTan(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* asin(input: Tensor => out: Tensor) */
/* The inverse sine. Integers give f32. */
opargStatus opargAsinGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargAsin(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* acos(input: Tensor => out: Tensor) */
/* The inverse cosine. Integers give f32. */
opargStatus opargAcosGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargAcos(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* atan(input: Tensor => out: Tensor) */
/* The inverse tangent. Integers give f32. */
opargStatus opargAtanGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargAtan(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* sinh(input: Tensor => out: Tensor) */
/* The hyperbolic sine. Integers give f32. */
opargStatus opargSinhGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargSinh(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* cosh(input: Tensor => out: Tensor) */
/* The hyperbolic cosine. Integers give f32. */
opargStatus opargCoshGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargCosh(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* asinh(input: Tensor => out: Tensor) */
/* The inverse hyperbolic sine. Integers give f32. */
opargStatus opargAsinhGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargAsinh(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* acosh(input: Tensor => out: Tensor) */
/* The inverse hyperbolic cosine. Integers give f32. */
opargStatus opargAcoshGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargAcosh(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* atanh(input: Tensor => out: Tensor) */
/* The inverse hyperbolic tangent. Integers give f32. */
opargStatus opargAtanhGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargAtanh(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* exp2(input: Tensor => out: Tensor) */
/* 2 to the power of `input`. Integers give f32. */
opargStatus opargExp2GetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargExp2(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* expm1(input: Tensor => out: Tensor) */
/* `exp(input) - 1`, which keeps its digits near 0. Integers give f32. */
opargStatus opargExpm1GetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargExpm1(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* log2(input: Tensor => out: Tensor) */
/* The logarithm to base 2. Integers give f32. */
opargStatus opargLog2GetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargLog2(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* log10(input: Tensor => out: Tensor) */
/* The logarithm to base 10. Integers give f32. */
opargStatus opargLog10GetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargLog10(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* log1p(input: Tensor => out: Tensor) */
/* `log(1 + input)`, which keeps its digits near 0. Integers give f32. */
opargStatus opargLog1pGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargLog1p(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* erfc(input: Tensor => out: Tensor) */
/* `1 - erf(input)`, which keeps its digits where it is small. Integers give f32. */
opargStatus opargErfcGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargErfc(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* erfinv(input: Tensor => out: Tensor) */
/* The inverse of the error function. Integers give f32. */
opargStatus opargErfinvGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargErfinv(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* lgamma(input: Tensor => out: Tensor) */
/* The logarithm of the gamma function's magnitude. Integers give f32. */
opargStatus opargLgammaGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargLgamma(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* reciprocal(input: Tensor => out: Tensor) */
/* `1 / input`. Integers give f32. */
opargStatus opargReciprocalGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargReciprocal(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* atan2(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* The angle of the point `(other, input)`, from -π to π. Integers give f32. */
opargStatus opargAtan2GetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargAtan2(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* hypot(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `sqrt(input² + other²)`, where the squares cannot overflow. Integers give f32. */
opargStatus opargHypotGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargHypot(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* logaddexp(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `log(exp(input) + exp(other))`, where the powers cannot overflow. Integers give f32. */
opargStatus opargLogaddexpGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargLogaddexp(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* copysign(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* The magnitude of `input` with the sign of `other`. Integers give f32. */
opargStatus opargCopysignGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargCopysign(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* ceil(input: Tensor => out: Tensor) */
/* The least whole number that is not below `input`. */
opargStatus opargCeilGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargCeil(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* floor(input: Tensor => out: Tensor) */
/* The greatest whole number that is not above `input`. */
opargStatus opargFloorGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargFloor(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* trunc(input: Tensor => out: Tensor) */
/* `input` without its fraction. */
opargStatus opargTruncGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargTrunc(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* frac(input: Tensor => out: Tensor) */
/* `input - trunc(input)`. */
opargStatus opargFracGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargFrac(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* round(input: Tensor, *, decimals: Int? => out: Tensor) */
/* The nearest whole number, or the even one of two. Floats may keep `decimals` places, which may be negative.
 *
 * Defaults: decimals = 0. */
opargStatus opargRoundGetWorkspaceSize(const opargTensor *input, int64_t decimals, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargRound(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* floor_divide(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `input / other`, rounded down. For integers a scalar divisor of 0 is refused, and one in a tensor gives 0. */
opargStatus opargFloorDivideGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargFloorDivide(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* remainder(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* What `floor_divide` leaves, which has the sign of `other`. An integer divisor of 0 is treated as there. */
opargStatus opargRemainderGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargRemainder(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* fmod(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* As `remainder`, but with the sign of `input`, as in C. */
opargStatus opargFmodGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargFmod(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* bitwise_not(input: Tensor => out: Tensor) */
/* `input` with each bit flipped. For bool it is the logical op, as the others are. */
opargStatus opargBitwiseNotGetWorkspaceSize(const opargTensor *input, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargBitwiseNot(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* bitwise_and(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* The bits that are set in both. */
opargStatus opargBitwiseAndGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargBitwiseAnd(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* bitwise_or(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* The bits that are set in either. */
opargStatus opargBitwiseOrGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargBitwiseOr(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* bitwise_xor(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* The bits that are set in exactly one. */
opargStatus opargBitwiseXorGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargBitwiseXor(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* bitwise_left_shift(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `input << other`. A count that is negative, or not below the dtype's bits, shifts them all out. */
opargStatus opargBitwiseLeftShiftGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargBitwiseLeftShift(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* bitwise_right_shift(input: TensorOrScalar, other: TensorOrScalar => out: Tensor) */
/* `input >> other`, which keeps the sign, with counts as for `bitwise_left_shift`. */
opargStatus opargBitwiseRightShiftGetWorkspaceSize(const opargTensorOrScalar *input, const opargTensorOrScalar *other,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargBitwiseRightShift(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* silu_and_mul(input: Tensor, other: Tensor? => out: Tensor) */
/* `silu(input) * other`, with broadcasting. Without `other`, the two are the halves of the last dim of `input`, as
 * one product with both weights leaves them. */
opargStatus opargSiluAndMulGetWorkspaceSize(const opargTensor *input, const opargTensor *other, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargSiluAndMul(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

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

/* arange(start: Float, end: Float?, step: Float?, *, dtype: DataType? => out: Tensor) */
/* The vector of `start`, `start + step` and so on, which stops before `end`. Without `end` it goes from 0 to `start`.
 *
 * The default `dtype` is i64 if the three are whole numbers, however they are written, and else f32. An integer dtype
 * takes only whole numbers, and results below 2^53.
 *
 * Defaults: step = 1.0. */
opargStatus opargArangeGetWorkspaceSize(double start, double end, double step, opargDataType dtype,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargArange(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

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

/* argmin(input: Tensor, dim: Int?, keepdim: Bool? => out: Tensor) */
/* As `argmax`, for the first minimum. NaN is the smallest.
 *
 * Defaults: keepdim = false. */
opargStatus opargArgminGetWorkspaceSize(const opargTensor *input, int64_t dim, bool keepdim, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargArgmin(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* vector_norm(input: Tensor, ord: Float?, dim: Ints?, keepdim: Bool? => out: Tensor) */
/* The `ord`-norm of floats, as `torch.linalg.vector_norm`, with the other arguments as for `sum`.
 *
 * An `ord` of infinity gives the largest magnitude, minus infinity the smallest, and 0 the count of nonzeros.
 *
 * Defaults: ord = 2.0, dim = [], keepdim = false. */
opargStatus opargVectorNormGetWorkspaceSize(const opargTensor *input, double ord, const opargIntArray *dim,
    bool keepdim, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargVectorNorm(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* cumsum(input: Tensor, dim: Int, *, dtype: DataType? => out: Tensor) */
/* The running sums along `dim`. Floats add up in f64. Integers and bool give i64, and wrap.
 *
 * With `dtype`, the input is cast to that first, and the result has it. */
opargStatus opargCumsumGetWorkspaceSize(const opargTensor *input, int64_t dim, opargDataType dtype,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargCumsum(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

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

/* cross_entropy(input: Tensor, target: Tensor, weight: Tensor?, *, ignore_index: Int?, reduction: Str?,
 * label_smoothing: Float? => out: Tensor) */
/* The cross entropy of the logits `input`, `[batch, classes, space…]` or `[classes]`, as PyTorch's. That of halves may
 * go to an f32 `out`.
 *
 * `target` has each position's class as i32 or i64, or has probabilities like `input`. `weight` has a factor for each
 * class. `reduction` is `"mean"`, `"sum"` or `"none"`. A position whose class is `ignore_index` counts for nothing. So
 * does one whose class is out of range, and the next wait for the stream then fails.
 *
 * Defaults: ignore_index = -100, reduction = "mean", label_smoothing = 0.0. */
opargStatus opargCrossEntropyGetWorkspaceSize(const opargTensor *input, const opargTensor *target,
    const opargTensor *weight, int64_t ignore_index, const char *reduction, double label_smoothing,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargCrossEntropy(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* cross_entropy_backward(grad_out: Tensor, input: Tensor, target: Tensor, weight: Tensor?, *, ignore_index: Int?,
 * reduction: Str?, label_smoothing: Float? => out: Tensor) */
/* The gradient of `cross_entropy` for its `input`, from that of its result and its arguments.
 *
 * Defaults: ignore_index = -100, reduction = "mean", label_smoothing = 0.0. */
opargStatus opargCrossEntropyBackwardGetWorkspaceSize(const opargTensor *grad_out, const opargTensor *input,
    const opargTensor *target, const opargTensor *weight, int64_t ignore_index, const char *reduction,
    double label_smoothing, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargCrossEntropyBackward(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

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

/* embedding_backward(grad_out: Tensor, input: Tensor, num_weights: Int, padding_idx: Int?,
 * scale_grad_by_freq: Bool? => out: Tensor) */
/* The gradient of `embedding` for a `weight` of `num_weights` rows. That of halves may go to an
 * f32 `out`.
 *
 * The row `padding_idx`, which may count from the end, gets zeros. `scale_grad_by_freq` divides each row by how often
 * `input` names it. A bad index adds nothing, and the next wait for the stream fails.
 *
 * Defaults: scale_grad_by_freq = false. */
opargStatus opargEmbeddingBackwardGetWorkspaceSize(const opargTensor *grad_out, const opargTensor *input,
    int64_t num_weights, int64_t padding_idx, bool scale_grad_by_freq, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargEmbeddingBackward(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* gather(input: Tensor, dim: Int, index: Tensor => out: Tensor) */
/* For each element of `index`, the element of `input` at the same position, but at that index along `dim`.
 *
 * `index` is i32 or i64. It has the rank of `input`, and is no larger in any other dim. A bad index is treated as in
 * `index_select`. */
opargStatus opargGatherGetWorkspaceSize(const opargTensor *input, int64_t dim, const opargTensor *index,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargGather(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* scatter(input: Tensor, dim: Int, index: Tensor, src: TensorOrScalar, *, reduce: Str? => out: Tensor) */
/* `input`, with each element of `src` written where `gather` would read it from. Of those that go to
 * one place the last stays, unless `reduce` is `"add"` or `"multiply"`. `src` is a scalar, or a tensor no smaller than
 * `index`.
 *
 * An index that is negative or too large writes nothing, and the next wait for the stream fails. */
opargStatus opargScatterGetWorkspaceSize(const opargTensor *input, int64_t dim, const opargTensor *index,
    const opargTensorOrScalar *src, const char *reduce, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargScatter(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* scatter_add(input: Tensor, dim: Int, index: Tensor, src: TensorOrScalar => out: Tensor) */
/* As `scatter`, but all the elements that go to a place are added to it. Integers wrap. */
opargStatus opargScatterAddGetWorkspaceSize(const opargTensor *input, int64_t dim, const opargTensor *index,
    const opargTensorOrScalar *src, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargScatterAdd(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* index_put(input: Tensor, indices: Tensors, values: TensorOrScalar, accumulate: Bool? => out: Tensor) */
/* `input` after `input[indices] = values`, or `+=` with `accumulate`. `values` broadcast, and may be a scalar. Of
 * those that go to one place the last stays, or all are added.
 *
 * `indices` are i32 or i64 tensors for the first dims, which broadcast together and may count from the end. Or they
 * are one bool mask with those dims. An index out of range writes nothing, and the next wait for the stream fails. So
 * does a mask that picks another number of places than `values` has.
 *
 * Defaults: accumulate = false. */
opargStatus opargIndexPutGetWorkspaceSize(const opargTensor *input, const opargTensorList *indices,
    const opargTensorOrScalar *values, bool accumulate, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargIndexPut(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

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

/* sort(input: Tensor, dim: Int?, descending: Bool?, *, stable: Bool? => values: Tensor, indices: Tensor) */
/* The elements along `dim` in order, and the i64 index that each had. NaN is the largest.
 *
 * Equal elements keep their order, whatever `stable` says.
 *
 * Defaults: dim = -1, descending = false, stable = true. */
opargStatus opargSortGetWorkspaceSize(const opargTensor *input, int64_t dim, bool descending, bool stable,
    const opargTensor *values, const opargTensor *indices, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargSort(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* argsort(input: Tensor, dim: Int?, descending: Bool?, *, stable: Bool? => out: Tensor) */
/* The indices of `sort` alone.
 *
 * Defaults: dim = -1, descending = false, stable = true. */
opargStatus opargArgsortGetWorkspaceSize(const opargTensor *input, int64_t dim, bool descending, bool stable,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargArgsort(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* topk(input: Tensor, k: Int, dim: Int?, largest: Bool?, sorted: Bool? => values: Tensor, indices: Tensor) */
/* The `k` largest elements along `dim`, or else the smallest, and their i64 indices.
 *
 * They are the first `k` of `sort`, and so in order, whatever `sorted` says.
 *
 * Defaults: dim = -1, largest = true, sorted = true. */
opargStatus opargTopkGetWorkspaceSize(const opargTensor *input, int64_t k, int64_t dim, bool largest, bool sorted,
    const opargTensor *values, const opargTensor *indices, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargTopk(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* rand(size: Ints?, seed: TensorOrScalar, offset: TensorOrScalar?, *, low: Scalar?, high: Scalar?,
 * dtype: DataType? => out: Tensor) */
/* Uniform random floats that are at least `low` and less than `high`. A call that leaves `out` to be allocated gives
 * its `size`, and may give its `dtype`.
 *
 * The integers `seed` and `offset` name the numbers, so give each call another `offset`. Either may be a tensor of one
 * element, which a recording can advance. Every device gives the same bits.
 *
 * Defaults: offset = 0, low = 0.0, high = 1.0. */
opargStatus opargRandGetWorkspaceSize(const opargIntArray *size, const opargTensorOrScalar *seed,
    const opargTensorOrScalar *offset, const opargScalar *low, const opargScalar *high, opargDataType dtype,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargRand(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* randn(size: Ints?, seed: TensorOrScalar, offset: TensorOrScalar?, *, mean: Scalar?, std: Scalar?,
 * dtype: DataType? => out: Tensor) */
/* Normal random floats, with the other arguments as for `rand`. Their last bits differ between devices.
 *
 * Defaults: offset = 0, mean = 0.0, std = 1.0. */
opargStatus opargRandnGetWorkspaceSize(const opargIntArray *size, const opargTensorOrScalar *seed,
    const opargTensorOrScalar *offset, const opargScalar *mean, const opargScalar *std, opargDataType dtype,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargRandn(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* randint(low: Scalar, high: Scalar, size: Ints?, seed: TensorOrScalar, offset: TensorOrScalar?, *,
 * dtype: DataType? => out: Tensor) */
/* Uniform random integers that are at least `low` and less than `high`, with the other arguments as for `rand`.
 *
 * Defaults: offset = 0. */
opargStatus opargRandintGetWorkspaceSize(const opargScalar *low, const opargScalar *high, const opargIntArray *size,
    const opargTensorOrScalar *seed, const opargTensorOrScalar *offset, opargDataType dtype, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargRandint(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* sample(logits: Tensor, seed: TensorOrScalar, offset: TensorOrScalar?, temperature: TensorOrScalar?,
 * top_k: TensorOrScalar?, top_p: TensorOrScalar? => out: Tensor) */
/* Draws a token's index from `softmax(logits / temperature)` for each row of `logits`, as i64 or i32.
 *
 * A `top_k` other than 0 keeps only that many of the likeliest tokens. `top_p` then keeps the fewest of those whose
 * share of them reaches it. Of equal logits the first counts as likelier, and a `temperature` of 0 gives the
 * likeliest.
 *
 * `seed` and `offset` are as for `rand`. They and the three settings are each a number, or a tensor
 * that broadcasts to `out`. With a seed for each row, a row's token does not depend on its place in the batch.
 *
 * A row with a NaN, +inf or only -inf, or with a bad setting in a tensor, gives 0 and fails the next wait for the
 * stream.
 *
 * Defaults: offset = 0, temperature = 1.0, top_k = 0, top_p = 1.0. */
opargStatus opargSampleGetWorkspaceSize(const opargTensor *logits, const opargTensorOrScalar *seed,
    const opargTensorOrScalar *offset, const opargTensorOrScalar *temperature, const opargTensorOrScalar *top_k,
    const opargTensorOrScalar *top_p, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargSample(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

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

/* max_pool_backward(grad_out: Tensor, indices: Tensor, input_size: Ints, kernel_size: Ints, stride: Ints?,
 * padding: Ints?, dilation: Ints?, ceil_mode: Bool? => out: Tensor) */
/* The gradient of `max_pool` for an input of dims `input_size`, from the `indices` that it gave and
 * its lists. That of halves may go to an f32 `out`.
 *
 * An index of -1, or of a place outside its own window, passes nothing on. One outside the input also fails the next
 * wait for the stream.
 *
 * Defaults: stride = [], padding = [0], dilation = [1], ceil_mode = false. */
opargStatus opargMaxPoolBackwardGetWorkspaceSize(const opargTensor *grad_out, const opargTensor *indices,
    const opargIntArray *input_size, const opargIntArray *kernel_size, const opargIntArray *stride,
    const opargIntArray *padding, const opargIntArray *dilation, bool ceil_mode, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargMaxPoolBackward(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* avg_pool_backward(grad_out: Tensor, input_size: Ints, kernel_size: Ints, stride: Ints?, padding: Ints?,
 * ceil_mode: Bool?, count_include_pad: Bool?, divisor_override: Int? => out: Tensor) */
/* The gradient of `avg_pool` for an input of dims `input_size`, with its other arguments. That of
 * halves may go to an f32 `out`.
 *
 * Defaults: stride = [], padding = [0], ceil_mode = false, count_include_pad = true. */
opargStatus opargAvgPoolBackwardGetWorkspaceSize(const opargTensor *grad_out, const opargIntArray *input_size,
    const opargIntArray *kernel_size, const opargIntArray *stride, const opargIntArray *padding, bool ceil_mode,
    bool count_include_pad, int64_t divisor_override, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargAvgPoolBackward(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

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

/* scaled_linear(input: Tensor, weight: Tensor, input_scale: Tensor?, weight_scale: Tensor?, bias: Tensor?, *,
 * input_block_size: Ints?, weight_block_size: Ints?, weight_dtype: DataType?, activation: Str?,
 * dtype: DataType? => out: Tensor) */
/* `activation((input * input_scale) × (weight * weight_scale)ᵀ + bias)`, which stores no dequantized matrix.
 *
 * `input` is `[.., m, k]` or `[k]`, `weight` is `[.., n, k]`, and their other dims broadcast. Each may be fp8, fp6,
 * fp4, i8, u8, i4, or a float of 16 or 32 bits. `bias` is `[n]`, and `activation` is as for `linear`.
 *
 * For callers that have no such dtypes, `weight_dtype` reads a `weight` of u8 as i4 or fp4, two to a byte with the
 * first in the low bits. Its last dim is then `k / 2`.
 *
 * A scale is one element for the whole operand, a vector with one for each row, or `[.., ⌈rows / r⌉, ⌈k / c⌉]` for
 * blocks of `r` by `c`. Its block size is `[r, c]` or `[c]`, as for `block_dequantize`, and
 * may be left out where the blocks divide the operand evenly.
 *
 * The result is `dtype`, or that of `out`, or that of an `input` of f16 or bf16, or f32. Integers with no scale, bias
 * or activation may also give i32, which is exact, and wraps.
 *
 * Hopper adds each few hundred products of fp8 with fewer bits than f32 has. It does so for a result of f16 or bf16
 * unless the impl mode is for high precision, and for f32 only in the mode for high performance. */
opargStatus opargScaledLinearGetWorkspaceSize(const opargTensor *input, const opargTensor *weight,
    const opargTensor *input_scale, const opargTensor *weight_scale, const opargTensor *bias,
    const opargIntArray *input_block_size, const opargIntArray *weight_block_size, opargDataType weight_dtype,
    const char *activation, opargDataType dtype, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargScaledLinear(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* grouped_matmul(input: Tensor, weight: Tensor, offsets: Tensor, input_index: Tensor?, out_index: Tensor?, *,
 * offsets_are_starts: Bool? => out: Tensor) */
/* Multiplies each group of the rows of `input` `[m, k]` by its own matrix of `weight` `[experts, k, n]`.
 *
 * `offsets` has the row at which each group ends, as for `torch._grouped_mm`; or, if `offsets_are_starts`, that at
 * which it starts, and the last group then ends with the rows. It is read on the device, so new values need no new
 * plan. Group `g` takes the matrix `g % experts`. A row in no group gives zeros. For f16 or bf16, a given `out` may
 * also be f32.
 *
 * With `input_index`, row `r` is row `input_index[r]` of `input`, and there are as many rows as indices. With
 * `out_index`, its result goes to row `out_index[r]` of `out`, and rows that none goes to are zeros.
 *
 * Offsets that decrease or lie outside the rows make all groups empty. An index out of range leaves its row out, and
 * of rows with one `out_index` the last is kept. In each case the next wait for the stream fails.
 *
 * The gradient for `input` is this op with each matrix transposed, and that for `weight` is
 * `grouped_matmul_grad_weight`.
 *
 * Defaults: offsets_are_starts = false. */
opargStatus opargGroupedMatmulGetWorkspaceSize(const opargTensor *input, const opargTensor *weight,
    const opargTensor *offsets, const opargTensor *input_index, const opargTensor *out_index, bool offsets_are_starts,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargGroupedMatmul(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* grouped_matmul_grad_weight(input: Tensor, grad_out: Tensor, offsets: Tensor, *,
 * offsets_are_starts: Bool? => out: Tensor) */
/* The gradient of `grouped_matmul` for its `weight`: `inputᵀ × grad_out` over the rows of each group.
 *
 * `input` is `[m, k]`, `grad_out` is `[m, n]`, and the result has a matrix `[k, n]` for each group, which is zeros for
 * an empty one. Offsets and dtypes are as for that op.
 *
 * Defaults: offsets_are_starts = false. */
opargStatus opargGroupedMatmulGradWeightGetWorkspaceSize(const opargTensor *input, const opargTensor *grad_out,
    const opargTensor *offsets, bool offsets_are_starts, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargGroupedMatmulGradWeight(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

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

/* extended_attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor?, *, query_lengths: Tensor?,
 * key_lengths: Tensor?, scale: TensorOrScalar?, window_left: Int?, window_right: Int?, bottom_right: Bool?,
 * diagonal: Int?, softcap: Float?, alibi_slopes: Tensor?, sinks: Tensor?, block_mask: Tensor?, dropout_p: Float?,
 * seed: TensorOrScalar?, offset: TensorOrScalar?, dropout_mask: Tensor?, dropout_scale: TensorOrScalar?,
 * query_scale: Tensor?, key_scale: Tensor?, value_scale: Tensor?, weight_scale: Tensor?, weight_descale: Tensor?,
 * out_scale: Tensor? => out: Tensor, logsumexp: Tensor?, max_score: Tensor?, amax_weights: Tensor?, amax_out: Tensor?,
 * kept: Tensor?) */
/* `attention` with more ways to change its scores and weights, and with fp8 tensors.
 *
 * A score is `query · key * scale`, bent by `softcap`, plus `attn_mask` and ALiBi's term. The band, the lengths and
 * `block_mask` hide some. The softmax counts any sink, and then dropout applies. Numbers *by head* have one element, or
 * dims `[n]` or `[B, n]`, where each of the `n` serves `H / n` neighbouring heads.
 *
 * `key` and `value` may be fp8, and then `query` too, whose result is bf16 unless `out` is given. `out` may have any
 * float dtype of whole bytes, and saturates if that is fp8. Products are never made in less than 16 bits.
 *
 * `logsumexp` and `max_score` count the sink. The other outputs are made only if they are given: `amax_weights` gets the
 * largest weight before its division by the total, `amax_out` the largest magnitude before `out_scale`, and `kept` 1
 * for each weight that random dropout keeps and 0 for the others.
 *
 * - `softcap`: A score `s` becomes `softcap * tanh(s / softcap)`.
 * - `alibi_slopes`: By head: a score loses this for each key between its own and the diagonal, as that lies before `diagonal` moves it.
 * - `sinks`: `[H]`: one more score for each live query, which takes its share of the weight but has no value.
 * - `block_mask`: u8 that broadcasts to `[B, H, ceil(Sq / 128), ceil(Skv / 1024)]`: a bit for each block of 128 queries and 128 keys,
 *   from the lowest. A clear one hides its block.
 * - `dropout_p`: The share of weights that are zeroed. Query `i` of head `h` of entry `b` keeps key `j` if word `j % 4` of
 *   Philox4x32-10 at the counter `offset + ((b * H + h) * Sq + i) * ceil(Skv / 4) + j / 4`, as an i32, is over
 *   `(dropout_p - 0.5) * 2³²`. That is hipDNN's rule.
 * - `seed`: An integer, or a tensor of one. The default is 0.
 * - `offset`: Likewise.
 * - `dropout_mask`: Factors of the weights, such as bools, that broadcast to `[B, H, Sq, Skv]`.
 * - `dropout_scale`: With either kind of dropout, the factor of the weights that stay. The default is `1 / (1 - dropout_p)`.
 * - `query_scale`: By head: what the elements of `query` are multiplied by. `key_scale` and `value_scale` are the like.
 * - `weight_scale`: By head. With this or `weight_descale`, each `exp(score - max_score)` is multiplied by this, rounded to the dtype
 *   of an fp8 `query`, and multiplied by that. It takes a second pass.
 * - `out_scale`: One element, which the result is multiplied by.
 *
 * Defaults: bottom_right = false, diagonal = 0, dropout_p = 0.0. */
opargStatus opargExtendedAttentionGetWorkspaceSize(const opargTensor *query, const opargTensor *key,
    const opargTensor *value, const opargTensor *attn_mask, const opargTensor *query_lengths,
    const opargTensor *key_lengths, const opargTensorOrScalar *scale, int64_t window_left, int64_t window_right,
    bool bottom_right, int64_t diagonal, double softcap, const opargTensor *alibi_slopes, const opargTensor *sinks,
    const opargTensor *block_mask, double dropout_p, const opargTensorOrScalar *seed, const opargTensorOrScalar *offset,
    const opargTensor *dropout_mask, const opargTensorOrScalar *dropout_scale, const opargTensor *query_scale,
    const opargTensor *key_scale, const opargTensor *value_scale, const opargTensor *weight_scale,
    const opargTensor *weight_descale, const opargTensor *out_scale, const opargTensor *out,
    const opargTensor *logsumexp, const opargTensor *max_score, const opargTensor *amax_weights,
    const opargTensor *amax_out, const opargTensor *kept, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargExtendedAttention(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* extended_attention_backward(grad_out: Tensor, query: Tensor, key: Tensor, value: Tensor, out: Tensor,
 * logsumexp: Tensor, attn_mask: Tensor?, *, query_lengths: Tensor?, key_lengths: Tensor?, scale: TensorOrScalar?,
 * window_left: Int?, window_right: Int?, bottom_right: Bool?, diagonal: Int?, softcap: Float?, alibi_slopes: Tensor?,
 * sinks: Tensor?, block_mask: Tensor?, dropout_p: Float?, seed: TensorOrScalar?, offset: TensorOrScalar?,
 * dropout_mask: Tensor?, dropout_scale: TensorOrScalar? => grad_query: Tensor, grad_key: Tensor, grad_value: Tensor,
 * grad_mask: Tensor?, grad_sinks: Tensor?) */
/* The gradients of `extended_attention` without fp8, as `attention_backward` gives those
 * of `attention`. The same seed and offset drop the same weights. With `sinks` there is a `grad_sinks` too.
 *
 * Defaults: bottom_right = false, diagonal = 0, dropout_p = 0.0. */
opargStatus opargExtendedAttentionBackwardGetWorkspaceSize(const opargTensor *grad_out, const opargTensor *query,
    const opargTensor *key, const opargTensor *value, const opargTensor *out, const opargTensor *logsumexp,
    const opargTensor *attn_mask, const opargTensor *query_lengths, const opargTensor *key_lengths,
    const opargTensorOrScalar *scale, int64_t window_left, int64_t window_right, bool bottom_right, int64_t diagonal,
    double softcap, const opargTensor *alibi_slopes, const opargTensor *sinks, const opargTensor *block_mask,
    double dropout_p, const opargTensorOrScalar *seed, const opargTensorOrScalar *offset,
    const opargTensor *dropout_mask, const opargTensorOrScalar *dropout_scale, const opargTensor *grad_query,
    const opargTensor *grad_key, const opargTensor *grad_value, const opargTensor *grad_mask,
    const opargTensor *grad_sinks, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargExtendedAttentionBackward(void *workspace, size_t workspaceSize, opargExecutor *executor,
    void *stream);

/* varlen_attention(query: Tensor, key: Tensor, value: Tensor, query_offsets: Tensor, key_offsets: Tensor,
 * max_queries: Int?, max_keys: Int?, *, scale: TensorOrScalar?, window_left: Int?, window_right: Int?, softcap: Float?,
 * alibi_slopes: Tensor?, sinks: Tensor?, dropout_p: Float?, seed: TensorOrScalar?,
 * offset: TensorOrScalar? => out: Tensor, logsumexp: Tensor?) */
/* Attention within each of `B` sequences of different lengths, whose positions are packed end to end.
 *
 * `query` is `[Tq, H, D]`, `key` is `[Tk, Hk, D]`, `value` is `[Tk, Hv, Dv]` and `out` is `[Tq, H, Dv]`. The optional
 * `logsumexp` is `[H, Tq]`. Each sequence's diagonal ends at its last query and key. The options are as for
 * `extended_attention`, with `max_queries` and `max_keys` for `Sq` and `Skv`.
 *
 * Rows before the first sequence and after the last give zeros. Offsets that are out of order or out of range, or a
 * sequence over its maximum, are reported at the next wait. Nothing outside the tensors is touched, but `out` is then
 * undefined.
 *
 * - `query_offsets`: `[B + 1]`, i32 or i64: the row at which each sequence's queries start, and then where the last one's end.
 * - `key_offsets`: Likewise for the keys and values.
 * - `max_queries`: The most queries that a sequence has, if fewer than `Tq`. A close bound saves time and workspace.
 * - `max_keys`: Likewise the most keys.
 *
 * Defaults: dropout_p = 0.0. */
opargStatus opargVarlenAttentionGetWorkspaceSize(const opargTensor *query, const opargTensor *key,
    const opargTensor *value, const opargTensor *query_offsets, const opargTensor *key_offsets, int64_t max_queries,
    int64_t max_keys, const opargTensorOrScalar *scale, int64_t window_left, int64_t window_right, double softcap,
    const opargTensor *alibi_slopes, const opargTensor *sinks, double dropout_p, const opargTensorOrScalar *seed,
    const opargTensorOrScalar *offset, const opargTensor *out, const opargTensor *logsumexp, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargVarlenAttention(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* varlen_attention_backward(grad_out: Tensor, query: Tensor, key: Tensor, value: Tensor, out: Tensor,
 * logsumexp: Tensor, query_offsets: Tensor, key_offsets: Tensor, max_queries: Int?, max_keys: Int?, *,
 * scale: TensorOrScalar?, window_left: Int?, window_right: Int?, softcap: Float?, alibi_slopes: Tensor?,
 * sinks: Tensor?, dropout_p: Float?, seed: TensorOrScalar?, offset: TensorOrScalar? => grad_query: Tensor,
 * grad_key: Tensor, grad_value: Tensor, grad_sinks: Tensor?) */
/* The gradients of `varlen_attention`, from its arguments, its `out` and `logsumexp`, and the gradient of `out`. Rows
 * that are no sequence's get zeros. With `sinks` there is a `grad_sinks` too.
 *
 * It pads each sequence to `max_queries` and `max_keys` in the workspace, so give those.
 *
 * Defaults: dropout_p = 0.0. */
opargStatus opargVarlenAttentionBackwardGetWorkspaceSize(const opargTensor *grad_out, const opargTensor *query,
    const opargTensor *key, const opargTensor *value, const opargTensor *out, const opargTensor *logsumexp,
    const opargTensor *query_offsets, const opargTensor *key_offsets, int64_t max_queries, int64_t max_keys,
    const opargTensorOrScalar *scale, int64_t window_left, int64_t window_right, double softcap,
    const opargTensor *alibi_slopes, const opargTensor *sinks, double dropout_p, const opargTensorOrScalar *seed,
    const opargTensorOrScalar *offset, const opargTensor *grad_query, const opargTensor *grad_key,
    const opargTensor *grad_value, const opargTensor *grad_sinks, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargVarlenAttentionBackward(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* paged_attention(query: Tensor, key_cache: Tensor, value_cache: Tensor, page_table: Tensor, key_lengths: Tensor,
 * query_offsets: Tensor?, *, max_queries: Int?, scale: TensorOrScalar?, is_causal: Bool?, window_left: Int?,
 * softcap: Float?, alibi_slopes: Tensor?, sinks: Tensor?, key_scale: Tensor?, value_scale: Tensor? => out: Tensor) */
/* Attention for the last positions of `B` sequences whose keys and values lie in pages. Prompts, parts of prompts and
 * single tokens may share a call. `write_pages` fills the pages first.
 *
 * `query` is `[T, H, D]`, with each sequence's rows together, and `out` is `[T, H, Dv]`. `key_cache` is
 * `[pages, Hk, page size, D]` and `value_cache` is `[pages, Hv, page size, Dv]`, with any strides. They have the dtype
 * of `query`, or are fp8. Position `j` of sequence `b` is row `j % page size` of page `page_table[b, j / page size]`.
 * On Hopper, prompts are fastest with pages of a multiple of 16. The other options are as for
 * `extended_attention`.
 *
 * All lengths and page numbers are read on the device, so one recording serves every step. What no query sees has no
 * effect: unused rows of a page, and the table's entries past a length or before a window. A page number in use that
 * is negative or too large is reported at the next wait. That page is not read, and counts as zeros. A length that
 * does not fit the table is reported too, and counts as 0.
 *
 * - `page_table`: `[B, n]`, i32 or i64.
 * - `key_lengths`: `[B]`, i32 or i64: each sequence's positions, with those of its queries.
 * - `query_offsets`: `[B + 1]`, as for `varlen_attention`. Without it each sequence has `T / B` queries.
 * - `max_queries`: With `query_offsets`, the most queries that a sequence has, if fewer than `T`.
 *
 * Defaults: is_causal = true. */
opargStatus opargPagedAttentionGetWorkspaceSize(const opargTensor *query, const opargTensor *key_cache,
    const opargTensor *value_cache, const opargTensor *page_table, const opargTensor *key_lengths,
    const opargTensor *query_offsets, int64_t max_queries, const opargTensorOrScalar *scale, bool is_causal,
    int64_t window_left, double softcap, const opargTensor *alibi_slopes, const opargTensor *sinks,
    const opargTensor *key_scale, const opargTensor *value_scale, const opargTensor *out, size_t *workspaceSize,
    opargExecutor **executor);
opargStatus opargPagedAttention(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* write_pages(key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, page_table: Tensor,
 * key_lengths: Tensor, query_offsets: Tensor?, *, key_scale: Tensor?, value_scale: Tensor? => key_cache: Tensor,
 * value_cache: Tensor) */
/* Writes the last positions of `B` sequences into their pages, for `paged_attention` to read.
 *
 * `key` is `[T, Hk, D]` and `value` is `[T, Hv, Dv]`, with a row for each of that op's queries. The caches, the table,
 * the lengths and the offsets are that op's, so `key_lengths` counts the new positions already. Rows that are no
 * sequence's are left out. For fp8 caches, elements are divided by `key_scale` and `value_scale`, and saturate.
 *
 * A page number in use that is negative or too large is reported at the next wait, and nothing is written there. So is
 * a length that does not fit the table or is less than the new positions, and that sequence is not written. No two new
 * positions may share a row of a page. */
opargStatus opargWritePagesGetWorkspaceSize(const opargTensor *key, const opargTensor *value,
    const opargTensor *key_cache, const opargTensor *value_cache, const opargTensor *page_table,
    const opargTensor *key_lengths, const opargTensor *query_offsets, const opargTensor *key_scale,
    const opargTensor *value_scale, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargWritePages(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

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

/* rotary_embedding_at(input: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, *,
 * interleaved: Bool? => out: Tensor) */
/* `rotary_embedding`, with the angles of each row looked up by its position.
 *
 * `cos` and `sin` are `[P, n]`, with a row for each position. `positions` is i32 or i64, and broadcasts to the dims of
 * `input` but the last: for `[tokens, heads, D]` it is `[tokens, 1]`. A position that is negative or not less than `P`
 * gives zeros, and the next wait for the stream fails.
 *
 * Defaults: interleaved = false. */
opargStatus opargRotaryEmbeddingAtGetWorkspaceSize(const opargTensor *input, const opargTensor *cos,
    const opargTensor *sin, const opargTensor *positions, bool interleaved, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargRotaryEmbeddingAt(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* all_reduce(input: Tensor, communicator: Int, op: Str? => out: Tensor) */
/* Gives every rank the elementwise reduction of all the ranks' `input`.
 *
 * `op` is "sum", "product", "min", "max", or for floats "avg". Integers wrap, and the sum of bools is their "or".
 * On the host, halves are combined in f32 and rounded once.
 *
 * Defaults: op = "sum". */
opargStatus opargAllReduceGetWorkspaceSize(const opargTensor *input, int64_t communicator, const char *op,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargAllReduce(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* reduce_scatter(input: Tensor, communicator: Int, op: Str?, dim: Int? => out: Tensor) */
/* As `all_reduce`, but `dim` is cut into an equal part for each rank, which gets only its own.
 *
 * Defaults: op = "sum", dim = 0. */
opargStatus opargReduceScatterGetWorkspaceSize(const opargTensor *input, int64_t communicator, const char *op,
    int64_t dim, const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargReduceScatter(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* all_gather(input: Tensor, communicator: Int, dim: Int? => out: Tensor) */
/* Gives every rank all the ranks' `input`, joined along `dim` in their order. Tensors of rank 0 give a vector.
 *
 * Defaults: dim = 0. */
opargStatus opargAllGatherGetWorkspaceSize(const opargTensor *input, int64_t communicator, int64_t dim,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargAllGather(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* broadcast(input: Tensor, communicator: Int, src: Int? => out: Tensor) */
/* Gives every rank the `input` of the rank `src`. On the others, only its dims and dtype matter.
 *
 * Defaults: src = 0. */
opargStatus opargBroadcastGetWorkspaceSize(const opargTensor *input, int64_t communicator, int64_t src,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargBroadcast(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* all_to_all(input: Tensor, communicator: Int, output_split_sizes: Ints?, input_split_sizes: Ints? => out: Tensor) */
/* Cuts the first dim of `input` into a part for each rank, and joins the parts that are meant for this one, as
 * `torch.distributed.all_to_all_single` does.
 *
 * - `output_split_sizes`: How many rows come from each rank. By default, from each as many as this rank sends to itself.
 * - `input_split_sizes`: How many rows go to each rank. By default they are shared equally. */
opargStatus opargAllToAllGetWorkspaceSize(const opargTensor *input, int64_t communicator,
    const opargIntArray *output_split_sizes, const opargIntArray *input_split_sizes, const opargTensor *out,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargAllToAll(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* send(input: Tensor, communicator: Int, dst: Int => ) */
/* Sends `input` to the rank `dst`. The stream may go no further until that rank receives it, so two ranks that both
 * send need `send_recv`. */
opargStatus opargSendGetWorkspaceSize(const opargTensor *input, int64_t communicator, int64_t dst,
    size_t *workspaceSize, opargExecutor **executor);
opargStatus opargSend(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* recv(communicator: Int, src: Int, size: Ints?, dtype: DataType? => out: Tensor) */
/* Receives the next tensor that the rank `src` sends to this one. It must have the dims and dtype of `out`.
 *
 * A call that leaves `out` to be allocated gives its `size`, and its `dtype` unless that is f32. */
opargStatus opargRecvGetWorkspaceSize(int64_t communicator, int64_t src, const opargIntArray *size, opargDataType dtype,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargRecv(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

/* send_recv(input: Tensor, communicator: Int, dst: Int, src: Int => out: Tensor) */
/* `send` and `recv` at once, of tensors that are alike, as in a ring or a swap. */
opargStatus opargSendRecvGetWorkspaceSize(const opargTensor *input, int64_t communicator, int64_t dst, int64_t src,
    const opargTensor *out, size_t *workspaceSize, opargExecutor **executor);
opargStatus opargSendRecv(void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream);

#ifdef __cplusplus
}
#endif

#endif
