/* liboparg and two libraries of ops in one process, and a graph that uses one. The arguments are their paths, and that
 * of a copy of the first. */
#include "my_ops.h"
#include "support.h"
#include "test_ops.h"

static size_t size;
static opargExecutor *executor;

#define JSON(...) #__VA_ARGS__

/* z = |alpha * x + y| */
static const char GRAPH[] = JSON({
    "name": "", "io_data_type": "float", "intermediate_data_type": "float", "compute_data_type": "float",
    "tensors": [
        {"uid": 1, "name": "x", "data_type": "float", "dims": [2], "strides": [1], "virtual": false},
        {"uid": 2, "name": "y", "data_type": "float", "dims": [2], "strides": [1], "virtual": false},
        {"uid": 3, "name": "alpha", "data_type": "float", "dims": [1], "strides": [1], "virtual": false,
         "is_runtime_pass_by_value": true},
        {"uid": 4, "name": "sum", "data_type": "float", "dims": [2], "strides": [1], "virtual": true},
        {"uid": 5, "name": "z", "data_type": "float", "dims": [2], "strides": [1], "virtual": false}
    ],
    "nodes": [
        {"type": "CustomOpAttributes", "name": "", "compute_data_type": "float", "custom_op_id": "my_ops.axpy",
         "input_tensor_uids": [1, 2, 3], "output_tensor_uids": [4], "data": []},
        {"type": "PointwiseAttributes", "name": "", "compute_data_type": "float", "operation": "abs",
         "in_0_tensor_uid": 4, "out_0_tensor_uid": 5}
    ]
});

static void each_library_has_its_own_table_executors_and_message(void) {
    _Alignas(16) float x[] = {1, 2};
    const opargTensorInfo a = {x, OPARG_F32, 1, (const int64_t[]){2}, NULL};
    const char *error;
    EXPECT(!strcmp(myOpsTable()->name, "my_ops") && !strcmp(testOpsTable()->name, "test_ops"));
    EXPECT(!my_ops_op_table(OPARG_OP_TABLE_VERSION + 1, &error));
    EXPECT(strstr(error, "has version 1") && strstr(error, "2 was"));

    OK(testOpsAddGetWorkspaceSize("host", &a, opargFloatValue(10), opargNoValue(), &a, &size, &executor));
    REFUSED(opargExecute(NULL, 0, executor, NULL), WRONG_TYPE, "no live handle of this library");
    EXPECT(myOpsDestroyExecutor(executor) == OPARG_ERROR_WRONG_TYPE);
    OK(testOpsAdd(NULL, 0, executor, NULL) | testOpsCheckFaults());
    OK(testOpsDestroyExecutor(executor));
    EXPECT(x[1] == 12);

    EXPECT(testOpsPanicsGetWorkspaceSize("host", &size, &executor) == OPARG_ERROR_INTERNAL && executor == NULL);
    EXPECT(strstr(testOpsGetLastError(), "on purpose") && strstr(myOpsGetLastError(), "no live handle"));

    const double half = 0.5;
    EXPECT(testOpsEchoGetWorkspaceSize("host", opargTensorsValue(&a, 1), OPARG_DEFAULT_INT, 1.5, true, opargNoValue(),
        opargFloatsValue(&half, 1), "text", opargBytesValue("a", 1), OPARG_BF16, &size, &executor));
    EXPECT(!strcmp(testOpsGetLastError(), "echo: Some([Some(16)]) (None, Some(1.5), Some(true)) (None, Some([0.5])) "
                                          "(Some(\"text\"), Some([97]), Some(BF16)) Default"));
}

