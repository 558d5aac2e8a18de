#pragma once

#include <torch/csrc/autograd/custom_function.h>

// What the project's autograd functions share.

namespace frcnn {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

inline bool needs_gradient(const at::Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

// An autograd function takes no undefined tensor, and so gets one that may be missing in this form.
inline std::optional<at::Tensor> if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

// Keeps a value that is not a tensor for the backward pass.
template <typename Value>
struct Saved : torch::CustomClassHolder {
  explicit Saved(Value given) : value(std::move(given)) {}

  static void put(AutogradContext* context, Value value) {
    context->saved_data["value"] = c10::IValue::make_capsule(c10::make_intrusive<Saved>(std::move(value)));
  }
  static const Value& get(AutogradContext* context) {
    return static_cast<const Saved*>(context->saved_data["value"].toCapsule().get())->value;
  }

  Value value;
};

}  // namespace frcnn
