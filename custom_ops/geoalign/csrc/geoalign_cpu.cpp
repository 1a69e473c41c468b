// GeoAlign on the CPU: parallelized over rows of bins, and vectorized over channels.
#include <array>

#include "cpu_layout.h"

namespace geoalign {
namespace {

constexpr int64_t kFloatsPerCacheLine = 16;

// Iterates over the samples of one RoI.
template <typename Accumulator>
struct Sampler {
  const Shape shape;
  const int64_t roi;
  const RoIFrame<Accumulator> frame;
  const Accumulator* const warp;
  const Accumulator sample_weight;  // 1 / samples per bin

  Sampler(const Arguments& args, int64_t roi)
      : shape(args.shape),
        roi(roi),
        frame(args.rois.data_ptr<Accumulator>() + 6 * roi, shape),
        warp(get_data_or_null<Accumulator>(args.warp)),
        sample_weight(Accumulator(1) / Accumulator(shape.ratio * shape.ratio)) {}

  // Calls visit(bin, i, j, taps) for each sample in a row of bins that reads the map.
  template <typename Visit>
  void for_each_sample(int64_t bin_y, Visit visit) const {
    for (int64_t i = bin_y * shape.ratio; i < (bin_y + 1) * shape.ratio; ++i) {
      const Accumulator* warp_row = warp ? warp + shape.get_warp_offset(roi, i, 0) : nullptr;
      for (int64_t bin = 0, j = 0; bin < shape.bins_x; ++bin) {
        for (const int64_t end = j + shape.ratio; j < end; ++j) {
          BilinearTaps<Accumulator> taps;
          if (frame.locate_sample(i, j, warp_row ? warp_row + 6 * j : nullptr, shape, taps)) visit(bin, i, j, taps);
        }
      }
    }
  }

