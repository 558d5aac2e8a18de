#include "detection/doctor/first_use.h"

#include <algorithm>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "detection/device/device.h"
#include "detection/doctor/checks.h"
#include "detection/doctor/system.h"
#include "detection/io/download.h"

namespace frcnn {
namespace {

constexpr uint64_t kMaxRecordBytes = 1 << 16;

// Changes with the program, the GPU's model, the driver and the libraries.
std::string identity_of(c10::Device gpu) {
  const SystemReport system = describe_system();
  const fs::path program = "/proc/self/exe";
  std::string identity = fmt::format("{} {} {}\n{}\n{}\n", system.build, fs::file_size(program),
                                     fs::last_write_time(program).time_since_epoch().count(), system.driver,
                                     system.gpus.at(gpu.index()));
  std::error_code ignored;
  for (const fs::path library : system.libraries)
    identity += fmt::format("{} {}\n", library.filename().string(), fs::file_size(library, ignored));
  return identity;
}

// It holds the identity, and then the key of each fast path that failed.
fs::path record_of(const std::string& identity) {
  return cache_folder() / "checked" / fmt::format("{:016x}", std::hash<std::string>()(identity));
}

bool recall(const fs::path& record, const std::string& identity) {
  std::error_code ignored;
  if (!fs::is_regular_file(record, ignored)) return false;
  const std::string text = read_file(record, kMaxRecordBytes);
  if (!text.starts_with(identity)) return false;
  const std::vector<std::string> failed = split(text.substr(identity.size()), '\n');
  for (const FastPath path : kFastPaths) {
    if (std::ranges::count(failed, key_of(path)) > 0)
      give_up(path,
              fmt::format("the check of values failed for it; delete {} to check again", record.string()));
  }
  return true;
}

void remember(const fs::path& record, std::string text, const std::vector<CheckResult>& results) {
  for (const CheckResult& result : results) {
    if (result.path && !result.problem.empty()) text += key_of(*result.path) + "\n";
  }
  try {
    write_file(record, text);
  } catch (const std::exception& error) {
    log_warning("the check will run again next time, unless XDG_CACHE_HOME is writable: {}", error.what());
  }
}

}  // namespace

void check_before_first_use(const std::string& device) {
  const c10::Device gpu = parse_device(device);
  if (gpu.is_cpu() || first_variable({"FRCNN_SELF_CHECK"}) == "0") return;
  const std::string identity = identity_of(gpu);
  const fs::path record = record_of(identity);
  if (recall(record, identity)) return;

  log_info("checking the values of {} against the CPU's, once for this build and driver", gpu.str());
  const std::vector<CheckResult> results = check_values({gpu});
  for (const CheckResult& result : results) {
    if (!result.is_fatal()) continue;
    throw RunError(
        "{} fails the check '{}': {}\n`frcnn doctor` tells more. Use --device cpu, or skip the check with "
        "FRCNN_SELF_CHECK=0.",
        gpu.str(), result.name, result.problem);
  }
  free_library_workspaces(gpu);
  remember(record, identity, results);
}

}  // namespace frcnn
