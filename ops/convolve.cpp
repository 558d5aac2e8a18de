#include "ops/convolve.h"

#include "ops/convolution/kernels.h"
#include "ops/cpu/machine.h"
#include "ops/op_call.h"

namespace frcnn {
namespace {

constexpr const char* kName = "CpuConvolution";
constexpr int kColumnsPerTask = 64;

using Filters = CpuConvolution::Filters;

bool has_pairs(const CpuConvolution& how, at::ScalarType type) {
  return type == at::kBFloat16 && !how.by_winograd && cpu::multiplies_bf16();
}

void require_runnable(const CpuConvolution& how, at::ScalarType type, int64_t inputs, int64_t outputs) {
  TORCH_CHECK(type == at::kFloat || type == at::kBFloat16, "CpuConvolution cannot compute in ", type);
  TORCH_CHECK(!how.by_winograd || (how.side == 3 && how.stride == 1 && how.padding == 1 && inputs % 16 == 0 &&
                                   outputs % 16 == 0),
              "Winograd's algorithm does not suit this convolution");
}

int64_t output_side(const CpuConvolution& how, int64_t input_side) {
  TORCH_CHECK(input_side + 2 * how.padding >= how.side, "a side of ", input_side,
              " is less than the window's");
  return (input_side + 2 * how.padding - how.side) / how.stride + 1;
}

cpu::Maps read_maps(OpCall& call, const char* what, const at::Tensor& maps, at::ScalarType type,
                    at::IntArrayRef shape) {
  void* data = const_cast<void*>(call.input(what, maps, type, shape, kChannelsLast));
  return {call.element_type(type), data, int_size(maps, 0), int_size(maps, 2), int_size(maps, 3),
          int_size(maps, 1)};
}

cpu::Maps read_weight(OpCall& call, const at::Tensor& weight, int side) {
  return read_maps(call, "the weight", weight, weight.scalar_type(), {kAnySize, kAnySize, side, side});
}

Filters blank_filters(const CpuConvolution& how, at::ScalarType type, int64_t inputs, int64_t outputs) {
  require_runnable(how, type, inputs, outputs);
  const int64_t depth = cpu::divide_up(inputs * how.side * how.side, has_pairs(how, type) ? 2 : 1);
  return {OpCall(kName, at::kCPU).output({cpu::Panels::words(1, outputs), depth}, at::kFloat), inputs,
          outputs, type};
}

// A matrix of a weight's elements, from the one at `first` on.
cpu::Rows rows_from(const cpu::Maps& weight, int64_t first, int64_t count, int64_t length) {
  const int64_t size = weight.type == ElementType::kBFloat16 ? 2 : 4;
  return {weight.type, static_cast<const std::byte*>(weight.data) + first * size,
          int64_t{weight.height} * weight.width * weight.channels, static_cast<int>(count),
          static_cast<int>(length)};
}

at::Tensor convolve(const CpuConvolution& how, const at::Tensor& input, const Filters& filters,
                    const Epilogue& epilogue, bool skips_zeros) {
  OpCall call(kName, at::kCPU);
  const cpu::Maps from =
      read_maps(call, "the input", input, filters.type, {kAnySize, filters.inputs, kAnySize, kAnySize});
  at::Tensor output =
      call.output({from.images, filters.outputs, output_side(how, from.height), output_side(how, from.width)},
                  filters.type, kChannelsLast);
  const cpu::Maps to = read_maps(call, "the output", output, filters.type, output.sizes());
  const EpilogueJob job = epilogue_job(call, output, epilogue);
  if (how.by_winograd) {
    cpu::convolve_by_winograd(from, filters.panels(), to, job, skips_zeros);
  } else {
    cpu::convolve_directly(from, {how.side, how.stride, how.padding}, filters.panels(), to, job);
  }
  return output;
}

cpu::Rows cells_of(const cpu::Maps& maps) {
  return {maps.type, maps.data, maps.channels, static_cast<int>(maps.cells()), maps.channels};
}

// Whether this is a linear layer whose gradient is mostly zeros.
bool takes_sparse_product(const CpuConvolution& how, const cpu::Maps& gradient, int64_t inputs) {
  return how.side == 1 && how.stride == 1 && how.padding == 0 && gradient.height * gradient.width == 1 &&
         cpu::is_sparse_enough(cells_of(gradient), inputs);
}

struct DepthwiseOperands {
  cpu::Maps input;
  const void* weight;
};

DepthwiseOperands read_depthwise(OpCall& call, const at::Tensor& input, const at::Tensor& weight) {
  const at::ScalarType type = input.scalar_type();
  TORCH_CHECK(type == at::kFloat || type == at::kBFloat16, "a depthwise convolution cannot compute in ",
              type);
  const cpu::Maps maps = read_maps(call, "the input", input, type, kAnyMap);
  TORCH_CHECK(maps.channels % cpu::kDepthwiseChannels == 0, "a depthwise convolution's ", maps.channels,
              " channels are no multiple of ", cpu::kDepthwiseChannels);
  return {maps, call.input("the weight", weight, type,
                           {maps.channels, 1, cpu::kDepthwiseSide, cpu::kDepthwiseSide})};
}

}  // namespace

cpu::Panels Filters::panels() const { return {words.data_ptr<float>(), words.size(1)}; }

Filters CpuConvolution::pack(const at::Tensor& weight) const {
  OpCall call(kName, at::kCPU);
  const cpu::Maps from = read_weight(call, weight, side);
  Filters filters = blank_filters(*this, weight.scalar_type(), from.channels, from.images);
  const cpu::Panels panels = filters.panels();
  const int64_t length = filters.inputs * side * side;
  cpu::run_ranges(filters.outputs, kColumnsPerTask, [&](int64_t begin, int64_t end) {
    cpu::pack_as_columns(rows_from(from, begin * length, end - begin, length), has_pairs(*this, filters.type),
                         {panels.at(0, begin), panels.depth});
  });
  return filters;
}

at::Tensor CpuConvolution::forward(const at::Tensor& input, const Filters& filters,
                                   const Epilogue& epilogue) const {
  return convolve(*this, input, filters, epilogue, /*skips_zeros=*/false);
}

Filters CpuConvolution::pack_flipped(const at::Tensor& weight) const {
  OpCall call(kName, at::kCPU);
  const cpu::Maps from = read_weight(call, weight, side);
  Filters flipped = blank_filters(*this, weight.scalar_type(), from.images, from.channels);
  const bool pairs = has_pairs(*this, flipped.type);
  const int taps = side * side;
  TORCH_CHECK(stride == 1 && padding < side && (!pairs || taps == 1 || flipped.inputs % 2 == 0),
              "CpuConvolution has no gradient by the input of this convolution");
  const cpu::Panels panels = flipped.panels();
  cpu::run_ranges(flipped.outputs, kColumnsPerTask, [&](int64_t begin, int64_t end) {
    for (int tap = 0; tap < taps; ++tap) {
      cpu::pack_as_steps(
          rows_from(from, (taps - 1 - tap) * flipped.outputs + begin, flipped.inputs, end - begin), pairs,
          {panels.at(tap * (panels.depth / taps), begin), panels.depth});
    }
  });
  return flipped;
}

at::Tensor CpuConvolution::input_gradient(const at::Tensor& weight, const at::Tensor& gradient) const {
  OpCall call(kName, at::kCPU);
  const at::ScalarType type = weight.scalar_type();
  const cpu::Maps filters = read_weight(call, weight, side);
  const cpu::Maps from =
      read_maps(call, "the gradient", gradient, type, {kAnySize, filters.images, kAnySize, kAnySize});
  require_runnable(*this, type, filters.channels, filters.images);
  if (takes_sparse_product(*this, from, filters.channels)) {
    at::Tensor result = call.output({from.images, filters.channels, 1, 1}, type, kChannelsLast);
    cpu::multiply_sparse(cells_of(from), /*transposes=*/false, cells_of(filters), result.data_ptr());
    return result;
  }
  return convolve({side, 1, side - 1 - padding, by_winograd}, gradient, pack_flipped(weight), {},
                  /*skips_zeros=*/true);
}

at::Tensor CpuConvolution::weight_gradient(const at::Tensor& input, const at::Tensor& gradient) const {
  OpCall call(kName, at::kCPU);
  const at::ScalarType type = input.scalar_type();
  const cpu::Maps from = read_maps(call, "the input", input, type, kAnyMap);
  const cpu::Maps to =
      read_maps(call, "the gradient", gradient, type,
                {from.images, kAnySize, output_side(*this, from.height), output_side(*this, from.width)});
  require_runnable(*this, type, from.channels, to.channels);
  at::Tensor result = call.output({to.channels, from.channels, side, side}, type, kChannelsLast);
  if (to.cells() == 0) return result.zero_();
  if (by_winograd) {
    cpu::winograd_weight_gradient(from, to, result.data_ptr());
  } else if (takes_sparse_product(*this, to, from.channels)) {
    cpu::multiply_sparse(cells_of(to), /*transposes=*/true, cells_of(from), result.data_ptr());
  } else {
    cpu::direct_weight_gradient(from, {side, stride, padding}, to, result.data_ptr());
  }
  return result;
}

at::Tensor convolve_depthwise(const at::Tensor& input, const at::Tensor& weight) {
  OpCall call("convolve_depthwise", at::kCPU);
  const DepthwiseOperands from = read_depthwise(call, input, weight);
  at::Tensor output = call.output(input.sizes(), input.scalar_type(), kChannelsLast);
  cpu::convolve_depthwise(from.input, from.weight,
                          read_maps(call, "the output", output, input.scalar_type(), input.sizes()));
  return output;
}

DepthwiseGradients depthwise_gradients(const at::Tensor& input, const at::Tensor& weight,
                                       const at::Tensor& gradient) {
  OpCall call("depthwise_gradients", at::kCPU);
  const DepthwiseOperands from = read_depthwise(call, input, weight);
  const at::ScalarType type = input.scalar_type();
  DepthwiseGradients of{call.output(input.sizes(), type, kChannelsLast),
                        call.output(weight.sizes(), type, kChannelsLast)};
  cpu::depthwise_gradients(
      from.input, from.weight, read_maps(call, "the gradient", gradient, type, input.sizes()),
      read_maps(call, "the result", of.input, type, input.sizes()), of.weight.data_ptr());
  return of;
}

}  // namespace frcnn
