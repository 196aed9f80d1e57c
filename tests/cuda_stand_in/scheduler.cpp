// Runs a grid: one block after another, and a block's threads as fibers that yield at barriers.
#undef _FORTIFY_SOURCE  // it forbids a jump to another stack
#include <setjmp.h>
#include <ucontext.h>

struct dim3 { unsigned x, y, z; };
enum State { UNBORN, READY, AT_WARP, AT_BLOCK, DONE };
struct Fiber { State state; jmp_buf place; char stack[1 << 16]; };

static Fiber fibers[1024];
static jmp_buf scheduler;
static void (*kernel)(void**);
static void** arguments;

extern "C" {
EXPORT dim3 threadIdx, blockIdx, blockDim, gridDim;
EXPORT unsigned stand_in_thread;
}

static void yield(State state) {
    fibers[stand_in_thread].state = state;
    if (!_setjmp(fibers[stand_in_thread].place)) _longjmp(scheduler, 1);
}

static void live() {
    for (;; yield(DONE)) kernel(arguments);
}

static dim3 unravel(unsigned long index, dim3 in) {
    return {unsigned(index % in.x), unsigned(index / in.x % in.y), unsigned(index / in.x / in.y)};
}

static void resume(unsigned thread) {
    Fiber& fiber = fibers[stand_in_thread = thread];
    threadIdx = unravel(thread, blockDim);
    if (_setjmp(scheduler)) return;
    if (fiber.state != UNBORN) _longjmp(fiber.place, 1);
    static ucontext_t birth;
    getcontext(&birth);
    birth.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
    makecontext(&birth, live, 0);
    setcontext(&birth);
}

// Each warp runs as far as it can before the next starts, which shows up a missing barrier.
static void run_block(unsigned threads) {
    for (unsigned thread = 0; thread < threads; ++thread)
        if (fibers[thread].state == DONE) fibers[thread].state = READY;
    for (bool unfinished = true; unfinished;) {
        unfinished = false;
        for (unsigned first = 0; first < threads; first += 32) {
            for (bool again = true, start = true; again; start = false) {
                again = false;
                for (unsigned thread = first; thread < first + 32 && thread < threads; ++thread) {
                    const State& state = fibers[thread].state;
                    if (start ? state != DONE : state == AT_WARP) resume(thread);
                    again |= state == AT_WARP;
                    unfinished |= state == AT_BLOCK;
                }
            }
        }
    }
}

extern "C" {
EXPORT void __syncthreads() { yield(AT_BLOCK); }
EXPORT void __syncwarp(unsigned) { yield(AT_WARP); }

EXPORT void stand_in_launch(const dim3* shape, void (*function)(void**), void** values) {
    gridDim = shape[0], blockDim = shape[1], kernel = function, arguments = values;
    // Backwards, since CUDA promises no order.
    for (unsigned long block = 1ul * gridDim.x * gridDim.y * gridDim.z; block--;) {
        blockIdx = unravel(block, gridDim);
        run_block(blockDim.x * blockDim.y * blockDim.z);
    }
}
}
