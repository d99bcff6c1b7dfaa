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
