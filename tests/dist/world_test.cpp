#include "detection/dist/world.h"

#include <ATen/ops/arange.h>

#include <cstdio>
#include <thread>

#include "detection/dist/gradient_reducer.h"
#include "detection/dist/rendezvous.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

void end_process(const Failure& failure) {
  std::fputs(failure.message.c_str(), stderr);
  std::_Exit(failure.status);
}

// The ranks are threads here; tests/cli/test_distributed.py runs them as processes.
void on_ranks(int size, const std::function<void(World&)>& body, const DistOptions& options = {}) {
  const auto server = serve_store({kLoopback, 0});
  std::vector<std::jthread> ranks;
  ranks.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    const RankInfo self{.launcher = Launcher::kTorchrun,
                        .rank = rank,
                        .size = size,
                        .store = Address{kLoopback, server->getPort()},
                        .launcher_hosts_store = true};
    ranks.emplace_back([self, &body, &options] {
      World::run(self, options, end_process, [&](World& world) {
        world.connect(c10::kCPU);
        body(world);
        return 0;
      });
    });
  }
}

TEST(World, SumsTensorsOfAnyLength) {
  on_ranks(3, [](World& world) {
    // Fewer values than ranks, a number that they do not divide, and more than one round of the ring takes.
    for (const int64_t length : {0, 2, 1001, 3'200'000}) {
      const at::Tensor ramp = at::arange(length, at::kDouble);
      const at::Tensor values = ramp.mul(1 << world.rank());
      world.sum(values);
      EXPECT_TRUE(values.equal(ramp.mul(7))) << length;
    }
  });
}

TEST(World, GivesEveryRankTheSameBitsOfARoundedSum) {
  on_ranks(4, [](World& world) {
    const at::Tensor values = at::arange(1000, at::kFloat).add(1000 * world.rank()).sin();
    world.sum(values);
    const std::string bits(static_cast<const char*>(values.data_ptr()), values.nbytes());
    EXPECT_TRUE(world.broadcast(bits) == bits);
  });
}

TEST(World, PassesMessagesOfAnyLength) {
  const std::vector<std::string> messages{std::string((8 << 20) + 1, 'a') + 'z', "", {'\0', 'b'}};
  on_ranks(3, [&](World& world) {
    EXPECT_TRUE(world.all_gather(messages[world.rank()]) == messages);
    EXPECT_EQ(world.gather("x").size(), world.leads() ? 3U : 0U);
    EXPECT_EQ(world.broadcast(std::to_string(world.rank())), "0");
    EXPECT_TRUE(world.any(world.rank() == 2));
    EXPECT_FALSE(world.any(false));
  });
}

TEST(World, TellsEveryRankTheFirstDisagreement) {
  on_ranks(3, [](World& world) {
    EXPECT_EQ(world.disagreement({{"a", "1"}, {"b", ""}}), "");
    EXPECT_EQ(world.disagreement({{"a", "1"}, {"b", world.rank() == 2 ? "5" : "4"}}),
              "the ranks disagree: b is 5 on rank 2, but 4 on rank 0");
  });
}

TEST(GradientReducer, SendsFullBucketsEarlyAndInOneOrder) {
  on_ranks(2, [](World& world) {
    const at::Tensor ramp = at::arange(1000, at::kFloat);
    const at::Tensor gradients = ramp.clone();
    // Buckets of 250 values or more: [600, 1000), [100, 600) and [0, 100).
    GradientReducer reducer(world, gradients, {0, 100, 400, 600, 900}, {.bucket_megabytes = 0.001});
    for (int step = 0; step < 2; ++step) {
      gradients.copy_(ramp.mul(world.rank() + 1));
      const at::Tensor own = gradients.clone();
      for (const int parameter : world.leads() ? std::vector{4, 3, 2, 1} : std::vector{1, 2, 3, 4}) {
        reducer.mark_ready(parameter);
      }
      EXPECT_TRUE(gradients.slice(0, 100).equal(ramp.slice(0, 100).mul(3)));
      EXPECT_TRUE(gradients.slice(0, 0, 100).equal(own.slice(0, 0, 100)));
      reducer.finish();
      EXPECT_TRUE(gradients.equal(ramp.mul(3)));
    }
  });
}

TEST(GradientReducer, CompressesToBf16) {
  on_ranks(2, [](World& world) {
    const at::Tensor gradients = at::arange(1000, at::kFloat);
    const at::Tensor wanted = gradients.to(at::kBFloat16).to(at::kFloat).mul(2);
    GradientReducer(world, gradients, {0, 500}, {.compression = Compression::kBf16}).finish();
    EXPECT_TRUE(gradients.equal(wanted));
  });
}

TEST(WorldDeathTest, EndsAJobThatARankHoldsUp) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto hold_up = [](World& world) {
    if (!world.leads()) std::this_thread::sleep_for(std::chrono::hours(1));
    world.barrier();
  };
  EXPECT_EXIT(on_ranks(2, hold_up, {.stall_timeout = 2}), testing::ExitedWithCode(1),
              "rank 1 has kept the others waiting");
}

}  // namespace
}  // namespace frcnn
