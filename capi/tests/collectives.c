/* Three ranks of a program that has MPI of its own. */
#include <mpi.h>
#include <string.h>

#include "support.h"

static float reduced(opargCommunicator communicator, float value, const char *op) {
    opargTensor *tensor = vector(&value, OPARG_F32, 1);
    opargExecutor *executor;
    size_t size;
    OK(opargAllReduceGetWorkspaceSize(tensor, communicator, op, tensor, &size, &executor));
    run_once(executor, size);
    OK(opargDestroyTensor(tensor));
    return value;
}

int main(int count, char **arguments) {
    int own;
    MPI_Comm parity;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    MPI_Comm_split(MPI_COMM_WORLD, own % 2, own, &parity);
    OK(opargCreateDevice("host", &host));

    opargCommunicator world, alike, refused = 1;
    size_t rank, ranks, size;
    OK(opargCreateMpiCommunicator(host, 0, &world));
    OK(opargWrapMpiCommunicator(host, (size_t)parity, 100, &alike));
    MPI_Comm_free(&parity);
    OK(opargGetCommunicatorRank(alike, &rank, &ranks));
    EXPECT(rank == (size_t)own / 2 && ranks == (own == 1 ? 1 : 2));
    EXPECT(reduced(world, own + 1, NULL) == 6 && reduced(alike, own + 1, "max") == (own == 1 ? 2 : 3));

    char id[OPARG_COMMUNICATOR_ID_BYTES];
    REFUSED(opargNewCommunicatorId(host, id), INVALID_ARGUMENT, "for real GPUs");
    REFUSED(opargWrapMpiCommunicator(host, (size_t)MPI_COMM_NULL, 0, &refused), INVALID_ARGUMENT, "must not be null");
    REFUSED(opargSetCommunicatorTimeout(world, -1), INVALID_ARGUMENT, "`timeout`");
    EXPECT(refused == 0);

    int32_t part = 10 * own, whole[3];
    opargTensor *input = vector(&part, OPARG_I32, 1), *out = vector(whole, OPARG_I32, 3);
    opargExecutor *executor;
    OK(opargAllGatherGetWorkspaceSize(input, world, 0, out, &size, &executor));
    run(executor, size);
    EXPECT(whole[0] == 0 && whole[1] == 10 && whole[2] == 20);
    OK(opargCheckCommunicator(world));
    OK(opargDestroyCommunicator(world));
    REFUSED(opargExecute(NULL, 0, executor, NULL), INVALID_ARGUMENT, "has been dropped");
    REFUSED(opargDestroyCommunicator(world), INVALID_ARGUMENT, "still alive");

    /* One that outlives MPI can still be destroyed. */
    MPI_Finalize();
    OK(opargDestroyCommunicator(alike));
    return 0;
}
