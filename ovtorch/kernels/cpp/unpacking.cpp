// Packed weights as floats, and products with them for which the floats never leave the first cache. Writing them to
// memory would cost as much as multiplying them with thirty tokens. `unpacking.py` checks the sizes.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>

#if defined(__AVX512F__)
constexpr int LANES = 16, VECTORS = 4;
#elif defined(__AVX__)
constexpr int LANES = 8, VECTORS = 2;
#else
constexpr int LANES = 4, VECTORS = 4;
#endif

constexpr int TILE = 6;                 // tokens whose sums stay in registers
constexpr int WIDTH = LANES * VECTORS;  // of a panel of weights
constexpr int DEPTH = 96;               // of a panel, which stays in the first cache
constexpr int PANELS = 256 / WIDTH;     // side by side, which share one copy of the input
constexpr int TOKENS = 48 * TILE;       // whose sums for those panels stay in the second cache

using Int = int64_t;
typedef float Vec __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

// A matrix whose rows are made of groups. Rows and groups start on words of 32 bits, whose lowest bits come first.
struct Weight {
    const uint8_t* codes;
    const float* table;  // with an entry for each code; null for integers
    const float *zero_point, *scale;
    Int rows, columns, group_size, bits, is_signed, threads;
};

static_assert(WIDTH % 16 == 0 && DEPTH % 16 == 0, "a panel must hold whole words of 2-bit codes");
using Panel = float[DEPTH][WIDTH];

template <int BITS, bool HAS_TABLE>
struct Codes : Weight {
    static constexpr int PER_WORD = 32 / BITS, MASK = (1 << BITS) - 1;

    float value(int code, int sign) const { return HAS_TABLE ? table[code] : float((code ^ sign) - sign); }

    int32_t word(Int row, Int column) const {
        int32_t bits;
        std::memcpy(&bits, codes + (row * columns + column) * BITS / 8, 4);
        return bits;
    }

    // `count` weights from the column `first` on, of `height` rows from `top` on. Those lie `stride` floats apart.
    void decode(Int top, Int height, Int first, Int count, float* __restrict out, Int stride) const {
        const int sign = is_signed << (BITS - 1);
        const Int groups = columns / group_size;
        for (Int start = first, group = first / group_size; start < first + count; start = ++group * group_size) {
            const Int size = std::min((group + 1) * group_size, first + count) - start;
            for (Int row = top; row < top + height; row++) {
                const float offset = zero_point[row * groups + group], factor = scale[row * groups + group];
                float* to = out + (row - top) * stride + start - first;
                if constexpr (BITS == 8) {
                    const uint8_t* from = codes + row * columns + start;
#pragma omp simd
                    for (Int at = 0; at < size; at++) to[at] = (value(from[at], sign) - offset) * factor;
                    continue;
                }
                for (Int at = 0; at < size; at += PER_WORD) {
                    const int32_t bits = word(row, start + at);
#pragma omp simd simdlen(8)
                    for (int k = 0; k < PER_WORD; k++) {
                        to[at + k] = (value(bits >> k * BITS & MASK, sign) - offset) * factor;
                    }
                }
            }
        }
    }

    // The same for LANES rows, transposed into a panel. Each lane holds a row, and those past the end repeat the last.
    void decode_across(Int top, Int first, Int count, float* __restrict out) const {
        const int sign = is_signed << (BITS - 1);
        const Int groups = columns / group_size;
        Int row[LANES];
        for (int lane = 0; lane < LANES; lane++) row[lane] = std::min(top + lane, rows - 1);
        for (Int start = first, group = first / group_size; start < first + count; group++) {
            Vec offset, factor;
            for (int lane = 0; lane < LANES; lane++) offset[lane] = zero_point[row[lane] * groups + group];
            for (int lane = 0; lane < LANES; lane++) factor[lane] = scale[row[lane] * groups + group];
            for (; start < std::min((group + 1) * group_size, first + count); start += PER_WORD) {
                Ints words;
#pragma GCC unroll 16
                for (int lane = 0; lane < LANES; lane++) words[lane] = word(row[lane], start);
                for (int k = 0; k < PER_WORD; k++, out += WIDTH) {
                    const Ints code = words >> k * BITS & MASK;
                    Vec values = __builtin_convertvector((code ^ sign) - sign, Vec);
                    for (int lane = 0; HAS_TABLE && lane < LANES; lane++) values[lane] = table[code[lane]];
                    *reinterpret_cast<Vec*>(out) = (values - offset) * factor;
                }
            }
        }
    }
};

