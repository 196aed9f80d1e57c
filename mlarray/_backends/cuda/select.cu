// Reading and writing by index, with the bounds checked in the same pass. This follows convert.cu,
// whose types it uses.

typedef unsigned long long Entry;
struct alignas(16) Wide { unsigned long long low, high; };

// selection.py fills these in. `array` is the indexed array, and `other` the result or the values.
// Their strides count bytes. A place is a position in the flat index.
struct Span { Index length, array_stride, other_stride, place_stride; };
struct Rows { Index length, stride, origin; };
struct Places { Index count, stride, bytes, is_signed; };
struct Walk {
    Index size, ndim;
    Rows rows;
    Places places;
    Span axes[MAX_AXES];  // fastest first
};

struct Spot { Index array, other, place; };

__device__ inline Index thread_number() { return Index(blockIdx.x) * THREADS + threadIdx.x; }

template <class Count> __device__ Spot spot_at(const Walk& walk, Count position) {
    Spot at = {walk.rows.origin, 0, 0};
#pragma unroll 1
    for (int i = 0; i < walk.ndim; ++i) {
        Count step = position;
        if (i + 1 < walk.ndim) {
            position /= Count(walk.axes[i].length);
            step -= position * Count(walk.axes[i].length);
        }
        at.array += Index(step) * walk.axes[i].array_stride;
        at.other += Index(step) * walk.axes[i].other_stride;
        at.place += Index(step) * walk.axes[i].place_stride;
    }
    return at;
}

// This thread's spot. Division is several times quicker in 32 bits.
__device__ inline Spot own_spot(const Walk& walk) {
    return walk.size >> 32 ? spot_at(walk, thread_number()) : spot_at(walk, unsigned(thread_number()));
}

// The row that the index at `at` names, or -1 if that is out of bounds. All threads take one
// branch, so one compilation serves every integer dtype at no cost.
__device__ inline Index row_at(const Walk& walk, const char* at) {
    const Index bytes = walk.places.bytes;
    Index row;
    if (bytes == 8) row = *(const long long*)at;
    else if (bytes == 4) row = *(const int*)at;
    else if (bytes == 2) row = *(const short*)at;
    else row = *(const signed char*)at;
    if (row < 0 && walk.places.is_signed) row += walk.rows.length;
    else if (row < 0 && bytes < 8) row += Index(1) << 8 * bytes;
    return row >= 0 && row < walk.rows.length ? row : -1;
}

__device__ inline Index row_of(const Walk& walk, const char* index, Index place) {
    return row_at(walk, index + place * walk.places.stride);
}

// Several indices become one, over all the memory that their axes span. This adds one of them, the
// walk's `other`, to the `joined` index, where `outside` stands for any that was out of bounds.
__global__ void __launch_bounds__(THREADS) join(
    const Walk walk, Index* joined, const char* index, Index start, Index outside) {
    if (thread_number() >= walk.size) return;
    const Spot at = own_spot(walk);
    const Index row = row_at(walk, index + at.other), sum = start < 0 ? joined[at.place] : start;
    joined[at.place] = row < 0 || sum == outside ? outside : sum + row * walk.rows.stride;
}

// Data moves as the widest Word that the layouts allow.
template <class Word>
__global__ void __launch_bounds__(THREADS) gather(
    const Walk walk, const char* __restrict__ array, const char* __restrict__ index,
    char* __restrict__ result, Index* failed) {
    if (thread_number() >= walk.size) return;
    const Spot at = own_spot(walk);
    const Index row = row_of(walk, index, at.place);
    if (row >= 0) *(Word*)(result + at.other) = *(const Word*)(array + at.array + row * walk.rows.stride);
    else if (failed) *failed = 1;
}

// `last` holds, for each row that is named, one more than the last place to name it. With no `bits`
// it has an entry for each row. Otherwise it is a hash table of 2**bits, at most half full.
__device__ inline Entry first_slot(Index row, Index bits) {
    return bits ? Entry(row) * 0x9E3779B97F4A7C15ULL >> (64 - bits) : row;
}

__device__ inline Entry next_slot(Entry slot, Index bits) { return (slot + 1) & ((1ULL << bits) - 1); }

// The first step of a write: check the bounds and, unless `last` is null, fill it in.
__global__ void __launch_bounds__(THREADS) claim(
    const Walk walk, const char* index, Entry* last, Index bits, Index* failed) {
    const Index place = thread_number();
    if (place >= walk.places.count) return;
    const Index row = row_of(walk, index, place);
    if (row < 0 && failed) *failed = 1;
    if (row < 0 || !last) return;
    Entry slot = first_slot(row, bits);
    for (; bits; slot = next_slot(slot, bits)) {
        const Entry holder = atomicCAS(last + slot, 0ULL, Entry(place) + 1);
        if (!holder) return;
        if (row_of(walk, index, holder - 1) == row) break;
    }
    atomicMax(last + slot, Entry(place) + 1);
}

