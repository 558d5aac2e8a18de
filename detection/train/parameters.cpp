#include "detection/train/parameters.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>

#include <array>

#include "common/error.h"
#include "common/text.h"

namespace frcnn {
namespace {

// From 65,536 the first steps would all overflow, and a short run would take none.
constexpr double kFirstLossScale = 1024;
constexpr const char* kRatePrefix = "rate_factor/";  // in the saved state, where a factor is not 1

struct SavedScalar {
  const char* name;
  UpdateScalar index;
};
constexpr std::array kSavedScalars{
    SavedScalar{"loss_scale", kLossScale}, SavedScalar{"applied_steps", kAppliedSteps},
    SavedScalar{"skipped_steps", kSkippedSteps}, SavedScalar{"applied_in_a_row", kAppliedInARow}};

int64_t blocks_of(int64_t elements) { return (elements + kParameterBlock - 1) / kParameterBlock; }

int64_t end_of(const ParameterSegment& segment) {
  return segment.begin + blocks_of(segment.size) * kParameterBlock;
}

bool is_norm_parameter(TensorRole role) {
  return role == TensorRole::kNormWeight || role == TensorRole::kNormBias;
}

bool is_statistic(TensorRole role) {
  return role == TensorRole::kRunningMean || role == TensorRole::kRunningVariance;
}

}  // namespace

Parameters::Parameters(const Network& network, const TensorMap& weights, const TrainOptions& options,
                       const Placement& placement)
    : layers_(network.layers.size()) {
  lay_out(network, weights, options.decay_norms_and_biases);
  allocate(options, placement);
  for (size_t index = 0; index < layers_.size(); ++index) {
    const Layer& layer = network.layers[index];
    if (!layer.trainable) {
      layers_[index] = constant_layer(layer, weights, placement);
    } else if (layer.norm_kind == Norm::kFrozen) {
      layers_[index].bias =
          as_tensor(fold_norm(layer, weights).shift).to(placement.compute(), false, /*copy=*/true);
    }
  }
  merge_shortcut_biases(layers_, network, weights);
  for (const Entry& entry : running_) {
    bind(entry, view_of(statistics_, entry).copy_(as_tensor(weights.at(entry.spec.name))).variable_data());
  }
  statistics_before_ = statistics_.clone();
  for (const Entry& entry : trainable_) {
    view_of(flat_.weights, entry).copy_(as_tensor(weights.at(entry.spec.name)).view(entry.shape));
    const at::Tensor& buffer = is_norm_parameter(entry.spec.role) ? flat_.weights : flat_.compute;
    // variable_data() shares the memory, but autograd takes it for a tensor of its own.
    leaves_.push_back(view_of(buffer, entry).variable_data().requires_grad_());
    gradients_.push_back(view_of(flat_.gradients, entry));
    bind(entry, leaves_.back());
  }
  if (options.ema > 0) flat_.average = flat_.weights.clone();
  fold_parameters(flat_);
}

void Parameters::lay_out(const Network& network, const TensorMap& weights, bool decay_all) {
  int64_t scale_count = 0;
  for (const TensorSpec& spec : list_tensors(network)) {
    const Layer& layer = network.layers[spec.layer];
    const bool is_weight = spec.role == TensorRole::kWeight;
    const bool has_frozen_norm = layer.norm_kind == Norm::kFrozen;
    if (!layer.trainable || (has_frozen_norm && !is_weight)) {
      constants_[spec.name] = weights.at(spec.name);
      continue;
    }
    std::vector<Entry>& entries = is_statistic(spec.role) ? running_ : trainable_;
    const int64_t size = c10::multiply_integers(spec.shape);
    const ParameterSegment segment{.begin = entries.empty() ? 0 : end_of(entries.back().segment),
                                   .size = size,
                                   .row_size = size / layer.out_channels,
                                   .first_scale = has_frozen_norm ? scale_count : -1,
                                   .decays = is_weight || decay_all ? 1 : 0};
    entries.push_back({spec, is_weight ? layer.weight_shape() : spec.shape, segment});
    if (has_frozen_norm) {
      scales_.push_back(as_tensor(fold_norm(layer, weights).scale).clone());
      scale_count += layer.out_channels;
    }
  }
}

void Parameters::allocate(const TrainOptions& options, const Placement& placement) {
  std::vector<ParameterSegment> segments;
  std::vector<int32_t> segment_of_block;
  for (const Entry& entry : trainable_) {
    segment_of_block.insert(segment_of_block.end(), blocks_of(entry.segment.size),
                            static_cast<int32_t>(segments.size()));
    segments.push_back(entry.segment);
  }
  const auto upload = [&](void* data, at::IntArrayRef shape, at::ScalarType type) {
    return at::from_blob(data, shape, type).clone().to(placement.device);
  };
  const int64_t size = end_of(segments.back());
  const at::Tensor weights = at::zeros({size}, placement.master());
  const bool needs_copy = placement.compute_type != weights.scalar_type() || !scales_.empty();
  flat_ = {.weights = weights,
           .compute = needs_copy ? at::zeros({size}, placement.compute()) : weights,
           .gradients = at::zeros({size}, placement.master()),
           .first_moment = at::zeros({size}, placement.master()),
           .scales = (scales_.empty() ? at::zeros({0}) : at::cat(scales_)).to(placement.master()),
           .segments = upload(segments.data(), {std::ssize(segments), kSegmentFields}, at::kLong),
           .segment_of_block = upload(segment_of_block.data(), {std::ssize(segment_of_block)}, at::kInt),
           .scalars = at::zeros({kUpdateScalarCount}, placement.master().dtype(at::kDouble))};
  if (options.optimizer != OptimizerKind::kSgd) flat_.second_moment = at::zeros({size}, placement.master());
  flat_.scalars[kLossScale].fill_(placement.compute_type == at::kHalf ? kFirstLossScale : 1);
  statistics_ = at::zeros({running_.empty() ? 0 : end_of(running_.back().segment)}, placement.master());
}

void Parameters::bind(const Entry& entry, const at::Tensor& view) {
  // In the order of TensorRole.
  constexpr std::array kFields{&LayerWeights::weight,       &LayerWeights::bias,
                               &LayerWeights::norm_weight,  &LayerWeights::norm_bias,
                               &LayerWeights::running_mean, &LayerWeights::running_variance};
  layers_[entry.spec.layer].*kFields.at(static_cast<size_t>(entry.spec.role)) = view;
}

at::Tensor Parameters::view_of(const at::Tensor& buffer, const Entry& entry) {
  at::Tensor part = buffer.narrow(0, entry.segment.begin, entry.segment.size);
  const std::vector<int64_t>& shape = entry.shape;
  if (shape.size() == 1) return part;
  return part.view({shape[0], shape[2], shape[3], shape[1]}).permute({0, 3, 1, 2});
}

void Parameters::set_rate_factors(const RateFactors& factors) {
  std::vector<ParameterSegment> segments;
  for (Entry& entry : trainable_) {
    if (factors.contains(entry.spec.name)) entry.segment.rate_factor = factors.at(entry.spec.name);
    segments.push_back(entry.segment);
  }
  flat_.segments.copy_(at::from_blob(segments.data(), flat_.segments.sizes(), at::kLong));
}

void Parameters::update(const UpdateRule& rule) {
  update_parameters(flat_, rule);
  if (running_.empty()) return;
  statistics_.copy_(statistics_.where(flat_.scalars[kSkippedInARow].eq(0), statistics_before_));
  statistics_before_.copy_(statistics_);
}

void Parameters::keeping_statistics(const std::function<void()>& passes) {
  try {
    passes();
  } catch (...) {
    statistics_.copy_(statistics_before_);
    throw;
  }
  statistics_.copy_(statistics_before_);
}

NetworkWeights Parameters::inference_layers(const Network& network) const {
  NetworkWeights shared(layers_.size());
  const auto detached = [](const at::Tensor& tensor) { return tensor.defined() ? tensor.detach() : tensor; };
  for (size_t index = 0; index < layers_.size(); ++index) {
    const LayerWeights& own = layers_[index];
    if (own.running_mean.defined() || (network.layers[index].trainable && flat_.average.defined())) continue;
    shared[index] = {detached(own.weight), detached(own.bias), detached(own.norm_weight),
                     detached(own.norm_bias)};
  }
  return shared;
}

TensorMap Parameters::inference_weights() const {
  TensorMap weights = constants_;
  const at::Tensor values = (flat_.average.defined() ? flat_.average : flat_.weights).cpu();
  for (const Entry& entry : trainable_)
    weights[entry.spec.name] = to_host(view_of(values, entry), entry.spec.shape);
  const at::Tensor statistics = statistics_.cpu();
  for (const Entry& entry : running_)
    weights[entry.spec.name] = to_host(view_of(statistics, entry), entry.spec.shape);
  return weights;
}

std::map<std::string, at::Tensor> Parameters::named_gradients() const {
  std::map<std::string, at::Tensor> gradients;
  for (const Entry& entry : trainable_) {
    at::Tensor gradient = view_of(flat_.gradients, entry).clone();
    if (entry.segment.first_scale >= 0) {
      gradient.mul_(flat_.scales.narrow(0, entry.segment.first_scale, entry.shape[0]).view({-1, 1, 1, 1}));
    }
    gradients[entry.spec.name] = gradient.contiguous().view(entry.spec.shape);
  }
  return gradients;
}

std::map<std::string, at::Tensor> Parameters::state_buffers() const {
  std::map<std::string, at::Tensor> buffers = {{"first_moment/", flat_.first_moment}};
  if (flat_.second_moment.defined()) buffers["second_moment/"] = flat_.second_moment;
  if (flat_.average.defined()) buffers["weights/"] = flat_.weights;  // The inference weights are the average.
  return buffers;
}

TensorFile Parameters::optimizer_state() const {
  TensorFile state;
  for (const auto& [prefix, buffer] : state_buffers()) {
    const at::Tensor values = buffer.cpu();
    for (const Entry& entry : trainable_) {
      state.tensors[prefix + entry.spec.name] = to_host(view_of(values, entry), entry.spec.shape);
    }
  }
  for (const auto& [name, index] : kSavedScalars) {
    state.metadata[name] = fmt::format("{}", flat_.scalars[index].item<double>());
  }
  for (const Entry& entry : trainable_) {
    if (entry.segment.rate_factor != 1)
      state.metadata[kRatePrefix + entry.spec.name] = fmt::format("{}", entry.segment.rate_factor);
  }
  return state;
}

void Parameters::restore(const TensorFile& state) {
  for (const auto& [prefix, buffer] : state_buffers()) {
    for (const Entry& entry : trainable_) {
      const auto found = state.tensors.find(prefix + entry.spec.name);
      if (found == state.tensors.end() || found->second.shape != entry.spec.shape ||
          found->second.type != DType::kF32) {
        throw InputError("its training state lacks a fitting {}{}", prefix, entry.spec.name);
      }
      view_of(buffer, entry).copy_(as_tensor(found->second).view(entry.shape));
    }
  }
  for (const auto& [name, index] : kSavedScalars) {
    const auto found = state.metadata.find(name);
    const std::optional<double> value =
        found == state.metadata.end() ? std::nullopt : parse_double(found->second);
    if (!value) throw InputError("its training state lacks {}", name);
    // A run that changes to or from fp16 keeps the scale that suits its new precision.
    const bool scales_loss = flat_.compute.scalar_type() == at::kHalf;
    if (index != kLossScale || (scales_loss && *value != 1)) flat_.scalars[index].fill_(*value);
  }
  RateFactors factors;
  for (const auto& [name, text] : state.metadata) {
    if (!name.starts_with(kRatePrefix)) continue;
    const double factor = parse_double(text).value_or(-1);
    if (factor < 0 || !std::isfinite(factor)) throw InputError("its training state has a damaged '{}'", name);
    factors[name.substr(name.find('/') + 1)] = factor;
  }
  set_rate_factors(factors);
  fold_parameters(flat_);
}

}  // namespace frcnn
