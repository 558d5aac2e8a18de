#include "detection/io/state_dict.h"

#include <algorithm>
#include <array>
#include <limits>

#include "common/error.h"
#include "common/text.h"

namespace frcnn {
namespace {

using Kind = PickleValue::Kind;

constexpr size_t kMaxRank = 8;
constexpr size_t kMaxNameBytes = 1024;
constexpr size_t kMaxEntries = 100'000;
// In the order of DType.
constexpr std::array kStorageNames{"DoubleStorage", "FloatStorage", "HalfStorage",  "BFloat16Storage",
                                   "LongStorage",   "IntStorage",   "ShortStorage", "CharStorage",
                                   "ByteStorage",   "BoolStorage"};
// Likewise; NumPy has no bfloat16.
constexpr std::array kArrayTypes{"f8", "f4", "f2", "", "i8", "i4", "i2", "i1", "u1", "b1"};

class Interpreter {
 public:
  Interpreter(const Pickle& pickle, const std::string& origin) : pickle_(pickle), origin_(origin) {}

  // Empty unless the value is a dict or an OrderedDict. Keys that are not text are left out.
  std::map<std::string, int> entries(int index) const {
    const PickleValue& value = pickle_[index];
    const bool ordered = callee(index) == "collections.OrderedDict";
    if (value.kind != Kind::kDict && !ordered) return {};
    std::map<std::string, int> found;
    const auto add = [&](const std::vector<int>& items) {
      require(found.size() + items.size() / 2 <= kMaxEntries);
      for (size_t at = 0; at + 1 < items.size(); at += 2) {
        if (pickle_[items[at]].kind == Kind::kText) found[name(items[at])] = items[at + 1];
      }
    };
    add(value.items);
    if (ordered && !arguments(index).empty()) {  // Python 2 passes a list of pairs.
      for (const int pair : pickle_[arguments(index).front()].items) {
        if (pickle_[pair].items.size() == 2) add(pickle_[pair].items);
      }
    }
    return found;
  }

  std::optional<TensorView> tensor(int index) const {
    if (callee(index).starts_with("torch._utils._rebuild_parameter")) {
      require(!arguments(index).empty());
      index = arguments(index).front();
    }
    if (callee(index) != "torch._utils._rebuild_tensor_v2" &&
        callee(index) != "torch._utils._rebuild_tensor") {
      return std::nullopt;
    }
    const std::vector<int>& parts = arguments(index);
    require(parts.size() >= 4);
    TensorView view{storage(parts[0]), count(parts[1]), counts(parts[2]), counts(parts[3])};
    require(view.shape.size() == view.strides.size());
    return view;
  }

  // Up to protocol 4 an array has the state (version, shape, type, is_fortran, bytes). From 5 on it is a call
  // with (bytes, type, shape, order). Nothing for an array of another type than a tensor's.
  std::optional<TensorView> array(int index) const {
    if (!callee(index).starts_with("numpy.")) return std::nullopt;
    if (callee(index).ends_with(".multiarray._reconstruct")) {
      const std::vector<int>& parts = state(index);
      require(parts.size() == 5);
      return array_view(parts[4], parts[2], parts[1], pickle_[parts[3]].number != 0);
    }
    if (!callee(index).ends_with(".numeric._frombuffer")) return std::nullopt;
    const std::vector<int>& parts = arguments(index);
    require(parts.size() == 4);
    return array_view(parts[0], parts[1], parts[2], name(parts[3]) == "F");
  }

  // ("storage", type, key, device, elements), and in the legacy format a sixth part for a view of a storage.
  StorageInfo storage(int index) const {
    require(pickle_[index].kind == Kind::kStorage && arguments(index).size() >= 5);
    const std::vector<int>& parts = arguments(index);
    require(parts.size() == 5 || pickle_[parts[5]].kind == Kind::kOther);
    const std::string& type = name(parts[1]);
    const auto* const known =
        std::find(kStorageNames.begin(), kStorageNames.end(), type.substr(type.rfind('.') + 1));
    if (known == kStorageNames.end())
      throw InputError("{}: holds a '{}', which is not supported", origin_, type);
    return {name(parts[2]), static_cast<DType>(known - kStorageNames.begin())};
  }

 private:
  void require(bool condition) const {
    if (!condition) throw InputError("{}: is damaged: its pickle holds a malformed tensor or dict", origin_);
  }

  std::optional<TensorView> array_view(int bytes, int type, int shape, bool is_fortran) const {
    require(callee(type) == "numpy.dtype" && !arguments(type).empty() && state(type).size() >= 2);
    const auto* const known =
        std::find(kArrayTypes.begin(), kArrayTypes.end(), name(arguments(type).front()));
    if (known == kArrayTypes.end() || name(state(type)[1]) == ">") return std::nullopt;
    TensorView view{
        StorageInfo{std::to_string(bytes), static_cast<DType>(known - kArrayTypes.begin()), bytes}, 0,
        counts(shape)};
    require(byte_count(view.storage.type, view.shape).has_value());
    const size_t rank = view.shape.size();
    view.strides.resize(rank);
    int64_t stride = 1;
    for (size_t turn = 0; turn < rank; ++turn) {
      const size_t axis = is_fortran ? turn : rank - 1 - turn;
      view.strides[axis] = stride;
      stride *= view.shape[axis];
    }
    return view;
  }

