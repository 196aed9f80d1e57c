// Runs CUDA source on the CPU: one thread for each CUDA thread, and one block after another.
// It checks a kernel's logic, and says nothing of warps, launch limits or speed.
#include <barrier>
#include <thread>
#include <vector>

#define __global__
#define __device__
#define __shared__ static
#define __syncthreads() block_barrier->arrive_and_wait()

struct Dimension { unsigned x; };
static thread_local Dimension threadIdx, blockIdx;
static Dimension gridDim;
static std::barrier<>* block_barrier;

template <class Kernel> void launch(unsigned blocks, unsigned threads, Kernel kernel) {
    std::barrier<> barrier(threads);
    block_barrier = &barrier;
    gridDim.x = blocks;
    std::vector<std::jthread> pool;
    for (unsigned thread = 0; thread < threads; ++thread) {
        pool.emplace_back([&, thread] {
            threadIdx.x = thread;
            for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
                kernel();
                barrier.arrive_and_wait();
            }
        });
    }
}

// For kernels that never synchronise, whose threads can take turns.
template <class Kernel> void launch_in_turn(unsigned blocks, unsigned threads, Kernel kernel) {
    gridDim.x = blocks;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
        for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) kernel();
}
