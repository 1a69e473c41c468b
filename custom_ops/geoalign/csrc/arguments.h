// Argument validation for the CPU and CUDA kernels. The operators can be called directly, so every
// check that memory safety depends on is made here, not only in the Python wrapper.
#pragma once

#include <ATen/Dispatch.h>
#include <ATen/OpMathType.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <torch/library.h>

#include "sampling.h"

#define GEOALIGN_DISPATCH(tensor, ...) \
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, tensor.scalar_type(), "geo_align", __VA_ARGS__)

namespace geoalign {

using OptionalTensor = c10::optional<at::Tensor>;
constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

// Validated operator arguments, with the output layout and the accumulator dtype derived from `features`.
struct Arguments {
  Shape shape;
  at::Tensor rois, warp;  // contiguous; warp is undefined for the identity
  at::MemoryFormat layout;
  at::TensorOptions accumulator_options;

  Arguments(const at::Tensor& features, const at::Tensor& rois_in, const OptionalTensor& warp_in, int64_t bins_y,
            int64_t bins_x, double scale, int64_t ratio) {
    const auto accumulator_type = at::toOpMathType(features.scalar_type());
    const auto is_compatible = [&](const at::Tensor& tensor) {
      return tensor.scalar_type() == accumulator_type && tensor.device() == features.device();
    };
    TORCH_CHECK(features.dim() == 4 && features.size(2) > 0 && features.size(3) > 0,
                "geo_align: features must be (N, C, H, W) with positive H and W");
    TORCH_CHECK(bins_y > 0 && bins_x > 0 && ratio > 0, "geo_align: rows, columns and ratio must be positive");
    TORCH_CHECK(rois_in.dim() == 2 && rois_in.size(1) == 6 && is_compatible(rois_in),
                "geo_align: rois must be (R, 6), in the accumulator dtype and on the device of features");
    shape = {features.size(0),
             features.size(1),
             features.size(2),
             features.size(3),
             rois_in.size(0),
             bins_y,
             bins_x,
             ratio,
             scale};
    rois = rois_in.contiguous();
    if (warp_in.has_value() && warp_in->defined()) {
      TORCH_CHECK(warp_in->sizes().equals({shape.rois, bins_y * ratio, bins_x * ratio, 6}) && is_compatible(*warp_in),
                  "geo_align: warp must be (R, rows * ratio, columns * ratio, 6), with the dtype and device of rois");
      warp = warp_in->contiguous();
    }
    const bool channels_last = features.is_contiguous(kChannelsLast) && !features.is_contiguous();
    layout = channels_last ? kChannelsLast : at::MemoryFormat::Contiguous;
    accumulator_options = features.options().dtype(accumulator_type);
  }

  void check_gradient(const at::Tensor& grad, const at::Tensor& features) const {
    TORCH_CHECK(grad.sizes().equals({shape.rois, shape.channels, shape.bins_y, shape.bins_x}) &&
                    grad.scalar_type() == features.scalar_type() && grad.device() == features.device(),
                "geo_align: grad must be (R, C, rows, columns), with the dtype and device of features");
  }
};

template <typename T>
T* get_data_or_null(const at::Tensor& tensor) {
  return tensor.defined() && tensor.numel() > 0 ? tensor.data_ptr<T>() : nullptr;
}

}  // namespace geoalign
