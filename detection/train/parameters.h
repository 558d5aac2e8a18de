#pragma once

#include <functional>

#include "detection/io/safetensors.h"
#include "detection/model/layer_weights.h"
#include "detection/train/rate_factors.h"
#include "ops/update.h"

namespace frcnn {

// A network's weights while it trains. All that learns lies in flat buffers, in channels-last order, and the
// layers compute with views of them. Frozen batch norms are folded into the compute copy alone.
class Parameters {
 public:
  Parameters(const Network& network, const TensorMap& weights, const TrainOptions& options,
             const Placement& placement);

  const NetworkWeights& layers() const { return layers_; }
  const FlatParameters& flat() const { return flat_; }

  // What to differentiate by, and for each the part of `flat().gradients` that takes its gradient.
  const std::vector<at::Tensor>& leaves() const { return leaves_; }
  const std::vector<at::Tensor>& gradients() const { return gradients_; }

  // The running statistics of all live batch norms; may be empty.
  const at::Tensor& statistics() const { return statistics_; }

  // Before the first step. They are part of the optimizer's state.
  void set_rate_factors(const RateFactors& factors);

  // One optimizer step from the gradients. A skipped step also takes back what it did to the statistics.
  void update(const UpdateRule& rule);

  // Runs `passes`, and takes back what they did to the statistics.
  void keeping_statistics(const std::function<void()>& passes);

  // The layers that inference can run as they are. The others, which are averaged or have a live batch norm,
  // have no tensors.
  NetworkWeights inference_layers(const Network& network) const;

  // Every tensor of the network as a checkpoint holds it; the weight average, where there is one.
  TensorMap inference_weights() const;

  // The gradients of the unfolded weights, by name, in the master type. They carry the loss scale.
  std::map<std::string, at::Tensor> named_gradients() const;

  // What a checkpoint needs beside `inference_weights`. It goes by name, so the buffers' layout may change.
  TensorFile optimizer_state() const;
  void restore(const TensorFile& state);

 private:
  struct Entry {
    TensorSpec spec;
    std::vector<int64_t> shape;  // with a linear layer's weight in four dimensions
    ParameterSegment segment;
  };

  void lay_out(const Network& network, const TensorMap& weights, bool decay_all);
  void allocate(const TrainOptions& options, const Placement& placement);
  void bind(const Entry& entry, const at::Tensor& view);
  std::map<std::string, at::Tensor> state_buffers() const;
  static at::Tensor view_of(const at::Tensor& buffer, const Entry& entry);

  std::vector<Entry> trainable_;
  std::vector<Entry> running_;  // within `statistics_`
  std::vector<at::Tensor> scales_;
  TensorMap constants_;
  FlatParameters flat_;
  at::Tensor statistics_;
  at::Tensor statistics_before_;
  NetworkWeights layers_;
  std::vector<at::Tensor> leaves_;
  std::vector<at::Tensor> gradients_;
};

}  // namespace frcnn
