#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string>

#include "common/files.h"

namespace frcnn {

// A new empty folder that is removed with the object.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const fs::path& path() const { return path_; }
  fs::path write(const std::string& name, std::string_view contents) const;  // makes missing folders

 private:
  fs::path path_;
};

// Passes if `action` throws an InputError whose message holds each of `words`.
testing::AssertionResult refuses(const std::function<void()>& action,
                                 std::initializer_list<std::string> words);

// The folder in FRCNN_TEST_DATA, or an empty path.
fs::path test_data();

}  // namespace frcnn

#define FRCNN_REQUIRE_TEST_DATA() \
  if (::frcnn::test_data().empty()) GTEST_SKIP() << "FRCNN_TEST_DATA is not set"
