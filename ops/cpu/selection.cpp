#include <algorithm>
#include <functional>
#include <vector>

#include "ops/cpu/machine.h"
#include "ops/kernels.h"

namespace frcnn::cpu {
namespace {

// The `wanted` highest of the ranks that it is offered. Most of a long stream costs one comparison each.
class TopK {
 public:
  explicit TopK(int wanted) : wanted_(wanted) {}

  void offer(Rank rank) {
    if (rank <= threshold_) return;
    ranks_.push_back(rank);
    if (ranks_.size() > 2 * wanted_) trim();
  }

  // Best first.
  std::vector<Rank> take() {
    if (ranks_.size() > wanted_) trim();
    std::sort(ranks_.begin(), ranks_.end(), std::greater<>());
    return std::move(ranks_);
  }

 private:
  void trim() {
    std::nth_element(ranks_.begin(), ranks_.begin() + wanted_, ranks_.end(), std::greater<>());
    threshold_ = ranks_[wanted_];
    ranks_.resize(wanted_);
  }

  size_t wanted_;
  Rank threshold_ = kUnranked;
  std::vector<Rank> ranks_;
};

// The boxes that greedy NMS has kept so far, laid out so that a newcomer meets many of them at once.
template <typename Real>
class Survivors {
 public:
  explicit Survivors(Real threshold) : threshold_(threshold) {}

  // Keeps `box` unless it overlaps a kept one too much.
  bool admit(const BasicBox<Real>& box) {
    bool suppressed = false;
    vectorized([&] { suppressed = suppresses(box); });
    if (suppressed) return false;
    const int lane = count_++ % kLanes;
    if (lane == 0) groups_.emplace_back();
    Group& group = groups_.back();
    group.x1[lane] = box.x1;
    group.y1[lane] = box.y1;
    group.x2[lane] = box.x2;
    group.y2[lane] = box.y2;
    return true;
  }

 private:
  static constexpr int kLanes = 64;

  // Unused lanes hold empty boxes, which overlap nothing.
  struct alignas(64) Group {
    Real x1[kLanes], y1[kLanes], x2[kLanes], y2[kLanes];
  };

  bool suppresses(const BasicBox<Real> box) const {
    const Real threshold = threshold_;
    for (const Group& group : groups_) {
      int hits = 0;
      for (int i = 0; i < kLanes; ++i) {
        hits |= iou<Real>({group.x1[i], group.y1[i], group.x2[i], group.y2[i]}, box) > threshold ? 1 : 0;
      }
      if (hits != 0) return true;
    }
    return false;
  }

