#include "detection/io/model_source.h"

#include <algorithm>
#include <regex>
#include <utility>

#include "common/error.h"
#include "common/text.h"
#include "common/url.h"
#include "data/files/listing.h"
#include "detection/io/cache.h"
#include "detection/io/download.h"
#include "detection/io/hub.h"
#include "detection/io/sha256.h"
#include "detection/io/torchvision.h"

namespace frcnn {

struct CocoWeights {
  const char* name;
  const char* url;
  const char* mirror_variable;
  bool has_masks;
};

namespace {

constexpr std::array kCocoWeights{
    CocoWeights{"coco", "https://download.pytorch.org/models/fasterrcnn_resnet50_fpn_v2_coco-dd69338a.pth",
                "FRCNN_COCO_URL", false},
    CocoWeights{"coco-masks",
                "https://download.pytorch.org/models/maskrcnn_resnet50_fpn_v2_coco-73cbd019.pth",
                "FRCNN_COCO_MASKS_URL", true}};
constexpr size_t kLongestName = 200;

bool is_url(const std::string& text) { return text.starts_with("https://") || text.starts_with("http://"); }

// How the file's SHA-256 must begin: as the fragment says, or as the name ends by PyTorch's custom. Digits
// alone are more likely a date.
std::string expected_digest(const std::string& url, const std::string& name) {
  std::smatch found;
  if (const size_t hash = url.find('#'); hash != std::string::npos) {
    const std::string fragment = lower_case(url.substr(hash, kLongestName));
    if (std::regex_match(fragment, found, std::regex("#sha256=([0-9a-f]{8,64})"))) return found[1];
    throw InputError("it can only end in #sha256= and 8 to 64 hexadecimal digits");
  }
  return std::regex_search(name, found, std::regex(R"(-(?=\d*[a-f])([0-9a-f]{8,64})\.pth$)")) ? found.str(1)
                                                                                              : "";
}

CachedFile fetch_url(const std::string& url) {
  if (has_hidden_query(url))
    throw InputError("its query may have held a token, and so was not saved; give the whole URL again");
  std::string name = file_name_in(url);
  if (name.empty() || name.starts_with('.') || name.size() > kLongestName) name = "model";
  const fs::path folder = cache_folder() / "downloads";
  return fetch_once({.target = folder / Sha256().add(without_login(url)).hex().substr(0, 16) / name,
                     .staging_folder = folder,
                     .remedy = "set XDG_CACHE_HOME to a writable folder",
                     .digest = expected_digest(url, name)},
                    [&](const fs::path& staged) { download(url, "", staged); });
}

template <typename Fetch>
ModelSource fetched(const std::string& subject, const CocoWeights* coco, const Fetch& fetch) {
  try {
    const CachedFile copy = fetch();
    return {copy.path, true, coco, copy.model};
  } catch (const InputError& error) {
    throw InputError("{} cannot be fetched: {}", subject, error.what());
  } catch (const RunError& error) {
    throw RunError("{} cannot be fetched: {}", subject, error.what());
  }
}

}  // namespace

ModelSource ModelSource::find(const std::string& name, const char* role) {
  std::error_code ignored;
  // Users of COCO have a folder of that name.
  const auto* const coco = std::ranges::find(kCocoWeights, name, &CocoWeights::name);
  const bool is_coco = coco != kCocoWeights.end() && !is_file(name);
  if (!is_coco && fs::exists(name, ignored)) return {name};
  const std::string shown = without_credentials(name);
  if (is_coco || is_url(name)) {
    std::string url = is_coco ? first_variable({coco->mirror_variable}) : name;
    if (url.empty()) url = coco->url;
    return fetched(fmt::format("{}: {}", role, shown), is_coco ? coco : nullptr,
                   [&] { return fetch_url(url); });
  }
  const std::string no_file = fmt::format("{}: there is no file '{}'", role, shown);
  if (!is_hub_id(name))
    throw InputError("{}, nor is that a URL, a Hugging Face id (OWNER/NAME), `coco` or `coco-masks`",
                     no_file);
  return fetched(no_file + ", and as a Hugging Face id it", nullptr, [&] { return fetch_hub_weights(name); });
}

bool ModelSource::holds_model() const { return coco != nullptr || frcnn::holds_model(file); }

Model ModelSource::read() const {
  if (coco != nullptr) return import_coco_detector(file, coco->has_masks);
  return opened ? std::move(*std::exchange(opened, nullptr)) : read_model(file);
}

}  // namespace frcnn
