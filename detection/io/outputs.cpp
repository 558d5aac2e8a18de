#include "detection/io/outputs.h"

#include <sys/stat.h>

#include <algorithm>
#include <optional>
#include <set>

#include "common/error.h"
#include "data/files/paths.h"
#include "detection/io/file_contents.h"
#include "detection/io/model_file.h"

namespace frcnn {
namespace {

// Where `path` leads, even through a link to a file that is yet to be written.
fs::path place_of_file(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  path = fs::absolute(path);
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path);
  }
  const fs::path place = fs::weakly_canonical(path, error);
  return normal_path(error ? path : place);
}

std::optional<std::pair<uint64_t, uint64_t>> id_of(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::pair<uint64_t, uint64_t>(status.st_dev, status.st_ino);
}

bool holds_a_run(const fs::path& folder) {
  std::error_code error;
  return fs::exists(folder / "metrics.jsonl", error) || fs::exists(folder / kLastFile, error) ||
         (fs::exists(folder / kBestFile, error) && fs::exists(folder / "config.yaml", error));
}

bool is_named_like_a_runs_file(const fs::path& path, OutputKind kind) {
  const std::string name = path.filename();
  if (name == "report.html") return kind != OutputKind::kReport;
  return name == kLastFile || name == kBestFile || name == "config.yaml" || name == "metrics.jsonl" ||
         name == ".lock" || name.starts_with("events.out.tfevents.");
}

}  // namespace

void Outputs::refuse(const Output& output, const std::string& reason) {
  const bool is_folder = is_written_into_a_folder(output.kind);
  throw InputError("{}: {}; give {} another {}", output.path.string(), reason, output.flag,
                   is_folder ? "folder" : "file");
}

void Outputs::add(const std::string& flag, const fs::path& path, OutputKind kind) {
  if (path.empty()) return;
  const auto [entry, is_new] = by_place_.emplace(place_of_file(path), Output{flag, path, kind});
  const Output* rival = is_new ? nullptr : &entry->second;
  // A file's path cannot be a folder of another's. Such neighbours follow each other in the map.
  if (const auto after = std::next(entry);
      after != by_place_.end() && is_under(after->first.native(), entry->first.native())) {
    rival = &after->second;
  }
  if (entry != by_place_.begin() && is_under(entry->first.native(), std::prev(entry)->first.native())) {
    rival = &std::prev(entry)->second;
  }
  if (rival != nullptr) refuse({flag, path, kind}, fmt::format("{} writes there too", rival->flag));
  if (const auto id = id_of(path)) existing_.emplace(*id, entry->second);
}

void Outputs::add_run(const fs::path& folder) { run_ = place_of_file(folder); }

void Outputs::spare(const fs::path& input) const {
  const auto id = existing_.empty() ? std::nullopt : id_of(input);
  if (id && existing_.contains(*id))
    refuse(existing_.at(*id), "is an input, being read, and would be written over");
}

void Outputs::spare(const Dataset& dataset) const {
  if (existing_.empty()) return;
  for (const std::string& file : dataset.text_files) spare(file);
  for (const Split& split : dataset.splits) {
    for (const ImageRecord& image : split.images) spare(image.path);
  }
}

void Outputs::check() const {
  for (const auto& [place, output] : by_place_) {
    if (!run_.empty() && is_under(run_.native(), place.native())) refuse(output, "is the run's folder");
    // Writing replaces a link and not what it leads to, so both count.
    for (const fs::path& name :
         {place, place_of_file(fs::absolute(output.path).parent_path()) / output.path.filename()}) {
      if (is_named_like_a_runs_file(name, output.kind) &&
          (name.parent_path() == run_ || holds_a_run(name.parent_path()))) {
        refuse(output, "is a file of the run in that folder");
      }
    }
    if (const std::string held = contents_other_than(output.kind, output.path); !held.empty()) {
      refuse(output, fmt::format("holds {}, which would be written over", held));
    }
  }
  // Last, since it makes the folders.
  std::set<fs::path> tried;
  for (const auto& [place, output] : by_place_) {
    std::error_code error;
    if (tried.insert(output.path.parent_path()).second || fs::exists(output.path, error))
      const AtomicFile trial(output.path);
  }
}

}  // namespace frcnn
