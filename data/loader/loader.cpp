#include "data/loader/loader.h"

#include <algorithm>
#include <chrono>

#include "common/error.h"
#include "common/log.h"
#include "common/trace.h"
#include "data/images/images.h"

namespace frcnn {
namespace {

int most_boxes(const Split& split) {
  size_t most = 1;
  for (const ImageRecord& image : split.images) most = std::max(most, image.objects.size());
  return static_cast<int>(most);
}

// How far above its input size the augmentation may show a part of an image.
double largest_scale(const AugmentOptions& augment) {
  return std::ranges::max(augment.scales) * augment.zoom.back() / augment.crop;
}

int most_images_in_an_example(const AugmentOptions& augment) {
  return (augment.mosaic > 0 ? kMosaicImages : 1) + (augment.copy_paste > 0 ? 1 : 0);
}

ExampleOptions at_own_scale(ExampleOptions options) {
  options.augment.zoom = {1, 1};
  options.augment.crop = 1;
  return options;
}

}  // namespace

std::shared_ptr<std::byte> allocate_on_heap(size_t bytes) {
  const auto owner = std::make_shared<std::vector<std::byte>>(bytes);
  return {owner, owner->data()};
}

Loader::Loader(const Split& split, LoaderOptions options, int first_step, const BatchAllocator& allocate)
    : split_(split),
      options_(std::move(options)),
      plain_example_(at_own_scale(options_.example)),
      max_unreadable_(
          static_cast<size_t>(options_.max_unreadable_share * static_cast<double>(split.images.size()))),
      shape_{.images = options_.batch_size / options_.ranks,
             .max_boxes = most_boxes(split) * most_images_in_an_example(options_.example.augment),
             .anchor_samples = options_.example.anchor_sampler.samples,
             .classes = static_cast<int>(options_.example.class_weights.size()),
             .targets = ShapeTargets::of(options_.example.shapes)},
      sampler_(split, options_.example.input, options_.example.augment, options_.batch_size, options_.seed),
      slots_(options_.prefetch + 1),
      oldest_step_(first_step),
      next_step_(first_step),
      work_step_(first_step) {
  for (const ImageSize canvas : sampler_.canvases())
    layouts_.push_back(view({.plan = {.canvas = canvas}}).layout);
  std::ranges::stable_sort(layouts_, std::greater(), &BatchLayout::bytes);
  for (Slot& slot : slots_) slot.buffer = allocate(layouts_.front().bytes);
  for (int worker = 0; worker < options_.workers; ++worker) {
    workers_.emplace_back([this, trace = Trace::current()] {
      Trace::join(trace);
      work();
    });
  }
}

Loader::~Loader() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  slot_freed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

HostBatch Loader::next() {
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  const int step = next_step_++;
  const Slot& slot = slot_of(step);
  slot_filled_.wait(lock, [&] { return slot.step == step && slot.unfinished_images == 0; });
  waited_seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  oldest_step_ = step;
  lock.unlock();
  slot_freed_.notify_all();

  if (slot.error) std::rethrow_exception(slot.error);
  count_unreadable(slot);
  return view(slot);
}

void Loader::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    slot_freed_.wait(lock, [&] { return stopping_ || work_step_ < oldest_step_ + std::ssize(slots_); });
    if (stopping_) return;
    Slot& slot = slot_of(work_step_);
    const int row = work_row_;
    if (row == 0) slot = {slot.buffer, sampler_.plan(work_step_), work_step_, shape_.images};
    if (++work_row_ == shape_.images) {
      work_row_ = 0;
      ++work_step_;
    }

    lock.unlock();
    std::exception_ptr error;
    try {
      load(slot, row);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();

    if (error) slot.error = error;
    if (--slot.unfinished_images > 0) continue;
    divide_anchor_weights(view(slot), options_.divide_by_sampled, options_.ranks);
    slot_filled_.notify_one();
  }
}

void Loader::load(Slot& slot, int row) {
  const int position = options_.rank * shape_.images + row;
  const bool is_plain = slot.step >= options_.first_plain_step;
  std::vector<int> indices = is_plain ? std::vector<int>() : slot.plan.companions[position];
  indices.insert(indices.begin(), slot.plan.images[position]);
  ExampleSource source{.scale = slot.plan.scale, .key = slot.plan.keys[position]};
  for (const int index : indices) {
    std::optional<LabelledImage> image = read(slot, index);
    if (!image) return;
    source.images.push_back(std::move(*image));
  }
  if (const int donor = slot.plan.donors[position]; donor >= 0 && !is_plain) source.donor = read(slot, donor);
  write_example(source, is_plain ? plain_example_ : options_.example, view(slot), row);
  options_.write_targets(options_.example, view(slot), row);
}

// The first readable image from `index` on. If there is none, `count_unreadable` ends the run.
std::optional<LabelledImage> Loader::read(Slot& slot, int index) {
  for (size_t attempt = 0; attempt <= max_unreadable_; ++attempt) {
    const auto tried = static_cast<int>((index + attempt) % split_.images.size());
    const ImageRecord& record = split_.images[tried];
    try {
      const Stage stage("decode", Lane::kLoader);
      const InputImage image =
          read_input_image(record, options_.example.input, largest_scale(options_.example.augment));
      return LabelledImage{image.rgb, image.read_from_full(record.objects), record.coverage};
    } catch (const InputError& error) {
      const std::lock_guard lock(mutex_);
      slot.unreadable[tried] = error.what();
      if (stopping_) break;
    } catch (const std::exception& error) {
      if (lacks_host_memory(error)) throw;
      throw RunError("{}: {}", record.path, error.what());
    }
  }
  return std::nullopt;
}

void Loader::count_unreadable(const Slot& slot) {
  for (const auto& [index, reason] : slot.unreadable) {
    if (!unreadable_.insert(index).second) continue;
    if (unreadable_.size() > max_unreadable_) {
      throw InputError(
          "{}\nThat makes {} of {} training images unreadable; mend them, or raise "
          "data.max_unreadable_share.",
          reason, unreadable_.size(), split_.images.size());
    }
    log_warning("skipping a training image: {}", reason);
  }
}

HostBatch Loader::view(const Slot& slot) const {
  BatchShape shape = shape_;
  shape.canvas = slot.plan.canvas;
  return {BatchLayout(shape), slot.buffer.get()};
}

}  // namespace frcnn
