/* The ops of the library @CRATE@. Written by `oparg header`. */
#ifndef @GUARD@_OPARG_H
#define @GUARD@_OPARG_H

@TYPES@
#ifdef __cplusplus
extern "C" {
#endif

const opargOpTable *@CRATE@_op_table(uint32_t version, const char **error);

/* NULL if the library lacks this header's version of the table. Every call then gives OPARG_ERROR_UNAVAILABLE. */
static inline const opargOpTable *@PREFIX@Table(void) {
    return @CRATE@_op_table(OPARG_OP_TABLE_VERSION, NULL);
}

/* The message of this thread's last failure in this library. */
static inline const char *@PREFIX@GetLastError(void) {
    const char *error = "";
    const opargOpTable *table = @CRATE@_op_table(OPARG_OP_TABLE_VERSION, &error);
    return table ? table->get_last_error() : error;
}

/* Phase one of any op, by name. */
static inline opargStatus @PREFIX@GetWorkspaceSize(const char *deviceName, const char *op,
    const opargValue *values, size_t count, size_t *workspaceSize, opargExecutor **executor) {
    const opargOpTable *table = @PREFIX@Table();
    if (!table) return OPARG_ERROR_UNAVAILABLE;
    return table->get_workspace_size(deviceName, op, values, count, workspaceSize, executor);
}

/* Phase two of any op. */
static inline opargStatus @PREFIX@Execute(
    void *workspace, size_t workspaceSize, opargExecutor *executor, void *stream) {
    const opargOpTable *table = @PREFIX@Table();
    if (!table) return OPARG_ERROR_UNAVAILABLE;
    return table->execute(workspace, workspaceSize, executor, stream);
}

static inline opargStatus @PREFIX@DestroyExecutor(opargExecutor *executor) {
    const opargOpTable *table = @PREFIX@Table();
    if (!table) return OPARG_ERROR_UNAVAILABLE;
    return table->destroy_executor(executor);
}

/* Call it after waiting for a stream: it reports what only a kernel could see. */
static inline opargStatus @PREFIX@CheckFaults(void) {
    const opargOpTable *table = @PREFIX@Table();
    if (!table) return OPARG_ERROR_UNAVAILABLE;
    return table->check_faults();
}
@OPS@
#ifdef __cplusplus
}
#endif

#endif
