#pragma once

#include <ATen/ops/randn.h>
#include <gtest/gtest.h>
#include <torch/csrc/autograd/autograd.h>

#include "detection/model/plans/plan.h"

namespace frcnn {

inline at::Tensor leaf(at::IntArrayRef shape) { return at::randn(shape, at::kDouble).requires_grad_(); }

// Holds the values, and the gradients for one random gradient of each.
inline void expect_same_function(const Tensors& got, const Tensors& want, const Tensors& leaves) {
  Tensors upstream;
  for (size_t index = 0; index < want.size(); ++index) {
    EXPECT_TRUE(got.at(index).allclose(want[index], 1e-11, 1e-11));
    upstream.push_back(at::randn(want[index].sizes(), at::kDouble));
  }
  const Tensors found = torch::autograd::grad(got, leaves, upstream, /*retain_graph=*/true);
  const Tensors wanted = torch::autograd::grad(want, leaves, upstream, /*retain_graph=*/true);
  for (size_t index = 0; index < leaves.size(); ++index) {
    EXPECT_TRUE(found[index].allclose(wanted[index], 1e-10, 1e-10)) << "leaf " << index;
  }
}

}  // namespace frcnn
