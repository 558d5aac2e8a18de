#include "tests/support/support.h"

#include <cstdlib>
#include <fstream>

#include "common/error.h"

namespace frcnn {

TempDir::TempDir() {
  std::string pattern = fs::temp_directory_path() / "frcnn-test-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw RunError("{} cannot be created", pattern);
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TempDir::write(const std::string& name, std::string_view contents) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file;
}

testing::AssertionResult refuses(const std::function<void()>& action,
                                 std::initializer_list<std::string> words) {
  try {
    action();
  } catch (const InputError& error) {
    for (const std::string& word : words) {
      if (std::string_view(error.what()).find(word) == std::string_view::npos) {
        return testing::AssertionFailure() << "'" << word << "' is missing from: " << error.what();
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "it was accepted";
}

fs::path test_data() {
  const char* folder = std::getenv("FRCNN_TEST_DATA");
  return folder == nullptr ? "" : folder;
}

}  // namespace frcnn
