#include "data/formats/writers/label_job.h"

#include <algorithm>

#include "common/error.h"
#include "common/log.h"
#include "data/files/limits.h"
#include "data/files/listing.h"
#include "data/files/paths.h"
#include "data/formats/support/sniff.h"

namespace frcnn {

LabelJob::LabelJob(LabelWriter writer, std::string recipe)
    : writer_(std::move(writer)), journal_(writer_.folder(), std::move(recipe)) {
  if (journal_.is_open()) take_over();
  refuse_other_annotations();
}

void LabelJob::take_over() {
  for (auto& [image, origin] : journal_.take_entries()) {
    origins_[image.path] = std::move(origin);
    if (is_written(image.path) && done_.insert(image.path).second) images_.push_back(std::move(image));
  }
  for (const auto& file : writer_.shared_files({})) may_replace(file);
  // A process that was killed could not remove its own.
  for (const auto& entry :
       fs::recursive_directory_iterator(writer_.folder(), fs::directory_options::skip_permission_denied)) {
    if (is_partial_file(entry.path())) fs::remove(entry.path());
  }
  log_info("{}: keeping the labels of the {} images that are done", writer_.folder().string(),
           images_.size());
}

void LabelJob::refuse_other_annotations() const {
  std::set<std::string> own;
  for (const auto& [name, origin] : origins_) {
    if (const fs::path file = writer_.label_file(name); !file.empty()) own.insert(normal_path(file));
  }
  for (const auto& file : writer_.shared_files({})) {
    if (journal_.has_version_of(file.path)) own.insert(normal_path(file.path));
  }
  for (const std::string& file : list_files(normal_path(writer_.folder()), kMaxFolderDepth)) {
    if (own.contains(file) || sniff(file).format == DataFormat::kAuto) continue;
    throw InputError(
        "{}: holds annotations, which would be hidden or written over; give --labels another folder", file);
  }
}

std::vector<fs::path> LabelJob::new_shared_files() const {
  std::vector<fs::path> files;
  for (const auto& file : writer_.shared_files({})) {
    if (!journal_.has_version_of(file.path)) files.push_back(file.path);
  }
  return files;
}

const std::string* LabelJob::origin_of(const std::string& name) const {
  const auto found = origins_.find(name);
  return found == origins_.end() ? nullptr : &found->second;
}

bool LabelJob::is_written(const std::string& name) const {
  const fs::path labels = writer_.label_file(name);
  return is_file(writer_.image_file(name)) && (labels.empty() || is_file(labels));
}

// A list of classes is written once. A list of images has to grow, so a change to it ends the job.
bool LabelJob::may_replace(const LabelWriter::SharedFile& file) const {
  if (!is_file(file.path)) return true;
  if (!file.lists_images) return false;
  if (journal_.has_version(file.path, read_file(file.path, kMaxCocoBytes))) return true;
  throw InputError(
      "{}: was changed after `predict` wrote it, and would be written over; give --labels another folder",
      file.path.string());
}

void LabelJob::add(ImageRecord image, const std::string& origin,
                   const std::function<std::string()>& image_bytes) {
  if (done_.contains(image.path)) return;
  // Rounded, these would be flat.
  std::erase_if(image.objects, [](const Object& box) { return std::min(box.width, box.height) < 0.002; });
  journal_.add(image, origin);
  origins_[image.path] = origin;
  if (const fs::path file = writer_.image_file(image.path); !is_file(file)) write_file(file, image_bytes());
  for (const auto& [file, bytes] : writer_.mask_files(image.path)) {
    if (!is_file(file)) write_file(file, bytes(image));
  }
  if (const fs::path file = writer_.label_file(image.path); !file.empty() && !is_file(file))
    write_file(file, writer_.label_text(image));
  done_.insert(image.path);
  images_.push_back(std::move(image));
  if (Clock::now() >= next_save_) save();
}

// Done along the way too, so that a process that is killed leaves a dataset.
void LabelJob::save() {
  constexpr int kWorkPerSave = 50;
  const Clock::time_point start = Clock::now();
  for (const auto& file : writer_.shared_files(images_)) {
    if (!may_replace(file)) continue;
    journal_.add_version(file.path, file.text);
    write_file(file.path, file.text);
  }
  next_save_ = start + kWorkPerSave * (Clock::now() - start);
}

void LabelJob::close(bool is_complete) {
  if (images_.empty()) return;
  journal_.free_reserve();
  save();
  if (is_complete) journal_.remove();
}

size_t LabelJob::boxes() const {
  size_t count = 0;
  for (const ImageRecord& image : images_) count += image.objects.size();
  return count;
}

}  // namespace frcnn
