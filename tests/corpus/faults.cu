// A CUDA program with one planted hang or crash: faults CASE SECONDS.
//
// The line that rankwise must name for a case ends with a comment that names the case. SECONDS is
// the length of the cases that end by themselves.

#include <cuda_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#define CHECK(call) check(call, __FILE__, __LINE__)

static void check(cudaError_t result, const char *file, int line) {
    if (result == cudaSuccess) return;
    fprintf(stderr, "CUDA error at %s:%d: %s\n", file, line, cudaGetErrorString(result));
    exit(1);
}

__global__ void wait_for_flag(volatile int *flag) {
    while (*flag == 0) {
    }
}

// A single warp of this draws no more power than a kernel that spins.
template <typename Number> __global__ void iterate(Number *value, long long clock_cycles) {
    Number x = *value;
    for (long long start = clock64(); clock64() - start < clock_cycles;)
        for (int i = 0; i < 1000; i++) x = x * x + Number(3);
    *value = x;
}

__global__ void hash(unsigned *value, long long clock_cycles) {
    unsigned x = *value + 1;
    for (long long start = clock64(); clock64() - start < clock_cycles;)
        for (int i = 0; i < 1000; i++) x ^= x >> 7, x ^= x << 9;
    *value = x;
}

int main(int, char **argv) {
    std::string planted = argv[1];
    int seconds = atoi(argv[2]), kilohertz;
    CHECK(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, 0));
    long long cycles = 1000LL * kilohertz * seconds;
    void *memory;
    CHECK(cudaMalloc(&memory, 1 << 20));
    CHECK(cudaMemset(memory, 0, 1 << 20));

    if (planted == "spinning_kernel") wait_for_flag<<<1, 1>>>((int *)memory);
    if (planted == "spinning_grid") wait_for_flag<<<1024, 256>>>((int *)memory);
    if (planted == "long_f32") iterate<<<1, 32>>>((float *)memory, cycles);
    if (planted == "long_f64") iterate<<<1, 32>>>((double *)memory, cycles);
    if (planted == "long_integer") hash<<<1, 32>>>((unsigned *)memory, cycles);
    if (planted == "illegal_address") iterate<<<1, 32>>>((float *)8, 1);
    if (planted == "out_of_memory") CHECK(cudaMalloc(&memory, 1ULL << 42));  // out_of_memory
    if (planted == "sleep") sleep(seconds);  // sleep
    for (int step = 0; planted == "paced" && step < seconds; step++) {
        iterate<<<1, 32>>>((float *)memory, 1);
        sleep(1);
    }
    CHECK(cudaDeviceSynchronize());  // spinning_kernel spinning_grid illegal_address
    return 0;
}
