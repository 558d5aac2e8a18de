#include "ops/cpu/best_ranks.h"
#include "ops/cpu/kernels.h"
#include "ops/cpu/machine.h"

namespace frcnn::cpu {
namespace {

void sample_image(const SamplingJob& job, int image, const int* matches) {
  int count = 0;
  for (const bool positive : {true, false}) {
    BestRanks best(positive ? job.max_positives : job.options.samples - count);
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

}  // namespace

void sample(const SamplingJob& job, Queue& queue) {
  const int64_t candidates = job.candidates();
  int* matches = queue.scratch<int>(job.images * candidates);
  run_ranges(job.images * candidates, 512, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      matches[i] = job.match(i / candidates, static_cast<int>(i % candidates));
  });
  run_tasks(job.images, [&](int image) { sample_image(job, image, matches + image * candidates); });
}

}  // namespace frcnn::cpu
