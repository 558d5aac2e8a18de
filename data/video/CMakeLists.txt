frcnn_library(frcnn_video SOURCES video.cpp PUBLIC frcnn_data)

# FFmpeg brings a hundred libraries, so it is loaded only for a video.
pkg_check_modules(ffmpeg REQUIRED IMPORTED_TARGET libavcodec libavfilter libavformat libavutil libswscale)
add_library(frcnn_ffmpeg MODULE ffmpeg_frames.cpp ffmpeg_reader.cpp ffmpeg_writer.cpp)
frcnn_configure(frcnn_ffmpeg)
target_link_libraries(frcnn_ffmpeg PRIVATE fmt::fmt frcnn::opencv PkgConfig::ffmpeg)
add_dependencies(frcnn_video frcnn_ffmpeg)