template <class Word>
__global__ void __launch_bounds__(THREADS) scatter(
    const Walk walk, char* __restrict__ array, const char* __restrict__ index,
    const char* __restrict__ values, const Entry* __restrict__ last, Index bits) {
    if (thread_number() >= walk.size) return;
    const Spot at = own_spot(walk);
    const Word value = *(const Word*)(values + at.other);
    const Index row = row_of(walk, index, at.place);
    if (row < 0) return;
    if (last) {
        Entry slot = first_slot(row, bits);
        while (bits && last[slot] && row_of(walk, index, last[slot] - 1) != row)
            slot = next_slot(slot, bits);
        if (last[slot] != Entry(at.place) + 1) return;
    }
    *(Word*)(array + at.array + row * walk.rows.stride) = value;
}

// Both steps in one launch, for no more places than a block has threads: each block reads them all.
template <class Word>
__global__ void __launch_bounds__(THREADS) scatter_few(
    const Walk walk, char* __restrict__ array, const char* __restrict__ index,
    const char* __restrict__ values, Index* failed) {
    __shared__ Index rows[THREADS];
    const int count = walk.places.count;
    rows[threadIdx.x] = int(threadIdx.x) < count ? row_of(walk, index, threadIdx.x) : 0;
    if (__syncthreads_or(rows[threadIdx.x] < 0)) {
        if (failed) *failed = 1;
        return;
    }
    if (thread_number() >= walk.size) return;
    const Spot at = own_spot(walk);
    const Index row = rows[at.place];
    bool is_last = true;
    for (int later = at.place + 1; later < count; ++later) is_last &= rows[later] != row;
    if (is_last) *(Word*)(array + at.array + row * walk.rows.stride) = *(const Word*)(values + at.other);
}

// Here a place is an offset into the mask.
template <class Word>
__global__ void __launch_bounds__(THREADS) write_where(
    const Walk walk, char* __restrict__ array, const char* __restrict__ mask,
    const char* __restrict__ values) {
    if (thread_number() >= walk.size) return;
    const Spot at = own_spot(walk);
    if (mask[at.place]) *(Word*)(array + at.array) = *(const Word*)(values + at.other);
}

__global__ void __launch_bounds__(THREADS) mark(const Walk walk, char* seen, const char* index) {
    if (thread_number() >= walk.places.count) return;
    const Index row = row_of(walk, index, thread_number());
    // Reading first spares millions of writes to a few bytes, which would queue.
    if (row >= 0 && !seen[row * walk.rows.stride]) seen[row * walk.rows.stride] = 1;
}

constexpr int ADD = 0, MAXIMUM = 1, MINIMUM = 2;

template <int OPERATION, class T> __device__ T combined(T held, T x) {
    const auto a = exact(real(held)), b = exact(real(x));
    if constexpr (OPERATION == ADD) return cast<T>(a + b);
    else return a != a || (OPERATION == MAXIMUM ? a >= b : a <= b) ? held : x;
}

template <bool IS_LONG> struct Atom { typedef unsigned Bits; };
template <> struct Atom<true> { typedef unsigned long long Bits; };

template <int OPERATION, class T> __device__ void update(T* at, T x) {
    typedef typename Atom<sizeof(T) >= 8>::Bits Bits;
    if constexpr (is_complex<T>) {
        update<OPERATION>(&at->re, x.re);
        update<OPERATION>(&at->im, x.im);
    } else if constexpr (OPERATION == ADD && sizeof(T) >= 4) {
        const union { T value; Bits bits; } added = {x};
        if constexpr (is_integer<T>) atomicAdd((Bits*)at, added.bits);
        // Adding -0.0 changes nothing, except that it would flush a subnormal float to zero.
        else if (added.bits != ~(Bits(-1) >> 1)) atomicAdd(at, x);
    } else {
        // Swap the whole word that holds the element, until no other thread has come between.
        const unsigned skipped = (unsigned long long)at % sizeof(Bits), shift = 8 * skipped;
        const Bits own = Bits(-1) >> 8 * (sizeof(Bits) - sizeof(T));
        Bits* const word = (Bits*)((char*)at - skipped);
        for (Bits seen = *word;;) {
            union { Bits bits; T value; } part = {seen >> shift & own};
            part.value = combined<OPERATION>(part.value, x);
            const Bits wanted = (seen & ~(own << shift)) | (part.bits & own) << shift;
            if (wanted == seen) return;
            const Bits found = atomicCAS(word, seen, wanted);
            if (found == seen) return;
            seen = found;
        }
    }
}

// Places take turns among `copies` of the rows, a power of two, so that fewer meet at one address.
// A null index names the first row.
template <class T, int OPERATION>
__global__ void __launch_bounds__(THREADS) accumulate(
    const Walk walk, char* array, const char* __restrict__ index, const char* __restrict__ values,
    Index copies, Index* failed) {
    if (thread_number() >= walk.size) return;
    const Spot at = own_spot(walk);
    const T value = *(const T*)(values + at.other);
    const Index row = index ? row_of(walk, index, at.place) : 0;
    const Index copy = (at.place & (copies - 1)) * walk.rows.length;
    if (row >= 0) update<OPERATION>((T*)(array + at.array + (copy + row) * walk.rows.stride), value);
    else if (failed) *failed = 1;
}