  const std::vector<int>& state(int index) const {
    require(pickle_[index].state >= 0);
    return pickle_[pickle_[index].state].items;
  }

  std::string_view callee(int index) const {
    if (pickle_[index].kind != Kind::kCall) return {};
    return pickle_[pickle_[index].callee].text;
  }

  const std::vector<int>& arguments(int index) const { return pickle_[pickle_[index].arguments].items; }

  const std::string& name(int index) const {
    require(pickle_[index].text.size() <= kMaxNameBytes);
    return pickle_[index].text;
  }

  int64_t count(int index) const {
    require(pickle_[index].kind == Kind::kInteger && pickle_[index].number >= 0);
    return pickle_[index].number;
  }

  std::vector<int64_t> counts(int index) const {
    require(pickle_[index].kind == Kind::kSequence && pickle_[index].items.size() <= kMaxRank);
    std::vector<int64_t> numbers;
    for (const int item : pickle_[index].items) numbers.push_back(count(item));
    return numbers;
  }

  const Pickle& pickle_;
  const std::string& origin_;
};

// pickle.cpp names the opcodes.
std::string pickled_integer(int64_t number) {
  const bool fits = number <= std::numeric_limits<int32_t>::max();
  return (fits ? "J" : "\x8a\x08") + std::string(reinterpret_cast<const char*>(&number), fits ? 4 : 8);
}

std::string pickled_text(const std::string& text) {
  const auto length = static_cast<uint32_t>(text.size());
  return "X" + std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text;
}

std::string pickled_tuple(const std::vector<int64_t>& numbers) {
  std::string bytes = "(";
  for (const int64_t number : numbers) bytes += pickled_integer(number);
  return bytes + "t";
}

std::string pickled_tensor(const HostTensor& tensor, const std::string& key) {
  std::vector<int64_t> strides(tensor.shape.size());
  int64_t elements = 1;
  for (size_t axis = strides.size(); axis-- > 0;) {
    strides[axis] = elements;
    elements *= tensor.shape[axis];
  }
  const std::string storage = fmt::format("({}ctorch\n{}\n{}{}{}tQ", pickled_text("storage"),
                                          kStorageNames.at(static_cast<size_t>(tensor.type)),
                                          pickled_text(key), pickled_text("cpu"), pickled_integer(elements));
  const std::string no_gradient_and_no_hooks = std::string("\x89") + "ccollections\nOrderedDict\n)R";
  return "ctorch._utils\n_rebuild_tensor_v2\n(" + storage + pickled_integer(0) + pickled_tuple(tensor.shape) +
         pickled_tuple(strides) + no_gradient_and_no_hooks + "tR";
}

}  // namespace

std::map<std::string, TensorView> find_state_dict(const Pickle& pickle, const std::string& origin) {
  const Interpreter interpreter(pickle, origin);
  std::map<std::string, int> entries = interpreter.entries(pickle.root);
  for (const char* key : {"model", "state_dict", "model_state_dict"}) {
    if (!entries.contains(key)) continue;
    if (auto inner = interpreter.entries(entries[key]); !inner.empty()) {
      entries = std::move(inner);
      break;
    }
  }
  std::map<std::string, TensorView> views;
  for (const auto read : {&Interpreter::tensor, &Interpreter::array}) {
    for (const auto& [name, index] : entries) {
      if (std::optional<TensorView> view = (interpreter.*read)(index)) views[name] = std::move(*view);
    }
    if (!views.empty()) break;
  }
  if (views.empty()) {
    throw InputError(
        "{}: holds no state dict, whole or under 'model'; write one with torch.save(model.state_dict(), "
        "FILE)",
        origin);
  }
  return views;
}

// Protocol 2 has no bytes, so Python 3 writes them as a call that encodes a text as Latin-1.
std::string bytes_in_pickle(const Pickle& pickle, int index) {
  const PickleValue& value = pickle[index];
  if (value.kind != Kind::kCall || pickle[value.arguments].items.empty()) return value.text;
  std::string bytes;
  for_each_code_point(pickle[pickle[value.arguments].items.front()].text,
                      [&](int32_t code, std::string_view /*utf8*/) { bytes += static_cast<char>(code); });
  return bytes;
}

std::map<std::string, DType> list_storages(const Pickle& pickle, const std::string& origin) {
  const Interpreter interpreter(pickle, origin);
  std::map<std::string, DType> types;
  for (int index = 0; index < std::ssize(pickle.values); ++index) {
    if (pickle[index].kind != Kind::kStorage) continue;
    const StorageInfo storage = interpreter.storage(index);
    types[storage.key] = storage.type;
  }
  return types;
}

std::string pickle_state_dict(const TensorMap& tensors) {
  std::string bytes = "\x80\x02}(";
  int key = 0;
  for (const auto& [name, tensor] : tensors)
    bytes += pickled_text(name) + pickled_tensor(tensor, std::to_string(key++));
  return bytes + "u.";
}

}  // namespace frcnn