  template <typename T>
  std::array<T*, 4> get_tap_cells(const FeatureMap<T>& map, const BilinearTaps<Accumulator>& taps) const {
    return {map.get_cell(frame.image, taps.cell[0]), map.get_cell(frame.image, taps.cell[1]),
            map.get_cell(frame.image, taps.cell[2]), map.get_cell(frame.image, taps.cell[3])};
  }
};

// Returns the spans to convert to the compute format. With few RoIs, these are a small part of the map.
template <typename Feature, typename Accumulator = at::opmath_type<Feature>>
Spans find_sampled_spans(const at::Tensor& features, const Arguments& args) {
  const Shape shape = args.shape;
  const bool is_densely_sampled =
      shape.rois * shape.bins_y * shape.bins_x * shape.ratio * shape.ratio > shape.images * shape.height * shape.width;
  if (is_densely_sampled || is_compute_format<Feature>(features)) return get_full_spans(features);
  Spans spans(shape.images * shape.height, Span{shape.width, 0});
  for (int64_t roi = 0; roi < shape.rois; ++roi) {
    const Sampler<Accumulator> sampler(args, roi);
    for (int64_t bin_y = 0; bin_y < shape.bins_y; ++bin_y) {
      sampler.for_each_sample(bin_y, [&](int64_t, int64_t, int64_t, const BilinearTaps<Accumulator>& taps) {
        // Pad by one cell on every side: another inlined copy of the same arithmetic may round differently.
        const int64_t first = std::max<int64_t>(taps.x0 - 1, 0), last = std::min(taps.x0 + 3, shape.width);
        for (int64_t y = std::max<int64_t>(taps.y0 - 1, 0); y < std::min(taps.y0 + 3, shape.height); ++y) {
          Span& span = spans[sampler.frame.image * shape.height + y];
          if (first < span.first) span.first = first;
          if (last > span.last) span.last = last;
        }
      });
    }
  }
  return spans;
}

template <typename Accumulator, typename Out>
void pool_rois(const FeatureMap<Accumulator> features, const Arguments& args, const FeatureMap<Out> out) {
  const Shape shape = args.shape;
  at::parallel_for(0, shape.rois * shape.bins_y, 1, [&](int64_t begin, int64_t end) {
    std::vector<Accumulator> sums(shape.bins_x * shape.channels);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t roi = row / shape.bins_y, bin_y = row % shape.bins_y;
      const Sampler<Accumulator> sampler(args, roi);
      std::fill(sums.begin(), sums.end(), Accumulator(0));
      sampler.for_each_sample(bin_y, [&](int64_t bin, int64_t, int64_t, const BilinearTaps<Accumulator>& taps) {
        const auto tap_cells = sampler.get_tap_cells(features, taps);
        const Accumulator a = taps.weight[0], b = taps.weight[1], c = taps.weight[2], d = taps.weight[3];
        const Accumulator sample_weight = sampler.sample_weight;
        Accumulator* sum = sums.data() + bin * shape.channels;
#pragma omp simd
        for (int64_t k = 0; k < shape.channels; ++k) {
          sum[k] +=
              sample_weight * (a * tap_cells[0][k] + b * tap_cells[1][k] + c * tap_cells[2][k] + d * tap_cells[3][k]);
        }
      });
      copy_cells(sums.data(), shape.channels, 1, out.get_cell(roi, bin_y * shape.bins_x), out.cell_stride,
                 out.channel_stride, shape.bins_x, shape.channels);
    }
  });
}

template <typename Accumulator>
void compute_warp_gradient(const FeatureMap<Accumulator> grad, const FeatureMap<Accumulator> features,
                           const Arguments& args, Accumulator* grad_warp) {
  const Shape shape = args.shape;
  at::parallel_for(0, shape.rois * shape.bins_y, 1, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t roi = row / shape.bins_y, bin_y = row % shape.bins_y;
      const Sampler<Accumulator> sampler(args, roi);
      std::fill_n(grad_warp + shape.get_warp_offset(roi, bin_y * shape.ratio, 0),
                  shape.ratio * shape.ratio * shape.bins_x * 6, Accumulator(0));
      sampler.for_each_sample(bin_y, [&](int64_t bin, int64_t i, int64_t j, const BilinearTaps<Accumulator>& taps) {
        const auto tap_cells = sampler.get_tap_cells(features, taps);
        const Accumulator *bin_grad = grad.get_cell(roi, bin_y * shape.bins_x + bin), *dx = taps.weight_dx,
                          *dy = taps.weight_dy;
        Accumulator grad_x = 0, grad_y = 0;
#pragma omp simd reduction(+ : grad_x, grad_y)
        for (int64_t k = 0; k < shape.channels; ++k) {
          grad_x += bin_grad[k] * (dx[0] * tap_cells[0][k] + dx[1] * tap_cells[1][k] + dx[2] * tap_cells[2][k] +
                                   dx[3] * tap_cells[3][k]);
          grad_y += bin_grad[k] * (dy[0] * tap_cells[0][k] + dy[1] * tap_cells[1][k] + dy[2] * tap_cells[2][k] +
                                   dy[3] * tap_cells[3][k]);
        }
        sampler.frame.compute_warp_gradient(i, j, grad_x * sampler.sample_weight, grad_y * sampler.sample_weight,
                                            grad_warp + shape.get_warp_offset(roi, i, j));
      });
    }
  });
}

// Adds to `out`. A task writes a channel range of one image, so sums need no atomics and are deterministic.
template <typename Accumulator>
void accumulate_feature_gradient(const FeatureMap<Accumulator> grad, const Arguments& args,
                                 const FeatureMap<Accumulator> out) {
  const Shape shape = args.shape;
  const int64_t cache_lines = at::divup(shape.channels, kFloatsPerCacheLine);
  const int64_t chunk_count =
      std::min(cache_lines, at::divup(at::get_num_threads(), std::max<int64_t>(shape.images, 1)));
  at::parallel_for(0, shape.images * chunk_count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t image = task / chunk_count, chunk = task % chunk_count;
      const int64_t first = chunk * cache_lines / chunk_count * kFloatsPerCacheLine;
      const int64_t last = std::min(shape.channels, (chunk + 1) * cache_lines / chunk_count * kFloatsPerCacheLine);
      for (int64_t roi = 0; roi < shape.rois; ++roi) {
        const Sampler<Accumulator> sampler(args, roi);
        for (int64_t bin_y = 0; bin_y < shape.bins_y && sampler.frame.image == image; ++bin_y) {
          sampler.for_each_sample(bin_y, [&](int64_t bin, int64_t, int64_t, const BilinearTaps<Accumulator>& taps) {
            const auto tap_cells = sampler.get_tap_cells(out, taps);
            const Accumulator* bin_grad = grad.get_cell(roi, bin_y * shape.bins_x + bin);
            const Accumulator a = taps.weight[0], b = taps.weight[1], c = taps.weight[2], d = taps.weight[3];
            const Accumulator sample_weight = sampler.sample_weight;
            // Two taps at the map's edge may alias one cell, but never across channels, so SIMD is safe.
#pragma omp simd
            for (int64_t k = first; k < last; ++k) {
              const Accumulator value = sample_weight * bin_grad[k];
              tap_cells[0][k] += a * value;
              tap_cells[1][k] += b * value;
              tap_cells[2][k] += c * value;
              tap_cells[3][k] += d * value;
            }
          });
        }
      }
    }
  });
}

