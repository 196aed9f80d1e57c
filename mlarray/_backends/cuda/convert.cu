// Reorder, cast and check in one pass. No headers: bare NVRTC has none.

typedef long long Index;

constexpr int THREADS = 256;
constexpr int TILE_PADDING = 128;
constexpr int MAX_AXES = 64;

// The bits of mlarray._core.rules.
constexpr int EXACT = 1, NO_NAN = 2, NO_INFINITY = 4, NO_NEGATIVE = 8, KEEP_INTEGERS = 16;

// Strides count elements. conversion.py fills these in.
struct Axis { Index length, source_stride, target_stride; };
struct Side { unsigned length, reciprocal, tiles; };
struct Plan {
    Index size, ndim;
    Side high, wide;  // of a tile, along axes[0] and axes[1]
    Axis axes[MAX_AXES];
};

struct Half { unsigned short bits; };
template <class T> struct alignas(2 * sizeof(T)) Complex { T re, im; };

#ifdef __CUDA_ARCH__
__device__ inline float widen(Half h) {
    float f;
    asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(h.bits));
    return f;
}
__device__ inline Half to_half(double d) {
    Half h;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(h.bits) : "d"(d));
    return h;
}
// CuPy forces -ftz=true, so plain conversions and comparisons take a subnormal float for zero.
__device__ inline double exact(float f) {
    double d;
    asm("cvt.f64.f32 %0, %1;" : "=d"(d) : "f"(f));
    return d;
}
__device__ inline float to_float(double d) {
    float f;
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(f) : "d"(d));
    return f;
}
#else
inline double exact(float f) { return f; }
inline float to_float(double d) { return float(d); }
inline float widen(Half h) { return __builtin_bit_cast(_Float16, h); }
inline Half to_half(double d) { return __builtin_bit_cast(Half, _Float16(d)); }
#endif
template <class T> __device__ T exact(T x) { return x; }

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_complex = same<T, Complex<float>> || same<T, Complex<double>>;
template <class T>
constexpr bool is_integer = !(is_complex<T> || same<T, Half> || same<T, float> || same<T, double>);

template <class T> __device__ auto real(T x) {
    if constexpr (is_complex<T>) return x.re;
    else if constexpr (same<T, Half>) return widen(x);
    else return x;
}

template <class T> __device__ auto imag(T x) {
    if constexpr (is_complex<T>) return x.im;
    else return 0;
}

template <class T> __device__ bool is_infinite(T x) {
    if constexpr (is_integer<T>) return false;
    else return x == x && x - x != T(0);
}

template <class T, class S> __device__ T cast(S x) {
    if constexpr (same<T, S>) return x;
    else if constexpr (same<T, bool>) return exact(real(x)) != 0 || exact(imag(x)) != 0;
    else if constexpr (is_complex<T>)
        return {cast<decltype(T::re)>(real(x)), cast<decltype(T::re)>(imag(x))};
    else if constexpr (is_complex<S> || same<S, Half>) return cast<T>(real(x));
    else if constexpr (same<T, Half>) return to_half(double(exact(x)));
    else if constexpr (same<T, float> && same<S, double>) return to_float(x);
    else if constexpr (same<T, double>) return T(exact(x));
    else return T(x);
}

// Whether the integer type T holds the real number x.
template <class T, class R> __device__ bool holds(R x) {
    if constexpr (same<T, bool>) {
        return x == R(0) || x == R(1);
    } else if constexpr (is_integer<R>) {
        return R(T(x)) == x && (T(x) > T(0)) == (x > R(0));
    } else {
        constexpr bool is_signed = T(-1) < T(1);
        constexpr R half_range = R(1ULL << (8 * sizeof(T) - 1));
        constexpr R low = is_signed ? -half_range : R(0);
        constexpr R past_high = is_signed ? half_range : 2 * half_range;
        return x >= low && x < past_high && R(T(x)) == x;
    }
}

// Whether the floating type T holds the integer x: its set bits must fit T's significand.
template <class T, class S> __device__ bool keeps(S x) {
    constexpr int digits = same<T, Half> ? 11 : sizeof(real(T())) == 4 ? 24 : 53;
    const unsigned long long size = x > S(0) ? x : 0ULL - x;
    return size == 0 || size >> digits < (size & (0ULL - size));
}

template <int RULES, class T, class S> __device__ bool obeys(T result, S x) {
    constexpr int FINITE_AND_EXACT = NO_NAN | NO_INFINITY | EXACT;
    auto re = real(x);
    auto im = imag(x);
    if constexpr (RULES == FINITE_AND_EXACT && !is_integer<T> && !is_complex<T> && !is_complex<S>)
        return real(result) - real(result) == 0;  // the common case needs only one test
    if constexpr ((RULES & KEEP_INTEGERS) && is_integer<S> && !is_integer<T>)
        if (!keeps<T>(x)) return false;
    if ((RULES & NO_NAN) && (re != re || im != im)) return false;
    if ((RULES & NO_INFINITY) && (is_infinite(re) || is_infinite(im))) return false;
    if ((RULES & NO_NEGATIVE) && double(exact(re)) < 0) return false;
    if (!(RULES & EXACT)) return true;
    if (!is_complex<T> && exact(im) != 0) return false;
    if constexpr (is_integer<T>) return holds<T>(exact(re));
    else return is_infinite(real(result)) == is_infinite(re) &&
                is_infinite(imag(result)) == is_infinite(im);
}

