#include "detection/doctor/first_use.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "common/environment.h"
#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "data/files/module.h"
#include "detection/doctor/small_model.h"
#include "detection/doctor/system.h"

namespace frcnn {
namespace {

constexpr uint64_t kMaxRecordBytes = 1 << 16;

// Changes with the build, what is checked, the GPU's model, the driver and the libraries.
std::string identity_of(const Subject& subject) {
  const SystemReport system = describe_system();
  const fs::path file = own_file();
  std::error_code ignored;
  std::string identity = fmt::format("{} {} {} {}\n{}\n{}\n", system.build, fs::file_size(file, ignored),
                                     fs::last_write_time(file, ignored).time_since_epoch().count(),
                                     subject.step != nullptr ? "training"
                                     : subject.may_capture   ? "inference"
                                                             : "eager inference",
                                     system.driver, system.gpus.at(subject.device.index()));
  for (const fs::path library : system.libraries)
    identity += fmt::format("{} {}\n", library.filename().string(), fs::file_size(library, ignored));
  return identity;
}

// It holds the identity, and then the key of each fast path that failed.
fs::path record_of(const std::string& identity) {
  return cache_folder() / "checked" / fmt::format("{:016x}", std::hash<std::string>()(identity));
}

std::string read_record(const fs::path& record) {
  try {
    return read_file(record, kMaxRecordBytes);
  } catch (const std::exception&) {
    return {};  // It is missing, or another user's.
  }
}

bool recall(const std::string& text, const std::string& identity, const FailedPaths& failed) {
  if (!text.starts_with(identity)) return false;
  const std::vector<std::string> keys = split(text.substr(identity.size()), '\n');
  for (const FastPath path : kFastPaths) {
    if (std::ranges::count(keys, key_of(path)) == 0) continue;
    failed.give_up(path, fmt::format("the check of values failed for it; delete {} to check again",
                                     record_of(identity).string()));
  }
  return true;
}

void write_record(const fs::path& record, const std::string& text) {
  try {
    write_file(record, text);
  } catch (const std::exception& error) {
    log_warning("the check will run again next time, unless XDG_CACHE_HOME is writable: {}", error.what());
  }
}

// The checks of one GPU in this process, which may be unable to write a record.
struct CheckedGpu {
  std::mutex mutex;
  std::map<std::string, std::string> records;  // by identity
};

void check_before_first_use(const Subject& subject, bool owns_process = false) {
  const c10::Device gpu = subject.device;
  if (gpu.is_cpu() || first_variable({"FRCNN_SELF_CHECK"}) == "0") return;
  static std::array<CheckedGpu, 1 + std::numeric_limits<c10::DeviceIndex>::max()> gpus;
  CheckedGpu& checked = gpus.at(gpu.index());
  const std::lock_guard lock(checked.mutex);
  const std::string identity = identity_of(subject);
  std::string& record = checked.records[identity];
  if (record.empty()) record = read_record(record_of(identity));
  if (recall(record, identity, subject.failed)) return;

  log_info("checking the values of {} against the CPU's, once for this build and driver", gpu.str());
  const std::vector<CheckResult> results = check_values(subject);
  for (const CheckResult& result : results) {
    if (!result.is_fatal()) continue;
    throw RunError(
        "{} fails the check '{}': {}\n`frcnn doctor` tells more. Use --device cpu, or skip the check with "
        "FRCNN_SELF_CHECK=0.",
        gpu.str(), result.name, result.problem);
  }
  record = identity;
  for (const CheckResult& result : results) {
    if (result.path && result.has_failed()) record += key_of(*result.path) + "\n";
  }
  if (const auto unchecked = std::ranges::find_if(results, &CheckResult::lacks_reference);
      unchecked != results.end()) {
    log_warning("going on without the check '{}', since {}", unchecked->name, unchecked->problem);
  } else if (owns_process || std::ranges::none_of(results, &CheckResult::has_failed)) {
    // In a library, the host's other threads can be why a fast path has failed.
    write_record(record_of(identity), record);
  }
}

}  // namespace

DeviceContext open_for_training(const std::string& name, bool owns_process) {
  DeviceContext context(name);
  check_before_first_use({.device = context.device(), .step = step_values, .failed = context.failed()},
                         owns_process);
  return context;
}

DeviceContext open_for_inference(const std::string& name, bool may_capture) {
  DeviceContext context(name);
  check_before_first_use(
      {.device = context.device(), .may_capture = may_capture, .failed = context.failed()});
  return context;
}

}  // namespace frcnn
