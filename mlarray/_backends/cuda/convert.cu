// Reorder, cast and check in one pass. No headers: bare NVRTC has none.

typedef long long Index;

constexpr int THREADS = 256;
constexpr int TILE = 2048;  // elements that a block moves at a time
constexpr int MAX_AXES = 64;

// The bits of mlarray._core.rules.
constexpr int EXACT = 1, NO_NAN = 2, NO_INFINITY = 4, NO_NEGATIVE = 8, KEEP_INTEGERS = 16;

// Strides count elements. conversion.py fills these in.
struct Axis { Index length, source_stride, target_stride; };
struct Plan {
    Index steps;       // blocks' worth of work
    Index size;        // elements
    Index tile_shift;  // log2 of a tile's length along axes[0]
    Index ndim;
    Axis axes[MAX_AXES];  // the target's fastest first; if tiled, then the source's fastest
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

template <class T, class S> __device__ bool obeys(T result, S x, int rules) {
    auto re = real(x);
    auto im = imag(x);
    if ((rules & NO_NAN) && (re != re || im != im)) return false;
    if ((rules & NO_INFINITY) && (is_infinite(re) || is_infinite(im))) return false;
    if ((rules & NO_NEGATIVE) && double(exact(re)) < 0) return false;
    if constexpr (is_integer<S> && !is_integer<T>)
        if ((rules & KEEP_INTEGERS) && !keeps<T>(x)) return false;
    if (!(rules & EXACT)) return true;
    if (!is_complex<T> && exact(im) != 0) return false;
    if constexpr (is_integer<T>) return holds<T>(exact(re));
    else return is_infinite(real(result)) == is_infinite(re) &&
                is_infinite(imag(result)) == is_infinite(im);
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

// Element by element, in the target's order. A null target only checks.
template <class T, class S>
__global__ void convert_flat(T* __restrict__ target, const S* __restrict__ source,
                             const Plan plan, int rules, Index* failed) {
    bool good = true;
    for (Index step = blockIdx.x; step < plan.steps; step += gridDim.x) {
#pragma unroll
        for (int turn = 0; turn < TILE / THREADS; ++turn) {
            Index index = step * TILE + turn * THREADS + threadIdx.x;
            if (index < plan.size) {
                Offsets at = locate(plan, 0, index);
                S value = source[at.source];
                T result = cast<T>(value);
                good &= obeys(result, value, rules);
                if (target) target[at.target] = result;
            }
        }
    }
    if (!good) *failed = 1;
}

// One spare slot per 32 spreads a tile's columns over the banks of shared memory.
__device__ inline int slot(int position) { return position + (position >> 5); }

// Through shared memory, so that both the reads and the writes are coalesced.
template <class T, class S>
__global__ void convert_tiled(T* __restrict__ target, const S* __restrict__ source,
                              const Plan plan, int rules, Index* failed) {
    __shared__ T tile[TILE + TILE / 32];
    const Axis written = plan.axes[0], read = plan.axes[1];
    const int shift = int(plan.tile_shift), other_shift = 11 - shift;
    static_assert(TILE == 1 << 11, "the shifts add up to one tile");
    const Index across = ((written.length - 1) >> shift) + 1;
    const Index down = ((read.length - 1) >> other_shift) + 1;
    bool good = true;
    for (Index step = blockIdx.x; step < plan.steps; step += gridDim.x) {
        const Index rest = step / down;
        const Index i0 = (rest % across) << shift, j0 = (step - rest * down) << other_shift;
        const Offsets at = locate(plan, 2, rest / across);
#pragma unroll
        for (int turn = 0; turn < TILE / THREADS; ++turn) {
            const int k = turn * THREADS + threadIdx.x;
            const int i = k >> other_shift, j = k & ((1 << other_shift) - 1);
            if (i0 + i < written.length && j0 + j < read.length) {
                S value = source[at.source + (i0 + i) * written.source_stride +
                                 (j0 + j) * read.source_stride];
                T result = cast<T>(value);
                good &= obeys(result, value, rules);
                tile[slot((j << shift) + i)] = result;
            }
        }
        __syncthreads();  // the tile is full
#pragma unroll
        for (int turn = 0; turn < TILE / THREADS; ++turn) {
            const int k = turn * THREADS + threadIdx.x;
            const int i = k & ((1 << shift) - 1), j = k >> shift;
            if (i0 + i < written.length && j0 + j < read.length) {
                target[at.target + (i0 + i) * written.target_stride +
                       (j0 + j) * read.target_stride] = tile[slot(k)];
            }
        }
        __syncthreads();  // the tile is drained
    }
    if (!good) *failed = 1;
}
