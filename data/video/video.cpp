#include "data/video/video.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "common/error.h"
#include "common/files.h"
#include "data/paths.h"

namespace frcnn {
namespace {

template <typename Function>
Function* from_module(const char* name) {
  const fs::path file = fs::read_symlink("/proc/self/exe").parent_path() / "../lib/libfrcnn_ffmpeg.so";
  void* module = dlopen(file.c_str(), RTLD_NOW);
  void* function = module != nullptr ? dlsym(module, name) : nullptr;
  if (function == nullptr)
    throw RunError("videos need FFmpeg's libraries, which tools/setup.sh installs: {}", dlerror());
  return reinterpret_cast<Function*>(function);
}

}  // namespace

bool is_video_name(const std::string& path) {
  constexpr auto kExtensions = std::to_array<std::string_view>(
      {"3gp", "asf", "avi",  "flv", "h264", "h265", "hevc", "m2ts", "m4v",  "mjpeg", "mkv",
       "mov", "mp4", "mpeg", "mpg", "mts",  "mxf",  "ogv",  "ts",   "webm", "wmv",   "y4m"});
  return std::ranges::count(kExtensions, extension_of(path)) > 0;
}

std::unique_ptr<VideoReader> read_video(const std::string& path) {
  const InputFile readable(path);
  return std::unique_ptr<VideoReader>(from_module<decltype(frcnn_read_video)>("frcnn_read_video")(path));
}

std::unique_ptr<VideoWriter> write_video(const std::string& path, const std::string& name,
                                         double frame_rate) {
  return std::unique_ptr<VideoWriter>(
      from_module<decltype(frcnn_write_video)>("frcnn_write_video")(path, name, frame_rate));
}

}  // namespace frcnn
