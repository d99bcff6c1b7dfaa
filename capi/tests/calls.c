/* liboparg's calls, and what it refuses. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>

#include "support.h"

static size_t size;
static opargExecutor *executor;

static void bad_tensors_and_scalars_are_refused(void) {
    float x[2];
    const int64_t two[] = {2}, negative[] = {-1}, huge[] = {INT64_MAX, INT64_MAX};
    opargTensor *tensor = (opargTensor *)x;
    opargScalar *scalar;
    opargDevice *device;
    REFUSED(opargCreateDevice("tpu:0", &device), INVALID_ARGUMENT, "tpu:0");
    REFUSED(opargCreateDevice(NULL, &device), INVALID_ARGUMENT, "`name` must not be null");
    REFUSED(opargCreateTensor(NULL, x, OPARG_F32, 1, two, NULL, &tensor), INVALID_ARGUMENT, "`device`");
    EXPECT(tensor == NULL);
    REFUSED(opargCreateTensor(host, x, OPARG_F32, 1, two, NULL, NULL), INVALID_ARGUMENT, "`tensor`");
    REFUSED(opargCreateTensor(host, x, OPARG_F32, 1, NULL, NULL, &tensor), INVALID_ARGUMENT, "`dims`");
    REFUSED(opargCreateTensor(host, NULL, OPARG_F32, 1, two, NULL, &tensor), INVALID_ARGUMENT, "address 0x0");
    REFUSED(opargCreateTensor(host, (char *)x + 1, OPARG_F32, 1, two, NULL, &tensor), INVALID_ARGUMENT, "multiple");
    REFUSED(opargCreateTensor(host, x, 99, 1, two, NULL, &tensor), WRONG_TYPE, "99");
    REFUSED(opargCreateTensor(host, x, OPARG_F32, 9, two, NULL, &tensor), INVALID_ARGUMENT, "rank 9");
    REFUSED(opargCreateTensor(host, x, OPARG_F32, 1, two, negative, &tensor), INVALID_ARGUMENT, "`strides`");
    REFUSED(opargCreateTensor(host, x, OPARG_F32, 2, huge, NULL, &tensor), INVALID_ARGUMENT, "2^56");
    REFUSED(opargCreateScalar(NULL, OPARG_F32, &scalar), INVALID_ARGUMENT, "`value`");
    REFUSED(opargCreateScalar(x, OPARG_I4, &scalar), WRONG_TYPE, "i4");
    REFUSED(opargFree(host, x), INVALID_ARGUMENT, "opargMalloc");
    REFUSED(opargCopyFromDevice(host, NULL, x, 4, NULL), INVALID_ARGUMENT, "`to`");
}

static void null_and_the_wrong_handle_are_refused(void) {
    float x[2] = {0};
    opargTensor *a = vector(x, OPARG_F32, 2), *shorter = vector(x, OPARG_F32, 1), *with_null[] = {a, NULL};
    opargScalar *one = number(1);
    opargTensorList *list;
    REFUSED(opargAddGetWorkspaceSize(NULL, a, NULL, a, &size, &executor), INVALID_ARGUMENT, "add: `input` is required");
    REFUSED(opargAddGetWorkspaceSize(a, a, NULL, NULL, &size, &executor), INVALID_ARGUMENT, "`out` is required");
    REFUSED(opargAddGetWorkspaceSize(a, a, NULL, a, NULL, &executor), INVALID_ARGUMENT, "`workspaceSize`");
    REFUSED(opargAddGetWorkspaceSize(a, a, NULL, a, &size, NULL), INVALID_ARGUMENT, "`executor`");
    REFUSED(opargNegGetWorkspaceSize((void *)one, a, &size, &executor), WRONG_TYPE, "must be a tensor");
    REFUSED(opargAddGetWorkspaceSize(a, host, NULL, a, &size, &executor), WRONG_TYPE, "but is an opargDevice");
    REFUSED(opargAddGetWorkspaceSize(a, x, NULL, a, &size, &executor), WRONG_TYPE, "no live handle");
    REFUSED(opargAddGetWorkspaceSize(a, a, NULL, shorter, &size, &executor), INVALID_ARGUMENT, "`out` must have dims");
    REFUSED(opargCreateTensorList(with_null, 2, &list), INVALID_ARGUMENT, "`tensors[1]`");
    REFUSED(opargAdd(NULL, 0, NULL, NULL), INVALID_ARGUMENT, "`executor`");
    REFUSED(opargAdd(NULL, 0, (void *)a, NULL), WRONG_TYPE, "must be an opargExecutor, but is an opargTensor");
    REFUSED(opargDestroyTensor((void *)one), WRONG_TYPE, "opargScalar");
    REFUSED(opargDestroyTensor(NULL), INVALID_ARGUMENT, "null");

    OK(opargAddGetWorkspaceSize(a, one, NULL, a, &size, &executor));
    REFUSED(opargMul(NULL, 0, executor, NULL), WRONG_TYPE, "planned for `add`");
    OK(opargDestroyExecutor(executor));
    REFUSED(opargDestroyExecutor(executor), WRONG_TYPE, "no live handle");
    OK(opargDestroyTensor(a) | opargDestroyTensor(shorter) | opargDestroyScalar(one));
}

static void a_bad_workspace_is_refused(void) {
    /* The output overlaps the input, which is therefore copied to the workspace. */
    _Alignas(16) float x[64] = {1, 2, 3, 4, 5, 6, 7, 8}, workspace[64];
    opargTensor *from = vector(x, OPARG_F32, 8), *to = vector(x + 4, OPARG_F32, 8);
    OK(opargCopyGetWorkspaceSize(from, OPARG_NO_DTYPE, to, &size, &executor));
    EXPECT(size == 32);
    REFUSED(opargCopy(workspace, 31, executor, NULL), INVALID_ARGUMENT, "has 31 bytes, but 32 are needed");
    REFUSED(opargCopy(NULL, 32, executor, NULL), INVALID_ARGUMENT, "`workspace` must not be null");
    REFUSED(opargCopy(workspace + 1, 32, executor, NULL), INVALID_ARGUMENT, "aligned to 16");
    REFUSED(opargCopy(x, 32, executor, NULL), INVALID_ARGUMENT, "overlaps");
    EXPECT(x[4] == 5);
    run_once(executor, size);
    EXPECT(x[4] == 1 && x[11] == 8);
    OK(opargDestroyTensor(from) | opargDestroyTensor(to));
}

