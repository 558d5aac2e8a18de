#include "detection/config/limits.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/text.h"

namespace frcnn {
namespace {

struct Limit {
  const char* key;
  int* value;
  int least_per_object;  // under which objects are lost; 0 for those of training, which lose none
  int ample_per_object;

  int ample(const Density& density) const {
    constexpr int kMultiple = 50;
    return std::min(kMaxFixedCount,
                    (density.most * ample_per_object + kMultiple - 1) / kMultiple * kMultiple);
  }
  bool binds(int objects) const { return objects * least_per_object > *value; }
};

std::array<Limit, 5> limits_of(Config& config) {
  return {{{"test.max_detections", &config.test.detections.max_detections, 1, 2},
           {"test.proposals.count", &config.test.proposals.count, kProposalsPerObject, 5},
           {"test.proposals.top_per_level", &config.test.proposals.top_per_level, kProposalsPerObject, 12},
           {"train.proposals.count", &config.train.proposals.count, 0, 5},
           {"train.proposals.top_per_level", &config.train.proposals.top_per_level, 0, 12}}};
}

}  // namespace

std::vector<std::string> fit_limits(Config& config, const Density& density,
                                    const std::set<std::string>& given) {
  const std::array limits = limits_of(config);
  // Where many images come near the limit on detections, one that has not been seen will pass it.
  const bool is_dense =
      limits.front().binds(2 * density.usual) ||
      std::ranges::any_of(limits, [&](const Limit& limit) { return limit.binds(density.most); });
  std::vector<std::string> changes;
  for (const Limit& limit : limits) {
    if (!is_dense || given.contains(limit.key) || *limit.value >= limit.ample(density)) continue;
    *limit.value = limit.ample(density);
    changes.push_back(fmt::format("{}={}", limit.key, *limit.value));
  }
  return changes;
}

std::string describe_low_limits(const Config& config, const Density& density) {
  Config copy = config;
  std::vector<std::string> low;
  std::vector<std::string> remedies;
  for (const Limit& limit : limits_of(copy)) {
    if (!limit.binds(density.most)) continue;
    low.push_back(fmt::format("{}={}", limit.key, *limit.value));
    remedies.push_back(fmt::format("{}={}", limit.key, limit.ample(density)));
  }
  if (low.empty()) return {};
  const bool needs_tiles = density.most * kProposalsPerObject > kMaxFixedCount;
  return fmt::format("the densest {} has {} objects, too many for {}; set {}",
                     config.input.tile > 0 ? "tile" : "image", density.most, join(low, " and "),
                     needs_tiles ? "input.tile to a size that holds fewer" : join(remedies, " "));
}

void keep_higher_limits(Config& config, const TestOptions& model) {
  // Only a model that was fitted to dense data has more detections; its proposals are otherwise its recipe's.
  if (model.detections.max_detections <= config.test.detections.max_detections) return;
  Config trained{.test = model};
  const std::array own = limits_of(config), other = limits_of(trained);
  for (size_t index = 0; index < own.size(); ++index) {
    if (own[index].least_per_object > 0) *own[index].value = std::max(*own[index].value, *other[index].value);
  }
}

}  // namespace frcnn
