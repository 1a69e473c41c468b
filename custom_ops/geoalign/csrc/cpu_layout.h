// Converts between a tensor's layout and dtype and the compute format that the CPU kernel
// vectorizes over: channels-last, in the accumulator dtype.
#pragma once

#include <ATen/Parallel.h>

#include <algorithm>
#include <vector>

#include "arguments.h"

namespace geoalign {

// A dense (N, C, H, W) tensor in either layout, addressed by image and cell.
template <typename T>
struct FeatureMap {
  T* data;
  int64_t image_stride, cell_stride, channel_stride;

  explicit FeatureMap(const at::Tensor& tensor) : data(tensor.data_ptr<T>()) {
    const int64_t channels = tensor.size(1), cells = tensor.size(2) * tensor.size(3);
    const bool channels_last = tensor.is_contiguous(kChannelsLast);
    image_stride = channels * cells;
    cell_stride = channels_last ? channels : 1;
    channel_stride = channels_last ? 1 : cells;
  }
  T* get_cell(int64_t image, int64_t cell) const { return data + image * image_stride + cell * cell_stride; }
};

// The columns [first, last) that are accessed in one row. Spans holds one Span for each row of each image.
struct Span {
  int64_t first, last;
};
using Spans = std::vector<Span>;

inline Spans get_full_spans(const at::Tensor& tensor) {
  return Spans(tensor.size(0) * tensor.size(2), Span{0, tensor.size(3)});
}

// Calls visit(image, first cell, cell count) for each span that is not empty, in parallel.
template <typename Visit>
void for_each_span(const at::Tensor& tensor, const Spans& spans, Visit visit) {
  const int64_t height = tensor.size(2), width = tensor.size(3);
  at::parallel_for(0, spans.size(), 1, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const Span span = spans[row];
      if (span.first < span.last) visit(row / height, row % height * width + span.first, span.last - span.first);
    }
  });
}

// Copies cells x channels values. Channels are copied in blocks, so that both buffers are accessed sequentially.
template <typename From, typename To>
void copy_cells(const From* __restrict__ from, int64_t from_cell_stride, int64_t from_channel_stride,
                To* __restrict__ to, int64_t to_cell_stride, int64_t to_channel_stride, int64_t cells,
                int64_t channels) {
  if (from_channel_stride == 1 && to_channel_stride == 1) {
    std::copy_n(from, cells * channels, to);
    return;
  }
  const auto copy_channels = [&](int64_t first, auto count) {
    for (int64_t cell = 0; cell < cells; ++cell) {
      for (int64_t channel = first; channel < first + count; ++channel) {
        to[cell * to_cell_stride + channel * to_channel_stride] =
            To(from[cell * from_cell_stride + channel * from_channel_stride]);
      }
    }
  };
  constexpr std::integral_constant<int64_t, 8> block_size;
  int64_t first = 0;
  for (; first + block_size <= channels; first += block_size) copy_channels(first, block_size);
  copy_channels(first, channels - first);
}

template <typename From, typename To>
void copy_spans(const at::Tensor& source, const at::Tensor& target, const Spans& spans) {
  const FeatureMap<From> from(source);
  const FeatureMap<To> to(target);
  for_each_span(source, spans, [&](int64_t image, int64_t cell, int64_t cells) {
    copy_cells(from.get_cell(image, cell), from.cell_stride, from.channel_stride, to.get_cell(image, cell),
               to.cell_stride, to.channel_stride, cells, source.size(1));
  });
}

template <typename T>
bool is_compute_format(const at::Tensor& tensor) {
  return std::is_same<T, at::opmath_type<T>>::value && tensor.is_contiguous(kChannelsLast);
}

inline at::Tensor allocate_compute_format(const at::Tensor& reference) {
  return at::empty(reference.sizes(), reference.options().dtype(at::toOpMathType(reference.scalar_type())),
                   kChannelsLast);
}

// Cells outside the spans are uninitialized. Tensor::to would copy them too, and is several times slower.
template <typename T>
at::Tensor to_compute_format(const at::Tensor& tensor, const Spans& spans) {
  if (is_compute_format<T>(tensor)) return tensor;
  const at::Tensor result = allocate_compute_format(tensor);
  const at::Tensor source = tensor.is_contiguous(kChannelsLast) ? tensor : tensor.contiguous();
  copy_spans<T, at::opmath_type<T>>(source, result, spans);
  return result;
}

}  // namespace geoalign
