#include "detection/io/torch_file.h"

#include <zip.h>

#include <algorithm>
#include <cstring>

#include "common/error.h"
#include "detection/io/state_dict.h"

namespace frcnn {
namespace {

constexpr uint64_t kMaxPickleBytes = 16 << 20;
constexpr uint64_t kMaxPlainPickleBytes = uint64_t{2} << 30;
constexpr time_t kEntryTime = 946'728'000;  // Any fixed time makes the same entries give the same bytes.
constexpr std::string_view kZipMagic = "PK\3\4";
constexpr std::string_view kLegacyMagic =
    "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";  // a pickled integer

class ZipReader {
 public:
  explicit ZipReader(const fs::path& path)
      : origin_(path.string()), archive_(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
    if (!archive_)
      throw InputError("{}: is a truncated or damaged zip archive; copy or download it again", origin_);
  }

  std::string first_name() const {
    const char* const name = zip_get_name(archive_.get(), 0, 0);
    return name == nullptr ? "" : name;
  }

  // Unpacked; nothing if the entry is absent.
  std::optional<uint64_t> size_of(const std::string& name) const {
    zip_stat_t status;
    if (zip_stat(archive_.get(), name.c_str(), 0, &status) != 0) return std::nullopt;
    return status.size;
  }

  std::string read(const std::string& name, uint64_t max_bytes) const {
    const std::optional<uint64_t> size = size_of(name);
    if (!size) throw InputError("{}: is damaged, or not from torch.save: it lacks '{}'", origin_, name);
    if (*size > max_bytes) {
      throw InputError("{}: its '{}' has {} bytes, and the limit is {}", origin_, name, *size, max_bytes);
    }
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> entry(zip_fopen(archive_.get(), name.c_str(), 0),
                                                                   zip_fclose);
    std::string bytes(*size, '\0');
    char extra = 0;  // The CRC is checked on reading past the end.
    if (!entry || zip_fread(entry.get(), bytes.data(), *size) != std::ssize(bytes) ||
        zip_fread(entry.get(), &extra, 1) != 0) {
      throw InputError("{}: is damaged in '{}'; copy or download it again", origin_, name);
    }
    return bytes;
  }

