// The compiler's own vectors, so that one source serves AVX-512, AVX2 and NEON, and their way to and from memory.

#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#if defined(__AVX512BW__) && defined(__AVX512VL__)
#define HAS_AVX512
constexpr int LANES = 16, VECTORS = 4;  // a panel of output channels is up to VECTORS wide
#elif defined(__AVX__)
constexpr int LANES = 8, VECTORS = 2;
#elif defined(__aarch64__)
constexpr int LANES = 4, VECTORS = 4;
#else
constexpr int LANES = 4, VECTORS = 2;
#endif

#define INLINE inline __attribute__((always_inline))
#define INLINED __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")

using Int = int64_t;
typedef float Vec __attribute__((vector_size(4 * LANES)));
typedef int32_t Words __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
typedef uint16_t Halves __attribute__((vector_size(2 * LANES)));
typedef uint8_t Bytes __attribute__((vector_size(LANES)));

// How a tensor is stored, as the bytes of an element. All arithmetic but that of products is in f32.
enum Type : Int { U8 = 1, BF16 = 2, F32 = 4 };

static INLINE Int ceil_div(Int a, Int b) { return (a + b - 1) / b; }
static INLINE Vec all(float value) { return value - Vec{}; }
static INLINE Vec as_floats(Words words) { return __builtin_convertvector(words, Vec); }

// Calls `body` with a count from 1 to MOST as a constant, so that its loops unroll into registers.
template <int MOST, class Body>
static INLINE void with_constant(Int count, Body body) {
    if (count == MOST) return body(std::integral_constant<int, MOST>());
    if constexpr (MOST > 1) with_constant<MOST - 1>(count, body);
}

template <class Body>
static INLINE void with_type(Type type, Body body) {
    if (type == F32) return body(std::integral_constant<Type, F32>());
    if (type == U8) return body(std::integral_constant<Type, U8>());
    body(std::integral_constant<Type, BF16>());
}

template <class T>
static INLINE T read(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

// Both keep a NaN in `x`, as torch does.
#if defined(HAS_AVX512)
static INLINE Vec at_least(Vec x, Vec bound) { return _mm512_max_ps(bound, x); }
static INLINE Vec at_most(Vec x, Vec bound) { return _mm512_min_ps(bound, x); }
#else
static INLINE Vec at_least(Vec x, Vec bound) { return x < bound ? bound : x; }
static INLINE Vec at_most(Vec x, Vec bound) { return x > bound ? bound : x; }
#endif

// Keeps a product from being fused with a sum. FakeQuantize rounds both, which decides near-ties.
static INLINE Vec unfused(Vec x) {
#if defined(__x86_64__)
    asm("" : "+v"(x));
#elif defined(__aarch64__)
    asm("" : "+w"(x));
#else
    asm("" : "+m"(x));
#endif
    return x;
}

constexpr float ROUNDER = 0x1.8p23f;  // adding it leaves a number below 2^22 in the low bits, rounded to even

static INLINE Vec rounded(Vec x) { return (x + ROUNDER) - ROUNDER; }

static INLINE Bits bf16_bits(Vec x) {
    const Bits bits = Bits(x);
    return x != x ? Bits{} + 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// `load` and `store` move the first `count` lanes, from 1 to LANES, and touch no other memory. Codes saturate.
#if defined(HAS_AVX512)

static INLINE __mmask16 first(Int count) { return (1u << count) - 1; }

template <Type T>
static INLINE Vec load(const char* from, Int count = LANES) {
    if (count == LANES) {  // on AMD's CPUs, masked loads are slow to come from memory
        if constexpr (T == F32) return read<Vec>(from);
        if constexpr (T == U8) return as_floats(Words(_mm512_cvtepu8_epi32(read<__m128i>(from))));
        if constexpr (T == BF16) return Vec(Bits(_mm512_cvtepu16_epi32(read<__m256i>(from))) << 16);
    }
    if constexpr (T == F32) return _mm512_maskz_loadu_ps(first(count), from);
    if constexpr (T == U8) return as_floats(Words(_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first(count), from))));
    return Vec(Bits(_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(first(count), from))) << 16);
}

