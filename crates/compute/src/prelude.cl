// The dialect in which every kernel is written, once, for CUDA and OpenCL.
//
// The host defines GROUP_SIZE (threads in a group), SCALAR (the element type) and LANES (scalars
// moved by one access). Launches are one-dimensional, which no device caps at 65,535 groups.

#ifdef __CUDACC_RTC__

#define ON_NVIDIA
typedef unsigned int u32;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP_SIZE)
#define BOUNDED_KERNEL extern "C" __global__ __launch_bounds__(GROUP_SIZE, MIN_GROUPS)
#define INLINE __device__ __forceinline__
#define GLOBAL
#define LOCAL __shared__
#define IN_LOCAL
#define RESTRICT __restrict__
#define thread_in_group() threadIdx.x
#define group_index() blockIdx.x
#define group_count() gridDim.x
#define sync_group() __syncthreads()
#define atomic_add atomicAdd
#define atomic_or atomicOr
#define atomic_cmpxchg atomicCAS
#define popcount __popc

#else

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef uint u32;
typedef ulong u64;
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#ifdef ON_NVIDIA
// The register limit is an option of the compiler, which a stated group size could override.
#define BOUNDED_KERNEL __kernel
#else
#define BOUNDED_KERNEL KERNEL
#endif
#define INLINE static inline
#define GLOBAL __global
#define LOCAL __local
#define IN_LOCAL __local
#define RESTRICT restrict
#define thread_in_group() ((u32)get_local_id(0))
#define group_index() ((u32)get_group_id(0))
#define group_count() ((u32)get_num_groups(0))
#define sync_group() barrier(CLK_LOCAL_MEM_FENCE)

#endif

// Orders earlier writes before later ones for other groups. OpenCL 1.2 promises that only within a group.
#ifdef ON_NVIDIA
#define fence_device() asm volatile("membar.gl;" ::: "memory")
#else
#define fence_device() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif

#define thread_index() ((u64)group_index() * GROUP_SIZE + thread_in_group())
#define thread_count() ((u64)group_count() * GROUP_SIZE)

// A loop that is unrolled, so that the arrays it indexes stay in registers.
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

typedef SCALAR scalar;

// The alignment is what lets the compiler move a pack with one instruction.
typedef struct __attribute__((aligned(LANES * sizeof(scalar)))) {
    scalar at[LANES];
} pack;

// SplitMix64, as a function of the index.
INLINE u64 split_mix(u64 key, u64 index) {
    u64 bits = key + index * 0x9e3779b97f4a7c15UL;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9UL;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebUL;
    return bits ^ (bits >> 31);
}

INLINE pack splat(scalar value) {
    pack all;
    EACH(lane, LANES) all.at[lane] = value;
    return all;
}

INLINE scalar sum_of_pack(pack values) {
    scalar sum = values.at[0];
    EACH(lane, LANES - 1) sum += values.at[lane + 1];
    return sum;
}

// Loads a pack from an array of `len` scalars, with zeros beyond its end.
INLINE pack load_part(GLOBAL const pack *values, u64 index, u64 len) {
    pack part;
    EACH(lane, LANES) part.at[lane] = index * LANES + lane < len ? values[index].at[lane] : 0;
    return part;
}

INLINE void store_part(GLOBAL pack *values, u64 index, u64 len, pack part) {
    EACH(lane, LANES) if (index * LANES + lane < len) values[index].at[lane] = part.at[lane];
}

// Adds up every thread's `value` into `total`. Two steps take less time than a tree's many barriers.
#define SUM_OVER_GROUP(value, total)                                   \
    LOCAL scalar sums[GROUP_SIZE];                                     \
    const u32 me = thread_in_group();                                  \
    scalar so_far = sums[me] = value;                                  \
    sync_group();                                                      \
    if (me < 32) {                                                     \
        EACH(i, GROUP_SIZE / 32 - 1) so_far += sums[me + 32 * (i + 1)]; \
        sums[me] = so_far;                                             \
    }                                                                  \
    sync_group();                                                      \
    if (me == 0) EACH(i, 31) so_far += sums[i + 1];                    \
    if (me == 0) total = so_far