  Real threshold_;
  int count_ = 0;
  std::vector<Group> groups_;
};

template <typename Real>
void suppress_list(const NmsJob& job, int64_t list) {
  const auto* boxes = static_cast<const BasicBox<Real>*>(job.boxes) + list * job.capacity;
  const int count = bounded(job.counts[list], job.capacity);
  int* kept = job.kept + list * job.limit;
  int kept_count = 0;
  Survivors<Real> survivors(static_cast<Real>(job.threshold));
  for (int i = 0; i < count && kept_count < job.limit; ++i) {
    if (survivors.admit(boxes[i])) kept[kept_count++] = i;
  }
  std::fill(kept + kept_count, kept + job.limit, 0);
  job.kept_counts[list] = kept_count;
}

struct RankedBox {
  Rank rank;
  Box box;
};

std::vector<RankedBox> propose_on_level(const ProposalJob& job, int image, int level) {
  const AnchorLevel& anchors = job.grid.levels[level];
  TopK best(job.options.top_per_level);
  for (int cell = 0; cell < anchors.height * anchors.width; ++cell) {
    for (int shape = 0; shape < anchors.shape_count; ++shape) best.offer(job.rank(image, level, cell, shape));
  }
  std::vector<RankedBox> kept;
  Survivors<float> survivors(job.options.nms_iou);
  for (const Rank rank : best.take()) {
    if (std::ssize(kept) == job.options.count) break;
    const Box box = job.box(image, level, static_cast<int>(index_of(rank)));
    if (has_sides(box, kMinProposalSide) && survivors.admit(box)) {
      kept.push_back({with_index(rank, level * kMaxCandidates + kept.size()), box});
    }
  }
  return kept;
}

void merge_levels(const ProposalJob& job, int64_t image, const std::vector<RankedBox>* levels) {
  TopK best(job.options.count);
  for (int level = 0; level < job.grid.level_count; ++level) {
    for (const RankedBox& survivor : levels[level]) best.offer(survivor.rank);
  }
  Box* out = job.boxes + image * job.options.count;
  int count = 0;
  for (const Rank rank : best.take()) {
    out[count++] = levels[index_of(rank) / kMaxCandidates][index_of(rank) % kMaxCandidates].box;
  }
  std::fill(out + count, out + job.options.count, Box{});
  job.counts[image] = count;
}

void sample_image(const SamplingJob& job, int image, const int* matches) {
  int count = 0;
  for (const bool positive : {true, false}) {
    TopK best(positive ? job.max_positives : job.options.samples - count);
    for (int i = 0; i < job.candidates(); ++i) {
      if (positive ? matches[i] >= 0 : matches[i] == kBackground) best.offer(job.rank(image, i));
    }
    for (const Rank rank : best.take()) {
      const auto candidate = static_cast<int>(index_of(rank));
      job.write(image, count++, candidate, matches[candidate]);
    }
  }
  job.counts[image] = count;
  for (int slot = count; slot < job.options.samples; ++slot) job.write_padding(image, slot);
}

// Takes the candidates of all classes best first, and so can stop at the last detection.
void detect_in_image(const DetectionJob& job, int image, const Rank* ranks, Rank* chosen) {
  std::vector<Rank> heap;
  std::copy_if(ranks, ranks + int64_t{job.rois} * job.classes, std::back_inserter(heap),
               [](Rank rank) { return rank != kUnranked; });
  std::make_heap(heap.begin(), heap.end());
  std::vector<Survivors<float>> survivors(job.classes, Survivors<float>(job.options.nms_iou));
  std::vector<std::vector<int>> kept_rois(job.classes);
  const auto admit = [&](int roi, int label) {
    if (job.overlaps == nullptr) return survivors[label].admit(job.box(image, roi, label));
    const auto suppresses = [&](int kept) {
      return job.overlap(image, kept, {}, roi, {}) > job.options.nms_iou;
    };
    if (std::ranges::any_of(kept_rois[label], suppresses)) return false;
    kept_rois[label].push_back(roi);
    return true;
  };
  int count = 0;
  for (; !heap.empty() && count < job.options.max_detections; heap.pop_back()) {
    std::pop_heap(heap.begin(), heap.end());
    const auto candidate = static_cast<int>(index_of(heap.back()));
    if (admit(candidate / job.classes, candidate % job.classes)) chosen[count++] = heap.back();
  }
  job.counts[image] = count;
}

// Writes the detections of one class. Each voter's score and box are computed once for all of them.
void write_class(const DetectionJob& job, int image, int label, const Rank* chosen, const Softmax* rows) {
  std::vector<Vote> votes;
  for (int slot = 0; slot < job.counts[image]; ++slot) {
    if (static_cast<int>(index_of(chosen[slot]) % job.classes) != label) continue;
    for (int roi = static_cast<int>(votes.size()); job.votes() && roi < job.voters(image); ++roi)
      votes.push_back(job.vote_of(image, roi, label, rows));
    job.write(image, slot, chosen[slot], rows, [&](int roi, int /*label*/) { return votes[roi]; });
  }
}

}  // namespace

void suppress(const NmsJob& job, Queue& /*queue*/) {
  run_tasks(job.lists, [&](int64_t list) {
    job.is_double ? suppress_list<double>(job, list) : suppress_list<float>(job, list);
  });
}

void propose(const ProposalJob& job, Queue& /*queue*/) {
  const int levels = job.grid.level_count;
  std::vector<std::vector<RankedBox>> survivors(static_cast<size_t>(job.images) * levels);
  run_tasks(std::ssize(survivors), [&](int task) {
    const int image = task % job.images;
    const int level = task / job.images;
    survivors[image * levels + level] = propose_on_level(job, image, level);
  });
  run_tasks(job.images, [&](int64_t image) { merge_levels(job, image, &survivors[image * levels]); });
}

void sample(const SamplingJob& job, Queue& queue) {
  const int64_t candidates = job.candidates();
  int* matches = queue.scratch<int>(job.images * candidates);
  run_ranges(job.images * candidates, 512, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      matches[i] = job.match(i / candidates, static_cast<int>(i % candidates));
  });
  run_tasks(job.images, [&](int image) { sample_image(job, image, matches + image * candidates); });
}

void apply_deltas(const DetectionJob& job, Queue& /*queue*/) {
  for (int row = 0; row < job.images * job.rois; ++row) job.write_decoded(row);
}

void detect(const DetectionJob& job, Queue& queue) {
  const int64_t row_count = job.row(job.images, 0);
  auto* rows = queue.scratch<Softmax>(row_count);
  auto* ranks = queue.scratch<Rank>(row_count * job.classes);
  run_ranges(row_count, 64, [&](int begin, int end) {
    for (int row = begin; row < end; ++row) {
      const int image = row / job.rois;
      const int roi = row % job.rois;
      const bool real = roi < job.proposal_counts[image];
      if (real) rows[row] = job.softmax(row);
      for (int label = 0; label < job.classes; ++label) {
        ranks[int64_t{row} * job.classes + label] = real ? job.rank(image, roi, label, rows) : kUnranked;
      }
    }
  });
  const int64_t slots = job.options.max_detections;
  auto* chosen = queue.scratch<Rank>(job.images * slots);
  run_tasks(job.images, [&](int image) {
    detect_in_image(job, image, ranks + job.row(image, 0) * job.classes, chosen + image * slots);
    for (int slot = job.counts[image]; slot < slots; ++slot) job.write(image, slot, kUnranked, rows);
  });
  run_tasks(int64_t{job.images} * job.classes, [&](int task) {
    const int image = task / job.classes;
    write_class(job, image, task % job.classes, chosen + image * slots, rows);
  });
}

}  // namespace frcnn::cpu