 private:
  std::string origin_;
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive_;
};

struct ZipEntry {
  std::string name;
  std::string_view bytes;
};

bool add_entry(zip_t* archive, const ZipEntry& entry) {
  zip_source_t* const source = zip_source_buffer(archive, entry.bytes.data(), entry.bytes.size(), 0);
  const zip_int64_t index = source == nullptr ? -1 : zip_file_add(archive, entry.name.c_str(), source, 0);
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_mtime(archive, index, kEntryTime, 0) == 0;
}

bool pack(const std::vector<ZipEntry>& entries, zip_source_t* memory) {
  zip_t* const archive = zip_open_from_source(memory, ZIP_TRUNCATE, nullptr);
  if (archive == nullptr) return false;
  zip_source_keep(memory);  // The archive has taken the caller's reference.
  bool packed = true;
  for (const ZipEntry& entry : entries) packed = packed && add_entry(archive, entry);
  if (packed && zip_close(archive) == 0) return true;
  zip_discard(archive);
  return false;
}

// Atomic and uncompressed.
void write_zip(const fs::path& path, const std::vector<ZipEntry>& entries) {
  AtomicFile file(path);
  const std::unique_ptr<zip_source_t, decltype(&zip_source_free)> memory(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  if (!memory || !pack(entries, memory.get()) || zip_source_open(memory.get()) != 0) {
    throw RunError("{}: the archive cannot be assembled in memory", path.string());
  }
  std::string chunk(1 << 20, '\0');
  while (const zip_int64_t count = zip_source_read(memory.get(), chunk.data(), chunk.size())) {
    if (count < 0) throw RunError("{}: the archive cannot be read back from memory", path.string());
    file.write({chunk.data(), static_cast<size_t>(count)});
  }
  file.commit();
}

// Shared storages, strides of zero and compression all let a small file describe huge tensors.
class Budget {
 public:
  explicit Budget(const InputFile& file) : file_(file), left_(8 * file.size() + (1 << 20)) {}

  uint64_t spend(std::optional<uint64_t> bytes) {
    if (!bytes || *bytes > left_) {
      throw InputError("{}: is damaged: its tensors would take many times the size of the file",
                       file_.name());
    }
    left_ -= *bytes;
    return *bytes;
  }

 private:
  const InputFile& file_;
  uint64_t left_;
};

bool lies_within(const TensorView& view, int64_t storage_elements) {
  int64_t room = storage_elements - 1 - view.offset;
  for (size_t axis = 0; axis < view.shape.size() && room >= 0; ++axis) {
    const int64_t steps = view.shape[axis] - 1;
    if (steps > 0 && view.strides[axis] > room / steps) return false;
    room -= steps * view.strides[axis];
  }
  return room >= 0;
}

// Copies the elements of `view` in row-major order, in the longest runs that are contiguous.
void gather(const TensorView& view, const std::string& storage, std::span<std::byte> out) {
  const size_t width = element_size(view.storage.type);
  size_t outer_axes = view.shape.size();
  int64_t run = 1;
  while (outer_axes > 0 && (view.strides[outer_axes - 1] == run || view.shape[outer_axes - 1] == 1)) {
    run *= view.shape[--outer_axes];
  }
  const size_t run_bytes = run * width;
  for (size_t index = 0; index < out.size() / run_bytes; ++index) {
    int64_t source = view.offset;
    auto rest = static_cast<int64_t>(index);
    for (size_t axis = outer_axes; axis-- > 0; rest /= view.shape[axis]) {
      source += rest % view.shape[axis] * view.strides[axis];
    }
    std::memcpy(&out[index * run_bytes], &storage[source * width], run_bytes);
  }
}

using StorageReader = std::function<std::string(const std::string& key, Budget&)>;

TensorMap load_tensors(const Pickle& pickle, const InputFile& file, const StorageReader& read_storage) {
  Budget budget(file);
  std::map<std::string, std::string> storages;
  TensorMap tensors;
  for (const auto& [name, view] : find_state_dict(pickle, file.name())) {
    budget.spend(byte_count(view.storage.type, view.shape));
    HostTensor& tensor = tensors[name] = zero_tensor(view.storage.type, view.shape);
    if (tensor.bytes.empty()) continue;
    const std::string& key = view.storage.key;
    if (!storages.contains(key)) {
      const int in_pickle = view.storage.in_pickle;
      storages[key] = in_pickle < 0 ? read_storage(key, budget) : bytes_in_pickle(pickle, in_pickle);
      if (in_pickle >= 0) budget.spend(storages[key].size());
    }
    if (!lies_within(view, static_cast<int64_t>(storages[key].size() / element_size(tensor.type)))) {
      throw InputError("{}: is damaged: '{}' reaches past the end of its storage", file.name(), name);
    }
    gather(view, storages[key], tensor.bytes);
  }
  return tensors;
}

// One folder that holds data.pkl, and data/KEY for each storage.
TensorMap read_zip_format(const InputFile& file) {
  const ZipReader zip(file.name());
  const std::string first = zip.first_name();
  const std::string folder = first.substr(0, first.find('/') + 1);
  if (zip.size_of(folder + "byteorder") && zip.read(folder + "byteorder", 16) != "little") {
    throw InputError("{}: was saved on a big-endian machine, which is not supported", file.name());
  }
  const std::string pickled = zip.read(folder + "data.pkl", kMaxPickleBytes);
  std::string_view rest = pickled;
  return load_tensors(parse_pickle(rest, file.name()), file, [&](const std::string& key, Budget& budget) {
    const std::string name = folder + "data/" + key;
    return zip.read(name, budget.spend(zip.size_of(name).value_or(0)));
  });
}

// Five pickles (magic, version, system, contents, the storages' keys), then each storage after its length.
TensorMap read_legacy_format(const InputFile& file) {
  const std::string head = file.head(kMaxPickleBytes);
  std::string_view rest = head;
  for (int skipped = 0; skipped < 3; ++skipped) parse_pickle(rest, file.name());
  const Pickle contents = parse_pickle(rest, file.name());
  const Pickle keys = parse_pickle(rest, file.name());
  const std::map<std::string, DType> types = list_storages(contents, file.name());

  struct Extent {
    uint64_t offset;
    uint64_t bytes;
  };
  std::map<std::string, Extent> extents;
  uint64_t offset = head.size() - rest.size();
  for (const int index : keys[keys.root].items) {
    const auto type = types.find(keys[index].text);
    int64_t elements = 0;
    file.read_into(offset, sizeof(elements), &elements);
    const auto bytes = type == types.end() ? std::nullopt : byte_count(type->second, {elements});
    if (!bytes) throw InputError("{}: is damaged: its storages do not fit its tensors", file.name());
    extents[type->first] = {offset + sizeof(elements), *bytes};
    offset += sizeof(elements) + *bytes;
  }
  file.require_range(offset, 0);  // Notices a truncation even in storages that are not needed.
  return load_tensors(contents, file, [&](const std::string& key, Budget& budget) {
    return file.read(extents[key].offset, budget.spend(extents[key].bytes));
  });
}

// One pickle of arrays, as in detectron2's model zoo.
TensorMap read_plain_pickle(const InputFile& file) {
  const Pickle pickle = [&] {
    const std::string bytes = read_file(file.name(), kMaxPlainPickleBytes);
    std::string_view rest = bytes;
    return parse_pickle(rest, file.name());
  }();
  return load_tensors(pickle, file, [&](const std::string& /*key*/, Budget& /*budget*/) -> std::string {
    throw InputError("{}: is damaged: it names storages, but has none", file.name());
  });
}

bool is_zip_format(const InputFile& file) { return file.head(kZipMagic.size()) == kZipMagic; }

bool is_legacy_format(const InputFile& file) { return file.head(32).find(kLegacyMagic) != std::string::npos; }

}  // namespace

bool is_torch_file(const fs::path& path) {
  const InputFile file(path);
  const bool is_named_so =
      path.extension() == ".pth" || path.extension() == ".pt" || path.extension() == ".pkl";
  const bool is_safetensors = file.head(9).ends_with(std::string_view("\0{", 2));
  return is_zip_format(file) || is_legacy_format(file) || (is_named_so && !is_safetensors);
}

TensorMap read_torch_file(const fs::path& path) {
  const InputFile file(path);
  if (is_zip_format(file)) return read_zip_format(file);
  if (is_legacy_format(file)) return read_legacy_format(file);
  if (file.head(1) == "\x80") return read_plain_pickle(file);
  throw InputError("{}: is not in torch.save's zip or pickle format; if PyTorch loads it, save it again",
                   file.name());
}

void write_torch_file(const fs::path& path, const TensorMap& tensors) {
  const std::string pickled = pickle_state_dict(tensors);
  std::vector<ZipEntry> entries{
      {"archive/data.pkl", pickled}, {"archive/byteorder", "little"}, {"archive/version", "3\n"}};
  int key = 0;
  for (const auto& [name, tensor] : tensors) {
    entries.push_back(
        {fmt::format("archive/data/{}", key++), {tensor.values<char>().data(), tensor.bytes.size()}});
  }
  write_zip(path, entries);
}

}  // namespace frcnn