static void handles_are_destroyed_in_any_order(void) {
    _Alignas(16) float x[] = {1, 2}, y[] = {3}, z[] = {7};
    opargTensor *tensors[] = {vector(x, OPARG_F32, 2), vector(y, OPARG_F32, 1)}, *spare = vector(z, OPARG_F32, 1);
    opargScalar *ten = number(10);
    opargTensorList *list, *again;
    OK(opargCreateTensorList(tensors, 2, &again));
    OK(opargDestroyTensorList(again));
    OK(opargCreateTensorList(tensors, 2, &list));
    OK(opargDestroyTensor(tensors[0]) | opargDestroyTensor(tensors[1]));
    OK(opargForeachAddGetWorkspaceSize(list, ten, NULL, list, &size, &executor));
    OK(opargDestroyTensorList(list) | opargDestroyScalar(ten));
    run(executor, size);
    EXPECT(x[0] == 11 && x[1] == 12 && y[0] == 13);

    OK(opargMakeRepeatable(executor));
    REFUSED(opargRebind(executor, "out", spare), INVALID_ARGUMENT, "opargRebindElement");
    REFUSED(opargRebindElement(executor, "out", 2, spare), INVALID_ARGUMENT, "position 2");
    OK(opargRebindElement(executor, "input", 1, spare) | opargRebindElement(executor, "out", 1, spare));
    OK(opargDestroyTensor(spare));
    run_once(executor, size);
    EXPECT(x[0] == 21 && y[0] == 13 && z[0] == 17);
}