static void a_loaded_op_is_called_by_name_and_serves_a_graph(const char *my_ops, const char *copy) {
    _Alignas(16) float x[] = {1, 2}, y[] = {-10, 20}, z[2];
    opargTensor *xt = vector(x, OPARG_F32, 2), *yt = vector(y, OPARG_F32, 2), *zt = vector(z, OPARG_F32, 2);
    opargScalar *two = number(2), *three = number(3);
    opargGraph *graph, *twin;
    const opargOpInfo *info;
    REFUSED(opargCreateGraph(GRAPH, strlen(GRAPH), &graph), UNSUPPORTED, "my_ops.axpy");
    REFUSED(opargLoadLibrary("none.so"), UNAVAILABLE, "none.so");
    REFUSED(opargFindOp("axpy", &info), INVALID_ARGUMENT, "no op");
    OK(opargLoadLibrary(my_ops) | opargLoadLibrary(my_ops));
    REFUSED(opargLoadLibrary(copy), INVALID_ARGUMENT, "\"axpy\", but that name belongs to `my_ops`");

    const opargValue values[] = {opargHandleValue(xt), opargHandleValue(yt), opargIntValue(4), opargHandleValue(zt)};
    OK(opargGetWorkspaceSize(host, "axpy", values, COUNT(values), &size, &executor));
    run_once(executor, size);
    EXPECT(z[0] == -6 && z[1] == 28);

    size_t count;
    const opargPortInfo *port, *first;
    REFUSED(opargCreateGraph(GRAPH, 40, &graph), INVALID_ARGUMENT, "line 1");
    OK(opargCreateGraph(GRAPH, strlen(GRAPH), &graph));
    OK(opargGetGraphPortCount(graph, &count) | opargGetGraphPort(graph, 2, &port));
    EXPECT(count == 4 && !strcmp(port->key, "alpha") && port->is_by_value && !port->is_output && !port->is_optional);
    OK(opargGetGraphPort(graph, 3, &port) | opargGetGraphPort(graph, 0, &first));
    EXPECT(!strcmp(first->key, "x"));
    EXPECT(port->uid == 5 && port->is_output && port->tensor.dtype == OPARG_F32 && port->tensor.dims[0] == 2);
    REFUSED(opargGetGraphPort(graph, 4, &port), INVALID_ARGUMENT, "must be under 4");

    opargBinding bindings[] = {{"x", 0, xt}, {NULL, 2, yt}, {"z", 0, zt}, {"alpha", 0, two}};
    REFUSED(opargGraphGetWorkspaceSize(graph, bindings, 3, &size, &executor), INVALID_ARGUMENT, "not bound");
    OK(opargGraphGetWorkspaceSize(graph, bindings, 4, &size, &executor));
    run(executor, size);
    EXPECT(z[0] == 8 && z[1] == 24);
    bindings[3].handle = three;
    OK(opargMakeRepeatable(executor));
    REFUSED(opargRebind(executor, "alpha", three), INVALID_ARGUMENT, "opargRebindGraph");
    OK(opargCreateGraph(GRAPH, strlen(GRAPH), &twin));
    REFUSED(opargRebindGraph(executor, twin, bindings, 4), INVALID_ARGUMENT, "planned for another graph");
    REFUSED(opargRebindGraph(executor, graph, bindings, 3), INVALID_ARGUMENT, "not bound");
    OK(opargRebindGraph(executor, graph, bindings, 4));
    OK(opargDestroyGraph(graph) | opargDestroyGraph(twin));
    run_once(executor, size);
    EXPECT(z[0] == 7 && z[1] == 26);
    OK(opargDestroyTensor(xt) | opargDestroyTensor(yt) | opargDestroyTensor(zt));
    OK(opargDestroyScalar(two) | opargDestroyScalar(three));
}

static void a_loaded_op_takes_only_the_short_name_of_a_built_in_one(const char *test_ops) {
    _Alignas(16) float x[] = {3}, z[1];
    opargTensor *xt = vector(x, OPARG_F32, 1), *zt = vector(z, OPARG_F32, 1);
    const opargOpInfo *built_in, *loaded, *info;
    OK(opargFindOp("mul", &built_in));
    OK(opargLoadLibrary(test_ops));
    OK(opargFindOp("mul", &loaded) | opargFindOp("test_ops.mul", &info));
    EXPECT(info == loaded && !strcmp(loaded->library, "test_ops") && !strcmp(loaded->name, "mul"));
    EXPECT(loaded->params[2].flags == (OPARG_FLAG_OPTIONAL | OPARG_FLAG_KEYWORD_ONLY));
    OK(opargFindOp("oparg.mul", &info));
    EXPECT(info == built_in && !strcmp(built_in->library, "oparg"));

    const opargValue none = opargNoValue(), in = opargHandleValue(xt), out = opargHandleValue(zt);
    OK(opargGetWorkspaceSize(host, "oparg.mul", (opargValue[]){in, in, out}, 3, &size, &executor));
    run_once(executor, size);
    EXPECT(z[0] == 9);
    OK(opargGetWorkspaceSize(host, "mul", (opargValue[]){in, none, none, out}, 4, &size, &executor));
    run_once(executor, size);
    EXPECT(z[0] == 3);
    OK(opargMulGetWorkspaceSize(xt, xt, zt, &size, &executor));
    OK(opargMul(NULL, 0, executor, NULL));
    EXPECT(z[0] == 9);
    OK(opargDestroyExecutor(executor) | opargDestroyTensor(xt) | opargDestroyTensor(zt));
}

static void each_impl_mode_has_its_name(void) {
    const opargImplMode modes[] = {
        OPARG_IMPL_MODE_DEFAULT, OPARG_IMPL_MODE_HIGH_PERFORMANCE, OPARG_IMPL_MODE_HIGH_PRECISION, 3};
    const char *const words[] = {") Default", ") HighPerformance", ") HighPrecision", "3 is no impl mode"};
    opargValue values[10];
    for (size_t index = 0; index < 9; ++index) values[index] = opargNoValue();
    for (size_t index = 0; index < COUNT(modes); ++index) {
        values[9] = opargImplModeValue(modes[index]);
        REFUSED(opargGetWorkspaceSize(host, "echo", values, 10, &size, &executor), INVALID_ARGUMENT, words[index]);
    }
}

int main(int count, char **paths) {
    EXPECT(count == 4);
    OK(opargCreateDevice("host", &host));
    each_library_has_its_own_table_executors_and_message();
    a_loaded_op_is_called_by_name_and_serves_a_graph(paths[1], paths[3]);
    a_loaded_op_takes_only_the_short_name_of_a_built_in_one(paths[2]);
    each_impl_mode_has_its_name();
    OK(opargDestroyDevice(host));
    return 0;
}
