// The inner loop of matrix products. Inputs and weights are 32-bit words: one f32, two bf16 or four 8-bit codes.

#pragma once

#include "epilogue.h"

constexpr int DEPTH = 256;  // words of one channel's weights that all rows of a block take in turn

#if defined(HAS_AVX512) && defined(__AVX512VNNI__) || !defined(HAS_AVX512) && defined(__AVXVNNI__)
#define HAS_VNNI
#endif

// The largest magnitude of a weight for which products of codes are exact, or 0 if this CPU has no such instruction.
extern "C" int largest_code() {
#if defined(HAS_VNNI)
    return 128;
#elif defined(__AVX2__)
    return 64;  // a sum of two products stops at 16 bits
#else
    return 0;
#endif
}

extern "C" int multiplies_bf16() {
#if defined(HAS_AVX512) && defined(__AVX512BF16__)
    return true;
#else
    return false;
#endif
}

// Sums of codes are int32.
template <Type T>
using Sum = std::conditional_t<T == U8, Words, Vec>;

// In each lane, four unsigned codes times four signed ones.
static INLINE Words add_products(Words sum, Words codes, Vec weight) {
#if defined(HAS_AVX512) && defined(HAS_VNNI)
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(weight));  // GCC copies the sum around the intrinsic
    return sum;
#elif defined(HAS_AVX512)
    return sum + Words(_mm512_madd_epi16(_mm512_maddubs_epi16(__m512i(codes), __m512i(weight)), _mm512_set1_epi16(1)));
#elif defined(HAS_VNNI)
    return Words(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(codes), __m256i(weight)));
#elif defined(__AVX2__)
    return sum + Words(_mm256_madd_epi16(_mm256_maddubs_epi16(__m256i(codes), __m256i(weight)), _mm256_set1_epi16(1)));
#else
    __builtin_trap();  // see largest_code
#endif
}

template <Type T>
static INLINE Sum<T> multiply_add(Sum<T> sum, const char* x, Vec weight) {
    if constexpr (T == F32) return sum + read<float>(x) * weight;
    if constexpr (T == U8) return add_products(sum, Words{} + read<int32_t>(x), weight);
#if defined(HAS_AVX512) && defined(__AVX512BF16__)
    if constexpr (T == BF16) return _mm512_dpbf16_ps(sum, __m512bh(Words{} + read<int32_t>(x)), __m512bh(weight));
#endif
    __builtin_trap();  // see multiplies_bf16
}

// A part of the depth of a product: the same `words` of `runs` runs, and their weights.
struct Slice {
    const char* const* table;  // `table[run * table_stride + row]`
    Int table_stride, runs, offset, words;
    const Vec* weights;
    Int vectors;       // between the weights of two words
    const Vec* start;  // of the sums, the same for all rows. Null adds to them.
};

using SumRow = Vec[VECTORS];

// R rows by V vectors, in registers. Meanwhile the lines from `ahead` on are fetched for later.
template <Type T, int R, int V>
static __attribute__((noinline)) void tile(const Slice& slice, Int row, SumRow* sums, const char* ahead) {
    Sum<T> sum[R][V];
    if (slice.start) UNROLL for (int i = 0; i < R * V; i++) sum[i / V][i % V] = read<Sum<T>>(slice.start + i % V);
    else UNROLL for (int i = 0; i < R * V; i++) sum[i / V][i % V] = Sum<T>(sums[row + i / V][i % V]);
    const Vec* weights = slice.weights;
    const Int vectors = slice.vectors, end = slice.offset + 4 * slice.words;
    for (Int run = 0; run < slice.runs; run++, ahead += 32 * slice.words) {
        const char* x[R];
        UNROLL for (int r = 0; r < R; r++) x[r] = slice.table[run * slice.table_stride + row + r];
        for (Int at = slice.offset; at < end; at += 4, weights += vectors) {
            if constexpr (V == VECTORS) __builtin_prefetch(ahead + 8 * (at - slice.offset), 0, 2);
            UNROLL for (int i = 0; i < R * V; i++)
                sum[i / V][i % V] = multiply_add<T>(sum[i / V][i % V], x[i / V] + at, weights[i % V]);
        }
    }
    UNROLL for (int i = 0; i < R * V; i++) sums[row + i / V][i % V] = Vec(sum[i / V][i % V]);
}

// Few rows would wait for their weights to come from memory, so the tiles share out the fetching of the next ones.
template <Type T, int V>
static void accumulate(const Slice& slice, Int rows, SumRow* sums) {
    const Int depth = slice.runs * slice.words;
    const Vec* next = slice.weights + depth * slice.vectors;
    const char *ahead = reinterpret_cast<const char*>(next), *last = ahead + depth * slice.vectors * sizeof(Vec);
    Int row = 0;
    auto in_tiles_of = [&](auto R) {
        for (; row + R <= rows; row += R, ahead = std::min(ahead + 32 * depth, last)) tile<T, R, V>(slice, row, sums, ahead);
    };
    in_tiles_of(std::integral_constant<int, V == VECTORS ? 6 : 8>());
    in_tiles_of(std::integral_constant<int, 4>());
    in_tiles_of(std::integral_constant<int, 2>());
    in_tiles_of(std::integral_constant<int, 1>());
}

// The sums of so many rows and channels over the whole depth, which is taken in slices that fit the caches.
static void multiply(Type type, Slice whole, Int rows, Int channels, SumRow* sums) {
    void (*add)(const Slice&, Int, SumRow*) = nullptr;
    with_type(type, [&](auto T) { with_constant<VECTORS>(ceil_div(channels, LANES), [&](auto V) { add = accumulate<T, V>; }); });
    if (whole.runs * whole.words <= DEPTH) return add(whole, rows, sums);
    const Int words = ceil_div(whole.words, ceil_div(whole.words, DEPTH));
    const Int runs = words < whole.words ? 1 : DEPTH / words;
    Slice slice = whole;
    for (Int run = 0; run < whole.runs; run += runs)
        for (Int word = 0; word < whole.words; word += words) {
            slice.table = whole.table + run * whole.table_stride, slice.runs = std::min(runs, whole.runs - run);
            slice.offset = whole.offset + 4 * word, slice.words = std::min(words, whole.words - word);
            add(slice, rows, sums);
            slice.weights += slice.runs * slice.words * slice.vectors, slice.start = nullptr;
        }
}
