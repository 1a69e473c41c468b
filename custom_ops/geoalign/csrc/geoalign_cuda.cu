// GeoAlign on a GPU: 32 lanes share one bin and split its channels, so reads of
// channels-last features coalesce. `warp` is always the affine warp, never a CUDA warp.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <ATen/Context.h>
#include <ATen/cuda/Atomic.cuh>

#include <algorithm>

#include "arguments.h"

namespace geoalign {
namespace {

constexpr int kLanes = 32;
constexpr int kBinsPerBlock = 8;
constexpr int kChannelsPerLane = 4;  // sums held in registers while a bin's samples are read

struct Bin {
  int64_t roi, y, x;
  __device__ Bin(int64_t index, const Shape& shape)
      : roi(index / (shape.bins_y * shape.bins_x)), y(index / shape.bins_x % shape.bins_y), x(index % shape.bins_x) {}
};

#define FOR_EACH_BIN(index, shape)                                        \
  for (int64_t index = int64_t(blockIdx.x) * kBinsPerBlock + threadIdx.y; \
       index < shape.rois * shape.bins_y * shape.bins_x; index += int64_t(gridDim.x) * kBinsPerBlock)

template <typename Feature, typename Accumulator>
__global__ void forward_kernel(const Feature* __restrict__ features, const Accumulator* __restrict__ rois,
                               const Accumulator* __restrict__ warp, const Shape shape, Feature* __restrict__ out) {
  const Accumulator sample_weight = Accumulator(1) / Accumulator(shape.ratio * shape.ratio);
  FOR_EACH_BIN(index, shape) {
    const Bin bin(index, shape);
    const RoIFrame<Accumulator> frame(rois + 6 * bin.roi, shape);
    for (int64_t first = threadIdx.x; first < shape.channels; first += kLanes * kChannelsPerLane) {
      Accumulator sums[kChannelsPerLane] = {};
      for (int64_t i = bin.y * shape.ratio; i < (bin.y + 1) * shape.ratio; ++i) {
        for (int64_t j = bin.x * shape.ratio; j < (bin.x + 1) * shape.ratio; ++j) {
          BilinearTaps<Accumulator> taps;
          if (!frame.locate_sample(i, j, warp ? warp + shape.get_warp_offset(bin.roi, i, j) : nullptr, shape, taps))
            continue;
#pragma unroll
          for (int tap = 0; tap < 4; ++tap) {
            const Feature* cell =
                features + (frame.image * shape.height * shape.width + taps.cell[tap]) * shape.channels;
#pragma unroll
            for (int k = 0; k < kChannelsPerLane; ++k) {
              if (first + k * kLanes < shape.channels)
                sums[k] += taps.weight[tap] * Accumulator(cell[first + k * kLanes]);
            }
          }
        }
      }
#pragma unroll
      for (int k = 0; k < kChannelsPerLane; ++k) {
        if (first + k * kLanes < shape.channels)
          out[index * shape.channels + first + k * kLanes] = Feature(sums[k] * sample_weight);
      }
    }
  }
}

template <typename Accumulator>
__device__ Accumulator sum_over_lanes(Accumulator value) {
  for (int step = kLanes / 2; step > 0; step /= 2) value += __shfl_down_sync(0xffffffff, value, step);
  return value;
}

// Either gradient may be null. Both must be zero-initialized.
template <typename Feature, typename Accumulator>
__global__ void backward_kernel(const Feature* __restrict__ grad, const Feature* __restrict__ features,
                                const Accumulator* __restrict__ rois, const Accumulator* __restrict__ warp,
                                const Shape shape, Accumulator* grad_features, Accumulator* __restrict__ grad_warp) {
  const Accumulator sample_weight = Accumulator(1) / Accumulator(shape.ratio * shape.ratio);
  FOR_EACH_BIN(index, shape) {
    const Bin bin(index, shape);
    const RoIFrame<Accumulator> frame(rois + 6 * bin.roi, shape);
    for (int64_t i = bin.y * shape.ratio; i < (bin.y + 1) * shape.ratio; ++i) {
      for (int64_t j = bin.x * shape.ratio; j < (bin.x + 1) * shape.ratio; ++j) {
        const int64_t offset = shape.get_warp_offset(bin.roi, i, j);
        BilinearTaps<Accumulator> taps;
        // All 32 lanes take the same branch here, so all of them reach the shuffles.
        if (!frame.locate_sample(i, j, warp ? warp + offset : nullptr, shape, taps)) continue;
        Accumulator grad_x = 0, grad_y = 0;
        for (int64_t channel = threadIdx.x; channel < shape.channels; channel += kLanes) {
          const Accumulator value = Accumulator(grad[index * shape.channels + channel]) * sample_weight;
#pragma unroll
          for (int tap = 0; tap < 4; ++tap) {
            const int64_t feature_index =
                (frame.image * shape.height * shape.width + taps.cell[tap]) * shape.channels + channel;
            if (grad_features) gpuAtomicAdd(grad_features + feature_index, taps.weight[tap] * value);
            if (grad_warp) {
              const Accumulator product = Accumulator(features[feature_index]) * value;
              grad_x += taps.weight_dx[tap] * product;
              grad_y += taps.weight_dy[tap] * product;
            }
          }
        }
        if (grad_warp) {
          grad_x = sum_over_lanes(grad_x);
          grad_y = sum_over_lanes(grad_y);
          if (threadIdx.x == 0) frame.compute_warp_gradient(i, j, grad_x, grad_y, grad_warp + offset);
        }
      }
    }
  }
}

template <typename Kernel, typename... Values>
void launch_kernel(Kernel kernel, const Shape& shape, Values... values) {
  const int64_t bins = shape.rois * shape.bins_y * shape.bins_x;
  if (bins == 0) return;
  const auto blocks = unsigned(std::min<int64_t>((bins + kBinsPerBlock - 1) / kBinsPerBlock, 1 << 20));
  kernel<<<blocks, dim3(kLanes, kBinsPerBlock), 0, c10::cuda::getCurrentCUDAStream()>>>(values...);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

at::Tensor forward(const at::Tensor& features, const at::Tensor& rois, const OptionalTensor& warp, int64_t bins_y,
                   int64_t bins_x, double scale, int64_t ratio) {
  const Arguments args(features, rois, warp, bins_y, bins_x, scale, ratio);
  const c10::cuda::CUDAGuard guard(features.device());
  const at::Tensor map = features.contiguous(kChannelsLast);
  auto out = at::empty({args.shape.rois, args.shape.channels, bins_y, bins_x}, features.options(), kChannelsLast);
  GEOALIGN_DISPATCH(features, [&] {
    using Accumulator = at::opmath_type<scalar_t>;
    launch_kernel(forward_kernel<scalar_t, Accumulator>, args.shape, get_data_or_null<scalar_t>(map),
                  get_data_or_null<Accumulator>(args.rois), get_data_or_null<Accumulator>(args.warp), args.shape,
                  get_data_or_null<scalar_t>(out));
  });
  return out.contiguous(args.layout);
}

std::tuple<at::Tensor, at::Tensor> backward(const at::Tensor& grad, const at::Tensor& features, const at::Tensor& rois,
                                            const OptionalTensor& warp, double scale, int64_t ratio, bool for_features,
                                            bool for_warp) {
  const Arguments args(features, rois, warp, grad.size(2), grad.size(3), scale, ratio);
  args.check_gradient(grad, features);
  const c10::cuda::CUDAGuard guard(features.device());
  for_warp = for_warp && args.warp.defined();
  at::Tensor sums = at::empty({0}, args.accumulator_options), grad_warp = at::empty({0}, args.accumulator_options), map;
  if (for_features) {
    at::globalContext().alertNotDeterministic("geo_align backward on CUDA");
    sums = at::empty(features.sizes(), args.accumulator_options, kChannelsLast).zero_();
  }
  if (for_warp) {
    grad_warp = at::zeros(args.warp.sizes(), args.accumulator_options);
    map = features.contiguous(kChannelsLast);
  }
  const at::Tensor bins = grad.contiguous(kChannelsLast);
  GEOALIGN_DISPATCH(features, [&] {
    using Accumulator = at::opmath_type<scalar_t>;
    launch_kernel(backward_kernel<scalar_t, Accumulator>, args.shape, get_data_or_null<scalar_t>(bins),
                  get_data_or_null<scalar_t>(map), get_data_or_null<Accumulator>(args.rois),
                  get_data_or_null<Accumulator>(args.warp), args.shape, get_data_or_null<Accumulator>(sums),
                  get_data_or_null<Accumulator>(grad_warp));
  });
  const at::Tensor grad_features = sums.to(features.scalar_type());
  return {for_features ? grad_features.contiguous(args.layout) : grad_features, grad_warp};
}

}  // namespace

TORCH_LIBRARY_IMPL(geoalign, CUDA, m) {
  m.impl("forward", &forward);
  m.impl("backward", &backward);
}

}  // namespace geoalign