static void a_repeatable_takes_other_addresses_and_scalars(void) {
    _Alignas(16) float x[] = {1, 2}, first[2], second[2];
    opargTensor *a = vector(x, OPARG_F32, 2), *out = vector(first, OPARG_F32, 2), *shorter = vector(x, OPARG_F32, 1);
    opargScalar *two = number(2), *five = number(5);
    OK(opargAddGetWorkspaceSize(a, a, two, out, &size, &executor));
    REFUSED(opargRebind(executor, "alpha", five), INVALID_ARGUMENT, "opargMakeRepeatable");
    OK(opargMakeRepeatable(executor));
    OK(opargSetTensorAddress(out, second));
    run(executor, size);
    OK(opargRebind(executor, "out", out) | opargRebind(executor, "alpha", five));
    REFUSED(opargRebind(executor, "other", shorter), INVALID_ARGUMENT, "dims of `other`");
    REFUSED(opargRebind(executor, "beta", five), INVALID_ARGUMENT, "input, other, alpha, out");
    run_once(executor, size);
    EXPECT(first[1] == 6 && second[1] == 12);
    OK(opargDestroyTensor(a) | opargDestroyTensor(out) | opargDestroyTensor(shorter));
    OK(opargDestroyScalar(two) | opargDestroyScalar(five));
}

static void updated_tensors_are_given_once(void) {
    _Alignas(16) float values[5][4] = {{1}, {4}, {0}, {0}, {3}};
    const double halves[] = {0.5, 0.75};
    opargTensorList *lists[4];
    opargFloatArray *betas;
    opargScalar *lr = number(0.25), *step = number(1);
    opargTensor *tensor = vector(values[0], OPARG_F32, 1);
    for (size_t index = 0; index < 4; ++index) {
        OK(opargCreateTensorList(&tensor, 1, &lists[index]));
        OK(opargSetTensorAddress(tensor, values[index + 1]));
    }
    OK(opargCreateFloatArray(halves, 2, &betas));
    OK(opargAdamwGetWorkspaceSize(
        lists[0], lists[1], lists[2], lists[3], lr, step, betas, 0, OPARG_DEFAULT_FLOAT, &size, &executor));
    OK(opargMakeRepeatable(executor) | opargRebindElement(executor, "params", 0, tensor));
    run_once(executor, size);
    /* With the default weight decay, 3 - 0.25 * 0.01 * 3 - 0.25. */
    EXPECT(values[0][0] == 1 && values[2][0] == 2 && values[4][0] > 2.7424f && values[4][0] < 2.7426f);
    for (size_t index = 0; index < 4; ++index) OK(opargDestroyTensorList(lists[index]));
    OK(opargDestroyTensor(tensor) | opargDestroyFloatArray(betas) | opargDestroyScalar(lr) | opargDestroyScalar(step));
}

static void a_data_dependent_shape_is_inferred_at_its_largest_and_then_written(void) {
    _Alignas(16) float x[] = {0, 5, 0, 7};
    _Alignas(16) int64_t found[4], dims[2];
    const opargTensorInfo blank = {NULL, OPARG_F32, 1, (const int64_t[]){4}, NULL};
    const opargValue values[] = {opargTensorValue(&blank), opargInferValue(), opargInferValue()};
    opargShape shape;
    size_t count = 0;
    OK(opargInferOutputs(host, "nonzero", values, 3, &size, NULL, &count));
    EXPECT(count == 1);
    OK(opargInferOutputs(host, "nonzero", values, 3, &size, &shape, &count));
    EXPECT(shape.output == 0 && shape.dtype == OPARG_I64 && shape.rank == 2);
    EXPECT(shape.dims[0] == 4 && shape.dims[1] == 1);

    opargTensor *input = vector(x, OPARG_F32, 4), *out, *out_shape = vector(dims, OPARG_I64, 2);
    OK(opargCreateTensor(host, found, shape.dtype, shape.rank, shape.dims, NULL, &out));
    const opargValue unallocated[] = {opargHandleValue(input), opargInferValue(), opargInferValue()};
    REFUSED(opargGetWorkspaceSize(host, "nonzero", unallocated, 3, &size, &executor), INVALID_ARGUMENT,
            "nonzero: `out` is opargInferValue(), which is only for opargInferOutputs");
    REFUSED(opargInferOutputs(host, "neg", unallocated + 1, 2, &size, &shape, &count), WRONG_TYPE, "is no output");
    REFUSED(opargNonzeroGetWorkspaceSize(input, out, NULL, &size, &executor), INVALID_ARGUMENT, "`out_shape`");
    OK(opargNonzeroGetWorkspaceSize(input, out, out_shape, &size, &executor));
    OK(opargMakeRepeatable(executor) | opargRebind(executor, "out_shape", out_shape));
    run_once(executor, size);
    EXPECT(dims[0] == 2 && dims[1] == 1 && found[0] == 1 && found[1] == 3);
    OK(opargDestroyTensor(input) | opargDestroyTensor(out) | opargDestroyTensor(out_shape));
}

