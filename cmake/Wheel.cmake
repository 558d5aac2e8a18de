# The install component `wheel`, which scikit-build-core packs with python/frcnn. It holds no library of torch's, and
# tools/bundle_wheel.py adds those of the distribution.

if(NOT EXISTS "${FRCNN_TORCH_ROOT}/version.py")
  return() # LibTorch without Python
endif()

# The package loads these from the user's torch, wherever that is. They bring the rest of what our library needs.
set(torch_entries torch/lib/libtorch_cpu.so)
if(FRCNN_WITH_CUDA)
  file(GLOB builtins RELATIVE "${packages}" "${packages}/nvidia/cu13/lib/libnvrtc-builtins.so.*")
  list(APPEND torch_entries torch/lib/libtorch_cuda.so ${builtins})
endif()
list(JOIN torch_entries [[", "]] torch_entries)
file(STRINGS "${FRCNN_TORCH_ROOT}/version.py" torch_version REGEX "^__version__ = ")
string(REGEX REPLACE ".*'(.*)'" [[\1]] torch_version "${torch_version}")
file(CONFIGURE OUTPUT torch_build.json CONTENT [[{"version": "@torch_version@", "libraries": ["@torch_entries@"]}]])

add_custom_target(frcnn_wheel DEPENDS frcnn_python frcnn_launcher frcnn_ffmpeg frcnn_heif)
set(in_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS frcnn_python frcnn_ffmpeg frcnn_heif LIBRARY DESTINATION frcnn/lib ${in_wheel})
install(PROGRAMS $<TARGET_FILE:frcnn_launcher> DESTINATION frcnn/bin RENAME frcnn ${in_wheel})
install(FILES "${PROJECT_BINARY_DIR}/torch_build.json" DESTINATION frcnn ${in_wheel})
