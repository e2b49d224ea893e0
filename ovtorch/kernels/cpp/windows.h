// Where the inputs of a convolution or pool lie. Kernels read them through a table, and so never meet a border.

#pragma once

#include "epilogue.h"

enum Border : Int { PADDING, REFLECT, REPLICATE };

struct Axis {
    Int input, output, kernel, stride, dilation, pad;

    // The position whose value stands at `at`, or -1 for padding.
    Int source(Int at, Border border) const {
        if (0 <= at && at < input) return at;
        if (border == PADDING) return -1;
        return std::clamp<Int>(border == REPLICATE ? at : at < 0 ? -at : 2 * (input - 1) - at, 0, input - 1);
    }
};

// Each tap of the window reads a run of `width` adjacent pixels.
struct Window {
    Operand x;
    Axis d, h, w;  // an image is a volume of one plane
    Border border;
    Int width;
    const char* padding;  // a run of it

    Int runs() const { return d.kernel * h.kernel * w.kernel; }
};

// `at[run * stride + row]` is where that run begins for a row of the block. Rows past the end read padding.
struct Runs {
    const char** at;
    Int stride;
    char* borders;  // for the runs of several pixels that cross one

    Runs(const Window& window, Int most_rows)
        : stride(ceil_div(most_rows, 8) * 8),
          borders(scratch<char>(window.width > 1 ? window.runs() * most_rows * window.width * window.x.stride : 0)) {
        at = scratch<const char*>(window.runs() * stride);
    }

    // The line that a row's window reaches last, for the next block.
    INLINE void prefetch(const Window& window, Int row, Int offset) const {
        prefetch_next_block(at[(window.runs() - 1) * stride + row] + offset, window.w.stride * window.x.stride);
    }

    void find(const Window& window, const Context& context, Int first_row, Int rows) const {
        const Axis d = window.d, h = window.h, w = window.w;
        const Int pixel = window.x.stride, step = w.stride * pixel, width = window.width;
        char* spare = borders;
        auto beyond = [&](const char* line, Int left) -> const char* {
            auto source = [&](Int at) { return (at = w.source(at, window.border)) < 0 ? window.padding : line + at * pixel; };
            if (width == 1) return source(left);
            for (Int j = 0; j < width; j++, spare += pixel) std::memcpy(spare, source(left + j), pixel);
            return spare - width * pixel;
        };
        const Int planes = first_row / w.output / h.output, volume_bytes = d.input * h.input * w.input * pixel;
        // The runs of one line of the kernel, for `count` outputs from `column` on. A null line is padding.
        auto along = [&](const char* line, Int column, Int count, const char** runs) INLINED {
            for (Int j = 0; j < w.kernel; j++, runs += stride) {
                if (!line) {
                    std::fill_n(runs, count, window.padding);
                    continue;
                }
                const Int left = column * w.stride - w.pad + j * w.dilation;
                Int begin = 0, end = count;
                for (; begin < end && left + begin * w.stride < 0; begin++)
                    runs[begin] = beyond(line, left + begin * w.stride);
                for (; begin < end && left + (end - 1) * w.stride + width > w.input; end--)
                    runs[end - 1] = beyond(line, left + (end - 1) * w.stride);
                const char* run = line + left * pixel + begin * step;
                for (Int r = begin; r < end; r++, run += step) runs[r] = run;
            }
        };
        Int column = first_row % w.output, y = first_row / w.output % h.output, z = planes % d.output;
        const char* volume = context.at(window.x) + planes / d.output * volume_bytes;
        for (Int row = 0; row < rows; column = 0) {
            const Int count = std::min(rows - row, w.output - column);
            const char** runs = at + row;
            for (Int k = 0; k < d.kernel; k++)
                for (Int i = 0; i < h.kernel; i++, runs += w.kernel * stride) {
                    const Int front = d.source(z * d.stride - d.pad + k * d.dilation, window.border);
                    const Int top = h.source(y * h.stride - h.pad + i * h.dilation, window.border);
                    const bool is_inside = front >= 0 && top >= 0;
                    along(is_inside ? volume + (front * h.input + top) * w.input * pixel : nullptr, column, count, runs);
                }
            row += count;
            if (++y == h.output) y = 0, z++;
            if (z == d.output) z = 0, volume += volume_bytes;
        }
        for (Int run = 0; rows % 4 && run < window.runs(); run++)
            std::fill_n(at + run * stride + rows, 4 - rows % 4, window.padding);
    }
};