// Calls `body` with the weight as the `Codes` of its kind.
template <class Body>
void with_codes(const Weight& weight, Body body) {
    if (weight.bits == 8) return weight.table ? body(Codes<8, true>{weight}) : body(Codes<8, false>{weight});
    if (weight.bits == 4) return weight.table ? body(Codes<4, true>{weight}) : body(Codes<4, false>{weight});
    return weight.table ? body(Codes<2, true>{weight}) : body(Codes<2, false>{weight});
}

struct alignas(64) Scratch {
    Panel panel;
    float input[TOKENS][DEPTH];
    float sums[PANELS][TOKENS][WIDTH];
};

static void add_products(const float (*input)[DEPTH], const Panel& panel, Int depth, float (*sums)[WIDTH]) {
    Vec held[TILE][VECTORS];
#pragma GCC unroll 24
    for (int at = 0; at < TILE * VECTORS; at++) held[at / VECTORS][at % VECTORS] = ((const Vec*)sums)[at];
    for (Int k = 0; k < depth; k++) {
        const Vec* weights = reinterpret_cast<const Vec*>(panel[k]);
#pragma GCC unroll 24
        for (int at = 0; at < TILE * VECTORS; at++) {
            held[at / VECTORS][at % VECTORS] += input[at / VECTORS][k] * weights[at % VECTORS];
        }
    }
#pragma GCC unroll 24
    for (int at = 0; at < TILE * VECTORS; at++) ((Vec*)sums)[at] = held[at / VECTORS][at % VECTORS];
}

extern "C" void decode(const Weight* weight, float* out) {
    with_codes(*weight, [=](const auto codes) {
#pragma omp parallel for schedule(static) num_threads(codes.threads)
        for (Int row = 0; row < codes.rows; row++) codes.decode(row, 1, 0, codes.columns, out + row * codes.columns, 0);
    });
}

// `input @ weight.T` if `transposes`, else `input @ weight`.
extern "C" void multiply(const Weight* weight, Int transposes, Int tokens, const float* input, float* output) {
    const Int inputs = transposes ? weight->columns : weight->rows;
    const Int outputs = transposes ? weight->rows : weight->columns;
    const Int parts = (tokens + TOKENS - 1) / TOKENS, height = (tokens + parts - 1) / parts;
    // Each thread is to get some of a narrow layer too.
    const Int span = std::clamp<Int>(outputs * parts / (2 * weight->threads * WIDTH), 1, PANELS) * WIDTH;
    with_codes(*weight, [=](const auto codes) {
#pragma omp parallel num_threads(codes.threads)
        {
            thread_local const auto scratch = std::make_unique<Scratch>();
            auto& panel = scratch->panel;  // clang takes no structured binding into an OpenMP loop
            auto& copy = scratch->input;
            auto& sums = scratch->sums;
#pragma omp for collapse(2) schedule(dynamic)
            for (Int top = 0; top < tokens; top += height) {
                for (Int left = 0; left < outputs; left += span) {
                    const Int count = std::min(height, tokens - top), padded = (count + TILE - 1) / TILE * TILE;
                    const Int panels = (std::min(span, outputs - left) + WIDTH - 1) / WIDTH;
                    for (Int p = 0; p < panels; p++) std::memset(sums[p], 0, padded * sizeof sums[0][0]);
                    for (Int k = 0; k < inputs; k += DEPTH) {
                        const Int depth = std::min<Int>(DEPTH, inputs - k);
                        for (Int t = 0; t < count; t++) std::copy_n(input + (top + t) * inputs + k, depth, copy[t]);
                        for (Int p = 0, first = left; p < panels; p++, first += WIDTH) {
                            for (int lane = 0; transposes && lane < WIDTH; lane += LANES) {
                                codes.decode_across(first + lane, k, depth, panel[0] + lane);
                            }
                            const Int width = std::min<Int>(WIDTH, outputs - first);
                            if (!transposes) codes.decode(k, depth, first, width, panel[0], WIDTH);
                            for (Int t = 0; t < padded; t += TILE) add_products(copy + t, panel, depth, sums[p] + t);
                        }
                    }
                    for (Int t = 0; t < count; t++) {
                        for (Int p = 0, first = left; p < panels; p++, first += WIDTH) {
                            float* to = output + (top + t) * outputs + first;
                            std::copy_n(sums[p][t], std::min<Int>(WIDTH, outputs - first), to);
                        }
                    }
                }
            }
        }
    });
}