static void a_new_output_can_keep_the_layout_of_its_input(void) {
    const int64_t dims[] = {2, 3, 4, 5}, channels_last[] = {60, 1, 15, 3};
    const opargTensorInfo input = {NULL, OPARG_F32, 4, dims, channels_last};
    const opargValue values[] = {opargTensorValue(&input), opargInferValue()};
    opargStridedShape found;
    size_t size, count = 1;
    OK(opargInferStridedOutputs(host, "neg", values, 2, OPARG_MEMORY_FORMAT_PRESERVE, &size, &found, &count));
    EXPECT(count == 1 && found.shape.dims[3] == 5 && !memcmp(found.strides, channels_last, sizeof channels_last));
    OK(opargInferStridedOutputs(host, "neg", values, 2, OPARG_MEMORY_FORMAT_CONTIGUOUS, &size, &found, &count));
    EXPECT(found.strides[1] == 20 && found.strides[3] == 1);
    REFUSED(opargInferStridedOutputs(host, "neg", values, 2, -1, &size, &found, &count), INVALID_ARGUMENT, "-1 is no");
}

static void ops_are_listed_and_called_by_name(void) {
    const opargOpInfo *info, *listed = NULL;
    size_t count;
    OK(opargFindOp("index_select", &info) | opargGetOpCount(&count));
    for (size_t index = 0; index < count && listed != info; ++index) OK(opargGetOp(index, &listed));
    EXPECT(listed == info && info->param_count == 4 && !strcmp(info->params[1].name, "dim"));
    EXPECT(info->params[1].kind == OPARG_PARAM_INT && info->params[1].output == -1 && info->params[3].output == 0);
    OK(opargFindOp("adamw", &info));
    EXPECT(info->params[2].flags == OPARG_FLAG_UPDATED && info->params[2].output == 1);
    EXPECT(info->params[6].kind == OPARG_PARAM_FLOATS && info->params[6].flags == OPARG_FLAG_OPTIONAL);
    REFUSED(opargGetOp(count, &listed), INVALID_ARGUMENT, "must be under");
    REFUSED(opargFindOp("plus", &info), INVALID_ARGUMENT, "\"plus\"");

    _Alignas(16) float x[] = {1, 2}, picked[1];
    _Alignas(16) int64_t at[] = {1};
    opargTensor *input = vector(x, OPARG_F32, 2), *index = vector(at, OPARG_I64, 1);
    const opargTensorInfo out = {picked, OPARG_F32, 1, (const int64_t[]){1}, NULL};
    opargValue values[] = {
        opargHandleValue(input), opargFloatValue(0), opargHandleValue(index), opargTensorValue(&out)};
    REFUSED(opargGetWorkspaceSize(host, "index_select", values, 4, &size, &executor), WRONG_TYPE, "`dim`");
    values[1].kind = 77;
    REFUSED(opargGetWorkspaceSize(host, "index_select", values, 4, &size, &executor), WRONG_TYPE, "kind 77");
    values[1] = opargIntValue(0);
    REFUSED(opargGetWorkspaceSize(host, "index_select", values, 3, &size, &executor), WRONG_TYPE, "4 values");
    OK(opargGetWorkspaceSize(host, "index_select", values, 4, &size, &executor));
    run(executor, size);
    EXPECT(picked[0] == 2);

    at[0] = 9;
    run_once(executor, size);
    REFUSED(opargSynchronize(host, NULL), INVALID_ARGUMENT, "found 9");
    OK(opargSynchronize(host, NULL) | opargDestroyTensor(input) | opargDestroyTensor(index));
}

