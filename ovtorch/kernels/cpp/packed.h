// Linear layers whose weights stay 4-bit or 8-bit codes, and which compute in f32.

#pragma once

#include "products.h"

struct Packed {
    Operand x;
    Tiling tiling;
    Epilogue epilogue;
    const Words* codes;  // [panel, word, vectors]
    const Vec* grids;    // [panel, input / grid_size, scale or zero point, vectors]
    const float* bias;
    Int inputs, bits, grid_size;
};

template <int BITS>
static INLINE Vec code(Words words, int place) {
    return as_floats((words >> (BITS * place)) & ((1 << BITS) - 1));
}

// A few rows multiply the codes as they are; more share a decoded copy.
template <int V, int BITS>
static void accumulate_codes(const Packed& layer, Int panel, const char* const* rows, Sums& sums) {
    constexpr int PER_WORD = 32 / BITS;
    const Words* words = layer.codes + panel * (layer.inputs / PER_WORD) * V;
    const Vec* grid = layer.grids + panel * (layer.inputs / layer.grid_size) * 2 * V;
    for (Int end = layer.grid_size; end <= layer.inputs; end += layer.grid_size, grid += 2 * V) {
        for (Int from = end - layer.grid_size; from < end; from += DEPTH) {
            const Int depth = std::min<Int>(end - from, DEPTH);
            const Words* codes = words + from / PER_WORD * V;
            if (sums.rows > 2) {
                Vec decoded[DEPTH * V];
                for (Int k = 0; k < depth; k++)
                    for (int v = 0; v < V; v++)
                        decoded[k * V + v] = (code<BITS>(codes[k / PER_WORD * V + v], k % PER_WORD) - grid[V + v]) * grid[v];
                accumulate<F32, V>({rows, 0, 1, 4 * from, depth, decoded, V, nullptr}, sums.rows, sums.at);
                continue;
            }
            for (Int row = 0; row < sums.rows; row++) {
                Vec sum[V] = {};
                const float *x = reinterpret_cast<const float*>(rows[row]) + from, *last = x + depth;
                for (const Words* word = codes; x < last; word += V, x += PER_WORD) {
                    UNROLL for (int v = 0; v < V; v++) __builtin_prefetch(word + v + 4096 / sizeof(Words), 0, 2);
                    UNROLL for (int place = 0; place < PER_WORD; place++)
                        UNROLL for (int v = 0; v < V; v++) sum[v] += x[place] * (code<BITS>(word[v], place) - grid[V + v]);
                }
                UNROLL for (int v = 0; v < V; v++) sums.at[row][v] += sum[v] * grid[v];
            }
        }
    }
}

extern "C" void packed(const Packed& layer, Context& context) {
    const char* rows[BLOCK];
    layer.tiling.run(
        context,
        [&](Sums& sums) {
            for (Int row = 0; row < sums.rows; row++) rows[row] = context.at(layer.x) + (sums.first_row + row) * layer.x.stride;
        },
        [&](Sums& sums, Int, Int panel) {
            with_constant<VECTORS>(layer.tiling.vectors, [&](auto V) {
                for (Int row = 0; row < sums.rows; row++) std::memcpy(sums.at[row], layer.bias + sums.first_channel, V * sizeof(Vec));
                (layer.bits == 4 ? accumulate_codes<V, 4> : accumulate_codes<V, 8>)(layer, panel, rows, sums);
            });
            finish(layer.epilogue, context, sums);
        });
}
