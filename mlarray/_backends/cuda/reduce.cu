// Every real reduction, as one kernel. This follows convert.cu, whose casts it uses.

constexpr int EACH = 8;  // loads that a thread issues together
constexpr int OTHER_AXES = 3;

// The names of mlarray._backends.reduce_kernels.
enum Combine { ADD, MULTIPLY, MINIMUM, MAXIMUM, FMIN, FMAX };
enum Term { VALUE, NONZERO, PRESENT, MAGNITUDE, SQUARE, DEVIATION, PRODUCT, POSITION };

// Strides count elements. reduction.py fills these in.
struct Steps { Index length, x, y, position, out; };
template <class A> struct Pass {
    Steps along;               // the reduced axis; `out` is the step between the totals of parts
    Steps others[OTHER_AXES];  // fastest first
    Index outputs;
    A identity;
    double divisor;
    // A block takes `width` outputs, with `lanes` threads each; `parts` blocks share an output.
    unsigned width, lanes, lanes_are_adjacent, parts;
    unsigned takes_root, out_bytes;
};

template <Combine COMBINE, class A> __device__ A combine(A a, A b) {
    typedef unsigned long long Wrapping;
    if constexpr (COMBINE == MINIMUM) return a < b || a != a ? a : b;
    else if constexpr (COMBINE == MAXIMUM) return a > b || a != a ? a : b;
    else if constexpr (COMBINE == FMIN) return a < b || b != b ? a : b;
    else if constexpr (COMBINE == FMAX) return a > b || b != b ? a : b;
    else if constexpr (is_integer<A>)
        return COMBINE == ADD ? Wrapping(a) + Wrapping(b) : Wrapping(a) * Wrapping(b);
    else return COMBINE == ADD ? a + b : a * b;
}

template <Term TERM, class A, class X, class Y>
__device__ A term(X x, Y y, Index position, A identity) {
    if constexpr (TERM == NONZERO) return cast<bool>(x);
    else if constexpr (TERM == PRESENT) return real(x) == real(x);
    else if constexpr (TERM == POSITION)
        return exact(real(x)) == exact(real(y)) || real(x) != real(x) ? position : identity;
    else if constexpr (TERM == PRODUCT) return combine<MULTIPLY>(cast<A>(x), cast<A>(y));
    else if constexpr (TERM == VALUE) return cast<A>(x);
    else if constexpr (TERM == MAGNITUDE) return fabs(cast<A>(x));
    else {
        const A distance = TERM == DEVIATION ? cast<A>(x) - cast<A>(y) : cast<A>(x);
        return distance * distance;
    }
}

// The result's type is chosen here, once for each output, to spare compilations.
template <class A> __device__ void store(void* out, Index at, A total, const Pass<A>& pass) {
    if constexpr (is_integer<A>) {
        if (pass.out_bytes == 1) ((unsigned char*)out)[at] = total;
        else if (pass.out_bytes == 2) ((unsigned short*)out)[at] = total;
        else if (pass.out_bytes == 4) ((unsigned*)out)[at] = total;
        else ((A*)out)[at] = total;
    } else {
        if (pass.divisor != 1) total /= pass.divisor;
        if (pass.takes_root) total = sqrt(total);
        if (pass.out_bytes == 2) ((Half*)out)[at] = cast<Half>(total);
        else if (pass.out_bytes == 4) ((float*)out)[at] = cast<float>(total);
        else ((A*)out)[at] = total;
    }
}

// Terms are combined in an order that the layout alone decides, so results repeat exactly.
template <Combine COMBINE, Term TERM, bool SKIPS_NAN, class A, class X, class Y>
__global__ void __launch_bounds__(THREADS) fold(
    const Pass<A> pass, void* out, const X* x, const Y* y) {
    __shared__ A totals[THREADS];
    const Steps along = pass.along;
    const unsigned minor = pass.lanes_are_adjacent ? pass.lanes : pass.width;
    const unsigned slow = threadIdx.x / minor, fast = threadIdx.x - slow * minor;
    const unsigned lane = pass.lanes_are_adjacent ? fast : slow;
    const unsigned slot = pass.lanes_are_adjacent ? slow : fast;
    const unsigned groups = gridDim.x / pass.parts, part = blockIdx.x / groups;
    Index output = Index(blockIdx.x - part * groups) * pass.width + slot;
    const bool is_live = lane < pass.lanes && slot < pass.width && output < pass.outputs;

    const Index first = Index(part) * pass.lanes + lane, step = Index(pass.parts) * pass.lanes;
    Index at = part * along.out, position = first * along.position;
    x += first * along.x;
    y += first * along.y;
#pragma unroll
    for (int i = 0; i < OTHER_AXES; ++i) {
        const Steps axis = pass.others[i];
        const Index rest = output < axis.length ? 0 : output / axis.length;  // division is slow
        const Index index = output - rest * axis.length;
        x += index * axis.x;
        y += index * axis.y;
        position += index * axis.position;
        at += index * axis.out;
        output = rest;
    }

    A total = pass.identity;
    const Y constant = (TERM == DEVIATION || TERM == POSITION) && is_live ? *y : Y{};
    for (Index left = is_live ? along.length - first : 0; left > 0; left -= EACH * step) {
        X xs[EACH];
        Y ys[EACH];
#pragma unroll
        for (int turn = 0; turn < EACH; ++turn, x += step * along.x, y += step * along.y) {
            xs[turn] = turn * step < left ? *x : X{};
            ys[turn] = TERM == PRODUCT && turn * step < left ? *y : constant;
        }
#pragma unroll
        for (int turn = 0; turn < EACH; ++turn, position += step * along.position) {
            const A next = term<TERM>(xs[turn], ys[turn], position, pass.identity);
            const bool counts = turn * step < left && !(SKIPS_NAN && real(xs[turn]) != real(xs[turn]));
            total = combine<COMBINE>(total, counts ? next : pass.identity);
        }
    }

    const unsigned lane_step = pass.lanes_are_adjacent ? 1 : pass.width;
    for (unsigned lanes = pass.lanes; lanes > 1;) {
        const unsigned half = (lanes + 1) / 2;
        if (lane >= half) totals[threadIdx.x] = total;
        __syncthreads();
        if (is_live && lane + half < lanes)
            total = combine<COMBINE>(total, totals[threadIdx.x + half * lane_step]);
        __syncthreads();
        lanes = half;
    }
    if (is_live && !lane) store(out, at, total, pass);
}
