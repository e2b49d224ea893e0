// Statistics along a row, and over the pixels of an image.

#pragma once

#include <cmath>

#include "epilogue.h"

enum Norm : Int { STANDARDIZE, ROOT_MEAN_SQUARE, SOFTMAX };

struct RowNorm {
    Operand x;
    Tiling tiling;
    Epilogue epilogue;
    Norm norm;
    double eps;
};

template <Type T>
static void normalize(const RowNorm& layer, Context& context) {
    const Int width = layer.tiling.channels, stride = layer.x.stride;
    const char* x = nullptr;
    float shift[BLOCK], scale[BLOCK];
    auto reduce = [&](Int row, Vec neutral, auto map, auto join) INLINED {
        Vec result = neutral;
        Int at = 0;
        for (; at + LANES <= width; at += LANES) result = join(result, map(load<T>(x + row * stride + at * T)));
        return at == width ? result : join(result, up_to(width - at, map(load<T>(x + row * stride + at * T, width - at)), neutral));
    };
    auto sum = [&](Int row, auto map) INLINED { return total(reduce(row, Vec{}, map, [](Vec a, Vec b) { return a + b; })); };
    auto same = [](Vec value) { return value; };
    layer.tiling.run(
        context,
        [&](Sums& sums) {
            x = context.at(layer.x) + sums.first_row * stride;
            for (Int row = 0; row < sums.rows; row++) {
                if (layer.norm == SOFTMAX) {
                    const float most = shift[row] = largest(reduce(row, all(-INFINITY), same, at_least));
                    scale[row] = 1 / sum(row, [&](Vec value) { return exponential(value - most); });
                    continue;
                }
                const float mean = shift[row] = layer.norm == STANDARDIZE ? sum(row, same) / width : 0;
                const float squares = sum(row, [&](Vec value) { return (value - mean) * (value - mean); });
                scale[row] = 1 / std::sqrt(squares / width + float(layer.eps));
            }
        },
        [&](Sums& sums, Int, Int) {
            const bool is_softmax = layer.norm == SOFTMAX;
            fill(sums, [&](Int row, Int channel, Int count) {
                const Vec value = load<T>(x + row * stride + channel * T, count) - shift[row];
                return (is_softmax ? exponential(value) : value) * scale[row];
            });
            finish(layer.epilogue, context, sums);
        });
}

extern "C" void row_norm(const RowNorm& layer, Context& context) {
    (layer.x.type == BF16 ? normalize<BF16> : normalize<F32>)(layer, context);
}

// Images are cut into chunks of pixels. A chunk's squares are taken about its own mean, so that none cancel.
struct Moments {
    Operand x, partial;    // [image, chunk, mean or sum of squares, channel], in f32
    Operand mean, factor;  // [image, channel], in f32. The factor is 1 / sqrt(variance + eps).
    Int images, pixels, channels, chunk, group_size, has_variance;
    double eps;
};

template <Type T>
static void measure(const Moments& layer, Context& context) {
    const Int chunks = ceil_div(layer.pixels, layer.chunk), stride = layer.x.stride, channels = layer.channels;
    context.share(layer.images * chunks, [&](Int task) {
        const Int first = task % chunks * layer.chunk, rows = std::min(layer.chunk, layer.pixels - first);
        const char* x = context.at(layer.x) + (task / chunks * layer.pixels + first) * stride;
        char* partial = context.at(layer.partial) + task * 2 * channels * F32;
        for (Int at = 0; at < channels; at += LANES) {
            const Int count = std::min<Int>(channels - at, LANES);
            auto sum = [&](auto map) INLINED {
                Vec parts[4] = {};
                Int row = 0;
                for (; row + 4 <= rows; row += 4)
                    UNROLL for (int r = 0; r < 4; r++) parts[r] += map(load<T>(x + (row + r) * stride + at * T, count));
                for (; row < rows; row++) parts[0] += map(load<T>(x + row * stride + at * T, count));
                return (parts[0] + parts[1]) + (parts[2] + parts[3]);
            };
            const Vec mean = sum([](Vec value) { return value; }) / float(rows);
            const Vec squares = layer.has_variance ? sum([&](Vec value) { return (value - mean) * (value - mean); }) : Vec{};
            store<F32>(partial + at * F32, mean, count);
            store<F32>(partial + (channels + at) * F32, squares, count);
        }
    });
}

extern "C" void chunk_moments(const Moments& layer, Context& context) {
    with_type(layer.x.type, [&](auto T) { measure<T>(layer, context); });
}

extern "C" void join_moments(const Moments& layer, Context& context) {
    const Int chunks = ceil_div(layer.pixels, layer.chunk), channels = layer.channels, size = layer.group_size;
    double* sums = scratch<double>(channels);
    context.share(layer.images, [&](Int image) {
        const float* partial = reinterpret_cast<float*>(context.at(layer.partial)) + image * chunks * 2 * channels;
        float* means = reinterpret_cast<float*>(context.at(layer.mean)) + image * channels;
        float* factors = reinterpret_cast<float*>(context.at(layer.factor)) + image * channels;
        auto average = [&](float* results, auto term) {
            std::fill_n(sums, channels, 0.0);
            for (Int chunk = 0; chunk < chunks; chunk++) {
                const double rows = std::min(layer.chunk, layer.pixels - chunk * layer.chunk);
                for (Int c = 0; c < channels; c++) sums[c] += term(partial + chunk * 2 * channels, c, rows);
            }
            for (Int first = 0; first < channels; first += size) {
                double sum = 0;
                for (Int c = first; c < first + size; c++) sum += sums[c];
                for (Int c = first; c < first + size; c++) results[c] = sum / (layer.pixels * size);
            }
        };
        average(means, [&](const float* chunk, Int c, double rows) { return chunk[c] * rows; });
        if (!layer.has_variance) return;
        average(factors, [&](const float* chunk, Int c, double rows) {
            const double gap = chunk[c] - means[c];
            return chunk[channels + c] + rows * gap * gap;
        });
        for (Int c = 0; c < channels; c++) factors[c] = 1 / std::sqrt(factors[c] + float(layer.eps));
    });
}