at::Tensor forward(const at::Tensor& features, const at::Tensor& rois, const OptionalTensor& warp, int64_t bins_y,
                   int64_t bins_x, double scale, int64_t ratio) {
  const Arguments args(features, rois, warp, bins_y, bins_x, scale, ratio);
  auto out = at::empty({args.shape.rois, args.shape.channels, bins_y, bins_x}, features.options(), args.layout);
  GEOALIGN_DISPATCH(features, [&] {
    const at::Tensor map = to_compute_format<scalar_t>(features, find_sampled_spans<scalar_t>(features, args));
    pool_rois(FeatureMap<at::opmath_type<scalar_t>>(map), args, FeatureMap<scalar_t>(out));
  });
  return out;
}

template <typename Feature, typename Accumulator = at::opmath_type<Feature>>
at::Tensor compute_feature_gradient(const FeatureMap<Accumulator> grad, const at::Tensor& features,
                                    const Arguments& args, const Spans& spans) {
  const at::Tensor result = at::empty(features.sizes(), features.options(), args.layout).zero_();
  if (is_compute_format<Feature>(result)) {
    accumulate_feature_gradient(grad, args, FeatureMap<Accumulator>(result));
    return result;
  }
  const at::Tensor sums = allocate_compute_format(features);
  const FeatureMap<Accumulator> map(sums);
  for_each_span(sums, spans, [&](int64_t image, int64_t cell, int64_t cells) {
    std::fill_n(map.get_cell(image, cell), cells * args.shape.channels, Accumulator(0));
  });
  accumulate_feature_gradient(grad, args, map);
  copy_spans<Accumulator, Feature>(sums, result, spans);
  return result;
}

std::tuple<at::Tensor, at::Tensor> backward(const at::Tensor& grad, const at::Tensor& features, const at::Tensor& rois,
                                            const OptionalTensor& warp, double scale, int64_t ratio, bool for_features,
                                            bool for_warp) {
  const Arguments args(features, rois, warp, grad.size(2), grad.size(3), scale, ratio);
  args.check_gradient(grad, features);
  at::Tensor grad_features = at::empty({0}, features.options()), grad_warp = at::empty({0}, args.accumulator_options);
  GEOALIGN_DISPATCH(features, [&] {
    using Accumulator = at::opmath_type<scalar_t>;
    const at::Tensor bins = to_compute_format<scalar_t>(grad, get_full_spans(grad));
    const Spans spans = find_sampled_spans<scalar_t>(features, args);
    if (for_warp && args.warp.defined()) {
      grad_warp = at::empty(args.warp.sizes(), args.accumulator_options);
      const at::Tensor map = to_compute_format<scalar_t>(features, spans);
      compute_warp_gradient(FeatureMap<Accumulator>(bins), FeatureMap<Accumulator>(map), args,
                            grad_warp.data_ptr<Accumulator>());
    }
    if (for_features)
      grad_features = compute_feature_gradient<scalar_t>(FeatureMap<Accumulator>(bins), features, args, spans);
  });
  return {grad_features, grad_warp};
}

}  // namespace

TORCH_LIBRARY_IMPL(geoalign, CPU, m) {
  m.impl("forward", &forward);
  m.impl("backward", &backward);
}

}  // namespace geoalign
