#include <nlohmann/json.hpp>

#include <algorithm>

#include "apps/commands.h"
#include "apps/process.h"
#include "detection/device/device.h"
#include "detection/doctor/small_model.h"
#include "detection/doctor/system.h"

namespace frcnn {
namespace {

void print_system(const SystemReport& system) {
  const auto print = [](const char* label, const std::vector<std::string>& lines) {
    for (const std::string& line : lines) fmt::print("{:<9}{}\n", label, line);
  };
  print("build", {system.build});
  print("cpu", {system.cpu});
  print("driver", {system.driver.empty() ? "none" : system.driver});
  print("gpu", system.gpus);
  print("library", system.libraries);
  print("advice", system.advice);
  std::fflush(stdout);  // The checks may crash.
}

std::string verdict_of(const CheckResult& result) {
  const auto [error, tolerance] = result.deviation;
  if (result.problem.empty()) return fmt::format("ok, off by {:.1e} of {:.1e} allowed", error, tolerance);
  if (result.lacks_reference) return "NOT CHECKED: " + result.problem;
  if (!result.path) return "FAILED: " + result.problem;
  return fmt::format("FAILED: {}; runs go without it, as with {}=false", result.problem,
                     key_of(*result.path));
}

nlohmann::ordered_json to_json(const CheckResult& result) {
  nlohmann::ordered_json row = {{"name", result.name},
                                {"passed", result.problem.empty()},
                                {"error", result.deviation.error},
                                {"tolerance", result.deviation.tolerance}};
  if (!result.problem.empty()) row["problem"] = result.problem;
  if (result.path) row["key"] = key_of(*result.path);
  return row;
}

}  // namespace

int doctor_command(Arguments& arguments) {
  std::string device_name = "auto";
  bool json = false;
  arguments.optional("--device", device_name, kDeviceHelp);
  arguments.flag("--json", json, "Print the findings as JSON");
  arguments.parse();

  tune_process();
  const SystemReport system = describe_system();
  if (!json) print_system(system);
  const c10::Device device = parse_device(device_name);
  const std::vector<CheckResult> results = check_values({device, step_values});
  const bool passed =
      std::ranges::all_of(results, [](const CheckResult& result) { return result.problem.empty(); });
  if (json) {
    auto checks = nlohmann::ordered_json::array();
    for (const CheckResult& result : results) checks.push_back(to_json(result));
    print_json({{"build", system.build},
                {"cpu", system.cpu},
                {"driver", system.driver},
                {"gpus", system.gpus},
                {"libraries", system.libraries},
                {"advice", system.advice},
                {"device", device.str()},
                {"checks", checks},
                {"passed", passed}});
  } else {
    fmt::print("\nvalues on {}, against float64 on the CPU:\n", device.str());
    for (const CheckResult& result : results) fmt::print("  {:<38}{}\n", result.name, verdict_of(result));
  }
  return passed ? 0 : 1;
}

}  // namespace frcnn
