// The format: the header's length in 8 bytes, a JSON header that gives each tensor's type, shape and byte
// range, and then the tensors with no gaps.

#include "detection/io/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "common/error.h"

namespace frcnn {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 16 << 20;
constexpr size_t kMaxRank = 8;
constexpr const char* kMetadataKey = "__metadata__";
// In the order of DType.
constexpr std::array kTypeNames{"F64", "F32", "F16", "BF16", "I64", "I32", "I16", "I8", "U8", "BOOL"};

struct Entry {
  std::string name;
  DType type = DType::kF32;
  std::vector<int64_t> shape;
  uint64_t begin = 0;
  uint64_t end = 0;
};

std::string read_header(const InputFile& file) {
  if (file.size() == 0) throw InputError("{}: is empty", file.name());
  const std::string start = file.head(kLengthBytes + 1);
  if (start.size() <= kLengthBytes || start.back() != '{') {
    if (file.name().ends_with(".pkl")) {
      throw InputError(
          "{0}: is a pickle, as detectron2 saves its models. Make a model of it with "
          "`frcnn import {0} --config config.yaml --out MODEL.safetensors`",
          file.name());
    }
    if (start.starts_with('\x08') && start.find('\x12', 2) == 2) {
      throw InputError(
          "{}: is an ONNX file, which is for other runtimes, such as ONNX Runtime. Give the .safetensors "
          "model "
          "that it was exported from",
          file.name());
    }
    const bool from_torch = start.starts_with("PK\3\4") || start.starts_with("\x80\2");
    throw InputError("{}: is not a safetensors file{}", file.name(),
                     from_torch ? "; `frcnn import` converts what PyTorch has saved" : "");
  }
  uint64_t length = 0;
  file.read_into(0, kLengthBytes, &length);
  if (length > kMaxHeaderBytes) {
    throw InputError("{}: is not a safetensors file, or its header is over the limit of {} bytes",
                     file.name(), kMaxHeaderBytes);
  }
  return file.read(kLengthBytes, length);
}

std::optional<std::vector<int64_t>> counts_at(const Json& object, const char* key) {
  if (!object.contains(key) || !object[key].is_array() || object[key].size() > kMaxRank) return std::nullopt;
  std::vector<int64_t> counts;
  for (const Json& item : object[key]) {
    if (!item.is_number_unsigned() || item.get<int64_t>() < 0) return std::nullopt;
    counts.push_back(item.get<int64_t>());
  }
  return counts;
}

Entry parse_entry(const std::string& name, const Json& fields, const std::string& origin) {
  const auto shape = counts_at(fields, "shape");
  const auto range = counts_at(fields, "data_offsets");
  if (!shape || !range || range->size() != 2 || !fields.contains("dtype") || !fields["dtype"].is_string()) {
    throw InputError("{}: is damaged: the header's entry for '{}' is malformed", origin, name);
  }
  const auto type_name = fields["dtype"].get<std::string>();
  const auto* const known = std::find(kTypeNames.begin(), kTypeNames.end(), type_name);
  if (known == kTypeNames.end()) {
    throw InputError("{}: '{}' has the type {}, which is not supported", origin, name, type_name);
  }
  Entry entry{name, static_cast<DType>(known - kTypeNames.begin()), *shape,
              static_cast<uint64_t>(range->front()), static_cast<uint64_t>(range->back())};
  if (entry.end < entry.begin || byte_count(entry.type, entry.shape) != entry.end - entry.begin) {
    throw InputError("{}: is damaged: the bytes of '{}' do not fit its shape {}", origin, name,
                     shape_text(*shape));
  }
  return entry;
}

std::map<std::string, std::string> parse_metadata(const Json& fields, const std::string& origin) {
  if (fields.is_null()) return {};
  if (!fields.is_object() || !std::all_of(fields.begin(), fields.end(), std::mem_fn(&Json::is_string))) {
    throw InputError("{}: is damaged: its metadata is not a table of strings", origin);
  }
  return fields.get<std::map<std::string, std::string>>();
}

// Tensors that tile the data cannot ask for more memory than the file has bytes.
void require_tiling(std::vector<Entry>& entries, uint64_t data_start, const InputFile& file) {
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      throw InputError("{}: is damaged: '{}' does not start where the tensor before it ends", file.name(),
                       entry.name);
    }
    end = entry.end;
  }
  if (data_start + end == file.size()) return;
  throw InputError("{}: is {}: it has {} bytes, and its header describes {}; copy or download it again",
                   file.name(), file.size() < data_start + end ? "truncated" : "damaged", file.size(),
                   data_start + end);
}

}  // namespace

TensorFile read_safetensors(const fs::path& path, const std::function<bool(const std::string&)>& wanted) {
  const InputFile file(path);
  const std::string text = read_header(file);
  const Json header = Json::parse(text, nullptr, false);
  if (!header.is_object()) throw InputError("{}: is damaged: its header is not valid JSON", file.name());

  // Other writers list a tensor's type first, or put blanks between the fields.
  TensorFile result{.is_foreign = text.find(R"(":{"data_offsets":[)") == std::string::npos};
  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.items()) {
    if (name == kMetadataKey) {
      result.metadata = parse_metadata(fields, file.name());
    } else {
      entries.push_back(parse_entry(name, fields, file.name()));
    }
  }
  const uint64_t data_start = kLengthBytes + text.size();
  require_tiling(entries, data_start, file);
  for (const Entry& entry : entries) {
    if (wanted && !wanted(entry.name)) continue;
    HostTensor& tensor = result.tensors[entry.name] = zero_tensor(entry.type, entry.shape);
    file.read_into(data_start + entry.begin, tensor.bytes.size(), tensor.bytes.data());
  }
  return result;
}

TensorFile read_safetensors_header(const fs::path& path) {
  return read_safetensors(path, [](const std::string& /*name*/) { return false; });
}

void write_safetensors(const fs::path& path, const std::map<std::string, const HostTensor*>& tensors,
                       const std::map<std::string, std::string>& metadata) {
  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  std::vector<const HostTensor*> order;
  uint64_t offset = 0;
  for (const size_t width : {8, 4, 2, 1}) {  // Widest first, which aligns every tensor.
    for (const auto& [name, tensor] : tensors) {
      if (element_size(tensor->type) != width) continue;
      if (byte_count(tensor->type, tensor->shape) != tensor->bytes.size()) {
        throw RunError("{}: the bytes of '{}' do not fit its shape", path.string(), name);
      }
      Json& fields = header[name];
      fields["dtype"] = kTypeNames.at(static_cast<size_t>(tensor->type));
      fields["shape"] = tensor->shape;
      fields["data_offsets"] = std::vector<uint64_t>{offset, offset + tensor->bytes.size()};
      offset += tensor->bytes.size();
      order.push_back(tensor);
    }
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.append((kLengthBytes - text.size() % kLengthBytes) % kLengthBytes, ' ');
  const uint64_t length = text.size();
  if (length > kMaxHeaderBytes) {
    throw RunError("{}: its header would be over the limit of {} bytes", path.string(), kMaxHeaderBytes);
  }
  AtomicFile file(path);
  file.write({reinterpret_cast<const char*>(&length), kLengthBytes});
  file.write(text);
  for (const HostTensor* tensor : order) file.write({tensor->values<char>().data(), tensor->bytes.size()});
  file.commit();
}

void write_safetensors(const fs::path& path, const TensorFile& file) {
  std::map<std::string, const HostTensor*> tensors;
  for (const auto& [name, tensor] : file.tensors) tensors[name] = &tensor;
  write_safetensors(path, tensors, file.metadata);
}

}  // namespace frcnn
