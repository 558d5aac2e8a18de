find_package(CURL REQUIRED)
find_package(Iconv REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc i18n)

frcnn_library(frcnn_common SOURCES *.cpp PUBLIC fmt::fmt Threads::Threads nlohmann_json::nlohmann_json
              PRIVATE CURL::libcurl Iconv::Iconv ICU::uc ICU::i18n)

execute_process(COMMAND git --git-dir=${PROJECT_SOURCE_DIR}/.git rev-parse --short=7 HEAD
                OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
list(TRANSFORM commit PREPEND +g)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS FRCNN_VERSION="${PROJECT_VERSION}${commit}")
