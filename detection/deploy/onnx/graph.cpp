#include "detection/deploy/onnx/graph.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <limits>

#include "common/error.h"

namespace frcnn {
namespace {

constexpr int kOpset = 17;
constexpr int kIrVersion = 8;  // the one that came with the opset

int onnx_type(DType type) {
  using Proto = onnx::TensorProto;
  constexpr std::array kInOrderOfDType{Proto::DOUBLE, Proto::FLOAT, Proto::FLOAT16, Proto::BFLOAT16,
                                       Proto::INT64,  Proto::INT32, Proto::INT16,   Proto::INT8,
                                       Proto::UINT8,  Proto::BOOL};
  return kInOrderOfDType.at(static_cast<size_t>(type));
}

void describe(onnx::ValueInfoProto& info, const std::string& name, DType type,
              const std::vector<OnnxGraph::Side>& shape) {
  info.set_name(name);
  auto& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(onnx_type(type));
  for (const OnnxGraph::Side& side : shape) {
    auto& dimension = *tensor.mutable_shape()->add_dim();
    if (const int* length = std::get_if<int>(&side)) {
      dimension.set_dim_value(*length);
    } else {
      dimension.set_dim_param(std::get<std::string>(side));
    }
  }
}

void describe(onnx::AttributeProto& proto, const OnnxAttribute& attribute) {
  proto.set_name(attribute.name);
  if (const int* integer = std::get_if<int>(&attribute.value)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const float* real = std::get_if<float>(&attribute.value)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(*real);
  } else if (const std::string* text = std::get_if<std::string>(&attribute.value)) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*text);
  } else {
    proto.set_type(onnx::AttributeProto::INTS);
    for (const int64_t item : std::get<Ints>(attribute.value)) proto.add_ints(item);
  }
}

}  // namespace

struct OnnxGraph::Proto {
  onnx::ModelProto model;
  onnx::GraphProto& graph = *model.mutable_graph();
};

OnnxGraph::OnnxGraph() : proto_(std::make_unique<Proto>()) {
  proto_->model.set_ir_version(kIrVersion);
  proto_->model.set_producer_name("frcnn");
  proto_->model.add_opset_import()->set_version(kOpset);
  proto_->graph.set_name("faster_rcnn");
}

OnnxGraph::~OnnxGraph() = default;

OnnxValue OnnxGraph::new_value(const std::string& stem) {
  return {this, fmt::format("{}_{}", stem, names_given_++)};
}

OnnxValue OnnxGraph::input(const std::string& name, DType type, const std::vector<Side>& shape) {
  describe(*proto_->graph.add_input(), name, type, shape);
  return {this, name};
}

void OnnxGraph::output(const std::string& name, const OnnxValue& value, DType type,
                       const std::vector<Side>& shape) {
  value.op("Identity");
  proto_->graph.mutable_node()->rbegin()->set_output(0, name);
  describe(*proto_->graph.add_output(), name, type, shape);
}

OnnxValue OnnxGraph::constant(const HostTensor& tensor, const std::string& name) {
  onnx::TensorProto& proto = *proto_->graph.add_initializer();
  proto.set_name(new_value(name).name);
  proto.set_data_type(onnx_type(tensor.type));
  for (const int64_t side : tensor.shape) proto.add_dims(side);
  proto.set_raw_data(tensor.bytes.data(), tensor.bytes.size());
  return {this, proto.name()};
}

OnnxValue OnnxGraph::floats(const std::vector<float>& values, const Ints& shape) {
  HostTensor tensor = zero_tensor(DType::kF32, shape);
  if (tensor.values<float>().size() != values.size()) throw RunError("a constant does not fit its shape");
  std::ranges::copy(values, tensor.values<float>().begin());
  return constant(tensor);
}

OnnxValue OnnxGraph::ints(const Ints& values) {
  HostTensor tensor = zero_tensor(DType::kI64, {std::ssize(values)});
  std::ranges::copy(values, tensor.values<int64_t>().begin());
  return constant(tensor);
}

std::vector<OnnxValue> OnnxGraph::add_node(const char* type, const std::vector<OnnxOperand>& inputs,
                                           const OnnxAttributes& attributes, int outputs) {
  const auto value_of = [&](const OnnxOperand& input) {
    if (const float* real = std::get_if<float>(&input)) return floats({*real}, {});
    if (const int* integer = std::get_if<int>(&input)) return ints({*integer});
    return std::holds_alternative<Ints>(input) ? ints(std::get<Ints>(input)) : std::get<OnnxValue>(input);
  };
  onnx::NodeProto& node = *proto_->graph.add_node();
  node.set_op_type(type);
  for (const OnnxOperand& input : inputs) node.add_input(value_of(input).name);
  for (const OnnxAttribute& attribute : attributes) describe(*node.add_attribute(), attribute);
  std::vector<OnnxValue> results(outputs);
  for (OnnxValue& result : results) node.add_output((result = new_value(type)).name);
  node.set_name(node.output(0));
  return results;
}

void OnnxGraph::name_last_node(const std::string& name) {
  proto_->graph.mutable_node()->rbegin()->set_name(name);
}

void OnnxGraph::save(const fs::path& path, const std::map<std::string, std::string>& metadata) {
  for (const auto& [key, value] : metadata) {
    auto& entry = *proto_->model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  if (proto_->model.ByteSizeLong() > static_cast<size_t>(std::numeric_limits<int>::max())) {
    throw InputError("{}: the model is over the 2 GB that an ONNX file can hold; --fp16 halves it",
                     path.string());
  }
  write_file(path, proto_->model.SerializeAsString());
}

OnnxValue OnnxValue::op(const char* type, std::vector<OnnxOperand> others,
                        const OnnxAttributes& attributes) const {
  others.insert(others.begin(), *this);
  return graph->add_node(type, others, attributes).front();
}

OnnxValue OnnxValue::op(const char* type) const { return op(type, {}); }
OnnxValue OnnxValue::cast(DType type) const { return op("Cast", {}, {{"to", onnx_type(type)}}); }
OnnxValue OnnxValue::reshape(const Ints& shape) const { return op("Reshape", {shape}); }
OnnxValue OnnxValue::slice(int axis, int begin, int end) const { return op("Slice", {begin, end, axis}); }
OnnxValue OnnxValue::squeeze(int axis) const { return op("Squeeze", {axis}); }
OnnxValue OnnxValue::unsqueeze(int axis) const { return op("Unsqueeze", {axis}); }
OnnxValue OnnxValue::transpose(const Ints& order) const { return op("Transpose", {}, {{"perm", order}}); }

OnnxValue OnnxValue::gather(const OnnxOperand& indices, int axis) const {
  return op("Gather", {indices}, {{"axis", axis}});
}

OnnxValue OnnxValue::sum(int axis, bool keeps_axis) const {
  return op("ReduceSum", {axis}, {{"keepdims", keeps_axis ? 1 : 0}});
}

OnnxValue concat(const std::vector<OnnxValue>& values, int axis) {
  return values.front().op("Concat", std::vector<OnnxOperand>(values.begin() + 1, values.end()),
                           {{"axis", axis}});
}

}  // namespace frcnn
