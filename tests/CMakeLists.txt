find_package(GTest REQUIRED)
find_library(FRCNN_OPENCV_imgcodecs opencv_imgcodecs REQUIRED) # the reference for our decoders
frcnn_library(frcnn_test_support SOURCES support/*.cpp PUBLIC frcnn_common GTest::gtest)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  get_filename_component(folder "${suite}" DIRECTORY)
  add_subdirectory("${folder}")
endforeach()