static void only_a_call_by_name_leaves_a_bool_to_its_default(void) {
    _Alignas(16) float x[] = {6}, mean[1];
    const int64_t ones[] = {1, 1, 1}, three = 3;
    opargTensor *input, *out;
    opargIntArray *window, *padding;
    OK(opargCreateTensor(host, x, OPARG_F32, 3, ones, NULL, &input) | opargCreateIntArray(&three, 1, &window));
    OK(opargCreateTensor(host, mean, OPARG_F32, 3, ones, NULL, &out) | opargCreateIntArray(ones, 1, &padding));
    OK(opargAvgPoolGetWorkspaceSize(input, window, NULL, padding, 0, 0, OPARG_DEFAULT_INT, out, &size, &executor));
    run_once(executor, size);
    EXPECT(mean[0] == 6);
    const opargValue none = opargNoValue();
    const opargValue values[] = {opargHandleValue(input), opargHandleValue(window), none, opargHandleValue(padding),
                                 none, none, none, opargHandleValue(out)};
    OK(opargGetWorkspaceSize(host, "avg_pool", values, COUNT(values), &size, &executor));
    run_once(executor, size);
    EXPECT(mean[0] == 2);
    OK(opargDestroyTensor(input) | opargDestroyTensor(out));
    OK(opargDestroyIntArray(window) | opargDestroyIntArray(padding));
}

static void *fail_on_another_thread(void *planned) {
    EXPECT(!strcmp(opargGetLastError(), ""));
    REFUSED(opargDestroyGraph(NULL), INVALID_ARGUMENT, "`graph`");
    run_once(planned, 0);
    return NULL;
}

static void each_thread_has_its_message_and_executors_can_move(void) {
    _Alignas(16) float x[] = {1, 2};
    opargTensor *a = vector(x, OPARG_F32, 2);
    pthread_t thread;
    OK(opargAddGetWorkspaceSize(a, a, NULL, a, &size, &executor));
    REFUSED(opargDestroyScalar(NULL), INVALID_ARGUMENT, "`scalar`");
    EXPECT(!pthread_create(&thread, NULL, fail_on_another_thread, executor) && !pthread_join(thread, NULL));
    EXPECT(strstr(opargGetLastError(), "`scalar`") && x[1] == 4);
    OK(opargDestroyTensor(a));
}

static void a_sum_is_tuned_into_a_file(void) {
    char path[] = "/tmp/oparg-tuning-XXXXXX", lock[40], text[512] = "";
    _Alignas(16) float x[64], total[1] = {-1};
    const int64_t dims[] = {1};
    const char *report;
    opargTensor *input = vector(x, OPARG_F32, 64), *out;
    OK(opargCreateTensor(host, total, OPARG_F32, 1, dims, NULL, &out));
    for (int at = 0; at < 64; ++at) x[at] = at;
    FILE *file = fdopen(mkstemp(path), "r");
    REFUSED(opargFinishTuning(&report), INVALID_ARGUMENT, "not tuning");
    REFUSED(opargLoadTuning(NULL), INVALID_ARGUMENT, "`path` must not be null");
    REFUSED(opargLoadTuning(path), INVALID_ARGUMENT, "not a tuning file");
    OK(opargStartTuning(path));
    REFUSED(opargStartTuning(NULL), INVALID_ARGUMENT, "tuning already");
    OK(opargSumGetWorkspaceSize(input, NULL, true, out, &size, &executor));
    OK(opargFinishTuning(&report));
    EXPECT(strstr(report, "`lanes` of sum(input: f32[64]") && strstr(report, "winner") && total[0] == -1);
    run_once(executor, size);
    EXPECT(total[0] == 63 * 64 / 2);

    file = freopen(path, "r", file);
    EXPECT(fread(text, 1, sizeof text - 1, file) && strstr(text, "\"winner\": \"Lanes("));
    OK(opargLoadTuning(path));
    OK(opargStartTuning(NULL));
    OK(opargFinishTuning(NULL));
    snprintf(lock, sizeof lock, "%s.lock", path);
    EXPECT(!fclose(file) && !remove(path) && !remove(lock));
    OK(opargDestroyTensor(input));
    OK(opargDestroyTensor(out));
}

