#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "common/files.h"
#include "detection/network/host_tensor.h"

namespace frcnn {

class OnnxGraph;
struct OnnxValue;

using Ints = std::vector<int64_t>;

// An operator's input. A float stands for a float32 scalar, and an int or Ints for an int64 vector.
using OnnxOperand = std::variant<OnnxValue, float, int, Ints>;

struct OnnxAttribute {
  const char* name;
  std::variant<int, float, std::string, Ints> value;
};
using OnnxAttributes = std::vector<OnnxAttribute>;

// A tensor of a graph. Each operation on it adds a node.
struct OnnxValue {
  OnnxGraph* graph = nullptr;
  std::string name;  // empty for an optional input that is left out

  bool empty() const { return name.empty(); }

  // With this as its first input.
  OnnxValue op(const char* type, std::vector<OnnxOperand> others,
               const OnnxAttributes& attributes = {}) const;
  OnnxValue op(const char* type) const;

  OnnxValue cast(DType type) const;
  OnnxValue gather(const OnnxOperand& indices, int axis = 0) const;
  OnnxValue reshape(const Ints& shape) const;
  OnnxValue slice(int axis, int begin, int end) const;
  OnnxValue squeeze(int axis) const;
  OnnxValue unsqueeze(int axis) const;
  OnnxValue transpose(const Ints& order) const;
  OnnxValue sum(int axis, bool keeps_axis = false) const;
};

inline OnnxValue operator+(const OnnxValue& a, const OnnxOperand& b) { return a.op("Add", {b}); }
inline OnnxValue operator-(const OnnxValue& a, const OnnxOperand& b) { return a.op("Sub", {b}); }
inline OnnxValue operator*(const OnnxValue& a, const OnnxOperand& b) { return a.op("Mul", {b}); }
inline OnnxValue operator/(const OnnxValue& a, const OnnxOperand& b) { return a.op("Div", {b}); }
inline OnnxValue minimum(const OnnxValue& a, const OnnxOperand& b) { return a.op("Min", {b}); }
inline OnnxValue maximum(const OnnxValue& a, const OnnxOperand& b) { return a.op("Max", {b}); }
inline OnnxValue relu(const OnnxValue& value) { return value.op("Relu"); }
OnnxValue concat(const std::vector<OnnxValue>& values, int axis);

// An ONNX model of opset 17 under construction. It keeps protobuf inside a single file.
class OnnxGraph {
 public:
  using Side = std::variant<int, std::string>;  // a length, or the name of one that varies

  OnnxGraph();
  ~OnnxGraph();

  OnnxValue input(const std::string& name, DType type, const std::vector<Side>& shape);
  void output(const std::string& name, const OnnxValue& value, DType type, const std::vector<Side>& shape);

  OnnxValue constant(const HostTensor& tensor, const std::string& name = "constant");
  OnnxValue floats(const std::vector<float>& values, const Ints& shape);
  OnnxValue ints(const Ints& values);  // int64, of one axis

  std::vector<OnnxValue> add_node(const char* type, const std::vector<OnnxOperand>& inputs,
                                  const OnnxAttributes& attributes, int outputs = 1);
  void name_last_node(const std::string& name);

  void save(const fs::path& path, const std::map<std::string, std::string>& metadata);  // atomic

 private:
  OnnxValue new_value(const std::string& stem);

  struct Proto;
  std::unique_ptr<Proto> proto_;
  int names_given_ = 0;
};

}  // namespace frcnn
