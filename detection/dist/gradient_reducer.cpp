#include "detection/dist/gradient_reducer.h"

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "detection/device/device.h"

namespace frcnn {
namespace {

// With high priority, or the backward pass's kernels would keep NCCL's waiting.
c10::Stream communication_stream(c10::Device device) {
  if (device.is_cpu()) return c10::Stream(c10::Stream::DEFAULT, device);
  return c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device, /*isHighPriority=*/true);
}

}  // namespace

GradientReducer::GradientReducer(World& world, at::Tensor gradients, const std::vector<int64_t>& starts,
                                 const DistOptions& options)
    : world_(world),
      gradients_(std::move(gradients)),
      stream_(communication_stream(gradients_.device())),
      event_(gradients_.device().type()),
      bucket_of_parameter_(starts.size()) {
  if (options.compression == Compression::kBf16) compressed_ = gradients_.to(at::kBFloat16);
  const auto full_size = static_cast<int64_t>(options.bucket_megabytes * 1e6) / gradients_.element_size();
  int64_t end = gradients_.numel();
  int parameters = 0;
  for (size_t parameter = starts.size(); parameter-- > 0;) {
    bucket_of_parameter_[parameter] = buckets_.size();
    ++parameters;
    const int64_t start = starts[parameter];
    if (end - start < full_size && parameter > 0) continue;
    buckets_.push_back({start, end - start, parameters, parameters});
    end = start;
    parameters = 0;
  }
}

void GradientReducer::mark_ready(size_t parameter) {
  --buckets_[bucket_of_parameter_[parameter]].unready;
  while (next_bucket_ < buckets_.size() && buckets_[next_bucket_].unready == 0) send_next_bucket();
}

void GradientReducer::finish() {
  while (next_bucket_ < buckets_.size()) send_next_bucket();
  if (!gradients_.is_cpu()) {
    event_.record(stream_);
    event_.block(current_stream(gradients_.device()));
  }
  reset();
}

void GradientReducer::reset() {
  for (Bucket& bucket : buckets_) bucket.unready = bucket.parameters;
  next_bucket_ = 0;
}

void GradientReducer::send_next_bucket() {
  const Bucket& bucket = buckets_[next_bucket_++];
  c10::OptionalStreamGuard guard;
  if (!gradients_.is_cpu()) {
    event_.record(current_stream(gradients_.device()));
    event_.block(stream_);
    guard.reset_stream(stream_);
  }
  const at::Tensor values = gradients_.narrow(0, bucket.start, bucket.size);
  if (!compressed_.defined()) return world_.sum(values);
  const at::Tensor halves = compressed_.narrow(0, bucket.start, bucket.size);
  halves.copy_(values);
  world_.sum(halves);
  values.copy_(halves);
}

}  // namespace frcnn
