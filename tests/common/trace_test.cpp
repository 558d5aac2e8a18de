#include "common/trace.h"

#include <gtest/gtest.h>

#include <thread>

#include "common/log.h"

namespace frcnn {
namespace {

TEST(Trace, RecordsItsOwnThreadsAndNoOthers) {
  Trace trace([] {});
  std::jthread([&] {
    Trace::join(&trace);
    const Stage stage("joined", Lane::kLoader);
  }).join();
  std::string other_summary;
  std::jthread([&] {
    EXPECT_FALSE(Trace::is_on());
    const Trace other([] {});
    {
      const Stage stage("foreign");
    }
    other_summary = other.summary();
  }).join();
  {
    const Stage stage("own");
  }

  const auto has = [](const std::string& summary, const char* name) {
    return summary.find(name) != std::string::npos;
  };
  EXPECT_TRUE(has(trace.summary(), "own") && has(trace.summary(), "joined"));
  EXPECT_FALSE(has(trace.summary(), "foreign"));
  EXPECT_TRUE(has(other_summary, "foreign"));
  EXPECT_FALSE(has(other_summary, "joined"));
}

TEST(MutedLog, SilencesOneThreadWhileItLives) {
  testing::internal::CaptureStderr();
  {
    const MutedLog muted(true);
    const MutedLog within(false);
    log_info("dropped");
    std::jthread([] { log_info("other thread"); }).join();
  }
  log_info("afterwards");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "other thread\nafterwards\n");
}

}  // namespace
}  // namespace frcnn
