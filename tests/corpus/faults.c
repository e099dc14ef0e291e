// An MPI program with one planted hang or crash: faults CASE SECONDS.
//
// The fault is in rank 1. The line that rankwise must name for a case ends with a comment that
// names the case. SECONDS is the length of the cases that end by themselves.

#include <assert.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *planted;
static double *volatile nowhere;

static int is(const char *name) { return strcmp(planted, name) == 0; }

static double compute_for(double seconds) {
    volatile double sum = 0;
    for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end;)
        for (int i = 1; i < 1000000; i++) sum += 1.0 / i;
    return sum;
}

static void fill_memory(void) {
    for (int gibibytes = 0; gibibytes < 2; gibibytes++) {
        volatile char *block = malloc(1 << 30);
        for (long i = 0; i < 1 << 30; i += 64) block[i] = 1;  // out_of_memory
    }
}

static void plant_fault(double seconds) {
    double value;
    if (is("deadlock")) MPI_Recv(&value, 1, MPI_DOUBLE, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  // deadlock
    if (is("mismatch")) MPI_Barrier(MPI_COMM_WORLD);  // mismatch
    if (is("stall")) sleep(seconds);  // stall
    // Nobody writes to this FIFO, so opening it blocks as it would on a dead file server.
    if (is("file_system")) close(open("fifo", O_RDONLY));  // file_system
    if (is("serial")) compute_for(seconds);
    if (is("segfault")) *nowhere = 1;  // segfault
    if (is("assertion")) assert(seconds < 0);  // assertion
    if (is("abort")) MPI_Abort(MPI_COMM_WORLD, 3);  // abort
    if (is("out_of_memory")) fill_memory();
    if (is("error_line")) {
        fprintf(stderr, "ERROR: the density is negative (%s:%d)\n", __FILE__, __LINE__);  // error_line
        exit(1);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    planted = argv[1];
    double seconds = atof(argv[2]), sum = 0;
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    compute_for(0.3);
    if (rank == 1) plant_fault(seconds);
    // This loop has no variable that changes, and hardly ever leaves MPI.
    while (is("endless_barriers")) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);  // others
    MPI_Finalize();
    return 0;
}
