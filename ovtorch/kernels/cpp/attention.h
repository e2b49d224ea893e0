// softmax(query @ key.T * scale + mask) @ value, for a block of queries at a time.

#pragma once

#include <cmath>
#include <limits>

#include "products.h"

// [batch, heads, rows, columns]. `x.stride` is that of the rows.
struct Heads {
    Operand x;
    Int batch, head;  // strides, in bytes

    char* at(const Context& context, Int item, Int index, Int row) const {
        return context.at(x) + item * batch + index * head + row * x.stride;
    }
};

// All but the mask and `y` are f32. The keys are transposed, and their rows and those of the values are whole vectors.
struct Attention {
    Heads query, key, value, mask, y;  // a mask of bytes tells which keys are seen
    Int batch, heads, queries, keys, depth, width, has_mask, is_causal;
    double scale;
};

// Turns a row of products into weights, and returns what normalises them. A query that sees no key gives zeros.
static float weigh_keys(const Attention& layer, Vec* scores, const char* mask, Int seen) {
    const Int count = ceil_div(layer.keys, LANES);
    const Vec hidden = all(-INFINITY);
    Vec most = hidden, sum{};
    for (Int v = 0; v < count; v++) {
        Vec score = scores[v] * float(layer.scale);
        if (mask)
            with_type(layer.mask.x.type, [&](auto T) INLINED {
                const Vec bias = load<T>(mask + v * LANES * T, std::min<Int>(layer.keys - v * LANES, LANES));
                score += T != U8 ? bias : bias > 0 ? Vec{} : hidden;
            });
        scores[v] = up_to(seen - v * LANES, score, hidden);
        most = at_least(most, scores[v]);
    }
    const float shift = std::max(largest(most), std::numeric_limits<float>::lowest());
    for (Int v = 0; v < count; v++) sum += scores[v] = exponential(scores[v] - shift);
    return total(sum) == 0 ? 0 : 1 / total(sum);
}

extern "C" void attention(const Attention& layer, Context& context) {
    constexpr Int PANEL = VECTORS * LANES, ROWS = 24;
    const Int blocks = ceil_div(layer.queries, ROWS), stride = ceil_div(layer.keys, PANEL) * VECTORS + 1;
    Vec* scores = scratch<Vec>(ROWS * stride);
    const SumRow zeros{};
    context.share(layer.batch * layer.heads * blocks, [&](Int task) {
        const Int item = task / blocks / layer.heads, head = task / blocks % layer.heads;
        const Int first = task % blocks * ROWS, rows = std::min(ROWS, layer.queries - first);
        const char *queries[ROWS], *weights[ROWS];
        float factors[ROWS];
        SumRow sums[ROWS];
        // `rows` times a matrix, a panel at a time.
        auto product = [&](const char* const* table, Int depth, const Heads& matrix, Int columns, auto take) {
            const Vec* start = reinterpret_cast<const Vec*>(matrix.at(context, item, head, 0));
            for (Int at = 0; at < columns; at += PANEL) {
                const Int channels = std::min(columns - at, PANEL), vectors = matrix.x.stride / sizeof(Vec);
                multiply(F32, {table, 0, 1, 0, depth, start + at / LANES, vectors, zeros}, rows, channels, sums);
                for (Int row = 0; row < rows; row++)
                    for (Int v = 0; v * LANES < channels; v++) take(row, at + v * LANES, sums[row][v]);
            }
        };
        for (Int row = 0; row < rows; row++) {
            queries[row] = layer.query.at(context, item, head, first + row);
            weights[row] = reinterpret_cast<char*>(scores + row * stride);
        }
        product(queries, layer.depth, layer.key, layer.keys, [&](Int row, Int key, Vec sum) { scores[row * stride + key / LANES] = sum; });
        for (Int row = 0; row < rows; row++) {
            const char* mask = layer.has_mask ? layer.mask.at(context, item, head, first + row) : nullptr;
            const Int seen = layer.is_causal ? std::min(first + row + 1, layer.keys) : layer.keys;
            factors[row] = weigh_keys(layer, scores + row * stride, mask, seen);
        }
        with_type(layer.y.x.type, [&](auto T) {
            product(weights, layer.keys, layer.value, layer.width, [&](Int row, Int column, Vec sum) {
                char* to = layer.y.at(context, item, head, first + row) + column * T;
                store<T>(to, sum * factors[row], std::min<Int>(layer.width - column, LANES));
            });
        });
    });
}
