#include "data/images/heif/decoder.h"

#include <libheif/heif.h>
#include <opencv2/core.hpp>

#include <memory>
#include <vector>

#include "common/error.h"

namespace frcnn {
namespace {

struct Free {
  void operator()(heif_context* context) const { heif_context_free(context); }
  void operator()(heif_image_handle* handle) const { heif_image_handle_release(handle); }
  void operator()(heif_decoding_options* options) const { heif_decoding_options_free(options); }
  void operator()(heif_image* image) const { heif_image_release(image); }
  void operator()(heif_color_profile_nclx* profile) const { heif_nclx_color_profile_free(profile); }
};

template <typename T>
using Owned = std::unique_ptr<T, Free>;

void require(const heif_error& error, std::string_view bytes, const std::string& path) {
  if (error.code == heif_error_Ok) return;
  const bool is_av1 = bytes.substr(0, 64).find("avif") != std::string_view::npos;
  if (heif_have_decoder_for_format(is_av1 ? heif_compression_AV1 : heif_compression_HEVC) == 0) {
    throw InputError("{}: libheif has no decoder for {}; on Debian and Ubuntu, install libheif-plugin-{}",
                     path, is_av1 ? "AVIF" : "HEIC", is_av1 ? "dav1d" : "libde265");
  }
  const std::string_view message = error.message;
  throw InputError("{}: cannot be decoded: {}", path, message.substr(0, message.find('\n')));
}

Colours colours_of(const heif_image_handle* handle) {
  heif_color_profile_nclx* stated = nullptr;
  heif_image_handle_get_nclx_color_profile(handle, &stated);
  const Owned<heif_color_profile_nclx> profile(stated);
  return profile ? Colours{profile->color_primaries, profile->transfer_characteristics} : Colours{};
}

cv::Mat interleave(heif_image* image, int bits) {
  std::vector<cv::Mat> planes;
  for (const heif_channel channel : {heif_channel_R, heif_channel_G, heif_channel_B}) {
    int stride = 0;
    uint8_t* values = heif_image_get_plane(image, channel, &stride);
    if (values == nullptr || heif_image_get_bits_per_pixel_range(image, channel) != bits) return {};
    planes.emplace_back(heif_image_get_primary_height(image), heif_image_get_primary_width(image),
                        bits > 8 ? CV_16U : CV_8U, values, stride);
  }
  cv::Mat rgb;
  cv::merge(planes, rgb);
  return rgb;
}

}  // namespace

void frcnn_decode_heif(std::string_view bytes, const std::string& path, HeifPixels& pixels) {
  const auto check = [&](const heif_error& error) { require(error, bytes, path); };
#if LIBHEIF_HAVE_VERSION(1, 13, 0)
  [[maybe_unused]] static const heif_error loads_the_codecs = heif_init(nullptr);
#endif
  const Owned<heif_context> context(heif_context_alloc());
#if LIBHEIF_HAVE_VERSION(1, 13, 0)
  heif_context_set_max_decoding_threads(context.get(), 0);  // Callers bring their own.
#endif
  check(heif_context_read_from_memory_without_copy(context.get(), bytes.data(), bytes.size(), nullptr));
  heif_image_handle* primary = nullptr;
  check(heif_context_get_primary_image_handle(context.get(), &primary));
  const Owned<heif_image_handle> handle(primary);
  const Owned<heif_decoding_options> options(heif_decoding_options_alloc());
  options->ignore_transformations = 1;
  heif_image* decoded = nullptr;
  check(heif_decode_image(primary, &decoded, heif_colorspace_RGB, heif_chroma_444, options.get()));
  const Owned<heif_image> image(decoded);
  pixels.bits = heif_image_get_bits_per_pixel_range(decoded, heif_channel_R);
  pixels.colours = colours_of(primary);
  pixels.rgb = pixels.bits >= 8 && pixels.bits <= 16 ? interleave(decoded, pixels.bits) : cv::Mat();
  if (pixels.rgb.empty())
    throw InputError("{}: cannot be decoded: it is not of 8 to 16 bits throughout", path);
}

}  // namespace frcnn
