// An input's first byte chooses one of the sample files, and the rest replaces it in its dataset.

#include <algorithm>
#include <cstdlib>

#include "common/error.h"
#include "data/formats/load_dataset.h"
#include "tests/data/mutate.h"
#include "tests/data/samples.h"
#include "tests/support/support.h"

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.

// Seeds the corpus folder, which is the first argument, with the samples.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  using namespace frcnn;
  if (*argc < 2 || !fs::is_directory((*argv)[1])) return 0;
  for (size_t index = 0; index < kSamples.size(); ++index) {
    write_unsynced(fmt::format("{}/sample{}", (*argv)[1], index),
                   static_cast<char>(index) + std::string(kSamples[index].contents));
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace frcnn;
  static const std::array<TempDir, kSamples.size()> folders;
  if (size == 0) return 0;
  const size_t index = data[0] % kSamples.size();
  const fs::path& folder = folders[index].path();
  if (fs::is_empty(folder)) write_samples(folder, kSamples[index].format);
  // The input must not lead the reader out of its folder, so paths lose their slashes; XML's tags keep
  // theirs.
  std::string contents(reinterpret_cast<const char*>(data) + 1, size - 1);
  DataOptions options{.path = folder};
  if (!kSamples[index].name.ends_with(".xml")) {
    const bool is_json = kSamples[index].name.ends_with(".json");
    std::ranges::replace_if(
        contents, [&](char letter) { return letter == '/' || (letter == '\\' && !is_json); }, '_');
  }
  if (kSamples[index].name == "data.yaml" || kSamples[index].name == "obj.data") {
    options.train = options.val = options.test = ".";
  }
  write_unsynced(folder / kSamples[index].name, contents);
  if (!is_sound(load_dataset(options, Images::kNotNeeded, sample_use(size)))) std::abort();
  return 0;
} catch (const frcnn::InputError&) {
  return 0;
}

// NOLINTEND(readability-identifier-naming)