// The kernels share these habits. A null target only checks. A thread issues all of its loads
// before it uses one, since bandwidth needs many in flight; where it has no element it holds a
// zero, which obeys every rule.

// One axis.
template <class T, class S, int RULES, int EACH>
__global__ void __launch_bounds__(THREADS) convert_line(
    const Axis line, T* __restrict__ target, const S* __restrict__ source, Index* failed) {
    const Index first = Index(blockIdx.x) * (THREADS * EACH) + threadIdx.x;
    S held[EACH];
#pragma unroll
    for (int turn = 0; turn < EACH; ++turn) {
        const Index index = first + turn * THREADS;
        held[turn] = index < line.length ? source[index * line.source_stride] : S{};
    }
    bool good = true;
#pragma unroll
    for (int turn = 0; turn < EACH; ++turn) {
        const Index index = first + turn * THREADS;
        const T result = cast<T>(held[turn]);
        good &= obeys<RULES>(result, held[turn]);
        if (target && index < line.length) target[index * line.target_stride] = result;
    }
    if (!good) *failed = 1;
}

struct Offsets { Index source, target; };

// The offsets of element `index` of the axes from `first` on.
__device__ inline Offsets locate(const Plan& plan, int first, Index index) {
    Offsets at = {0, 0};
#pragma unroll 1
    for (int i = first; i < plan.ndim; ++i) {
        Index step = index;
        if (i + 1 < plan.ndim) {  // the last axis needs no slow 64-bit division
            index /= plan.axes[i].length;
            step -= index * plan.axes[i].length;
        }
        at.source += step * plan.axes[i].source_stride;
        at.target += step * plan.axes[i].target_stride;
    }
    return at;
}

struct Cell { unsigned slow, fast; };

// Where this thread's element lies among lines of `side`. Multiplying is far quicker than dividing.
__device__ inline Cell cell_of(int turn, Side side) {
    const unsigned position = turn * THREADS + threadIdx.x;
    const unsigned slow = __umulhi(position, side.reciprocal);
    return {slow, position - slow * side.length};
}

// How much of `axis` a tile covers that starts at `start`.
__device__ inline unsigned covered(Axis axis, Index start, Side side) {
    return axis.length - start < side.length ? unsigned(axis.length - start) : side.length;
}

// A tile of the first two axes for each block, read along its rows. If TURNS, it is written along
// its columns, by way of shared memory. Step holds an offset within one tile.
template <class T, class S, int RULES, int EACH, bool TURNS, class Step>
__global__ void __launch_bounds__(THREADS, sizeof(T) > 4 ? 3 : 4) convert_tiled(
    const Plan plan, T* target, const S* source, Index* failed) {
    __shared__ T tile[TURNS ? THREADS * EACH + TILE_PADDING : 1];
    const Axis down = plan.axes[0], across = plan.axes[1];
    const Side high = plan.high, wide = plan.wide;
    const unsigned band = blockIdx.x / wide.tiles, plane = band / high.tiles;
    const Index top = Index(band - plane * high.tiles) * high.length;
    const Index left = Index(blockIdx.x - band * wide.tiles) * wide.length;
    const unsigned rows = covered(down, top, high), columns = covered(across, left, wide);
    const Offsets at = locate(plan, 2, plane);
    source += at.source + top * down.source_stride + left * across.source_stride;
    const Index corner = at.target + top * down.target_stride + left * across.target_stride;
    const auto write = [&](unsigned i, unsigned j, T value) {
        (target + corner)[Step(i) * Step(down.target_stride) +
                          Step(j) * Step(across.target_stride)] = value;
    };
    const unsigned pitch = high.length | 1;  // odd, to spread a row over the banks

    S held[EACH];
#pragma unroll
    for (int turn = 0; turn < EACH; ++turn) {
        const auto [i, j] = cell_of(turn, wide);
        held[turn] = i < rows && j < columns
            ? source[Step(i) * Step(down.source_stride) + Step(j) * Step(across.source_stride)]
            : S{};
    }
    // Without this, or with __restrict__, the compiler spaces the loads out to save registers.
    if constexpr (TURNS) __syncthreads();
    bool good = true;
#pragma unroll
    for (int turn = 0; turn < EACH; ++turn) {
        const auto [i, j] = cell_of(turn, wide);
        const T result = cast<T>(held[turn]);
        good &= obeys<RULES>(result, held[turn]);
        if constexpr (TURNS) {
            if (i < high.length) tile[j * pitch + i] = result;
        } else if (target && i < rows && j < columns) {
            write(i, j, result);
        }
    }
    if constexpr (TURNS) {
        __syncthreads();
#pragma unroll
        for (int turn = 0; turn < EACH; ++turn) {
            const auto [j, i] = cell_of(turn, high);
            if (i < rows && j < columns) write(i, j, tile[j * pitch + i]);
        }
    }
    if (!good) *failed = 1;
}

// Many short axes: one element for each thread, in the target's order.
template <class T, class S, int RULES>
__global__ void __launch_bounds__(THREADS) convert_scattered(
    const Plan plan, T* __restrict__ target, const S* __restrict__ source, Index* failed) {
    const Index index = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (index >= plan.size) return;
    const Offsets at = locate(plan, 0, index);
    const S value = source[at.source];
    const T result = cast<T>(value);
    if (target) target[at.target] = result;
    if (!obeys<RULES>(result, value)) *failed = 1;
}
