#include "detection/io/hub.h"

#include <algorithm>
#include <cctype>
#include <fstream>

#include "common/error.h"
#include "common/text.h"
#include "detection/io/cache.h"
#include "detection/io/download.h"

namespace frcnn {
namespace {

constexpr const char* kWeightsName = "model.safetensors";
// Our downloads have a snapshot of their own, so the hub's tools can list and delete them, and their records
// stay untouched.
constexpr const char* kOwnSnapshot = "frcnn";

bool is_hub_word(const std::string& word) {
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  return !word.empty() && word.size() <= 96 && word.front() != '.' && std::ranges::all_of(word, allowed);
}

struct HubId {
  std::string repository;  // OWNER/NAME
  std::string revision;    // a branch, a tag or a commit

  static HubId parse(const std::string& text) {
    const size_t at = text.find('@');
    return {text.substr(0, at), at == std::string::npos ? "main" : text.substr(at + 1)};
  }

  std::string own_snapshot() const {
    return revision == "main" ? kOwnSnapshot : fmt::format("{}-{}", kOwnSnapshot, escape_for_url(revision));
  }
};

// No shell has expanded the ~ of a Dockerfile's ENV, or of a quoted value.
fs::path path_in(std::initializer_list<const char*> variables) {
  const std::string path = first_variable(variables);
  return path == "~" || path.starts_with("~/") ? first_variable({"HOME"}) + path.substr(1) : path;
}

fs::path home_folder() {
  if (fs::path home = path_in({"HF_HOME"}); !home.empty()) return home;
  if (const fs::path caches = path_in({"XDG_CACHE_HOME"}); !caches.empty()) return caches / "huggingface";
  const fs::path home = first_variable({"HOME"});
  return home.empty() ? home : home / ".cache/huggingface";
}

fs::path hub_cache_folder() {
  if (fs::path cache = path_in({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}); !cache.empty()) return cache;
  if (home_folder().empty()) throw InputError("there is no folder to cache it in; set HF_HOME");
  return home_folder() / "hub";
}

bool is_set(const char* variable) {
  const std::string value = lower_case(first_variable({variable}));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

// `hf auth login` leaves it in a file.
std::string find_token() {
  if (is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  std::string token = first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  fs::path file = path_in({"HF_TOKEN_PATH"});
  if (file.empty() && !home_folder().empty()) file = home_folder() / "token";
  if (trim(token).empty()) std::ifstream(file) >> token;
  return std::string(trim(token));
}

// Where the hub's own client would have put it.
std::vector<fs::path> copies_of_the_client(const fs::path& repository, const HubId& id) {
  std::error_code error;
  std::vector copies{repository / "snapshots" / id.revision / kWeightsName};
  if (const fs::path reference = repository / "refs" / id.revision; fs::is_regular_file(reference, error))
    copies.push_back(repository / "snapshots" / trim(read_file(reference, 1024)) / kWeightsName);
  return copies;
}

std::string weights_url(const HubId& id) {
  std::string endpoint = first_variable({"HF_ENDPOINT"});
  if (endpoint.empty()) endpoint = "https://huggingface.co";
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return fmt::format("{}/{}/resolve/{}/{}", endpoint, id.repository, escape_for_url(id.revision),
                     kWeightsName);
}

}  // namespace

bool is_hub_id(const std::string& text) {
  const std::string extension = lower_case(fs::path(text).extension().string());
  for (const char* known : {".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".pkl", ".onnx"}) {
    if (extension == known) return false;
  }
  const HubId id = HubId::parse(text);
  const std::vector<std::string> words = split(id.repository, '/');
  return words.size() == 2 && std::ranges::all_of(words, is_hub_word) &&
         std::ranges::all_of(split(id.revision, '/'), is_hub_word);
}

CachedFile fetch_hub_weights(const std::string& text) {
  const HubId id = HubId::parse(text);
  const fs::path cache = hub_cache_folder();
  const std::string repository = "models--" + join(split(id.repository, '/'), "--");
  const CacheEntry entry{.target = cache / repository / "snapshots" / id.own_snapshot() / kWeightsName,
                         .other_copies = copies_of_the_client(cache / repository, id),
                         .staging_folder = cache / ".locks" / repository,
                         .remedy = "set HF_HOME to a writable folder"};
  if (!is_set("HF_HUB_OFFLINE"))
    return fetch_once(entry,
                      [&](const fs::path& staged) { download(weights_url(id), find_token(), staged); });
  if (const auto cached = usable_copy(entry)) return *cached;
  throw InputError("{} has no copy that opens, and HF_HUB_OFFLINE is set", cache.string());
}

}  // namespace frcnn