static void a_warm_up_plans_calls_but_runs_none(void) {
    _Alignas(16) float x[4] = {1, -2, 3, -4}, y[4] = {0};
    opargTensor *input = vector(x, OPARG_F32, 4), *out = vector(y, OPARG_F32, 4);
    REFUSED(opargFinishWarmUp(), INVALID_ARGUMENT, "not warming up");
    OK(opargStartWarmUp());
    REFUSED(opargStartWarmUp(), INVALID_ARGUMENT, "warming up already");
    OK(opargNegGetWorkspaceSize(input, out, &size, &executor));
    OK(opargNeg(NULL, 0, executor, NULL));
    OK(opargFinishWarmUp());
    REFUSED(opargNeg(NULL, 0, executor, NULL), INVALID_ARGUMENT, "planned during a warm-up");
    OK(opargDestroyExecutor(executor));
    EXPECT(y[1] == 0);

    OK(opargNegGetWorkspaceSize(input, out, &size, &executor));
    run_once(executor, size);
    EXPECT(y[1] == 2);
    OK(opargDestroyTensor(input));
    OK(opargDestroyTensor(out));
}

static void a_failure_at_exit_has_its_message(void) {
    REFUSED(opargDestroyIntArray(NULL), INVALID_ARGUMENT, "`array` must not be null");
}

static void a_stream_batches_from_start_to_stop(void) {
    float x[] = {1, 2};
    opargTensor *a = vector(x, OPARG_F32, 2);
    REFUSED(opargFinishBatching(host, NULL), INVALID_ARGUMENT, "is not batching");
    REFUSED(opargStartBatching(host, (void *)2), INVALID_ARGUMENT, "per-thread");
    OK(opargStartBatching(host, NULL));
    REFUSED(opargStartBatching(host, NULL), INVALID_ARGUMENT, "batching already");
    for (int call = 0; call < 3; ++call) {
        OK(opargAddGetWorkspaceSize(a, a, NULL, a, &size, &executor));
        run_once(executor, size);
    }
    OK(opargFlush(host, NULL));
    OK(opargFinishBatching(host, NULL));
    EXPECT(x[0] == 8 && x[1] == 16);
    OK(opargFlush(host, NULL) | opargDestroyTensor(a));
}

int main(void) {
    const char *name;
    /* A caller checks for `>=`, but this header and this library are of one release. */
    EXPECT(opargGetAbiVersion() == OPARG_ABI_VERSION);
    OK(opargCreateDevice("host", &host));
    OK(opargGetDeviceName(host, &name));
    EXPECT(!strcmp(name, "host"));
    bad_tensors_and_scalars_are_refused();
    null_and_the_wrong_handle_are_refused();
    a_bad_workspace_is_refused();
    handles_are_destroyed_in_any_order();
    a_repeatable_takes_other_addresses_and_scalars();
    updated_tensors_are_given_once();
    a_data_dependent_shape_is_inferred_at_its_largest_and_then_written();
    a_new_output_can_keep_the_layout_of_its_input();
    ops_are_listed_and_called_by_name();
    only_a_call_by_name_leaves_a_bool_to_its_default();
    each_thread_has_its_message_and_executors_can_move();
    a_stream_batches_from_start_to_stop();
    a_sum_is_tuned_into_a_file();
    a_warm_up_plans_calls_but_runs_none();
    EXPECT(!atexit(a_failure_at_exit_has_its_message));
    OK(opargDestroyDevice(host));
    return 0;
}
