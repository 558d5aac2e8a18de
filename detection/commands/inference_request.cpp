#include "detection/commands/inference_request.h"

#include "common/log.h"
#include "common/require.h"
#include "common/text.h"

namespace frcnn {

void require_keys_of_inference(const std::vector<std::string>& overrides, const char* command) {
  for (const std::string& change : overrides) {
    const std::string section = split(change, '.').front();
    if (section != "input" && section != "test" && section != "cpu" && section != "gpu")
      throw InputError("'{}': `{}` can change only the keys under input, test, cpu and gpu", change, command);
  }
}

void check_min_score(std::optional<double> min_score, const Config& config) {
  if (!min_score) return;
  require_between("--min-score", *min_score, 0, 1);
  const float floor = config.test.detections.min_score;
  if (static_cast<float>(*min_score) >= floor) return;
  log_warning(
      "--min-score is {0:g}, but the model gives no detection up to its test.min_score of {1:g}; for those, "
      "add test.min_score={0:g}",
      *min_score, floor);
}

}  // namespace frcnn
