// What CUDA source takes for granted. It includes no header, so that it compiles quickly.
#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ static

struct dim3 { unsigned x, y, z; };
extern "C" {  // scheduler.cpp
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
extern unsigned stand_in_thread;
void __syncthreads();
void __syncwarp(unsigned mask = ~0u);
void stand_in_launch(const dim3* shape, void (*kernel)(void**), void** arguments);
}
constexpr int warpSize = 32;

// One thread runs at a time, so every operation is atomic.
#define ATOMIC(name, result) \
    template <class T> T name(T* at, decltype(T()) x) { T old = *at; *at = result; return old; }
ATOMIC(atomicAdd, old + x)
ATOMIC(atomicMax, old < x ? x : old)
ATOMIC(atomicMin, x < old ? x : old)
ATOMIC(atomicOr, old | x)
ATOMIC(atomicAnd, old & x)
ATOMIC(atomicExch, x)
#undef ATOMIC
template <class T> T atomicCAS(T* at, decltype(T()) expected, decltype(T()) x) {
    return atomicExch(at, *at == expected ? x : *at);
}

template <class A, class B> auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) -> decltype(a + b) { return a < b || a != a ? b : a; }
template <class T> T __ldg(const T* at) { return *at; }
template <class T> bool isnan(T x) { return x != x; }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> T fabs(T x) { return __builtin_fabs(x); }
template <class T> T sqrt(T x) { return __builtin_sqrt(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline void __threadfence() {}
inline void __threadfence_system() {}
inline long long clock64() { static long long now; return now += 1 << 24; }

template <class T> T __shfl_sync(unsigned, T value, int lane, int width = 32) {
    static T offered[1024];
    offered[stand_in_thread] = value;
    __syncwarp();
    value = offered[stand_in_thread / width * width + lane % width];
    __syncwarp();
    return value;
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = 32) {
    const unsigned lane = stand_in_thread % width;
    return __shfl_sync(mask, value, lane + by < width ? lane + by : lane, width);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
    return __shfl_sync(mask, value, stand_in_thread % width ^ flip, width);
}
inline int __syncthreads_or(int vote) {
    static int any;
    any = 0;
    __syncthreads();
    any |= vote != 0;
    __syncthreads();
    vote = any;
    __syncthreads();
    return vote;
}

namespace stand_in {
template <class T> constexpr int kind = __is_class(T) ? 'V' : 'i';
template <class T> constexpr int kind<T*> = 'P';
template <> constexpr int kind<float> = 'f';
template <> constexpr int kind<double> = 'f';

template <class... A> int describe(void (*)(A...), int* out) {
    ((*out++ = kind<A>, *out++ = sizeof(A)), ...);
    return sizeof...(A);
}
template <int... I> struct Places {};
template <class... A, int... I> void call(void (*kernel)(A...), void** arguments, Places<I...>) {
    kernel(*(A*)arguments[I]...);
}
template <class... A> void call(void (*kernel)(A...), void** arguments) {
    call(kernel, arguments, Places<__integer_pack(int(sizeof...(A)))...>());
}
}