template <Type T>
static INLINE void store(char* to, Vec x, Int count = LANES) {
    if constexpr (T == F32) return _mm512_mask_storeu_ps(to, first(count), x);
    if constexpr (T == U8)
        return _mm_mask_storeu_epi8(to, first(count), _mm512_cvtusepi32_epi8(_mm512_cvtps_epi32(at_least(x, Vec{}))));
#if defined(__AVX512BF16__)
    _mm256_mask_storeu_epi16(to, first(count), __m256i(_mm512_cvtneps_pbh(x)));
#else
    _mm256_mask_storeu_epi16(to, first(count), _mm512_cvtepi32_epi16(__m512i(bf16_bits(x))));
#endif
}

#else

template <Type T>
static INLINE Vec load(const char* from, Int count = LANES) {
    char part[T * LANES] = {};
    if (count < LANES) from = static_cast<char*>(std::memcpy(part, from, count * T));
    if constexpr (T == F32) return read<Vec>(from);
    if constexpr (T == BF16) return Vec(__builtin_convertvector(read<Halves>(from), Bits) << 16);
#if defined(__AVX2__)
    return as_floats(Words(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(read<int64_t>(from)))));
#else
    return as_floats(__builtin_convertvector(__builtin_convertvector(read<Bytes>(from), Halves), Words));
#endif
}

template <Type T>
static INLINE void store(char* to, Vec x, Int count = LANES) {
    auto put = [&](auto value) INLINED {
        count < LANES ? std::memcpy(to, &value, count * T) : std::memcpy(to, &value, sizeof value);
    };
    if constexpr (T == F32) return put(x);
    if constexpr (T == BF16) return put(__builtin_convertvector(bf16_bits(x), Halves));
    const Bits codes = Bits(at_most(at_least(x, Vec{}), all(255)) + ROUNDER);
    put(__builtin_convertvector(__builtin_convertvector(codes, Halves), Bytes));
}

#endif

template <int HALF, int... I>
static INLINE Words zip(Words a, Words b, std::integer_sequence<int, I...>) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, (I % 2 * LANES + HALF * LANES / 2 + I / 2)...);
#else
    return __builtin_shuffle(a, b, Words{(I % 2 * LANES + HALF * LANES / 2 + I / 2)...});
#endif
}

// The first or second halves of two vectors, in turns.
static INLINE Words zip(Words a, Words b, int half) {
    constexpr auto lanes = std::make_integer_sequence<int, LANES>();
    return half ? zip<1>(a, b, lanes) : zip<0>(a, b, lanes);
}

static INLINE Vec lane_numbers() {
    Vec numbers{};
    UNROLL for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers;
}

// `x` in the first `count` lanes, and `rest` in the others.
static INLINE Vec up_to(Int count, Vec x, Vec rest = Vec{}) { return lane_numbers() < all(count) ? x : rest; }

#if defined(HAS_AVX512)
static INLINE float total(Vec x) { return _mm512_reduce_add_ps(x); }
static INLINE float largest(Vec x) { return _mm512_reduce_max_ps(x); }
static INLINE bool has_nan(Vec x, Int count) { return _mm512_mask_cmp_ps_mask(first(count), x, x, _CMP_UNORD_Q); }
#else
static INLINE float total(Vec x) {
    UNROLL for (int lane = 1; lane < LANES; lane++) x[0] += x[lane];
    return x[0];
}
static INLINE float largest(Vec x) {
    UNROLL for (int lane = 1; lane < LANES; lane++) x[0] = x[lane] > x[0] ? x[lane] : x[0];
    return x[0];
}
static INLINE bool has_nan(Vec x, Int count) { return __builtin_isnan(total(up_to(count, x))); }
#endif

extern "C" int lanes() { return LANES; }
extern "C" int vectors() { return VECTORS; }
